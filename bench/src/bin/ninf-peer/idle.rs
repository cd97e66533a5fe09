//! What a worker costs while it has nothing to do.

use std::thread::sleep;
use std::time::Duration;

use harness::{Job, process};
use ninf_runtime::Handle;

use crate::{calls, peer};

/// Long enough for two heartbeats.
const IDLE: Duration = Duration::from_secs(10);

pub fn run(job: &Job, fresh: &Handle, used: &Handle) {
    let pids = [fresh, used].map(|handle| peer::pid::remote(handle).call().unwrap() as u32);
    let a = harness::array(64 << 20);
    for length in [a.len(), a.len() / 64].repeat(3) {
        calls::assert_arrives_whole(used, &a[..length]);
    }
    let before = process::cpu_time(pids[0]);
    sleep(IDLE);
    let microseconds = (process::cpu_time(pids[0]) - before).as_secs_f64() * 1e6;
    job.emit("idle_cpu", microseconds / IDLE.as_secs_f64(), "µs/s");
    job.emit("idle_fresh", process::resident_mib(pids[0]), "MiB");
    job.emit("idle_used", process::resident_mib(pids[1]), "MiB");
}
