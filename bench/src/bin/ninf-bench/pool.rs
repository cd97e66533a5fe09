//! A pool's rate, memory, use of its workers and choice among them.

use std::time::{Duration, Instant};

use harness::process;
use ninf_bench::tasks::{ready, successor};
use ninf_runtime::{Client, Pool, PoolOptions, RoundRobin, Site, ninf_remote};

use crate::Result;
use crate::table::{Table, Target};

const ROUNDS: usize = 5;
/// How many times longer than the fastest each worker takes.
const SLOWNESS: [u32; 4] = [1, 2, 4, 4];

#[ninf_remote]
fn compute_for_a_millisecond() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(1) {}
}

/// It sleeps, so that four workers need not have four cores.
#[ninf_remote]
#[calc_order(micros)]
fn take(micros: u32) {
    let slowness = std::env::var("SLOWNESS").map_or(1, |it| it.parse().unwrap());
    std::thread::sleep(Duration::from_micros(u64::from(micros * slowness)));
}

pub fn run(client: &Client, table: &mut Table) -> Result {
    let site = client.site("local")?;
    let pool = ready(site.pool(2)?, 2);
    trivial(&pool, table)?;
    let tasks = 2000;
    let busy = |_| {
        let results = pool.map(0..tasks, |_| compute_for_a_millisecond::remote(&pool));
        (seconds(results), f64::from(tasks) / 2.0 * 1e-3)
    };
    let rounds: Vec<_> = (0..ROUNDS).map(busy).collect();
    let work = "1 ms tasks on two workers, beside no idle time";
    table.report(work, Target::Time(1.05), &rounds);
    drop(pool);
    unequal(&site, table)
}

fn trivial(pool: &Pool, table: &mut Table) -> Result {
    let sweep = |tasks: u64| -> Result<(f64, f64)> {
        let (start, mut peak) = (Instant::now(), 0.0f64);
        for (x, result) in (1..).zip(pool.map(0..tasks, |x| successor::remote(pool, x))) {
            assert_eq!(result?, x);
            if x % 100_000 == 0 {
                peak = peak.max(process::resident_mib(std::process::id()));
            }
        }
        Ok((tasks as f64 / start.elapsed().as_secs_f64(), peak))
    };
    let ((_, small), (rate, large)) = (sweep(1_000_000)?, sweep(10_000_000)?);
    let shown = format!("{rate:.0} a second");
    let cells = ["trivial tasks on two workers", &shown, "", "", "≥ 300000"];
    table.row(cells, rate >= 300_000.0);
    let cells = [
        "client's memory in 10 million tasks, beside 1 million",
        &format!("{large:.1} MiB"),
        &format!("{small:.1} MiB"),
        &format!("{:.2}", large / small),
        "≤ 1.2",
    ];
    table.row(cells, large <= 1.2 * small);
    Ok(())
}

/// Tasks of 1 to 32 ms, each time on a new pool that has no forecasts yet.
fn unequal(site: &Site, table: &mut Table) -> Result {
    let sites = SLOWNESS.map(|it| site.with_env("SLOWNESS", it.to_string()));
    let speed: f64 = SLOWNESS.iter().map(|&it| 1.0 / f64::from(it)).sum();
    let (mut to_ideal, mut to_turns) = (Vec::new(), Vec::new());
    for seed in 0..ROUNDS as u64 {
        let mut random = fastrand::Rng::with_seed(seed);
        let size = |_| (1000.0 * 32f64.powf(random.f64())) as u32;
        let sizes: Vec<_> = (0..200).map(size).collect();
        let time = |options: PoolOptions| -> Result<f64> {
            let options = sites[1..].iter().fold(options, PoolOptions::also);
            let pool = ready(sites[0].pool_with(options)?, sites.len());
            Ok(seconds(pool.map(&sizes, |&it| take::remote(&pool, it))))
        };
        let size = || PoolOptions::new(sites.len());
        let ours = time(size())?;
        to_ideal.push((ours, f64::from(sizes.iter().sum::<u32>()) * 1e-6 / speed));
        to_turns.push((ours, time(size().scheduler(RoundRobin::default()))?));
    }
    let work = "mixed tasks on unequal workers, beside";
    table.report(&format!("{work} the ideal"), Target::Time(1.1), &to_ideal);
    table.report(&format!("{work} round-robin"), Target::Time(1.0), &to_turns);
    Ok(())
}

fn seconds(results: impl Iterator<Item = ninf_runtime::Result<()>>) -> f64 {
    let start = Instant::now();
    results.for_each(|result| result.unwrap());
    start.elapsed().as_secs_f64()
}
