//! Objects that survive their worker.

use std::time::Duration;

use ninf_plain_tests::{CounterHandle, pid};
use ninf_runtime::ErrorKind::{self, Argument, ObjectLost, Restored};
use ninf_runtime::{Checkpoint, Group, Handle, Result, Timeouts, ninf_remote};
use serde::{Deserialize, Serialize};
use support::*;

#[derive(Serialize, Deserialize)]
struct Sum {
    total: i64,
    #[serde(deserialize_with = "unless_told_to_fail")]
    note: Option<Option<String>>,
}

fn unless_told_to_fail<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> std::result::Result<Option<Option<String>>, D::Error> {
    match Deserialize::deserialize(from)? {
        Some(Some(note)) => Err(serde::de::Error::custom::<String>(note)),
        other => Ok(other),
    }
}

#[ninf_remote(checkpoint, module = "kept")]
impl Sum {
    fn new(total: i64) -> Self {
        Self {
            total,
            note: Some(None),
        }
    }

    fn add(&mut self, x: i64) -> i64 {
        self.total += x;
        self.total
    }

    fn spoil(&mut self, why: String) {
        self.note = Some(Some(why));
    }

    fn crash(&self) {
        std::process::abort();
    }

    fn hold(&mut self, gate: String) {
        std::fs::read(gate).unwrap();
        self.total += 100;
    }
}

fn kill_worker(handle: &Handle) {
    let pid = pid::remote(handle).call().unwrap();
    kill(pid);
    assert_ends(pid);
}

#[test]
fn every_call_on_the_lost_worker_is_told_and_later_ones_find_the_checkpoint() -> Result<()> {
    let sum = SumHandle::new(&site(), 1)?;
    sum.checkpoint()?;
    for round in 0..5 {
        assert_eq!(sum.add(10).call()?, 11 + round);
        let (crash, behind) = (sum.crash().submit()?, sum.add(1000).submit());
        fails(crash.wait(), Restored, &["last checkpoint", "SIGABRT"]);
        assert_eq!(sum.add(1).call()?, 2 + round);
        match behind {
            Ok(behind) => fails(behind.wait(), ObjectLost, &["an earlier worker"]),
            refused => fails(refused, Restored, &[]),
        }
        sum.checkpoint()?;
    }
    // A loss between calls is told too.
    kill_worker(&sum);
    fails(sum.add(1).call(), Restored, &["SIGKILL"]);
    assert_eq!(sum.add(1).call()?, 7);
    sum.rollback()?;
    assert_eq!(sum.add(0).call()?, 6);

    let last = pid::remote(&sum).call()?;
    sum.close()?;
    assert_ends(last);
    fails(sum.add(0).call(), ErrorKind::Closed, &[]);
    Ok(())
}

#[tokio::test]
async fn a_future_is_told_too() -> Result<()> {
    let sum = SumHandle::new_async(&site(), 1).await?;
    sum.checkpoint()?;
    fails(sum.crash().await, Restored, &[]);
    assert_eq!(sum.add(1).await?, 2);

    // Calls that were made before the loss was told of do not run after it.
    kill_worker(&sum);
    for result in futures_util::future::join_all([10, 10, 10].map(|it| sum.add(it))).await {
        fails(result, Restored, &[]);
    }
    assert_eq!(sum.add(0).await?, 1);
    Ok(())
}

#[test]
fn a_crash_that_repeats_ends_in_a_loss() -> Result<()> {
    let sum = SumHandle::new(&site(), 1)?;
    sum.checkpoint()?;
    (0..3).for_each(|_| fails(sum.crash().call(), Restored, &[]));
    fails(sum.crash().call(), ObjectLost, &["4 workers", "`rollback`"]);
    fails(sum.add(1).call(), ObjectLost, &[]);
    sum.rollback()?;
    assert_eq!(sum.add(1).call()?, 2);
    Ok(())
}

#[test]
fn an_object_that_cannot_be_restored_runs_nothing() -> Result<()> {
    let site = site();
    let sum = SumHandle::new(&site, 1)?;
    sum.spoil("it is spoilt").call()?;
    let saved = sum.checkpoint()?;
    fails(sum.crash().call(), Restored, &[]);
    fails(
        sum.add(1).call(),
        ErrorKind::DataLost,
        &["could not be restored", "it is spoilt"],
    );
    fails(
        site.restore::<SumHandle>(&saved),
        Argument,
        &["it is spoilt"],
    );
    Ok(())
}

