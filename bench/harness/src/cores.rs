//! Calls when no core is free. All results are mean seconds per call.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use crate::time;

/// Confines this thread, and the threads and processes that it starts, to its present core.
pub fn use_one() {
    // SAFETY: all zeros is the empty set, and the size passed is the set's.
    let result = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    assert_eq!(result, 0, "cannot choose a core");
}

/// With a thread calling on each of `workers`: the time of the run over all calls made in it.
pub fn thread_each<W: Send>(workers: &mut [W], call: impl Fn(&mut W) + Sync) -> f64 {
    let (ready, stop) = (Barrier::new(workers.len() + 1), AtomicBool::new(false));
    let run = |worker: &mut W| {
        ready.wait();
        let mut calls = 0_u64;
        while !stop.load(Relaxed) {
            call(worker);
            calls += 1;
        }
        calls
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (workers.iter_mut())
            .map(|worker| scope.spawn(|| run(worker)))
            .collect();
        let start = Instant::now();
        ready.wait();
        std::thread::sleep(time::budget());
        stop.store(true, Relaxed);
        let calls: u64 = threads.into_iter().map(|t| t.join().unwrap()).sum();
        start.elapsed().as_secs_f64() / calls as f64
    })
}

/// With a thread computing on every core.
pub fn all_busy(call: impl FnMut()) -> f64 {
    static STOP: AtomicBool = AtomicBool::new(false);
    // Not scoped threads, which would keep the process alive after a failed check.
    for _ in 0..std::thread::available_parallelism().unwrap().get() {
        std::thread::spawn(|| {
            while !STOP.load(Relaxed) {
                black_box((0..100_000).fold(black_box(1.0), |x: f64, _| x * 0.999 + 0.5));
            }
        });
    }
    let seconds = time::mean(call);
    STOP.store(true, Relaxed);
    seconds
}
