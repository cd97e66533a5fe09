//! Many brief tasks of one routine in one call, and their results in its reply.
//!
//! The call has the routine's fingerprint, and then each task's head behind its length. The reply has
//! a *row* for each task that has run: an envelope, whose mark is the head's length, the head and the bulk.

use super::{Envelope, Outgoing};
use crate::data::ExtendedToken;
use crate::{Error, Result};

fn malformed() -> Error {
    Error::protocol("a batch is malformed")
}

/// Adds a task, whose head must be shorter than 64 KiB.
#[inline]
pub(crate) fn put_task(batch: &mut Vec<u8>, head: &[u8]) {
    batch.extend_from_slice(&(head.len() as u16).to_le_bytes());
    batch.extend_from_slice(head);
}

/// The fingerprint, and the bytes of the tasks.
pub(crate) fn split(batch: &[u8]) -> Result<(u64, &[u8])> {
    let (fingerprint, tasks) = batch.split_first_chunk().ok_or_else(malformed)?;
    Ok((u64::from_le_bytes(*fingerprint), tasks))
}

/// The heads of the tasks, as far as they are whole.
pub(crate) fn tasks(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = bytes.split_first_chunk()?;
        let head;
        (head, bytes) = rest.split_at_checked(u16::from_le_bytes(*len).into())?;
        Some(head)
    })
}

/// Adds a task's reply, which must own its bytes.
#[inline]
pub(crate) fn put_row(rows: &mut Vec<u8>, reply: &Outgoing) -> Result<()> {
    let (bulk, mark, tag) = (reply.bulk(), reply.head.len() as u64, reply.tag);
    Envelope { bulk, mark, tag }.write(rows);
    rows.extend_from_slice(&reply.head);
    reply.sources.iter().try_for_each(|source| {
        let start = rows.len();
        rows.resize(start + source.len(), 0);
        source.read(ExtendedToken::NONE, 0, &mut rows[start..])
    })
}

/// The envelope, the head and the bulk of each row, as far as they are whole.
pub(crate) fn rows(mut bytes: &[u8]) -> impl Iterator<Item = (Envelope, &[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (envelope, rest) = bytes.split_at_checked(Envelope::LEN)?;
        let envelope = Envelope::parse(envelope, rest.len() as u64).ok()?;
        let (head, rest) = rest.split_at_checked(envelope.mark.try_into().ok()?)?;
        let bulk;
        (bulk, bytes) = rest.split_at_checked(envelope.bulk as usize)?;
        Some((envelope, head, bulk))
    })
}
