//! Workers on several kinds of site, and the ways by which they reach their client.

use ninf_runtime::wait_all;
use support::*;

use crate::common::{Bed, cannot_start, leave, worker};
use crate::routines::{machine, sum, variable};
use crate::systems::{DRMAA, GRID_ENGINE, SLURM, SLURM_BEHIND_A_LOGIN, System};

#[test]
#[ignore = "needs sshd, Slurm and Grid Engine"]
fn one_client_uses_local_ssh_slurm_and_grid_engine_workers() {
    let bed = Bed::new();
    let client = bed.client(&(bed.entry("a", &SLURM, "") + &bed.entry("b", &GRID_ENGINE, "")));
    let sites = ["local", "ssh://plain", "a", "b"].map(|name| client.site(name).unwrap());
    let handles = sites.each_ref().map(|site| site.handle().unwrap());

    let numbers: Vec<u64> = (1..=4000).collect();
    let parts = handles.iter().zip(numbers.chunks(1000));
    let sessions = parts.map(|(handle, part)| sum::remote(handle, part).submit().unwrap());
    let sums = wait_all(sessions.collect::<Vec<_>>()).into_iter();
    assert_eq!(sums.map(Result::unwrap).sum::<u64>(), 8_002_000);

    let get = |at: usize, name| variable::remote(&handles[at], name).call().unwrap();
    assert_eq!((get(0, "SLURM_JOB_ID"), get(0, "JOB_ID")), (None, None));
    assert_eq!(machine::remote(&handles[1]).call().unwrap(), "open");
    let jobs = [get(2, "SLURM_JOB_ID").unwrap(), get(3, "JOB_ID").unwrap()];
    assert!(SLURM.holds(&jobs[0]) && GRID_ENGINE.holds(&jobs[1]));
    drop(handles);
    leave(&SLURM, &jobs[..1]);
    leave(&GRID_ENGINE, &jobs[1..]);
}

#[test]
#[ignore = "needs Slurm and sshd"]
fn a_node_that_cannot_see_the_client_comes_through_the_login_node() {
    let bed = Bed::new();
    let handle = worker(&bed.site(&SLURM_BEHIND_A_LOGIN, ""));
    let route = handle.route().unwrap();
    assert!(route.is_relayed() && route.is_encrypted(), "{route}");
    says(&route, &["TCP to the login node at 198.18."]);
    assert_eq!(machine::remote(&handle).call().unwrap(), "inner");
    let numbers = vec![1; 1 << 20];
    assert_eq!(sum::remote(&handle, &numbers).call().unwrap(), 1 << 20);
    drop(handle);
    bed.all_leave(&SLURM_BEHIND_A_LOGIN, 1);
}

/// That machine is no part of the cell, so the library loads and then gives its own refusal.
#[test]
#[ignore = "needs Grid Engine and sshd"]
fn a_login_node_can_load_the_drmaa_library() {
    let bed = Bed::new();
    let system = System {
        site: "url = 'drmaa+ssh://plain'",
        ..DRMAA
    };
    let library = std::env::var("DRMAA_LIBRARY_PATH").unwrap();
    let lines = format!("drmaa_library = '{library}'\nsetup = ['export SGE_ROOT=$DIR/no-cell']");
    cannot_start(&bed.site(&system, &lines), &["cannot start", "DRMAA error"]);
}
