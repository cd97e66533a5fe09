//! The wait functions, which alone retire asynchronous sessions.

use std::collections::HashSet;
use std::sync::Arc;

use super::session::Session;
use super::table::Table;
use super::{Error, ErrorCode, Result, SessionId, ended, state};
use crate::client::callback::is_in_callback;
use crate::client::cycle;

/// Waits for a live session and retires it. If it failed, the code is
/// [`ErrorCode::SessionFailed`], and [`grpc_get_error`](super::grpc_get_error) has the cause.
pub fn grpc_wait(id: SessionId) -> Result<()> {
    state::with(|state| state.sessions.live(id).cloned())?.wait()
}

/// Waits for all of these, even after one has failed, and reports the first failure.
/// If one is not live, or there are none, nothing is waited for.
pub fn grpc_wait_and(ids: &[SessionId]) -> Result<()> {
    listed(ids)?;
    let mut seen = HashSet::new();
    let distinct = ids.iter().filter(|&id| seen.insert(id));
    wait_each(distinct.map(|&id| grpc_wait(id)))
}

/// As [`grpc_wait_and`], for all sessions that are live now and that no one else is waiting for.
pub fn grpc_wait_all() -> Result<()> {
    let sessions = unclaimed()?;
    let waits = sessions.iter().map(|session| grpc_wait(session.id));
    wait_each(waits.filter(|waited| !was_taken(waited)))
}

/// Waits until one of these has ended, and retires the first such in the list. If that one failed,
/// [`Error::session`] says which it was. All must be live.
///
/// Each call checks the whole list, so use [`grpc_wait_any`] to collect very many sessions.
pub fn grpc_wait_or(ids: &[SessionId]) -> Result<SessionId> {
    let sessions = listed(ids)?;
    let id = sessions[first_ended(&sessions)?].id;
    grpc_wait(id).map(|()| id)
}

/// As [`grpc_wait_or`], for all sessions that are live now and that no one else is waiting for, in
/// the order of their handles' creation and then of their calls. `None` if there are none.
pub fn grpc_wait_any() -> Result<Option<SessionId>> {
    let opened = state::with(|state| Ok(state.sessions.opened))?;
    loop {
        let seen = ended::wakes();
        let (any, first) = state::with(|state| {
            let is_awaited = |it: &Session| it.serial <= opened && it.is_parked();
            let first = best_ended(&mut state.sessions, is_awaited);
            let any = first.is_some() || state.sessions.all_live().any(|it| is_awaited(it));
            Ok((any, first))
        })?;
        match first.map(|id| (id, grpc_wait(id))) {
            Some((_, waited)) if was_taken(&waited) => {}
            Some((id, waited)) => return waited.map(|()| Some(id)),
            None if any => {
                if is_in_callback() {
                    let sessions = unclaimed()?;
                    let awaited = sessions.iter().filter(|it| it.serial <= opened);
                    cycle::check_any(awaited.map(|it| it.blockers()))?;
                }
                ended::sleep(seen);
            }
            None => return Ok(None),
        }
    }
}

/// Of the awaited sessions that have ended, the first by handle and then by call.
fn best_ended(sessions: &mut Table, is_awaited: impl Fn(&Session) -> bool) -> Option<SessionId> {
    sessions.take_new().for_each(|it| it.watcher().list());
    let (mut passed, mut best) = (None, None);
    loop {
        let rank = ended::next_candidate(passed)?;
        match sessions.live(rank.id) {
            _ if best == Some(rank) => return Some(rank.id),
            Ok(session) if session.serial == rank.serial && is_awaited(session) => {
                ended::unlist(rank);
                // A probe takes in replies, which may end earlier sessions, so the search goes on.
                if session.has_ended() {
                    best = Some(rank);
                }
            }
            _ => passed = Some(rank),
        }
    }
}

fn listed(ids: &[SessionId]) -> Result<Vec<Arc<Session>>> {
    state::with(|state| {
        if ids.is_empty() {
            return Err(Error::new(
                ErrorCode::InvalidSessionId,
                "the list of sessions to wait for is empty",
            ));
        }
        let find = |&id| match state.sessions.live(id)? {
            session if session.is_parked() => Ok(session.clone()),
            session => Err(session.taken()),
        };
        ids.iter().map(find).collect()
    })
}

fn unclaimed() -> Result<Vec<Arc<Session>>> {
    let mut sessions: Vec<_> = state::with(|state| {
        let parked = state.sessions.all_live().filter(|it| it.is_parked());
        Ok(parked.cloned().collect())
    })?;
    sessions.sort_by_key(|session| session.rank());
    Ok(sessions)
}

fn wait_each(waits: impl Iterator<Item = Result<()>>) -> Result<()> {
    // Every wait runs before the first failure is looked for.
    waits.collect::<Vec<_>>().into_iter().collect()
}

/// Whether another thread got to the session first, or destructed its handle.
fn was_taken(waited: &Result<()>) -> bool {
    matches!(waited, Err(error) if error.code() == ErrorCode::InvalidSessionId)
}

fn first_ended(sessions: &[Arc<Session>]) -> Result<usize> {
    loop {
        let seen = ended::wakes();
        if let Some(at) = sessions.iter().position(|it| it.has_ended()) {
            return Ok(at);
        }
        cycle::check_any(sessions.iter().map(|it| it.blockers()))?;
        ended::sleep(seen);
    }
}
