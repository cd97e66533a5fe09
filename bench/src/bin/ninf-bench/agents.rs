//! What an agent costs: a client's start, a map's rate, and its own memory and processor time.

use std::process::Command;
use std::time::{Duration, Instant};

use harness::process;
use harness::time::quartiles;
use ninf_runtime::agent::{Named, Run};
use ninf_runtime::{Client, Pool, PoolOptions, Site, ninf_remote};

use crate::Result;
use crate::table::{Table, Target};

/// With this variable the program is the client whose start is timed.
const CLIENT_OF: &str = "BENCH_CLIENT_OF";
const ROUNDS: usize = 5;
const IDLE: Duration = Duration::from_secs(20);

#[ninf_remote]
fn compute(micros: u64, x: u64) -> u64 {
    let start = (micros > 0).then(Instant::now);
    while start.is_some_and(|it| it.elapsed() < Duration::from_micros(micros)) {}
    x + 1
}

#[ninf_remote]
fn rest(seconds: u64) {
    std::thread::sleep(Duration::from_secs(seconds));
}

/// Prints one call's result and ends the process, if it was started for that.
pub fn call_if_asked(client: &Client) -> Result {
    if let Ok(url) = std::env::var(CLIENT_OF) {
        let pool = client.site(&url)?.pool(1)?;
        println!("{}", compute::remote(&pool, 0, 1).call()?);
        pool.close()?;
        std::process::exit(0);
    }
    Ok(())
}

pub fn run(client: &Client, table: &mut Table) -> Result {
    let site = client.site("local")?;
    let agent = Named::start(&site, &format!("bench-{}", std::process::id()), 2, IDLE * 3)?;
    let measured = shared(client, &site, &agent, table);
    agent.remove()?;
    measured.and_then(|()| detached(&site, table))
}

fn shared(client: &Client, site: &Site, agent: &Named, table: &mut Table) -> Result {
    let first_result = |_| -> Result<f64> {
        let (start, mut line) = (Instant::now(), String::new());
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command
            .env(CLIENT_OF, agent.url())
            .stdout(std::process::Stdio::piped())
            .spawn()?;
        let output = child.stdout.take().ok_or("the client has no output")?;
        std::io::BufRead::read_line(&mut std::io::BufReader::new(output), &mut line)?;
        let time = start.elapsed().as_secs_f64() * 1e3;
        assert!(child.wait()?.success() && line == "2\n");
        Ok(time)
    };
    let [_, median, _] = quartiles((0..31).map(first_result).collect::<Result<_>>()?);
    let work = "a new client's first result from a warm agent";
    table.row(
        [work, &format!("{median:.1} ms"), "", "", "≤ 20 ms"],
        median <= 20.0,
    );

    // A direct pool sends trivial tasks in batches, and an agent one by one.
    let (direct, through) = (site.pool(2)?, client.site(&agent.url())?.pool(2)?);
    for (micros, tasks) in [(0, 20_000), (100, 5_000), (1000, 500)] {
        let round = |_| {
            Ok((
                time_map(&through, micros, tasks)?,
                time_map(&direct, micros, tasks)?,
            ))
        };
        let rounds = (0..=ROUNDS)
            .map(round)
            .skip(1)
            .collect::<Result<Vec<_>>>()?;
        let work = format!("a map of {micros} µs tasks on a named agent, beside a direct pool");
        table.report(&work, Target::Time(2.0), &rounds);
    }
    drop((direct, through));
    idle("a named agent", agent.status()?.pid, table);
    Ok(())
}

/// The time of one task.
fn time_map(pool: &Pool, micros: u64, tasks: u64) -> Result<f64> {
    let start = Instant::now();
    for (x, result) in
        (1..).zip(pool.map(0..tasks, |x| compute::remote(pool, micros, x).repeatable()))
    {
        assert_eq!(result?, x);
    }
    Ok(start.elapsed().as_secs_f64() / tasks as f64)
}

fn detached(site: &Site, table: &mut Table) -> Result {
    let unstarted = site.pool_with(PoolOptions::new(2).least(0))?;
    let sweep = |tasks: u64| -> Result<(f64, f64)> {
        let handover = unstarted
            .map(0..tasks, |x| compute::remote(&unstarted, 0, x).repeatable())
            .hand_over()?;
        let (start, run) = (Instant::now(), handover.finish()?);
        let peak = watch(&run)?;
        let time = start.elapsed().as_secs_f64() / tasks as f64;
        for (x, result) in (1..).zip(run.results()?.values::<u64>()) {
            assert_eq!(result?, x);
        }
        run.remove()?;
        Ok((time, peak))
    };
    let (mut rounds, mut peaks) = (Vec::new(), (sweep(100_000)?.1, 0.0f64));
    for _ in 0..ROUNDS {
        let (time, peak) = sweep(1_000_000)?;
        rounds.push((time, time_map(&site.pool(2)?, 0, 1_000_000)?));
        peaks.1 = peaks.1.max(peak);
    }
    table.report(
        "a detached map of 0 µs tasks, beside a direct pool",
        Target::Time(2.0),
        &rounds,
    );
    let [small, large] = [peaks.0, peaks.1].map(|it| format!("{it:.1} MiB"));
    let (work, ratio) = (
        "the agent's memory in a million tasks, beside 100,000",
        peaks.1 / peaks.0,
    );
    table.row(
        [work, &large, &small, &format!("{ratio:.2}"), "≤ 1.2"],
        ratio <= 1.2,
    );

    let run = rest::remote(&unstarted, 600).detach()?;
    idle("a run's agent", run.status()?.pid, table);
    run.cancel()?;
    Ok(run.remove()?)
}

/// Waits for the run's agent to end, and gives the peak of its memory.
fn watch(run: &Run) -> Result<f64> {
    let (pid, mut peak) = (run.status()?.pid, 0.0);
    let read = || {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status
            .split_once("VmHWM:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    while let Some(kib) = read() {
        peak = kib / 1024.0;
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(peak)
}

fn idle(whose: &str, pid: u32, table: &mut Table) {
    // An agent reports often in its first seconds.
    std::thread::sleep(Duration::from_secs(3));
    let before = process::cpu_time(pid);
    std::thread::sleep(IDLE);
    let share = 100.0 * (process::cpu_time(pid) - before).div_duration_f64(IDLE);
    let work = format!("the processor time of {whose} that waits");
    table.row(
        [&work, &format!("{share:.3}% of a core"), "", "", "< 0.1%"],
        share < 0.1,
    );
}
