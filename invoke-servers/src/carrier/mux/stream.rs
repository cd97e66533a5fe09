//! One stream: a socket, its flow control, and what it could not take yet.
//!
//! A sender may always have [`BASE`] bytes unacknowledged on a stream, so stalled streams cannot
//! stop another. For speed it borrows more from a pool that all streams share, so memory grows by
//! only `BASE` a stream.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::net::{SendFlags, send};

use super::Tap;
use super::frame::{Kind, Outgoing};

pub const BASE: usize = 64 << 10;
pub const POOL: usize = 64 << 20;
/// The window is twice ssh's own, so that ours never limits the rate.
pub const WINDOW: usize = 4 << 20;
/// The bytes between acknowledgements, each of which costs ssh a packet.
const ACK_STEP: usize = WINDOW / 4;
pub const MAX_DATA: usize = 256 << 10;

/// Sums over all streams.
#[derive(Default)]
pub struct Totals {
    /// The bytes that have been sent beyond `BASE` and are not acknowledged.
    borrowed: usize,
    /// The bytes that have been received and wait for a socket.
    pub held: usize,
}

#[derive(Default)]
pub struct Stream {
    pub id: u32,
    /// `None` until the target of a stream that the peer opened is reached.
    pub socket: Option<UnixStream>,
    pub tap: Option<Tap>,
    pub readable: bool,
    /// The socket's peer has closed, so a short read does not mean that nothing is left.
    pub hung_up: bool,
    pub queued: bool,
    pub watched_for_room: bool,

    unacknowledged: usize,
    unasked: usize,
    sent_end: bool,

    held: VecDeque<u8>,
    delivered: usize,
    asked: bool,
    got_end: bool,
    discarding: bool,
}

impl Stream {
    pub fn new(id: u32) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    pub fn can_send(&self, totals: &Totals) -> bool {
        self.readable && !self.sent_end && self.allowance(totals) > 0
    }

    pub fn needs_room(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn is_over(&self) -> bool {
        self.sent_end && self.got_end && self.unacknowledged == 0 && self.held.is_empty()
    }

    fn allowance(&self, totals: &Totals) -> usize {
        let own = BASE.saturating_sub(self.unacknowledged);
        (own + POOL - totals.borrowed).min(WINDOW - self.unacknowledged)
    }

    fn set_unacknowledged(&mut self, count: usize, totals: &mut Totals) {
        totals.borrowed -= self.unacknowledged.saturating_sub(BASE);
        totals.borrowed += count.saturating_sub(BASE);
        self.unacknowledged = count;
    }

    /// Moves one frame's worth from the socket to `out`.
    pub fn send(&mut self, out: &mut Outgoing, totals: &mut Totals) {
        let size = self.allowance(totals).min(MAX_DATA);
        let Some(socket) = self.socket.as_ref().filter(|_| self.can_send(totals)) else {
            return;
        };
        match rustix::io::read(socket, out.room(size)) {
            Ok(count @ 1..) => {
                out.push(Kind::Data, self.id, count);
                self.set_unacknowledged(self.unacknowledged + count, totals);
                self.unasked += count;
                self.readable = count == size || self.hung_up;
                // An idle stream must give back what it has borrowed.
                let scarce = totals.borrowed > POOL / 2 && self.unacknowledged >= BASE;
                if scarce || self.unasked >= ACK_STEP {
                    self.ask(out);
                }
            }
            Err(Errno::AGAIN) => self.readable = false,
            Err(Errno::INTR) => {}
            Ok(0) | Err(_) => self.end(out),
        }
    }

    /// Makes sure that a stream which waits for its allowance will be acknowledged.
    pub fn ask_if_blocked(&mut self, out: &mut Outgoing, totals: &Totals) {
        if self.allowance(totals) == 0 {
            self.ask(out);
        }
    }

    fn ask(&mut self, out: &mut Outgoing) {
        if std::mem::take(&mut self.unasked) > 0 {
            out.push(Kind::Ask, self.id, 0);
        }
    }

    fn end(&mut self, out: &mut Outgoing) {
        if !std::mem::replace(&mut self.sent_end, true) {
            self.ask(out);
            out.push(Kind::End, self.id, 0);
        }
    }

    /// Ends both directions of a stream that has no use.
    pub fn refuse(&mut self, out: &mut Outgoing, totals: &mut Totals) {
        self.discard(out, totals);
        self.end(out);
    }

    fn discard(&mut self, out: &mut Outgoing, totals: &mut Totals) {
        self.discarding = true;
        self.delivered += self.held.len();
        totals.held -= std::mem::take(&mut self.held).len();
        out.push(Kind::Stop, self.id, 0);
    }

    /// Takes a frame without bytes, and says whether it made sense.
    pub fn signal(
        &mut self,
        kind: Kind,
        number: usize,
        out: &mut Outgoing,
        totals: &mut Totals,
    ) -> bool {
        match kind {
            Kind::Ask => self.asked = true,
            Kind::Ack if number <= self.unacknowledged => {
                self.set_unacknowledged(self.unacknowledged - number, totals);
            }
            Kind::End => self.got_end = true,
            Kind::Stop => {
                self.shut(Shutdown::Read);
                self.end(out);
            }
            Kind::Ack | Kind::Open | Kind::Data => return false,
        }
        true
    }

    /// Takes data, and says whether the peer was allowed to send it.
    pub fn receive(&mut self, mut bytes: &[u8], totals: &mut Totals) -> bool {
        if self.got_end || self.held.len() + bytes.len() > WINDOW {
            return false;
        }
        self.tap.take_if(|tap| !tap(bytes));
        let taken = match &self.socket {
            _ if self.discarding => bytes.len(),
            // An error is ignored here, since `deliver` meets it again.
            Some(socket) if self.held.is_empty() => {
                send(socket, bytes, SendFlags::NOSIGNAL).unwrap_or(0)
            }
            _ => 0,
        };
        self.delivered += taken;
        bytes = &bytes[taken..];
        self.held.extend(bytes);
        totals.held += bytes.len();
        true
    }

    /// Gives the socket what it has room for.
    pub fn deliver(&mut self, out: &mut Outgoing, totals: &mut Totals) {
        while let Some(socket) = self.socket.as_ref().filter(|_| !self.held.is_empty()) {
            match send(socket, self.held.as_slices().0, SendFlags::NOSIGNAL) {
                Ok(count) => {
                    self.held.drain(..count);
                    self.delivered += count;
                    totals.held -= count;
                }
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Err(_) => self.discard(out, totals),
            }
        }
        if self.held.capacity() > 4 * self.held.len() {
            self.held.shrink_to(2 * self.held.len());
        }
    }

    /// Passes on what follows from delivery: acknowledgements, and the end of the data.
    pub fn follow_up(&mut self, out: &mut Outgoing) {
        let drained = self.held.is_empty();
        if self.asked && (drained || self.delivered >= ACK_STEP) {
            self.asked = !drained;
            out.push(Kind::Ack, self.id, std::mem::take(&mut self.delivered));
        }
        if drained && self.got_end {
            self.shut(Shutdown::Write);
        }
    }

    fn shut(&self, how: Shutdown) {
        if let Some(socket) = &self.socket {
            // It fails only if the other side has gone.
            let _ = socket.shutdown(how);
        }
    }
}
