//! Taking turns at the process-wide state, and calls that end when the test says so.

use std::fs::File;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ninf_runtime::grpc::*;
use ninf_runtime::{Arg, Value};
pub use support::{Folder, exists};
use support::{Gate, says};

/// One test's use of GridRPC, which is finalized at its end.
pub struct Turn(#[expect(dead_code, reason = "it is only held")] MutexGuard<'static, ()>);

impl Turn {
    pub fn uninitialized() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self(TURN.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn take() -> Self {
        let turn = Self::uninitialized();
        grpc_initialize(None).unwrap();
        turn
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // The test may have done it.
        let _ = grpc_finalize();
    }
}

/// The number that C would get.
pub fn code<T>(result: Result<T>) -> i32 {
    result.map_or_else(|error| error.code().into(), |_| 0)
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, code: i32, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(i32::from(error.code()), code, "{error}");
    says(&error, &[words]);
}

pub fn last(values: Result<Vec<Value>>) -> i32 {
    values.unwrap().pop().unwrap().get().unwrap()
}

pub fn echoes<const N: usize>() -> [FunctionHandle; N] {
    let handles = grpc_function_handle_array_default(N, "grid/echo");
    handles.unwrap().try_into().unwrap()
}

/// For `echo`, a value that makes its worker die.
pub const FATAL: i32 = -1;
/// For `echo`, a value that makes its worker stop.
pub const FROZEN: i32 = -2;

pub fn echo(value: i32) -> Vec<Arg<'static, 'static>> {
    gated(value, "")
}

fn gated(value: i32, gate: &str) -> Vec<Arg<'static, 'static>> {
    vec![Arg::input(value), Arg::input::<String>(gate), Arg::none()]
}

/// A session that has ended, and is still live.
pub fn ended(handle: FunctionHandle, value: i32) -> (SessionId, Results) {
    let started = grpc_call_async(handle, echo(value)).unwrap();
    // Calls on a handle end in order.
    assert_eq!(grpc_call(handle, echo(0)).is_ok(), value != FATAL);
    started
}

/// A call of `echo` that is running, and returns when `gate` is dropped.
pub struct Held {
    pub id: SessionId,
    pub results: Results,
    pub gate: File,
}

pub fn held(handle: FunctionHandle, value: i32) -> Held {
    let gate = Gate::new();
    let (id, results) = grpc_call_async(handle, gated(value, &gate.path())).unwrap();
    let gate = gate.reached();
    Held { id, results, gate }
}
