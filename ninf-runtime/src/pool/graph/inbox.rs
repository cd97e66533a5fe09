//! Notes that tell a pool of changes to data. They can be posted under any lock.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use ninf_scheduler::TaskId;

use crate::flow::Recipe;
use crate::lock;
use crate::pool::engine::Signal;

pub(crate) enum Note {
    /// An input of this task has changed. The task may be gone.
    Changed(TaskId),
    Redo(Arc<Recipe>),
}

pub(crate) struct Inbox {
    /// The flag says that the pool has closed.
    notes: Mutex<(VecDeque<Note>, bool)>,
    has_notes: AtomicBool,
    /// The pool is in a step and will check for notes before it sleeps, so it needs no wake-up.
    is_attended: AtomicBool,
    signal: Arc<Signal>,
}

impl Inbox {
    pub(super) fn new(signal: Arc<Signal>) -> Self {
        Self {
            notes: Mutex::default(),
            has_notes: AtomicBool::new(false),
            is_attended: AtomicBool::new(false),
            signal,
        }
    }

    /// Returns false if the pool has closed, and so will not read the note.
    pub fn post(&self, note: Note) -> bool {
        let mut notes = lock(&self.notes);
        if notes.1 {
            return false;
        }
        notes.0.push_back(note);
        if !self.has_notes.swap(true, SeqCst) && !self.is_attended.load(SeqCst) {
            self.signal.raise();
        }
        true
    }

    #[inline]
    pub(super) fn take(&self) -> Option<Note> {
        self.has_notes().then_some(())?;
        let mut notes = lock(&self.notes);
        self.has_notes.store(notes.0.len() > 1, SeqCst);
        notes.0.pop_front()
    }

    #[inline]
    pub(in crate::pool) fn has_notes(&self) -> bool {
        self.has_notes.load(SeqCst)
    }

    /// After `attend(false)`, check [`has_notes`](Self::has_notes), or a note may be missed.
    #[inline]
    pub(in crate::pool) fn attend(&self, is_attended: bool) {
        self.is_attended.store(is_attended, SeqCst);
    }

    pub(in crate::pool) fn close(&self) {
        lock(&self.notes).1 = true;
    }
}
