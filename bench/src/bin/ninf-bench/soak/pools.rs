//! Maps whose tasks kill workers and agents: on a pool, on one with agents, and on a named agent.

use std::collections::BTreeSet;
use std::os::unix::process::parent_id;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use harness::process;
use ninf_runtime::agent::Named;
use ninf_runtime::{Pool, ninf_remote};
use rustix::process::{Pid, Signal, kill_process};

use super::{ALLOWED_MIB, STAGES, times, usage};
use crate::Result;
use crate::table::Table;

const TASKS: u64 = 100_000;
const WORKERS: usize = 8;
/// One task in so many kills its worker.
const KILL_EVERY: u64 = 5000;

/// The first run that gets to make `mark` kills its worker, or the agent above that worker's invoke server.
#[ninf_remote]
fn scale_or_kill(x: &[u64], by: u64, mark: String, kills_agent: bool) -> (Vec<u64>, u32) {
    if !mark.is_empty() && std::fs::File::create_new(mark).is_ok() {
        let agent = process::parent_of(parent_id()).filter(|_| kills_agent);
        let victim = Pid::from_raw(agent.unwrap_or(std::process::id()) as i32);
        victim.inspect(|it| _ = kill_process(*it, Signal::KILL));
    }
    (times(x, by), std::process::id())
}

pub fn run(progress: &Sender<()>, table: &mut Table) -> Result {
    let config = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &config,
        "sites.tree = { url = 'local', workers_per_agent = 4 }",
    )?;
    let site = |name| ninf_runtime::init()?.with_config(config.path()).site(name);
    for (name, site_name, has_agents) in [
        ("the client of a pool", "local", false),
        ("the client of a pool with agents", "tree", true),
    ] {
        let pool = (site(site_name)?.pool(WORKERS)?, std::process::id());
        let workers = soak(name, pool, has_agents, progress, table)?;
        count_left(&workers, table);
    }
    let name = format!("soak-{}", std::process::id());
    let agent = Named::start(&site("local")?, &name, WORKERS, Duration::from_secs(60))?;
    let (pid, pool) = (agent.status()?.pid, site(&agent.url())?.pool(WORKERS)?);
    let workers = soak("a named agent", (pool, pid), false, progress, table);
    agent.remove()?;
    count_left(&workers?, table);
    Ok(())
}

fn count_left(workers: &BTreeSet<u32>, table: &mut Table) {
    let left = workers.iter().filter_map(|it| process::parent_of(*it));
    let what = format!("workers left, of {}", workers.len());
    table.count(&what, left.count(), 0..=0);
}

/// The memory and the descriptors are those of the process `watched`. Gives the workers' ids.
fn soak(
    name: &str,
    (pool, watched): (Pool, u32),
    kills_agents: bool,
    progress: &Sender<()>,
    table: &mut Table,
) -> Result<BTreeSet<u32>> {
    let (marks, start) = (tempfile::tempdir()?, Instant::now());
    let (mut right, mut samples, mut workers) = (0, Vec::new(), BTreeSet::new());
    let input = |number: u64| Vec::from_iter(number..number + number % 40);
    for stage in 0..STAGES as u64 {
        let numbers = stage * TASKS..(stage + 1) * TASKS;
        let results = pool.map(numbers.clone(), |number| {
            let mark = (number % KILL_EVERY == 1).then(|| marks.path().join(number.to_string()));
            let mark = mark.map(|it| it.display().to_string()).unwrap_or_default();
            let kills_agent = kills_agents && number % TASKS == KILL_EVERY + 1;
            scale_or_kill::remote(&pool, input(number), number, mark, kills_agent).repeatable()
        });
        for (number, result) in numbers.zip(results) {
            let (values, worker) = result?;
            right += usize::from(values == times(&input(number), number));
            workers.insert(worker);
        }
        // The pool replaces its last losses in a moment.
        std::thread::sleep(Duration::from_millis(500));
        samples.push(usage(watched)?);
        progress.send(())?;
    }
    let (kills, all) = (std::fs::read_dir(&marks)?.count(), STAGES * TASKS as usize);
    let what = format!("{name}: right results, in {:.0?}", start.elapsed());
    table.count(&what, right, all..=all);
    let planned = all / KILL_EVERY as usize;
    table.count("its kills", kills, planned..=planned);
    let [first, last] = [1, STAGES - 1].map(|stage| samples[stage]);
    table.memory(
        "its memory at the end, beside that at a fifth",
        last.0,
        first.0,
        ALLOWED_MIB,
    );
    table.count(
        "its descriptors at the end",
        last.1 as usize,
        0..=first.1 as usize,
    );
    pool.close()?;
    Ok(workers)
}
