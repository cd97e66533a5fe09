//! The connection between a named agent and a proxy, which only their owner can make.
//!
//! On one host it is a Unix socket, and each end checks the other's user. Between hosts it is TLS,
//! with a key that both derive from a secret in the agent's private folder.

use std::io::{self, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, ServerConnection, StreamOwned};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log::Failure;
use crate::os;
use crate::pool::Packed;
use crate::transport::{Secret, accepting, dialling};

/// The file in a generation's folder that has the agent's [`Address`].
pub(super) const ADDRESS: &str = "address";
const GREETING: Duration = Duration::from_secs(5);
/// Strangers may hold this many connections in their handshakes. Further ones are closed.
const MOST_GREETED: usize = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Address {
    host: String,
    socket: String,
    /// These are empty if the agent serves only its own host.
    addresses: Vec<IpAddr>,
    port: u16,
    secret: String,
}

/// The answer to a proxy's terms: the agent's interface and the digest of its code, or a refusal.
pub(super) type Welcome = Result<(String, [u8; 16]), String>;

#[derive(Serialize, Deserialize)]
pub(super) enum FromProxy {
    /// A routine's fingerprint and a call of it. So many large values follow, each as a frame.
    /// The list has short, repeatable tasks of the same routine that may run too. Each gets a record.
    Call(u64, Box<Packed>, usize, Vec<Packed>),
    /// A callback has returned, and its values follow. Or else it has failed.
    Answer(Option<Failure>),
    Cancel,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromAgent {
    /// The callback at this position is to run. Its values follow.
    Ask(usize),
    /// The call has ended, and its record follows.
    Ended,
}

trait Stream: Read + Write + Send {
    /// Whether it has bytes to give that its socket no longer shows.
    fn holds_input(&self) -> bool;
}

impl Stream for UnixStream {
    fn holds_input(&self) -> bool {
        false
    }
}

impl Stream for StreamOwned<ClientConnection, TcpStream> {
    fn holds_input(&self) -> bool {
        !self.conn.wants_read()
    }
}

impl Stream for StreamOwned<ServerConnection, TcpStream> {
    fn holds_input(&self) -> bool {
        !self.conn.wants_read()
    }
}

pub(super) struct Link {
    stream: BufReader<Box<dyn Stream>>,
    socket: OwnedFd,
    unsent: Vec<u8>,
}

impl Link {
    fn new(stream: impl Stream + 'static, socket: OwnedFd) -> Self {
        let stream = BufReader::new(Box::new(stream) as Box<dyn Stream>);
        Self {
            stream,
            socket,
            unsent: Vec::new(),
        }
    }

