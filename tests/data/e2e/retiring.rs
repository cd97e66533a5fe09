//! Workers that a pool gives back, or whose allocation ends, while they have data.

use ninf_runtime::{DataMode, PoolOptions, ninf_remote};

use crate::routines::*;
use crate::*;

#[test]
fn an_idle_worker_is_given_back_only_once_its_data_is_safe() {
    let site = site();
    for (mode, left) in [(DataMode::Persistent, 1), (DataMode::Sticky, 3)] {
        let options = PoolOptions::new(3)
            .least(0)
            .idle_timeout(Duration::from_millis(150));
        let (pool, folder) = (site.pool_with(options).unwrap(), Folder::new());
        let start = |at: u64| {
            let (gate, x) = (folder.at(&at.to_string()), vec![at; LEN]);
            let x = DataHandle::new(x).unwrap();
            gated::remote(&pool, &x, gate)
                .defer()
                .unwrap()
                .0
                .with_mode(mode)
        };
        let results = [0, 1, 2].map(start);
        _ = ["0", "1", "2"].map(|gate| started(&folder, gate));
        (0..3).for_each(|at| drop(folder.file(&at.to_string(), "")));
        pool.wait_deferred().unwrap();
        has_workers(&pool, &[left]);
        assert_eq!(results.each_ref().map(level), [0, 1, 2]);
        assert_eq!(pool.traffic().copied > 0, mode == DataMode::Persistent);
        drop(results);
        has_workers(&pool, &[0]);
    }
}

/// A result on each of two workers, once the files `0` and `1` exist.
fn on_each_worker(pool: &Pool, folder: &Folder) -> [DataHandle<u64>; 2] {
    let start = |at: usize| {
        let gate = at.to_string();
        let x = held_at(folder.at(&gate), pool);
        started(folder, &gate);
        x
    };
    [0, 1].map(start)
}

#[test]
fn a_worker_is_given_back_when_the_one_that_was_to_take_its_data_has_gone() {
    let options = PoolOptions::new(2)
        .least(0)
        .idle_timeout(Duration::from_millis(150));
    let (pool, folder) = (site().pool_with(options).unwrap(), Folder::new());
    let [first, second] = on_each_worker(&pool, &folder);
    drop(first);
    _ = ["0", "1"].map(|gate| folder.file(gate, ""));
    pool.wait_deferred().unwrap();
    has_workers(&pool, &[1]);
    assert_eq!(level(&second), 1);
    drop(second);
    has_workers(&pool, &[0]);
}

#[ninf_remote]
fn spread_out(x: &mut Vec<u64>, len: usize) {
    x.resize(len, 1);
}

/// A pool that keeps one worker, and `count` results of `len` elements on each of two.
fn stocked(site: &Site, most: usize, count: usize, len: usize) -> (Pool, Vec<DataHandle<u64>>) {
    let options = PoolOptions::new(most)
        .least(1)
        .idle_timeout(Duration::from_millis(300));
    let (pool, folder) = (site.pool_with(options).unwrap(), Folder::new());
    let mut results = Vec::new();
    for seed in on_each_worker(&pool, &folder) {
        for _ in 0..count {
            let mut x = seed.clone().with_mode(DataMode::Sticky);
            spread_out::remote(&pool, &mut x, len).defer().unwrap();
            results.push(x.with_mode(DataMode::Persistent));
        }
    }
    _ = ["0", "1"].map(|gate| folder.file(gate, ""));
    pool.wait_deferred().unwrap();
    (pool, results)
}

#[test]
fn data_is_moved_once_to_a_worker_that_must_spill_it() {
    let (pool, results) = stocked(&site_with("data_memory = '7M'"), 2, 6, 1 << 18);
    has_workers(&pool, &[1]);
    assert!(pool.traffic().copied + pool.traffic().shared <= 7 << 21);
    assert!(results.iter().all(|it| level(it) == 1));
}

#[test]
fn moving_data_off_an_idle_worker_starts_no_others() {
    let (pool, _results) = stocked(&site(), 4, 500, LEN);
    let started = pool.sites()[0].started;
    has_workers(&pool, &[1]);
    assert_eq!(pool.sites()[0].started, started);
}

#[test]
fn the_client_saves_data_that_no_worker_can_take_in_time() {
    if std::env::var("ONLY_ONE").is_ok_and(|mark| std::fs::File::create_new(mark).is_err()) {
        std::process::exit(1);
    }
    let (site, folder) = (site(), Folder::new());
    let site = site.with_env("ONLY_ONE", folder.at("mark"));
    // As a job script tells its workers.
    let end = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 4;
    let pool = site
        .with_env("NINF_DEADLINE", end.to_string())
        .pool(1)
        .unwrap();
    let (x, _) = filled::remote(&pool, LEN, 3).defer().unwrap();
    eventually(|| x.info().traffic.fetched > 0);
    pool.close().unwrap();
    assert_eq!(level(&x), 3);
}
