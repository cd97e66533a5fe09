//! What `#[ninf_runtime::main]` and `#[ninf_test]` expand to.

use std::any::TypeId;
use std::process::{ExitCode, Termination};
use std::sync::Mutex;

use crate::advice::SETUP_FAILED;
use crate::start::init_after;
use crate::{Client, lock};

/// Runs `setup` in the client and in each worker, and returns in the client alone.
pub fn start<T: Termination>(setup: impl FnOnce() -> T) -> Client {
    let setup = || {
        // An `Err` is printed, as one from `main` is.
        if setup().report() != ExitCode::SUCCESS {
            eprintln!("{SETUP_FAILED}");
            std::process::exit(1);
        }
    };
    init_after(setup).unwrap_or_else(|error| {
        eprintln!("Error: {error:?}");
        std::process::exit(1)
    })
}

/// As [`start`], for a test. The tests of one process run each `setup` once.
pub fn start_test<T: Termination, F: FnOnce() -> T + 'static>(setup: F) -> Client {
    static DONE: Mutex<Vec<TypeId>> = Mutex::new(Vec::new());
    let setup = || {
        let mut done = lock(&DONE);
        if !done.contains(&TypeId::of::<F>()) {
            assert!(setup().report() == ExitCode::SUCCESS, "the setup failed");
            done.push(TypeId::of::<F>());
        }
    };
    init_after(setup).unwrap_or_else(|error| panic!("{error:?}"))
}
