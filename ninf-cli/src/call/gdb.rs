//! `ninf call --debug`: gdb on the user's terminal, attached to the worker.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};

use ninf_runtime::{Handle, Site, debugger};

use super::foreground::run_in_foreground;

const GREETING: &str =
    "echo The worker has run nothing yet. Set breakpoints, and then `continue`.\\n";

pub struct Gdb {
    /// Gets the worker's process id, or `None` if the call has ended before there was one.
    workers: Receiver<Option<u32>>,
    sender: Sender<Option<u32>>,
}

impl Gdb {
    /// Also gives the site whose worker will wait for it.
    pub fn prepare(site: &Site) -> Result<(Self, Site), String> {
        let debugged = debugger::debugged(site).ok_or_else(|| {
            format!(
                "`--debug` needs a worker on this machine, and the site `{}` has none; add \
                 `--on local`, or log in there and run `ninf call --debug`",
                site.name()
            )
        })?;
        let found = Command::new("gdb").arg("--version").output();
        found.map_err(cannot_run)?;
        let (sender, workers) = mpsc::channel();
        let announce = sender.clone();
        let site = debugged.with_output(move |output| {
            if let Some(process) = debugger::waiting_process(output.bytes) {
                let _ = announce.send(Some(process));
            }
            let _ = io::stderr().write_all(output.bytes);
        });
        Ok((Self { workers, sender }, site))
    }

    /// Runs `call` and gdb side by side until both have ended. Leaving gdb ends the call.
    pub fn run(
        self,
        handle: &Handle,
        call: impl FnOnce() -> Result<(), String>,
    ) -> Result<(), String> {
        let Self { workers, sender } = self;
        std::thread::scope(|scope| {
            let session = scope.spawn(move || {
                let Ok(Some(process)) = workers.recv() else {
                    return Ok(());
                };
                let attached = attach(process);
                let has_ended = workers.try_recv().is_ok();
                let _ = handle.close();
                attached.and(match has_ended {
                    true => Ok(()),
                    false => Err("gdb ended before the call did".to_owned()),
                })
            });
            let outcome = call();
            let _ = sender.send(None);
            // A call that failed has left its worker running.
            let _ = handle.close();
            let session = session.join().unwrap_or(Ok(()));
            outcome.map_err(|why| session.err().unwrap_or(why))
        })
    }
}

fn attach(process: u32) -> Result<(), String> {
    let mut gdb = Command::new("gdb");
    gdb.args(["-q", "-p", &process.to_string(), "-ex", GREETING]);
    // Standard output is kept for the results.
    gdb.stdout(Stdio::from(io::stderr()));
    run_in_foreground(&mut gdb).map(drop).map_err(cannot_run)
}

fn cannot_run(error: io::Error) -> String {
    format!("`--debug` cannot run `gdb`: {error}; install gdb, and put it on the PATH")
}
