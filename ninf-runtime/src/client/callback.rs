//! Runs callbacks, and tracks the ones that each thread is in.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};

use super::connection::Connection;
use super::cycle;
use super::machine::{Ask, CallId, Runner};
use super::worker_call::Callbacks;
use crate::marshal::{Signature, Workspace, with_bytes};
use crate::wire::Status;
use crate::{Error, ErrorKind, Result, Routine, Value, lock};

thread_local! {
    /// The callbacks that this thread is running, outermost first.
    static RUNNING: RefCell<Vec<Running>> = const { RefCell::new(Vec::new()) };
    /// The connections whose callbacks only this thread runs, once the present one has returned.
    static ATTENDED: RefCell<Vec<Arc<[usize]>>> = const { RefCell::new(Vec::new()) };
}

/// One run of a callback. Its worker does nothing else until that ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallbackId {
    connection: usize,
    /// Its call's sequence number, and the worker's number for the request.
    request: (u64, u64),
}

impl CallbackId {
    pub fn new(connection: &Arc<Connection>, request: (u64, u64)) -> Self {
        let connection = Arc::as_ptr(connection).addr();
        Self {
            connection,
            request,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Running {
    pub id: CallbackId,
    routine: Routine,
    position: usize,
}

impl Running {
    pub fn name(&self) -> String {
        self.routine.name_callback(self.position)
    }

    /// Runs `body` as a part of this callback, so that a wait which cannot end is noticed.
    #[inline]
    pub fn during<T>(self, body: impl FnOnce() -> T) -> T {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                cycle::stop_waiting();
                RUNNING.with_borrow_mut(Vec::pop);
            }
        }

        RUNNING.with_borrow_mut(|running| running.push(self));
        let _leave = Leave;
        body()
    }
}

pub(crate) fn running() -> Vec<Running> {
    (RUNNING.try_with(|running| running.borrow().clone())).unwrap_or_default()
}

#[inline]
pub(crate) fn is_in_callback() -> bool {
    RUNNING.try_with(|running| !running.borrow().is_empty()) == Ok(true)
}

/// Runs a callback of one of a group. The others are held up too, since they need this thread.
pub(crate) fn attending<T>(group: &Arc<[usize]>, callback: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            ATTENDED.with_borrow_mut(Vec::pop);
        }
    }

    ATTENDED.with_borrow_mut(|groups| groups.push(group.clone()));
    let _leave = Leave;
    callback()
}

/// Whether this thread is running a callback of this connection's worker, or of its group.
pub(crate) fn is_answering(connection: &Arc<Connection>) -> bool {
    let connection = Arc::as_ptr(connection).addr();
    let is_its = |it: &Running| it.id.connection == connection;
    let has_it = |group: &Arc<[usize]>| group.contains(&connection);
    let is_held = |running: &[Running]| {
        let is_attended = || ATTENDED.try_with(|all| all.borrow().iter().any(has_it)) == Ok(true);
        !running.is_empty() && (running.iter().any(is_its) || is_attended())
    };
    RUNNING.try_with(|running| is_held(&running.borrow())) == Ok(true)
}

/// Runs one callback and sends its answer. If it panics, dropping the call frees the worker.
pub(crate) fn answer(
    connection: &Arc<Connection>,
    routine: &Routine,
    id: CallId,
    ask: Ask,
    callbacks: Callbacks<'_>,
) {
    let Ask {
        seq,
        number,
        position,
        mut activation,
        scalars,
    } = ask;
    let Some(signature) = Signature::of_callback(routine.method(), position, &scalars) else {
        return;
    };
    let workspace = &Workspace::default();
    let ran = activation.prepare(signature, workspace).and_then(|()| {
        let this = Running {
            id: CallbackId::new(connection, (seq, number)),
            routine: routine.clone(),
            position,
        };
        this.during(|| callbacks(position, &mut activation.values))
    });
    let name = &routine.method().params[position].name;
    let message = match ran {
        Ok(()) => activation.answer(signature, workspace, connection.max_size),
        Err(mut error) => {
            (error.take_raised()).map_or(Err(error), |it| with_bytes(Status::Raised, it))
        }
    };
    let mut state = connection.lock();
    state.machine.answer(
        id,
        seq,
        message.map_err(|error| error.within(format_args!("callback `{name}`"))),
    );
    state.send();
}

/// Runs the callback of the call with this id and sequence number, on whichever connection it is.
pub(crate) type Answerer = Arc<dyn Fn(&Arc<Connection>, CallId, u64) + Send + Sync>;

pub(crate) fn bind(answerer: Answerer, connection: &Arc<Connection>) -> Runner {
    let connection = Arc::downgrade(connection);
    Arc::new(move |id, seq| {
        Weak::upgrade(&connection).inspect(|connection| answerer(connection, id, seq));
    })
}

/// What runs a submitted call's callbacks, if its routine has any.
pub(crate) fn answerer(
    routine: &Routine,
    callbacks: impl FnMut(usize, &mut [Value]) -> Result<()> + Send + 'static,
) -> Option<Answerer> {
    let routine = routine.has_callbacks().then(|| routine.clone())?;
    let callbacks = Mutex::new(callbacks);
    Some(Arc::new(move |connection, id, seq| {
        let Some(ask) = connection.lock().machine.take_ask(id, Some(seq)) else {
            return;
        };
        answer(connection, &routine, id, *ask, &mut |position, values| {
            catch_unwind(AssertUnwindSafe(|| lock(&callbacks)(position, values))).unwrap_or_else(
                |panic| {
                    Err(Error::new(
                        ErrorKind::Callback,
                        format!("it panicked: {}", crate::panic_message(&*panic)),
                    ))
                },
            )
        });
    }))
}
