//! The frames that open a connection: `Hello`, `Challenge`, `Proof`, `Welcome`. They are JSON, so
//! that releases can add fields.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frame::{HEADER, Header};
use super::{Endpoint, Kind};
use crate::{Error, Result};

/// A greeting must be small, because the peer has not yet shown that it belongs to this run.
const MAX_GREETING: usize = 16 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Hello {
    /// The client's number for the job.
    pub job: u64,
    /// The worker's number in the job, if its invoke server gave it one.
    pub index: Option<u32>,
    pub host: String,
    pub pid: u32,
    /// What it dialled, unless that was a Unix socket.
    pub address: Option<std::net::SocketAddr>,
    pub relayed: bool,
    /// The seconds until the worker's allocation ends. It is no date, since the clocks may differ.
    pub time_left: Option<u64>,
    /// The worker's identity, when it is coming back after a lost connection.
    pub resumes: Option<u64>,
    #[serde(default)]
    pub machine: crate::Machine,
    /// The worker's executable, if the client asked for that, and on a pool the user's libraries.
    #[serde(default)]
    pub build: Vec<Part>,
    pub nonce: String,
}

/// A file of code that a worker has loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub name: String,
    /// The checksums of the file's path and of its content.
    pub path: u32,
    pub content: u32,
}

/// How the client wants the connection kept.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// All that follows the greeting is compressed, both ways.
    pub compress: bool,
    /// All that follows goes through the memory that came with the `Hello`.
    #[serde(default)]
    pub shared: bool,
    /// The most bytes in one message.
    pub max_size: u64,
    /// The longest time between heartbeats.
    pub interval: Duration,
    /// The least silence after which the connection counts as lost. `None` on the client's own
    /// host, where its end is always seen, and where a stopped client must keep its workers.
    pub silence: Option<Duration>,
    /// How long to try to get a lost connection back, if at all.
    pub reconnect: Option<Duration>,
    /// The most verbose [level](super::record::LEVELS) of events to send, from 1. With 0 none are sent.
    #[serde(default)]
    pub log_level: u8,
}

/// The client shows first that it knows the secret, so that a worker which is trying several
/// addresses claims its seat through only one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Challenge {
    pub nonce: String,
    pub proof: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Proof(pub String);

#[derive(Serialize, Deserialize)]
pub(crate) enum Welcome {
    Accepted {
        /// The worker's identity in this run, which outlives the connection.
        worker: u64,
        /// The entry that its handle was made for.
        entry: Option<String>,
        terms: Terms,
    },
    /// The worker's handle has been closed or has given up.
    NotNeeded,
}

/// Sends frames and reads exactly one, leaving what follows to the connection.
#[derive(Default)]
pub(crate) struct Greeting {
    output: Vec<u8>,
    input: Vec<u8>,
    filled: usize,
    kind: Option<Kind>,
}

impl Greeting {
    /// Gives the frame's body, which proofs cover.
    pub fn say(&mut self, kind: Kind, body: &impl Serialize) -> Vec<u8> {
        let body = serde_json::to_vec(body).expect("greetings hold only strings and numbers");
        Header {
            kind,
            len: body.len(),
            seq: 0,
        }
        .write(&mut self.output);
        self.output.extend(&body);
        body
    }

    /// Starts listening for one frame.
    pub fn expect(&mut self, kind: Kind) {
        (self.input, self.filled, self.kind) = (vec![0; HEADER], 0, Some(kind));
    }

    /// Whether all has been said and heard.
    pub fn is_done(&self) -> bool {
        self.output.is_empty() && self.filled == self.input.len()
    }

    pub fn body(&self) -> &[u8] {
        self.input.get(HEADER..).unwrap_or_default()
    }

    /// The frame that was heard.
    pub fn heard<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(self.body())
            .map_err(|_| Error::protocol("the peer's greeting is malformed"))
    }
}

impl Endpoint for Greeting {
    fn output(&mut self) -> [&[u8]; 2] {
        [&self.output, &[]]
    }

    fn sent(&mut self, count: usize) {
        self.output.drain(..count);
    }

    fn input(&mut self) -> [&mut [u8]; 2] {
        [&mut self.input[self.filled..], &mut []]
    }

    fn received(&mut self, count: usize) -> Result<()> {
        self.filled += count;
        if let (HEADER, Ok(header)) = (self.filled, self.input.as_slice().try_into()) {
            let Header { kind, len, .. } = Header::parse(header)?;
            if Some(kind) != self.kind || len > MAX_GREETING {
                return Err(Error::protocol("the peer's greeting is malformed"));
            }
            self.input.resize(HEADER + len, 0);
        }
        Ok(())
    }
}
