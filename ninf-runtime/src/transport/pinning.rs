//! TLS 1.3 settings in which each end accepts exactly one raw public key (RFC 7250).
//! There are no certificates, names or dates to go wrong.

use std::sync::Arc;

use ring::signature::{ED25519, UnparsedPublicKey};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, ring as provider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};

use super::keys::{Identity, PublicKey};
use crate::os::hex;

/// The DER of an Ed25519 key up to its 32 bytes, from RFC 8410.
const PRIVATE_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const PUBLIC_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// The TLS settings of a client, which accepts connections.
pub(crate) fn accepting(own: &Identity, peer: PublicKey) -> Result<Arc<ServerConfig>, Error> {
    let mut config = ServerConfig::builder_with_provider(algorithms())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(Arc::new(Pinned(peer)))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(signer(
            own,
        )?)));
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

/// The TLS settings of a worker, which dials.
pub(crate) fn dialling(own: &Identity, peer: PublicKey) -> Result<Arc<ClientConfig>, Error> {
    let mut config = ClientConfig::builder_with_provider(algorithms())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned(peer)))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(signer(
            own,
        )?)));
    (config.resumption, config.enable_sni) = (Resumption::disabled(), false);
    Ok(Arc::new(config))
}

// ring is deprecated for lacking post-quantum key exchange; the alternative is slow to build.
#[allow(deprecated)]
fn algorithms() -> Arc<CryptoProvider> {
    use provider::cipher_suite::{TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256};
    let cipher_suites = vec![TLS13_AES_128_GCM_SHA256, TLS13_CHACHA20_POLY1305_SHA256];
    Arc::new(CryptoProvider {
        cipher_suites,
        ..provider::default_provider()
    })
}

fn signer(identity: &Identity) -> Result<Arc<CertifiedKey>, Error> {
    let key = provider::sign::any_eddsa_type(&[PRIVATE_PREFIX, &identity.0].concat().into())?;
    let public = key
        .public_key()
        .ok_or(Error::NoCertificatesPresented)?
        .to_vec();
    Ok(Arc::new(CertifiedKey::new(vec![public.into()], key)))
}

#[derive(Debug)]
struct Pinned(PublicKey);

impl Pinned {
    fn key<'a>(&self, presented: &'a CertificateDer<'_>) -> Result<&'a [u8], Error> {
        let key = presented
            .strip_prefix(PUBLIC_PREFIX)
            .filter(|key| hex(key) == self.0.0);
        key.ok_or(CertificateError::UnknownIssuer.into())
    }

    fn check(
        &self,
        message: &[u8],
        presented: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verified = UnparsedPublicKey::new(&ED25519, self.key(presented)?)
            .verify(message, signed.signature());
        verified
            .map(|()| HandshakeSignatureValid::assertion())
            .map_err(|_| CertificateError::BadSignature.into())
    }
}

/// What the two traits of a verifier have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.check(message, key, signed)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    signature_checks!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.key(key).map(|_| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Pinned {
    signature_checks!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.key(key).map(|_| ClientCertVerified::assertion())
    }
}
