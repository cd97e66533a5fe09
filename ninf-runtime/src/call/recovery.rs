//! Objects that outlive their worker, by going back to a checkpoint on a new one.
//!
//! A lost worker is replaced only after a call has told its caller of the loss. The replacement is a
//! handle of its own, to which the user's handle passes its calls.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, TryLockError, Weak};

use ninf_model::EntryKind;

use super::checkpoint::{Methods, Saved};
use super::handle::Shared;
use super::{Checkpoint, Group, StartedCall};
use crate::client::worker_call::{Draft, LoanPeriod, Options};
use crate::pool::is_loss;
use crate::worker::RESTORE_VARIABLE;
use crate::{Error, ErrorKind, Handle, Result, Site, Target, lock};

/// An object is restored at most this often from one checkpoint, since its own code may be the cause.
const MOST_RESTORES: u32 = 3;

/// The objects that were saved together, and so go back together.
pub(super) type Peers = Arc<[Weak<Shared>]>;

pub(super) struct Recovery {
    methods: Methods,
    saved: Saved,
    peers: Peers,
    replacement: Option<Handle>,
    /// Dropping the replacement's first call would cancel it.
    restoring: Option<StartedCall<'static>>,
    /// The number of replacements so far.
    generation: u64,
    /// The number of workers that have been lost since the checkpoint.
    losses: u32,
    /// The present worker is known to be gone.
    is_lost: bool,
    /// The number of losses, its own and its peers', that callers have been told of.
    setbacks: u32,
    /// A caller has been told that the object is back at its checkpoint, and it has yet to go there.
    is_out_of_step: bool,
    is_closed: bool,
}

/// The handle of a remote class, such as `SolverHandle`, or a plain [`Handle`] for any class.
pub trait Object: Sized {
    #[doc(hidden)]
    fn __entry() -> Option<&'static str>;
    #[doc(hidden)]
    fn __wrap(handle: Handle) -> Self;
}

impl Object for Handle {
    fn __entry() -> Option<&'static str> {
        None
    }

    fn __wrap(handle: Handle) -> Self {
        handle
    }
}

impl Site {
    /// Starts a worker, and makes on it the object that was saved. The handle is a `H`, and has
    /// this as its last checkpoint.
    pub fn restore<H: Object>(&self, checkpoint: &Checkpoint) -> Result<H> {
        match checkpoint.objects() {
            1 => Ok(self.restore_group(checkpoint)?.remove(0)),
            count => Err(Error::argument(format!(
                "the checkpoint has {count} objects; restore them with `restore_group`"
            ))),
        }
    }

    /// As [`restore`](Self::restore), for all the objects of a [`Group`], with one launch.
    pub fn restore_group<H: Object>(&self, checkpoint: &Checkpoint) -> Result<Vec<H>> {
        let entry = checkpoint.entry();
        if let Some(wanted) = H::__entry().filter(|it| *it != entry) {
            let why = format!("the checkpoint is of `{entry}`, not of `{wanted}`");
            return Err(Error::argument(why));
        }
        let site = self.with_entry(entry).with_env(RESTORE_VARIABLE, "1");
        let handles = site.handles(checkpoint.objects())?;
        let methods = Methods::of(&handles[0])?;
        let restore = |(handle, saved)| start_restoring(handle, &methods, saved);
        let calls = handles.iter().zip(checkpoint.saved()).map(restore);
        for mut call in calls.collect::<Result<Vec<_>>>()? {
            call.collect()?;
        }
        keep(&handles, &methods, checkpoint);
        Ok(handles.into_iter().map(H::__wrap).collect())
    }
}

