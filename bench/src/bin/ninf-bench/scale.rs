//! Costs that must not grow with the number of workers, sessions or tasks.

use std::time::{Duration, Instant};

use harness::{process, time};
use ninf_bench::tasks::{self, successor};
use ninf_runtime::{Client, Handle, Site, grpc, ninf_remote, wait_all, wait_any};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::table::{Table, Target};
use crate::{Result, bench};

const ROUNDS: usize = 5;
/// No further round of a row starts after this long.
const ENOUGH: Duration = Duration::from_secs(6);
/// A drain that lasts longer is judged by the sessions that it has retired so far.
const LONGEST_DRAIN: Duration = Duration::from_secs(4);

#[ninf_remote]
fn sleep(microseconds: u64) {
    std::thread::sleep(Duration::from_micros(microseconds));
}

pub fn run(client: &Client, table: &mut Table) -> Result {
    // A thousand workers need more descriptors than the usual soft limit allows.
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    let site = client.site("local")?;
    let ([few_trivial, few_sleeping], [trivial, sleeping]) = (maps(&site, 10)?, maps(&site, 1000)?);
    for (kind, many, few) in [
        ("trivial", trivial, few_trivial),
        ("sleeping", sleeping, few_sleeping),
    ] {
        let work = format!("client's time per {kind} task with 1,000 workers, beside 10");
        let pairs: Vec<_> = many.into_iter().zip(few).collect();
        table.report(&work, Target::Time(1.5), &pairs);
    }

    let mut report_drain = |name: &str, drain: &dyn Fn(usize) -> Result<f64>| -> Result {
        drain(1000)?;
        let pairs = rounds(|| Ok((drain(500_000)?, drain(50_000)?)))?;
        let work = format!("a session of 500,000 that `{name}` drains, beside one of 50,000");
        table.report(&work, Target::Time(1.5), &pairs);
        Ok(())
    };
    let handles = site.handles(2)?;
    report_drain("wait_any", &|count| drain_sessions(&handles, count))?;
    drop(handles);
    grpc::grpc_initialize(None)?;
    let handles = grpc::grpc_function_handle_array_init(2, "local", "bench/empty")?;
    report_drain("grpc_wait_any", &|count| drain_grpc(&handles, count))?;
    grpc::grpc_finalize()?;

    let pool = tasks::warm_pool(&site, tasks::fan_in);
    let per_task = |count| tasks::time_per_task(&pool, tasks::fan_in, count);
    let pairs = rounds(|| Ok((per_task(1_000_000), per_task(10_000))))?;
    let work = "a task in a fan-in of a million, beside one of 10,000";
    table.report(work, Target::Time(1.2), &pairs);
    Ok(())
}

fn rounds<T>(mut round: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let start = Instant::now();
    let due = (0..ROUNDS).take_while(|_| start.elapsed() < ENOUGH);
    due.map(|_| round()).collect()
}

/// The processor time of all the client's threads per task, in rounds of trivial tasks and in
/// rounds of tasks that sleep. Those sleep so long that a pool of any size ends 5,000 a second.
fn maps(site: &Site, workers: usize) -> Result<[Vec<f64>; 2]> {
    let pool = tasks::ready(site.pool(workers)?, workers);
    let per_task = |count: u64, map: &dyn Fn(u64)| {
        map(count);
        rounds(|| {
            let before = process::cpu_time(std::process::id());
            map(count);
            Ok((process::cpu_time(std::process::id()) - before).as_secs_f64() / count as f64)
        })
    };
    let trivial = |count| {
        let results = pool.map(0..count, |x| successor::remote(&pool, x));
        assert!(results.map(|it| it.unwrap()).eq(1..=count));
    };
    let sleeping = |count| {
        let results = pool.map(0..count, |_| sleep::remote(&pool, 200 * workers as u64));
        results.for_each(|it| it.unwrap());
    };
    Ok([per_task(200_000, &trivial)?, per_task(5000, &sleeping)?])
}

fn drain_sessions(handles: &[Handle], count: usize) -> Result<f64> {
    let (mut sessions, start) = (Vec::new(), Instant::now());
    for handle in handles.iter().cycle().take(count) {
        sessions.push(bench::empty::remote(handle).submit()?);
    }
    let seconds = time::per_step(start, count, LONGEST_DRAIN, || {
        let at = wait_any(&sessions).unwrap();
        sessions.swap_remove(at).wait().unwrap();
    });
    wait_all(sessions).into_iter().try_for_each(|it| it)?;
    Ok(seconds)
}

fn drain_grpc(handles: &[grpc::FunctionHandle], count: usize) -> Result<f64> {
    let start = Instant::now();
    for &handle in handles.iter().cycle().take(count) {
        grpc::grpc_call_async(handle, Vec::new())?;
    }
    let seconds = time::per_step(start, count, LONGEST_DRAIN, || {
        assert!(grpc::grpc_wait_any().unwrap().is_some());
    });
    grpc::grpc_wait_all()?;
    Ok(seconds)
}
