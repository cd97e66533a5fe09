//! The wait functions, which alone retire asynchronous sessions.

use std::collections::HashSet;
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use super::session::Session;
use super::{Error, ErrorCode, Result, SessionId, state};
use crate::client::callback::is_in_callback;
use crate::client::cycle;
use crate::{interrupt, lock};

/// Waits for a live session and retires it. If it failed, the code is
/// [`ErrorCode::SessionFailed`], and [`grpc_get_error`](super::grpc_get_error) has the cause.
pub fn grpc_wait(id: SessionId) -> Result<()> {
    state::with(|state| state.sessions.live(id).cloned())?.wait()
}

/// Waits for all of these, even after one has failed, and reports the first failure.
/// If one is not live, or there are none, nothing is waited for.
pub fn grpc_wait_and(ids: &[SessionId]) -> Result<()> {
    wait_each(listed(ids)?.iter().map(|session| grpc_wait(session.id)))
}

/// As [`grpc_wait_and`], for all sessions that are live now and that no one else is waiting for.
pub fn grpc_wait_all() -> Result<()> {
    let sessions = unclaimed()?;
    let waits = sessions.iter().map(|session| grpc_wait(session.id));
    wait_each(waits.filter(|waited| !was_taken(waited)))
}

/// Waits until one of these has ended, and retires the first such in the list. If that one failed,
/// [`Error::session`] says which it was. All must be live.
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
        let seen = *lock(&ENDS);
        let (any, first) = state::with(|state| {
            let (mut any, mut first) = (false, None);
            let live = state.sessions.all_live();
            for session in live.filter(|it| it.serial <= opened && it.is_parked()) {
                any = true;
                let rank = (session.worker.key, session.id);
                if first.is_none_or(|first| rank < first) && session.has_ended() {
                    first = Some(rank);
                }
            }
            Ok((any, first))
        })?;
        match first.map(|(_, id)| (id, grpc_wait(id))) {
            Some((_, waited)) if was_taken(&waited) => {}
            Some((id, waited)) => return waited.map(|()| Some(id)),
            None if any => {
                if is_in_callback() {
                    let sessions = unclaimed()?;
                    let awaited = sessions.iter().filter(|it| it.serial <= opened);
                    cycle::check_any(awaited.map(|it| it.blockers()))?;
                }
                sleep(seen);
            }
            None => return Ok(None),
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
        let mut seen = HashSet::new();
        let find = |&id| match state.sessions.live(id)? {
            session if session.is_parked() => Ok(session.clone()),
            session => Err(session.taken()),
        };
        ids.iter().filter(|&id| seen.insert(id)).map(find).collect()
    })
}

fn unclaimed() -> Result<Vec<Arc<Session>>> {
    let mut sessions: Vec<_> = state::with(|state| {
        let parked = state.sessions.all_live().filter(|it| it.is_parked());
        Ok(parked.cloned().collect())
    })?;
    sessions.sort_by_key(|session| (session.worker.key, session.id));
    Ok(sessions)
}

fn wait_each(waits: impl Iterator<Item = Result<()>>) -> Result<()> {
    // All are run before the first failure is looked for.
    waits.collect::<Vec<_>>().into_iter().collect()
}

/// Whether another thread got to the session first, or destructed its handle.
fn was_taken(waited: &Result<()>) -> bool {
    matches!(waited, Err(error) if error.code() == ErrorCode::InvalidSessionId)
}

fn first_ended(sessions: &[Arc<Session>]) -> Result<usize> {
    loop {
        let seen = *lock(&ENDS);
        if let Some(at) = sessions.iter().position(|it| it.has_ended()) {
            return Ok(at);
        }
        cycle::check_any(sessions.iter().map(|it| it.blockers()))?;
        sleep(seen);
    }
}

/// Sleeps until more than `seen` sessions have ended, or a callback must look for a cycle again.
fn sleep(seen: u64) {
    let limit = interrupt::shorten(None).unwrap_or(Duration::MAX);
    drop(ANOTHER_END.wait_timeout_while(lock(&ENDS), limit, |ends| *ends == seen));
}

static ENDS: Mutex<u64> = Mutex::new(0);
static ANOTHER_END: Condvar = Condvar::new();

/// One waker for all threads. A call keeps only one, so a thread's own would be lost to another
/// thread's wait.
pub(super) fn waker() -> &'static Waker {
    struct Everyone;
    impl Wake for Everyone {
        fn wake(self: Arc<Self>) {
            *lock(&ENDS) += 1;
            ANOTHER_END.notify_all();
        }
    }

    // The `Arc` is kept too, since a leak checker cannot follow a waker's pointer.
    static EVERYONE: LazyLock<Arc<Everyone>> = LazyLock::new(|| Arc::new(Everyone));
    static WAKER: LazyLock<Waker> = LazyLock::new(|| EVERYONE.clone().into());
    &WAKER
}
