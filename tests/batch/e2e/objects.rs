//! The example `halo`, whose objects survive their worker, and a job's events.

#[allow(dead_code, reason = "its `main` is not run")]
#[path = "../../../examples/halo/src/main.rs"]
mod halo;

use std::cell::{Cell, RefCell};

use ninf_runtime::{Checkpoint, ErrorKind, Group, Site};
use support::*;

use crate::common::Bed;
use crate::routines::pid;
use crate::systems::SLURM_BEHIND_A_LOGIN;

/// Runs the example, and kills a worker in the middle of a step that has no checkpoint.
fn the_example_survives(site: &Site) -> Vec<halo::StripHandle> {
    let strips = halo::start(site).unwrap();
    let victim = Cell::new(Some(pid::remote(&strips[2]).call().unwrap()));
    let steps = RefCell::new(Vec::new());
    let progress = |step| {
        steps.borrow_mut().push(step);
        if step == 430 {
            victim.take().into_iter().for_each(kill);
        }
    };
    let lost = halo::solve(&strips, &progress);
    fails(
        lost,
        ErrorKind::Restored,
        &["member 2", "whole group", "SIGKILL"],
    );
    steps.borrow_mut().clear();
    assert!(halo::solve(&strips, &progress).unwrap() == halo::serial());
    assert_eq!(steps.borrow()[..5], [401, 401, 401, 401, 402]);
    strips
}

#[test]
fn the_example_gives_the_serial_result_after_a_kill() {
    the_example_survives(&site());
}

#[test]
#[ignore = "needs the testbed's Slurm and sshd"]
fn it_does_on_slurm_through_ssh_and_moves_to_another_site() {
    let bed = Bed::new();
    let strips = the_example_survives(&bed.site(&SLURM_BEHIND_A_LOGIN, ""));
    strips.checkpoint().unwrap().write(bed.at("plate")).unwrap();
    strips.close_all().unwrap();
    bed.all_leave(&SLURM_BEHIND_A_LOGIN, 2);

    let saved = Checkpoint::read(bed.at("plate")).unwrap();
    let strips = site().restore_group(&saved).unwrap();
    assert!(halo::solve(&strips, &|_| panic!("no step is left")).unwrap() == halo::serial());
}

#[ninf_runtime::ninf_remote]
fn talk() {
    log::warn!(target: "talk", "from a node");
}

#[test]
#[ignore = "needs the testbed's Slurm and sshd"]
fn a_jobs_events_reach_the_clients_logger() {
    static LINES: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    struct Logger;
    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            LINES.lock().unwrap().push(record.args().to_string());
        }
        fn flush(&self) {}
    }

    let bed = Bed::new();
    log::set_logger(&Logger).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let handle = bed.site(&SLURM_BEHIND_A_LOGIN, "").handle().unwrap();
    talk::remote(&handle).call().unwrap();
    assert_eq!(*LINES.lock().unwrap(), ["[queue:1] from a node"]);
}
