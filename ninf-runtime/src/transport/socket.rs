//! A plain stream socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use super::Link;
use crate::os;

/// A client written in C has not ignored the signal.
const NO_SIGPIPE: SendFlags = SendFlags::NOSIGNAL;
/// Room for one descriptor beside a message.
const ENCLOSURE: usize = rustix::cmsg_space!(ScmRights(1));

/// A socket, and perhaps a descriptor to send along with its first bytes.
pub(crate) struct Socket(Arc<OwnedFd>, Option<OwnedFd>);

impl Socket {
    pub fn unix(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self(Arc::new(stream.into()), None))
    }

    /// `socket` must be non-blocking.
    pub fn tcp(socket: OwnedFd) -> io::Result<Self> {
        net::sockopt::set_tcp_nodelay(&socket, true)?;
        Ok(Self(Arc::new(socket), None))
    }

    pub fn connect_local(name: &str) -> io::Result<Self> {
        let stream = UnixStream::connect_addr(&os::local_address(name)?)?;
        match os::is_same_user(&stream) {
            true => Self::unix(stream),
            false => Err(io::Error::other("the socket belongs to another user")),
        }
    }

    /// The socket has room for output once [`is_connected`](Self::is_connected) has an answer.
    pub fn start_connecting(address: SocketAddr) -> io::Result<Self> {
        let family = if address.is_ipv4() {
            AddressFamily::INET
        } else {
            AddressFamily::INET6
        };
        let socket = net::socket_with(
            family,
            SocketType::STREAM,
            SocketFlags::NONBLOCK | SocketFlags::CLOEXEC,
            None,
        )?;
        match net::connect(&socket, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Self::tcp(socket),
            Err(error) => Err(error.into()),
        }
    }

    pub fn is_connected(&self) -> io::Result<bool> {
        net::sockopt::socket_error(&self.0)??;
        Ok(net::getpeername(&self.0).is_ok())
    }

    /// The peer gets `file` from [`peek`](Self::peek). Call this before the first write.
    pub fn enclose(&mut self, file: OwnedFd) {
        self.1 = Some(file);
    }

    /// The first byte, which stays to be read, and the descriptor that came with it.
    pub fn peek(&self) -> io::Result<(u8, Option<OwnedFd>)> {
        let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); ENCLOSURE]);
        let mut enclosed = RecvAncillaryBuffer::new(&mut space);
        let (into, flags) = (
            &mut [IoSliceMut::new(&mut byte)],
            RecvFlags::PEEK | RecvFlags::CMSG_CLOEXEC,
        );
        if net::recvmsg(&self.0, into, &mut enclosed, flags)?.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let file = enclosed.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        Ok((byte[0], file))
    }

    fn send_with(&self, pieces: &[IoSlice<'_>], file: &OwnedFd) -> io::Result<usize> {
        let (files, mut space) = ([file.as_fd()], [MaybeUninit::uninit(); ENCLOSURE]);
        let mut enclosed = SendAncillaryBuffer::new(&mut space);
        enclosed.push(SendAncillaryMessage::ScmRights(&files));
        // Descriptors on their way have a limit of their own, and the peer can do without this one.
        net::sendmsg(&self.0, pieces, &mut enclosed, NO_SIGPIPE).or_else(|_| self.send(pieces))
    }

    fn send(&self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(net::sendmsg(
            &self.0,
            pieces,
            &mut Default::default(),
            NO_SIGPIPE,
        )?)
    }
}

impl Link for Socket {
    fn read(&mut self, into: [&mut [u8]; 2]) -> io::Result<usize> {
        Ok(match into {
            [only, []] => net::recv(&self.0, only, RecvFlags::empty())?.0,
            both => rustix::io::readv(&self.0, &mut both.map(IoSliceMut::new))?,
        })
    }

    fn write(&mut self, from: [&[u8]; 2]) -> io::Result<usize> {
        if let Some(file) = self.1.take() {
            return self.send_with(&from.map(IoSlice::new), &file);
        }
        match from {
            [only, []] | [[], only] => Ok(net::send(&self.0, only, NO_SIGPIPE)?),
            both => self.send(&both.map(IoSlice::new)),
        }
    }

    fn socket(&self) -> &Arc<OwnedFd> {
        &self.0
    }
}
