//! What must work on every kind of batch site. Each scenario ends with its jobs out of the queue.

use std::collections::HashSet;
use std::process::Stdio;

use ninf_runtime::ErrorKind::{Closed, Launch};
use ninf_runtime::{Handle, wait_all};
use support::*;

use crate::common::{Bed, cannot_start, leave, worker};
use crate::routines::{TotalHandle, hang, pid, sum, twice, variable};
use crate::systems::{self, System};

fn sixteen_workers_take_calls_and_callbacks(bed: &Bed, system: &System) {
    let text = "it's \"a\", $HOME `x`\n\\ é";
    let site = bed.site(system, "").with_env("TEXT", text);
    let handles = site.handles(16).unwrap();
    let sessions = handles
        .iter()
        .map(|handle| pid::remote(handle).submit().unwrap());
    let pids = wait_all(sessions.collect::<Vec<_>>()).into_iter();
    let pids: HashSet<_> = pids.map(Result::unwrap).collect();
    assert_eq!(pids.len(), 16);
    let numbers: Vec<u64> = (1..=10_000).collect();
    for (at, handle) in (0..).zip(&handles) {
        assert_eq!(sum::remote(handle, &numbers).call().unwrap(), 50_005_000);
        assert_eq!(
            twice::remote(handle, 1, |x| x * at).call().unwrap(),
            at * at
        );
        assert_eq!(
            variable::remote(handle, "TEXT").call().unwrap().unwrap(),
            text
        );
    }
    assert!(system.holds(&bed.job()));
    // The client lives on, so it is the handles that end the job.
    drop(handles);
    bed.all_leave(system, 1);
    pids.into_iter().for_each(assert_ends);
}

fn an_object_keeps_its_state(bed: &Bed, system: &System) {
    let total = TotalHandle::new(&bed.site(system, ""), 10).unwrap();
    assert_eq!(total.add(1).call().unwrap(), 11);
    assert_eq!(total.add(2).call().unwrap(), 13);
    assert!(system.holds(&bed.job()));
    total.close().unwrap();
    bed.all_leave(system, 1);
}

fn closing_cancels_a_queued_job(bed: &Bed, system: &System) {
    let site = bed.site(system, system.waits);
    let handles = site.handles(3).unwrap();
    let session = pid::remote(&handles[0]).submit().unwrap();
    assert!(system.holds(&bed.job()));
    assert!(!handles.iter().any(Handle::is_ready));
    handles.iter().for_each(|handle| handle.close().unwrap());
    assert_eq!(session.wait().unwrap_err().kind(), Closed);
    bed.all_leave(system, 1);
}

fn a_bad_executable_says_why(bed: &Bed, system: &System) {
    // It fails only as a worker, since over ssh it is also the invoke server on the login node.
    let elsewhere = format!("[ -n \"$NINF_WORKER_INDEX\" ] || exec {}", again_in_shell());
    bed.script(
        "broken",
        &format!("{elsewhere}\necho no licence for this node >&2; exit 7"),
    );
    let site = bed.site(system, "executable = '$DIR/broken'");
    let error = cannot_start(&site, &["status 7", "no licence for this node"]);
    assert_eq!(error.kind(), Launch);
    says(&error, &[&format!("job {}", bed.job())]);
    bed.all_leave(system, 1);

    let site = bed.site(system, "executable = '/no/such/solver'");
    assert_eq!(cannot_start(&site, &["/no/such/solver"]).kind(), Launch);
}

/// The client is a second run of the test, with one job queued and one in mid-call.
fn a_killed_client_leaves_no_job(bed: &Bed, system: &System) {
    if Folder::outer().is_some() {
        let _queued = bed.site(system, system.waits).handles(2).unwrap();
        let busy = worker(&bed.site(system, ""));
        let jobs = bed.jobs(2).join(" ");
        let report = |pid| println!("\nbusy {pid} {jobs}");
        panic!("{:?}", hang::remote(&busy, report).call());
    }
    let mut client = Child::spawn(bed.again(&[]).stdout(Stdio::piped()));
    let words = client.words_after("busy ");
    let (busy, jobs) = words.split_first().unwrap();
    assert!(jobs.iter().all(|job| system.holds(job)));
    drop(client);
    leave(system, jobs);
    assert_ends(busy);
}

pub fn run(scenario: fn(&Bed, &System), system: &System) {
    let (bed, path) = (Bed::new(), std::env::var("PATH").unwrap());
    match system.commands.map(|name| std::env::var(name).expect(name)) {
        Some(folder) if !path.starts_with(&folder) => {
            let printed = succeed(again(&[]).env("PATH", path_with(folder.as_ref())));
            says(&printed, &["1 passed"]);
        }
        _ => scenario(&bed, system),
    }
}

macro_rules! suite {
    ($module:ident, $system:ident, $needs:literal) => {
        suite!($module, $system, $needs:
            sixteen_workers_take_calls_and_callbacks
            an_object_keeps_its_state
            closing_cancels_a_queued_job
            a_bad_executable_says_why
            a_killed_client_leaves_no_job);
    };
    ($module:ident, $system:ident, $needs:literal: $($scenario:ident)*) => {
        mod $module {
            $(#[test]
            #[ignore = $needs]
            fn $scenario() {
                super::run(super::$scenario, &super::systems::$system);
            })*
        }
    };
}

suite!(slurm, SLURM, "needs Slurm");
suite!(slurm_ssh, SLURM_BEHIND_A_LOGIN, "needs Slurm and sshd");
suite!(sge, GRID_ENGINE, "needs Grid Engine");
suite!(drmaa, DRMAA, "needs Grid Engine");
suite!(condor, HTCONDOR, "needs HTCondor");
suite!(globus, GLOBUS, "needs Globus");
suite!(openpbs, OPENPBS, "needs the stand-in for PBS");
suite!(torque, TORQUE, "needs the stand-in for PBS");
