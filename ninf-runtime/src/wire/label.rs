//! What a pool says of a call, in front of that call's own bytes.

use super::{LABELLED, Outgoing};
use crate::{Error, Result};

/// Marks a call as a pool's.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Label {
    pub(crate) role: Role,
    /// When the pool started, in seconds since the epoch, with 16 random bits below.
    pub(crate) run: u64,
    pub(crate) number: u64,
    /// What the task's random streams are made from.
    pub(crate) seed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Role {
    #[default]
    Task,
    /// A task that may crash, and so gets a process of its own even if it is stateless.
    Suspect,
    /// A call on every worker.
    Setup,
}

impl Label {
    /// The call's own tag, the three numbers and the role.
    pub(crate) const LEN: usize = 33;

    /// The same message with this label. The message must own its bytes.
    #[inline]
    pub(crate) fn put_on(self, message: &Outgoing) -> Outgoing {
        let words = [message.tag, self.run, self.number, self.seed].map(u64::to_le_bytes);
        let head = [words.as_flattened(), &[self.role as u8], &message.head].concat();
        message.share_as(LABELLED, head)
    }

    /// The label, and the tag and the head of the call behind it.
    #[inline]
    pub(crate) fn take_off(head: &[u8]) -> Result<(Self, u64, &[u8])> {
        let malformed = || Error::protocol("a task's label is malformed");
        let (label, rest) = head.split_at_checked(Self::LEN).ok_or_else(malformed)?;
        let (&[tag, run, number, seed], &[role]) = label.as_chunks::<8>() else {
            return Err(malformed());
        };
        let [tag, run, number, seed] = [tag, run, number, seed].map(u64::from_le_bytes);
        let roles = [Role::Task, Role::Suspect, Role::Setup];
        let role = *roles.get(usize::from(role)).ok_or_else(malformed)?;
        let label = Self {
            role,
            run,
            number,
            seed,
        };
        Ok((label, tag, rest))
    }
}
