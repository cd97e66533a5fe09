//! Forwards the workers' output. The supervisor's news takes the same path, so that a worker's
//! end is reported after all that it wrote.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::buffer::spare_capacity;
use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::io::Errno;

use crate::server::jobs::{JobKey, Reporter};
use crate::{Ending, JobState, Stream, os, spawn_thread};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
/// The epoll token of the doorbell; pipes count from 1.
const DOORBELL: u64 = 0;

pub enum News {
    /// A worker has started. Its standard output and error follow, if they are pipes.
    Started(u32, [Option<OwnedFd>; 2]),
    Ended(u32, Ending),
    Status(JobState, String),
}

pub struct Relay {
    news: Sender<(Reporter, News)>,
    doorbell: Arc<OwnedFd>,
}

impl Relay {
    pub fn start() -> io::Result<Self> {
        let doorbell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let mut pipes = Pipes {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            open: HashMap::new(),
            tokens: HashMap::new(),
            last_token: DOORBELL,
            buffer: vec![0; 64 << 10],
        };
        pipes.watch(&doorbell, DOORBELL)?;
        let (news, inbox) = mpsc::channel();
        let bell = doorbell.clone();
        spawn_thread("ninf-relay", move || pipes.run(&bell, &inbox))?;
        Ok(Self { news, doorbell })
    }

    /// Queues news for the thread, and never blocks.
    pub fn tell(&self, reporter: &Reporter, news: News) {
        let _ = self.news.send((reporter.clone(), news));
        let _ = rustix::io::write(&self.doorbell, &1u64.to_ne_bytes());
    }
}

struct Pipes {
    epoll: OwnedFd,
    open: HashMap<u64, Pipe>,
    tokens: HashMap<(JobKey, u32, Stream), u64>,
    last_token: u64,
    buffer: Vec<u8>,
}

struct Pipe {
    fd: OwnedFd,
    reporter: Reporter,
    index: u32,
    stream: Stream,
}

impl Pipes {
    fn run(&mut self, doorbell: &OwnedFd, inbox: &Receiver<(Reporter, News)>) {
        let mut ready = Vec::with_capacity(64);
        loop {
            // With valid arguments this fails only when interrupted, and then finds nothing.
            let _ = epoll::wait(&self.epoll, spare_capacity(&mut ready), None);
            for event in ready.drain(..) {
                match event.data.u64() {
                    DOORBELL => {
                        let _ = rustix::io::read(doorbell, &mut [0; 8]);
                    }
                    token => self.forward(token),
                }
                // News is looked for after every piece of output, so that busy workers do not delay
                // it.
                for (reporter, news) in inbox.try_iter() {
                    self.take(&reporter, news);
                }
            }
        }
    }

    fn watch(&self, fd: &OwnedFd, token: u64) -> rustix::io::Result<()> {
        epoll::add(
            &self.epoll,
            fd,
            epoll::EventData::new_u64(token),
            epoll::EventFlags::IN,
        )
    }

    fn take(&mut self, reporter: &Reporter, news: News) {
        match news {
            News::Started(index, fds) => {
                for (fd, stream) in fds.into_iter().zip(STREAMS) {
                    if let Some(fd) = fd {
                        self.add(Pipe {
                            fd,
                            reporter: reporter.clone(),
                            index,
                            stream,
                        });
                    }
                }
            }
            News::Ended(index, ending) => {
                for stream in STREAMS {
                    let token = self.tokens.remove(&(reporter.key(), index, stream));
                    if let Some(pipe) = token.and_then(|token| self.remove(token)) {
                        os::drain(pipe.fd.as_fd(), &mut self.buffer, |bytes| {
                            reporter.output(index, stream, bytes)
                        });
                    }
                }
                reporter.worker_exit(index, ending);
            }
            News::Status(state, text) => reporter.status(state, text),
        }
    }

    fn add(&mut self, pipe: Pipe) {
        self.last_token += 1;
        if let Err(error) = self.watch(&pipe.fd, self.last_token) {
            // The pipe is closed, since one that nobody reads would block the worker for ever.
            let note =
                format!("ninf: this stream is lost: {error}; raise fs.epoll.max_user_watches\n");
            return pipe
                .reporter
                .output(pipe.index, pipe.stream, note.as_bytes());
        }
        self.tokens.insert(
            (pipe.reporter.key(), pipe.index, pipe.stream),
            self.last_token,
        );
        self.open.insert(self.last_token, pipe);
    }

    fn remove(&mut self, token: u64) -> Option<Pipe> {
        let pipe = self.open.remove(&token)?;
        // Closing is not enough while a worker between fork and exec holds a copy.
        let _ = epoll::delete(&self.epoll, &pipe.fd);
        Some(pipe)
    }

    fn forward(&mut self, token: u64) {
        let Some(pipe) = self.open.get(&token) else {
            return;
        };
        match rustix::io::read(&pipe.fd, &mut self.buffer[..]) {
            Ok(count @ 1..) => pipe
                .reporter
                .output(pipe.index, pipe.stream, &self.buffer[..count]),
            Err(Errno::INTR) => {}
            Ok(0) | Err(_) => drop(self.remove(token)),
        }
    }
}
