//! Last words on work that is lost as a pool or the program ends, when no caller is left to tell.

use std::io::Write;
use std::sync::Mutex;

use crate::{lock, os};

/// Each comes with the process that it is for, since a child of `fork` inherits them.
static HOOKS: Mutex<Vec<(u32, Hook)>> = Mutex::new(Vec::new());

type Hook = fn();

pub(crate) fn say(words: impl std::fmt::Display) {
    // Unlike `eprintln!`, this cannot panic.
    let _ = std::io::stderr().write_all(format!("ninf: {words}\n").as_bytes());
}

/// As in "1 call" and "2 calls".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Has `hook` run when this process calls `exit` or returns from `main`.
pub(crate) fn at_exit(hook: Hook) {
    extern "C" fn run() {
        let Ok(hooks) = HOOKS.try_lock().map(|it| it.clone()) else {
            return;
        };
        let own = hooks.into_iter().filter(|it| it.0 == std::process::id());
        own.for_each(|(_, hook)| _ = std::panic::catch_unwind(hook));
    }

    let mut hooks = lock(&HOOKS);
    if hooks.is_empty() {
        os::at_exit(run);
    }
    hooks.push((std::process::id(), hook));
}
