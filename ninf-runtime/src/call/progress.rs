//! A `map`'s progress, on standard error: a bar on a terminal, and an occasional line elsewhere.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use rustix::fs::FlockOperation;

const WIDTH: u64 = 30;

pub(super) struct Progress {
    total: Option<u64>,
    done: u64,
    pub failed: u64,
    /// Results from the journal are counted apart, since they say nothing about the rate.
    resumed: u64,
    start: Instant,
    drawn: Instant,
    is_terminal: bool,
}

impl Progress {
    pub fn new(total: Option<u64>) -> Self {
        let start = Instant::now();
        Self {
            total,
            done: 0,
            failed: 0,
            resumed: 0,
            start,
            drawn: start,
            is_terminal: std::io::stderr().is_terminal(),
        }
    }

    pub fn count(&mut self, has_failed: bool, is_resumed: bool) {
        self.done += 1;
        self.failed += u64::from(has_failed);
        self.resumed += u64::from(is_resumed);
    }

    pub fn show(&mut self, workers: usize) {
        let every = Duration::from_millis(if self.is_terminal { 100 } else { 30_000 });
        if self.drawn.elapsed() >= every {
            self.drawn = Instant::now();
            let (plural, left) = (if workers == 1 { "" } else { "s" }, self.time_left());
            self.draw(&format!(", {workers} worker{plural}{left}"), false);
        }
    }

    fn time_left(&self) -> String {
        let (run, left) = (
            self.done - self.resumed,
            self.total.map(|it| it.saturating_sub(self.done)),
        );
        let seconds = |left| self.start.elapsed().as_secs_f64() * left as f64 / run as f64;
        let time = left
            .filter(|_| run > 0)
            .map(|left| Duration::from_secs(seconds(left) as u64));
        time.map_or_else(String::new, |time| {
            format!(", {} left", humantime::format_duration(time))
        })
    }

    fn draw(&self, more: &str, is_last: bool) {
        if self.is_terminal && !is_last && is_prompting() {
            return;
        }
        let mut line = match self.total {
            Some(total) => {
                let filled = (self.done * WIDTH / total.max(1)).min(WIDTH) as usize;
                let (bar, width) = ("=".repeat(filled), WIDTH as usize);
                format!("[{bar:width$}] {} of {total} done", self.done)
            }
            None => format!("{} done", self.done),
        };
        if self.failed > 0 {
            line += &format!(", {} failed", self.failed);
        }
        let end = if is_last || !self.is_terminal {
            "\n"
        } else {
            ""
        };
        let clear = if self.is_terminal { "\r\x1b[K" } else { "" };
        let _ = std::io::stderr().write_all(format!("{clear}{line}{more}{end}").as_bytes());
    }
}

/// Whether ssh's prompt is on the terminal, where a bar would erase it. The prompt locks the terminal.
fn is_prompting() -> bool {
    let lock = |operation| rustix::fs::flock(std::io::stderr(), operation);
    let tried = lock(FlockOperation::NonBlockingLockShared);
    let _ = lock(FlockOperation::Unlock);
    tried == Err(rustix::io::Errno::WOULDBLOCK)
}

impl Drop for Progress {
    fn drop(&mut self) {
        let resumed = (self.resumed > 0).then(|| format!(", {} from the journal", self.resumed));
        self.draw(&resumed.unwrap_or_default(), true);
    }
}
