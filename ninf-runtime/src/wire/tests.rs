//! The frame codec: whatever the outbox sends, however it is cut, the inbox gives back.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::frame::{HEADER, Header};
use super::*;
use crate::ErrorKind;
use crate::data::{Buffer, BufferHolder, ExtendedToken, Region};

type Parcel = (u64, Vec<u8>, Vec<Buffer>);

const NO_LOAN: &ExtendedToken = ExtendedToken::NONE;

impl BufferHolder for Parcel {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        self.2.find_buffer(region)
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Seen {
    Signal(u64),
    Message(u64, Vec<u8>, Vec<Vec<u8>>),
}

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    }
}

fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

/// A message whose head lists the lengths of its blocks.
fn message(lengths: &[usize]) -> Outgoing {
    let source = |&len: &usize| Source::of_buffer(Buffer::from_vec(pattern(len)).into());
    Outgoing {
        head: bytemuck::cast_slice(lengths).to_vec(),
        sources: lengths.iter().map(source).collect(),
        ..Outgoing::default()
    }
}

fn expected(seq: u64, lengths: &[usize]) -> Seen {
    Seen::Message(
        seq,
        bytemuck::cast_slice(lengths).to_vec(),
        lengths.iter().map(|&len| pattern(len)).collect(),
    )
}

/// Moves at most `most` bytes from one pair of pieces to another.
pub(crate) fn carry(from: [&[u8]; 2], to: [&mut [u8]; 2], most: usize) -> usize {
    let (mut from, mut moved) = (from, 0);
    for mut place in to {
        for piece in &mut from {
            let count = piece.len().min(place.len()).min(most - moved);
            place
                .split_off_mut(..count)
                .unwrap()
                .copy_from_slice(piece.split_off(..count).unwrap());
            moved += count;
        }
    }
    moved
}

fn drain(inbox: &mut Inbox<Parcel>, seen: &mut Vec<Seen>) {
    let whole = |(seq, head, blocks): Parcel| {
        Seen::Message(
            seq,
            head,
            blocks.iter().map(|b| b.bytes().to_vec()).collect(),
        )
    };
    while let Some(event) = inbox.next(None).unwrap() {
        match event {
            Event::Signal { seq, .. } => seen.push(Seen::Signal(seq)),
            Event::Complete { parcel, .. } => seen.push(whole(parcel)),
            Event::Message {
                seq,
                envelope,
                head,
                ..
            } => {
                let head = inbox.head(head).to_vec();
                let block = |len: &[u8; 8]| Buffer::from_vec(vec![0u8; usize::from_le_bytes(*len)]);
                let blocks: Vec<_> = head.as_chunks().0.iter().map(block).collect();
                let sinks = blocks
                    .iter()
                    .map(|block| Sink::Memory(Region::of_buffer(block)))
                    .collect();
                seen.extend(
                    inbox
                        .accept(envelope, sinks, (seq, head, blocks))
                        .map(whole),
                );
            }
        }
    }
}

fn step(outbox: &mut Outbox, inbox: &mut Inbox<Parcel>, seen: &mut Vec<Seen>, most: usize) -> bool {
    outbox.fill(NO_LOAN);
    let count = carry(outbox.output(NO_LOAN), inbox.input(None), most);
    outbox.sent(count);
    inbox.received(count, None);
    drain(inbox, seen);
    count > 0
}

fn lengths() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..100usize, 1..3 * CHUNK, Just(CHUNK)], 0..4)
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn messages_and_signals_survive_any_cuts(
        messages in prop::collection::vec((lengths(), any::<bool>()), 1..4),
        cuts in prop::collection::vec(prop_oneof![1..40usize, 1..2 * CHUNK], 1..30),
    ) {
        let (mut outbox, mut inbox, mut seen) = (Outbox::default(), Inbox::new(MAX_MESSAGE), Vec::new());
        let (mut whole, mut signals) = (Vec::new(), 0);
        for (seq, (lengths, abandon)) in (1..).zip(&messages) {
            outbox.send(Kind::Call, seq, 0, message(lengths));
            for &cut in &cuts {
                step(&mut outbox, &mut inbox, &mut seen, cut);
                outbox.signal(Kind::Cancel, signals);
                outbox.signal(Kind::Optional, 0);
                signals += 1;
                if cut % 3 == 0 {
                    outbox.pause(NO_LOAN);
                    outbox.resume();
                }
            }
            if !(*abandon && outbox.abandon(NO_LOAN).is_some()) {
                whole.push(expected(seq, lengths));
            }
            while step(&mut outbox, &mut inbox, &mut seen, usize::MAX) {}
            outbox.take_ended();
        }
        let (seen_signals, seen_messages): (Vec<_>, Vec<_>) = seen.into_iter().partition(|s| matches!(s, Seen::Signal(_)));
        prop_assert!(seen_messages == whole);
        prop_assert_eq!(seen_signals, (0..signals).map(Seen::Signal).collect::<Vec<_>>());
    }
}

