//! What changes with the number of workers.

use harness::{Job, time};
use ninf_runtime::Handle;

use crate::{empty, peer};

pub fn run(job: &Job, handles: &[Handle]) {
    let count = handles.len();
    let seconds = time::mean(|| handles.iter().for_each(empty)) / count as f64;
    job.emit(&format!("call_{count}"), seconds * 1e6, "µs");

    let submit = |worker: usize| peer::empty::remote(&handles[worker]).submit().unwrap();
    let mut owners: Vec<_> = (0..count).collect();
    let mut sessions: Vec<_> = (0..count).map(submit).collect();
    let seconds = time::mean(|| {
        let at = ninf_runtime::wait_any(&sessions).unwrap();
        sessions.swap_remove(at).wait().unwrap();
        let worker = owners.swap_remove(at);
        sessions.push(submit(worker));
        owners.push(worker);
    });
    job.emit(&format!("wait_any_{count}"), seconds * 1e6, "µs");

    let threads = std::fs::read_dir("/proc/self/task").unwrap().count();
    job.emit(
        &format!("client_threads_{count}"),
        threads as f64,
        "threads",
    );
    for session in sessions {
        session.wait().unwrap();
    }
}
