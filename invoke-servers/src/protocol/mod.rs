//! The text protocol, without any I/O: bytes to messages and back.

pub mod escape;
pub mod job_create;
pub mod line;
pub mod notification;
pub mod reply;
pub mod request;
#[cfg(test)]
mod tests;

/// Attribute values may hold any bytes, line breaks included.
pub const FEATURE_ESCAPING: &str = "NINF_ESCAPING";
/// The server reports how each worker ended.
pub const FEATURE_WORKER_EXIT: &str = "NINF_WORKER_EXIT";
/// The server forwards each worker's output as it is written.
pub const FEATURE_LIVE_OUTPUT: &str = "NINF_LIVE_OUTPUT";
/// The server can kill one worker of a job.
pub const FEATURE_KILL_WORKER: &str = "NINF_KILL_WORKER";
/// The server keeps a job's secret out of command lines, logs and shared files.
pub const FEATURE_SECRET: &str = "NINF_SECRET";
/// Ninf-G's feature: the server hands `auth_number` to workers in a private file.
pub const FEATURE_AUTH_NUMBER: &str = "STAGING_AUTH_NUMBER";

/// The most bytes in a line. Linux allows an argument 128 KiB, and escaping can triple that.
pub const MAX_LINE: usize = 1 << 20;
/// The most attribute lines in a job.
pub const MAX_ATTRIBUTES: usize = 1 << 16;
/// The most bytes in all the attribute lines of a job.
pub const MAX_JOB_BYTES: usize = 16 << 20;
/// The most workers in a job.
pub const MAX_COUNT: u32 = 1 << 16;
/// The most bytes in a job id.
pub const MAX_JOB_ID: usize = 1022;
/// The most bytes of a peer's text that are kept for a message.
pub const MAX_TEXT: usize = 4096;

/// A peer's or a user's text made fit for a message or a line: short, and free of control
/// characters and of a secret that a foreign server echoed from its `environment` line.
pub fn printable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT)]);
    let text = text.replace(char::is_control, " ");
    match text.split_once(&format!("{}=", crate::ENV_SECRET)) {
        Some((before, _)) => format!("{before}{}=(hidden)", crate::ENV_SECRET),
        None => text.trim_end().to_owned(),
    }
}

/// Splits off the first word, skipping the blanks around it.
fn split_word(line: &[u8]) -> (&[u8], &[u8]) {
    let line = line.trim_ascii_start();
    let end = line
        .iter()
        .position(u8::is_ascii_whitespace)
        .unwrap_or(line.len());
    (&line[..end], line[end..].trim_ascii_start())
}

/// A decimal number.
pub fn number<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word.trim_ascii()).ok()?.parse().ok()
}
