//! The threads that give a worker's data to others, even while it computes.

use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{BYTES, DESCRIPTOR, MISSING, NAME_LEN, Request, STALL, Timed, no_tls};
use crate::store::body::{Body, Item};
use crate::store::request::{Address, Reach};
use crate::store::{Items, shareable};
use crate::transport::{Secret, accepting};
use crate::{Error, Result, lock, os};

/// Each socket serves this many connections. Further ones wait in the kernel's queue.
const MOST_CONNECTIONS: usize = 32;

#[derive(Clone)]
pub(super) struct Server {
    pub name: String,
    pub stored: Arc<Mutex<Items>>,
}

pub(in crate::store) fn serve(
    stored: &Arc<Mutex<Items>>,
    secret: &Secret,
    reach: Reach,
) -> Result<Address> {
    let failed = |error| Error::system("listen for other workers (see `peer_transfers`)", error);
    let name = os::random_hex(NAME_LEN / 2).map_err(failed)?;
    let local = os::local_address(&name).and_then(|it| UnixListener::bind_addr(&it));
    let (local, stored) = (local.map_err(failed)?, stored.clone());
    let mut address = Address {
        name: name.clone(),
        ..Address::default()
    };
    let server = Server { name, stored };
    if reach == Reach::Network {
        let identity = secret.worker_identity();
        let tls = accepting(&identity, identity.public()).map_err(no_tls)?;
        let port = TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0))
            .or_else(|_| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0)))
            .map_err(failed)?;
        (address.hosts, address.port) = (
            os::own_addresses(),
            port.local_addr().map_err(failed)?.port(),
        );
        let server = server.clone();
        let answer = move |stream| server.answer_remote(stream, &tls);
        listen(move || Ok(port.accept()?.0), answer).map_err(failed)?;
    }
    listen(
        move || Ok(local.accept()?.0),
        move |it| server.answer_local(it),
    )
    .map_err(failed)?;
    Ok(address)
}

fn listen<S: Send + 'static>(
    accept: impl Fn() -> io::Result<S> + Send + 'static,
    answer: impl Fn(S) -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<()> {
    let (answer, builder) = (Arc::new(answer), || {
        thread::Builder::new().name("ninf-data".to_owned())
    });
    let run = move || {
        os::leave_signals_to_other_threads();
        loop {
            let has_room = Arc::strong_count(&answer) <= MOST_CONNECTIONS;
            let answer = answer.clone();
            // The worker that is fetching reports any failure.
            let start = || {
                builder().spawn({
                    let stream = accept()?;
                    move || answer(stream)
                })
            };
            if !(has_room && { start }().is_ok()) {
                thread::sleep(Duration::from_millis(2));
            }
        }
    };
    builder().spawn(run).map(drop)
}

impl Server {
    fn request(&self, stream: &mut impl io::Read) -> io::Result<Request> {
        let request = Request::read(stream)?;
        match request.server == self.name.as_bytes() {
            true => Ok(request),
            false => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    pub fn answer_local(&self, mut stream: UnixStream) -> io::Result<()> {
        if !os::is_same_user(&stream) {
            return Ok(());
        }
        stream.set_read_timeout(Some(STALL))?;
        stream.set_write_timeout(Some(STALL))?;
        let request = self.request(&mut stream)?;
        let item = shareable(&self.stored, request.key).ok();
        let is_shareable = |it: &&Arc<Item>| matches!(it.body, Body::Shared(_) | Body::Own(_));
        let shared = item
            .as_ref()
            .filter(|it| request.takes_descriptor && is_shareable(it));
        let Some((file, _)) = shared.and_then(|it| it.open().ok()) else {
            return send(&mut stream, item.as_deref());
        };
        let (files, mut space) = (
            [file.as_fd()],
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        );
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        let answer = [IoSlice::new(&[DESCRIPTOR])];
        rustix::net::sendmsg(&stream, &answer, &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    fn answer_remote(&self, stream: TcpStream, tls: &Arc<ServerConfig>) -> io::Result<()> {
        let connection = ServerConnection::new(tls.clone()).map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(connection, Timed::new(stream)?);
        let request = self.request(&mut stream)?;
        let item = lock(&self.stored).get(request.key);
        send(&mut stream, item.as_deref())
    }
}

fn send(stream: &mut impl Write, item: Option<&Item>) -> io::Result<()> {
    stream.write_all(&[item.map_or(MISSING, |_| BYTES)])?;
    if let Some(item) = item {
        let write = |_, piece: &[u8]| {
            stream
                .write_all(piece)
                .map_err(|it| Error::system("send", it))
        };
        (item.read(0, item.form.bytes, write)).map_err(io::Error::other)?;
    }
    stream.flush()
}
