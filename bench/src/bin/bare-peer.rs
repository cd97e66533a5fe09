//! The bare transports, for `bench/peers/run`: `bare-peer [VARIANT] WORKLOAD`.

use std::process::Command;
use std::time::Instant;

use harness::{Job, cores, ends, process, time};
use ninf_bench::bare::{self, Bare};

const VARIANTS: [&str; 9] = [
    "unix",
    "unix-spin",
    "shm",
    "shm-spin",
    "tcp",
    "tcp-spin",
    "tls",
    "tls-spin",
    "exec",
];
const WORKLOADS: &str = "empty one_core threads_N busy in_NMiB pipelined start_N";

fn main() {
    bare::serve_if_asked();
    let job = Job::from_args(&VARIANTS, WORKLOADS);
    let (name, number) = job.parts();
    let count = match name {
        "start" if job.peer == "exec" => return empty_processes(&job, number),
        "start" => return job.start(),
        "threads" | "first" => number,
        "pipelined" => 2,
        _ => 1,
    };
    if name == "one_core" {
        cores::use_one();
    }
    let mut links = Bare::start(&job.peer, count, process::server);
    links.iter_mut().for_each(Bare::empty);
    let link = &mut links[0];
    match name {
        "empty" => job.latency(time::median(|| link.empty())),
        "one_core" => job.latency(time::mean(|| link.empty())),
        "busy" => job.latency(cores::all_busy(|| link.empty())),
        "threads" => job.latency(cores::thread_each(&mut links, Bare::empty)),
        "in" => {
            let mut a = job.array();
            job.bandwidth(time::median(|| {
                a[0] += 1.0;
                assert_eq!(link.put(&a), ends(&a));
            }));
        }
        "pipelined" => job.pipelined(|| Bare::batch(&mut links)),
        "first" => println!("{}", harness::ANSWERED),
        _ => job.unknown(),
    }
}

fn empty_processes(job: &Job, count: usize) {
    let program = std::env::current_exe().unwrap().with_file_name("empty");
    let seconds = time::median_of(|| {
        let start = Instant::now();
        let children: Vec<_> = (0..count).map(|_| Command::new(&program).spawn()).collect();
        for child in children {
            assert!(child.unwrap().wait().unwrap().success());
        }
        start.elapsed().as_secs_f64()
    });
    job.emit(&job.workload, seconds * 1e3, "ms");
}
