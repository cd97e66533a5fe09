//! Each way for a worker to fail, at each phase of a call.

use std::time::Duration;

use ninf_runtime::ErrorKind::{HeartbeatTimeout, Launch, ObjectLost, StartTimeout};
use ninf_runtime::ErrorKind::{Timeout, WorkerLost};
use ninf_runtime::{Result, Site, Timeouts};
use support::*;

use crate::common::{SHORT, big};
use crate::scenario::{Bed, EARLY_GATE, LAST_WORDS, scenario, watched};
use crate::subject::{SubjectHandle, subject};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    Stop,
    Segfault,
    Abort,
}

macro_rules! each_fault {
    ($($phase:ident)*) => {$(
        mod $phase {
            each_fault!($phase: killed Kill, stopped Stop, segfault Segfault, abort Abort);
        }
    )*};
    ($phase:ident: $($test:ident $fault:ident),*) => {$(
        #[test]
        fn $test() {
            super::$phase(super::Fault::$fault);
        }
    )*};
}

each_fault!(starting idle receiving computing in_a_callback replying finalising);

impl Fault {
    fn site(self, bed: &Bed) -> Site {
        let silence = Timeouts::new().heartbeat(Duration::from_secs(2));
        match self {
            Self::Stop => bed.site().with_timeouts(silence),
            _ => bed.site(),
        }
    }

    /// Returns once it has taken effect.
    fn strike(self, worker: &Process) {
        worker.signal(match self {
            Self::Stop => return worker.stop(),
            Self::Kill => Signal::KILL,
            Self::Segfault => Signal::USR1,
            Self::Abort => Signal::USR2,
        });
        assert!(worker.ends());
    }

    fn cause(self) -> &'static str {
        match self {
            Self::Kill => "SIGKILL",
            Self::Stop => "heartbeat_timeout",
            Self::Segfault => "SIGSEGV",
            Self::Abort => "SIGABRT",
        }
    }

    /// Checks the error of the call that was under way, and that the object stays lost.
    #[track_caller]
    fn check<T>(self, result: Result<T>, method: &str, subject: &SubjectHandle, worker: &Process) {
        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy();
        let place = format!("process {} on {host}", worker.pid);
        let words = ["worker bed:", &place, "in job ", method, self.cause()];
        let words = [&words[..], &["MiB of memory", LAST_WORDS]].concat();
        let kind = match self {
            Self::Stop => HeartbeatTimeout,
            _ => ObjectLost,
        };
        fails(result.map(drop), kind, &words);
        assert!(worker.ends());
        stays_lost(subject, self.cause());
    }
}

#[track_caller]
fn stays_lost(subject: &SubjectHandle, cause: &str) {
    for _ in 0..2 {
        fails(subject.count().call(), ObjectLost, &["new handle", cause]);
    }
    assert!(!subject.is_ready());
}

fn starting(fault: Fault) {
    scenario(|bed| {
        let gate = bed.gate("early");
        let handle = bed.site().with_env(EARLY_GATE, &gate.path).handle();
        let (handle, (worker, _latch)) = (handle.unwrap(), gate.reached());
        fault.strike(&worker);
        if fault == Fault::Stop {
            handle.set_timeouts(Timeouts::new().start(SHORT));
            let words = ["bed", "in job ", "start_timeout"];
            fails(handle.wait_ready(), StartTimeout, &words);
        } else {
            let words = ["bed", "in job ", "before it connected", LAST_WORDS];
            fails(handle.wait_ready(), Launch, &words);
            fails(handle.wait_ready(), Launch, &[fault.cause()]);
        }
        assert!(worker.ends());
    });
}

fn idle(fault: Fault) {
    scenario(|bed| {
        let (subject, worker) = subject(&fault.site(bed));
        fault.strike(&worker);
        // It is noticed and ended without any call.
        assert!(worker.ends());
        eventually(|| !subject.is_ready());
        let words = ["worker bed:", fault.cause(), "MiB of memory", LAST_WORDS];
        fails(subject.count().call(), ObjectLost, &words);
        stays_lost(&subject, fault.cause());
    });
}

fn receiving(fault: Fault) {
    scenario(|bed| {
        let (x, (subject, worker)) = (big(), subject(&fault.site(bed)));
        // One poll sends what the socket holds, which the worker then starts to read.
        worker.stop();
        let mut call = subject.sum(&x);
        assert!(poll_once(&mut call).is_pending());
        worker.signal(Signal::CONT);
        fault.strike(&worker);
        let mut result = None;
        eventually(|| {
            if let std::task::Poll::Ready(ended) = poll_once(&mut call) {
                result = Some(ended);
            }
            result.is_some()
        });
        fault.check(result.unwrap(), "Subject.sum", &subject, &worker);
    });
}

fn computing(fault: Fault) {
    scenario(|bed| {
        let site = fault.site(bed);
        let mut pair = SubjectHandle::new_many(&site, 2).unwrap();
        let (subject, neighbour) = (pair.remove(0), pair.remove(0));
        let (gate, file) = (bed.gate("gate"), bed.file("input", "data"));
        let running = subject.hold_file(&gate.path, &file).submit().unwrap();
        let queued = subject.count().submit().unwrap();
        let (worker, _latch) = gate.reached();
        assert!(!bed.temporary_files().is_empty());
        fault.strike(&worker);
        fault.check(running.wait(), "Subject.hold_file", &subject, &worker);
        fault.check(queued.wait(), "Subject.count", &subject, &worker);
        assert_eq!(neighbour.count().call().unwrap(), 1);
    });
}

fn in_a_callback(fault: Fault) {
    scenario(|bed| {
        let (subject, worker) = subject(&fault.site(bed));
        let strike = || {
            fault.strike(&worker);
            0
        };
        fault.check(subject.ask(strike).call(), "Subject.ask", &subject, &worker);
    });
}

fn replying(fault: Fault) {
    watched(
        |bed| {
            let (subject, worker) = subject(&fault.site(bed));
            let result = subject.iota_in_view(bed.outside()).call();
            fault.check(result, "Subject.iota_in_view", &subject, &worker);
        },
        |client| {
            // While the client is stopped, the results can only begin to leave.
            let (worker, latch) = client.gate.reached();
            client.process.stop();
            drop(latch);
            let _sending = client.gate.reached();
            fault.strike(&worker);
            client.process.signal(Signal::CONT);
            assert!(client.status().success());
        },
    );
}

fn finalising(fault: Fault) {
    scenario(|bed| {
        let (gate, (subject, worker)) = (bed.gate("gate"), subject(&bed.site()));
        subject.finalise_at(&gate.path).call().unwrap();
        if fault == Fault::Stop {
            subject.set_timeouts(Timeouts::new().stop(Duration::from_secs(2)));
        }
        let closed = std::thread::scope(|scope| {
            let closing = scope.spawn(|| subject.close());
            let _latch = gate.reached();
            fault.strike(&worker);
            closing.join().unwrap()
        });
        match fault {
            Fault::Stop => fails(closed, Timeout, &["worker bed:", "stop_timeout"]),
            _ => fails(closed, WorkerLost, &[fault.cause(), LAST_WORDS]),
        }
        assert!(worker.ends());
    });
}
