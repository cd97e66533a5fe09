//! Gives any bytes to a multiplexer as its link's input, for the `mux` target in `fuzz/`.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;

use rustix::event::epoll::EventFlags;
use rustix::event::{EventfdFlags, eventfd};

use super::super::frame::{self, HEADER, Kind};
use super::super::stream::MAX_DATA;
use super::super::{Link, News, Side};
use super::Pump;

/// What a multiplexer made of its input.
#[derive(Debug, PartialEq)]
struct Outcome {
    is_refused: bool,
    /// The streams that the peer opened, with their targets.
    opened: Vec<(u32, Vec<u8>)>,
    /// The bytes that reached each stream's socket.
    delivered: Vec<Vec<u8>>,
}

/// The outcome must not depend on how the bytes are cut.
pub fn exercise(input: &[u8]) {
    // A pipe holds this much without a reader.
    let input = &input[..input.len().min(4096)];
    assert_eq!(run(input, 4096), run(input, 1 + input.len() % 61));
}

fn run(input: &[u8], piece: usize) -> Outcome {
    let [(from_peer, mut peer_writes), (mut peer_reads, to_peer)] =
        [(); 2].map(|()| io::pipe().unwrap());
    let link = Link {
        input: from_peer.into(),
        output: to_peer.into(),
    };
    let (doorbell, (tell, news)) = (eventfd(0, EventfdFlags::empty()).unwrap(), mpsc::channel());
    let mut pump = Pump::new(link, Side::Near, doorbell.into(), mpsc::channel().1, tell).unwrap();

    // The streams 0 and 2 are ours, and each has sent bytes that the peer may acknowledge.
    let mut sockets = Vec::new();
    for id in [0, 2] {
        let (mut ours, carried) = UnixStream::pair().unwrap();
        ours.write_all(&[7; 100]).unwrap();
        pump.open(b"target", carried, None);
        pump.notice(id, EventFlags::IN);
        sockets.push(ours);
    }
    pump.write_link().unwrap();

    let (mut buffer, mut kept) = (vec![0; MAX_DATA + HEADER], Ok(0));
    for bytes in input.chunks(piece) {
        peer_writes.write_all(bytes).unwrap();
        kept = kept.and_then(|kept| pump.read_link(&mut buffer, kept));
    }
    let opened = Vec::from_iter(news.try_iter().filter_map(|news| match news {
        News::Opened { stream, target } => Some((stream, target)),
        News::Ended(_) => None,
    }));
    for (at, &(id, _)) in opened.iter().enumerate() {
        // The first few streams get a socket, and the rest are refused.
        let (ours, carried) = (at < 3).then(|| UnixStream::pair().unwrap()).unzip();
        pump.attach(id, carried);
        pump.notice(id, EventFlags::OUT);
        sockets.extend(ours);
    }
    assert_eq!(pump.totals.held, 0, "bytes are held for no stream");
    pump.write_link().unwrap();
    drop(pump);

    let read_all = |from: &mut dyn Read| {
        let mut bytes = Vec::new();
        let _ = from.read_to_end(&mut bytes);
        bytes
    };
    check_frames(&read_all(&mut peer_reads));
    Outcome {
        is_refused: kept.is_err(),
        opened,
        delivered: sockets.iter_mut().map(|it| read_all(it)).collect(),
    }
}

/// Whatever it was sent, a multiplexer sends only whole frames.
fn check_frames(mut output: &[u8]) {
    while !output.is_empty() {
        let (header, rest) = output.split_first_chunk().expect("a whole header");
        output = match frame::parse(header).expect("a known kind") {
            (Kind::Open | Kind::Data, _, len) => &rest[len..],
            _ => rest,
        };
    }
}
