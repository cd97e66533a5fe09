//! The client's TCP port, which anyone on the network may connect to.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinHandle;

use super::Task;
use super::acceptor::{Acceptor, Listener};
use crate::client::supervisor;
use crate::transport::Socket;
use crate::{Error, ErrorKind, Result};

/// The most connections that have not yet shown that they belong to the run.
const MOST_STRANGERS: usize = 128;
/// At that limit, a connection this old is dropped. A real worker dials again.
const LEAST_PATIENCE: Duration = Duration::from_millis(500);
/// A connection that had sent nothing when it was accepted gets only this long.
const PATIENCE_WITH_SILENCE: Duration = Duration::from_millis(20);
const BACKLOG: u32 = 4096;

pub(super) struct Port {
    pub number: u16,
    only: Option<IpAddr>,
    _listening: Task,
}

impl Port {
    /// Listens on the first free port of `range`, or on any; at `only` that address, or at all.
    pub fn open(
        acceptor: &Arc<Acceptor>,
        only: Option<IpAddr>,
        range: Option<RangeInclusive<u16>>,
    ) -> Result<Self> {
        let runtime = supervisor::runtime()?;
        let _context = runtime.enter();
        let taken = |result: &io::Result<_>| {
            result
                .as_ref()
                .is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
        };
        let range = range.unwrap_or(0..=0);
        let Some(socket) = range
            .clone()
            .map(|port| listen(only, port))
            .find(|result| !taken(result))
        else {
            let (first, last) = range.into_inner();
            return Err(Error::new(
                ErrorKind::Resource,
                format!("every port from {first} to {last} is in use; widen `ports`"),
            ));
        };
        let (number, socket) = socket
            .and_then(|socket| Ok((socket.local_addr()?.port(), socket)))
            .map_err(|error| {
                Error::system("listen on a TCP port (see `ports` and `path`)", error)
            })?;
        let _listening = Task(
            runtime
                .spawn(accept(acceptor.clone(), socket))
                .abort_handle(),
        );
        Ok(Self {
            number,
            only,
            _listening,
        })
    }

    pub fn suits(&self, only: Option<IpAddr>, range: Option<&RangeInclusive<u16>>) -> bool {
        self.only == only && range.is_none_or(|range| range.contains(&self.number))
    }
}

fn listen(only: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let both = || {
        let socket = TcpSocket::new_v6()?;
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
        io::Result::Ok((socket, IpAddr::from(Ipv6Addr::UNSPECIFIED)))
    };
    let (socket, address) = match only {
        Some(address @ IpAddr::V4(_)) => (TcpSocket::new_v4()?, address),
        Some(address) => (TcpSocket::new_v6()?, address),
        None => both().or_else(|_| {
            TcpSocket::new_v4().map(|socket| (socket, Ipv4Addr::UNSPECIFIED.into()))
        })?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind((address, port).into())?;
    socket.listen(BACKLOG)
}

async fn accept(acceptor: Arc<Acceptor>, socket: TcpListener) {
    let mut strangers: VecDeque<(Instant, JoinHandle<_>)> = VecDeque::new();
    loop {
        let stream = match socket.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                acceptor.cannot_accept(error).await;
                continue;
            }
        };
        strangers.retain(|(_, greeting)| !greeting.is_finished());
        while strangers.len() >= MOST_STRANGERS {
            match strangers
                .iter()
                .position(|(until, _)| *until <= Instant::now())
            {
                Some(at) => strangers
                    .remove(at)
                    .iter()
                    .for_each(|(_, greeting)| greeting.abort()),
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
            strangers.retain(|(_, greeting)| !greeting.is_finished());
        }
        let Ok(reached) = stream.local_addr() else {
            continue;
        };
        if let Ok(link) = stream
            .into_std()
            .and_then(|stream| Socket::tcp(stream.into()))
        {
            let patience = link
                .peek()
                .map_or(PATIENCE_WITH_SILENCE, |_| LEAST_PATIENCE);
            strangers.push_back((
                Instant::now() + patience,
                tokio::spawn(acceptor.clone().admit(link, Listener::Network(reached))),
            ));
        }
    }
}
