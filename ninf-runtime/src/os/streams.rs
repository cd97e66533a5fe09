//! Writing to this process's own standard streams, which nobody may be reading.
//!
//! A full stream holds up the workers that print, as it would any program. But news of a worker's
//! end comes behind its output, so while a close waits for that, the output goes to a file instead.

use std::fs::File;
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};

use crate::lock;

/// A stream that takes nothing for this long is not being read.
const PATIENCE: Duration = Duration::from_secs(5);
/// A pipe that has room takes this much without blocking.
const PIECE: usize = 4096;

/// How many threads are waiting for workers to end.
static CLOSING: AtomicUsize = AtomicUsize::new(0);
/// How many writes have begun, and how many have ended.
static WRITES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
/// For stdout and stderr: the file that has taken what the stream would not.
static OVERFLOW: [Mutex<Option<File>>; 2] = [const { Mutex::new(None) }; 2];

/// Held while a thread waits for workers to end.
pub(crate) struct Closing(());

impl Closing {
    pub fn begin() -> Self {
        CLOSING.fetch_add(1, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        CLOSING.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Bypasses the standard library's lock, which the caller may be holding during a call.
pub(crate) fn write(is_stderr: bool, bytes: &[u8]) {
    WRITES[0].fetch_add(1, Ordering::Relaxed);
    write_all(is_stderr, bytes);
    WRITES[1].fetch_add(1, Ordering::Relaxed);
}

/// Gives a test of whether any write has been under way since now.
pub(crate) fn watch_writes() -> impl Fn() -> bool {
    let ended = WRITES[1].load(Ordering::Relaxed);
    move || WRITES[0].load(Ordering::Relaxed) != ended
}

fn write_all(is_stderr: bool, mut bytes: &[u8]) {
    let (stream, overflow) = (stream(is_stderr), &OVERFLOW[usize::from(is_stderr)]);
    let is_closing = || CLOSING.load(Ordering::Relaxed) > 0;
    while !bytes.is_empty() {
        let has_stalled = is_closing() && lock(overflow).is_some();
        if has_room(
            stream,
            if has_stalled {
                Duration::ZERO
            } else {
                PATIENCE
            },
        ) {
            match rustix::io::write(stream, piece(bytes)) {
                Ok(count @ 1..) => bytes = &bytes[count..],
                Err(Errno::INTR | Errno::AGAIN) => {}
                _ => return,
            }
        } else if is_closing() {
            let mut file = lock(overflow);
            // With no file either, the output has nowhere to go.
            *file = file.take().or_else(|| open_overflow(is_stderr));
            return file.iter_mut().for_each(|file| _ = file.write_all(bytes));
        }
    }
}

fn stream(is_stderr: bool) -> BorrowedFd<'static> {
    match is_stderr {
        true => rustix::stdio::stderr(),
        false => rustix::stdio::stdout(),
    }
}

/// Whole lines if possible, so that what the program itself prints falls between them.
fn piece(bytes: &[u8]) -> &[u8] {
    let Some(most) = bytes.get(..PIECE) else {
        return bytes;
    };
    let end = most.iter().rposition(|&byte| byte == b'\n');
    end.map_or(most, |end| &most[..=end])
}

/// An error counts as room, since the write will then report it.
fn has_room(stream: BorrowedFd<'_>, limit: Duration) -> bool {
    let limit = Timespec::try_from(limit).ok();
    let mut polled = [PollFd::from_borrowed_fd(stream, PollFlags::OUT)];
    retry_on_intr(|| poll(&mut polled, limit.as_ref())) != Ok(0)
}

fn open_overflow(is_stderr: bool) -> Option<File> {
    let name = if is_stderr { "stderr" } else { "stdout" };
    let file = tempfile::NamedTempFile::with_prefix(format!("ninf-{name}-"));
    let (file, path) = file.ok()?.keep().ok()?;
    let note = format!(
        "ninf: nobody is reading this program's {name}, so the workers' output that did not fit is in {}\n",
        path.display()
    );
    // Standard output is for results, so it never gets the note.
    if has_room(stream(true), Duration::ZERO) {
        let _ = rustix::io::write(stream(true), note.as_bytes());
    } else if let Ok(mut terminal) = File::options().write(true).open("/dev/tty") {
        let _ = terminal.write_all(note.as_bytes());
    }
    Some(file)
}
