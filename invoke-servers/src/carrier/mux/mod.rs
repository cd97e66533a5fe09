//! Carries many sockets' bytes over one pair of descriptors, the *link*, on one thread.
//!
//! The link is always read, whatever any socket does: see [`stream`] for the flow control.

mod frame;
mod pump;
mod stream;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{EventfdFlags, eventfd};

use self::pump::Pump;
#[cfg(fuzzing)]
pub use self::pump::fuzzing::exercise;
use crate::protocol::printable;
use crate::spawn_thread;

pub struct Link {
    pub input: OwnedFd,
    pub output: OwnedFd,
}

/// The two ends number their streams apart.
#[derive(Clone, Copy)]
pub enum Side {
    Near = 0,
    Far = 1,
}

pub enum News {
    /// The peer opened a stream, which awaits [`Mux::attach`].
    Opened { stream: u32, target: Vec<u8> },
    /// The last news, with the reason if the link did not simply close. All sockets are closed next.
    Ended(Option<String>),
}

/// Sees the bytes that arrive for a socket as long as it returns `true`, and is then dropped.
pub type Tap = Box<dyn FnMut(&[u8]) -> bool + Send>;

enum Instruction {
    Open(Vec<u8>, UnixStream, Option<Tap>),
    Attach(u32, Option<UnixStream>),
    Close,
}

/// The message for bytes on a link that are no frame.
pub fn describe_stray_bytes(bytes: &[u8]) -> String {
    format!(
        "`{}` arrived in the middle of Ninf's protocol; make sure that nothing which the login \
         starts in the background prints to standard output",
        printable(&bytes[..bytes.len().min(80)])
    )
}

/// A handle to the thread. No method blocks.
#[derive(Clone)]
pub struct Mux {
    orders: Sender<Instruction>,
    doorbell: Arc<OwnedFd>,
    turning_away: Arc<AtomicBool>,
}

impl Mux {
    pub fn start(link: Link, side: Side) -> io::Result<(Self, Receiver<News>)> {
        let doorbell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let (orders, inbox) = mpsc::channel();
        let (tell, news) = mpsc::channel();
        let pump = Pump::new(link, side, doorbell.clone(), inbox, tell)?;
        spawn_thread("ninf-mux", move || pump.run())?;
        let mux = Self {
            orders,
            doorbell,
            turning_away: Arc::default(),
        };
        Ok((mux, news))
    }

    /// While this is set, sockets are closed rather than opened as streams.
    pub fn turn_away(&self, is_on: bool) {
        self.turning_away.store(is_on, Ordering::Relaxed);
    }

    /// Joins `socket` to whatever the peer takes `target` to mean. On failure it is closed.
    pub fn open(&self, target: &[u8], socket: UnixStream) {
        self.order(Instruction::Open(target.to_vec(), socket, None));
    }

    /// Like [`open`](Self::open). `tap` runs on the multiplexer's thread, so it must not wait.
    pub fn open_tapped(&self, target: &[u8], socket: UnixStream, tap: Tap) {
        self.order(Instruction::Open(target.to_vec(), socket, Some(tap)));
    }

    /// Gives a new socket that is joined to `target`.
    pub fn connect(&self, target: &[u8]) -> io::Result<UnixStream> {
        let (ours, carried) = UnixStream::pair()?;
        self.open(target, carried);
        Ok(ours)
    }

    /// Answers [`News::Opened`]; `None` refuses.
    pub fn attach(&self, stream: u32, socket: Option<UnixStream>) {
        self.order(Instruction::Attach(stream, socket));
    }

    /// Closes the link and all sockets at once.
    pub fn close(&self) {
        self.order(Instruction::Close);
    }

    fn order(&self, order: Instruction) {
        if matches!(order, Instruction::Open(..)) && self.turning_away.load(Ordering::Relaxed) {
            return;
        }
        let _ = self.orders.send(order);
        let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
    }
}
