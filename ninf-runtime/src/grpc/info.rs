//! Ninf-G's session information, and the history that it is kept in.

use std::time::Duration;

use super::table::Retired;
use super::{Error, ErrorCode, Result, SessionId, state};
use crate::Stats;

/// Where a session has got to, with Ninf-G's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has ended well.
    Done = 1,
    /// Its worker has not connected.
    NotStarted,
    /// Its routine is running.
    Computing,
    /// It has failed or been cancelled.
    Failed,
    /// It is queued or being sent.
    Other,
}

/// What is known of a session before it ends.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Facts {
    /// How many parameters its routine has.
    pub parameters: usize,
    /// How long its worker took to connect.
    pub launch: Duration,
}

/// All that is known of a session.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Where it has got to.
    pub status: Status,
    /// Its timings and byte counts.
    pub stats: Stats,
    /// What was known before it ended.
    pub facts: Facts,
}

/// The summary of a live or retired session.
pub fn session_summary(id: SessionId) -> Result<Summary> {
    state::with(|state| match state.sessions.live(id) {
        Ok(session) => Ok(Summary {
            status: session.status(),
            stats: session.progress().stats,
            facts: session.facts(),
        }),
        Err(_) => state.sessions.retired(id).map(summary),
    })
}

/// The summary of the session that was retired last.
pub fn last_session() -> Result<Summary> {
    state::with(|state| {
        let none = || Error::new(ErrorCode::InvalidSessionId, "no session is remembered");
        state.sessions.latest().map(summary).ok_or_else(none)
    })
}

/// Forgets a retired session, or with `None` all.
pub fn forget_session(id: Option<SessionId>) -> Result<()> {
    if state::with(|state| Ok(state.sessions.forget(id)))? {
        return Ok(());
    }
    let message = "the session is not among those that have been waited for and are remembered";
    Err(Error::new(ErrorCode::Other, message))
}

/// Remembers so many retired sessions from now on, or with `None` all.
pub fn set_history(limit: Option<usize>) -> Result<()> {
    state::with(|state| {
        state.sessions.set_limit(limit);
        Ok(())
    })
}

fn summary(retired: &Retired) -> Summary {
    Summary {
        status: retired.progress.status(),
        stats: retired.progress.stats,
        facts: retired.facts,
    }
}
