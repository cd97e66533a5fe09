//! Turns received bytes into frames and messages, with arrays read straight into their places.
//!
//! A method that may write the caller's arrays takes the `loan` of the message that is under way.

use std::collections::VecDeque;
use std::ops::Range;

use super::frame::{HEADER, Header};
use super::payload::Band;
use super::{Envelope, Kind, Sink};
use crate::data::{Access, BufferHolder, ExtendedToken, Region};
use crate::{Error, Result};

/// The buffer starts small, since most of a thousand workers may never need more.
const FIRST_BUFFER: usize = 2 << 10;
const BUFFER: usize = 32 << 10;

type Loan<'a> = Option<&'a mut ExtendedToken>;

/// `P` is what the endpoint keeps with a transfer. It owns the buffers that the sinks point into.
pub(crate) struct Inbox<P> {
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// What is left of the `Data` frame whose header has been read.
    chunk: usize,
    transfer: Option<Transfer<P>>,
    max_size: u64,
    /// All the bytes that `Data` frames have announced.
    bulk: u64,
}

struct Transfer<P> {
    seq: u64,
    left: u64,
    /// Bytes for which there is no sink are dropped.
    sinks: VecDeque<Sink>,
    offset: usize,
    /// Bytes wait here, if the first sink must be reordered or is a file.
    band: Band,
    fault: Option<Error>,
    parcel: Option<P>,
}

pub(crate) enum Event<P> {
    /// A frame with no body.
    Signal { kind: Kind, seq: u64 },
    /// A message's first frame. Read its [`head`](Inbox::head), then [`accept`](Inbox::accept) it.
    Message {
        kind: Kind,
        seq: u64,
        envelope: Envelope,
        head: Range<usize>,
    },
    /// All of an accepted message has arrived. The fault says why it was discarded.
    Complete { parcel: P, fault: Option<Error> },
}

impl<P: BufferHolder> Inbox<P> {
    /// A message that claims more than `max_size` bytes is refused.
    pub fn new(max_size: u64) -> Self {
        Self {
            buffer: vec![0; FIRST_BUFFER],
            unread: 0..0,
            chunk: 0,
            transfer: None,
            max_size,
            bulk: 0,
        }
    }

    pub fn is_moving(&self) -> bool {
        self.transfer.is_some()
    }

    /// Whether it takes no input for now, because too much waits to be written to a file.
    #[inline]
    pub fn waits_for_file(&self) -> bool {
        let sink = self.transfer.as_ref().and_then(|it| it.sinks.front());
        matches!(sink, Some(Sink::File(file)) if file.is_full())
    }

    /// The parcel of the message that is under way.
    #[inline]
    pub fn parcel(&self) -> Option<&P> {
        self.transfer.as_ref()?.parcel.as_ref()
    }

    /// Grows whenever a transfer gets further.
    pub fn bulk_moved(&self) -> u64 {
        self.bulk - self.chunk as u64
    }

