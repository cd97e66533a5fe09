//! Sending a request and reading its reply, before a deadline.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::event::PollFlags;

use crate::os::wait_ready;
use crate::protocol::line::{Splitter, TooLong};
use crate::protocol::reply::{Reply, ReplyParser};
use crate::protocol::{MAX_LINE, printable};

pub enum Failure {
    /// The server has ended, or is about to; the watcher will say how.
    Gone,
    TimedOut,
    Broken(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(format!("cannot be reached: {error}"))
    }
}

pub struct Requests {
    pipe: Option<PipeWriter>,
    /// With a reader always left, no write raises SIGPIPE, which would end a C client.
    _own_reader: PipeReader,
    replies: PipeReader,
    lines: Splitter,
    /// A line that came after the last reply.
    surplus: Option<Vec<u8>>,
}

impl Requests {
    pub fn new(pipe: PipeWriter, own_reader: PipeReader, replies: PipeReader) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self {
            pipe: Some(pipe),
            _own_reader: own_reader,
            replies,
            lines: Splitter::default(),
            surplus: None,
        })
    }

    /// Sends a request and reads its reply. It gives up early when `alarm` becomes readable.
    pub fn exchange(
        &mut self,
        request: &[u8],
        alarm: BorrowedFd<'_>,
        deadline: Instant,
    ) -> Result<Reply, Failure> {
        if let Some(line) = &self.surplus {
            return Err(Failure::Broken(format!(
                "sent `{}` out of turn; its standard output must carry replies only",
                printable(line)
            )));
        }
        self.send(request, alarm, deadline)?;
        let mut parser = ReplyParser::default();
        let mut buffer = [0; 4096];
        loop {
            wait(self.replies.as_fd(), PollFlags::IN, alarm, deadline)?;
            let count = self.replies.read(&mut buffer)?;
            if count == 0 {
                return Err(Failure::Gone);
            }
            let mut lines = self.lines.feed(&buffer[..count]).into_iter();
            while let Some(line) = lines.next() {
                let too_long = |TooLong| format!("sent a reply longer than {MAX_LINE} bytes");
                let reply = line.map_err(too_long).and_then(|line| parser.feed(&line));
                if let Some(reply) = reply.map_err(Failure::Broken)? {
                    self.surplus = lines.flatten().find(|line| !line.trim_ascii().is_empty());
                    return Ok(reply);
                }
            }
            // A server that never stops talking is always ready.
            if Instant::now() >= deadline {
                return Err(Failure::TimedOut);
            }
        }
    }

    /// Sends `request` and the end of the file: either makes a server end.
    pub fn send_last(&mut self, request: &[u8], alarm: BorrowedFd<'_>, deadline: Instant) {
        let _ = self.send(request, alarm, deadline);
        self.pipe = None;
    }

    fn send(
        &mut self,
        mut bytes: &[u8],
        alarm: BorrowedFd<'_>,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let pipe = self.pipe.as_mut().ok_or(Failure::Gone)?;
        while !bytes.is_empty() {
            match pipe.write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    wait(pipe.as_fd(), PollFlags::OUT, alarm, deadline)?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

fn wait(
    pipe: BorrowedFd<'_>,
    flags: PollFlags,
    alarm: BorrowedFd<'_>,
    deadline: Instant,
) -> Result<(), Failure> {
    match wait_ready([(pipe, flags), (alarm, PollFlags::IN)], Some(deadline))? {
        [true, _] => Ok(()),
        [false, true] => Err(Failure::Gone),
        [false, false] => Err(Failure::TimedOut),
    }
}
