//! State: whose it is, and how it begins and ends.

use ninf_runtime::ErrorKind::{self, Closed, WorkerLost};
use ninf_runtime::Site;
use support::*;

use crate::stubs::lab::{self, MortalHandle};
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

#[test]
fn a_finalizer_that_was_called_by_hand_does_not_run_again() {
    let (site, folder) = with_story();
    let mortal = MortalHandle::new(&site).unwrap();
    (0..2).for_each(|_| mortal._finalize().call().unwrap());
    fails(
        mortal.live().call(),
        ErrorKind::Argument,
        &["finalised", "_initialize"],
    );
    mortal._initialize_first().call().unwrap();
    mortal.live().call().unwrap();
    mortal._finalize().call().unwrap();
    mortal.close().unwrap();
    assert_eq!(folder.read("story"), "born died born lived died ");
}

#[test]
fn a_pair_of_methods_saves_and_restores_an_object() -> ninf_runtime::Result<()> {
    let (site, folder) = (site(), Folder::new());
    let keeper = lab::KeeperHandle::new(&site)?;
    keeper.checkpoint()?;
    keeper.push(8.0).call()?;
    keeper.rollback()?;
    keeper.push(1.0).call()?;
    keeper.push(0.5).call()?;
    keeper.checkpoint()?.write(folder.path("saved"))?;
    keeper.push(4.0).call()?;
    fails(keeper.crash().call(), ErrorKind::Restored, &["SIGABRT"]);
    let saved = (1.5, 20, Some("pushed".to_owned()));
    assert_eq!(keeper.show().call()?, saved);

    let sample = include_bytes!("version-1.checkpoint");
    assert_eq!(folder.bytes("saved"), sample);
    let read = ninf_runtime::Checkpoint::read(folder.file("sample", sample))?;
    assert_eq!(
        site.restore::<lab::KeeperHandle>(&read)?.show().call()?,
        saved
    );

    let forgetful = lab::ForgetfulHandle::new(&site)?;
    fails(
        forgetful.checkpoint(),
        ErrorKind::Argument,
        &["OUT double b", "would be lost"],
    );
    let twisted = lab::TwistedHandle::new(&site)?;
    fails(twisted.checkpoint(), ErrorKind::Argument, &["reordered"]);
    Ok(())
}

#[test]
fn stubs_have_forms_that_infer_sizes_and_that_await_callbacks() -> ninf_runtime::Result<()> {
    let handle = handle();
    let a = ninf_runtime::ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let (w, factor) = ([1.0, 0.0, 0.0, 9.0], f64::from);
    assert_eq!(
        lab::blend::remote_auto(&handle, 7, &a, w, factor).call()?,
        5.0 * 203.0 + 7.0
    );
    let kept = ninf_runtime::DataHandle::new(&a)?;
    assert_eq!(
        lab::blend::remote_auto(&handle, 0, &kept, w, factor).call()?,
        5.0 * 203.0
    );
    let misfit = lab::blend::remote_auto(&handle, 7, &a, [1.0; 3], factor);
    fails(
        misfit.call(),
        ErrorKind::Argument,
        &["lab/blend", "`w` has the shape [3]", "n = 3"],
    );

    let awaited = lab::blend::remote_async(&handle, 2, 3, 0, &a, w, async |k| factor(k));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    assert_eq!(runtime.block_on(awaited)?, 5.0 * 203.0);
    Ok(())
}
