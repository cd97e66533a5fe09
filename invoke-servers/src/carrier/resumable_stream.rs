//! A byte stream beneath the multiplexer that outlasts its logins, and loses and repeats nothing.
//!
//! Each end keeps what it has sent until the other acknowledges it. On a new link the near end, and
//! then the far end, says how much it has received, and each goes on from there. Acknowledgements
//! are also the heartbeat, and any bytes count as one, so a slow link is not taken for a dead one.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::sockopt::set_socket_send_buffer_size;

use super::mux::{Link, Side, describe_stray_bytes};
use crate::os::wait_ready;

/// A frame is a kind and a number: the length of the data that follows, or all bytes received.
const HEADER: usize = 9;
const DATA: u8 = 0xf1;
const ACK: u8 = 0xf2;
const BYE: u8 = 0xf3;

const MAX_DATA: usize = 256 << 10;
/// The bytes kept for resending. It is twice what ssh has under way, so it never limits the rate.
const MAX_KEPT: usize = 8 << 20;
const ACK_STEP: u64 = 1 << 20;
const BUFFER: usize = 1 << 20;
const MISSED_BEATS: u32 = 3;
/// How long an orderly end waits to be confirmed.
const BYE_LIMIT: Duration = Duration::from_secs(1);

/// Why a link is no longer in use.
pub enum LinkEnd {
    /// One of the ends has finished.
    Ended,
    /// The other end has broken the rules.
    Garbled(String),
    Closed,
    Silent(Duration),
    /// The descriptor that was to be watched is readable. The link can be used further.
    NewLogin,
}

pub struct ResumableStream {
    side: Side,
    beat: Duration,
    /// The socket to the multiplexer, which always reads.
    inner: UnixStream,
    /// What was taken from the multiplexer after the first `acknowledged` bytes.
    kept: VecDeque<Vec<u8>>,
    kept_bytes: usize,
    acknowledged: u64,
    received: u64,
    buffer: Vec<u8>,
}

/// One link, and how far it has got.
pub struct LinkState {
    link: Link,
    /// The next of the kept frames to send, once the other end has said where to go on.
    next: Option<usize>,
    out: Vec<u8>,
    written: usize,
    header: Vec<u8>,
    missing: usize,
    heard: Instant,
    /// When to acknowledge next. The far end waits to be spoken to, since until then the near end
    /// may still be reading the shell's lines.
    beat_at: Option<Instant>,
    told: u64,
    leave_by: Option<Instant>,
}

impl LinkState {
    fn put(&mut self, kind: u8, number: u64) {
        self.out.push(kind);
        self.out.extend(number.to_le_bytes());
    }

    fn write(&mut self) -> Result<(), LinkEnd> {
        match rustix::io::write(&self.link.output, &self.out[self.written..]) {
            Ok(count) => self.written += count,
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => return Err(LinkEnd::Closed),
        }
        if self.written == self.out.len() {
            self.out.clear();
            self.written = 0;
        }
        Ok(())
    }
}

impl ResumableStream {
    /// Makes the stream, and the link that the multiplexer uses. `grace` is how long a gap may last.
    pub fn new(side: Side, grace: Duration) -> io::Result<(Self, Link)> {
        let (inner, theirs) = UnixStream::pair()?;
        for socket in [&inner, &theirs] {
            let _ = set_socket_send_buffer_size(socket, BUFFER);
        }
        let resumable = Self {
            side,
            beat: (grace / 8).clamp(Duration::from_millis(100), Duration::from_secs(5)),
            inner,
            kept: VecDeque::new(),
            kept_bytes: 0,
            acknowledged: 0,
            received: 0,
            buffer: vec![0; MAX_DATA + HEADER],
        };
        let link = Link {
            input: theirs.try_clone()?.into(),
            output: theirs.into(),
        };
        Ok((resumable, link))
    }

    /// A descriptor that hangs up when the multiplexer has ended.
    pub fn inner(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }

    pub fn attach(&self, link: Link) -> LinkState {
        for end in [&link.input, &link.output] {
            // The first fails only for a closed descriptor, and the second is only for speed.
            let _ = ioctl_fionbio(end, true);
            let _ = rustix::pipe::fcntl_setpipe_size(end, BUFFER);
        }
        let is_near = matches!(self.side, Side::Near);
        LinkState {
            link,
            // With nothing sent yet, there is no need to wait a round trip.
            next: (is_near && self.acknowledged == 0 && self.kept.is_empty()).then_some(0),
            out: Vec::new(),
            written: 0,
            header: Vec::new(),
            missing: 0,
            heard: Instant::now(),
            beat_at: is_near.then(Instant::now),
            told: self.received,
            leave_by: None,
        }
    }

    /// Carries bytes both ways for as long as it can.
    pub fn carry(&mut self, current: &mut LinkState, logins: Option<BorrowedFd<'_>>) -> LinkEnd {
        loop {
            match self.step(current, logins) {
                Ok(()) => {}
                Err(LinkEnd::Closed | LinkEnd::Silent(_)) if current.leave_by.is_some() => {
                    return LinkEnd::Ended;
                }
                Err(why) => return why,
            }
        }
    }

