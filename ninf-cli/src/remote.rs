//! What `ninf` does as a worker of its own, so that a site needs nothing else.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};

use ninf_runtime::{Handle, Result, Site, ninf_remote};

#[ninf_remote(module = "ninf")]
pub fn echo(number: u64) -> u64 {
    number
}

#[ninf_remote(module = "ninf")]
pub fn length(bytes: &[u8]) -> u64 {
    bytes.len() as u64
}

/// Runs a command, and gives a status as a shell would, with the words for it.
///
/// Output goes through `print`, since a foreign invoke server shows none until its job ends.
#[ninf_remote(module = "ninf")]
pub fn execute(words: Vec<Vec<u8>>, mut print: impl FnMut(bool, Vec<u8>)) -> (u8, String) {
    let mut words = words.iter().map(|word| OsStr::from_bytes(word));
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(program);
    command.args(words).stdin(Stdio::null());
    let mut child = match command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
    {
        Ok(child) => child,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let advice = "no shell reads the command, so for shell syntax use `sh -c '...'`";
            return (127, format!("{program:?} was not found; {advice}"));
        }
        Err(error) => return (126, format!("cannot run {program:?}: {error}")),
    };
    let (sender, pieces) = sync_channel(4);
    forward(child.stdout.take(), false, sender.clone());
    forward(child.stderr.take(), true, sender);
    for (is_stderr, piece) in pieces {
        print(is_stderr, piece);
    }
    match child.wait().map(|status| (status.code(), status.signal())) {
        Ok((Some(code), _)) => (code as u8, format!("exited with status {code}")),
        Ok((None, signal)) => {
            let signal = signal.unwrap_or_default();
            (128 | signal as u8, format!("was ended by signal {signal}"))
        }
        Err(error) => (255, format!("cannot wait for {program:?}: {error}")),
    }
}

fn forward(
    pipe: Option<impl Read + Send + 'static>,
    is_stderr: bool,
    to: SyncSender<(bool, Vec<u8>)>,
) {
    let Some(mut pipe) = pipe else { return };
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match pipe.read(&mut buffer) {
                Ok(count @ 1..) if to.send((is_stderr, buffer[..count].to_vec())).is_ok() => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => break,
            }
        }
    });
}

/// Whether the worker is `ninf`, and not the site's own `executable` or build.
pub fn is_ours(handle: &Handle) -> Result<bool> {
    Ok(handle.interface()?.entry("ninf/execute").is_some())
}

/// What starts this program again.
pub fn own_program() -> std::path::PathBuf {
    let launcher = ninf_invoke::Launched::find().map(|it| it.launcher);
    (launcher.or_else(|| std::env::current_exe().ok())).unwrap_or_else(|| "/proc/self/exe".into())
}

/// A worker that runs this program, whichever the site names.
pub fn own_worker(site: &Site) -> Result<Handle> {
    let handle = site.with_program(own_program()).handle()?;
    handle.wait_ready()?;
    handle.routine("ninf/execute")?;
    Ok(handle)
}
