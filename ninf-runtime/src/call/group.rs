//! One call on each of several objects, all at the same time.

use std::collections::HashSet;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::checkpoint::Methods;
use super::recovery::{keep, mark_in_step};
use super::{Checkpoint, LastWaiter, StartedCall};
use crate::client::callback::{attending, is_in_callback};
use crate::client::cycle;
use crate::client::interrupt::{self, thread_waker};
use crate::client::worker_call::LoanPeriod;
use crate::{Call, Error, ErrorKind, Handle, Result, Target};

/// What a slice or a `Vec` of handles can do together, such as the objects of `new_many`.
///
/// The calls run at the same time, and each method returns once all have ended. Callbacks run on
/// the calling thread, one at a time, so they and the arrays may borrow its locals.
///
/// ```standalone_crate
/// use ninf_runtime::{Client, Group, ninf_remote};
///
/// struct Account(i64);
///
/// #[ninf_remote]
/// impl Account {
///     fn new(balance: i64) -> Self {
///         Self(balance)
///     }
///
///     fn pay(&mut self, amount: i64) -> i64 {
///         self.0 += amount;
///         self.0
///     }
/// }
///
/// #[ninf_runtime::main]
/// fn main(client: Client) -> ninf_runtime::Result<()> {
///     let accounts = AccountHandle::new_each(&client.site("local")?, [10, 20])?;
///     assert_eq!(accounts.call_all(|it| it.pay(1))?, [11, 21]);
///     assert_eq!(accounts.call_each([5, -5], |it, amount| it.pay(amount))?, [16, 16]);
///     Ok(())
/// }
/// ```
pub trait Group<H> {
    /// Makes one call on each member, and gives the results in the members' order.
    ///
    /// If any fails, the others still run to their end, and this gives the first one's error.
    fn call_all<'a, 'i, 'o, R, E, C>(
        &'a self,
        call: impl FnMut(&'a H) -> Call<'i, 'o, R, E, C>,
    ) -> Result<Vec<R>, E>
    where
        H: 'a;

    /// As [`call_all`](Self::call_all), where each member has its own one of `items`.
    fn call_each<'a, 'i, 'o, A, R, E, C>(
        &'a self,
        items: impl IntoIterator<Item = A>,
        call: impl FnMut(&'a H, A) -> Call<'i, 'o, R, E, C>,
    ) -> Result<Vec<R>, E>
    where
        H: 'a;

    /// As [`call_each`](Self::call_each), but gives each call's own result or error. The outer
    /// error is the whole group's: a wrong number of items, or [`ErrorKind::Restored`].
    fn try_call_each<'a, 'i, 'o, A, R, E, C>(
        &'a self,
        items: impl IntoIterator<Item = A>,
        call: impl FnMut(&'a H, A) -> Call<'i, 'o, R, E, C>,
    ) -> Result<Vec<Result<R, E>>>
    where
        H: 'a;

    /// Saves all the objects, as [`Handle::checkpoint`] saves one. If any cannot be saved, all
    /// keep the checkpoint that they had.
    ///
    /// When a member's worker is lost, *every* member then goes back to this checkpoint, and the
    /// group's call fails with [`ErrorKind::Restored`].
    fn checkpoint(&self) -> Result<Checkpoint>;

    /// Puts all the objects back to their last checkpoint, and waits for that.
    fn rollback(&self) -> Result<()>;

    /// [Closes](Handle::close) all the handles at the same time, and gives the first error.
    fn close_all(&self) -> Result<()>;
}

impl<H: Target> Group<H> for [H] {
    fn call_all<'a, 'i, 'o, R, E, C>(
        &'a self,
        mut call: impl FnMut(&'a H) -> Call<'i, 'o, R, E, C>,
    ) -> Result<Vec<R>, E> {
        self.call_each(0..self.len(), |member, _| call(member))
    }

