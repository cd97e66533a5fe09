//! The multiplexer's thread.

#[cfg(fuzzing)]
pub mod fuzzing;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::{Errno, ioctl_fionbio};

use super::frame::{self, HEADER, Kind, MAX_TARGET, Outgoing};
use super::stream::{BASE, MAX_DATA, POOL, Stream, Totals};
use super::{Instruction, Link, News, Side, Tap, describe_stray_bytes};

/// The most streams, which is twice the workers of the largest job.
const MAX_STREAMS: usize = 1 << 17;
/// Data stops well short of this, so only a peer that provokes frames and reads none gets there.
const MAX_OUTGOING: usize = 32 << 20;
const PIPE_SIZE: usize = 1 << 20;

// These are tokens for epoll. A stream's token is its number.
const INPUT: u64 = 1 << 32;
const OUTPUT: u64 = INPUT + 1;
const DOORBELL: u64 = INPUT + 2;

const SOCKET_EVENTS: EventFlags = EventFlags::IN
    .union(EventFlags::RDHUP)
    .union(EventFlags::ET);

/// Why the pump stops: `None` if the link simply closed.
type Step = Result<(), Option<String>>;

pub struct Pump {
    link: Link,
    link_is_full: bool,
    epoll: OwnedFd,
    doorbell: Arc<OwnedFd>,
    orders: Receiver<Instruction>,
    news: Sender<News>,
    streams: BTreeMap<u32, Box<Stream>>,
    next_id: u32,
    /// Streams with something to send, which take turns.
    turns: VecDeque<u32>,
    totals: Totals,
    out: Outgoing,
    /// The stream and the missing length of a data frame that has begun to arrive.
    arriving: (u32, usize),
}

impl Pump {
    pub fn new(
        link: Link,
        side: Side,
        doorbell: Arc<OwnedFd>,
        orders: Receiver<Instruction>,
        news: Sender<News>,
    ) -> io::Result<Self> {
        for end in [&link.input, &link.output] {
            ioctl_fionbio(end, true)?;
            // A failure is harmless: this is only for speed, and some ssh servers give sockets.
            let _ = rustix::pipe::fcntl_setpipe_size(end, PIPE_SIZE);
        }
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for (fd, token) in [(&link.input, INPUT), (&*doorbell, DOORBELL)] {
            epoll::add(&epoll, fd, EventData::new_u64(token), EventFlags::IN)?;
        }
        Ok(Self {
            link,
            link_is_full: false,
            epoll,
            doorbell,
            orders,
            news,
            streams: BTreeMap::new(),
            next_id: side as u32,
            turns: VecDeque::new(),
            totals: Totals::default(),
            out: Outgoing::default(),
            arriving: (0, 0),
        })
    }

    pub fn run(mut self) {
        let why = self.pump().err().flatten();
        let _ = self.news.send(News::Ended(why));
    }

    fn pump(&mut self) -> Step {
        let mut events = Vec::with_capacity(256);
        let mut incoming = vec![0; MAX_DATA + HEADER];
        let mut kept = 0;
        loop {
            let busy = !self.turns.is_empty() && !self.link_is_full;
            let patience = busy.then(Timespec::default);
            // With valid arguments this fails only when interrupted, and then finds nothing.
            let _ = epoll::wait(&self.epoll, spare_capacity(&mut events), patience.as_ref());
            while let Some(event) = events.pop() {
                match event.data.u64() {
                    INPUT => kept = self.read_link(&mut incoming, kept)?,
                    OUTPUT => {
                        self.link_is_full = false;
                        epoll::delete(&self.epoll, &self.link.output).map_err(failed)?;
                    }
                    DOORBELL => self.obey()?,
                    id => self.notice(id as u32, event.flags),
                }
            }
            self.write_link()?;
        }
    }

    fn obey(&mut self) -> Step {
        let _ = rustix::io::read(&self.doorbell, &mut [0; 8]);
        while let Ok(order) = self.orders.try_recv() {
            match order {
                Instruction::Open(target, socket, tap) => self.open(&target, socket, tap),
                Instruction::Attach(id, socket) => self.attach(id, socket),
                Instruction::Close => return Err(None),
            }
        }
        Ok(())
    }

    fn open(&mut self, target: &[u8], socket: UnixStream, tap: Option<Tap>) {
        if target.len() > MAX_TARGET || self.streams.len() >= MAX_STREAMS {
            return;
        }
        while self.streams.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(2);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(2);
        self.out.room(target.len()).copy_from_slice(target);
        self.out.push(Kind::Open, id, target.len());
        let mut stream = Box::new(Stream::new(id));
        stream.tap = tap;
        self.streams.insert(id, stream);
        self.attach(id, Some(socket));
    }

    fn attach(&mut self, id: u32, socket: Option<UnixStream>) {
        let Some(stream) = self.streams.get_mut(&id) else {
            return;
        };
        stream.socket = socket.filter(|socket| {
            let _ = rustix::net::sockopt::set_socket_send_buffer_size(socket, PIPE_SIZE);
            let token = EventData::new_u64(id.into());
            socket.set_nonblocking(true).is_ok()
                && epoll::add(&self.epoll, socket, token, SOCKET_EVENTS).is_ok()
        });
        if stream.socket.is_none() {
            stream.refuse(&mut self.out, &mut self.totals);
        }
        self.settle(id);
    }

