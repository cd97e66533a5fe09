//! TLS over a socket. The handshake happens as the first bytes are read and written.
//!
//! rustls decrypts in our buffer. With its own it would read one record at a time and copy each
//! once more, between two addresses that make the copy slow on AMD processors.

use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustls::client::{ClientConnectionData, UnbufferedClientConnection};
use rustls::server::{ServerConnectionData, UnbufferedServerConnection};
use rustls::unbuffered::{ConnectionState, EncodeError, EncryptError, UnbufferedStatus};
use rustls::{AlertDescription, ClientConfig, Error, ServerConfig};

use super::{Link, Socket, fill_pieces};
use crate::os::FAST_COPY;

const READ_AHEAD: usize = 256 << 10;
/// Encrypted at a time. The peer decrypts one piece while the next is being made.
const WRITE_AHEAD: usize = 64 << 10;

/// The first byte of a TLS connection, and never of a plain one.
pub(crate) const FIRST_BYTE: u8 = 0x16;

/// Either end of a connection.
pub(crate) trait Session: Send {
    type Data;
    fn has_output(&self) -> bool;
    fn process<'c, 'i>(&'c mut self, raw: &'i mut [u8]) -> UnbufferedStatus<'c, 'i, Self::Data>;
}

impl Session for UnbufferedClientConnection {
    type Data = ClientConnectionData;
    fn has_output(&self) -> bool {
        self.wants_write()
    }
    fn process<'c, 'i>(&'c mut self, raw: &'i mut [u8]) -> UnbufferedStatus<'c, 'i, Self::Data> {
        self.process_tls_records(raw)
    }
}

impl Session for UnbufferedServerConnection {
    type Data = ServerConnectionData;
    fn has_output(&self) -> bool {
        self.wants_write()
    }
    fn process<'c, 'i>(&'c mut self, raw: &'i mut [u8]) -> UnbufferedStatus<'c, 'i, Self::Data> {
        self.process_tls_records(raw)
    }
}

pub(crate) struct Tls<S> {
    session: S,
    socket: Socket,
    /// These bytes have come from the socket, and are not yet decrypted.
    raw: Bytes,
    /// Whether `raw` may have a whole record.
    has_record: bool,
    /// rustls must not be asked again after an error, and tells of the peer's close only once.
    has_ended: bool,
    /// Decrypted, with no room for it in the last read.
    plain: Bytes,
    /// These bytes are encrypted, and wait for the socket.
    sealed: Bytes,
}

/// A buffer that is initialised once, and the part of it that is in use.
#[derive(Default)]
struct Bytes {
    all: Vec<u8>,
    used: Range<usize>,
}

enum Step {
    Read(usize),
    Wrote,
    Continue,
    NeedsInput,
    Closed,
}

impl Tls<UnbufferedServerConnection> {
    pub fn accept(socket: Socket, config: Arc<ServerConfig>) -> io::Result<Self> {
        let session = UnbufferedServerConnection::new(config);
        Ok(Self::new(socket, session.map_err(io::Error::other)?))
    }
}

impl Tls<UnbufferedClientConnection> {
    pub fn dial(socket: Socket, config: Arc<ClientConfig>) -> io::Result<Self> {
        // The key is what is checked, so the name is of no account.
        let name = std::net::IpAddr::from(Ipv4Addr::UNSPECIFIED).into();
        let session = UnbufferedClientConnection::new(config, name);
        Ok(Self::new(socket, session.map_err(io::Error::other)?))
    }
}

impl<S: Session> Tls<S> {
    fn new(socket: Socket, session: S) -> Self {
        Self {
            session,
            socket,
            raw: Bytes {
                all: vec![0; READ_AHEAD],
                used: 0..0,
            },
            has_record: false,
            has_ended: false,
            plain: Bytes::default(),
            sealed: Bytes::default(),
        }
    }

    /// Does what rustls wants next. What it decrypts goes to `into`, and then to `plain`.
    fn step(&mut self, into: &mut [u8], from: &[u8]) -> Result<Step, Error> {
        if self.has_ended {
            return Ok(Step::Closed);
        }
        let status = (self.session).process(&mut self.raw.all[self.raw.used.clone()]);
        self.raw.used.start += status.discard;
        let failed = |error: &dyn std::fmt::Display| Error::General(error.to_string());
        Ok(match status.state? {
            ConnectionState::ReadTraffic(mut traffic) => {
                let Some(record) = traffic.next_record().transpose()? else {
                    return Ok(Step::Continue);
                };
                self.raw.used.start += record.discard;
                let count = copy(record.payload, into);
                let rest = &record.payload[count..];
                self.plain.used.end += copy(rest, self.plain.room(rest.len()));
                match count {
                    0 => Step::Continue,
                    _ => Step::Read(count),
                }
            }
            ConnectionState::EncodeTlsData(mut data) => {
                let count = match data.encode(&mut []) {
                    Err(EncodeError::InsufficientSize(short)) => {
                        data.encode(self.sealed.room(short.required_size))
                    }
                    other => other,
                };
                self.sealed.used.end += count.map_err(|error| failed(&error))?;
                Step::Continue
            }
            ConnectionState::TransmitTlsData(data) => {
                data.done();
                Step::Continue
            }
            ConnectionState::WriteTraffic(mut traffic) if !from.is_empty() => {
                let count = match traffic.encrypt(from, self.sealed.room(from.len())) {
                    Err(EncryptError::InsufficientSize(short)) => {
                        traffic.encrypt(from, self.sealed.room(short.required_size))
                    }
                    other => other,
                };
                self.sealed.used.end += count.map_err(|error| failed(&error))?;
                self.has_record = false;
                Step::Wrote
            }
            ConnectionState::WriteTraffic(_) | ConnectionState::BlockedHandshake => {
                self.has_record = false;
                Step::NeedsInput
            }
            _ => {
                self.has_ended = true;
                Step::Closed
            }
        })
    }

