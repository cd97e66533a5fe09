//! Files that stall for longer than the heartbeat limit, as those of a slow NFS server do.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use ninf_runtime::ErrorKind::{Cancelled, WorkerLost};
use ninf_runtime::{Handle, InFile, JournalOptions, OutFile, Session, Site, Timeouts};
use ninf_runtime::{ninf_remote, wait_any};
use support::*;

use crate::common::Gate;
use crate::scenario::{Bed, scenario};
use crate::slow_disk;

/// The heartbeat limit. It is long enough for a loaded machine to schedule a heartbeat.
const SILENCE: Duration = Duration::from_secs(1);

#[ninf_remote]
fn stall_worker(function: String, name: String, gate: String) {
    slow_disk::stall(&function, &name, &gate);
}

#[ninf_remote]
fn duplicate(from: InFile, to: OutFile) {
    fs::copy(&from, &to).unwrap();
}

#[ninf_remote]
fn pid_after(time: Duration) -> u32 {
    thread::sleep(time);
    std::process::id()
}

fn site(bed: &Bed) -> Site {
    bed.site().with_timeouts(Timeouts::new().heartbeat(SILENCE))
}

fn pid(handle: &Handle) -> u32 {
    pid_after::remote(handle, Duration::ZERO).call().unwrap()
}

/// More bytes than any buffer on their way holds, so that a stall holds up their sender.
fn content() -> Vec<u8> {
    (0..251).collect::<Vec<u8>>().repeat((24 << 20) / 251)
}

/// Waits without driving the connection, so that the thread that serves them all must do so.
fn park_for<R>(session: Session<'_, R>) -> R {
    assert_eq!(wait_any(std::slice::from_ref(&session)), Some(0));
    session.wait().unwrap()
}

/// Keeps a file stalled at `gate` while a call on `other` outlasts the heartbeat limit.
/// `meanwhile` must not block either.
fn outlast_a_stall(gate: &Gate, other: &Handle, meanwhile: impl FnOnce()) {
    let _latch = gate.reached();
    let long_call = pid_after::remote(other, SILENCE * 5 / 2).submit().unwrap();
    assert_eq!(park_for(long_call), pid(other));
    meanwhile();
}

/// Stalls the first call of `function` for a file with `name` in its path.
fn file_stalls(in_worker: bool, function: &str, name: &str) {
    scenario(|bed| {
        let (site, gate, content) = (site(bed), bed.gate("gate"), content());
        let (from, to) = (bed.file("a.source", &content), bed.file("b.target", "old"));
        let [stalled, other] = [(); 2].map(|()| site.handle().unwrap());
        let worker = pid(&stalled);
        if in_worker {
            let [function, name, gate] = [function, name, &gate.path].map(str::to_owned);
            (stall_worker::remote(&stalled, function, name, gate).call()).unwrap();
        } else {
            slow_disk::stall(function, name, &gate.path);
        }
        thread::scope(|scope| {
            let call = || duplicate::remote(&stalled, &from, &to).submit().unwrap();
            let caller = scope.spawn(move || park_for(call()));
            outlast_a_stall(&gate, &other, || {
                assert!(stalled.is_ready() && !caller.is_finished());
                assert_eq!(fs::read(&to).unwrap(), b"old");
            });
        });
        assert!(fs::read(&to).unwrap() == content);
        assert_eq!(pid(&stalled), worker);
    });
}

#[test]
fn the_client_reads_an_in_file() {
    file_stalls(false, "pread64", ".source");
}

#[test]
fn the_worker_writes_an_in_file() {
    file_stalls(true, "write", ".source");
}

#[test]
fn the_worker_reads_an_out_file() {
    file_stalls(true, "pread64", ".target");
}

#[test]
fn the_client_writes_an_out_file() {
    file_stalls(false, "write", "/.ninf-");
}

#[test]
fn a_forced_cancel_ends_a_stalled_call_and_leaves_its_worker_and_its_file() {
    scenario(|bed| {
        let (handle, gate) = (site(bed).handle().unwrap(), bed.gate("gate"));
        let (worker, to) = (pid(&handle), bed.file("target", "old"));
        // The small reply has arrived whole when its file stalls, and the big one has not.
        for content in [vec![1], content()] {
            slow_disk::stall("write", "/.ninf-", &gate.path);
            let call = duplicate::remote(&handle, bed.file("source", content), &to);
            let session = call.with_timeouts(Timeouts::new().grace(PATIENCE)).submit();
            let (session, _latch) = (session.unwrap(), gate.reached());
            session.force_cancel();
            fails(session.wait(), Cancelled, &["duplicate"]);
            assert_eq!(pid(&handle), worker);
        }
        handle.close().unwrap();
        assert_eq!(fs::read(&to).unwrap(), b"old");
        let names = fs::read_dir(to.parent().unwrap()).unwrap().flatten();
        assert!(
            names
                .map(|it| it.file_name())
                .all(|it| !it.to_string_lossy().starts_with('.'))
        );
    });
}

/// Stalls the first call of `function` for the journal's first record of a task.
fn journal_stalls(function: &str) {
    scenario(|bed| {
        let (pool, gate) = (site(bed).pool(1).unwrap(), bed.gate("gate"));
        let (worker, path) = (pid(&pool), bed.file("sweep.journal", ""));
        let sweep = |options: fn(&Path) -> JournalOptions, stall_at| {
            let map = pool.map(0..3, |task| {
                if Some(task) == stall_at {
                    slow_disk::stall(function, ".journal", &gate.path);
                }
                pid_after::remote(&pool, Duration::from_nanos(task))
            });
            let results = map.journal_with(options(&path).version("1")).unwrap();
            assert_eq!(Vec::from_iter(results.map(Result::unwrap)), [worker; 3]);
        };
        thread::scope(|scope| {
            scope.spawn(|| sweep(|path| JournalOptions::new(path), Some(1)));
            outlast_a_stall(&gate, &pool, || assert_eq!(pid(&pool), worker));
        });
        sweep(|path| JournalOptions::new(path).partial(), None);
    });
}

#[test]
fn a_journal_is_written() {
    journal_stalls("pwrite64");
}

#[test]
fn a_journal_is_synced() {
    journal_stalls("fdatasync");
}

/// With a `log`, it notes that it has run and kills its worker.
#[ninf_remote]
fn write_or_die(to: OutFile, log: String) {
    fs::write(&to, "new").unwrap();
    if let Ok(runs) = fs::read_to_string(&log) {
        fs::write(&log, runs + "x").unwrap();
        std::process::abort();
    }
}

#[test]
fn a_crash_behind_a_stalled_out_file_is_blamed_on_its_own_call() {
    scenario(|bed| {
        let (pool, other) = (site(bed).pool(1).unwrap(), site(bed).handle().unwrap());
        let (to, log) = (bed.file("target", ""), bed.file("runs", ""));
        let call = |log: &Path| write_or_die::remote(&pool, &to, log.display().to_string());
        // Only calls that are known to be short queue behind each other on a worker.
        (0..20).for_each(|_| call("".as_ref()).call().unwrap());
        let gate = bed.gate("gate");
        fs::write(&to, "old").unwrap();
        slow_disk::stall("write", "/.ninf-", &gate.path);
        let [sound, fatal] = ["".as_ref(), &*log].map(|it| call(it).submit().unwrap());
        outlast_a_stall(&gate, &other, || ());
        sound.wait().unwrap();
        fails(fatal.wait(), WorkerLost, &["write_or_die"]);
        assert_eq!(fs::read(&to).unwrap(), b"new");
        assert_eq!(fs::read(&log).unwrap(), b"x");
    });
}
