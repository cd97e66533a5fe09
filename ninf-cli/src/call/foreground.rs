//! Runs a program that talks to the user on this process's terminal.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};

use rustix::process::{Signal, set_parent_process_death_signal};

/// Runs `command` to its end. Meanwhile Ctrl-C is the program's alone, and the program is told to
/// end if this process does.
pub fn run_in_foreground(command: &mut Command) -> io::Result<ExitStatus> {
    // A handler, unlike `SIG_IGN`, is not passed on to the program.
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: between fork and exec the closure makes one system call. The handler does nothing,
    // and the earlier one is put back.
    unsafe {
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::TERM))?));
        let earlier = libc::signal(libc::SIGINT, ignore as *const () as libc::sighandler_t);
        let status = command.status();
        libc::signal(libc::SIGINT, earlier);
        status
    }
}
