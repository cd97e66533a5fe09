//! Who the acceptor lets in, with peers that ignore its proof and press on.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::*;
use crate::transport::{Identity, Link, PublicKey, Side, Socket, Tls, dialling};
use crate::wire::{Challenge, Greeting, Hello, Kind, Proof};

/// Whether a peer is let in that proves `secret`, over TLS with `keys` if any.
fn is_admitted(
    acceptor: &Arc<Acceptor>,
    secret: &Secret,
    side: Side,
    keys: Option<(Identity, PublicKey)>,
) -> bool {
    let (near, far) = UnixStream::pair().unwrap();
    let (runtime, acceptor) = (supervisor::runtime().unwrap(), acceptor.clone());
    let verdict = runtime.spawn(async move {
        acceptor
            .identify(Socket::unix(near).unwrap())
            .await
            .is_some()
    });

    let socket = Socket::unix(far).unwrap();
    let mut link: Box<dyn Link> = match keys {
        Some((own, peer)) => Box::new(Tls::dial(socket, dialling(&own, peer).unwrap()).unwrap()),
        None => Box::new(socket),
    };
    let mut greeting = Greeting::default();
    let hello = greeting.say(Kind::Hello, &Hello::default());
    greeting.expect(Kind::Challenge);
    if link
        .greet(&mut greeting, Instant::now() + Duration::from_secs(60))
        .is_ok()
    {
        let challenge: Challenge = greeting.heard().unwrap();
        link.say(
            Kind::Proof,
            &Proof(secret.prove(side, &hello, &challenge.nonce)),
        );
    }
    drop(link);
    runtime.block_on(verdict).unwrap()
}

#[test]
fn only_the_runs_secret_and_keys_get_in() {
    let acceptor = Arc::new(Acceptor::new().unwrap());
    let (ours, other) = (&acceptor.secret, &Secret::new().unwrap());
    let keys = |own: &Secret, peer: &Identity| Some((own.worker_identity(), peer.public()));

    assert!(is_admitted(&acceptor, ours, Side::Worker, None));
    assert!(!is_admitted(&acceptor, other, Side::Worker, None));
    assert!(
        !is_admitted(&acceptor, ours, Side::Client, None),
        "the client's own proof, sent back"
    );

    assert!(is_admitted(
        &acceptor,
        ours,
        Side::Worker,
        keys(ours, &acceptor.identity)
    ));
    assert!(!is_admitted(
        &acceptor,
        ours,
        Side::Worker,
        keys(other, &acceptor.identity)
    ));
    assert!(!is_admitted(
        &acceptor,
        ours,
        Side::Worker,
        keys(ours, &Identity::new().unwrap())
    ));
}

#[test]
fn a_worker_of_another_release_is_shown_this_version() {
    let (near, mut far) = UnixStream::pair().unwrap();
    std::io::Write::write_all(&mut far, b"Nf\x63\x01\0\0\0\0\0\0\0\0\0\0\0\0").unwrap();
    let acceptor = Acceptor::new().unwrap();
    let runtime = supervisor::runtime().unwrap();
    assert!(
        runtime
            .block_on(acceptor.identify(Socket::unix(near).unwrap()))
            .is_none()
    );
    let mut answer = Vec::new();
    std::io::Read::read_to_end(&mut far, &mut answer).unwrap();
    assert!(answer.starts_with(b"Nf\x01"));
}
