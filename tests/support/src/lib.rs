//! The helpers of all Ninf's tests. Each panics where it cannot do its job.

#[cfg(feature = "ninf-runtime")]
mod client;
mod command;
mod dialogue;
mod folder;
mod installed;
mod process;
#[cfg(feature = "ninf-runtime")]
mod testbed;

use std::time::{Duration, Instant};

#[cfg(feature = "ninf-runtime")]
pub use self::{client::*, testbed::*};
pub use self::{command::*, dialogue::*, folder::*, installed::*, process::*};

/// This limit turns a hang into a failure. No passing test waits so long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits for something that gives no signal.
#[track_caller]
pub fn eventually(mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        let pause = start.elapsed() / 8;
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
}

/// Asserts that the text has all these words.
#[track_caller]
pub fn says(text: &(impl ToString + ?Sized), words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.contains(word), "no {word:?} in:\n{text}");
    }
}
