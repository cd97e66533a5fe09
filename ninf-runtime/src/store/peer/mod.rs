//! Moving data from one worker to another, with one connection for each item.
//!
//! On one host, that is a Unix socket between processes of one user. Otherwise it is TLS, in which
//! both ends hold the workers' key. The request is a [`Request`], and the answer one byte.

mod dial;
#[cfg(fuzzing)]
pub(crate) mod fuzzing;
mod serve;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub(super) use dial::Dialler;
pub(super) use serve::serve;

use super::request::Key;
use crate::{Error, ErrorKind};

/// The time limit on connecting and on the handshake.
const GREETING: Duration = Duration::from_secs(3);
/// After the handshake, a transfer fails if it makes no progress for this long.
const STALL: Duration = Duration::from_secs(30);

const NAME_LEN: usize = 32;

const MISSING: u8 = 0;
/// The bytes follow.
const BYTES: u8 = 1;
/// A file descriptor for the bytes comes with the answer.
const DESCRIPTOR: u8 = 2;

struct Request {
    /// This names the wanted worker, since private networks reuse addresses.
    server: [u8; NAME_LEN],
    key: Key,
    takes_descriptor: bool,
}

impl Request {
    fn write(&self, stream: &mut impl Write) -> io::Result<()> {
        let wish = [u8::from(self.takes_descriptor)];
        stream.write_all(&[&self.server[..], &self.key.to_le_bytes(), &wish].concat())?;
        stream.flush()
    }

    fn read(stream: &mut impl Read) -> io::Result<Self> {
        let (mut server, mut key, mut wish) = ([0; NAME_LEN], [0; 8], [0]);
        for part in [&mut server[..], &mut key, &mut wish] {
            stream.read_exact(part)?;
        }
        Ok(Self {
            server,
            key: Key::from_le_bytes(key),
            takes_descriptor: wish == [1],
        })
    }
}

/// A stream on which a peer cannot stretch the greeting by sending it slowly.
struct Timed {
    stream: TcpStream,
    /// The deadline is lifted once the peer has shown its key.
    deadline: Option<Instant>,
}

impl Timed {
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(STALL))?;
        let deadline = Some(Instant::now() + GREETING);
        Ok(Self { stream, deadline })
    }

    fn trust(&mut self) -> io::Result<()> {
        self.deadline = None;
        self.stream.set_read_timeout(Some(STALL))
    }
}

impl Read for Timed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if let Some(deadline) = self.deadline {
            let left = deadline.checked_duration_since(Instant::now());
            (self.stream).set_read_timeout(Some(left.ok_or(io::ErrorKind::TimedOut)?))?;
        }
        self.stream.read(out)
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn no_tls(error: rustls::Error) -> Error {
    Error::new(
        ErrorKind::Resource,
        format!("TLS cannot be set up: {error}"),
    )
}
