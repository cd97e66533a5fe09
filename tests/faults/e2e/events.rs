//! Seeing what happened: a call's figures, and `tracing` events.

use std::fmt::{Debug, Write};
use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::time::Instant;

use ninf_runtime::Stats;
use support::*;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber, field::Field};

use crate::common::{SHORT, big};
use crate::scenario::scenario;
use crate::subject::subject;

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn event(&self, event: &Event<'_>) {
        let mut line = format!("{} {}", event.metadata().level(), event.metadata().target());
        event.record(&mut |name: &Field, value: &dyn Debug| {
            write!(line, " {name}={value:?}").unwrap();
        });
        eprintln!("{line}");
        LINES.lock().unwrap().push(line);
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

pub fn record() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
}

/// Waits for an event with all these words.
#[track_caller]
pub fn expect(words: &[&str]) {
    let fits = |line: &String| words.iter().all(|word| line.contains(word));
    eventually(|| LINES.lock().unwrap().iter().any(fits));
}

#[test]
fn a_workers_life_is_traced() {
    scenario(|bed| {
        record();
        let (subject, worker) = subject(&bed.site());
        expect(&["INFO ninf_runtime", "launched", "bed"]);
        expect(&["INFO", "connected", "worker bed:"]);
        expect(&["TRACE", "call ended", "Subject.pids", "compute"]);
        worker.signal(Signal::KILL);
        expect(&["WARN", "worker lost", "SIGKILL"]);
        drop(subject);
    });
}

#[test]
fn stats_say_where_the_time_and_bytes_went() {
    scenario(|bed| {
        let ((subject, _), (sender, stats)) = (subject(&bed.site()), channel());
        let report = || {
            let sender = sender.clone();
            move |stats: Stats| sender.send(stats).unwrap()
        };
        let (megabytes, start) = (32 << 20..33 << 20, Instant::now());
        let first = subject.spin(1, 2 * SHORT).with_stats(report()).submit();
        let second = subject.count().with_stats(report()).submit();
        first.unwrap().wait().unwrap();
        second.unwrap().wait().unwrap();
        let [spun, queued] = [(); 2].map(|()| stats.try_recv().unwrap());
        assert!(spun.compute >= 2 * SHORT && spun.callbacks.is_zero());
        assert!(spun.queue + spun.transfer + spun.compute <= start.elapsed());
        assert!(queued.queue > queued.compute, "{queued:?}");

        let slow = || {
            std::thread::sleep(SHORT);
            0
        };
        subject.ask(slow).with_stats(report()).call().unwrap();
        subject.sum(big()).with_stats(report()).call().unwrap();
        subject.iota(4 << 20).with_stats(report()).call().unwrap();
        let [asked, sent, received] = [(); 3].map(|()| stats.try_recv().unwrap());
        assert!(asked.callbacks >= SHORT && asked.callbacks > asked.compute);
        assert!(megabytes.contains(&sent.bytes_sent) && sent.bytes_received < 1000);
        assert!(megabytes.contains(&received.bytes_received) && received.bytes_sent < 1000);
        assert!(!sent.transfer.is_zero());
    });
}

#[ninf_runtime::ninf_remote]
fn talk() {
    tracing::warn!(target: "solver", step = 3, "slow");
}

#[test]
fn a_workers_own_events_come_over_this_transport() {
    scenario(|bed| {
        record();
        talk::remote(&bed.site().handle().unwrap()).call().unwrap();
        expect(&["WARN solver", "message=slow", "step=3", "worker=bed:"]);
    });
}
