//! Pools, and graphs of small tasks that are given the pending results of others.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use harness::time;
use ninf_runtime::{DataHandle, Pool, Result, Site, ninf_remote};

const WARM_UP: u64 = 200;

/// Runs a graph of that many tasks, and checks its result.
pub type Graph = fn(&Pool, u64) -> Result<()>;

/// The trivial task.
#[ninf_remote]
pub fn successor(x: u64) -> u64 {
    x + 1
}

/// Sleeps for a millisecond, and gives the seconds that this took.
#[ninf_remote]
pub fn nap() -> f64 {
    let start = Instant::now();
    std::thread::sleep(Duration::from_millis(1));
    start.elapsed().as_secs_f64()
}

/// The seconds for each task in a map of so many trivial ones, whose results are checked.
pub fn map(pool: &Pool, tasks: u64, is_repeatable: bool) -> f64 {
    let start = Instant::now();
    let results = pool.map(0..tasks, |x| match is_repeatable {
        true => successor::remote(pool, x).repeatable(),
        false => successor::remote(pool, x),
    });
    assert!(results.map(Result::unwrap).eq(1..=tasks));
    start.elapsed().as_secs_f64() / tasks as f64
}

#[ninf_remote]
fn add(x: u64, y: u64) -> u64 {
    x + y
}

/// Gives the pool back once that many workers have started.
pub fn ready(pool: Pool, workers: usize) -> Pool {
    while pool.sites().iter().map(|it| it.workers).sum::<usize>() < workers {
        std::thread::sleep(Duration::from_millis(1));
    }
    pool
}

/// A pool of two workers that has run a small graph.
pub fn warm_pool(site: &Site, graph: Graph) -> Pool {
    let pool = ready(site.pool(2).unwrap(), 2);
    graph(&pool, WARM_UP).unwrap();
    pool
}

/// The time runs from making the first task until the result is here and every handle is dropped.
pub fn time_per_task(pool: &Pool, graph: Graph, tasks: u64) -> f64 {
    time::median_of(|| {
        let start = Instant::now();
        graph(pool, tasks).unwrap();
        start.elapsed().as_secs_f64() / tasks as f64
    })
}

/// Each task takes the result of the one before.
pub fn chain(pool: &Pool, tasks: u64) -> Result<()> {
    let mut x = successor::remote(pool, 0).defer()?;
    for _ in 1..tasks {
        x = successor::remote(pool, &x).defer()?;
    }
    assert_eq!(x.fetch::<u64>()?, tasks);
    Ok(())
}

/// Half of the tasks are the leaves of a binary tree of sums, and one follows its root.
pub fn fan_in(pool: &Pool, tasks: u64) -> Result<()> {
    let leaves = tasks / 2;
    let level = (0..leaves).map(|x| successor::remote(pool, x).defer());
    let mut level: VecDeque<DataHandle<u64>> = level.collect::<Result<_>>()?;
    while level.len() > 1 {
        let sum = add::remote(pool, &level[0], &level[1]).defer()?;
        level.drain(..2);
        level.push_back(sum);
    }
    let last = successor::remote(pool, &level[0]).defer()?;
    assert_eq!(last.fetch::<u64>()?, leaves * (leaves + 1) / 2 + 1);
    Ok(())
}
