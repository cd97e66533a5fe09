//! Which worker gets a call.

use std::sync::mpsc::{Sender, channel};

use ninf_runtime::ErrorKind::{Argument, Config, Panicked};
use ninf_runtime::{Candidate, Needs, PoolOptions, RoundRobin, Scheduler, Waiting, ninf_remote};
use support::*;

use super::{square, whereabouts};

#[test]
fn a_call_runs_only_where_its_needs_are_met() {
    let plain = site();
    let tagged = plain.with_tag("gpu").with_env("PLACE", "tagged");
    // With one worker in all, the pool has to move it.
    for size in [1, 2] {
        let pool = plain.pool_with(PoolOptions::new(size).also(&tagged));
        let pool = pool.unwrap();
        let call = |needs| whereabouts::remote(&pool).requiring(needs);
        let places = pool.map(0..50, |_| call(Needs::new().tag("gpu").cores(1).memory(1)));
        let is_tagged = |place: &(u32, String)| place.1 == "tagged";
        assert_eq!(places.flatten().filter(is_tagged).count(), 50);
        let unknown = call(Needs::new().tag("fpga")).call();
        fails(unknown, Config, &["whereabouts", "`fpga`"]);
    }
    let handle = plain.handle().unwrap();
    let unpooled = square::remote(&handle, 1).requiring(Needs::new().tag("gpu"));
    fails(unpooled.call(), Argument, &["only a pool"]);
    let pool = plain.pool(1).unwrap();
    let greedy = square::remote(&pool, 1).requiring(Needs::new().cores(1 << 20));
    fails(greedy.call(), Config, &["1048576 cores"]);
}

#[test]
fn round_robin_takes_turns() {
    let options = PoolOptions::new(3).scheduler(RoundRobin::default());
    let pool = site().pool_with(options).unwrap();
    has_workers(&pool, &[3]);
    let pid = |_| whereabouts::remote(&pool).call().unwrap().0;
    let pids: Vec<_> = (0..9).map(pid).collect();
    assert!(pids[0] != pids[1] && pids[1] != pids[2] && pids[0] != pids[2]);
    assert_eq!(pids[..6], pids[3..]);
}

#[ninf_remote]
#[calc_order(n ^ 3)]
fn cubic(n: u32) -> u32 {
    n
}

/// Reports each call's cost, and whether a time was predicted for it.
struct Spy(Sender<(f64, bool)>);

impl Scheduler for Spy {
    fn choose(&mut self, call: &Waiting<'_>, workers: &[Candidate<'_>]) -> Option<usize> {
        assert!(call.cost != 13.0, "an unlucky cost");
        assert!(workers[0].machine.cores > 0 && workers[0].machine.memory > 0);
        let seen = (call.cost, workers[0].predicted.is_some());
        self.0.send(seen).unwrap();
        Some(0)
    }
}

#[test]
fn a_scheduler_sees_costs_and_forecasts_and_may_panic() {
    let (sender, seen) = channel();
    let pool = site().pool_with(PoolOptions::new(1).scheduler(Spy(sender)));
    let pool = pool.unwrap();
    cubic::remote(&pool, 10).call().unwrap();
    let unlucky = cubic::remote(&pool, 10).cost(13.0).call();
    fails(unlucky, Panicked, &["scheduler", "unlucky"]);
    cubic::remote(&pool, 20).call().unwrap();
    assert!(seen.try_iter().eq([(1000.0, false), (8000.0, true)]));
    drop(pool);
    eventually(|| seen.try_recv() == Err(std::sync::mpsc::TryRecvError::Disconnected));
}
