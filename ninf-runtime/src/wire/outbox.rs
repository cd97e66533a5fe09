//! Turns frames and messages into bytes to send, pointing into arrays rather than copying them.
//!
//! A method that may read the caller's arrays takes the `loan` of the message that is under way.

use super::frame::Header;
use super::payload::Band;
use super::{CHUNK, Envelope, Kind, Outgoing, Source};
use crate::data::ExtendedToken;
use crate::os::files::{FileQueue, FileReader};
use crate::{Error, Result};

/// Below this, a copy costs less than one more piece in a write.
const COPY_BELOW: usize = 16 << 10;
/// The chunk for a link that is keeping up, where the cost of each write is what counts.
const SWIFT_CHUNK: usize = 4 * CHUNK;

#[derive(Default)]
pub(crate) struct Outbox {
    /// These bytes go first, from `written` on.
    bytes: Vec<u8>,
    written: usize,
    /// Frames that wait for the end of the chunk that is being sent in place.
    held: Vec<u8>,
    transfer: Option<Transfer>,
    /// A transfer that has ended, with the reason if it was abandoned.
    ended: Option<(Outgoing, Option<Error>)>,
    bulk: u64,
    /// The link took the last big piece in one write.
    is_swift: bool,
    files: FileQueue,
}

struct Transfer {
    seq: u64,
    message: Outgoing,
    source: usize,
    offset: usize,
    /// What is left of the chunk whose header is in `bytes`.
    in_place: usize,
    /// Chunks are sent from here, if the source must be reordered or is a file.
    band: Band,
    reader: Option<FileReader>,
    /// The message's memory is not on loan now.
    paused: bool,
}

impl Outbox {
    pub fn new(files: &FileQueue) -> Self {
        let files = files.clone();
        Self {
            files,
            ..Self::default()
        }
    }

    /// Queues a frame that has no body.
    pub fn signal(&mut self, kind: Kind, seq: u64) {
        Header { kind, len: 0, seq }.write(self.tail());
    }

    /// Queues a message. One without sources is given back at once. One with sources needs
    /// the outbox [not busy](Self::is_busy), and comes back from [`take_ended`](Self::take_ended).
    pub fn send(&mut self, kind: Kind, seq: u64, mark: u64, message: Outgoing) -> Option<Outgoing> {
        let tail = self.tail();
        Header {
            kind,
            len: Envelope::LEN + message.head.len(),
            seq,
        }
        .write(tail);
        Envelope {
            bulk: message.bulk(),
            mark,
            tag: message.tag,
        }
        .write(tail);
        tail.extend_from_slice(&message.head);
        if message.sources.is_empty() {
            return Some(message);
        }
        assert!(!self.is_busy(), "one transfer at a time");
        self.transfer = Some(Transfer {
            seq,
            message,
            source: 0,
            offset: 0,
            in_place: 0,
            band: Band::default(),
            reader: None,
            paused: false,
        });
        None
    }

    pub fn is_busy(&self) -> bool {
        self.transfer.is_some() || self.ended.is_some()
    }

    /// Bytes that have been framed and not sent.
    pub fn backlog(&self) -> usize {
        self.bytes.len() - self.written
    }

    /// The backlog, and the frames that wait for the end of a chunk.
    pub fn unsent(&self) -> usize {
        self.backlog() + self.held.len()
    }

    /// Whether a transfer waits for nothing but the link.
    pub fn is_moving(&self) -> bool {
        (self.transfer.as_ref()).is_some_and(|it| !it.paused && !it.waits_for_file())
    }

    /// Whether a transfer waits for the next piece of a file to be read.
    pub fn waits_for_file(&self) -> bool {
        self.transfer.as_ref().is_some_and(Transfer::waits_for_file)
    }

    /// Grows whenever a transfer gets further.
    pub fn bulk_moved(&self) -> u64 {
        self.bulk
    }

    /// The connection is lost: forgets all, and gives back the message that was under way.
    pub fn reset(&mut self) -> Option<Outgoing> {
        let new = Self::new(&self.files);
        let old = std::mem::replace(self, new);
        (old.transfer.map(|transfer| transfer.message)).or(old.ended.map(|(message, _)| message))
    }

    pub fn has_output(&self) -> bool {
        self.backlog() > 0 || self.is_moving()
    }

    /// The message whose transfer has ended, and the reason if a source failed.
    pub fn take_ended(&mut self) -> Option<(Outgoing, Option<Error>)> {
        self.ended.take()
    }

    /// Stops reading the message's sources until [`resume`](Self::resume).
    pub fn pause(&mut self, loan: &ExtendedToken) {
        self.copy_rest_of_chunk(loan);
        self.transfer
            .iter_mut()
            .for_each(|transfer| transfer.paused = true);
    }

    pub fn resume(&mut self) {
        self.transfer
            .iter_mut()
            .for_each(|transfer| transfer.paused = false);
    }

    /// Gives up the transfer under way. `None` if it has already ended.
    pub fn abandon(&mut self, loan: &ExtendedToken) -> Option<Outgoing> {
        self.copy_rest_of_chunk(loan);
        let transfer = self.transfer.take()?;
        self.signal(Kind::Abandon, transfer.seq);
        Some(transfer.message)
    }

