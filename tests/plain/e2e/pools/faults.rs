//! Lost workers, failing sites and stragglers.

use std::time::Duration;

use ninf_runtime::ErrorKind::{Launch, Panicked, Timeout, WorkerLost};
use ninf_runtime::{PoolOptions, Result, ninf_remote};
use support::*;

use super::{after, is_first, square};

#[ninf_remote]
fn bump(values: &mut [u64], mark: &str) {
    values.iter_mut().for_each(|value| *value += 1);
    if is_first(mark) {
        std::process::exit(3);
    }
}

#[test]
fn only_a_repeatable_call_runs_again_and_its_inputs_are_intact() {
    let (pool, folder) = (site().pool(1).unwrap(), Folder::new());
    let mut values = vec![1; 300_000];
    let lost = bump::remote(&pool, &mut values, folder.at("a")).call();
    fails(lost, WorkerLost, &["bump", "3"]);
    let mark = folder.at("b");
    let call = bump::remote(&pool, &mut values, &mark);
    call.repeatable().call().unwrap();
    assert_eq!(values, vec![2; 300_000]);
    let site = &pool.sites()[0];
    assert_eq!((site.started, site.lost, site.calls), (3, 2, 1));
}

#[ninf_remote]
fn fragile(x: u64) -> u64 {
    if x % 1000 == 500 {
        std::process::exit(4);
    }
    assert_ne!(x, 77, "a mere panic");
    x
}

#[test]
fn an_input_that_kills_workers_fails_alone() {
    let site = site();
    for (is_repeatable, words) in [(true, &["3 workers", "\n  3. "][..]), (false, &["4"])] {
        let pool = site.pool_with(PoolOptions::new(2).retries(2)).unwrap();
        let results = pool.map(0..3000, |x| match is_repeatable {
            true => fragile::remote(&pool, x).repeatable(),
            false => fragile::remote(&pool, x),
        });
        let results: Vec<_> = results.collect();
        assert_eq!(results.len(), 3000);
        for (x, result) in (0..).zip(results) {
            match x {
                500 | 1500 | 2500 => fails(result, WorkerLost, words),
                77 => fails(result, Panicked, &["a mere panic"]),
                _ => assert_eq!(result.unwrap(), x),
            }
        }
    }
}

#[test]
fn a_failing_site_is_left_alone_and_tried_again() {
    let (good, folder) = (site(), Folder::new());
    let bad = good.with_work_directory(folder.at("later"));
    let options = PoolOptions::new(2).at_most(1).also(&bad);
    let pool = good.pool_with(options).unwrap();
    assert_eq!(square::remote(&pool, 4).call().unwrap(), 16);
    eventually(|| pool.sites()[1].refusals >= 2);
    let error = pool.sites()[1].last_error.clone().unwrap();
    says(&error, &["later"]);
    std::fs::create_dir(folder.at("later")).unwrap();
    has_workers(&pool, &[1, 1]);
}

#[test]
fn a_map_ends_with_one_error_when_no_site_works() {
    let pool = site().with_program("/no/such/program").pool(4).unwrap();
    let results: Vec<Result<_>> = pool.map(0.., |x| square::remote(&pool, x)).collect();
    let [only] = results.try_into().unwrap();
    fails(only, Launch, &["/no/such/program"]);
}

#[test]
fn a_timeout_counts_from_the_submission_and_spares_other_calls() {
    let (pool, folder) = (site().pool(1).unwrap(), Folder::new());
    let brief = Duration::from_millis(50);
    let first = after::remote(&pool, folder.at("gate")).submit().unwrap();
    let queued = square::remote(&pool, 1).timeout(brief).call();
    fails(queued, Timeout, &["square"]);
    folder.file("gate", "");
    first.wait().unwrap();
    let running = after::remote(&pool, folder.at("never")).timeout(brief);
    fails(running.call(), Timeout, &["after"]);
    assert_eq!(square::remote(&pool, 2).call().unwrap(), 4);
}

/// The first run of task 5 lasts until it is cancelled.
#[ninf_remote]
fn straggler(mark: &str, x: u64) -> u64 {
    if x == 5 && is_first(mark) {
        eventually(ninf_runtime::is_cancelled);
        std::fs::remove_file(mark).unwrap();
        return 0;
    }
    x
}

#[test]
fn a_straggler_runs_twice_and_the_first_result_wins() {
    let pool = site().pool_with(PoolOptions::new(2).speculate(true));
    let (pool, folder) = (pool.unwrap(), Folder::new());
    let mark = folder.at("mark");
    let results = pool.map(0..20, |x| straggler::remote(&pool, &mark, x).repeatable());
    assert!(results.map(Result::unwrap).eq(0..20));
    eventually(|| !std::fs::exists(&mark).unwrap());
}

#[ninf_remote]
fn picky() {
    if std::env::var_os("BROKEN").is_some() {
        std::process::exit(5);
    }
    // So short that the good worker always has more waiting, which a repeated task must get past.
    std::thread::sleep(Duration::from_millis(1));
}

#[test]
fn a_site_whose_workers_all_crash_is_backed_off() {
    let good = site();
    let options = PoolOptions::new(2).retries(100).at_most(1);
    let pool = good.pool_with(options.also(&good.with_env("BROKEN", "1")));
    let (pool, start) = (pool.unwrap(), std::time::Instant::now());
    picky::remote(&pool).repeatable().call().unwrap();
    let before = pool.sites()[1].lost;
    let results = pool.map(0.., |_| picky::remote(&pool).repeatable());
    let until_five_more = results.take_while(|_| pool.sites()[1].lost < before + 5);
    until_five_more.for_each(Result::unwrap);
    // The pauses between them double from 0.2 s.
    assert!(start.elapsed() >= Duration::from_secs(3));
}
