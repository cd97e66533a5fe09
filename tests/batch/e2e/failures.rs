//! Jobs that do not start or are cut off, and what is kept of them.

use std::process::Command;

use ninf_runtime::ErrorKind::{Launch, StartTimeout, WorkerLost};
use support::*;

use crate::common::{Bed, cannot_start, cut_off, worker};
use crate::routines::{die, orphan, pid};
use crate::systems::{GRID_ENGINE, SLURM};

#[test]
#[ignore = "needs Slurm"]
fn a_rejected_submission_has_the_schedulers_words() {
    let bed = Bed::new();
    let site = bed.site(&SLURM, "queue = 'nowhere'");
    let error = cannot_start(&site, &["Invalid partition name specified"]);
    assert_eq!(error.kind(), Launch);
}

#[test]
#[ignore = "needs Slurm"]
fn an_impossible_request_fails_and_is_cancelled() {
    let bed = Bed::new();
    let site = bed.site(&SLURM, "queue = 'short'\nwalltime = '1h'");
    let error = cannot_start(&site, &["cannot run", "reason Partition"]);
    says(&error, &[&format!("job {}", bed.job())]);
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn a_held_job_fails_and_is_cancelled() {
    let bed = Bed::new();
    let site = bed.site(&SLURM, "directives = ['--hold']");
    cannot_start(&site, &["JobHeld"]);
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn a_failing_setup_line_is_quoted() {
    let bed = Bed::new();
    let site = bed.site(
        &SLURM,
        "setup = ['true', 'ls /no/such/module', 'touch $DIR/went-on']",
    );
    let error = cannot_start(
        &site,
        &["setup", "/no/such/module", "No such file", "status 2"],
    );
    says(&error, &[&format!("job {}", bed.job())]);
    bed.all_leave(&SLURM, 1);
    assert!(!bed.has("went-on"));
}

#[test]
#[ignore = "needs Slurm"]
fn the_queue_has_a_deadline_of_its_own_and_a_reason() {
    let bed = Bed::new();
    let lines = format!(
        "{}\nqueue_timeout = '6s'\nstart_timeout = '3s'",
        SLURM.waits
    );
    let handle = bed.site(&SLURM, &lines).handle().unwrap();
    let reason = || handle.pending_reason().unwrap_or_default();
    eventually(|| reason().contains("BeginTime"));
    let result = handle.wait_ready();
    fails(
        result,
        StartTimeout,
        &[
            "after 6s",
            "BeginTime",
            "queue_timeout",
            &format!("job {}", bed.job()),
        ],
    );
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn workers_are_used_as_they_arrive() {
    let bed = Bed::new();
    let site = bed.site(&SLURM, SLURM.waits);
    let handles = site.handles(3).unwrap();
    let task = format!("JobId={}_1", bed.job());
    succeed(Command::new("scontrol").args(["update", &task, "StartTime=now"]));
    pid::remote(&handles[0]).call().unwrap();
    assert!(handles[1].pending_reason().is_some() && !handles[2].is_ready());
    drop(handles);
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn closing_some_queued_handles_cancels_as_many_tasks() {
    let bed = Bed::new();
    let mut handles = bed.site(&SLURM, SLURM.waits).handles(3).unwrap();
    let job = bed.job();
    handles.drain(..2).for_each(drop);
    let list = ["-h", "-r", "-t", "PD", "-o", "%K", "-j", &job];
    eventually(|| succeed(Command::new("squeue").args(list)).trim() == "0");
    let task = format!("JobId={job}_0");
    succeed(Command::new("scontrol").args(["update", &task, "StartTime=now"]));
    pid::remote(&handles[0]).call().unwrap();
    drop(handles);
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn an_outside_cancel_says_so() {
    let bed = Bed::new();
    // At a real site's rate of queries, which must not delay the verdict.
    let handle = worker(&bed.site(&SLURM, "status_interval = '30s'"));
    let job = bed.job();
    let error = cut_off(&handle, |_| {
        drop(succeed(Command::new("scancel").arg(&job)))
    });
    assert_eq!(error.kind(), WorkerLost, "{error}");
    says(&error, &["cancelled", &format!("job {job}")]);
    bed.all_leave(&SLURM, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn an_outside_cancel_of_a_queued_job_says_so() {
    let bed = Bed::new();
    let handle = bed.site(&SLURM, SLURM.waits).handle().unwrap();
    succeed(Command::new("scancel").arg(bed.job()));
    says(&handle.wait_ready().unwrap_err(), &["cancelled"]);
}

/// Slurm rounds a limit up to minutes, and Grid Engine does not.
#[test]
#[ignore = "needs Grid Engine"]
fn a_call_cut_off_by_the_walltime_says_so() {
    let bed = Bed::new();
    let handle = worker(&bed.site(&GRID_ENGINE, "walltime = '6s'"));
    assert!(handle.time_left().unwrap().as_secs() <= 6);
    let error = cut_off(&handle, |_| {});
    assert_eq!(error.kind(), WorkerLost, "{error}");
    says(&error, &["time limit", &format!("job {}", bed.job())]);
    bed.all_leave(&GRID_ENGINE, 1);
}

#[test]
#[ignore = "needs Slurm"]
fn the_files_of_a_good_job_are_removed() {
    let bed = Bed::new();
    let handle = worker(&bed.site(&SLURM, ""));
    assert!(!bed.job_files().is_empty());
    drop(handle);
    bed.all_leave(&SLURM, 1);
    assert_eq!(bed.job_files(), [""; 0]);
}

#[test]
#[ignore = "needs Slurm"]
fn the_script_and_logs_of_a_failed_job_are_kept() {
    let bed = Bed::new();
    let handle = worker(&bed.site(&SLURM, ""));
    let error = die::remote(&handle, "the matrix is singular")
        .call()
        .unwrap_err();
    let folder = bed.path("jobs");
    says(
        &error,
        &[
            "status 9",
            "the matrix is singular",
            folder.to_str().unwrap(),
        ],
    );
    drop(handle);
    bed.all_leave(&SLURM, 1);
    let texts = bed.job_files().into_iter().map(|name| bed.read(&name));
    // A program that was kept would not be text.
    let kept: String = texts.collect();
    says(&kept, &["#SBATCH", "the matrix is singular"]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_dead_workers_children_end_with_it() {
    let bed = Bed::new();
    let handle = worker(&bed.site(&SLURM, ""));
    let orphan = orphan::remote(&handle).call().unwrap();
    die::remote(&handle, "").call().unwrap_err();
    assert_ends(orphan);
    bed.all_leave(&SLURM, 1);
}