fn refusal(bytes: &[u8]) -> String {
    let mut inbox = Inbox::<Parcel>::new(MAX_MESSAGE);
    let count = carry([bytes, &[]], inbox.input(None), usize::MAX);
    inbox.received(count, None);
    let error = std::iter::from_fn(|| inbox.next(None).transpose())
        .find_map(Result::err)
        .expect("it is refused");
    assert_eq!(error.kind(), ErrorKind::Protocol);
    error.to_string()
}

fn header(kind: Kind, len: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    Header { kind, len, seq: 1 }.write(&mut bytes);
    bytes
}

#[test]
fn bad_frames_are_refused_with_their_cause() {
    assert!(refusal(b"SSH-2.0-OpenSSH_9.2p1\r\n").contains("does not speak"));
    let with = |at: usize, byte| {
        let mut bytes = header(Kind::Call, 0);
        bytes[at] = byte;
        refusal(&bytes)
    };
    assert!(with(2, 9).contains("version 9"));
    assert!(with(3, 0).contains("unknown kind 0"));
    assert!(with(7, 0x7f).contains("over the limit"));
    assert!(refusal(&header(Kind::Call, 0)).contains("cut short"));
    assert!(refusal(&header(Kind::Data, 8)).contains("out of place"));

    let claiming = |bulk| {
        let mut bytes = header(Kind::Call, Envelope::LEN);
        Envelope {
            bulk,
            mark: 0,
            tag: 0,
        }
        .write(&mut bytes);
        bytes
    };
    assert!(refusal(&claiming(MAX_MESSAGE + 1)).contains("over the limit"));
    assert!(refusal(&[claiming(4), header(Kind::Data, 5)].concat()).contains("out of place"));
    assert!(refusal(&[claiming(4), claiming(0)].concat()).contains("inside another"));
}

#[test]
fn a_signal_waits_behind_one_chunk_at_most() {
    let (mut outbox, mut inbox, mut seen) =
        (Outbox::default(), Inbox::new(MAX_MESSAGE), Vec::new());
    outbox.send(Kind::Call, 1, 0, message(&[40 * CHUNK]));
    step(&mut outbox, &mut inbox, &mut seen, 1000);
    outbox.signal(Kind::Cancel, 7);
    for _ in 0..(CHUNK + HEADER) / 1000 + 2 {
        step(&mut outbox, &mut inbox, &mut seen, 1000);
    }
    assert_eq!(seen, [Seen::Signal(7)]);
}

#[test]
fn chunks_are_long_only_while_the_link_keeps_up() {
    let mut outbox = Outbox::default();
    outbox.send(Kind::Call, 1, 0, message(&[40 * CHUNK]));
    let lengths = [0, 0, 9, 0, 0].map(|refused| {
        outbox.fill(NO_LOAN);
        let [framed, chunk] = outbox.output(NO_LOAN).map(<[u8]>::len);
        outbox.sent(framed + chunk - refused);
        chunk
    });
    assert_eq!(lengths, [CHUNK, 4 * CHUNK, 4 * CHUNK, 9, CHUNK]);
}

#[test]
fn a_contiguous_array_is_sent_from_and_read_into_its_own_memory() {
    let (mut outbox, mut inbox, mut seen) =
        (Outbox::default(), Inbox::new(MAX_MESSAGE), Vec::new());
    let message = message(&[3 * CHUNK]);
    let array = message.sources[0].contiguous().unwrap().as_ptr();
    outbox.send(Kind::Call, 1, 0, message);
    step(&mut outbox, &mut inbox, &mut seen, 1000);
    let rest = outbox.output(NO_LOAN)[1];
    assert_eq!(rest.as_ptr_range().end, array.wrapping_add(CHUNK));
    assert_eq!(
        inbox.input(None).map(|piece| piece.len()),
        [rest.len(), HEADER]
    );
}
