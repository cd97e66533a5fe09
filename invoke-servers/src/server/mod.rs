//! The server's end: the loop that every driver plugs into.
//!
//! Requests and notifications have a thread each. The calling thread only waits for a reason to
//! stop, so that a client that has stopped reading cannot keep workers alive.

pub mod jobs;
mod outbox;
mod requests;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use self::jobs::Jobs;
use self::outbox::Outbox;
use crate::carrier::far_end;
use crate::drivers::Driver;
use crate::error::explain;
use crate::role::Role;
use crate::{Error, drivers, lock, os, role, spawn_thread};

/// How long an ending server waits for the client to take the last notifications.
const FLUSH_LIMIT: Duration = Duration::from_secs(5);

/// Serves as an invoke server of `kind` on the standard streams, until `EXIT`, the end of the
/// input, or SIGTERM, SIGHUP or SIGINT; then ends all workers.
///
/// This takes over those signals and SIGCHLD for good, so the process should exit afterwards.
pub fn serve(kind: &str) -> Result<(), Error> {
    // The `ssh` driver may run this same command on a site, as its far end.
    serve_if_asked();
    let standard = || -> io::Result<_> {
        Ok([
            io::stdin().as_fd().try_clone_to_owned()?,
            io::stdout().as_fd().try_clone_to_owned()?,
            io::stderr().as_fd().try_clone_to_owned()?,
        ])
    };
    standard()
        .and_then(|streams| run(|| drivers::start(kind), streams))
        .map_err(|error| Error::new(kind, explain(&error)))
}

/// In a process started by [`Launch::BuiltIn`](crate::Launch::BuiltIn), serves and then exits.
/// In any other, returns at once.
pub fn serve_if_asked() {
    // A second thread that gets here must not carry on as if it were the client.
    static SERVING: Mutex<()> = Mutex::new(());
    let _serving = lock(&SERVING);
    let Some(role) = role::take() else { return };
    let served = role.and_then(|role| {
        match role {
            Role::Server { kind, streams } => run(|| drivers::start(&kind), streams),
            Role::FarEnd { kind, token, link } => far_end::serve(&kind, &token, link),
        }
        .map_err(|error| explain(&error))
    });
    if let Err(why) = &served {
        // This avoids `eprintln!`, whose output a test harness would capture.
        let _ = io::Write::write_all(&mut io::stderr(), format!("ninf: {why}\n").as_bytes());
    }
    std::process::exit(i32::from(served.is_err()));
}

/// The server loop, on the streams for requests, replies and notifications.
pub fn run(
    start_driver: impl FnOnce() -> io::Result<Arc<dyn Driver>>,
    streams: [OwnedFd; 3],
) -> io::Result<()> {
    let [requests, replies, notifications] = streams.map(File::from);
    let (stop, stopped) = mpsc::sync_channel(1);
    let stop = move || {
        let _ = stop.try_send(());
    };
    os::on_signals(&[Signal::TERM, Signal::HUP, Signal::INT], stop.clone())?;
    let driver = start_driver()?;
    let outbox = Outbox::start(notifications, stop.clone())?;
    let jobs = Arc::new(Jobs::new(outbox.clone()));
    let session = requests::Session {
        driver: driver.clone(),
        jobs: jobs.clone(),
    };
    spawn_thread("ninf-requests", move || {
        let _ = session.run(requests, replies);
        stop();
    })?;

    let _ = stopped.recv();
    driver.shut_down();
    let deadline = Instant::now() + FLUSH_LIMIT;
    jobs.wait_until_all_ended(deadline);
    outbox.flush(deadline);
    Ok(())
}
