//! A connection that looks for the next request for a moment before it sleeps.
//!
//! Waking a sleeping core costs more than a whole small call. An optimiser or a sampler sends its
//! next request as soon as it has a reply, so a short look saves that. A look at a slower client only
//! wastes time, and on a busy core it loses a whole time slice, so each miss makes more of the
//! next replies go without one.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

const BRIEFLY: Duration = Duration::from_micros(100);
const MOST_SKIPPED: u32 = 1024;

pub struct Socket {
    stream: TokioIo<TcpStream>,
    /// All that it was given to write has been written since the last read.
    has_replied: bool,
    /// The looks that are still to be skipped, and how many the next miss will skip.
    skip: u32,
    penalty: u32,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream: TokioIo::new(stream),
            has_replied: false,
            skip: 0,
            penalty: 0,
        }
    }

    /// Returns whether it has read something.
    fn read_briefly(&mut self, to: &mut ReadBufCursor<'_>) -> bool {
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        let (start, mut piece) = (Instant::now(), [0; 1024]);
        let piece = &mut piece[..to.remaining().min(1024)];
        // The client may be waiting for this very core.
        std::thread::yield_now();
        while start.elapsed() < BRIEFLY {
            match rustix::io::read(self.stream.inner(), &mut *piece) {
                Ok(count @ 1..) => {
                    to.put_slice(&piece[..count]);
                    self.penalty /= 2;
                    return true;
                }
                Err(rustix::io::Errno::AGAIN) => std::thread::yield_now(),
                _ => break,
            }
        }
        (self.skip, self.penalty) = (self.penalty, (4 * self.penalty + 1).min(MOST_SKIPPED));
        false
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut to: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        match std::mem::take(&mut self.has_replied) && self.read_briefly(&mut to) {
            true => Poll::Ready(Ok(())),
            false => Pin::new(&mut self.stream).poll_read(context, to),
        }
    }
}

impl Write for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        let all: usize = slices.iter().map(|it| it.len()).sum();
        self.has_replied = matches!(written, Poll::Ready(Ok(count)) if count == all);
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
