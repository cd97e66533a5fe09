//! How the schedulers other than Slurm tell of jobs that stick or are cut off.

use std::process::Command;

use support::*;

use crate::common::{Bed, cannot_start, cut_off, worker};
use crate::routines::variable;
use crate::systems::{DRMAA, GRID_ENGINE, HTCONDOR, OPENPBS as PBS, System};

fn sticks(system: &System, line: &str, words: &[&str]) {
    let bed = Bed::new();
    cannot_start(&bed.site(system, line), words);
    bed.all_leave(system, 1);
}

fn is_rejected(system: &System, line: &str, words: &[&str]) {
    cannot_start(&Bed::new().site(system, line), words);
}

fn runs_out_of_time(system: &System, words: &[&str]) {
    let bed = Bed::new();
    let handle = worker(&bed.site(system, "walltime = '6s'"));
    says(&cut_off(&handle, |_| {}), words);
    bed.all_leave(system, 1);
}

fn is_cancelled(system: &System, command: &str, words: &[&str]) {
    let bed = Bed::new();
    let handle = worker(&bed.site(system, "status_interval = '30s'"));
    let job = bed.job();
    let cancel = |_| drop(succeed(Command::new(command).arg(&job)));
    says(&cut_off(&handle, cancel), words);
    bed.all_leave(system, 1);
}

fn gets_its_resources(system: &System) {
    let bed = Bed::new();
    let lines = "cpus = 2\nmemory = '2G'\nworkers_per_job = 2\nwalltime = '5m'\naccount = 'lab'";
    let handles = bed.site(system, lines).handles(3).unwrap();
    for handle in &handles {
        let threads = variable::remote(handle, "OMP_NUM_THREADS").call();
        assert_eq!(threads.unwrap().unwrap(), "2");
    }
    bed.job();
    drop(handles);
    bed.all_leave(system, 1);
}

fn gets_all_its_workers(system: &System, lines: &str) {
    let bed = Bed::new();
    let handles = bed.site(system, lines).handles(3).unwrap();
    let index = |handle| {
        variable::remote(handle, "NINF_WORKER_INDEX")
            .call()
            .unwrap()
    };
    let mut indices = Vec::from_iter(handles.iter().filter_map(index));
    indices.sort();
    assert_eq!(indices, ["0", "1", "2"]);
}

fn takes_separate_jobs(system: &System, lines: &str) {
    let lines = format!("max_array_size = 1\n{lines}");
    let script = Bed::new().site(system, &lines).job_script(3).unwrap();
    assert!(!script.contains("#PBS -J"), "{script}");
    gets_all_its_workers(system, &lines);
}

macro_rules! cases {
    ($module:ident, $system:ident, $needs:literal: $($name:ident: $body:expr;)*) => {
        mod $module {
            use super::*;
            $(#[test]
            #[ignore = $needs]
            fn $name() {
                crate::scenarios::run(|_, _| $body, &$system);
            })*
        }
    };
}

const CANCELLED: &[&str] = &["cancelled from outside"];
const NO_OUTPUT: &str = "directives = ['-o /no/such/log']";
const HOLD: &str = "directives = ['-h']";

cases! { sge, GRID_ENGINE, "needs Grid Engine":
    held: sticks(&GRID_ENGINE, HOLD, &["held", "hqw"]);
    error_state: sticks(&GRID_ENGINE, NO_OUTPUT, &["Eqw", "/no/such/log"]);
    impossible: is_rejected(&GRID_ENGINE, "cpus = 64", &["no suitable queues"]);
    cancelled: is_cancelled(&GRID_ENGINE, "/usr/bin/qdel", CANCELLED);
    resources: gets_its_resources(&GRID_ENGINE);
}

cases! { drmaa, DRMAA, "needs Grid Engine":
    held: sticks(&DRMAA, HOLD, &["held"]);
    error_state: sticks(&DRMAA, "directives = ['-j n -e /no/such/log -S /no/shell -shell y']", &["unable to start"]);
    rejected: is_rejected(&DRMAA, "directives = ['-q nowhere']", &["unknown queue"]);
    cancelled: is_cancelled(&DRMAA, "/usr/bin/qdel", &["cancelled"]);
}

cases! { condor, HTCONDOR, "needs HTCondor":
    held: sticks(&HTCONDOR, "directives = ['hold = true']", &["submitted on hold"]);
    error_state: sticks(&HTCONDOR, "directives = ['output = /no/such/log']", &["/no/such/log"]);
    impossible: is_rejected(&HTCONDOR, "cpus = 64", &["at most 32 CPUs"]);
    time_limit: runs_out_of_time(&HTCONDOR, &["time limit"]);
    cancelled: is_cancelled(&HTCONDOR, "condor_rm", CANCELLED);
    resources: gets_its_resources(&HTCONDOR);
    few_idle: gets_all_its_workers(&HTCONDOR, "directives = ['max_idle = 1']");
}

cases! { pbs, PBS, "needs the stand-in for PBS":
    held: sticks(&PBS, HOLD, &["held"]);
    rejected: is_rejected(&PBS, "queue = 'nowhere'", &["Unknown queue"]);
    impossible: is_rejected(&PBS, "cpus = 64", &["resource"]);
    time_limit: runs_out_of_time(&PBS, &["time limit"]);
    cancelled: is_cancelled(&PBS, "qdel", CANCELLED);
    resources: gets_its_resources(&PBS);
    without_select_or_arrays: takes_separate_jobs(&PBS, "memory = '1G'\ndirectives = ['-l ncpus=2']");
}