    /// Frames more of the transfer, unless enough is waiting to be sent.
    pub fn fill(&mut self, loan: &ExtendedToken) {
        while let Some(transfer) = &mut self.transfer {
            if transfer.paused || transfer.in_place > 0 || self.bytes.len() - self.written >= CHUNK
            {
                return;
            }
            self.bytes.drain(..std::mem::take(&mut self.written));
            match transfer.fill_band(&self.files, loan) {
                None => return,
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    self.ended = self.abandon(loan).map(|message| (message, Some(error)));
                    return;
                }
            }
            let (ready, source) = (transfer.ready(loan), transfer.source());
            let most = match self.is_swift && ready.is_some() {
                true => SWIFT_CHUNK,
                false => CHUNK,
            };
            let len = most.min(ready.map_or(source.len() - transfer.offset, <[u8]>::len));
            Header {
                kind: Kind::Data,
                len,
                seq: transfer.seq,
            }
            .write(&mut self.bytes);
            match (ready, source.memory(loan)) {
                (Some(_), _) if len >= COPY_BELOW => {
                    transfer.in_place = len;
                    return;
                }
                (None, Some((region, access))) => {
                    let start = self.bytes.len();
                    self.bytes.resize(start + len, 0);
                    region.gather(access, transfer.offset, &mut self.bytes[start..]);
                }
                _ => (self.bytes).extend_from_slice(&ready.unwrap_or_default()[..len]),
            }
            self.step(len);
        }
    }

    /// What to send next. Call [`fill`](Self::fill) first.
    pub fn output<'a>(&'a self, loan: &'a ExtendedToken) -> [&'a [u8]; 2] {
        [
            &self.bytes[self.written..],
            self.transfer.as_ref().map_or(&[], |it| it.chunk(loan)),
        ]
    }

    pub fn sent(&mut self, count: usize) {
        let framed = count.min(self.backlog());
        self.written += framed;
        if self.backlog() == 0 || self.written > CHUNK {
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
        if count > framed {
            let offered = self.transfer.as_ref().map_or(0, |it| it.in_place);
            self.is_swift = count - framed == offered && (self.is_swift || offered >= CHUNK);
            self.consume_chunk(count - framed);
        }
    }

    fn tail(&mut self) -> &mut Vec<u8> {
        match &self.transfer {
            Some(transfer) if transfer.in_place > 0 => &mut self.held,
            _ => &mut self.bytes,
        }
    }

    fn copy_rest_of_chunk(&mut self, loan: &ExtendedToken) {
        if let Some(rest @ [_, ..]) = self.transfer.as_ref().map(|it| it.chunk(loan)) {
            self.bytes.extend_from_slice(rest);
            self.consume_chunk(rest.len());
        }
    }

    fn consume_chunk(&mut self, count: usize) {
        let Some(transfer) = &mut self.transfer else {
            return;
        };
        transfer.in_place -= count;
        if transfer.in_place == 0 {
            self.bytes.append(&mut self.held);
        }
        self.step(count);
    }

    fn step(&mut self, count: usize) {
        let Some(transfer) = &mut self.transfer else {
            return;
        };
        transfer.offset += count;
        self.bulk += count as u64;
        if transfer.offset == transfer.source().len() {
            (transfer.source, transfer.offset) = (transfer.source + 1, 0);
            (transfer.band.span, transfer.reader) = (0..0, None);
        }
        if transfer.source == transfer.message.sources.len() {
            self.ended = self
                .transfer
                .take()
                .map(|transfer| (transfer.message, None));
        }
    }
}

impl Transfer {
    fn source(&self) -> &Source {
        &self.message.sources[self.source]
    }

    fn waits_for_file(&self) -> bool {
        self.offset >= self.band.span.end && self.reader.as_ref().is_some_and(|it| !it.is_ready())
    }

    /// Gathers the next band once the last one has been sent. `None` means that it is being read.
    fn fill_band(&mut self, files: &FileQueue, loan: &ExtendedToken) -> Option<Result<()>> {
        if self.offset < self.band.span.end {
            return Some(Ok(()));
        }
        let source = &self.message.sources[self.source];
        if let Source::File(range) = source {
            let reader = (self.reader).get_or_insert_with(|| FileReader::new(range, files));
            let piece = reader.next_piece()?;
            return Some(piece.map(|piece| self.band.adopt(self.offset, piece)));
        }
        if let Some((region, access)) = source.memory(loan) {
            self.band.advance(region.band(self.offset));
            if !self.band.span.is_empty() {
                region.gather(access, self.offset, self.band.rest_mut(self.offset));
            }
        }
        Some(Ok(()))
    }

    /// The next bytes, if they lie in one piece.
    fn ready<'a>(&'a self, loan: &'a ExtendedToken) -> Option<&'a [u8]> {
        if !self.band.span.is_empty() {
            return Some(self.band.rest(self.offset));
        }
        let (region, access) = self.source().memory(loan)?;
        Some(&region.contiguous(access)?[self.offset..])
    }

    fn chunk<'a>(&'a self, loan: &'a ExtendedToken) -> &'a [u8] {
        match self.in_place {
            0 => &[],
            len => &self.ready(loan).unwrap_or_default()[..len],
        }
    }
}
