//! Pools that are too big for one process, and so have agents.

use std::collections::BTreeSet;
use std::time::Duration;

use ninf_runtime::{DataHandle, ErrorKind, Needs, Pool, PoolOptions, Result, Site, Timeouts};

use super::*;

/// The agent of this worker, which is above its invoke server.
#[ninf_remote]
fn agent() -> u32 {
    let found = status_field(std::os::unix::process::parent_id(), "PPid");
    found.unwrap().parse().unwrap()
}

/// Gives its process and its agent once `count` tasks are here at the same time.
#[ninf_remote]
fn meet(folder: String, count: usize) -> (u32, u32) {
    std::fs::write(format!("{folder}/{}", std::process::id()), "").unwrap();
    eventually(|| std::fs::read_dir(&folder).unwrap().count() >= count);
    (std::process::id(), agent())
}

/// Squares `x`, but the first task to get to `mark` kills its worker or its agent.
#[ninf_remote]
fn square_or_kill(x: u64, mark: String, kills_agent: bool) -> u64 {
    if !mark.is_empty() && is_first(&mark) {
        Process::new(if kills_agent {
            agent()
        } else {
            std::process::id()
        })
        .signal(Signal::KILL);
        stay();
    }
    x * x
}

#[ninf_remote]
fn stay() {
    loop {
        std::thread::park();
    }
}

#[ninf_remote]
fn sum_of(count: u64, mut term: impl FnMut(u64, &[f64]) -> u64) -> u64 {
    (0..count).map(|at| term(at, &[0.5; 3000])).sum()
}

#[ninf_remote]
fn shift(x: &mut [u64], by: u64) -> std::result::Result<u64, String> {
    x.iter_mut().for_each(|it| *it += by);
    x.first().copied().ok_or_else(|| "it is empty".to_owned())
}

struct Offset(u64);

#[ninf_remote]
impl Offset {
    fn new(table: &[u64]) -> Self {
        Self(table.iter().sum())
    }

    fn raise(&mut self, by: u64) {
        self.0 += by;
    }

    fn after(&self, gate: String) -> u64 {
        after(gate);
        self.0
    }

    fn kill_once(&self, mark: String, gate: String) -> u64 {
        after(gate);
        self.0 + square_or_kill(0, mark, false)
    }

    fn add(&self, x: u64) -> u64 {
        self.0 + x
    }
}

fn tree(lines: &str) -> Site {
    drop(client());
    Folder::new().site(
        "tree",
        &format!("url = 'local'\nworkers_per_agent = 2\n{lines}"),
    )
}

/// The processes of all the pool's workers, and of their agents.
fn everyone(pool: &Pool, size: usize) -> (BTreeSet<u32>, BTreeSet<u32>) {
    let folder = Folder::new();
    let met = pool.map(0..size, |_| meet::remote(pool, folder.at(""), size));
    met.map(Result::unwrap).unzip()
}

#[test]
fn a_big_pool_has_exactly_its_size_under_the_fewest_agents_and_leaves_nothing() {
    for lines in ["", "shared_memory = false"] {
        let pool = tree(lines).pool(5).unwrap();
        let (workers, agents) = everyone(&pool, 5);
        assert_eq!((workers.len(), agents.len()), (5, 3));
        assert!(!agents.contains(&std::process::id()));
        let squares = pool.map(0..5000, |x| square::remote(&pool, x).repeatable());
        assert!(squares.map(Result::unwrap).eq((0..5000).map(|x| x * x)));
        has_workers(&pool, &[5]);
        assert_eq!((pool.sites()[0].started, pool.sites()[0].calls), (5, 5005));
        let all = Vec::from_iter(workers.iter().chain(&agents).map(|it| Process::new(*it)));
        pool.close().unwrap();
        assert!(all.iter().all(Process::has_ended));
    }
    let small = tree("").pool(2).unwrap();
    assert_eq!(everyone(&small, 2).1, [std::process::id()].into());
}

#[test]
fn a_long_task_holds_up_no_other_of_its_agent() {
    let pool = tree("").pool(4).unwrap();
    let folder = Folder::new();
    let long =
        Vec::from_iter((0..3).map(|_| after::remote(&pool, folder.at("gate")).submit().unwrap()));
    // This is more than a worker may have unanswered or unacknowledged.
    let squares = pool.map(0..3000, |x| square::remote(&pool, x).repeatable());
    assert!(squares.map(Result::unwrap).eq((0..3000).map(|x| x * x)));
    folder.file("gate", "");
    assert_eq!(
        BTreeSet::from_iter(long.into_iter().map(|it| it.wait().unwrap())).len(),
        3
    );
}

