//! Many calls of a handle's function, as one map over its pool.

use std::cell::{Cell, RefCell};

use super::foreign::{Callbacks, Key, Packed, refusal, run};
use super::{Error, ErrorCode, Result, worker};
use crate::{Routine, Timeouts};

/// Runs `tasks` calls, and gives each one's outcome to `ended` as it comes. `pack` reads a task's
/// arguments, shortly before it is sent.
///
/// The error is the first task's to fail, or one that ended the farm before every task had.
pub fn farm<C: Callbacks>(
    handle: Key,
    tasks: usize,
    check: impl FnOnce(&Routine) -> Result<(), String>,
    mut pack: impl FnMut(&Routine, usize) -> Packed<C>,
    ended: impl FnMut(usize, Option<ErrorCode>),
) -> Result<()> {
    let worker = worker::find(handle)?;
    let pool = worker.pool()?;
    let attributes = worker.entry.session;
    let routine = worker.routine_on(pool, None, attributes.timeout)?;
    check(&routine).map_err(|why| refusal(&routine, why))?;
    let routine = routine.for_flat_memory();

    let mut timeouts = Timeouts::new();
    // A task's wait for its turn does not count.
    if let Some(limit) = attributes.timeout {
        timeouts = timeouts.execution(limit);
    }
    if let Some(limit) = attributes.transfer_timeouts.into_iter().flatten().min() {
        timeouts = timeouts.transfer(limit);
    }

    let tally = RefCell::new(Tally {
        ended,
        failed: 0,
        first: None,
    });
    // For each task that could not be packed, how many had been before it.
    let gaps = RefCell::new(Vec::new());
    let taken = Cell::new(0);
    let packed = (0..tasks).filter_map(|task| {
        let refuse = |why| {
            gaps.borrow_mut().push(taken.get());
            tally.borrow_mut().add(task, Some(refusal(&routine, why)));
        };
        let packed = pack(&routine, task).map_err(refuse).ok()?;
        taken.set(taken.get() + 1);
        Some(packed)
    });
    let calls = pool.map(packed, |(args, mut callbacks)| {
        let answer = move |position, values: &mut [_]| run(&mut callbacks, position, values);
        let call = routine.remote_with(pool, args, answer);
        call.with_timeouts(timeouts).repeatable()
    });
    let mut fault = None;
    for (index, result) in calls.as_completed() {
        // One beyond the tasks that have been taken is about the whole map.
        if index == taken.get() {
            fault = result.err();
            break;
        }
        let task = index + gaps.borrow().partition_point(|&before| before <= index);
        tally.borrow_mut().add(task, result.err().map(Error::cause));
    }
    fault.map_or_else(
        || tally.into_inner().verdict(tasks),
        |fault| Err(fault.into()),
    )
}

struct Tally<F> {
    ended: F,
    failed: usize,
    /// The failure of the lowest task.
    first: Option<(usize, Error)>,
}

impl<F: FnMut(usize, Option<ErrorCode>)> Tally<F> {
    fn add(&mut self, task: usize, error: Option<Error>) {
        (self.ended)(task, error.as_ref().map(Error::code));
        self.failed += usize::from(error.is_some());
        if let Some(error) = error
            && self.first.as_ref().is_none_or(|first| task < first.0)
        {
            self.first = Some((task, error));
        }
    }

    fn verdict(self, tasks: usize) -> Result<()> {
        let Some((task, error)) = self.first else {
            return Ok(());
        };
        let message = format!(
            "{} of {tasks} tasks failed; task {task}: {error}",
            self.failed
        );
        Err(Error::new(ErrorCode::SessionFailed, message))
    }
}
