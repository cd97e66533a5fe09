//! rustls with ring, TLS 1.3 and AES-128-GCM, and a throwaway certificate.

use std::io::{BufReader, IoSlice, Read, Result, Write};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::version::TLS13;
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

use super::link::Link;

const NAME: &str = "localhost";

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is what Ninf uses"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider {
        cipher_suites: vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256],
        ..ring::default_provider()
    })
}

/// A new certificate in hexadecimal, and the settings of a server that has its key.
pub fn identity() -> (String, ServerConfig) {
    let made = rcgen::generate_simple_self_signed([NAME.to_owned()]).unwrap();
    let (certificate, key) = (made.cert.der(), made.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![certificate.clone()],
            PrivatePkcs8KeyDer::from(key).into(),
        )
        .unwrap();
    (
        certificate
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
        config,
    )
}

pub fn server(link: Link, config: ServerConfig) -> Link {
    let connection = ServerConnection::new(config.into()).unwrap();
    Box::new(StreamOwned::new(connection, ReadAhead::new(link)))
}

pub fn client(link: Link, certificate: &str) -> Link {
    let byte = |at| u8::from_str_radix(&certificate[at..at + 2], 16).unwrap();
    let bytes: Vec<u8> = (0..certificate.len()).step_by(2).map(byte).collect();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(bytes.into()).unwrap();
    let config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connection = ClientConnection::new(config.into(), NAME.try_into().unwrap()).unwrap();
    Box::new(StreamOwned::new(connection, ReadAhead::new(link)))
}

/// Large reads underneath rustls, which otherwise reads a few KiB at a time.
struct ReadAhead(BufReader<Link>);

impl ReadAhead {
    fn new(link: Link) -> Self {
        Self(BufReader::with_capacity(256 << 10, link))
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for ReadAhead {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn write_vectored(&mut self, records: &[IoSlice<'_>]) -> Result<usize> {
        self.0.get_mut().write_vectored(records)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