#[test]
fn a_map_outlives_a_worker_and_an_agent() {
    let pool = tree("").pool(4).unwrap();
    let (folder, before) = (Folder::new(), everyone(&pool, 4));
    let workers = Vec::from_iter(before.0.iter().map(|it| Process::new(*it)));
    let squares = pool.map(0..2000, |x| {
        let mark = if x == 500 || x == 1500 {
            folder.at(&x.to_string())
        } else {
            String::new()
        };
        square_or_kill::remote(&pool, x, mark, x == 1500).repeatable()
    });
    assert!(squares.map(Result::unwrap).eq((0..2000).map(|x| x * x)));
    let after = everyone(&pool, 4);
    assert_eq!(
        (after.1.len(), after.1.intersection(&before.1).count()),
        (2, 1)
    );
    let gone = (before.0.iter().zip(&workers)).filter(|it| !after.0.contains(it.0));
    assert!(gone.inspect(|it| assert!(it.1.ends())).count() >= 2);
}

#[test]
fn a_task_that_must_not_repeat_fails_with_its_worker_and_the_agent_stays() {
    let pool = tree("").pool(3).unwrap();
    let (folder, agents) = (Folder::new(), everyone(&pool, 3).1);
    let killed = square_or_kill::remote(&pool, 2, folder.at("mark"), false).call();
    fails(
        killed,
        ErrorKind::WorkerLost,
        &["square_or_kill", "SIGKILL"],
    );
    assert_eq!(everyone(&pool, 3).1, agents);
}

#[test]
fn time_limits_and_cancels_end_one_worker_and_not_its_agent() {
    let pool = tree("cancel_grace = '0s'").pool(3).unwrap();
    let (agents, limit) = (everyone(&pool, 3).1, Duration::from_millis(100));
    fails(
        stay::remote(&pool).timeout(limit).call(),
        ErrorKind::Timeout,
        &["timeout"],
    );
    let limited = stay::remote(&pool)
        .with_timeouts(Timeouts::new().execution(limit))
        .call();
    fails(limited, ErrorKind::Timeout, &["execution timeout"]);
    let session = after::remote(&pool, "/no/gate".to_owned())
        .submit()
        .unwrap();
    session.cancel();
    fails(session.wait(), ErrorKind::Cancelled, &[]);
    assert_eq!(everyone(&pool, 3).1, agents);
}

#[test]
fn callbacks_arrays_and_errors_pass_through() {
    let pool = tree("").pool(4).unwrap();
    let sums = pool.map(0..12, |by| {
        sum_of::remote(&pool, 20, move |at, x| {
            at * by + x.iter().sum::<f64>() as u64
        })
    });
    assert!(
        sums.map(Result::unwrap)
            .eq((0..12).map(|by| 190 * by + 30_000))
    );
    let mut big = Vec::from_iter(0..1 << 18);
    assert_eq!(shift::remote(&pool, &mut big, 7).call().unwrap(), 7);
    assert!(big.into_iter().eq(7..7 + (1 << 18)));
    let error = shift::remote(&pool, &mut [], 1).call().unwrap_err();
    assert_eq!(error.into_routine().unwrap(), "it is empty");
    let unmet = square::remote(&pool, 2)
        .requiring(Needs::new().cores(1 << 20))
        .call();
    fails(unmet, ErrorKind::Config, &["cores"]);
}

#[test]
fn setups_and_data_cross_to_each_agent_once() {
    let objects = tree("")
        .object_pool(PoolOptions::new(4), |site| {
            OffsetHandle::new(site, [1; 1000])
        })
        .unwrap();
    objects.raise(5).on_every_worker().call().unwrap();
    let sums = objects.map(0..200, |x| objects.add(x).repeatable());
    assert!(sums.map(Result::unwrap).eq(1005..1205));

    let pool = tree("").pool(6).unwrap();
    has_workers(&pool, &[6]);
    let (table, bytes) = (DataHandle::new(vec![3u64; 100_000]).unwrap(), 800_000);
    let firsts = pool.map(0..60, |by| first_plus::remote(&pool, &table, by));
    assert!(firsts.map(Result::unwrap).eq(3..63));
    let traffic = pool.traffic();
    assert!(
        traffic.sent + traffic.copied + traffic.shared <= 3 * bytes,
        "{traffic:?}"
    );
}

