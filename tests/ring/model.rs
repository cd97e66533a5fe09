//! Runs the production shared-memory ring under loom, which tries the ways in which two sides can
//! interleave and the stale values that they can read. It finds lost wakes and races on the bytes.
//!
//! `cargo test --manifest-path tests/ring/Cargo.toml`
#![allow(dead_code, reason = "the model leaves out heartbeats and tokio")]
#![allow(clippy::arc_with_non_send_sync, reason = "loom runs on one thread")]

#[path = "../../ninf-runtime/src/transport/shared/doorbell.rs"]
mod doorbell;
mod platform;
#[path = "../../ninf-runtime/src/transport/shared/ring.rs"]
mod ring;

use std::io;
use std::sync::Arc;

use loom::thread;

use platform::{Bell, CAPACITY, Kernel, Nap};
use ring::{Half, Shared};

/// Checks `scenario` with the client's end and the worker's, for each way in which a nap can end.
fn check(scenario: fn(Shared, Shared)) {
    for nap in [Nap::UntilWoken, Nap::TimesOut] {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(3);
        builder.check(move || {
            let (memory, [near, far]) = Kernel::boot(nap);
            ring::initialize(&memory);
            let client = Shared::new(memory.clone(), near, Half::CLIENT, Half::WORKER);
            scenario(client, Shared::new(memory, far, Half::WORKER, Half::CLIENT));
        });
    }
}

fn would_block(result: io::Result<usize>) -> Option<usize> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
        result => Some(result.unwrap()),
    }
}

/// Writes as a driver does, which also reads after each wait.
fn send(link: &mut Shared, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        match would_block(link.write_ring([bytes, &[]])) {
            Some(count) => bytes = &bytes[count..],
            None => {
                link.rings.wait(true, None, None);
                assert_eq!(would_block(link.read_ring([&mut [0], &mut []])), None);
            }
        }
    }
}

/// Reads `len` bytes, or fewer if the stream ends.
fn receive(link: &mut Shared, len: usize) -> Vec<u8> {
    let (mut bytes, mut filled) = (vec![0; len], 0);
    while filled < len {
        match would_block(link.read_ring([&mut bytes[filled..], &mut []])) {
            Some(0) => break,
            Some(count) => filled += count,
            None => _ = link.rings.wait(false, None, None),
        }
    }
    bytes[..filled].to_vec()
}

#[test]
fn more_bytes_than_the_ring_holds_arrive_in_order() {
    const SENT: [u8; CAPACITY + 1] = [1, 2, 3];
    check(|mut client, mut worker| {
        let reader = thread::spawn(move || receive(&mut worker, SENT.len()));
        send(&mut client, &SENT);
        assert_eq!(reader.join().unwrap(), SENT);
    });
}

#[test]
fn each_call_and_each_reply_wakes_its_reader() {
    check(|mut client, mut worker| {
        let echo = thread::spawn(move || {
            for _ in 0..2 {
                let call = receive(&mut worker, 1);
                send(&mut worker, &call);
            }
        });
        for call in [[1], [2]] {
            send(&mut client, &call);
            assert_eq!(receive(&mut client, 1), call);
        }
        echo.join().unwrap();
    });
}

#[test]
fn the_last_bytes_arrive_before_the_end() {
    check(|mut client, mut worker| {
        // A nap does not see the socket's end, so it must time out.
        if Kernel::nap() == Nap::TimesOut {
            let writer = thread::spawn(move || {
                send(&mut worker, &[7]);
                worker.rings.socket.close();
            });
            assert_eq!(receive(&mut client, 2), [7]);
            writer.join().unwrap();
        }
    });
}

#[test]
fn a_bell_with_a_nudge_ends_a_wait() {
    check(|client, _worker| {
        let (bell, rings) = (Arc::new(Bell::default()), client.rings.clone());
        let theirs = bell.clone();
        let ringer = thread::spawn(move || {
            theirs.ring();
            rings.nudge();
        });
        assert!(client.rings.wait(false, Some(&bell), None));
        ringer.join().unwrap();
    });
}
