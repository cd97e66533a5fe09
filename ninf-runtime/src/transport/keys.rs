//! The run's secret, and the keys and proofs that are made from it.
//!
//! Workers get the secret from their invoke server, and the client's public key in their contact.
//! The workers' TLS key is derived from the secret; the client's never leaves its process.

use std::io;

use ring::hmac;
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::os;

/// Known to the client and its workers alone. It is never sent over a connection between them.
#[derive(Clone)]
pub(crate) struct Secret(String);

/// An Ed25519 private key.
pub(crate) struct Identity(pub(super) [u8; 32]);

/// An Ed25519 public key, in hexadecimal.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PublicKey(pub String);

/// Who gives a proof, so that one cannot be reflected as the other.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Side {
    Client,
    Worker,
}

impl Secret {
    pub fn new() -> io::Result<Self> {
        os::random_hex(32).map(Self)
    }

    pub fn from_text(text: String) -> Self {
        Self(text)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn worker_identity(&self) -> Identity {
        Identity(self.derive(&[b"worker key"]))
    }

    /// Shows that `side` knows the secret, in the exchange that began with `hello`.
    pub fn prove(&self, side: Side, hello: &[u8], nonce: &str) -> String {
        os::hex(&self.derive(&[
            format!("{side:?} proof").as_bytes(),
            hello,
            nonce.as_bytes(),
        ]))
    }

    pub fn verify(&self, side: Side, hello: &[u8], nonce: &str, proof: &str) -> bool {
        // Comparing keyed digests takes a time that says nothing about the proof.
        self.derive(&[proof.as_bytes()])
            == self.derive(&[self.prove(side, hello, nonce).as_bytes()])
    }

    fn derive(&self, parts: &[&[u8]]) -> [u8; 32] {
        let mut digest =
            hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes()));
        for part in parts {
            digest.update(&part.len().to_le_bytes());
            digest.update(part);
        }
        digest
            .sign()
            .as_ref()
            .try_into()
            .expect("SHA-256 gives 32 bytes")
    }
}

impl Identity {
    pub fn new() -> io::Result<Self> {
        Secret::new().map(|seed| seed.worker_identity())
    }

    pub fn public(&self) -> PublicKey {
        let pair = Ed25519KeyPair::from_seed_unchecked(&self.0).expect("any 32 bytes are a seed");
        PublicKey(os::hex(pair.public_key().as_ref()))
    }
}