impl Handle {
    /// Saves the object's state in the client, after the calls that have been made so far.
    ///
    /// From then on, a call that finds the worker lost fails with [`ErrorKind::Restored`], and later
    /// calls find the object as it was saved, on a new worker. A Rust class needs
    /// `#[ninf_remote(checkpoint)]`, and one from an IDL file the methods `_save` and `_restore`.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        std::slice::from_ref(self).checkpoint()
    }

    /// Puts the object back to its last [checkpoint](Self::checkpoint), with any others that were
    /// saved together with it, and waits for that.
    pub fn rollback(&self) -> Result<()> {
        std::slice::from_ref(self).rollback()
    }

    /// Fails unless the handle is for one object.
    pub(super) fn check_object(&self) -> Result<&str> {
        let why = match (&self.0.entry, self.pool()) {
            (Some(entry), None) => match self.interface()?.entry(entry).map(|it| it.kind) {
                Some(EntryKind::Function) => "a function has no state to save; use an object",
                _ => return Ok(entry),
            },
            (_, Some(_)) => "a pool's objects cannot be saved, since any of them may get a call",
            (None, None) => "only an object can be saved, and this handle has none",
        };
        Err(Error::argument(why))
    }

    fn keep(&self, methods: &Methods, saved: &Saved, peers: &Peers) {
        let recovery = self.0.recovery.get_or_init(|| {
            self.worker().inspect(|it| it.mark_replaceable());
            Mutex::new(Recovery {
                methods: methods.clone(),
                saved: saved.clone(),
                peers: peers.clone(),
                replacement: None,
                restoring: None,
                generation: 0,
                losses: 0,
                is_lost: false,
                setbacks: 0,
                is_out_of_step: false,
                is_closed: false,
            })
        });
        let mut recovery = lock(recovery);
        (recovery.saved, recovery.peers, recovery.losses) = (saved.clone(), peers.clone(), 0);
        recovery.is_out_of_step = recovery.is_lost;
    }

    /// The handle whose worker this one has now.
    #[inline]
    pub(super) fn current(&self) -> Cow<'_, Self> {
        let recovery = self.0.recovery.get();
        let replacement = recovery.and_then(|it| lock(it).replacement.clone());
        replacement.map_or(Cow::Borrowed(self), Cow::Owned)
    }

    /// Whether the next call may have to restore the object, or to wait for another thread that does.
    #[inline]
    pub(super) fn awaits_worker(&self) -> bool {
        (self.0.recovery.get()).is_some_and(|it| match it.try_lock() {
            Ok(recovery) => recovery.is_out_of_step && !recovery.is_closed,
            Err(why) => matches!(why, TryLockError::WouldBlock),
        })
    }

    #[inline]
    pub(crate) fn setbacks(&self) -> u32 {
        self.0.recovery.get().map_or(0, |it| lock(it).setbacks)
    }

    /// The handle that takes a call which was made after so many `setbacks`, with its generation.
    /// This starts a worker, and restores the object, if that is due.
    #[inline]
    pub(crate) fn serving(&self, setbacks: u32) -> Result<(Cow<'_, Self>, u64)> {
        match self.0.recovery.get() {
            None => Ok((Cow::Borrowed(self), 0)),
            Some(recovery) => self.serving_after_losses(recovery, setbacks),
        }
    }

    #[cold]
    fn serving_after_losses(
        &self,
        recovery: &Mutex<Recovery>,
        setbacks: u32,
    ) -> Result<(Cow<'_, Self>, u64)> {
        let mut recovery = lock(recovery);
        if setbacks != recovery.setbacks && !recovery.is_closed {
            let why = "a worker was lost after this call was made, and it has not run";
            return Err(recovery.explain(
                Error::new(ErrorKind::ObjectLost, why),
                !recovery.is_out_of_step,
            ));
        }
        if recovery.awaits_worker() {
            recovery.restoring = Some(self.replace_worker(&mut recovery)?);
            recovery.is_out_of_step = false;
        } else if recovery.is_out_of_step && !recovery.is_lost {
            let current = recovery.replacement.as_ref().unwrap_or(self);
            match start_restoring(current, &recovery.methods, &recovery.saved) {
                Ok(call) => (recovery.restoring, recovery.is_out_of_step) = (Some(call), false),
                // The call itself will find that, and tell of it.
                Err(error) if is_loss(&error) => {}
                Err(error) => return Err(error),
            }
        }
        let serving = (recovery.replacement.clone()).map_or(Cow::Borrowed(self), Cow::Owned);
        Ok((serving, recovery.generation))
    }

    /// Starts a new worker with the old one's time limits, and returns its restoring call.
    fn replace_worker(&self, recovery: &mut Recovery) -> Result<StartedCall<'static>> {
        let old = recovery.replacement.as_ref().unwrap_or(self).worker();
        let (site, old) = (self.0.site.as_ref().zip(old)).expect("only an object is saved");
        let site = site.with_timeouts(old.timeouts());
        let new = site.with_env(RESTORE_VARIABLE, "1").handle()?;
        new.worker().inspect(|it| it.mark_replaceable());
        let restoring = start_restoring(&new, &recovery.methods, &recovery.saved)?;
        (recovery.replacement, recovery.is_lost) = (Some(new), false);
        recovery.generation += 1;
        Ok(restoring)
    }

    /// Turns the loss of this `generation`'s worker into [`ErrorKind::Restored`], if there is a
    /// checkpoint to go back to.
    pub(super) fn tell_of_loss(&self, generation: u64, error: Error) -> Error {
        self.describe_loss(generation, error, true)
    }

    /// Unless the caller `is_told` by this, its later calls still go to the lost worker.
    pub(super) fn describe_loss(&self, generation: u64, error: Error, is_told: bool) -> Error {
        let is_loss = is_loss(&error) && error.kind() != ErrorKind::Closed;
        let Some(recovery) = self.0.recovery.get().filter(|_| is_loss) else {
            return error;
        };
        let mut recovery = lock(recovery);
        let has_started = !matches!(error.kind(), ErrorKind::Launch | ErrorKind::StartTimeout);
        let is_stale = generation != recovery.generation;
        let is_new = !is_stale && !recovery.is_lost;
        // A call's own start timeout leaves its worker as it is.
        let worker = recovery.replacement.as_ref().unwrap_or(self).worker();
        if is_new && worker.is_some_and(|it| it.refusal().is_none()) {
            return error;
        }
        let losses = recovery.losses;
        recovery.losses += u32::from(is_new && has_started);
        let error = match has_started {
            _ if recovery.is_closed => error,
            false => error.within("no worker took over the lost object"),
            true => recovery.explain(error, is_stale),
        };
        if !(is_new && is_told) {
            recovery.losses = losses;
            return error;
        }
        (recovery.is_lost, recovery.is_out_of_step) = (true, true);
        recovery.setbacks += 1;
        drop(recovery);
        for peer in self
            .peers()
            .iter()
            .filter(|it| !Arc::ptr_eq(&it.0, &self.0))
        {
            if let Some(mut recovery) = peer.0.recovery.get().map(lock) {
                (recovery.is_out_of_step, recovery.setbacks) = (true, recovery.setbacks + 1);
            }
        }
        error
    }

    /// Whether the object has yet to go back to its checkpoint, with others that were saved with it.
    pub(super) fn is_out_of_step(&self) -> bool {
        let is_due = |it: &Recovery| it.is_out_of_step && it.peers.len() > 1;
        (self.0.recovery.get()).is_some_and(|it| is_due(&lock(it)))
    }

    /// The open handles whose last checkpoint was taken together with this one's, itself included.
    pub(super) fn peers(&self) -> Vec<Self> {
        let Some(peers) = self.0.recovery.get().map(|it| lock(it).peers.clone()) else {
            return Vec::new();
        };
        let is_peer = |it: &Recovery| !it.is_closed && Arc::ptr_eq(&it.peers, &peers);
        let handles = peers.iter().filter_map(Weak::upgrade).map(Self);
        let handles = handles.filter(|it| it.0.recovery.get().is_some_and(|it| is_peer(&lock(it))));
        handles.collect()
    }

    pub(super) fn has_checkpoint(&self) -> bool {
        self.0.recovery.get().is_some()
    }

    /// Starts putting the object back. `is_asked` says that the user wants that, whatever the losses.
    pub(super) fn start_rollback(&self, is_asked: bool) -> Rollback<'_> {
        let mut recovery = lock(self.0.recovery.get().expect("it has a checkpoint"));
        recovery.is_out_of_step = true;
        if is_asked {
            recovery.losses = 0;
        }
        let call = if recovery.awaits_worker() {
            self.replace_worker(&mut recovery)
        } else {
            let current = recovery.replacement.as_ref().unwrap_or(self);
            start_restoring(current, &recovery.methods, &recovery.saved)
        };
        Rollback {
            handle: self,
            generation: recovery.generation,
            call,
        }
    }

    /// No worker is started for the handle after this.
    pub(super) fn stop_recovering(&self) {
        (self.0.recovery.get()).inspect(|it| lock(it).is_closed = true);
    }
}