#[ninf_remote]
fn first_plus(table: &[u64], by: u64) -> u64 {
    table[0] + by
}

#[test]
fn an_elastic_pool_grows_and_shrinks_through_its_agents() {
    let options = PoolOptions::new(5)
        .least(0)
        .idle_timeout(Duration::from_millis(300));
    let pool = tree("").pool_with(options).unwrap();
    assert_eq!(everyone(&pool, 5).0.len(), 5);
    has_workers(&pool, &[0]);
    assert_eq!(square::remote(&pool, 9).call().unwrap(), 81);
}

#[test]
fn one_call_on_an_elastic_pool_uses_one_site() {
    let site = tree("");
    let pool = site
        .pool_with(PoolOptions::new(6).least(0).also(&site).also(&site))
        .unwrap();
    assert_eq!(square::remote(&pool, 9).call().unwrap(), 81);
    assert_eq!(pool.sites().iter().map(|it| it.started).sum::<u64>(), 1);
}

#[test]
fn the_other_sites_take_the_share_of_one_that_fails() {
    let site = tree("");
    let broken = site.with_work_directory("/no/such/folder");
    let pool = site.pool_with(PoolOptions::new(4).also(&broken)).unwrap();
    has_workers(&pool, &[4, 0]);
    says(
        pool.sites()[1].last_error.as_ref().unwrap(),
        &["/no/such/folder"],
    );
    let hopeless = broken.pool(3).unwrap();
    fails(
        square::remote(&hopeless, 2).call(),
        ErrorKind::Launch,
        &["/no/such/folder"],
    );
}

#[test]
fn a_setup_waits_for_no_long_task_and_no_earlier_task_sees_it() {
    let new = |site: &Site| OffsetHandle::new(site, [1]);
    let (objects, folder) = (
        tree("").object_pool(PoolOptions::new(6), new).unwrap(),
        Folder::new(),
    );
    let gate = folder.at("gate");
    let long = objects.after(gate.clone()).submit().unwrap();
    let again = objects
        .kill_once(folder.at("mark"), gate)
        .repeatable()
        .submit()
        .unwrap();
    objects.raise(5).on_every_worker().call().unwrap();
    let sums = objects.map(0..200, |x| objects.add(x).repeatable());
    assert!(sums.map(Result::unwrap).eq(6..206));
    folder.file("gate", "");
    assert_eq!((long.wait().unwrap(), again.wait().unwrap()), (1, 1));
}

#[ninf_remote]
fn raise_or_kill(x: &mut [u64], mark: String) {
    x.iter_mut().for_each(|it| *it += 1);
    square_or_kill(0, mark, false);
}

#[test]
fn a_task_with_data_runs_again_on_the_same_input() {
    let (pool, folder) = (tree("").pool(3).unwrap(), Folder::new());
    let mut data = DataHandle::new(vec![0u64; 100_000]).unwrap();
    for mark in [String::new(), folder.at("mark"), String::new()] {
        raise_or_kill::remote(&pool, &mut data, mark)
            .repeatable()
            .defer()
            .unwrap();
    }
    assert_eq!(data.fetch::<Vec<u64>>().unwrap(), vec![3; 100_000]);
}

#[ninf_remote]
fn square_unless_broken(x: u64) -> u64 {
    if std::env::var_os("IS_BROKEN").is_some() {
        std::process::abort();
    }
    std::thread::sleep(Duration::from_millis(1));
    x * x
}

#[test]
fn tasks_leave_a_site_on_which_they_all_crash() {
    let site = tree("");
    let broken = site.with_env("IS_BROKEN", "1");
    let pool = site
        .pool_with(PoolOptions::new(4).also(&broken).retries(10))
        .unwrap();
    has_workers(&pool, &[2, 2]);
    let squares = pool.map(0..300, |x| {
        square_unless_broken::remote(&pool, x).repeatable()
    });
    assert!(squares.map(Result::unwrap).eq((0..300).map(|x| x * x)));
}

#[test]
fn no_agent_has_more_than_its_limit_when_a_site_fails() {
    let site = tree("");
    let broken = site.with_work_directory("/no/such/folder");
    let pool = site.pool_with(PoolOptions::new(6).also(&broken)).unwrap();
    let folder = Folder::new();
    let met = pool.map(0..6, |_| meet::remote(&pool, folder.at(""), 6));
    let mut agents = Vec::from_iter(met.map(|it| it.unwrap().1));
    agents.sort();
    assert!(agents.chunk_by(u32::eq).all(|it| it.len() <= 2));
}
