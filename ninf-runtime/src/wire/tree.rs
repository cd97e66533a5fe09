//! What a pool and an agent that is its member say to each other, beyond a worker's protocol.

use std::collections::BTreeMap;

use ninf_scheduler::Share;
use serde::{Deserialize, Serialize};

use super::{FORWARDED, Outgoing};
use crate::{Error, Result, Timeouts};

/// Each number of a share has this many bits.
const BITS: u32 = 21;

/// What an agent must know of a call to schedule it. It stands in front of the call's own bytes.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Forwarding {
    /// The routine as JSON, until the agent has answered a call of it.
    pub routine: Option<Vec<u8>>,
    pub is_repeatable: bool,
    pub cost: f64,
    /// How many setups the pool made before it, with those that it has dropped.
    pub setups: usize,
    pub timeouts: Option<Timeouts>,
    /// The cores, the memory and the load that the call needs.
    pub needs: Option<(u32, u64, Option<f64>)>,
}

/// How an agent's workers are. The counts are of its whole life.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub workers: usize,
    pub started: u64,
    pub lost: u64,
    /// The most that any of its workers has.
    pub cores: u32,
    pub memory: u64,
    pub last_error: Option<String>,
    /// What the other workers wait for, with the number that wait for each.
    pub waiting: BTreeMap<String, usize>,
    /// The id of each batch job, with its workers and its minutes left.
    pub jobs: Vec<(String, usize, Option<u64>)>,
}

impl Forwarding {
    /// The same message with this in front. The message must own its bytes.
    pub fn put_on(&self, message: &Outgoing) -> Outgoing {
        let mut head = postcard::to_allocvec(&(self, message.tag)).unwrap_or_default();
        head.extend_from_slice(&message.head);
        message.share_as(FORWARDED, head)
    }

    /// Gives this, and the tag and the head of the call behind it.
    pub fn take_off(head: &[u8]) -> Result<(Self, u64, &[u8])> {
        let ((this, tag), rest) = postcard::take_from_bytes(head)
            .map_err(|_| Error::protocol("a call to an agent is malformed"))?;
        Ok((this, tag, rest))
    }
}

/// A share as the number of a signal.
pub(crate) fn pack_share(
    Share {
        least,
        most,
        demand,
    }: Share,
) -> u64 {
    [least, most, demand]
        .into_iter()
        .fold(0, |all, it| all << BITS | it as u64)
}

pub(crate) fn unpack_share(number: u64) -> Share {
    let [least, most, demand] = [2, 1, 0].map(|at| (number >> (at * BITS)) as usize % (1 << BITS));
    Share {
        least: least.min(most),
        most: most.max(1),
        demand,
    }
}
