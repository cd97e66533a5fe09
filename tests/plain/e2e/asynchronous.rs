//! Constructors, callbacks, maps and data in async code. Each test has one thread, so a poll that
//! blocked would never see the other half of the test run.

use std::time::Duration;

use futures_util::StreamExt;
use ninf_plain_tests::{CounterHandle, pid};
use ninf_runtime::{ErrorKind, Result, ninf_remote};
use support::*;

struct Gated;

#[ninf_remote]
impl Gated {
    fn new(gate: &str) -> std::io::Result<Self> {
        std::fs::read(gate).map(|_| Self)
    }

    /// Its async form must not clash with one of `new`.
    fn new_each() -> Self {
        Self
    }
}

#[ninf_remote]
fn pass(gate: String, x: u32) -> u32 {
    std::fs::read(gate).unwrap();
    x
}

#[ninf_remote]
fn square(x: u64) -> u64 {
    x * x
}

#[ninf_remote]
fn iterate(
    x: &mut [f64],
    mut improve: impl FnMut(&mut [f64]) -> anyhow::Result<bool>,
) -> anyhow::Result<u32> {
    let mut steps = 1;
    while improve(x)? {
        steps += 1;
    }
    Ok(steps)
}

/// Lets the other futures of its task be polled a few times, and then opens the gate.
async fn open(gate: std::path::PathBuf) {
    tokio::time::sleep(Duration::from_millis(100)).await;
    tokio::task::spawn_blocking(|| std::fs::write(gate, "").unwrap())
        .await
        .unwrap();
}

#[tokio::test]
async fn constructors_fetches_and_closes_are_awaited() -> Result<()> {
    let (site, folder) = (site(), Folder::new());
    let (gate, name) = (folder.fifo("gate"), folder.at("gate"));
    let (gated, ()) = tokio::join!(GatedHandle::new_async(&site, &name), open(gate.clone()));
    let gated = gated?;
    fails(
        GatedHandle::new_many_async(&site, 2, "/no/such").await,
        ErrorKind::Routine,
        &["No such file"],
    );
    let counters = CounterHandle::new_each_async(&site, [1, 5]).await?;
    assert_eq!(counters[1].step().await?, 6);

    let data = pass::remote(&gated, &name, 7).defer()?;
    assert_eq!(tokio::join!(data.fetch_async::<u32>(), open(gate)).0?, 7);
    let worker = pid::remote(&gated).await?;
    gated.close_async().await?;
    assert_ends(worker);
    Ok(())
}

#[tokio::test]
async fn a_map_is_a_stream() -> Result<()> {
    let (pool, folder) = (site().pool(2)?, Folder::new());
    let squares = pool.map(0..100_000, |x| square::remote(&pool, x));
    let squares: Vec<_> = squares.into_stream().map(Result::unwrap).collect().await;
    assert!(squares.into_iter().eq((0..100_000).map(|x| x * x)));

    let gate = folder.fifo("gate");
    let calls = pool.map([folder.at("gate"), "/dev/null".into()], |it| {
        pass::remote(&pool, it, 1)
    });
    let mut ended = calls.as_completed().into_stream();
    assert_eq!(ended.next().await.unwrap().0, 1);
    assert_eq!(tokio::join!(ended.next(), open(gate)).0.unwrap().0, 0);
    assert!(ended.next().await.is_none());
    pool.close_async().await
}

#[tokio::test]
async fn a_callback_may_await_and_borrow() -> Result<()> {
    let site = site();
    let (handle, other, pool) = (site.handle()?, site.handle()?, site.pool(1)?);
    for target in [&handle, &pool] {
        let (mut x, mut seen) = ([2.0], Vec::new());
        let improve = async |x: &mut [f64]| {
            x[0] = square::remote(&other, x[0] as u64).await? as f64;
            seen.push(x[0]);
            Ok(x[0] < 200.0)
        };
        assert_eq!(iterate::remote_async(target, &mut x, improve).await?, 3);
        assert_eq!((x, seen), ([256.0], vec![4.0, 16.0, 256.0]));
    }

    let own = async |_: &mut [f64]| Ok(square::remote(&handle, 1).await? == 0);
    let nested = iterate::remote_async(&handle, &mut [0.0], own).await;
    fails(nested, ErrorKind::Routine, &["its own handle"]);

    // A call that is dropped in its callback frees its worker.
    let (mut x, stuck) = ([0.0], async |_: &mut [f64]| std::future::pending().await);
    let call = iterate::remote_async(&handle, &mut x, stuck);
    assert!(
        tokio::time::timeout(Duration::from_millis(100), call)
            .await
            .is_err()
    );

    let spawned = tokio::spawn(async move {
        let stop = async |_: &mut [f64]| Ok(false);
        iterate::remote_async(&handle, &mut [0.0], stop).await
    });
    assert_eq!(spawned.await.unwrap()?, 1);
    Ok(())
}
