//! Ninf through its Rust API, with default settings: `ninf-peer [VARIANT] WORKLOAD`.

mod calls;
mod idle;
mod many;
mod workers;

use harness::{Job, cores, time};
use ninf_bench::tasks;
use ninf_runtime::Handle;
use workers::Workers;

ninf_runtime::include_idl!("peer");

const VARIANTS: [&str; 3] = ["ninf", "ninf-tcp", "ninf-tls"];
const WORKLOADS: &str = "empty method callback one_core threads_N busy in_NMiB pipelined tasks \
                         map map_once naps chain_N fan_in_N start_N workers_N idle";

fn main() {
    let asked = |word| std::env::args().skip(1).any(|arg| arg == word);
    if asked(workers::INVOKE_SERVER) {
        return ninf_invoke::serve("local").unwrap();
    }
    // Before `init`, so that the library's own threads are confined too.
    if asked("one_core") {
        cores::use_one();
    }
    let client = ninf_runtime::init().unwrap();
    let job = Job::from_args(&VARIANTS, WORKLOADS);
    let workers = Workers::new(&client, &job.peer);
    match job.parts() {
        ("empty", _) => {
            let handle = workers.one();
            job.latency(time::median(|| empty(&handle)));
        }
        ("one_core", _) => {
            let handle = workers.one();
            job.latency(time::mean(|| empty(&handle)));
        }
        ("busy", _) => {
            let handle = workers.one();
            job.latency(cores::all_busy(|| empty(&handle)));
        }
        ("threads", count) => {
            job.latency(cores::thread_each(&mut workers.start(count), |handle| {
                empty(handle)
            }));
        }
        ("method", _) => calls::method(&job, &workers),
        ("callback", _) => calls::callback(&job, &workers.one()),
        ("in", _) => calls::array(&job, &workers.one()),
        ("pipelined", _) => calls::pipelined(&job, &workers.start(2)),
        ("tasks", _) => calls::map(&job, &workers, 1000, true),
        ("map", _) => calls::map(&job, &workers, 1_000_000, true),
        ("map_once", _) => calls::map(&job, &workers, 200_000, false),
        ("naps", _) => calls::idle_share(&job, &workers),
        ("chain", _) => calls::graph(&job, &workers, tasks::chain),
        ("fan_in", _) => calls::graph(&job, &workers, tasks::fan_in),
        ("start", _) => job.start(),
        ("first", count) => {
            let _handles = workers.start(count);
            println!("{}", harness::ANSWERED);
        }
        ("workers", count) => many::run(&job, &workers.start(count)),
        ("idle", _) => idle::run(&job, &workers.one(), &workers.one()),
        _ => job.unknown(),
    }
}

fn empty(handle: &Handle) {
    peer::empty::remote(handle).call().unwrap();
}
