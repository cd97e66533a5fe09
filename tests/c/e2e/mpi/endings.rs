//! However a job ends, no call hangs and no rank is left.

use std::fs;
use std::time::Duration;

use ninf_runtime::ErrorKind::{Closed, Timeout, WorkerLost};
use ninf_runtime::{Arg, Timeouts};
use support::*;

use super::{Crew, all_end, call, hang, roll, stat};

#[test]
#[ignore = "needs Open MPI"]
fn a_rank_that_dies_fails_the_call_and_ends_the_rest() {
    let crew = Crew::new();
    let cases = [
        (0, 3, 1),
        (0, -11, 0),
        (2, 0, 1),
        (2, 0, 0),
        (3, 3, 0),
        (1, -9, 1),
    ];
    let handles = crew.local().handles(cases.len()).unwrap();
    for ((victim, how, is_awaited), handle) in cases.into_iter().zip(handles) {
        let pids = roll(&handle);
        let args = [victim, how, is_awaited].map(Arg::input).into();
        let words = format!("last words of {victim}");
        fails(call(&handle, "crew/die", args), WorkerLost, &[&words]);
        all_end(&pids);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_that_ignore_the_end_are_killed() {
    let crew = Crew::new();
    let (news, moment) = (crew.0.path("news"), Duration::from_millis(50));
    let site = crew.local().with_timeouts(Timeouts::new().grace(moment));
    let [closed, late, orphaned] = site.handles(3).unwrap().try_into().unwrap();

    let (pids, session) = (roll(&closed), hang(&closed, &news));
    closed.close().unwrap();
    fails(session.wait(), Closed, &[]);
    all_end(&pids);

    let pids = roll(&late);
    let args = vec![ninf_runtime::Value::from("/dev/null".to_owned()).into()];
    let routine = late.routine("crew/hang").unwrap();
    let result = routine.remote(&late, args).timeout(moment).call();
    fails(result, Timeout, &[]);
    all_end(&pids);

    let (pids, session) = (roll(&orphaned), hang(&orphaned, &news));
    kill(&stat(pids[0])[1]);
    fails(session.wait(), WorkerLost, &["SIGKILL"]);
    all_end(&pids);
}

#[test]
#[ignore = "needs Open MPI"]
fn a_killed_client_leaves_no_rank() {
    let crew = Crew::new();
    let script = "exec ninf call ./crew hang news=news --ranks 4";
    let client = Child::spawn(&mut crew.0.shell(script));
    eventually(|| crew.0.has("news"));
    let program = crew.0.path("crew").canonicalize().unwrap();
    let is_rank =
        |pid: &i64| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|it| it == program);
    let pids = Vec::from_iter(all_processes().map(i64::from).filter(is_rank));
    drop(client);
    assert!(pids.len() >= 4, "{pids:?}");
    all_end(&pids);
}

#[test]
#[ignore = "needs Open MPI"]
fn idle_ranks_sleep_and_no_command_line_has_the_secret() {
    let crew = Crew::new();
    let handle = crew
        .site("url = 'local'\nmpi_command = 'mpirun -x PATH'")
        .handle()
        .unwrap();
    let pids = roll(&handle);
    // One that spins or yields is always runnable.
    for &pid in &pids {
        eventually(|| (0..20).all(|_| stat(pid)[0] == "S"));
    }
    let launcher = &stat(pids[0])[1];
    let line = fs::read_to_string(format!("/proc/{launcher}/cmdline")).unwrap();
    let secret = variable_of(launcher, "NINF_SECRET");
    assert!(line.contains("-x\0NINF_SECRET\0") && !line.contains(&secret.unwrap()));
}
