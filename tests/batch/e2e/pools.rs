//! Pools with workers in queues.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use ninf_runtime::{PoolOptions, ninf_remote};
use support::*;

use crate::common::{Bed, leave};
use crate::routines::pid;
use crate::systems::{GRID_ENGINE, SLURM};

const TASKS: usize = 100_000;
/// A journal's record of one task, in bytes.
const RECORD: usize = 53;

fn serial(x: u64) -> u64 {
    fastrand::Rng::with_seed(x).u64(..)
}

/// Notes `x` in a file that is named after the worker.
#[ninf_remote]
fn counted(folder: &str, x: u64) -> u64 {
    let path = format!("{folder}/{}", std::process::id());
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap();
    file.write_all(&x.to_le_bytes()).unwrap();
    std::thread::sleep(Duration::from_micros(500));
    serial(x)
}

fn number(bytes: &[u8]) -> usize {
    usize::from_le_bytes(bytes[..8].try_into().unwrap())
}

/// The workers that have run a task, and how often each task has run.
fn counts(folder: &Path) -> (Vec<u32>, Vec<u32>) {
    let (mut workers, mut runs) = (Vec::new(), vec![0; TASKS]);
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        workers.push(entry.file_name().to_str().unwrap().parse().unwrap());
        let bytes = fs::read(entry.path()).unwrap();
        bytes.chunks_exact(8).for_each(|x| runs[number(x)] += 1);
    }
    (workers, runs)
}

/// The tasks in a journal, read as docs/formats.md describes it. A body ends with its result.
fn journalled(path: &Path) -> Vec<usize> {
    let (bytes, mut ends, mut at) = (fs::read(path).unwrap(), Vec::new(), 16);
    while at + 40 <= bytes.len() && at + 40 + number(&bytes[at + 8..]) <= bytes.len() {
        at += 40 + number(&bytes[at + 8..]);
        ends.push(at);
    }
    let tasks: HashMap<_, _> = (0..TASKS).map(|x| (serial(x as u64) as usize, x)).collect();
    Vec::from_iter(
        ends[2..]
            .iter()
            .map(|end| tasks[&number(&bytes[end - 8..])]),
    )
}

fn sweep(bed: &Bed, folder: &Folder) {
    let sites = bed.entry("queue", &SLURM, "") + &bed.entry("shut", &SLURM, "queue = 'none'");
    let client = bed.client(&sites);
    let site = |name| client.site(name).unwrap();
    let mut options = PoolOptions::new(8).at_most(2);
    for name in ["ssh://plain", "queue", "shut"] {
        options = options.also(&site(name)).at_most(2);
    }
    let pool = site("local").pool_with(options).unwrap();
    eventually(|| pool.sites()[..3].iter().all(|site| site.workers == 2));

    let runs = folder.at("runs");
    let map = pool.map(0..TASKS as u64, |x| {
        counted::remote(&pool, &runs, x).repeatable()
    });
    let results = map.journal(folder.path("journal")).unwrap();
    assert!(
        results
            .map(Result::unwrap)
            .eq((0..TASKS as u64).map(serial))
    );
    let sites = pool.sites();
    println!("{sites:#?}");
    assert!(sites[..3].iter().all(|site| site.calls > 0));
    assert!(sites.iter().any(|site| site.lost > 0));
    assert!(sites[3].started == 0 && sites[3].refusals > 1);
    says(sites[3].last_error.as_ref().unwrap(), &["partition"]);
}

#[test]
#[ignore = "needs sshd and Slurm: tests/testbed/run"]
fn a_sweep_survives_kills_of_its_workers_and_its_client() {
    let bed = Bed::new();
    if let Some(folder) = Folder::outer() {
        return sweep(&bed, &folder);
    }
    let (runs, journal) = (bed.path("runs"), bed.path("journal"));
    fs::create_dir(&runs).unwrap();
    let done = || fs::metadata(&journal).map_or(0, |it| it.len() as usize / RECORD);
    let (mut random, mut kills, mut settled) = (fastrand::Rng::with_seed(9), 0, Vec::new());
    for goal in [30_000, 60_000, TASKS] {
        let mut client = Child::spawn(&mut bed.again(&[]));
        while done() < goal - 8000 {
            let next = done() + random.usize(1000..4000);
            eventually(|| done() >= next);
            let alive = Vec::from_iter(counts(&runs).0.into_iter().filter_map(Process::open));
            let victim = random.choice(alive);
            kills += usize::from(victim.is_some_and(|it| it.try_signal(Signal::KILL)));
        }
        if goal < TASKS {
            client.kill().unwrap();
        }
        assert_eq!(client.wait().unwrap().success(), goal == TASKS);
        counts(&runs).0.into_iter().for_each(assert_ends);
        settled.push((journalled(&journal), counts(&runs).1));
    }
    assert!((TASKS..TASKS + 100).contains(&done()), "`RECORD` is wrong");
    let (all, last) = settled.pop().unwrap();
    assert!(all.len() == TASKS && last.iter().all(|&count| count > 0));
    for (tasks, then) in settled {
        assert!(tasks.len() > 15_000);
        assert!(tasks.into_iter().all(|x| last[x] == then[x]));
    }
    assert!(kills >= 10);
    let again = last.iter().sum::<u32>() as usize - TASKS;
    println!("{kills} workers were killed, and {again} runs were repeats");
}

#[test]
#[ignore = "needs Slurm: tests/testbed/run"]
fn a_job_that_waits_too_long_moves_to_another_site() {
    let bed = Bed::new();
    let stuck = bed.site(&SLURM, SLURM.waits);
    let local = site();
    let options = PoolOptions::new(1).queue_patience(Duration::from_secs(2));
    let pool = stuck.pool_with(options.also(&local)).unwrap();
    pid::remote(&pool)
        .timeout(Duration::from_secs(60))
        .call()
        .unwrap();
    says(pool.sites()[0].last_error.as_ref().unwrap(), &["moved"]);
    leave(&SLURM, &[bed.job()]);
}

#[test]
#[ignore = "needs Slurm: tests/testbed/run"]
fn an_agent_whose_jobs_wait_too_long_leaves_its_workers_to_another_site() {
    let bed = Bed::new();
    let stuck = bed.site(&SLURM, &format!("workers_per_agent = 2\n{}", SLURM.waits));
    let options = PoolOptions::new(4).queue_patience(Duration::from_secs(2));
    let pool = stuck.pool_with(options.also(&site())).unwrap();
    let has_job = || {
        bed.run("squeue --noheader --format %o")
            .contains(&bed.at("jobs"))
    };
    eventually(has_job);
    let pids = pool.map(0..50, |_| pid::remote(&pool));
    assert_eq!(pids.flatten().count(), 50);
    eventually(|| pool.sites()[1].workers == 4 && !has_job());
}

#[ninf_remote]
fn slow_pid() -> u32 {
    std::thread::sleep(Duration::from_millis(500));
    std::process::id()
}

/// Grid Engine, since Slurm's limits are whole minutes.
#[test]
#[ignore = "needs Grid Engine: tests/testbed/run"]
fn workers_are_replaced_before_their_walltime_cuts_a_call_off() {
    let bed = Bed::new();
    let pool = bed.site(&GRID_ENGINE, "walltime = '12s'").pool(1).unwrap();
    let mut pids = Vec::new();
    while pids.len() < 2 || exists(pids[0]) {
        pids.push(slow_pid::remote(&pool).call().unwrap());
        pids.dedup();
    }
    assert_eq!(pool.sites()[0].lost, 0);
}
