//! Asks a server executable for its interface, without starting it as a worker.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use ninf_runtime::model::Interface;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

const VARIABLE: &str = "NINF_DESCRIBE_INTO";
/// What a server executable holds: the runtime, or a reference to it in `libninf.so`.
const MARKS: [&str; 2] = [VARIABLE, C_MAIN];
/// What the `main` of a server from an IDL file calls.
const C_MAIN: &str = "ninf_serve\0";
/// For what a program does before it calls Ninf, and for loading it from a slow disk.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_DESCRIPTION: u64 = 256 << 20;

pub fn interface_of(program: &Path) -> Result<Interface, String> {
    let name = program.display();
    let unreadable = |error| format!("cannot read {name}: {error}");
    // A site with `build = "site"` takes an IDL file for a program.
    if program.extension().is_some_and(|it| it == "idl") && program.is_file() {
        let report = ninf_idl::Build::new().client_only(true).check(program);
        return (report.interface().cloned())
            .ok_or_else(|| format!("{name} has errors:\n{report}"));
    }
    if !program.metadata().map_err(unreadable)?.is_file()
        || !is_marked(program, &MARKS).map_err(unreadable)?
    {
        return Err(format!(
            "{name} is not a Ninf server executable; if Ninf-G made it, it was not rebuilt. Servers \
             come from `ninf build`, from `ng_gen` and make, or from Cargo"
        ));
    }
    let description =
        ask(program).map_err(|error| format!("{name} did not describe itself: {error}"))?;
    Interface::from_description(&description).map_err(|error| format!("{name}: {error}"))
}

/// Another program is not run, since nobody knows what it would do.
fn is_marked(program: &Path, marks: &[&str]) -> io::Result<bool> {
    let (mut file, mut window) = (File::open(program)?, Vec::new());
    (&mut file).take(4).read_to_end(&mut window)?;
    if window != b"\x7fELF" {
        return Ok(false);
    }
    let finders: Vec<_> = marks.iter().map(memchr::memmem::Finder::new).collect();
    while (&mut file).take(1 << 20).read_to_end(&mut window)? > 0 {
        if finders.iter().any(|finder| finder.find(&window).is_some()) {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(VARIABLE.len()));
    }
    Ok(false)
}

fn ask(program: &Path) -> io::Result<String> {
    // Files without names leave nothing behind after Ctrl-C.
    let (answer, log) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let answer_path = format!("/proc/{}/fd/{}", std::process::id(), answer.as_raw_fd());
    let mut child = Command::new(std::path::absolute(program)?)
        .env(VARIABLE, answer_path)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.try_clone()?)
        .process_group(0)
        .spawn()?;
    let (pid, (ended, end)) = (Pid::from_child(&child), mpsc::channel());
    std::thread::spawn(move || {
        // Not reaped yet, so that the group's number stays ours until it is killed.
        let _ = waitid(
            WaitId::Pid(pid),
            WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
        );
        let _ = ended.send(());
    });
    let is_late = end.recv_timeout(PATIENCE).is_err();
    let _ = kill_process_group(pid, Signal::KILL);
    let status = child.wait()?;
    let read = |mut file: &File, limit| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(limit).read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    if answer.metadata()?.len() > 0 && !is_late {
        return read(&answer, MAX_DESCRIPTION);
    }
    let what = match is_late {
        true => format!("it was still running after {} s", PATIENCE.as_secs()),
        false => format!("it ended with {status}"),
    };
    let printed = read(&log, 4096)?;
    Err(io::Error::other(match printed.trim() {
        "" if is_marked(program, &[C_MAIN])? => what,
        "" => format!("{what}; a Rust program must call `ninf_runtime::init` first in `main`"),
        printed => format!("{what}, and printed:\n{printed}"),
    }))
}
