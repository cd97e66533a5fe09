//! The relay's TCP port on a login node, for workers on compute nodes. Anyone may connect to it.
//!
//! The bytes are TLS between a worker and the client, so the listener cannot tell who is calling. It
//! can see whom the client goes on talking to, and keeps only a bounded number of the others.

use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::mux::Mux;
use crate::{os, spawn_thread};

/// The most connections that have sent nothing. They cost the client nothing, and the oldest goes
/// first.
const MAX_SILENT: usize = 256;
/// The most connections that are carried to the client and that it has not accepted yet.
const MAX_UNACCEPTED: usize = 128;
/// At that limit, an unaccepted connection is dropped after this long. A real worker dials again.
const PATIENCE: Duration = Duration::from_secs(1);
/// The most connections that wait to be carried. A burst of real workers must not be turned away,
/// since they dial only a few times.
const MAX_WAITING: usize = 2048;
/// While any connection waits, room for it is looked for this often.
const RETRY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};
const BACKLOG: i32 = 4096;
/// Hosts with containers can have hundreds of addresses.
const MAX_ADDRESSES: usize = 16;

const TLS_HANDSHAKE: u8 = 22;
const TLS_ENCRYPTED: u8 = 23;
/// Encrypted records that a peer without the run's key can get: the handshake, and an alert. A
/// worker gets the handshake, a challenge and a welcome.
const RECORDS_FOR_ANYONE: u32 = 2;

/// Listens for connections to the client's socket `target`, and gives what workers dial:
/// `HOST:PORT,...`.
/// Without `hosts`, those are the addresses of all interfaces.
pub fn open(mux: &Mux, target: &[u8], hosts: &[String]) -> io::Result<String> {
    // Each worker costs a descriptor.
    os::raise_descriptor_limit();
    let loopback: Option<Vec<_>> = hosts.iter().map(|host| as_loopback(host)).collect();
    let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
    if let Some(loopback) = loopback.filter(|_| !hosts.is_empty()) {
        for address in loopback {
            let listener = listen(address)?;
            addresses.push(listener.local_addr()?.to_string());
            listeners.push(listener);
        }
    } else {
        let listener = listen(Ipv6Addr::UNSPECIFIED.into())
            .or_else(|_| listen(Ipv4Addr::UNSPECIFIED.into()))?;
        let port = listener.local_addr()?.port();
        let hosts = if hosts.is_empty() {
            own_addresses()?
        } else {
            hosts.to_vec()
        };
        addresses.extend(hosts.iter().map(|host| match host.parse() {
            Ok(address) => SocketAddr::new(address, port).to_string(),
            Err(_) => format!("{host}:{port}"),
        }));
        listeners.push(listener);
    }
    let relay = RelayListener {
        mux: mux.clone(),
        target: target.to_vec(),
        listeners,
        silent: VecDeque::new(),
        waiting: Vec::new(),
        unaccepted: Vec::new(),
    };
    spawn_thread("ninf-relay-port", move || relay.run())?;
    Ok(addresses.join(","))
}

fn as_loopback(host: &str) -> Option<IpAddr> {
    match host {
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        _ => host
            .trim_matches(['[', ']'])
            .parse()
            .ok()
            .filter(IpAddr::is_loopback),
    }
}

fn own_addresses() -> io::Result<Vec<String>> {
    let interfaces = if_addrs::get_if_addrs()?;
    let usable = interfaces
        .iter()
        .filter(|it| !it.is_loopback() && !it.is_link_local());
    let mut addresses: Vec<_> = usable.map(if_addrs::Interface::ip).collect();
    addresses.sort_by_key(IpAddr::is_ipv6);
    Ok(addresses
        .iter()
        .take(MAX_ADDRESSES)
        .map(IpAddr::to_string)
        .collect())
}

fn listen(address: IpAddr) -> io::Result<TcpListener> {
    let family = if address.is_ipv6() {
        AddressFamily::INET6
    } else {
        AddressFamily::INET
    };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(family, SocketType::STREAM, flags, None)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    net::bind(&socket, &SocketAddr::new(address, 0))?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}

struct RelayListener {
    mux: Mux,
    target: Vec<u8>,
    listeners: Vec<TcpListener>,
    silent: VecDeque<(TcpStream, IpAddr)>,
    /// The connections that wait to be carried, oldest first.
    waiting: Vec<(TcpStream, IpAddr)>,
    /// The carried connections that the client has not accepted, oldest first.
    unaccepted: Vec<Unaccepted>,
}

struct Unaccepted {
    /// The socket is gone once the client has accepted the connection, or it has ended.
    socket: Weak<TcpStream>,
    host: IpAddr,
    since: Instant,
}

impl RelayListener {
    fn run(mut self) {
        loop {
            let listeners = self
                .listeners
                .iter()
                .map(|it| PollFd::new(it, PollFlags::IN));
            let silent = self
                .silent
                .iter()
                .map(|(it, _)| PollFd::new(it, PollFlags::IN));
            let mut polled: Vec<_> = silent.chain(listeners).collect();
            // With valid arguments this fails only when interrupted, and then finds nothing.
            let _ = poll(&mut polled, (!self.waiting.is_empty()).then_some(&RETRY));
            let ready: Vec<_> = polled.iter().map(|it| !it.revents().is_empty()).collect();
            for ((socket, host), is_ready) in
                std::mem::take(&mut self.silent).into_iter().zip(ready)
            {
                if is_ready {
                    // A failure concerns this connection only, and closes it.
                    let _ = self.enqueue(socket, host);
                } else {
                    self.silent.push_back((socket, host));
                }
            }
            self.admit();
            self.accept();
        }
    }

