//! Session ids: a session is live until a wait returns it, then retired, and at last forgotten.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::info::{Facts, Status};
use super::session::Session;
use super::worker::{HandleId, Worker};
use super::{Error, ErrorCode, Result, SessionId};
use crate::Stats;

#[derive(Default)]
pub(super) struct Table {
    last_id: i32,
    /// How many sessions there have been.
    pub opened: u64,
    has_wrapped: bool,
    live: BTreeMap<SessionId, Arc<Session>>,
    /// The lowest and the highest id that have been opened since [`take_new`](Self::take_new).
    new: Option<(SessionId, SessionId)>,
    /// The retired sessions, oldest first.
    history: VecDeque<Retired>,
    /// How many retired sessions are remembered; `None` for all.
    limit: Option<usize>,
}

pub(super) struct Retired {
    pub id: SessionId,
    pub handle: HandleId,
    pub progress: Progress,
    pub facts: Facts,
    is_reported: bool,
}

/// What `grpc_probe` and `grpc_get_error` say of a session.
#[derive(Clone, Default)]
pub(super) struct Progress {
    pub has_ended: bool,
    pub cause: Option<Error>,
    pub stats: Stats,
}

impl Progress {
    pub fn status(&self) -> Status {
        match (&self.cause, self.has_ended) {
            (Some(_), _) => Status::Failed,
            (None, true) => Status::Done,
            (None, false) => Status::Other,
        }
    }
}

impl Table {
    pub fn open(&mut self, worker: Arc<Worker>) -> Arc<Session> {
        // Some hours of short calls use up an `int`, and the program must be able to go on.
        loop {
            self.has_wrapped |= self.last_id == i32::MAX;
            self.last_id = self.last_id % i32::MAX + 1;
            let id = SessionId(self.last_id);
            if !self.has_wrapped || self.handle_of(id).is_err() {
                self.opened += 1;
                let session = Arc::new(Session::new(id, self.opened, worker));
                self.live.insert(id, session.clone());
                let (lowest, highest) = self.new.unwrap_or((id, id));
                self.new = Some((lowest.min(id), highest.max(id)));
                return session;
            }
        }
    }

    pub fn retire(&mut self, session: &Arc<Session>, progress: Progress) {
        // It may have been abandoned meanwhile, or be from before a `grpc_finalize`.
        if let Entry::Occupied(listed) = self.live.entry(session.id)
            && Arc::ptr_eq(listed.get(), session)
        {
            listed.remove();
            self.remember(session, progress);
        }
    }

    pub fn set_limit(&mut self, limit: Option<usize>) {
        self.limit = limit;
        let surplus = limit.map_or(0, |limit| self.history.len().saturating_sub(limit));
        self.history.drain(..surplus);
    }

    /// Forgets a retired session, or with `None` all. Returns whether there was such a one.
    pub fn forget(&mut self, id: Option<SessionId>) -> bool {
        let before = self.history.len();
        self.history.retain(|it| id.is_some_and(|id| id != it.id));
        id.is_none() || self.history.len() < before
    }

    pub fn latest(&self) -> Option<&Retired> {
        self.history.back()
    }

    /// Retires a destructed handle's sessions, as ones that never end. They hold the user's
    /// callbacks, so they come back to be dropped outside the lock.
    pub fn abandon(&mut self, handle: HandleId) -> Vec<Arc<Session>> {
        let taken = self
            .live
            .extract_if(.., |_, session| session.worker.key == handle);
        let sessions: Vec<_> = taken.map(|(_, session)| session).collect();
        for session in &sessions {
            self.remember(session, Progress::default());
        }
        sessions
    }

    pub fn all_live(&self) -> impl Iterator<Item = &Arc<Session>> {
        self.live.values()
    }

    /// The live sessions that have been opened since the last call. Once ids have wrapped around,
    /// some older ones may be among them.
    pub fn take_new(&mut self) -> impl Iterator<Item = &Arc<Session>> {
        let new = self.new.take().into_iter();
        let new = new.flat_map(|(lowest, highest)| self.live.range(lowest..=highest));
        new.map(|(_, session)| session)
    }

    pub fn live(&self, id: SessionId) -> Result<&Arc<Session>> {
        self.live.get(&id).ok_or_else(|| match self.retired(id) {
            Ok(retired) if retired.progress.has_ended => id.invalid("has already been waited for"),
            Ok(_) => id.invalid("was given up when its handle was destructed"),
            Err(error) => error,
        })
    }

    pub fn progress(&self, id: SessionId) -> Result<Progress> {
        match self.live.get(&id) {
            Some(session) => Ok(session.progress()),
            None => self.retired(id).map(|retired| retired.progress.clone()),
        }
    }

    pub fn handle_of(&self, id: SessionId) -> Result<HandleId> {
        match self.live.get(&id) {
            Some(session) => Ok(session.worker.key),
            None => self.retired(id).map(|retired| retired.handle),
        }
    }

    /// Returns the latest failed session that has not been returned before.
    pub fn next_failed(&mut self) -> Option<SessionId> {
        let is_news = |it: &&mut Retired| it.progress.cause.is_some() && !it.is_reported;
        let retired = self.history.iter_mut().rfind(is_news)?;
        retired.is_reported = true;
        Some(retired.id)
    }

    fn remember(&mut self, session: &Session, progress: Progress) {
        if self.limit == Some(self.history.len()) && self.history.pop_front().is_none() {
            return;
        }
        self.history.push_back(Retired {
            id: session.id,
            handle: session.worker.key,
            progress,
            facts: session.facts(),
            is_reported: false,
        });
    }

    pub fn retired(&self, id: SessionId) -> Result<&Retired> {
        self.history.iter().rfind(|it| it.id == id).ok_or_else(|| {
            let mut message = format!("there is no session {id}");
            if let Some(limit) = self.limit {
                message += &format!(
                    "; of those that have been waited for, only the last {limit} are remembered"
                );
            }
            Error::new(ErrorCode::InvalidSessionId, message)
        })
    }
}
