//! What a worker's error output adds to the message about its end.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::lock;
use crate::worker::BACKTRACE_HEADING;

/// How much is kept. MPI prints a few pages after a backtrace.
const KEPT: usize = 16 << 10;
/// How much is shown of the end, or of each side of a backtrace.
const SHOWN: usize = 2048;
/// The lines before the frames that libgfortran prints under `-fbacktrace`.
const GFORTRAN_HEADINGS: [&str; 2] = ["Backtrace for this error:", "Error termination. Backtrace:"];

/// The end of a worker's error output. Its handle shares it, since a worker that is given up
/// fails its calls before there is any report.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<VecDeque<u8>>>);

impl Tail {
    pub fn push(&self, bytes: &[u8]) {
        let mut tail = lock(&self.0);
        tail.extend(&bytes[bytes.len().saturating_sub(KEPT)..]);
        let surplus = tail.len().saturating_sub(KEPT);
        tail.drain(..surplus);
    }

    /// The last lines. A backtrace among them is kept, even if much has followed it.
    pub fn text(&self) -> String {
        let mut tail = lock(&self.0);
        let text = String::from_utf8_lossy(tail.make_contiguous());
        let mut headings = [BACKTRACE_HEADING].into_iter().chain(GFORTRAN_HEADINGS);
        let shown = match headings.find_map(|heading| text.rfind(heading)) {
            Some(at) => end(&text[..at]).to_owned() + &from_backtrace(&text[at..]),
            None => end(&text).to_owned(),
        };
        shown.trim().to_owned()
    }
}

fn end(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN))..]
}

/// Leaves out the frames that are not the routine's: libgfortran's last ones, and all of MPI's.
fn from_backtrace(text: &str) -> String {
    let mut lines = text.split_inclusive('\n').peekable();
    let mut frames = Vec::from_iter(lines.next());
    frames.extend(std::iter::from_fn(|| {
        lines.next_if(|line| line.starts_with(['#', '\t']) || line.starts_with("  "))
    }));
    let is_runtime = |line: &&str| line.starts_with('#') && line.contains("ninf_runtime");
    frames.truncate(frames.iter().position(is_runtime).unwrap_or(frames.len()));
    frames.retain(|line| !line.ends_with(" in ???\n"));
    let is_mpi_frame = |line: &str| line.starts_with('[') && line.contains("[0x");
    let rest: String = lines.filter(|line| !is_mpi_frame(line)).collect();
    frames.concat() + end(&rest)
}

/// The last clause of a message about a worker's end.
pub(super) fn describe_stderr(text: &str) -> String {
    match text.replace('\n', "\n    ") {
        text if text.is_empty() => text,
        text => format!("; its error output ends:\n    {text}"),
    }
}
