//! Time limits, heartbeats and cancelling.

use std::time::Duration;

use ninf_runtime::ErrorKind::{Cancelled, HeartbeatTimeout, ObjectLost, StartTimeout};
use ninf_runtime::ErrorKind::{Timeout, TransferTimeout};
use ninf_runtime::{Handle, Timeouts, ninf_remote};
use support::*;

use crate::common::{SHORT, big};
use crate::scenario::{Bed, EARLY_GATE, scenario, transport};
use crate::subject::{SubjectHandle, subject};

/// Long enough for a loaded machine to schedule a heartbeat.
const SILENCE: Duration = Duration::from_secs(1);

#[ninf_remote]
fn nothing() {}

/// Runs `check` with the limit set in the file, then for the site, the handle and the call.
/// It gets the limits for its call. Each level must override the long limit of those above it.
fn at_each_level(
    bed: &Bed,
    key: &str,
    set: fn(Timeouts, Duration) -> Timeouts,
    limit: Duration,
    check: impl Fn(SubjectHandle, Process, Timeouts),
) {
    let none = Timeouts::new();
    let [long, short] = [10 * PATIENCE, limit].map(|limit| set(none, limit));
    for (in_file, [site, handle, call]) in [
        (limit, [none, none, none]),
        (10 * PATIENCE, [short, none, none]),
        (10 * PATIENCE, [long, short, none]),
        (10 * PATIENCE, [long, long, short]),
    ] {
        let lines = format!("{}\n{key} = '{}ms'", transport(), in_file.as_millis());
        let (subject, worker) = subject(&bed.site_with(&lines).with_timeouts(site));
        subject.set_timeouts(handle);
        check(subject, worker, call);
    }
}

#[test]
fn execution() {
    scenario(|bed| {
        let (key, limit) = ("execution_timeout", Duration::from_millis(700));
        at_each_level(bed, key, Timeouts::execution, limit, |subject, _, own| {
            let result = subject.until_cancelled().with_timeouts(own).call();
            fails(result, Timeout, &["until_cancelled", "700ms"]);
            assert_eq!(subject.count().call().unwrap(), 2);
        });
    });
}

#[test]
fn heartbeat() {
    scenario(|bed| {
        let (key, set) = ("heartbeat_timeout", Timeouts::heartbeat);
        at_each_level(bed, key, set, SILENCE, |subject, worker, own| {
            let freeze = || {
                worker.stop();
                0
            };
            let result = subject.ask(freeze).with_timeouts(own).call();
            fails(result, HeartbeatTimeout, &["silent for 1s", key]);
            assert!(worker.ends());
        });
    });
}

#[test]
fn transfer() {
    scenario(|bed| {
        let (key, set, x) = ("transfer_timeout", Timeouts::transfer, big());
        at_each_level(bed, key, set, SHORT, |subject, worker, own| {
            worker.stop();
            let result = subject.sum(&x).with_timeouts(own).call();
            fails(result, TransferTimeout, &["200ms", key]);
            assert!(worker.ends());
        });
    });
}

#[test]
fn grace_after_a_forced_cancel() {
    scenario(|bed| {
        let (key, set, gate) = ("cancel_grace", Timeouts::grace, bed.gate("gate"));
        at_each_level(bed, key, set, SHORT, |subject, worker, own| {
            let session = subject.hold(&gate.path).with_timeouts(own).submit();
            let (session, _latch) = (session.unwrap(), gate.reached());
            session.force_cancel();
            assert!(session.probe());
            fails(session.wait(), Cancelled, &["hold"]);
            fails(subject.count().call(), ObjectLost, &["200ms", key]);
            assert!(worker.ends());
        });
    });
}

#[test]
fn start() {
    scenario(|bed| {
        let (gate, none) = (bed.gate("early"), Timeouts::new());
        let short = none.start(SHORT);
        for (line, [site, handle, call]) in [
            ("start_timeout = '200ms'", [none, none, none]),
            ("", [short, none, none]),
            ("", [none, short, none]),
            ("", [none, none, short]),
        ] {
            let slow = bed.site_with(&format!("{}\n{line}", transport()));
            let slow = slow.with_env(EARLY_GATE, &gate.path).with_timeouts(site);
            let slow: Handle = slow.handle().unwrap();
            slow.set_timeouts(handle);
            let result = nothing::remote(&slow).with_timeouts(call).call();
            fails(result, StartTimeout, &["200ms"]);
        }
    });
}

