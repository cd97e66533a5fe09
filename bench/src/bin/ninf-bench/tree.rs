//! Pools with agents: 4,000 real workers on the testbed, and 100,000 in a simulation.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use harness::process;
use ninf_bench::simulation::{self, Costs, DAY, Plan};
use ninf_bench::tasks::{self, successor};
use ninf_runtime::{Client, PoolOptions, ninf_remote};
use rustix::process::{Pid, Signal, kill_process};

use crate::Result;
use crate::table::Table;

/// The testbed's hosts, which are in three network namespaces.
const HOSTS: [&str; 8] = [
    "plain",
    "walled",
    "inner",
    "gateway",
    "front2",
    "front3",
    "fickle",
    "lab.example.org",
];
const WORKERS: usize = 4000;
const TASKS: u64 = 60_000;
const KILLED: usize = 100;
const MOST_DESCRIPTORS: usize = 100;

fn mix(x: u64) -> u64 {
    (0..100).fold(x, |x, _| {
        x.rotate_left(5).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1
    })
}

/// Gives its result, its process, and the agent above its invoke server.
#[ninf_remote]
fn slow_mix(milliseconds: u64, x: u64) -> (u64, u32, u32) {
    std::thread::sleep(Duration::from_millis(milliseconds));
    let agent = process::parent_of(std::os::unix::process::parent_id());
    (mix(x), std::process::id(), agent.unwrap_or_default())
}

pub fn real(client: &Client, table: &mut Table) -> Result {
    let testbed = std::env::var_os("TESTBED_SSH_DIR");
    let config = Path::new(&testbed.ok_or("run the suite `tree` under tests/testbed/run")?)
        .join("tree.toml");
    let line = |(at, host)| format!("sites.s{at}.url = 'ssh://{host}'\n");
    std::fs::write(
        &config,
        String::from_iter(HOSTS.iter().enumerate().map(line)),
    )?;
    let (client, start) = (client.with_config(config), Instant::now());
    let mut options = PoolOptions::new(WORKERS);
    for at in 1..HOSTS.len() {
        options = options.also(&client.site(&format!("s{at}"))?);
    }
    let pool = tasks::ready(client.site("s0")?.pool_with(options)?, WORKERS);
    let started = start.elapsed().as_secs_f64();

    let (mut workers, mut agents) = (BTreeSet::new(), BTreeSet::new());
    let (mut right, mut descriptors, mut before_kill) = (0, 0, (0, 0));
    for (x, result) in
        (0..).zip(pool.map(0..TASKS, |x| slow_mix::remote(&pool, 2000, x).repeatable()))
    {
        let (result, worker, agent) = result?;
        right += usize::from(result == mix(x));
        workers.insert(worker);
        agents.insert(agent);
        if x % 100 == 0 {
            descriptors = descriptors.max(std::fs::read_dir("/proc/self/fd")?.count());
        }
        if x == TASKS / 4 {
            before_kill = (workers.len(), agents.len());
            workers
                .iter()
                .step_by(WORKERS / KILLED)
                .take(KILLED)
                .try_for_each(|it| kill(*it))?;
        } else if x == TASKS / 2 {
            kill(agent)?;
        }
    }
    let (seconds, lost) = (
        start.elapsed().as_secs_f64() - started,
        pool.sites().iter().map(|it| it.lost).sum::<u64>(),
    );
    pool.close()?;
    drop((pool, client));
    let left = workers
        .iter()
        .chain(&agents)
        .filter(|it| process::parent_of(**it).is_some())
        .count();
    let all_lost = KILLED + WORKERS / HOSTS.len();
    for (what, count, least, most) in [
        (
            format!("workers that ran tasks, started in {started:.0} s"),
            before_kill.0,
            WORKERS,
            WORKERS,
        ),
        (
            "their agents".to_owned(),
            before_kill.1,
            HOSTS.len(),
            HOSTS.len(),
        ),
        (
            "workers lost, with one agent".to_owned(),
            lost as usize,
            all_lost,
            WORKERS,
        ),
        (
            format!("right results, in {seconds:.0} s"),
            right,
            TASKS as usize,
            TASKS as usize,
        ),
        (
            "the client's descriptors".to_owned(),
            descriptors,
            0,
            MOST_DESCRIPTORS - 1,
        ),
        (
            format!("processes left, of {}", workers.len() + agents.len()),
            left,
            0,
            0,
        ),
    ] {
        table.count(&what, count, least..=most);
    }
    Ok(())
}

