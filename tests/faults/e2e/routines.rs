//! Routines that treat their process as their own.

use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;

use ninf_runtime::ErrorKind::WorkerLost;
use ninf_runtime::ninf_remote;
use support::*;

use crate::native;
use crate::scenario::scenario;
use crate::subject::subject;

#[ninf_remote]
fn fork() -> Option<i32> {
    native::fork_and_wait()
}

#[ninf_remote]
fn set_alarm() {
    native::alarm_in_a_second();
}

#[ninf_remote]
fn has_rung(wait: bool) -> bool {
    eventually(|| !wait || native::ALARM_RANG.load(SeqCst));
    native::ALARM_RANG.swap(false, SeqCst)
}

#[ninf_remote]
fn close_everything() {
    native::close_all_descriptors();
}

#[ninf_remote]
fn recurse(depth: u64) -> u64 {
    let frame = black_box([depth; 512]);
    match depth {
        0 => 0,
        _ => recurse(depth - 1) + black_box(frame)[0],
    }
}

#[test]
fn one_that_returns_twice_replies_once() {
    scenario(|bed| {
        let (subject, _) = subject(&bed.site());
        for runs in 1..=3 {
            assert_eq!(fork::remote(&subject).call().unwrap(), Some(0));
            assert_eq!(subject.count().call().unwrap(), runs);
        }
    });
}

#[test]
fn an_alarm_may_ring_in_a_call_or_between_calls() {
    scenario(|bed| {
        let handle = bed.site().handle().unwrap();
        set_alarm::remote(&handle).call().unwrap();
        assert!(has_rung::remote(&handle, true).call().unwrap());
        set_alarm::remote(&handle).call().unwrap();
        let rang = || has_rung::remote(&handle, false).call().unwrap();
        eventually(rang);
    });
}

#[test]
fn one_that_closes_every_descriptor_ends_its_worker() {
    scenario(|bed| {
        let handle = bed.site().handle().unwrap();
        // Its reply may still get through shared memory.
        let _ = close_everything::remote(&handle).call();
        eventually(|| !handle.is_ready());
        let result = close_everything::remote(&handle).call();
        fails(result, WorkerLost, &["close_everything", "worker bed:"]);
    });
}

#[test]
fn a_stack_overflow_is_named() {
    scenario(|bed| {
        let handle = bed.site().handle().unwrap();
        let result = recurse::remote(&handle, u64::MAX).call();
        fails(result, WorkerLost, &["recurse", "overflowed its stack"]);
    });
}
