//! What a job asks for, and what its workers are given.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use ninf_runtime::{ErrorKind, Handle, Resources, Site};
use support::*;

use crate::common::{Bed, cannot_start, passes_under, worker};
use crate::routines::{directory, variable};
use crate::systems::{GLOBUS, SLURM};

fn get(handle: &Handle, name: &str) -> String {
    variable::remote(handle, name).call().unwrap().expect(name)
}

fn srun(folder: &Folder) -> Site {
    folder.site("here", "url = 'srun'\njob_directory = '$DIR/jobs'")
}

/// How many workers have each value of a variable, in ascending order.
fn shares(handles: &[Handle], name: &str) -> Vec<usize> {
    let mut counts = HashMap::new();
    for handle in handles {
        *counts.entry(get(handle, name)).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_values().collect();
    counts.sort();
    counts
}

#[test]
#[ignore = "needs Slurm"]
fn slurm_gets_the_resources_of_the_file_and_of_the_code() {
    let bed = Bed::new();
    let lines = "queue = 'main'\naccount = 'physics'\nwalltime = '5m'\nmemory = '300M'\ncpus = 1
        directives = ['--comment=from-the-file']\nwork_directory = '$DIR'\nsetup = ['export A=set']";
    let site = bed.site(&SLURM, lines);
    let handle = worker(&site.with_resources(Resources::new().queue("short").cpus(3)));
    let job = succeed(Command::new("scontrol").args(["show", "job", &bed.job()]));
    says(
        &job,
        &[
            "Partition=short",
            "Account=physics",
            "TimeLimit=00:05:00",
            "NumCPUs=3",
        ],
    );
    says(&job, &["Comment=from-the-file", "MinMemory"]);
    let left = handle.time_left().unwrap();
    assert!(
        Duration::from_secs(200) < left && left <= Duration::from_secs(300),
        "{left:?}"
    );
    assert_eq!(handle.pending_reason(), None);
    assert_eq!(get(&handle, "A"), "set");
    assert_eq!(
        bed.path(""),
        std::path::Path::new(&directory::remote(&handle).call().unwrap())
    );
    says(&format!("{handle:?}"), &[&format!("job {}", bed.job())]);
    drop(handle);
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn thread_counts_are_the_workers_share_unless_the_user_sets_them() {
    let bed = Bed::new();
    let lines = "cpus = 2\nworkers_per_job = 2\nenvironment = { MKL_NUM_THREADS = 7 }";
    for handle in bed.site(&SLURM, lines).handles(2).unwrap() {
        let names = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"];
        assert_eq!(names.map(|name| get(&handle, name)), ["2", "2", "7"]);
        assert!(["0", "1"].contains(&&*get(&handle, "NINF_WORKER_INDEX")));
        assert!(std::fs::exists(get(&handle, "NINF_SCRATCH")).unwrap());
    }
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn workers_share_jobs_and_outlive_each_other() {
    let bed = Bed::new();
    let handles = bed.site(&SLURM, "workers_per_job = 3").handles(7).unwrap();
    assert_eq!(shares(&handles, "SLURM_JOB_ID"), [1, 3, 3]);
    for closed in 0..handles.len() {
        handles[closed].close().unwrap();
        let rest = &handles[closed + 1..];
        assert_eq!(
            shares(rest, "SLURM_JOB_ID").iter().sum::<usize>(),
            rest.len()
        );
    }
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_of_whole_nodes_spreads_its_workers() {
    let bed = Bed::new();
    let handles = bed
        .site(&SLURM, "nodes = 2\nworkers_per_job = 4")
        .handles(4)
        .unwrap();
    assert_eq!(shares(&handles, "SLURMD_NODENAME"), [2, 2]);
    drop(handles);
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn srun_uses_the_nodes_of_the_allocation_that_it_is_in() {
    let bed = Bed::new();
    let site = srun(&bed);
    if Folder::outer().is_none() {
        cannot_start(&site, &["allocation"]);
        let salloc = ["salloc", "--nodes=2", "--ntasks-per-node=2"];
        return passes_under(&bed, &salloc);
    }
    let handles = site.handles(4).unwrap();
    assert_eq!(shares(&handles, "SLURMD_NODENAME"), [2, 2]);
    for handle in &handles {
        assert_eq!(
            get(handle, "SLURM_JOB_ID"),
            std::env::var("SLURM_JOB_ID").unwrap()
        );
    }
    // Their cores come free again.
    handles.iter().for_each(|handle| handle.close().unwrap());
    worker(&site);
}

#[test]
#[ignore = "needs Slurm"]
fn separate_steps_share_out_the_allocations_gpus_and_cores() {
    let bed = Bed::new();
    let site = srun(&bed);
    if Folder::outer().is_none() {
        let salloc = ["salloc", "--nodes=1", "--ntasks=8", "--gpus=2"];
        return passes_under(&bed, &salloc);
    }
    let with_gpu = site.with_resources(Resources::new().gpus(1));
    let gpu = |handle: &_| get(handle, "CUDA_VISIBLE_DEVICES");
    let (first, second) = (worker(&with_gpu), worker(&with_gpu));
    assert_eq!([gpu(&first), gpu(&second)], ["0", "1"]);
    second.close().unwrap();
    assert_eq!(gpu(&worker(&with_gpu)), "1");

    let growing = site.pool_with(ninf_runtime::PoolOptions::new(4).least(1));
    assert_eq!(get(&growing.unwrap(), "OMP_NUM_THREADS"), "2");
}

#[test]
#[ignore = "needs Slurm"]
fn a_client_that_is_a_step_is_refused_gpus_that_are_in_use() {
    let bed = Bed::new();
    let site = srun(&bed).with_resources(Resources::new().gpus(1));
    if Folder::outer().is_none() {
        return passes_under(&bed, &["srun", "--nodes=1", "--ntasks=1", "--gpus=2"]);
    }
    let first = worker(&site);
    cannot_start(&site, &["the same GPUs", "without `srun`"]);
    first.close().unwrap();
    worker(&site);
}

#[test]
#[ignore = "needs Globus"]
fn a_resource_that_cannot_be_expressed_is_an_error() {
    let bed = Bed::new();
    cannot_start(&bed.site(&GLOBUS, "gpus = 1"), &["gpus"]);
}

#[test]
fn a_site_without_a_scheduler_refuses_resources() {
    let site = site();
    let asking = site.with_resources(Resources::new().cpus(2));
    assert_eq!(
        cannot_start(&asking, &["no scheduler"]).kind(),
        ErrorKind::Config
    );
    says(&site.job_script(1).unwrap_err(), &["no scheduler"]);
}
