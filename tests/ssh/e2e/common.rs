//! Starting workers, and the values that they are sent.

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use ninf_runtime::{Error, Handle, Result, Site};
use support::*;

use crate::routines::pid;

/// The client's address as the machine `open` sees it.
pub const CLIENT: &str = "198.18.1.1";

/// A TOML string, whose escapes are JSON's.
pub fn quoted(text: impl AsRef<Path>) -> String {
    serde_json::to_string(text.as_ref()).unwrap()
}

/// A worker that has answered a call.
#[track_caller]
pub fn worker(site: &Site) -> Handle {
    try_worker(site).unwrap_or_else(|error| panic!("{error}"))
}

fn try_worker(site: &Site) -> Result<Handle> {
    let handle = site.handle()?;
    pid::remote(&handle).call()?;
    Ok(handle)
}

/// Asserts that no worker starts, with all these words in the message.
#[track_caller]
pub fn cannot_start(site: &Site, words: &[&str]) -> Error {
    let error = try_worker(site).expect_err("the worker started");
    says(&error, words);
    error
}

/// The site, and the statuses that it reports.
pub fn watched(site: &Site) -> (Site, Receiver<String>) {
    let (sender, statuses) = channel();
    let site = site.with_status(move |text: &str| drop(sender.send(text.to_owned())));
    (site, statuses)
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let (mut bytes, mut state) = (vec![0; length], 1u64);
    for chunk in bytes.chunks_mut(8) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        chunk.copy_from_slice(&state.to_le_bytes()[..chunk.len()]);
    }
    bytes
}

pub fn holds(haystack: &[u8], needle: impl AsRef<[u8]>) -> bool {
    let needle = needle.as_ref();
    haystack.windows(needle.len()).any(|part| part == needle)
}