fn kill(pid: u32) -> Result {
    Ok(kill_process(
        Pid::from_raw(pid as i32).ok_or("there is no process 0")?,
        Signal::KILL,
    )?)
}

/// The processor time per task, of the client and of the agents.
fn cost(agents: &BTreeSet<u32>, tasks: u64, map: impl Fn()) -> [f64; 2] {
    let times = || {
        let agents = agents.iter().map(|it| process::cpu_time(*it));
        [process::cpu_time(std::process::id()), agents.sum()]
    };
    map();
    let before = times();
    map();
    let after = times();
    [0, 1].map(|at| (after[at] - before[at]).as_secs_f64() / tasks as f64)
}

/// The costs of the client and of an agent. Sleeping tasks end one by one, and trivial ones in heaps.
fn measure(client: &Client) -> Result<[Costs; 2]> {
    let config = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &config,
        "sites.tree = { url = 'local', workers_per_agent = 50, shared_memory = false }",
    )?;
    let pool = tasks::ready(
        client.with_config(config.path()).site("tree")?.pool(100)?,
        100,
    );
    let slow = |count| pool.map(0..count, |x| slow_mix::remote(&pool, 50, x).repeatable());
    let agents = slow(200).map(|it| Ok(it?.2)).collect::<Result<_>>()?;
    let per_exchange = cost(&agents, 4000, || assert!(slow(4000).all(|it| it.is_ok())));
    let per_task = cost(&agents, 300_000, || {
        let results = pool.map(0..300_000, |x| successor::remote(&pool, x).repeatable());
        assert!(results.map(|it| it.unwrap()).eq(1..=300_000));
    });
    Ok([0, 1].map(|at| Costs {
        exchange: per_exchange[at],
        task: per_task[at],
    }))
}

pub fn simulated(client: &Client, table: &mut Table) -> Result {
    let plan = Plan {
        workers: 4000,
        sites: 8,
        workers_per_agent: 1024,
        task: 3600.0,
        spread: 0.5,
        round_trip: 0.05,
        client: Costs::default(),
        agent: Costs::default(),
        queue: 600.0,
        walltime: Some(DAY),
        faults: Some(DAY / 2.0),
        upkeep: 300.0,
        span: (0.0, 70.0 * DAY),
    };
    // This comes first, since memory that has been freed would hide a leak.
    let mut memory = Vec::new();
    let long = simulation::run(plan, 1, |_| {
        memory.push(process::resident_mib(std::process::id()))
    });
    let [sites, queues, workers] = long.faults;
    let what = format!(
        "simulated faults in 70 days: {sites} of sites, {queues} of queues, {workers} of workers"
    );
    table.count(&what, (sites + queues + workers) as usize, 101..=usize::MAX);
    let what = format!(
        "tasks lost, of {} in {} runs, at {:.1}% busy",
        long.tasks,
        long.runs,
        100.0 * long.busy
    );
    table.count(&what, (long.tasks - long.right) as usize, 0..=0);
    table.memory(
        "memory on day 70, beside day 14",
        memory[69],
        memory[13],
        2.0,
    );

    let [client, agent] = measure(client)?;
    for (whose, Costs { exchange, task }) in [("the client", client), ("an agent", agent)] {
        let [exchange, task] = [exchange, task].map(|it| format!("{:.1} µs", it * 1e6));
        let what = format!("measured for {whose}: an exchange, and a task in it");
        table.row([&what, &exchange, &task, "", ""], true);
    }
    for (spread, tasks) in [(0.1, "0.9 to 1.1 s"), (0.0, "exactly 1 s")] {
        let plan = Plan {
            workers: 100_000,
            sites: 10,
            task: 1.0,
            spread,
            client,
            agent,
            queue: 5.0,
            walltime: None,
            faults: None,
            upkeep: 0.1,
            span: (10.0, 30.0),
            ..plan
        };
        let wide = simulation::run(plan, 1, drop);
        let what = format!(
            "100,000 simulated workers with tasks of {tasks}: their busy time, and the client's"
        );
        let [busy, load] = [wide.busy, wide.client_load].map(|it| format!("{:.1}%", 100.0 * it));
        table.row(
            [&what, &busy, &load, "", "> 95%"],
            wide.busy > 0.95 && wide.right == wide.tasks,
        );
    }
    Ok(())
}
