//! Maps of tasks that are brief, and so travel in batches, until one of them is not.

use std::time::Duration;

use ninf_runtime::{ErrorKind, Pool, PoolOptions, Timeouts};

use super::*;

const TASKS: u64 = 20_000;

/// Squares `x`, after doing what `act` says with the `path`.
#[ninf_remote]
fn acting(x: u64, act: u8, path: &[u8]) -> Result<(u64, Vec<u8>), u64> {
    let path = || String::from_utf8_lossy(path).into_owned();
    match act {
        b'e' => return Err(x),
        b'p' => panic!("at {x}"),
        b'b' => return Ok((x * x, vec![7; 1 << 20])),
        b'k' if is_first(&path()) => kill(std::process::id()),
        b'a' => std::process::abort(),
        b'x' => std::process::exit(3),
        b'w' => {
            assert!(is_first(&(path() + ".begun")), "it ran twice");
            after(path());
        }
        _ => {}
    }
    Ok((x * x, Vec::new()))
}

type Acted = ninf_runtime::Result<(u64, Vec<u8>), u64>;

/// A map in which the task `at` does `act`, with its results as they come.
fn acts<'a>(
    pool: &'a Pool,
    at: u64,
    act: u8,
    path: &'a str,
) -> impl Iterator<Item = (usize, Acted)> + 'a {
    let call = move |x| match x == at {
        true => acting::remote(pool, x, act, path.as_bytes()).repeatable(),
        false => acting::remote(pool, x, 0, &b""[..]).repeatable(),
    };
    pool.map(0..TASKS, call).as_completed()
}

/// Checks that all the other tasks have one right result each, and gives that of the task `at`.
#[track_caller]
fn only(at: u64, results: impl Iterator<Item = (usize, Acted)>) -> Acted {
    let mut results = Vec::from_iter(results);
    results.sort_by_key(|it| it.0);
    assert!(results.iter().map(|it| it.0 as u64).eq(0..TASKS));
    let own = results.remove(at as usize).1;
    for (x, result) in results {
        assert_eq!(result.unwrap(), ((x * x) as u64, Vec::new()));
    }
    own
}

#[test]
fn each_task_has_its_own_result_or_error() {
    let pool = site().pool(2).unwrap();
    let raised = only(15_000, acts(&pool, 15_000, b'e', ""));
    assert_eq!(raised.unwrap_err().into_routine().unwrap(), 15_000);
    fails(
        only(9000, acts(&pool, 9000, b'p', "")),
        ErrorKind::Panicked,
        &["acting", "at 9000"],
    );
    assert_eq!(
        only(9001, acts(&pool, 9001, b'b', "")).unwrap().1,
        [7; 1 << 20]
    );
    let large = "x".repeat(100_000);
    assert_eq!(
        only(9002, acts(&pool, 9002, 0, &large)).unwrap().0,
        9002 * 9002
    );
    assert_eq!(pool.sites()[0].calls, 4 * TASKS - 1);
    let squares = pool.map(0..TASKS, |x| square::remote(&pool, x).repeatable());
    assert!(squares.map(Result::unwrap).eq((0..TASKS).map(|x| x * x)));
}

#[test]
fn a_long_task_holds_up_no_other_and_runs_once() {
    let (pool, folder) = (site().pool(2).unwrap(), Folder::new());
    for at in [10_000, 19_990] {
        let gate = folder.at(&at.to_string());
        let mut results = acts(&pool, at, b'w', &gate);
        let others = Vec::from_iter(results.by_ref().take(TASKS as usize - 1));
        folder.file(&at.to_string(), "");
        assert_eq!(
            only(at, others.into_iter().chain(results)).unwrap().0,
            at * at
        );
    }
}

#[test]
fn a_crash_and_a_time_limit_fail_only_their_own_task() {
    let (pool, folder) = (
        site().pool_with(PoolOptions::new(2).retries(1)).unwrap(),
        Folder::new(),
    );
    assert_eq!(
        only(9000, acts(&pool, 9000, b'k', &folder.at("mark")))
            .unwrap()
            .0,
        9000 * 9000
    );
    fails(
        only(9000, acts(&pool, 9000, b'a', "")),
        ErrorKind::WorkerLost,
        &["2 workers", "SIGABRT"],
    );
    pool.set_timeouts(Timeouts::new().execution(Duration::from_secs(2)));
    let late = only(9000, acts(&pool, 9000, b'w', &folder.at("never")));
    fails(late, ErrorKind::Timeout, &["acting", "execution timeout"]);
}

#[test]
fn a_task_that_exits_fails_alone() {
    let pool = site().pool(2).unwrap();
    let error = only(9000, acts(&pool, 9000, b'x', "")).unwrap_err();
    says(&error, &["acting", "3"]);
}

#[ninf_remote]
fn double(x: &mut u64) {
    *x *= 2;
}

#[ninf_remote]
fn double_all(x: &mut [u64]) {
    x.iter_mut().for_each(|it| *it *= 2);
}

#[ninf_remote]
fn lengthen(x: &mut Vec<u64>) {
    x.push(2 * x[0]);
}

#[test]
fn brief_tasks_change_the_callers_memory() {
    let (pool, mut all) = (site().pool(2).unwrap(), Vec::from_iter(0..TASKS));
    (pool.map(&mut all, |x| double::remote(&pool, x).repeatable())).for_each(Result::unwrap);
    assert!(all.iter().copied().eq((0..TASKS).map(|x| 2 * x)));
    (pool.map(all.chunks_mut(2), |x| {
        double_all::remote(&pool, x).repeatable()
    }))
    .for_each(Result::unwrap);
    assert!(all.iter().copied().eq((0..TASKS).map(|x| 4 * x)));
    let mut lists = Vec::from_iter((0..TASKS).map(|x| vec![x]));
    (pool.map(&mut lists, |x| lengthen::remote(&pool, x).repeatable())).for_each(Result::unwrap);
    assert!(lists.into_iter().eq((0..TASKS).map(|x| vec![x, 2 * x])));
}