impl Recovery {
    /// What a loss means to the caller. `is_stale` says that the object has gone on since.
    fn explain(&self, loss: Error, is_stale: bool) -> Error {
        let (kind, meaning) = match (self.losses, self.peers.len()) {
            // A caller that went back to the checkpoint now would make some calls twice.
            _ if is_stale => (
                ErrorKind::ObjectLost,
                "the call was lost with an earlier worker; the object has gone on from its checkpoint".into(),
            ),
            (..=MOST_RESTORES, 1) => (
                ErrorKind::Restored,
                "the object is back at its last checkpoint, so repeat the calls since then".into(),
            ),
            (..=MOST_RESTORES, _) => (
                ErrorKind::Restored,
                "the whole group that was saved together is back at its last checkpoint, so repeat the calls since then".into(),
            ),
            (losses, _) => (
                ErrorKind::ObjectLost,
                format!("{losses} workers were lost since the last checkpoint; to try again, call `rollback`"),
            ),
        };
        loss.with_kind(kind).within(meaning)
    }

    fn awaits_worker(&self) -> bool {
        self.is_lost && !self.is_closed && self.losses <= MOST_RESTORES
    }
}

/// An object on its way back to its checkpoint.
pub(super) struct Rollback<'a> {
    handle: &'a Handle,
    generation: u64,
    call: Result<StartedCall<'static>>,
}

