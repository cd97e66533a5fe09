//! Fetching an item from another worker.

use std::collections::HashMap;
use std::io::{self, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::{BYTES, GREETING, MISSING, Request, STALL, Timed, no_tls};
use crate::os::files::{FileQueue, Scratch};
use crate::store::Form;
use crate::store::body::{Body, IncomingBody, PIECE, Shared};
use crate::store::request::{Address, Key, Pulled};
use crate::transport::{Secret, dialling};
use crate::{Result, is_cancelled, os};

const MOST_ADDRESSES: usize = 16;

type Secure = StreamOwned<ClientConnection, Timed>;

pub(in crate::store) struct Dialler {
    tls: Arc<ClientConfig>,
    /// The address at which each worker was last reached.
    known: HashMap<String, SocketAddr>,
}

pub(super) enum Answer {
    Missing,
    Bytes(Box<dyn Read>),
    Descriptor(OwnedFd),
}

impl Dialler {
    pub fn new(secret: &Secret) -> Result<Self> {
        let identity = secret.worker_identity();
        let tls = dialling(&identity, identity.public()).map_err(no_tls)?;
        let known = HashMap::new();
        Ok(Self { tls, known })
    }

    /// Fetches an item. Only this worker's own faults, such as a full disk, are errors.
    pub fn pull(
        &mut self,
        from: &Address,
        key: Key,
        form: &Form,
        to_disk: bool,
        scratch: &Scratch,
    ) -> Result<(Pulled, Option<Body>)> {
        receive(self.ask(from, key), form, to_disk, scratch)
    }

    fn ask(&mut self, from: &Address, key: Key) -> io::Result<Answer> {
        let request = Request {
            server: from.name.as_bytes().try_into().map_err(io::Error::other)?,
            key,
            takes_descriptor: Shared::is_affordable(),
        };
        match UnixStream::connect_addr(&os::local_address(&from.name)?) {
            Ok(stream) if os::is_same_user(&stream) => return ask_locally(stream, &request),
            Err(error) if from.hosts.is_empty() => return Err(error),
            _ => {}
        }
        let (address, mut stream) = self.connect(from)?;
        request.write(&mut stream)?;
        let mut answer = [MISSING];
        stream.read_exact(&mut answer)?;
        self.known.insert(from.name.clone(), address);
        Ok(match answer {
            [BYTES] => Answer::Bytes(Box::new(stream)),
            _ => Answer::Missing,
        })
    }

    /// Tries all of a worker's addresses at once, since a firewall may swallow any of them.
    fn connect(&mut self, from: &Address) -> io::Result<(SocketAddr, Secure)> {
        if let Some(address) = self.known.remove(&from.name) {
            return handshake(address, self.tls.clone());
        }
        let (sender, results) = mpsc::channel();
        for &host in from.hosts.iter().take(MOST_ADDRESSES) {
            let (sender, tls, address) =
                (sender.clone(), self.tls.clone(), (host, from.port).into());
            std::thread::Builder::new()
                .name("ninf-dial".to_owned())
                .spawn(move || drop(sender.send(handshake(address, tls))))?;
        }
        drop(sender);
        let mut last = io::ErrorKind::AddrNotAvailable.into();
        for result in results {
            match result {
                Ok(connected) => return Ok(connected),
                Err(error) => last = error,
            }
        }
        Err(last)
    }
}

/// Makes a body of what the other worker sends.
pub(super) fn receive(
    answer: io::Result<Answer>,
    form: &Form,
    to_disk: bool,
    scratch: &Scratch,
) -> Result<(Pulled, Option<Body>)> {
    let unreachable = |why: &dyn ToString| Ok((Pulled::Unreachable(why.to_string()), None));
    let mut stream = match answer {
        Ok(Answer::Bytes(stream)) => stream,
        Ok(Answer::Missing) => return Ok((Pulled::Missing, None)),
        Ok(Answer::Descriptor(file)) => {
            return match Body::adopt(form, file, scratch)? {
                None => unreachable(&"it sent other data"),
                body => Ok((Pulled::Shared, body)),
            };
        }
        Err(error) => return unreachable(&error),
    };
    let (mut body, sink) = IncomingBody::new(form, to_disk, scratch, &FileQueue::default())?;
    let mut piece = vec![0; PIECE.min(sink.len())];
    for done in (0..sink.len()).step_by(PIECE) {
        let piece = &mut piece[..PIECE.min(sink.len() - done)];
        match stream.read_exact(piece) {
            Ok(()) if is_cancelled() => return unreachable(&"the transfer was cancelled"),
            Ok(()) => body.write(&sink, done, piece),
            Err(error) => return unreachable(&error),
        }
    }
    Ok((Pulled::Copied, Some(body.wait()?)))
}

fn handshake(address: SocketAddr, tls: Arc<ClientConfig>) -> io::Result<(SocketAddr, Secure)> {
    let mut stream = Timed::new(TcpStream::connect_timeout(&address, GREETING)?)?;
    let name = ServerName::IpAddress(address.ip().into());
    let mut connection = ClientConnection::new(tls, name).map_err(io::Error::other)?;
    while connection.is_handshaking() {
        connection.complete_io(&mut stream)?;
    }
    stream.trust()?;
    Ok((address, StreamOwned::new(connection, stream)))
}

pub(super) fn ask_locally(mut stream: UnixStream, request: &Request) -> io::Result<Answer> {
    stream.set_read_timeout(Some(STALL))?;
    request.write(&mut stream)?;
    let (mut answer, mut space) = (
        [MISSING],
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
    );
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        let out = &mut [IoSliceMut::new(&mut answer)];
        rustix::net::recvmsg(&stream, out, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    match (received.bytes, answer, file) {
        (1, _, Some(file)) => Ok(Answer::Descriptor(file)),
        (1, [BYTES], _) => Ok(Answer::Bytes(Box::new(stream))),
        (1, [MISSING], _) => Ok(Answer::Missing),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
