//! Ties a callback to its call. A routine can keep an `impl FnMut() + 'static`, which would
//! otherwise reach whatever closure a later call has in the same position.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// How many scopes have ended. A worker runs one call at a time.
static ENDED: AtomicU64 = AtomicU64::new(0);

/// Lasts as long as a call that has callbacks.
pub struct CallbackScope(ScopeId);

/// What a callback shows to prove that its call is still running.
#[derive(Clone, Copy)]
pub struct ScopeId(u64);

impl CallbackScope {
    /// Opens the scope at the start of a call.
    pub fn begin() -> Self {
        Self(ScopeId(ENDED.load(SeqCst)))
    }

    /// Returns the id that the call's callbacks carry.
    pub fn scope_id(&self) -> ScopeId {
        self.0
    }
}

impl Drop for CallbackScope {
    fn drop(&mut self) {
        ENDED.fetch_add(1, SeqCst);
    }
}

impl ScopeId {
    pub(super) fn is_valid(self) -> bool {
        self.0 == ENDED.load(SeqCst)
    }
}
