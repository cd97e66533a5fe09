//! Where a new login finds a far end: named pipes in a private directory, so that a shell and `cat`
//! are all it needs. The program itself might not start without the setup lines.
//!
//! The login makes the pipes `TOKEN.in` and `TOKEN.out`, and writes `SECRET TOKEN` to the pipe
//! named `knock`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ring::rand::{SystemRandom, generate};
use rustix::event::PollFlags;

use super::mux::{Link, Mux};
use super::resumable_stream::{LinkEnd, ResumableStream};
use crate::drivers::local::guardian::GuardedDir;
use crate::os;

pub struct ReattachPoint {
    directory: GuardedDir,
    logins: File,
    secret: String,
}

fn open_pipe(path: &Path, write: bool) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(write);
    options.custom_flags(libc::O_NONBLOCK).open(path)
}

impl ReattachPoint {
    pub fn new() -> io::Result<Self> {
        let directory = GuardedDir::new().map_err(io::Error::other)?;
        let path = directory.join("knock");
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, 0o600.into())?;
        let secret = generate(&SystemRandom::new());
        let secret = secret.map_err(|_| io::Error::other("the system gives no random numbers"))?;
        Ok(Self {
            logins: open_pipe(&path, true)?,
            secret: format!("{:032x}", u128::from_le_bytes(secret.expose())),
            directory,
        })
    }

    /// What the near end needs to come back: `PID SECRET HOST DIRECTORY`.
    pub fn address(&self) -> Vec<u8> {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let start = format!("{} {} {} ", std::process::id(), self.secret, host.trim());
        let directory = self.directory.join("");
        [start.as_bytes(), directory.as_os_str().as_bytes()].concat()
    }

    /// Carries `mux` over one login after another, until it ends or a gap outlasts `grace`.
    pub fn hold(self, mut resumable: ResumableStream, first: Link, mux: &Mux, grace: Duration) {
        let mut current = resumable.attach(first);
        loop {
            let link = match resumable.carry(&mut current, Some(self.logins.as_fd())) {
                LinkEnd::Ended | LinkEnd::Garbled(_) => return,
                // The near end may notice a loss before we do.
                LinkEnd::NewLogin => match self.answer() {
                    Some(link) => link,
                    None => continue,
                },
                LinkEnd::Closed | LinkEnd::Silent(_) => {
                    drop(current);
                    mux.turn_away(true);
                    match self.wait(&resumable, Instant::now() + grace) {
                        Some(link) => link,
                        None => return,
                    }
                }
            };
            mux.turn_away(false);
            current = resumable.attach(link);
        }
    }

    fn wait(&self, resumable: &ResumableStream, deadline: Instant) -> Option<Link> {
        let login = (self.logins.as_fd(), PollFlags::IN);
        let interests = [login, (resumable.inner(), PollFlags::RDHUP)];
        while os::wait_ready(interests, Some(deadline)).ok()? == [true, false] {
            if let Some(link) = self.answer() {
                return Some(link);
            }
        }
        None
    }

    /// The link of the latest login that has given the secret.
    fn answer(&self) -> Option<Link> {
        // The buffer takes all that a pipe holds, and each login writes its line whole.
        let mut buffer = vec![0; 64 << 10];
        let count = (&self.logins).read(&mut buffer).ok()?;
        let logins = String::from_utf8_lossy(&buffer[..count]);
        logins.lines().rev().find_map(|login| {
            let (secret, token) = login.split_once(' ')?;
            if secret != self.secret || !token.bytes().all(|b| b.is_ascii_alphanumeric()) {
                return None;
            }
            let pipe =
                |end, write| open_pipe(&self.directory.join(&format!("{token}.{end}")), write);
            let (input, mut output) = (pipe("in", false).ok()?, pipe("out", true).ok()?);
            let greeting = format!("\n{token} attached\n");
            output.write_all(greeting.as_bytes()).ok()?;
            Some(Link {
                input: input.into(),
                output: output.into(),
            })
        })
    }
}
