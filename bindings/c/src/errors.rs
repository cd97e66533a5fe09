//! Error codes, and the last error of the process and of each handle.

use std::ffi::{CString, c_char, c_int};
use std::sync::{LazyLock, Mutex};

use ninf_runtime::grpc::binding::HandleId;
use ninf_runtime::grpc::{self, Error, ErrorCode, Result};

use crate::pointers::Text;
use crate::{handles, life_cycle, lock};

/// Success does not clear it.
static LAST: Mutex<Option<Error>> = Mutex::new(None);

pub fn misuse(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Other, message)
}

pub fn clear() {
    *lock(&LAST) = None;
}

/// Keeps an error as the last one, and gives its code.
pub fn note(error: Error) -> c_int {
    let code = error.code().into();
    if let Some(key) = error.session().and_then(|id| HandleId::of_session(id).ok()) {
        handles::note(key, &error);
    }
    *lock(&LAST) = Some(error);
    code
}

/// Runs the body of a function that needs GridRPC to be initialized, and gives its code.
pub fn run(body: impl FnOnce() -> Result<()>) -> c_int {
    match life_cycle::check() {
        Ok(()) => body().map_or_else(note, |()| 0),
        // The last error stays, since it may say why `grpc_initialize` failed.
        Err(error) => error.code().into(),
    }
}

/// As [`run`], for a function that gives a value or else `failure`.
pub fn run_or<T>(failure: T, body: impl FnOnce() -> Result<T>) -> T {
    let mut value = failure;
    run(|| body().map(|it| value = it));
    value
}

/// Also keeps a failure as the handle's last error.
pub fn on_handle<T>(key: HandleId, result: Result<T>) -> Result<T> {
    result.inspect_err(|error| handles::note(key, error))
}

/// Prints `prefix: message`.
pub fn print(prefix: Option<&[u8]>, error: Option<&Error>) {
    let message = match error {
        Some(error) => format!("{}: {error}", grpc::grpc_error_string(error.code())),
        None => grpc::grpc_error_string(0).to_owned(),
    };
    let prefix = prefix.map(|prefix| [prefix, b": "].concat());
    let line = [&prefix.unwrap_or_default(), message.as_bytes(), b"\n"].concat();
    let _ = std::io::Write::write_all(&mut std::io::stderr(), &line);
}

fn last() -> Option<Error> {
    lock(&LAST).clone().or_else(|| life_cycle::check().err())
}

#[unsafe(no_mangle)]
extern "C" fn grpc_error_string(code: c_int) -> *const c_char {
    // One beyond the last code stands for all the others.
    const OTHERS: c_int = ErrorCode::DataLost as c_int + 1;
    static PHRASES: LazyLock<Vec<CString>> = LazyLock::new(|| {
        let phrase = |code| CString::new(grpc::grpc_error_string(code)).unwrap_or_default();
        (0..=OTHERS).map(phrase).collect()
    });
    PHRASES[(code as usize).min(OTHERS as usize)].as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn grpc_last_error_get_np() -> c_int {
    last().map_or(0, |error| error.code().into())
}

#[unsafe(no_mangle)]
extern "C" fn grpc_perror_np(prefix: Text) -> c_int {
    print(prefix.bytes(), last().as_ref());
    run(|| Ok(()))
}
