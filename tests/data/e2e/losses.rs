//! Workers that die with data.

use ninf_runtime::ErrorKind::{Closed, DataLost, WorkerLost};

use crate::routines::*;
use crate::*;

#[test]
fn lost_data_is_made_again_from_its_sources() {
    let (pool, folder, mut x) = (pool(&site(), 1), Folder::new(), ones());
    for word in ["a", "b", "c"] {
        logged::remote(&pool, &mut x, folder.at("log"), word)
            .repeatable()
            .defer()
            .unwrap();
    }
    kill(total::remote(&pool, &x).call().unwrap().1);
    assert_eq!((level(&x), &*folder.read("log")), (4, "abcabc"));
    kill(total::remote(&pool, &x).call().unwrap().1);
    assert_eq!(
        total::remote(&pool, &x).repeatable().call().unwrap().0,
        4 * LEN as u64
    );
    assert_eq!(folder.read("log"), "abcabcabc");
    pool.wait_deferred().unwrap();
}

#[test]
fn what_cannot_be_made_again_is_a_distinct_error() {
    let site = site();
    for target in targets(&site, 1) {
        let (x, pid) = filled::remote(&target, LEN, 1).defer().unwrap();
        let y = plus::remote(&target, &x, &x).repeatable().defer().unwrap();
        y.wait().unwrap();
        kill(pid.fetch::<u32>().unwrap());
        fails(
            x.fetch::<Vec<u64>>(),
            DataLost,
            &["filled", "SIGKILL", "repeatable"],
        );
        fails(y.fetch::<Vec<u64>>(), DataLost, &["SIGKILL"]);
        let other = site.handle().unwrap();
        fails(total::remote(&other, &x).call(), DataLost, &["filled"]);
    }
}

#[test]
fn a_copy_on_another_worker_is_enough() {
    let site = site();
    let (first, second) = (site.handle().unwrap(), site.handle().unwrap());
    let (x, pid) = filled::remote(&first, 1 << 18, 3).defer().unwrap();
    total::remote(&second, &x).call().unwrap();
    kill(pid.fetch::<u32>().unwrap());
    assert_eq!(level(&x), 3);
    fails(total::remote(&first, &x).call(), WorkerLost, &["SIGKILL"]);
}

#[test]
fn a_call_that_dies_in_place_is_run_again_on_the_old_value() {
    let (pool, folder, mut x) = (pool(&site(), 2), Folder::new(), ones());
    add::remote(&pool, &mut x, 1).repeatable().defer().unwrap();
    let (mut y, _) = gated::remote(&pool, x, folder.at("gate"))
        .repeatable()
        .defer()
        .unwrap();
    add::remote(&pool, &mut y, 1).repeatable().defer().unwrap();
    kill(started(&folder, "gate"));
    folder.file("gate", "");
    assert_eq!(level(&y), 3);
}

#[test]
fn closing_a_pool_or_a_handle_loses_its_results() {
    let site = site();
    for target in targets(&site, 1) {
        let (x, _) = filled::remote(&target, LEN, 1)
            .repeatable()
            .defer()
            .unwrap();
        x.wait().unwrap();
        target.close().unwrap();
        fails(x.wait(), DataLost, &["closed", "fetch or store"]);
        fails(total::remote(&target, ones()).call(), Closed, &[]);
    }
}
