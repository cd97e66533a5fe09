//! What workers print, labelled on its way to the client's own streams.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use ninf_invoke::Stream;

use super::streams::write;
use crate::lock;

/// A piece of what a worker printed, for [`Site::with_output`](crate::Site::with_output).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Output<'a> {
    /// The site and the worker's number, such as `local:3`.
    pub worker: &'a str,
    /// Whether it was written to standard error.
    pub is_stderr: bool,
    /// As written; a piece need not be a whole line.
    pub bytes: &'a [u8],
}

pub(super) type OutputHook = Arc<dyn Fn(Output<'_>) + Send + Sync>;

/// What libtest prints before a test that acts as a worker gets to `init`.
const TEST_BANNER: &[u8] = b"\nrunning 1 test\n";

/// The worker whose line is unfinished, on stdout and on stderr.
static OPEN_LINE: [Mutex<Option<String>>; 2] = [const { Mutex::new(None) }; 2];

/// The last lines that any of this process's workers have printed, each with its worker.
static RECENT: Mutex<VecDeque<String>> = Mutex::new(VecDeque::new());
const RECENT_LINES: usize = 20;
const RECENT_BYTES: usize = 2 << 10;

pub(crate) fn recent_output() -> Vec<String> {
    lock(&RECENT).iter().cloned().collect()
}

fn remember(Output { worker, bytes, .. }: Output<'_>) {
    let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(RECENT_BYTES)..]);
    let mut recent = lock(&RECENT);
    recent.extend((text.lines().filter(|it| !it.is_empty())).map(|it| format!("[{worker}] {it}")));
    let surplus = recent.len().saturating_sub(RECENT_LINES);
    recent.drain(..surplus);
}

/// One job's output.
pub(super) struct Relay {
    site: String,
    first_worker: u64,
    hook: Option<OutputHook>,
    /// The workers of a test binary whose banner has been dropped.
    past_banner: Option<Mutex<HashSet<Option<u32>>>>,
}

impl Relay {
    pub fn new(site: &str, first_worker: u64, hook: Option<OutputHook>, is_test: bool) -> Self {
        Self {
            site: site.to_owned(),
            first_worker,
            hook,
            past_banner: is_test.then(Mutex::default),
        }
    }

    /// The number in this run of the job's worker at `index`.
    pub fn number(&self, index: u32) -> u64 {
        self.first_worker + u64::from(index)
    }

    pub fn label(&self, number: u64) -> String {
        format!("{}:{number}", self.site)
    }

    pub fn pass(&self, index: Option<u32>, stream: Stream, mut bytes: &[u8]) {
        let is_stderr = stream == Stream::Stderr;
        if let Some(past_banner) = self
            .past_banner
            .as_ref()
            .filter(|_| !is_stderr && bytes != b"\n")
        {
            let banners = [TEST_BANNER, &TEST_BANNER[1..]];
            if lock(past_banner).insert(index) {
                bytes = banners
                    .iter()
                    .find_map(|banner| bytes.strip_prefix(*banner))
                    .unwrap_or(bytes);
            }
        }
        let output = Output {
            worker: &self.label(self.number(index.unwrap_or(0))),
            is_stderr,
            bytes,
        };
        remember(output);
        match &self.hook {
            _ if bytes.is_empty() => {}
            Some(hook) => super::supervisor::run_hook(|| hook(output)),
            None => print(output),
        }
    }

    /// Ends a line that a finished worker left open.
    pub fn finish(&self, index: Option<u32>) {
        let label = self.label(self.number(index.unwrap_or(0)));
        for is_stderr in [false, true] {
            if lock(&OPEN_LINE[usize::from(is_stderr)])
                .take_if(|open| *open == label)
                .is_some()
            {
                write(is_stderr, b"\n");
            }
        }
    }
}

fn print(
    Output {
        worker,
        is_stderr,
        bytes,
    }: Output<'_>,
) {
    let mut open = lock(&OPEN_LINE[usize::from(is_stderr)]);
    let mut text = Vec::new();
    if open.take_if(|open| open != worker).is_some() {
        text.push(b'\n');
    }
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        if open.take().is_none() {
            text.extend_from_slice(format!("[{worker}] ").as_bytes());
        }
        text.extend_from_slice(line);
        *open = (!line.ends_with(b"\n")).then(|| worker.to_owned());
    }
    write(is_stderr, &text);
}
