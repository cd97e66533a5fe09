//! Every transport as a blocking byte stream. The variant's name picks it.
#![allow(unsafe_code)]

use std::io::{Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use super::shm::Shm;
use super::tls;

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}
pub type Link = Box<dyn Stream>;

/// The transport, and how long it polls before it sleeps.
fn parse(variant: &str) -> (&str, Duration) {
    match variant.strip_suffix("-spin") {
        Some(transport) => (transport, Duration::from_micros(50)),
        None => (variant, Duration::ZERO),
    }
}

/// Prints the line that [`connect`] needs, and waits for one client.
pub fn accept(variant: &str) -> Link {
    match parse(variant) {
        ("shm", spin) => Box::new(Shm::serve(spin)),
        ("unix", spin) => {
            let name = format!("peers-{}", std::process::id());
            let address = SocketAddr::from_abstract_name(&name).unwrap();
            let listener = UnixListener::bind_addr(&address).unwrap();
            println!("{name}");
            Box::new(Spinning(listener.accept().unwrap().0, spin))
        }
        (transport, spin) => {
            let listener = TcpListener::bind((harness::process::server_address(), 0)).unwrap();
            let address = listener.local_addr().unwrap();
            let accept = || tcp(listener.accept().unwrap().0, spin);
            if transport == "tls" {
                let (certificate, config) = tls::identity();
                println!("{address} {certificate}");
                tls::server(accept(), config)
            } else {
                println!("{address}");
                accept()
            }
        }
    }
}

pub fn connect(variant: &str, line: &str) -> Link {
    match parse(variant) {
        ("shm", spin) => Box::new(Shm::connect(line, spin)),
        ("unix", spin) => {
            let address = SocketAddr::from_abstract_name(line).unwrap();
            Box::new(Spinning(UnixStream::connect_addr(&address).unwrap(), spin))
        }
        ("tls", spin) => {
            let (address, certificate) = line.split_once(' ').unwrap();
            tls::client(tcp(TcpStream::connect(address).unwrap(), spin), certificate)
        }
        (_, spin) => tcp(TcpStream::connect(line).unwrap(), spin),
    }
}

fn tcp(socket: TcpStream, spin: Duration) -> Link {
    socket.set_nodelay(true).unwrap();
    Box::new(Spinning(socket, spin))
}

/// A socket that is polled for that long before a read blocks.
struct Spinning<S>(S, Duration);

impl<S: Read + AsRawFd> Read for Spinning<S> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if !self.1.is_zero() {
            let (start, fd) = (Instant::now(), self.0.as_raw_fd());
            while start.elapsed() < self.1 {
                let (at, room) = (buffer.as_mut_ptr().cast(), buffer.len());
                // SAFETY: the pointer and the length are one buffer's.
                let read = unsafe { libc::recv(fd, at, room, libc::MSG_DONTWAIT) };
                if let Ok(read) = read.try_into() {
                    return Ok(read);
                }
            }
        }
        self.0.read(buffer)
    }
}

impl<S: Write> Write for Spinning<S> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.0.write(bytes)
    }

    fn write_vectored(&mut self, parts: &[std::io::IoSlice<'_>]) -> Result<usize> {
        self.0.write_vectored(parts)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