    /// Takes few at a time, so that each is looked at before a flood can push it out.
    fn accept(&mut self) {
        for listener in &self.listeners {
            match listener.accept() {
                Ok((socket, peer)) => self.silent.push_back((socket, peer.ip())),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // The process is out of descriptors until some connection ends.
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
            if self.silent.len() > MAX_SILENT {
                self.silent.pop_front();
            }
        }
    }

    fn enqueue(&mut self, socket: TcpStream, host: IpAddr) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let mut first = [0];
        // The client trusts its Unix socket with plain text, so none may come from the network.
        if socket.peek(&mut first)? == 0 || first != [TLS_HANDSHAKE] {
            return Ok(());
        }
        self.waiting.push((socket, host));
        if self.waiting.len() > MAX_WAITING {
            let per_host = per_host(self.waiting.iter().map(|(_, host)| *host));
            let newest = (0..self.waiting.len()).max_by_key(|at| per_host[&self.waiting[*at].1]);
            drop(newest.map(|at| self.waiting.remove(at)));
        }
        Ok(())
    }

    /// Carries as many as there is room for, first from the hosts with the fewest unaccepted.
    fn admit(&mut self) {
        loop {
            self.unaccepted.retain(|it| it.socket.strong_count() > 0);
            let per_host = per_host(self.unaccepted.iter().map(|it| it.host));
            let next = (0..self.waiting.len()).min_by_key(|at| per_host.get(&self.waiting[*at].1));
            let Some(at) = next.filter(|at| self.make_room(self.waiting[*at].1)) else {
                return;
            };
            let (socket, host) = self.waiting.remove(at);
            // A failure concerns this connection only, and closes it.
            let _ = self.carry(socket, host);
        }
    }

    fn carry(&mut self, socket: TcpStream, host: IpAddr) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let handle = Arc::new(socket.try_clone()?);
        self.unaccepted.push(Unaccepted {
            socket: Arc::downgrade(&handle),
            host,
            since: Instant::now(),
        });
        let mut records = Records::default();
        let tap = move |bytes: &[u8]| {
            let _held = &handle;
            records.count(bytes) <= RECORDS_FOR_ANYONE
        };
        // The multiplexer does nothing with it that is peculiar to Unix sockets.
        (self.mux).open_tapped(&self.target, OwnedFd::from(socket).into(), Box::new(tap));
        Ok(())
    }

    /// Says whether there is room for one more from `host`. It never waits, since that would stall
    /// all.
    fn make_room(&mut self, host: IpAddr) -> bool {
        if self.unaccepted.len() < MAX_UNACCEPTED {
            return true;
        }
        let Some(place) = choose_victim(&self.unaccepted, host, Instant::now()) else {
            return false;
        };
        if let Some(socket) = self.unaccepted.remove(place).socket.upgrade() {
            let _ = socket.shutdown(Shutdown::Both);
        }
        true
    }
}

fn per_host(hosts: impl Iterator<Item = IpAddr>) -> HashMap<IpAddr, usize> {
    let mut per_host = HashMap::new();
    hosts.for_each(|host| *per_host.entry(host).or_default() += 1);
    per_host
}

/// The oldest connection of the host with the most, if it has had its time or the newcomer's host
/// has clearly fewer. So no host can crowd out others, and a burst does not undo its own handshakes.
fn choose_victim(unaccepted: &[Unaccepted], newcomer: IpAddr, now: Instant) -> Option<usize> {
    let per_host = per_host(unaccepted.iter().map(|it| it.host));
    let count = |host| per_host.get(&host).copied().unwrap_or(0);
    let places = unaccepted.iter().enumerate().rev();
    let (place, victim) = places.max_by_key(|(_, it)| count(it.host))?;
    (now - victim.since >= PATIENCE || count(victim.host) > count(newcomer) + 1).then_some(place)
}

/// Follows the record headers in what the client sends.
#[derive(Default)]
struct Records {
    header: Vec<u8>,
    body_left: usize,
    encrypted: u32,
}

impl Records {
    fn count(&mut self, bytes: &[u8]) -> u32 {
        for byte in bytes {
            if self.body_left > 0 {
                self.body_left -= 1;
                continue;
            }
            self.header.push(*byte);
            if let [kind, _, _, high, low] = self.header[..] {
                self.encrypted += u32::from(kind == TLS_ENCRYPTED);
                self.body_left = u16::from_be_bytes([high, low]).into();
                self.header.clear();
            }
        }
        self.encrypted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowded_host_gives_way_to_others_but_not_at_once_to_itself() {
        let (since, host) = (Instant::now(), |last| IpAddr::from([127, 0, 0, last]));
        let unaccepted = [1, 2, 2, 2].map(|last| Unaccepted {
            socket: Weak::new(),
            host: host(last),
            since,
        });
        assert_eq!(choose_victim(&unaccepted, host(1), since), Some(1));
        assert_eq!(choose_victim(&unaccepted, host(2), since), None);
        assert_eq!(
            choose_victim(&unaccepted, host(2), since + PATIENCE),
            Some(1)
        );
    }
}
