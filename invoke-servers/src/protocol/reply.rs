//! Replies: one to each request.

use super::line::join;
use super::{printable, split_word};

/// The most lines in an `SM` block.
const MAX_BLOCK_LINES: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// `S`, with a value or without.
    Success(String),
    /// `F`, and as in Ninf-G any line that is not understood.
    Failure(String),
    /// `SM`, names with values, `REPLY_END`.
    Block(Vec<(String, String)>),
}

impl Reply {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Success(value) if value.is_empty() => join(&[b"S"]),
            Self::Success(value) => join(&[b"S", value.as_bytes()]),
            Self::Failure(text) => join(&[b"F", printable(text.as_bytes()).as_bytes()]),
            Self::Block(attributes) => {
                let mut out = join(&[b"SM"]);
                for (name, value) in attributes {
                    out.extend(join(&[name.as_bytes(), value.as_bytes()]));
                }
                out.extend(join(&[b"REPLY_END"]));
                out
            }
        }
    }
}

/// Puts lines together into a reply.
#[derive(Default)]
pub struct ReplyParser {
    block: Option<Vec<(String, String)>>,
}

impl ReplyParser {
    pub fn feed(&mut self, line: &[u8]) -> Result<Option<Reply>, String> {
        let (word, rest) = split_word(line);
        Ok(match (&mut self.block, word) {
            (_, b"") => None,
            (Some(_), b"REPLY_END") => self.block.take().map(Reply::Block),
            (Some(block), _) if block.len() == MAX_BLOCK_LINES => {
                return Err(format!("sent a reply of more than {MAX_BLOCK_LINES} lines"));
            }
            (Some(block), _) => {
                block.push((printable(word), printable(rest)));
                None
            }
            (None, [b'S', b'M', ..]) => {
                self.block = Some(Vec::new());
                None
            }
            (None, [b'S', ..]) => Some(Reply::Success(printable(rest))),
            (None, b"F") => Some(Reply::Failure(printable(rest))),
            (None, _) => Some(Reply::Failure(printable(line))),
        })
    }
}