    /// Sends the alert that tells the peer why.
    fn fail(&mut self, error: Error) -> io::Error {
        while !self.has_ended && self.session.has_output() && self.step(&mut [], &[]).is_ok() {}
        self.has_ended = true;
        let _ = self.flush();
        // Keys are pinned, so rustls's words about issuers would mislead.
        let why = match error {
            Error::AlertReceived(AlertDescription::UnknownCA) => {
                "it does not share this worker's secret".to_owned()
            }
            Error::InvalidCertificate(_) => "its key is not this run's".to_owned(),
            error => error.to_string(),
        };
        io::Error::other(format!("TLS failed: {why}"))
    }

    /// `drained` is set once the socket is known to have no more.
    fn read_piece(&mut self, piece: &mut [u8], drained: &mut bool) -> io::Result<usize> {
        loop {
            if !self.plain.used.is_empty() {
                let count = copy(&self.plain.all[self.plain.used.clone()], piece);
                self.plain.used.start += count;
                return Ok(count);
            }
            if !self.has_record {
                if *drained {
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                self.raw.compact();
                let room = &mut self.raw.all[self.raw.used.end..];
                let count = self.socket.read([room, &mut []])?;
                if count == 0 {
                    return Ok(0);
                }
                (*drained, self.has_record) = (count < room.len(), true);
                self.raw.used.end += count;
            }
            match self.step(piece, &[]).map_err(|error| self.fail(error))? {
                Step::Read(count) => return Ok(count),
                Step::Closed => return Ok(0),
                _ => {}
            }
        }
    }

    /// Returns whether the handshake has got far enough.
    fn seal(&mut self, bytes: &[u8]) -> io::Result<bool> {
        loop {
            match self
                .step(&mut [], bytes)
                .map_err(|error| self.fail(error))?
            {
                Step::Wrote => return Ok(true),
                Step::NeedsInput => return Ok(false),
                Step::Closed => return Err(io::ErrorKind::BrokenPipe.into()),
                Step::Read(_) | Step::Continue => {}
            }
        }
    }
}

impl<S: Session> Link for Tls<S> {
    fn read(&mut self, into: [&mut [u8]; 2]) -> io::Result<usize> {
        let mut drained = false;
        fill_pieces(into, |piece| self.read_piece(piece, &mut drained))
    }

    fn write(&mut self, from: [&[u8]; 2]) -> io::Result<usize> {
        self.flush()?;
        let mut total = 0;
        for piece in from.into_iter().filter(|piece| !piece.is_empty()) {
            let part = &piece[..piece.len().min(WRITE_AHEAD)];
            if !self.seal(part)? {
                self.flush()?;
                return Err(io::ErrorKind::WouldBlock.into());
            }
            total += part.len();
            if part.len() < piece.len() {
                break;
            }
        }
        Ok(total)
    }

    fn flush(&mut self) -> io::Result<()> {
        while self.has_unsent() {
            let unsent = &self.sealed.all[self.sealed.used.clone()];
            self.sealed.used.start += self.socket.write([unsent, &[]])?;
        }
        Ok(())
    }

    fn has_unsent(&self) -> bool {
        !self.sealed.used.is_empty()
    }

    fn has_unread(&self) -> bool {
        self.has_record || !self.plain.used.is_empty()
    }

    fn socket(&self) -> &Arc<OwnedFd> {
        self.socket.socket()
    }
}

impl Bytes {
    fn compact(&mut self) {
        if self.used.start > 0 {
            self.all.copy_within(self.used.clone(), 0);
            self.used = 0..self.used.len();
        }
    }

    /// At least `len` bytes after those in use.
    fn room(&mut self, len: usize) -> &mut [u8] {
        self.compact();
        self.all.resize(self.all.len().max(self.used.end + len), 0);
        &mut self.all[self.used.end..]
    }
}

/// Copies as much as fits.
fn copy(from: &[u8], to: &mut [u8]) -> usize {
    let count = from.len().min(to.len());
    for (from, to) in (from[..count].chunks(FAST_COPY)).zip(to[..count].chunks_mut(FAST_COPY)) {
        to.copy_from_slice(from);
    }
    count
}
