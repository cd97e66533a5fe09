//! Methods, callbacks, arrays, pipelined calls, maps and graphs.

use harness::{Job, WINDOW, ends, time};
use ninf_bench::tasks::{self, Graph, time_per_task, warm_pool};
use ninf_runtime::{Handle, ninf_remote};

use crate::peer;
use crate::workers::Workers;

/// Callbacks in one call, which is enough to hide the cost of the call.
const CALLBACKS: u64 = 200;

struct Counter(u64);

#[ninf_remote]
impl Counter {
    fn new() -> Self {
        Self(0)
    }

    fn advance(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

#[ninf_remote]
fn iterate(times: u64, mut step: impl FnMut(u64) -> u64) -> u64 {
    (0..times).fold(0, |value, _| step(value))
}

pub fn method(job: &Job, workers: &Workers) {
    let counter = CounterHandle::new(&workers.site).unwrap();
    workers.check_route(&counter);
    let mut calls = 0;
    job.latency(time::median(|| {
        calls += 1;
        assert_eq!(counter.advance().call().unwrap(), calls);
    }));
}

pub fn callback(job: &Job, handle: &Handle) {
    let seconds = time::median(|| {
        let result = iterate::remote(handle, CALLBACKS, |value| value + 1).call();
        assert_eq!(result.unwrap(), CALLBACKS);
    });
    job.latency(seconds / CALLBACKS as f64);
}

pub fn array(job: &Job, handle: &Handle) {
    let mut a = job.array();
    assert_arrives_whole(handle, &a);
    job.bandwidth(time::median(|| {
        // So that an array left from the last call gives the wrong result.
        a[0] += 1.0;
        let result = peer::put::remote(handle, a.len() as i64, &a).call();
        assert_eq!(result.unwrap(), ends(&a));
    }));
}

/// The elements of `a` count from 1.
pub fn assert_arrives_whole(handle: &Handle, a: &[f64]) {
    let misplaced = peer::misplaced::remote(handle, a.len() as i64, a).call();
    assert_eq!(misplaced.unwrap(), 0);
}

pub fn pipelined(job: &Job, handles: &[Handle]) {
    let mut sessions = Vec::with_capacity(2 * WINDOW);
    job.pipelined(|| {
        let submit = |i: usize| peer::empty::remote(&handles[i % 2]).submit().unwrap();
        sessions.extend((0..2 * WINDOW).map(submit));
        for session in sessions.drain(..) {
            session.wait().unwrap();
        }
    });
}

pub fn graph(job: &Job, workers: &Workers, graph: Graph) {
    let pool = warm_pool(&workers.site, graph);
    let seconds = time_per_task(&pool, graph, job.parts().1 as u64);
    job.emit(&job.workload, seconds * 1e6, "µs/task");
}

pub fn map(job: &Job, workers: &Workers, tasks: u64, is_repeatable: bool) {
    let pool = tasks::ready(workers.site.pool(2).unwrap(), 2);
    tasks::map(&pool, tasks.min(10_000), is_repeatable);
    let seconds = time::median_of(|| tasks::map(&pool, tasks, is_repeatable));
    job.emit(&job.workload, 1.0 / seconds, "tasks/s");
}

/// The part of a map's time in which its two workers are idle, with tasks of 1 ms.
pub fn idle_share(job: &Job, workers: &Workers) {
    let pool = tasks::ready(workers.site.pool(2).unwrap(), 2);
    let naps = |count| pool.map(0..count, |_| tasks::nap::remote(&pool).repeatable());
    naps(500).for_each(|it| _ = it.unwrap());
    let start = std::time::Instant::now();
    let busy: f64 = naps(8000).map(Result::unwrap).sum();
    job.emit(
        &job.workload,
        100.0 - 50.0 * busy / start.elapsed().as_secs_f64(),
        "%",
    );
}
