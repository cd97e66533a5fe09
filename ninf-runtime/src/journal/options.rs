//! The options of a journal.

use std::path::{Path, PathBuf};

/// A journal's file, and how to resume from it, for [`Map::journal_with`](crate::Map::journal_with).
#[derive(Clone, Debug)]
#[must_use]
pub struct JournalOptions {
    pub(crate) path: PathBuf,
    pub(crate) old_results: Option<OldResults>,
    pub(crate) version: Option<String>,
    pub(crate) skips_callbacks: bool,
    pub(crate) is_partial: bool,
}

/// What becomes of the results that other code has left in a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OldResults {
    /// They are used, beside those of the present code.
    Keep,
    /// Their tasks run again.
    Rerun,
}

impl JournalOptions {
    /// The journal in this file, which is made if need be.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            old_results: None,
            version: None,
            skips_callbacks: false,
            is_partial: false,
        }
    }

    /// Without this, a journal that has results of other code is refused.
    pub fn old_results(mut self, choice: OldResults) -> Self {
        self.old_results = Some(choice);
        self
    }

    /// Names the routine's code, in place of its executable's hash. The rest of a program can then
    /// change freely, and you change the name when the routine's results would change.
    pub fn version(mut self, name: impl Into<String>) -> Self {
        self.version = Some(name.into());
        self
    }

    /// Says that no result depends on another task's callbacks, which a task from the journal does
    /// not make again. Without this, a routine with callbacks is refused.
    pub fn skip_callbacks(mut self) -> Self {
        self.skips_callbacks = true;
        self
    }

    /// Runs nothing, and only reads the journal, which another sweep may be writing. A task that it
    /// lacks gives [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn partial(mut self) -> Self {
        self.is_partial = true;
        self
    }
}