    fn call_each<'a, 'i, 'o, A, R, E, C>(
        &'a self,
        items: impl IntoIterator<Item = A>,
        call: impl FnMut(&'a H, A) -> Call<'i, 'o, R, E, C>,
    ) -> Result<Vec<R>, E> {
        let results = self.try_call_each(items, call).map_err(Error::widen)?;
        let name =
            |(at, result): (usize, Result<R, E>)| result.map_err(|it| named(it, at, self.len()));
        results.into_iter().enumerate().map(name).collect()
    }

    fn try_call_each<'a, 'i, 'o, A, R, E, C>(
        &'a self,
        items: impl IntoIterator<Item = A>,
        mut call: impl FnMut(&'a H, A) -> Call<'i, 'o, R, E, C>,
    ) -> Result<Vec<Result<R, E>>> {
        let items = Vec::from_iter(items.into_iter().take(self.len() + 1));
        if items.len() != self.len() {
            let (members, given) = (self.len(), items.len());
            let given = if given > members {
                "more".into()
            } else {
                given.to_string()
            };
            let why = format!(
                "the group has {members} members, so it needs as many items, but got {given}"
            );
            return Err(Error::argument(why));
        }
        let calls = self
            .iter()
            .zip(items)
            .map(|(member, item)| call(member, item));
        let mut results = run_all(calls.collect());
        let is_restored =
            |it: &Result<R, E>| matches!(it, Err(it) if it.kind() == ErrorKind::Restored);
        if let Some(at) = results.iter().position(is_restored)
            && let Err(error) = results.swap_remove(at)
        {
            return Err(restored(self, named(error, at, self.len()).erase()));
        }
        Ok(results)
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let handles = Vec::from_iter(self.iter().map(|it| it.handle()));
        let Some(first) = handles.first() else {
            return Err(Error::argument("the group has no object to save"));
        };
        let methods = Methods::of(first)?;
        if handles
            .iter()
            .any(|it| it.0.entry != first.0.entry || it.pool().is_some())
        {
            return Err(Error::argument(
                "a checkpoint is of objects of one class; save the others apart",
            ));
        }
        let files = methods.saving_files(handles.len())?;
        let save = |handle, files| methods.save.remote(handle, methods.saving_arguments(files));
        let values = handles.call_each(&files, |handle, files| save(handle, files))?;
        let checkpoint = methods.gather(values, &files)?;
        keep(self, &methods, &checkpoint);
        Ok(checkpoint)
    }

    fn rollback(&self) -> Result<()> {
        if let Some(at) = self.iter().position(|it| !it.handle().has_checkpoint()) {
            let why = "it has no checkpoint to go back to; call `checkpoint` first";
            return Err(named(Error::argument(why), at, self.len()));
        }
        roll_back(&with_peers(self.iter().map(|it| it.handle())), true)
    }

    fn close_all(&self) -> Result<()> {
        let handles = Vec::from_iter(self.iter().map(|it| it.handle()));
        let finish = |it: &Handle| (it.started_engine()).map_or(Ok(()), |it| it.finish_deferred());
        let mut results = Vec::from_iter(handles.iter().map(finish));
        handles.iter().for_each(Handle::start_closing);
        results.extend(handles.iter().map(Handle::close));
        results.into_iter().collect()
    }
}

fn named<E>(error: Error<E>, at: usize, members: usize) -> Error<E> {
    match members {
        1 => error,
        _ => error.within(format_args!("member {at} of the group")),
    }
}

/// Puts back all that were saved with a member that was lost. Their next calls would do that too,
/// but would each fail for another worker that was lost at the same time.
fn restored(members: &[impl Target], loss: Error) -> Error {
    let behind = members.iter().map(|it| it.handle());
    match roll_back(&with_peers(behind.filter(Handle::is_out_of_step)), false) {
        Ok(()) => loss,
        Err(error) => error.within("a member was lost, and the group could not go back"),
    }
}

