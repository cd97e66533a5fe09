//! How often the scheduler is asked. A script on the `PATH` of a second run of the test notes each
//! query, and passes it on to the real command.

use std::fs;
use std::time::Instant;

use ninf_runtime::Handle;
use support::*;

use crate::common::{Bed, passes_under, worker};
use crate::systems::SLURM;

/// Runs the test again, with `lines` before every command that asks Slurm for a status.
fn intercept(bed: &Bed, lines: &str) {
    for name in ["squeue", "sacct", "scontrol"] {
        let note = format!("echo {name} >>{}", bed.at("queries"));
        bed.script(
            name,
            &format!("{note}\n{lines}\nexec /usr/bin/{name} \"$@\""),
        );
    }
    let path = format!("PATH={}", path_with(bed.root()));
    passes_under(bed, &["env", &path]);
}

fn queries(folder: &Folder) -> usize {
    let log = fs::read_to_string(folder.path("queries"));
    log.unwrap_or_default().lines().count()
}

fn all_know_why(handles: &[Handle]) {
    let knows = |handle: &Handle| {
        handle
            .pending_reason()
            .is_some_and(|why| why.contains("BeginTime"))
    };
    eventually(|| handles.iter().all(knows));
}

#[test]
#[ignore = "needs Slurm"]
fn two_hundred_pending_workers_cost_no_more_queries_than_one() {
    let bed = Bed::new();
    let Some(folder) = Folder::outer() else {
        return intercept(&bed, "");
    };
    let cost = |workers| {
        let before = queries(&folder);
        let site = bed.site(&SLURM, &format!("{}\nstatus_interval = '30s'", SLURM.waits));
        all_know_why(&site.handles(workers).unwrap());
        drop(site);
        queries(&folder) - before
    };
    let (one, many) = (cost(1), cost(200));
    assert!(
        0 < many && many <= one,
        "{many} queries for 200, and {one} for 1"
    );
    bed.all_leave(&SLURM, 2);
}

#[test]
#[ignore = "needs Slurm"]
fn twenty_jobs_share_one_query_an_interval() {
    let bed = Bed::new();
    let Some(folder) = Folder::outer() else {
        return intercept(&bed, "");
    };
    let site = bed.site(&SLURM, &format!("{}\nstatus_interval = '1s'", SLURM.waits));
    let start = Instant::now();
    let handles: Vec<_> = (0..20).flat_map(|_| site.handles(10).unwrap()).collect();
    all_know_why(&handles);
    eventually(|| queries(&folder) >= 3);
    // A slow machine can only lower the rate.
    let (count, seconds) = (queries(&folder), start.elapsed().as_secs() as usize);
    assert!(count <= seconds + 1, "{count} queries in {seconds} s");
    drop(handles);
    bed.all_leave(&SLURM, 20);
}

#[test]
#[ignore = "needs Slurm"]
fn a_failing_status_command_loses_no_job() {
    let bed = Bed::new();
    let Some(folder) = Folder::outer() else {
        let fault = "[ ! -e \"${0%/*}/down\" ] || { echo Socket timed out >&2; exit 1; }";
        return intercept(&bed, fault);
    };
    fs::write(folder.path("down"), "").unwrap();
    let handles = bed.site(&SLURM, SLURM.waits).handles(2).unwrap();
    let running = worker(&bed.site(&SLURM, ""));
    eventually(|| queries(&folder) >= 8);
    fs::remove_file(folder.path("down")).unwrap();
    all_know_why(&handles);
    assert!(running.is_ready());
    drop((handles, running));
    bed.all_leave(&SLURM, 2);
}
