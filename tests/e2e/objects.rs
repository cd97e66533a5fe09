//! State: whose it is, and how it begins and ends.

use ninf_runtime::ErrorKind::{Closed, WorkerLost};
use ninf_runtime::Site;
use support::*;

use crate::stubs::lab::MortalHandle;
use crate::stubs::{east, in_rust, turnstile, west};

#[test]
fn each_object_has_its_own_state() {
    let gates = turnstile::GateHandle::new_many(&site(), 2).unwrap();
    let admit = |gate: usize, hour, party| gates[gate].admit(hour, party).call().unwrap();
    assert_eq!(
        [admit(0, 9, 2), admit(0, 33, 3), admit(1, 9, 40)],
        [2, 5, 40]
    );
    gates[0].initialize().call().unwrap();
    assert_eq!(admit(0, 10, 1), 1);

    let mut count = 0;
    gates[0].report(9, |told| count = told).call().unwrap();
    assert_eq!(count, 5);
    gates.iter().for_each(|gate| gate.close().unwrap());
}

#[test]
fn two_modules_may_use_the_same_names() {
    let site = site();
    let (h, mut told) = (site.handle().unwrap(), Vec::new());
    for by in [1, 2] {
        let e = east::add::remote(&h, by, |sum| told.push(sum))
            .call()
            .unwrap();
        let w = west::add::remote(&h, 10 * by, |sum| told.push(sum))
            .call()
            .unwrap();
        assert!(told.ends_with(&[e, w]));
    }
    assert_eq!(told, [101, 210, 103, 230]);
    // Nor do the entries of one module share their globals.
    assert_eq!(east::peek::remote(&h).call().unwrap(), 100);
    assert_eq!(west::peek::remote(&h).call().unwrap(), 200);
    assert_eq!(east::side::remote(&h).call().unwrap(), i32::from(b'e'));
    assert_eq!(west::side::remote(&h).call().unwrap(), i32::from(b'w'));

    let mut values = [1, 2];
    east::StoreHandle::new(&site)
        .unwrap()
        .swap(&mut values[0])
        .call()
        .unwrap();
    west::StoreHandle::new(&site)
        .unwrap()
        .swap(&mut values[1])
        .call()
        .unwrap();
    assert_eq!(values, [100, 200]);
}

/// A site whose objects write what happens to them to the file `story`.
fn with_story() -> (Site, Folder) {
    let (site, folder) = (site(), Folder::new());
    (site.with_env("STORY", folder.path("story")), folder)
}

#[test]
fn initialize_and_finalize_frame_an_objects_life() {
    let (site, folder) = with_story();
    let mortal = MortalHandle::new(&site).unwrap();
    mortal.live().call().unwrap();
    assert_eq!(folder.read("story"), "born lived ");
    mortal._initialize_first().call().unwrap();
    mortal.close().unwrap();
    assert_eq!(folder.read("story"), "born lived born died ");
    fails(mortal.live().call(), Closed, &["lab/mortal.live"]);
}

#[test]
fn dropping_everything_waits_for_finalize() {
    let (site, folder) = with_story();
    let mortal = MortalHandle::new(&site).unwrap();
    mortal.live().call().unwrap();
    drop((mortal, site));
    assert_eq!(folder.read("story"), "born lived died ");
}

#[test]
fn close_reports_a_finalizer_that_fails() {
    let (site, _folder) = with_story();
    let mortal = MortalHandle::new(&site.with_env("DIE_BADLY", "1")).unwrap();
    mortal.live().call().unwrap();
    fails(mortal.close(), WorkerLost, &["status 9"]);
}

#[test]
fn a_rust_object_is_initialized_finalized_and_dropped() {
    let (site, folder) = with_story();
    let diary = in_rust::DiaryHandle::new(&site).unwrap();
    assert_eq!(diary.note("rain").call().unwrap(), 2);
    diary.close().unwrap();
    assert_eq!(folder.read("story"), "opened rain closed");
}

#[test]
fn a_finalizer_that_fails_is_reported_also_after_a_cancelled_call() {
    let (site, _folder) = with_story();
    let mortal = MortalHandle::new(&site.with_env("DIE_BADLY", "1")).unwrap();
    let sessions: Vec<_> = (0..500).map(|_| mortal.live().submit().unwrap()).collect();
    mortal.wait_ready().unwrap();
    fails(mortal.close(), WorkerLost, &["status 9"]);
    drop(sessions);
}