#[test]
fn stop() {
    scenario(|bed| {
        let (gate, none) = (bed.gate("gate"), Timeouts::new());
        for (line, site, handle) in [
            ("stop_timeout = '200ms'", none, none),
            ("stop_timeout = 'never'", none.stop(SHORT), none),
            ("stop_timeout = 'never'", none, none.stop(SHORT)),
        ] {
            let lines = format!("{}\n{line}", transport());
            let (subject, worker) = subject(&bed.site_with(&lines).with_timeouts(site));
            subject.set_timeouts(handle);
            subject.finalise_at(&gate.path).call().unwrap();
            fails(subject.close(), Timeout, &["stop_timeout"]);
            assert!(worker.ends());
        }
    });
}

#[test]
fn a_plain_cancel_never_ends_the_worker() {
    scenario(|bed| {
        let site = bed.site().with_timeouts(Timeouts::new().grace(SHORT / 10));
        let (gate, (subject, _)) = (bed.gate("gate"), subject(&site));
        let session = subject.hold(&gate.path).submit().unwrap();
        let latch = gate.reached();
        session.cancel();
        // Ten times the grace passes, on the library's own clock.
        let big = big();
        fails(subject.sum(&big).timeout(SHORT).call(), Timeout, &[]);
        assert!(!session.probe());
        drop(latch);
        fails(session.wait(), Cancelled, &[]);
        assert_eq!(subject.count().call().unwrap(), 2);
    });
}

#[test]
fn a_call_that_has_ended_leaves_the_callers_buffers_alone() {
    scenario(|bed| {
        let site = bed.site().with_timeouts(Timeouts::new().grace(PATIENCE));
        let (gate, (subject, _)) = (bed.gate("gate"), subject(&site));
        let (mut x, mut out) = (vec![1; 1 << 17], vec![2; 1 << 17]);
        let mut runs = 0;
        // The next call's reply follows the late results, so those have come and gone by then.
        let mut finish = |latch, x: &[u64], out: &[u64]| {
            drop(latch);
            runs += 2;
            assert_eq!(subject.count().call().unwrap(), runs);
            assert!(x == [1; 1 << 17] && out == [2; 1 << 17]);
        };

        let call = subject.fill_later(&gate.path, &mut x).timeout(SILENCE);
        fails(call.call_into(&mut out), Timeout, &[]);
        finish(gate.reached(), &x, &out);

        let session = subject.fill_later(&gate.path, &mut x).submit().unwrap();
        let latch = gate.reached();
        session.force_cancel();
        fails(session.wait(), Cancelled, &[]);
        finish(latch, &x, &out);

        let session = subject.fill_later(&gate.path, &mut x).submit().unwrap();
        let latch = gate.reached();
        drop(session);
        finish(latch, &x, &out);

        let mut future = subject.fill_later(&gate.path, &mut x[..8]);
        assert!(poll_once(&mut future).is_pending());
        let latch = gate.reached();
        drop(future);
        finish(latch, &x, &out);
    });
}

#[test]
fn heartbeats_pass_a_busy_routine_with_every_core_loaded() {
    scenario(|bed| {
        let site = bed.site().with_timeouts(Timeouts::new().heartbeat(SILENCE));
        let [(busy, _), (idle, _)] = [&site, &site].map(subject);
        let threads = 2 * std::thread::available_parallelism().unwrap().get();
        assert_eq!(busy.spin(threads, 3 * SILENCE).call().unwrap(), 1);
        assert_eq!(idle.count().call().unwrap(), 1);
    });
}

#[test]
fn heartbeats_pass_a_long_callback() {
    scenario(|bed| {
        let site = bed.site().with_timeouts(Timeouts::new().heartbeat(SILENCE));
        let slow = || {
            std::thread::sleep(2 * SILENCE);
            5
        };
        assert_eq!(subject(&site).0.ask(slow).call().unwrap(), 5);
    });
}

#[test]
fn heartbeats_pass_a_long_transfer() {
    scenario(|bed| {
        let site = bed.site().with_timeouts(Timeouts::new().heartbeat(SILENCE));
        let (x, (subject, worker)) = (big(), subject(&site));
        let mut call = subject.sum(&x);
        // A future sends only while polled, so this makes a slow link. A poll sends at most a
        // turn of 2 MiB and two chunks however much the buffers take, so seven cannot finish it.
        for _ in 0..7 {
            worker.stop();
            let polled = poll_once(&mut call);
            assert!(polled.is_pending(), "{polled:?}");
            worker.signal(Signal::CONT);
            std::thread::sleep(SILENCE / 4);
        }
        eventually(|| {
            let check =
                |sum: ninf_runtime::Result<u64>| assert_eq!(sum.unwrap(), x.iter().sum::<u64>());
            poll_once(&mut call).map(check).is_ready()
        });
        assert_eq!(subject.count().call().unwrap(), 2);
    });
}