impl Rollback<'_> {
    pub fn wait(self) -> Result<()> {
        let restored = self.call.and_then(|mut call| call.collect_untold());
        (restored.map(drop)).map_err(|error| self.handle.tell_of_loss(self.generation, error))
    }
}

/// Makes this the last checkpoint of these objects.
pub(super) fn keep(handles: &[impl Target], methods: &Methods, checkpoint: &Checkpoint) {
    let peers = Peers::from_iter(handles.iter().map(|it| Arc::downgrade(&it.handle().0)));
    for (member, saved) in handles.iter().zip(checkpoint.saved()) {
        member.handle().keep(methods, saved, &peers);
    }
}

/// Notes that all of a group is at its checkpoint.
pub(super) fn mark_in_step(handle: &Handle) {
    if let Some(recovery) = handle.0.recovery.get() {
        let mut recovery = lock(recovery);
        recovery.is_out_of_step = recovery.is_lost;
    }
}

/// Calls `_restore` on the handle's own worker. The call has copied the state when this returns.
fn start_restoring(
    handle: &Handle,
    methods: &Methods,
    saved: &Saved,
) -> Result<StartedCall<'static>> {
    let (args, _files) = methods.restoring_arguments(saved)?;
    let draft = Draft {
        routine: methods.restore.clone(),
        args,
        options: Options::default(),
    };
    StartedCall::on_own_worker(handle.clone(), draft, LoanPeriod::Results)
}