    fn step(
        &mut self,
        current: &mut LinkState,
        logins: Option<BorrowedFd<'_>>,
    ) -> Result<(), LinkEnd> {
        self.fill(current);
        // A failure shows as the end of the input, which may hold a goodbye first.
        let can_write = current.out.is_empty() || current.write().is_ok();
        let has_more = current.next.is_some_and(|next| next < self.kept.len());
        let is_leaving = current.leave_by.is_some();
        let input = (current.link.input.as_fd(), PollFlags::IN);
        let room = match can_write && (!current.out.is_empty() || has_more && !is_leaving) {
            true => (current.link.output.as_fd(), PollFlags::OUT),
            false => input,
        };
        let inner = match self.kept_bytes < MAX_KEPT {
            _ if is_leaving => input,
            true => (self.inner.as_fd(), PollFlags::IN),
            false => (self.inner.as_fd(), PollFlags::RDHUP),
        };
        let login = logins.map_or(input, |fd| (fd, PollFlags::IN));
        let silence = self.beat * MISSED_BEATS;
        let beat_at = current
            .beat_at
            .filter(|_| current.out.is_empty() && !is_leaving);
        let times = [beat_at, current.leave_by, Some(current.heard + silence)];
        let until = times.into_iter().flatten().min();
        let [readable, _, offered, has_login] =
            wait_ready([input, room, inner, login], until).map_err(|_| LinkEnd::Closed)?;
        if readable {
            self.read(current)?;
        } else if current.heard.elapsed() >= silence {
            return Err(LinkEnd::Silent(silence));
        }
        if current.leave_by.is_some_and(|time| Instant::now() >= time) {
            return Err(LinkEnd::Ended);
        }
        if offered && !is_leaving {
            self.take(current);
        }
        match has_login && logins.is_some() {
            true => Err(LinkEnd::NewLogin),
            false => Ok(()),
        }
    }

    fn fill(&self, current: &mut LinkState) {
        if !current.out.is_empty() || current.leave_by.is_some() {
            return;
        }
        let now = Instant::now();
        if (current.beat_at).is_some_and(|at| at <= now || self.received - current.told >= ACK_STEP)
        {
            current.put(ACK, self.received);
            (current.told, current.beat_at) = (self.received, Some(now + self.beat));
        }
        while let Some(next) = current.next.filter(|_| current.out.len() < MAX_DATA / 2)
            && let Some(data) = self.kept.get(next)
        {
            current.put(DATA, data.len() as u64);
            current.out.extend_from_slice(data);
            current.next = Some(next + 1);
        }
    }

    /// Takes what the multiplexer has written, or its end.
    fn take(&mut self, current: &mut LinkState) {
        match rustix::io::read(&self.inner, &mut self.buffer[..]) {
            Ok(count @ 1..) => {
                self.kept.push_back(self.buffer[..count].to_vec());
                self.kept_bytes += count;
            }
            Err(Errno::INTR) => {}
            Ok(0) | Err(_) => {
                current.put(BYE, 0);
                current.leave_by = Some(Instant::now() + BYE_LIMIT);
            }
        }
    }

    fn read(&mut self, current: &mut LinkState) -> Result<(), LinkEnd> {
        let count = match rustix::io::read(&current.link.input, &mut self.buffer[..]) {
            Ok(count @ 1..) => count,
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Ok(0) | Err(_) => return Err(LinkEnd::Closed),
        };
        let buffer = std::mem::take(&mut self.buffer);
        let result = self.parse(current, &buffer[..count]);
        self.buffer = buffer;
        current.heard = Instant::now();
        result
    }

    fn parse(&mut self, current: &mut LinkState, mut bytes: &[u8]) -> Result<(), LinkEnd> {
        while !bytes.is_empty() {
            if current.missing > 0 {
                let (data, rest) = bytes.split_at(current.missing.min(bytes.len()));
                // If the multiplexer has ended, `take` finds out.
                let _ = self.inner.write_all(data);
                self.received += data.len() as u64;
                current.missing -= data.len();
                bytes = rest;
                continue;
            }
            let garbled = move || LinkEnd::Garbled(describe_stray_bytes(bytes));
            let (part, rest) = bytes.split_at((HEADER - current.header.len()).min(bytes.len()));
            current.header.extend_from_slice(part);
            bytes = rest;
            let Ok([kind, number @ ..]) = <[u8; HEADER]>::try_from(&current.header[..]) else {
                break;
            };
            current.header.clear();
            match (kind, u64::from_le_bytes(number)) {
                (DATA, length) if length <= BUFFER as u64 => current.missing = length as usize,
                (ACK, total) => self.forget(current, total).ok_or_else(garbled)?,
                (BYE, 0) => {
                    current.put(BYE, 0);
                    let _ = current.write();
                    return Err(LinkEnd::Ended);
                }
                _ => return Err(garbled()),
            }
        }
        Ok(())
    }

    /// Drops what the other end has. `None` if it claims what it cannot have.
    fn forget(&mut self, current: &mut LinkState, total: u64) -> Option<()> {
        let mut count = usize::try_from(total.checked_sub(self.acknowledged)?).ok()?;
        self.kept_bytes = self.kept_bytes.checked_sub(count)?;
        self.acknowledged = total;
        while count > 0 {
            let first = self.kept.front_mut()?;
            if count < first.len() {
                first.drain(..count);
                break;
            }
            count -= first.len();
            self.kept.pop_front();
            if let Some(next) = &mut current.next {
                *next = next.checked_sub(1)?;
            }
        }
        current.next.get_or_insert(0);
        current.beat_at.get_or_insert_with(Instant::now);
        Some(())
    }
}
