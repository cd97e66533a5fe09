//! Byte streams to a peer, and moving an endpoint's bytes through one without ever blocking.

mod compressed;
mod keys;
mod pinning;
mod port;
mod shared;
mod socket;
#[cfg(test)]
pub(crate) mod tests;
mod tls;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;

pub(crate) use compressed::Compressed;
pub(crate) use keys::{Identity, PublicKey, Secret, Side};
pub(crate) use pinning::{accepting, dialling};
pub(crate) use port::Port;
pub(crate) use shared::Memory;
pub(crate) use socket::Socket;
pub(crate) use tls::{FIRST_BYTE as FIRST_TLS_BYTE, Tls};

use crate::wire::{Endpoint, Greeting, Kind};
use crate::{Error, ErrorKind, Result, os};

/// The most that one turn moves, so that others get the connection's lock in between.
const TURN: usize = 2 << 20;

/// A non-blocking byte stream. Whoever holds its connection drives it.
pub(crate) trait Link: Send {
    /// `Ok(0)` is the end of the stream.
    fn read(&mut self, into: [&mut [u8]; 2]) -> io::Result<usize>;
    fn write(&mut self, from: [&[u8]; 2]) -> io::Result<usize>;
    /// Sends what `write` has accepted and held back.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
    fn has_unsent(&self) -> bool {
        false
    }
    /// Whether `read` has something that the socket no longer shows.
    fn has_unread(&self) -> bool {
        false
    }
    /// Called with each heartbeat, to give back memory that an idle link does not need.
    fn rest(&mut self) {}
    fn socket(&self) -> &Arc<OwnedFd>;
    fn port(&self) -> Port {
        Port::Socket(self.socket().clone())
    }
}

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// There is nothing more to move for now.
    Done,
    /// The socket said that it would block, or the endpoint wants no input for now.
    Blocked,
    /// The turn is used up.
    More,
}

impl dyn Link + '_ {
    /// Whether its driver must wait for room in the socket, and not only for input. A peer stops
    /// reading only while its disk is behind, so this also gets unread bytes their turn.
    pub fn wants_turn(&self) -> bool {
        self.has_unsent() || self.has_unread()
    }

    pub fn send(&mut self, endpoint: &mut impl Endpoint) -> Result<Progress> {
        let mut moved = 0;
        while moved < TURN {
            let output = endpoint.output();
            if output.iter().all(|piece| piece.is_empty()) {
                let flushed = outcome(self.flush().map(|()| 0))?;
                return Ok(flushed.map_or(Progress::Blocked, |_| Progress::Done));
            }
            let Some(count) = outcome(self.write(output))? else {
                return Ok(Progress::Blocked);
            };
            endpoint.sent(count);
            moved += count;
        }
        Ok(Progress::More)
    }

    pub fn hang_up(&self) {
        self.port().hang_up(self.socket());
    }

    /// Stops at the first short read, which saves a system call on every small message.
    pub fn receive(&mut self, endpoint: &mut impl Endpoint) -> Result<Progress> {
        let mut moved = 0;
        while moved < TURN {
            let input = endpoint.input();
            let room = input[0].len() + input[1].len();
            if room == 0 {
                return Ok(Progress::Blocked);
            }
            let count = match outcome(self.read(input))? {
                None => return Ok(Progress::Blocked),
                Some(0) => {
                    return Err(Error::new(
                        ErrorKind::WorkerLost,
                        "the connection was closed",
                    ));
                }
                Some(count) => count,
            };
            endpoint.received(count)?;
            if count < room {
                return Ok(Progress::Done);
            }
            moved += count;
        }
        Ok(Progress::More)
    }

    /// Takes a greeting as far as it goes without waiting, and says whether it is done.
    pub fn exchange(&mut self, greeting: &mut Greeting) -> Result<bool> {
        self.send(greeting)?;
        self.receive(greeting)?;
        Ok(self.send(greeting)? == Progress::Done && greeting.is_done())
    }

    /// Completes a greeting on this thread.
    pub fn greet(&mut self, greeting: &mut Greeting, deadline: Instant) -> Result<()> {
        while !self.exchange(greeting)? {
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero()
                || !os::sleep(
                    Some((self.socket().as_fd(), self.wants_turn())),
                    None,
                    Some(left),
                )
            {
                return Err(Error::new(
                    ErrorKind::Launch,
                    "the peer did not answer in time",
                ));
            }
        }
        Ok(())
    }

    /// Sends the last word of a greeting. A new socket has room for it, and a broken one shows
    /// at the next read.
    pub fn say(&mut self, kind: Kind, body: &impl serde::Serialize) {
        let mut greeting = Greeting::default();
        greeting.say(kind, body);
        let _ = self.send(&mut greeting);
    }
}

/// Reads until both pieces are full or there is no more. An error after some bytes comes again.
fn fill_pieces(
    into: [&mut [u8]; 2],
    mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
) -> io::Result<usize> {
    let mut total = 0;
    for mut piece in into {
        while !piece.is_empty() {
            match read(piece) {
                Ok(count @ 1..) => (total, piece) = (total + count, &mut piece[count..]),
                ended if total == 0 => return ended,
                Err(error) if error.kind() == io::ErrorKind::Other => return Err(error),
                _ => return Ok(total),
            }
        }
    }
    Ok(total)
}

/// `None` for an operation that would block.
fn outcome(result: io::Result<usize>) -> Result<Option<usize>> {
    match result {
        Ok(count) => Ok(Some(count)),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        // A worker exits in silence when its client has gone, but must tell of this.
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(Error::protocol(error.to_string()))
        }
        Err(error) => Err(Error::new(
            ErrorKind::WorkerLost,
            format!("the connection broke: {error}"),
        )),
    }
}