    /// Where to read to. Call this only when [`next`](Self::next) has nothing more.
    pub fn input<'a>(&'a mut self, loan: Loan<'a>) -> [&'a mut [u8]; 2] {
        if self.waits_for_file() {
            return [&mut [], &mut []];
        }
        let was_filled = self.unread.end == self.buffer.len() && self.buffer.len() < BUFFER;
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if was_filled || self.unread.end == self.buffer.len() {
            // The buffer grows only as bytes really arrive, and no further than one frame needs.
            self.buffer.resize(2 * self.buffer.len(), 0);
        }
        match self
            .transfer
            .as_mut()
            .map(|transfer| transfer.place(self.chunk, loan))
        {
            // Reading one header beyond the chunk lets the next chunk go in place too.
            Some(place @ [_, ..]) => [place, &mut self.buffer[..HEADER]],
            _ => [&mut self.buffer[self.unread.end..], &mut []],
        }
    }

    pub fn received(&mut self, mut count: usize, mut loan: Loan<'_>) {
        if let Some(transfer) = &mut self.transfer {
            let in_place = count.min(transfer.place(self.chunk, loan.as_deref_mut()).len());
            transfer.step(in_place, loan);
            self.chunk -= in_place;
            count -= in_place;
        }
        self.unread.end += count;
    }

    pub fn next(&mut self, mut loan: Loan<'_>) -> Result<Option<Event<P>>> {
        loop {
            if let Some(transfer) = &mut self.transfer {
                let count = self.chunk.min(self.unread.len());
                transfer.store(
                    &self.buffer[self.unread.start..][..count],
                    loan.as_deref_mut(),
                );
                self.unread.start += count;
                self.chunk -= count;
            }
            if let Some(Transfer {
                parcel: Some(parcel),
                fault,
                ..
            }) = self.transfer.take_if(|transfer| transfer.left == 0)
            {
                return Ok(Some(Event::Complete { parcel, fault }));
            }
            let Some(header) = self.buffer[self.unread.clone()].first_chunk() else {
                return Ok(None);
            };
            let Header { kind, len, seq } = Header::parse(header)?;
            let body = self.unread.start + HEADER;
            if kind.is_message() {
                return self.message(kind, seq, body..body + len);
            }
            self.unread.start = body;
            let left = self
                .transfer
                .as_ref()
                .filter(|t| t.seq == seq)
                .map(|t| t.left);
            match (kind, len, left) {
                (Kind::Data, _, Some(left)) if len as u64 <= left => {
                    (self.chunk, self.bulk) = (len, self.bulk + len as u64)
                }
                (Kind::Abandon, 0, Some(_)) => self.transfer = None,
                (Kind::Data | Kind::Abandon, ..) | (_, 1.., _) => {
                    return Err(Error::protocol(format!(
                        "a {kind:?} frame of {len} bytes is out of place"
                    )));
                }
                (Kind::Optional, ..) => {}
                _ => return Ok(Some(Event::Signal { kind, seq })),
            }
        }
    }

    fn message(&mut self, kind: Kind, seq: u64, body: Range<usize>) -> Result<Option<Event<P>>> {
        if body.end > self.unread.end {
            return Ok(None);
        }
        self.unread.start = body.end;
        let envelope = Envelope::parse(&self.buffer[body.clone()], self.max_size)?;
        // Small messages may pass a transfer, but not one that could end the call it writes to.
        if self
            .transfer
            .as_ref()
            .is_some_and(|transfer| envelope.bulk > 0 || transfer.seq == seq)
        {
            return Err(Error::protocol("a message starts inside another"));
        }
        if envelope.bulk > 0 {
            let (left, sinks) = (envelope.bulk, VecDeque::new());
            self.transfer = Some(Transfer {
                seq,
                left,
                sinks,
                offset: 0,
                band: Band::default(),
                fault: None,
                parcel: None,
            });
        }
        Ok(Some(Event::Message {
            kind,
            seq,
            envelope,
            head: body.start + Envelope::LEN..body.end,
        }))
    }

    pub fn head(&self, head: Range<usize>) -> &[u8] {
        &self.buffer[head]
    }

    /// Says where the last message's bulk goes. Gives the parcel back if there is no bulk.
    pub fn accept(&mut self, envelope: Envelope, sinks: Vec<Sink>, parcel: P) -> Option<P> {
        match &mut self.transfer {
            Some(transfer) if envelope.bulk > 0 => {
                (transfer.sinks, transfer.parcel) = (sinks.into(), Some(parcel));
                transfer.advance_band();
                None
            }
            _ => Some(parcel),
        }
    }

    /// Drops the rest of the transfer for call `seq`, if that is the one under way, so that its
    /// sinks are never touched again. It still completes, with `why` as its fault.
    pub fn discard(&mut self, seq: u64, why: impl FnOnce() -> Error) {
        if let Some(transfer) = self
            .transfer
            .as_mut()
            .filter(|transfer| transfer.seq == seq)
        {
            transfer.sinks.clear();
            transfer.fault.get_or_insert_with(why);
        }
    }
}

impl<P: BufferHolder> Transfer<P> {
    /// The memory that up to `most` of the next bytes can be read straight into.
    fn place<'a>(&'a mut self, most: usize, loan: Loan<'a>) -> &'a mut [u8] {
        let rest = match self.sinks.front() {
            Some(_) if !self.band.span.is_empty() => self.band.rest_mut(self.offset),
            Some(Sink::Memory(region)) => {
                match region.contiguous_mut(access(&mut self.parcel, loan, region)) {
                    Some(bytes) => &mut bytes[self.offset..],
                    None => return &mut [],
                }
            }
            _ => return &mut [],
        };
        let len = most.min(rest.len());
        &mut rest[..len]
    }

    fn store(&mut self, mut bytes: &[u8], mut loan: Loan<'_>) {
        while let (Some(sink), [_, ..]) = (self.sinks.front(), bytes) {
            let piece;
            if self.band.span.is_empty() {
                (piece, bytes) = bytes.split_at(bytes.len().min(sink.len() - self.offset));
                let (parcel, loan) = (&mut self.parcel, loan.as_deref_mut());
                sink.write(self.offset, piece, move |it| access(parcel, loan, it));
            } else {
                let place = self.place(bytes.len(), None);
                (piece, bytes) = bytes.split_at(place.len());
                place.copy_from_slice(piece);
            }
            self.step(piece.len(), loan.as_deref_mut());
        }
        self.left -= bytes.len() as u64;
    }

    fn step(&mut self, count: usize, loan: Loan<'_>) {
        self.left -= count as u64;
        self.offset += count;
        let Some(sink) = self.sinks.front() else {
            return;
        };
        let (start, parcel) = (self.band.span.start, &mut self.parcel);
        let is_band_full = !self.band.span.is_empty() && self.offset == self.band.span.end;
        if is_band_full {
            sink.write(start, self.band.rest(start), move |it| {
                access(parcel, loan, it)
            });
        }
        let is_sink_full = sink.len() == self.offset;
        if is_sink_full {
            self.sinks.pop_front();
            self.offset = 0;
        }
        if is_band_full || is_sink_full {
            self.advance_band();
        }
    }

    fn advance_band(&mut self) {
        (self.band).advance(self.sinks.front().and_then(|sink| sink.band(self.offset)));
    }
}

/// The proof that `region` may be written: one of the parcel's buffers, or else the loan.
fn access<'a>(
    parcel: &'a mut Option<impl BufferHolder>,
    loan: Loan<'a>,
    region: &Region,
) -> &'a mut dyn Access {
    match parcel.as_mut().and_then(|it| it.find_buffer(region)) {
        Some(buffer) => buffer,
        None => loan.expect("a message that writes to its caller's memory has a loan"),
    }
}
