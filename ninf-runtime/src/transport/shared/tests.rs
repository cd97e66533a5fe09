//! Both ends in one process, over a real mapping and socket.

use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use super::platform::{CAPACITY, STEP};
use super::ring::CONTROL;
use super::*;
use crate::os::Bell;

fn pair() -> (Shared, Shared) {
    let (memory, file) = Memory::offer().unwrap();
    let (near, far) = UnixStream::pair().unwrap();
    let socket = |end: UnixStream| {
        end.set_nonblocking(true).unwrap();
        Arc::new(end.into())
    };
    let client = Memory::accept(&file).unwrap().for_client(socket(near));
    (client, memory.for_worker(socket(far)))
}

/// Waits as a driver does. A lost wake would outlast the limit.
fn moved(
    link: &mut Shared,
    write: bool,
    mut step: impl FnMut(&mut Shared) -> io::Result<usize>,
) -> usize {
    loop {
        match step(link) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                assert!(link.port().wait(write, None, Some(Duration::from_secs(60))));
            }
            done => return done.unwrap(),
        }
    }
}

#[test]
fn pieces_of_any_size_arrive_in_order_and_then_the_end() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut sent = vec![0; 5 * CAPACITY];
    random.fill(&mut sent);
    let size = |random: &mut fastrand::Rng| {
        let most = 1 << random.u32(..22);
        random.usize(1..=most)
    };
    let (mut client, mut worker) = pair();
    let (bytes, mut theirs) = (sent.clone(), random.fork());
    let writer = std::thread::spawn(move || {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let (first, second) = rest.split_at(size(&mut theirs).min(rest.len()));
            let second = &second[..size(&mut theirs).min(second.len())];
            rest = &rest[moved(&mut worker, true, |link| link.write([first, second]))..];
        }
    });
    let mut received = Vec::<u8>::new();
    loop {
        let (mut first, mut second) = (vec![0; size(&mut random)], [0; 16]);
        let count = moved(&mut client, false, |link| {
            link.read([&mut first, &mut second])
        });
        received.extend(first.iter().chain(&second).take(count));
        if count == 0 {
            break;
        }
    }
    writer.join().unwrap();
    assert!(received == sent);
}

#[test]
fn a_sleeper_on_the_socket_is_woken_again_and_again() {
    let (mut client, mut worker) = pair();
    for byte in 0..3 {
        std::thread::scope(|scope| {
            let rings = worker.rings.clone();
            let reader = scope.spawn(|| {
                let mut into = [9];
                moved(&mut client, false, |link| link.read([&mut into, &mut []]));
                into
            });
            while !rings.has_poller() {
                std::thread::yield_now();
            }
            worker.write([&[byte], &[]]).unwrap();
            assert_eq!(reader.join().unwrap(), [byte]);
        });
    }
}

#[test]
fn a_bell_ends_a_wait() {
    let (client, _worker) = pair();
    let (port, bell) = (client.port(), Bell::current().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            bell.ring();
            port.nudge();
        });
        assert!(port.wait(false, Some(&bell), Some(Duration::from_secs(60))));
    });
}

#[test]
fn impossible_positions_are_errors() {
    for nonsense in [CAPACITY as u64 + 1, u64::MAX] {
        let (mut client, worker) = pair();
        for word in [Half::WORKER.written(), Half::WORKER.consumed()] {
            worker.rings.memory.long(word).store(nonsense, Release);
        }
        assert!(client.port().wait(false, None, None));
        let read = client.read([&mut [0], &mut []]);
        let written = client.write([&vec![0; CAPACITY], &[0]]);
        for error in [read.unwrap_err(), written.unwrap_err()] {
            assert!(error.to_string().contains("overwritten"), "{error}");
        }
    }
}

#[test]
fn a_message_does_not_hide_that_the_memory_was_overwritten() {
    for byte in [0, 0xff] {
        let (mut client, mut worker) = pair();
        worker.rings.memory.write(0, &vec![byte; SIZE]);
        worker.write([b"reply", &[]]).unwrap();
        let error = client.read([&mut [0; 5], &mut []]).unwrap_err();
        assert!(error.to_string().contains("overwritten"), "{error}");
    }
}

#[test]
fn an_overwritten_doorbell_rings_again_after_a_heartbeat() {
    let (mut client, mut worker) = pair();
    (worker.rings.memory).write(Half::CLIENT.sleepers(), &[0xff; 16]);
    client.rest();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.unwrap().block_on(async {
        let mut sleeper = std::pin::pin!(client.port().ready(false, true));
        let early = tokio::time::timeout(Duration::ZERO, &mut sleeper).await;
        assert!(early.is_err());
        worker.write([&[1], &[]]).unwrap();
        let woken = tokio::time::timeout(Duration::from_secs(60), sleeper).await;
        assert!(woken.is_ok());
    });
}

#[test]
fn memory_that_could_shrink_is_refused() {
    let file = tempfile::tempfile().unwrap();
    file.set_len(SIZE as u64).unwrap();
    assert!(Memory::accept(&file.into()).is_none());
    let (_, short) = Mapping::create(SIZE - CONTROL).unwrap();
    assert!(Memory::accept(&short).is_none());
}

#[test]
fn an_idle_ring_is_given_back_but_never_with_bytes_in_it() {
    let (mut client, mut worker) = pair();
    let (sent, mut received) = (vec![7; 2 * STEP], vec![0; 2 * STEP]);
    let first_byte = |link: &Shared| {
        let mut byte = [0];
        link.rings.memory.read(Half::CLIENT.ring(), &mut byte);
        byte[0]
    };
    client.write([&sent, &[]]).unwrap();
    (0..3).for_each(|_| client.rest());
    worker.read([&mut received, &mut []]).unwrap();
    assert!(received == sent && first_byte(&worker) == 7);
    client.rest();
    assert_eq!(first_byte(&worker), 0);
}
