//! On workers of other machines, a task sees what was there when it was made.

use std::fs;

use ninf_runtime::{DataHandle, ErrorKind, PoolOptions, Site};
use support::*;

use crate::common::Bed;
use crate::routines::{TotalHandle, die, sum};
use crate::systems::{SLURM, SLURM_BEHIND_A_LOGIN};

fn sites(bed: &Bed) -> [Site; 3] {
    let client =
        bed.client(&(bed.entry("near", &SLURM, "") + &bed.entry("far", &SLURM_BEHIND_A_LOGIN, "")));
    ["ssh://plain", "near", "far"].map(|name| client.site(name).unwrap())
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn a_call_on_every_worker_overtakes_no_task_even_across_a_loss() {
    let bed = Bed::new();
    for site in sites(&bed) {
        let pool = site
            .object_pool(PoolOptions::new(2), |it| TotalHandle::new(it, 0))
            .unwrap();
        let (mut calls, mut setups) = (Vec::new(), Vec::new());
        let fatal = die::remote(&pool, "").submit().unwrap();
        for round in 1..=3 {
            setups.push(pool.add(1).on_every_worker().submit().unwrap());
            calls.extend((0..20).map(|_| (round, pool.add(0).repeatable().submit().unwrap())));
        }
        assert!(fatal.wait().is_err());
        for (round, call) in calls {
            assert_eq!(call.wait().unwrap(), round, "{site:?}");
        }
    }
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn a_sites_file_is_looked_at_with_no_job_and_refused_once_it_has_changed() {
    let bed = Bed::new();
    for site in sites(&bed) {
        let write = |value: u64| fs::write(bed.path("x.bin"), value.to_le_bytes().repeat(1000));
        let watched = bed.watch(&site);
        write(1).unwrap();
        let old = DataHandle::on_site(&watched, bed.path("x.bin"));
        write(2).unwrap();
        let new = DataHandle::on_site(&watched, bed.path("x.bin"));
        let worker = site.handle().unwrap();
        let result = sum::remote(&worker, &old).call();
        fails(result, ErrorKind::File, &["x.bin", "has changed"]);
        assert_eq!(sum::remote(&worker, &new).call().unwrap(), 2000);
    }
    bed.jobs(0);
}