    fn of_unix(stream: UnixStream) -> io::Result<Self> {
        match os::is_same_user(&stream) {
            true => stream
                .as_fd()
                .try_clone_to_owned()
                .map(|it| Self::new(stream, it)),
            false => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }

    /// Sends a message and the frames that follow it.
    pub fn send(&mut self, message: &impl Serialize, frames: &[&[u8]]) -> io::Result<()> {
        self.queue(message, frames).and_then(|()| self.flush())
    }

    /// As `send`, but small frames wait for the next [`flush`](Self::flush).
    pub fn queue(&mut self, message: &impl Serialize, frames: &[&[u8]]) -> io::Result<()> {
        let first = postcard::to_allocvec(message).map_err(io::Error::other)?;
        for frame in [&first[..]].iter().chain(frames) {
            self.unsent.extend((frame.len() as u64).to_le_bytes());
            if self.unsent.len() + frame.len() > 64 << 10 {
                self.flush()?;
                self.stream.get_mut().write_all(frame)?;
            } else {
                self.unsent.extend_from_slice(frame);
            }
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let stream = self.stream.get_mut();
        stream
            .write_all(&self.unsent)
            .and_then(|()| stream.flush())
            .map(|()| self.unsent.clear())
    }

    pub fn frame(&mut self) -> io::Result<Vec<u8>> {
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        self.stream.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        bytes.try_reserve_exact(length as usize)?;
        match (&mut self.stream).take(length).read_to_end(&mut bytes)? as u64 == length {
            true => Ok(bytes),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        postcard::from_bytes(&self.frame()?).map_err(io::Error::other)
    }

    /// Whether something arrives, or the other end goes, within `limit`.
    pub fn has_news(&self, limit: Duration) -> bool {
        let mut all = [PollFd::new(&self.socket, PollFlags::IN)];
        !self.stream.buffer().is_empty()
            || self.stream.get_ref().holds_input()
            || poll(&mut all, limit.try_into().ok().as_ref()).is_ok_and(|it| it > 0)
    }
}

fn shake<S>(tcp: &mut TcpStream, tls: &mut rustls::ConnectionCommon<S>) -> io::Result<OwnedFd> {
    tcp.set_read_timeout(Some(GREETING))?;
    tcp.set_nodelay(true)?;
    let start = std::time::Instant::now();
    while tls.is_handshaking() {
        if start.elapsed() > GREETING
            || (tls.wants_read() && !tls.wants_write() && tls.read_tls(tcp)? == 0)
        {
            return Err(io::ErrorKind::TimedOut.into());
        }
        tls.process_new_packets().map_err(io::Error::other)?;
        while tls.wants_write() {
            tls.write_tls(tcp)?;
        }
    }
    tcp.set_read_timeout(None)?;
    // A host that has crashed says nothing, and the other end must not wait for it for ever.
    use rustix::net::sockopt;
    sockopt::set_socket_keepalive(&*tcp, true)?;
    sockopt::set_tcp_keepidle(&*tcp, Duration::from_secs(20))?;
    sockopt::set_tcp_keepintvl(&*tcp, GREETING)?;
    tcp.as_fd().try_clone_to_owned()
}

/// Listens on this host, and with `is_shared` for other hosts too. `serve` gets a thread for each link.
pub(super) fn listen(
    is_shared: bool,
    serve: impl Fn(Link) + Send + Sync + 'static,
) -> io::Result<Address> {
    let (secret, serve) = (Secret::new()?, Arc::new(serve));
    let mut address = Address {
        host: os::host_name(),
        socket: format!("ninf-agent-{}", os::random_hex(12)?),
        addresses: Vec::new(),
        port: 0,
        secret: secret.reveal().to_owned(),
    };
    let spawn = |work: Box<dyn FnOnce() + Send>| {
        std::thread::Builder::new()
            .name("ninf-agent".into())
            .spawn(work)
            .map(drop)
    };
    // A failed `accept` means that descriptors have run out, which takes a while to pass.
    let rest = |_| std::thread::sleep(Duration::from_millis(100));
    let (local, near) = (
        UnixListener::bind_addr(&os::local_address(&address.socket)?)?,
        serve.clone(),
    );
    spawn(Box::new(move || {
        for link in local
            .incoming()
            .flat_map(|it| it.map_err(rest))
            .flat_map(Link::of_unix)
        {
            let serve = near.clone();
            let _ = spawn(Box::new(move || serve(link)));
        }
    }))?;
    if is_shared {
        let port = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0))
            .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)))?;
        (address.addresses, address.port) = (os::own_addresses(), port.local_addr()?.port());
        let identity = secret.worker_identity();
        let config = accepting(&identity, identity.public()).map_err(io::Error::other)?;
        let greeted = Arc::new(AtomicUsize::new(0));
        spawn(Box::new(move || {
            let all = port.incoming().flat_map(|it| it.map_err(rest));
            for mut tcp in all.filter(|_| greeted.load(SeqCst) < MOST_GREETED) {
                let (serve, config, count) = (serve.clone(), config.clone(), greeted.clone());
                count.fetch_add(1, SeqCst);
                let greet = move || {
                    let tls = ServerConnection::new(config).map_err(io::Error::other);
                    let shaken = tls.and_then(|mut tls| Ok((shake(&mut tcp, &mut tls)?, tls)));
                    count.fetch_sub(1, SeqCst);
                    if let Ok((socket, tls)) = shaken {
                        serve(Link::new(StreamOwned::new(tls, tcp), socket));
                    }
                };
                if spawn(Box::new(greet)).is_err() {
                    greeted.fetch_sub(1, SeqCst);
                }
            }
        }))?;
    }
    Ok(address)
}

impl Address {
    pub fn connect(&self) -> io::Result<Link> {
        if self.host == os::host_name() {
            return UnixStream::connect_addr(&os::local_address(&self.socket)?)
                .and_then(Link::of_unix);
        }
        let identity = Secret::from_text(self.secret.clone()).worker_identity();
        let config = dialling(&identity, identity.public()).map_err(io::Error::other)?;
        // All addresses are tried at once, since a firewall may swallow any of them.
        let (sender, results) = mpsc::channel();
        for &host in &self.addresses {
            let (sender, config, port) = (sender.clone(), config.clone(), self.port);
            let dial = move || {
                let mut tcp = TcpStream::connect_timeout(&(host, port).into(), GREETING)?;
                let mut tls = ClientConnection::new(config, ServerName::IpAddress(host.into()))
                    .map_err(io::Error::other)?;
                shake(&mut tcp, &mut tls)
                    .map(|socket| Link::new(StreamOwned::new(tls, tcp), socket))
            };
            std::thread::Builder::new().spawn(move || drop(sender.send(dial())))?;
        }
        drop(sender);
        let why = || {
            io::Error::other(format!(
                "it runs on {}, which does not answer this host",
                self.host
            ))
        };
        results.into_iter().find_map(Result::ok).ok_or_else(why)
    }
}