/// The handles and those that were saved with them, each once.
fn with_peers(handles: impl Iterator<Item = Handle>) -> Vec<Handle> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for handle in handles {
        if !seen.contains(&Arc::as_ptr(&handle.0)) {
            let peers = [handle.clone()].into_iter().chain(handle.peers());
            all.extend(peers.filter(|it| seen.insert(Arc::as_ptr(&it.0))));
        }
    }
    all
}

fn roll_back(handles: &[Handle], is_asked: bool) -> Result<()> {
    let mut pending = Vec::from_iter(0..handles.len());
    let mut is_asked = is_asked;
    // A worker may be lost during this too. Each member allows that only a few times.
    while !pending.is_empty() {
        let start = |&at: &usize| (at, handles[at].start_rollback(is_asked));
        let started = Vec::from_iter(pending.iter().map(start));
        (pending, is_asked) = (Vec::new(), false);
        let waited = Vec::from_iter(started.into_iter().map(|(at, it)| (at, it.wait())));
        for (at, result) in waited {
            match result {
                Err(error) if error.kind() == ErrorKind::Restored => pending.push(at),
                result => result.map_err(|error| named(error, at, handles.len()))?,
            }
        }
    }
    handles.iter().for_each(mark_in_step);
    Ok(())
}

/// Starts all the calls, and waits for them.
fn run_all<R, E, C>(calls: Vec<Call<'_, '_, R, E, C>>) -> Vec<Result<R, E>> {
    let mut members = Vec::with_capacity(calls.len());
    for call in calls {
        // The caller's memory stays on loan, since every call has ended or is dropped before this returns.
        let started = call.stage.start(LoanPeriod::Unattended);
        members.push((started, call.decode, call.callbacks, call.dispatch));
    }
    let has_callbacks = |it: &StartedCall<'_>| it.routine().has_callbacks();
    if !members
        .iter()
        .any(|it| it.0.as_ref().is_ok_and(has_callbacks))
    {
        let wait = |(started, decode, ..): (Result<_>, super::Decode<R, E>, _, _)| {
            decode.wait(started.map_err(Error::widen)?, &mut |_, _| Ok(()))
        };
        return members.into_iter().map(wait).collect();
    }

    // Any member may ask for a callback, so all are polled.
    let mut results = Vec::from_iter(members.iter().map(|_| None));
    let mut running = Vec::new();
    for (at, (started, decode, callbacks, dispatch)) in members.into_iter().enumerate() {
        match started {
            Ok(started) => running.push((
                at,
                started,
                decode,
                callbacks,
                dispatch,
                Arc::<LastWaiter>::default(),
            )),
            Err(error) => results[at] = Some(Err(error.widen())),
        }
    }
    let addresses = running
        .iter_mut()
        .filter_map(|it| Some(it.1.direct()?.address()));
    let (group, (waiter, waker)) = (Arc::from_iter(addresses), thread_waker());
    loop {
        running.retain_mut(|(at, started, decode, callbacks, dispatch, last_waiter)| {
            !last_waiter.has_ended(waiter, &waker, |waker| {
                let answer = &mut |position, values: &mut [_]| {
                    attending(&group, || dispatch(callbacks, position, values))
                };
                if let Poll::Ready(result) =
                    decode.poll(started, &mut Context::from_waker(waker), answer)
                {
                    results[*at] = Some(result);
                }
                results[*at].is_some()
            })
        });
        let Some(first) = running.first() else {
            return results.into_iter().flatten().collect();
        };
        let checked = match is_in_callback() {
            true => cycle::check(first.1.blockers()),
            false => Ok(()),
        };
        // A callback that waited may have used up this thread's wake.
        let is_due = running.iter().any(|it| it.5.is_woken());
        if let Err(error) = checked.and_then(|()| {
            if is_due {
                interrupt::check()
            } else {
                interrupt::park()
            }
        }) {
            for (at, started, ..) in running.drain(..) {
                started.cancel(true);
                results[at] = Some(Err(error.clone().within(started.routine()).widen()));
            }
        }
    }
}