    fn notice(&mut self, id: u32, flags: EventFlags) {
        let Some(stream) = self.streams.get_mut(&id) else {
            return;
        };
        stream.hung_up |= flags.intersects(EventFlags::RDHUP | EventFlags::HUP | EventFlags::ERR);
        stream.readable |= stream.hung_up || flags.contains(EventFlags::IN);
        if stream.needs_room() {
            stream.deliver(&mut self.out, &mut self.totals);
        }
        self.settle(id);
    }

    /// Updates a stream's turn and its interest in epoll after any change, and removes it once it
    /// is over.
    fn settle(&mut self, id: u32) {
        let Some(stream) = self.streams.get_mut(&id) else {
            return;
        };
        stream.follow_up(&mut self.out);
        stream.ask_if_blocked(&mut self.out, &self.totals);
        if !stream.queued && stream.can_send(&self.totals) {
            stream.queued = true;
            self.turns.push_back(id);
        }
        if stream.is_over() {
            if let Some(socket) = &stream.socket {
                // Closing is not enough while a child between fork and exec holds a copy.
                let _ = epoll::delete(&self.epoll, socket);
            }
            self.streams.remove(&id);
        } else if let Some(socket) = &stream.socket
            && stream.needs_room() != stream.watched_for_room
        {
            // Room is watched for only when needed, or each read by the socket's peer would wake us.
            stream.watched_for_room = stream.needs_room();
            let mut events = SOCKET_EVENTS;
            events.set(EventFlags::OUT, stream.watched_for_room);
            let _ = epoll::modify(&self.epoll, socket, EventData::new_u64(id.into()), events);
        }
    }

    fn write_link(&mut self) -> Step {
        if self.out.filled() > MAX_OUTGOING {
            return Err(Some("the other end sends but does not read".to_owned()));
        }
        while self.out.filled() < MAX_DATA / 2
            && !self.link_is_full
            && let Some(id) = self.turns.pop_front()
        {
            if let Some(stream) = self.streams.get_mut(&id) {
                stream.queued = false;
                stream.send(&mut self.out, &mut self.totals);
                self.settle(id);
            }
        }
        while !self.link_is_full && !self.out.unsent().is_empty() {
            match rustix::io::write(&self.link.output, self.out.unsent()) {
                Ok(count) => self.out.sent(count),
                Err(Errno::AGAIN) => {
                    self.link_is_full = true;
                    let token = EventData::new_u64(OUTPUT);
                    epoll::add(&self.epoll, &self.link.output, token, EventFlags::OUT)
                        .map_err(failed)?;
                }
                Err(Errno::INTR) => {}
                Err(error) => return Err(failed(error)),
            }
        }
        Ok(())
    }

    /// `buffer` starts with `kept` bytes of an incomplete frame; gives their new number.
    fn read_link(&mut self, buffer: &mut [u8], kept: usize) -> Result<usize, Option<String>> {
        let end = match rustix::io::read(&self.link.input, &mut buffer[kept..]) {
            Ok(0) => return Err(None),
            Ok(count) => kept + count,
            Err(Errno::AGAIN | Errno::INTR) => return Ok(kept),
            Err(error) => return Err(failed(error)),
        };
        let mut start = 0;
        while start < end {
            match self.take(&buffer[start..end]) {
                Some(0) => break,
                Some(count) => start += count,
                None => return Err(Some(describe_stray_bytes(&buffer[start..end]))),
            }
        }
        buffer.copy_within(start..end, 0);
        Ok(end - start)
    }

    /// Acts on the start of `bytes` and says how many it used, or `None` if they break the rules.
    fn take(&mut self, bytes: &[u8]) -> Option<usize> {
        if let (id, missing @ 1..) = self.arriving {
            let count = missing.min(bytes.len());
            self.arriving.1 -= count;
            let stream = self.streams.get_mut(&id)?;
            let allowed = stream.receive(&bytes[..count], &mut self.totals);
            let bounded = self.totals.held <= POOL + BASE * self.streams.len();
            self.settle(id);
            return (allowed && bounded).then_some(count);
        }
        let Some((header, rest)) = bytes.split_first_chunk() else {
            return Some(0);
        };
        match frame::parse(header)? {
            (Kind::Data, id, length) => self.arriving = (id, length),
            (Kind::Open, id, length) => {
                let fresh = id % 2 != self.next_id % 2 && !self.streams.contains_key(&id);
                // The peer may count streams as over a little before we do.
                if !fresh || length > MAX_TARGET || self.streams.len() >= 2 * MAX_STREAMS {
                    return None;
                }
                let Some(target) = rest.get(..length) else {
                    return Some(0);
                };
                self.streams.insert(id, Box::new(Stream::new(id)));
                let _ = self.news.send(News::Opened {
                    stream: id,
                    target: target.to_vec(),
                });
                return Some(HEADER + length);
            }
            (kind, id, number) => {
                // Such a frame may arrive after its stream has ended here.
                if let Some(stream) = self.streams.get_mut(&id) {
                    let sound = stream.signal(kind, number, &mut self.out, &mut self.totals);
                    sound.then(|| self.settle(id))?;
                }
            }
        }
        Some(HEADER)
    }
}

fn failed(error: Errno) -> Option<String> {
    (!matches!(error, Errno::PIPE | Errno::CONNRESET)).then(|| error.to_string())
}