#[test]
fn a_group_goes_back_as_one() -> Result<()> {
    let sums = SumHandle::new_each(&site(), [1, 2, 3])?;
    fails(sums.rollback(), Argument, &["no checkpoint"]);
    sums.checkpoint()?;
    sums.call_all(|it| it.add(10))?;
    kill_worker(&sums[0]);
    kill_worker(&sums[2]);
    fails(sums.checkpoint(), Restored, &["whole group"]);
    assert_eq!(sums.call_all(|it| it.add(1))?, [2, 3, 4]);

    // The others follow even if the loss was found by a call on one member.
    fails(sums[1].crash().call(), Restored, &["whole group"]);
    assert_eq!(sums[0].add(0).call()?, 1);
    assert_eq!(sums.call_all(|it| it.add(5))?, [6, 7, 8]);

    // So do those that were not in the call.
    fails(
        sums[..1].call_all(|it| it.crash()),
        Restored,
        &["whole group"],
    );
    assert_eq!(sums.call_all(|it| it.add(0))?, [1, 2, 3]);
    Ok(())
}

#[test]
fn a_member_that_was_saved_alone_goes_back_alone() -> Result<()> {
    let sums = SumHandle::new_each(&site(), [1, 2])?;
    sums[0].checkpoint()?;
    sums.call_all(|it| it.add(10))?;
    kill_worker(&sums[0]);
    fails(
        sums.call_all(|it| it.add(0)),
        Restored,
        &["member 0", "the object is back"],
    );
    sums.checkpoint()?;
    assert_eq!(sums.call_all(|it| it.add(0))?, [1, 12]);
    Ok(())
}

#[test]
fn what_cannot_be_saved_says_why() -> Result<()> {
    let site = site();
    fails(
        CounterHandle::new(&site, 0)?.checkpoint(),
        Argument,
        &["#[ninf_remote(checkpoint)]"],
    );
    fails(site.handle()?.checkpoint(), Argument, &["only an object"]);
    let pool = site.object_pool(ninf_runtime::PoolOptions::new(1), |it| {
        SumHandle::new(it, 0)
    })?;
    fails(pool.checkpoint(), Argument, &["pool"]);
    Ok(())
}

#[test]
fn a_file_of_version_1_is_restored_and_a_damaged_one_is_refused() -> Result<()> {
    let (site, folder) = (site(), Folder::new());
    let sample = include_bytes!("version-1.checkpoint");
    SumHandle::new_each(&site, [41, -1])?
        .checkpoint()?
        .write(folder.path("new"))?;
    assert_eq!(folder.bytes("new"), sample);
    let saved = Checkpoint::read(folder.file("old", sample))?;
    fails(site.restore::<SumHandle>(&saved), Argument, &["2 objects"]);
    fails(
        site.restore_group::<CounterHandle>(&saved),
        Argument,
        &["kept/Sum", "Counter"],
    );
    let sums = site.restore_group::<SumHandle>(&saved)?;
    assert_eq!(sums.call_all(|it| it.add(1))?, [42, 0]);
    fails(sums[0].crash().call(), Restored, &[]);
    assert_eq!(sums[0].add(0).call()?, 41);

    for at in 0..sample.len() {
        let mut changed = sample.to_vec();
        changed[at] ^= 1;
        for bytes in [&changed[..], &sample[..at]] {
            fails(
                Checkpoint::read(folder.file("bad", bytes)),
                ErrorKind::File,
                &["bad"],
            );
        }
    }
    let later = folder.file("later", "{\"ninf_checkpoint\":2}\n");
    fails(
        Checkpoint::read(later),
        ErrorKind::File,
        &["version 2", "later release"],
    );
    Ok(())
}

#[test]
fn a_timeout_can_leave_the_object_alive() -> Result<()> {
    let (sum, folder) = (SumHandle::new(&site(), 1)?, Folder::new());
    let gate = folder.fifo("gate");
    let limits = Timeouts::new()
        .grace(Duration::ZERO)
        .execution(Duration::from_millis(50));
    let held = sum
        .hold(folder.at("gate"))
        .with_timeouts(limits.keep_worker(true));
    fails(held.call(), ErrorKind::Timeout, &[]);
    let behind = sum.add(0).timeout(Duration::from_millis(300));
    fails(behind.call(), ErrorKind::Timeout, &[]);
    std::fs::write(gate, "").unwrap();
    assert_eq!(sum.add(1).call()?, 102);
    Ok(())
}
