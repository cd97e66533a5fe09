//! Reads a server's notifications for as long as it lives, then makes sure that it is gone.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{Pid, Signal, WaitIdOptions};

use super::launch::Process;
use super::shared::{Item, Shared};
use crate::protocol::line::{Splitter, TooLong};
use crate::protocol::notification::Notification;
use crate::protocol::{MAX_LINE, printable};
use crate::{Event, os, spawn_thread};

/// The time between TERM and KILL. It is longer than the server's own grace for its workers.
const GRACE: Duration = Duration::from_secs(2);
/// A dying process closes its streams just before its status can be had.
const DYING_TIME: Duration = Duration::from_millis(500);
/// A server is given up if it sends this many lines that are not protocol within the window.
const MAX_STRAY_LINES: u32 = 20_000;
const STRAY_WINDOW: Duration = Duration::from_secs(10);
const READ_SIZE: usize = 64 << 10;

pub fn start(process: Process, shared: Arc<Shared>) -> io::Result<JoinHandle<()>> {
    let pid = Pid::from_child(&process.child);
    let for_waiter = shared.clone();
    let waiter = spawn_thread("ninf-wait", move || {
        let ending = match os::peek_ending(pid, WaitIdOptions::empty()) {
            Ok(Some(ending)) => ending.to_string(),
            // The user's program reaps all children itself.
            _ => "ended".to_owned(),
        };
        for_waiter.update(|state| state.ending = Some(ending));
    });
    let watcher = waiter.and_then(|_| spawn_thread("ninf-watch", move || watch(process, &shared)));
    watcher.inspect_err(|_| {
        os::signal_group(pid, Signal::KILL);
        let _ = rustix::process::waitpid(Some(pid), rustix::process::WaitOptions::empty());
    })
}

fn watch(mut process: Process, shared: &Shared) {
    let mut reader = Reader {
        shared,
        lines: Splitter::default(),
        strays: 0,
        strays_since: Instant::now(),
    };
    let mut buffer = vec![0; READ_SIZE];
    if let Err(error) = reader.read_until_over(&mut process, &mut buffer) {
        shared.lose(&format!("cannot be heard: {error}"));
    }
    // During a close, `Drop` enforces the time limit.
    let patience = if shared.lock().closing {
        Duration::MAX
    } else {
        DYING_TIME
    };
    let (ending, orderly) = {
        let state = shared.wait_until(patience, |state| state.is_over());
        (state.ending.clone(), state.closing && state.lost.is_none())
    };
    os::drain(process.notifications.as_fd(), &mut buffer, |bytes| {
        reader.take(bytes)
    });
    if let Some(diagnostics) = &process.diagnostics {
        os::drain(diagnostics.as_fd(), &mut buffer, |bytes| {
            shared.keep_words(bytes)
        });
    }
    shared.keep_words(printable(reader.lines.partial()).as_bytes());
    let why = shared.lose(
        ending
            .as_deref()
            .unwrap_or("closed its notification stream"),
    );
    shared.push(Item::Lost(why), 0);

    // The stream is closed so that the server does not wait to write what nobody will read.
    drop(process.notifications);
    let pid = Pid::from_child(&process.child);
    let wait_for_end = || drop(shared.wait_until(GRACE, |state| state.ending.is_some()));
    // Once somebody else has reaped it, the number is no longer ours to signal.
    let is_ours = || os::peek_ending(pid, WaitIdOptions::NOHANG).is_ok();
    if !orderly {
        if is_ours() {
            os::terminate_group(pid);
            wait_for_end();
        }
        if is_ours() {
            os::signal_group(pid, Signal::KILL);
            wait_for_end();
        }
    }
    let _ = process.child.try_wait();
}

struct Reader<'a> {
    shared: &'a Shared,
    lines: Splitter,
    strays: u32,
    strays_since: Instant,
}

impl Reader<'_> {
    /// Returns at the end of the stream, or when the alarm rings.
    fn read_until_over(&mut self, process: &mut Process, buffer: &mut [u8]) -> io::Result<()> {
        loop {
            let alarm = self.shared.alarm();
            let diagnostics = process.diagnostics.as_ref().map_or(alarm, AsFd::as_fd);
            let streams = [alarm, diagnostics, process.notifications.as_fd()];
            let [over, printed, notified] =
                os::wait_ready(streams.map(|fd| (fd, PollFlags::IN)), None)?;
            if over {
                return Ok(());
            }
            if printed && let Some(diagnostics) = &mut process.diagnostics {
                match diagnostics.read(buffer)? {
                    0 => process.diagnostics = None,
                    count => self.shared.keep_words(&buffer[..count]),
                }
            }
            if notified {
                match process.notifications.read(buffer)? {
                    0 => return Ok(()),
                    count => self.take(&buffer[..count]),
                }
            }
        }
    }

    fn take(&mut self, bytes: &[u8]) {
        for line in self.lines.feed(bytes) {
            match line {
                Ok(line) => self.take_line(&line),
                Err(TooLong) => {
                    self.shared
                        .lose(&format!("sent a notification longer than {MAX_LINE} bytes"));
                }
            }
        }
    }

    fn take_line(&mut self, line: &[u8]) {
        let (job, event) = match Notification::parse(line) {
            Some(Notification::Status { job, state, text }) => (job, Event::Status { state, text }),
            Some(Notification::WorkerExit { job, index, ending }) => {
                (job, Event::WorkerExit { index, ending })
            }
            Some(Notification::Output {
                job,
                index,
                stream,
                bytes,
            }) => (
                job,
                Event::Output {
                    index: Some(index),
                    stream,
                    bytes,
                },
            ),
            Some(Notification::Create { request, result }) => {
                if !self.shared.confirm_creation(request, result) {
                    self.take_stray(line);
                }
                return;
            }
            None => return self.take_stray(line),
        };
        self.shared.push(Item::Event(job, event), line.len());
    }

    /// The protocol ignores such a line, but it may be the traceback that explains a crash.
    fn take_stray(&mut self, line: &[u8]) {
        self.shared
            .keep_words(format!("{}\n", printable(line)).as_bytes());
        if self.strays_since.elapsed() > STRAY_WINDOW {
            (self.strays, self.strays_since) = (0, Instant::now());
        }
        self.strays += 1;
        if self.strays == MAX_STRAY_LINES {
            self.shared.lose(&format!(
                "sent {MAX_STRAY_LINES} lines that are not notifications within {STRAY_WINDOW:?}; \
                 its standard error is not a log"
            ));
        }
    }
}
