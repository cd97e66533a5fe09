//! The socket on which the user's other programs ask a pool for its status.
//!
//! An asker gets one line of JSON. If it stays connected until the pool closes, it gets a second.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::{State, Status};
use crate::os;
use crate::pool::Engine;

/// How often a pool looks for a question. One that ends sooner opens no socket.
const EVERY: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_secs(2);
const MOST_ASKERS: usize = 16;

/// A pool's thread answers questions here. The socket is abstract, so it leaves no file behind.
pub(in crate::pool) struct StatusSocket {
    listener: Option<UnixListener>,
    askers: Vec<UnixStream>,
    due: Instant,
}

fn prefix() -> String {
    format!("ninf-status-{}-", rustix::process::geteuid().as_raw())
}

impl StatusSocket {
    pub fn new() -> Self {
        Self {
            listener: None,
            askers: Vec::new(),
            due: Instant::now() + EVERY,
        }
    }

    pub fn answer(&mut self, engine: &Engine, now: Instant) {
        if now < self.due {
            return;
        }
        self.due = now + EVERY;
        let open = || {
            let name = prefix() + &os::random_hex(8)?;
            let listener = UnixListener::bind_addr(&os::local_address(&name)?)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        self.listener = self.listener.take().or_else(|| open().ok());
        let is_waiting = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        (self.askers).retain_mut(|it| it.read(&mut [0]).is_err_and(is_waiting));
        let new = self.accept();
        tell(&new, engine);
        self.askers.extend(new);
        self.askers.truncate(MOST_ASKERS);
    }

    /// Gives the last status of a pool that has closed.
    pub fn close(mut self, engine: &Engine) {
        self.askers.extend(self.accept());
        tell(&self.askers, engine);
    }

    fn accept(&self) -> Vec<UnixStream> {
        let all = (self.listener.iter()).flat_map(|it| it.incoming().map_while(Result::ok));
        let is_welcome = |it: &UnixStream| os::is_same_user(it) && it.set_nonblocking(true).is_ok();
        all.take(MOST_ASKERS).filter(is_welcome).collect()
    }
}

/// A status fits the socket's buffer, so the pool never waits for its reader.
fn tell(askers: &[UnixStream], engine: &Engine) {
    if !askers.is_empty() {
        let line = engine.status().to_json() + "\n";
        (askers.iter()).for_each(|it| _ = net::send(it, line.as_bytes(), SendFlags::NOSIGNAL));
    }
}

/// The pools of this user's programs on this machine.
#[derive(Default)]
pub(crate) struct AttachedPools(Vec<BufReader<UnixStream>>);

impl AttachedPools {
    /// The status of each, and of each that has closed since the last look.
    pub fn look(&mut self) -> Vec<Status> {
        let sockets = std::fs::read("/proc/net/unix").unwrap_or_default();
        let (sockets, prefix) = (String::from_utf8_lossy(&sockets), prefix());
        let names = sockets.lines().filter_map(|it| it.split_once(" @"));
        let names = BTreeSet::from_iter(names.map(|it| it.1).filter(|it| it.starts_with(&prefix)));
        // All are asked before any answer is awaited, so that the waits overlap.
        let asked = names.into_iter().filter_map(connect).collect();
        let earlier = std::mem::replace(&mut self.0, asked);
        let answer = |it: &mut BufReader<UnixStream>| match read(it) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => silent(it.get_ref()),
            status => status.ok(),
        };
        let mut all = Vec::from_iter(self.0.iter_mut().filter_map(answer));
        for mut stream in earlier {
            // The first line is still there if it came late.
            let is_ready = stream.get_ref().set_nonblocking(true).is_ok();
            let lines = std::iter::from_fn(|| is_ready.then(|| read(&mut stream).ok())?);
            let last = lines.last().filter(|it| it.state.is_over());
            all.extend(last.filter(|last| all.iter().all(|it| it.id != last.id)));
        }
        all
    }
}

/// Anyone can take such a name and never accept, so the connection is not waited for.
fn connect(name: &str) -> Option<BufReader<UnixStream>> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    let address = SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?;
    net::connect(&socket, &address).ok()?;
    let stream = UnixStream::from(socket);
    stream.set_nonblocking(false).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    os::is_same_user(&stream).then(|| BufReader::new(stream))
}

fn read(stream: &mut BufReader<UnixStream>) -> io::Result<Status> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// All that is known of a pool that does not answer.
fn silent(stream: &UnixStream) -> Option<Status> {
    let pid = net::sockopt::socket_peercred(stream)
        .ok()?
        .pid
        .as_raw_nonzero()
        .get() as u32;
    Some(Status {
        id: format!("pid {pid}"),
        state: State::Paused,
        reason: "its program does not answer; it may be stopped, as by Ctrl-Z".to_owned(),
        host: os::host_name(),
        pid,
        ..Status::default()
    })
}
