//! Calls and maps when nothing fails.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ninf_runtime::ErrorKind::{Callback, Cancelled, Closed, Config};
use ninf_runtime::{PoolOptions, ninf_remote, wait_all};
use support::*;

use super::{after, is_first, square};

#[ninf_remote]
fn scaled(values: &mut [f64], mut factor: impl FnMut(usize) -> f64) -> usize {
    let factor = factor(values.len());
    values.iter_mut().for_each(|value| *value *= factor);
    values.len()
}

#[test]
fn a_pool_takes_calls_as_a_handle_does() {
    let pool = site().pool(2).unwrap();
    assert_eq!(square::remote(&pool, 7).call().unwrap(), 49);
    let sessions = (0..50).map(|x| square::remote(&pool, x).submit().unwrap());
    let results = wait_all(sessions.collect::<Vec<_>>()).into_iter();
    assert!(results.map(Result::unwrap).eq((0..50).map(|x| x * x)));

    let (mut values, mut asked) = (vec![1.5; 100_000], 0);
    let call = scaled::remote(&pool, &mut values, |count| {
        asked = count;
        2.0
    });
    assert_eq!(call.call().unwrap(), 100_000);
    assert_eq!((asked, values), (100_000, vec![3.0; 100_000]));

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let awaited = runtime.block_on(async { square::remote(&pool, 9).await });
    assert_eq!(awaited.unwrap(), 81);
    assert_eq!(pool.sites()[0].calls, 53);
    pool.close().unwrap();
    let late = square::remote(&pool, 1).call();
    fails(late, Closed, &["square", "pool"]);
}

#[test]
fn a_map_keeps_the_order_and_takes_items_lazily() {
    let (pool, taken) = (site().pool(3).unwrap(), Cell::new(0));
    let endless = (0..).inspect(|&x| taken.set(x));
    let squares = pool.map(endless, |x| square::remote(&pool, x));
    for (x, result) in (0..70_000).zip(squares) {
        assert_eq!(result.unwrap(), x * x);
        assert!(taken.get() - x <= 1 << 16);
    }
    assert_eq!(pool.map(0..0, |x| square::remote(&pool, x)).count(), 0);
}

#[test]
fn an_item_whose_call_cannot_be_made_fails_alone_and_keeps_its_place() {
    let pool = site().pool(2).unwrap();
    let squares = pool.try_map(["2", "two", "3"], |text| {
        let refuse = |_| ninf_runtime::Error::new(ninf_runtime::ErrorKind::Argument, text);
        Ok(square::remote(&pool, text.parse::<u64>().map_err(refuse)?))
    });
    let results = Vec::from_iter(squares.map(|it| it.map_err(|error| error.to_string())));
    assert_eq!(results, [Ok(4), Err("two".to_owned()), Ok(9)]);
}

#[test]
fn a_map_writes_inout_arguments_and_answers_callbacks() {
    let (pool, asked) = (site().pool(2).unwrap(), Arc::new(AtomicU64::new(0)));
    let mut rows = vec![vec![1.0; 3]; 200];
    let lengths = pool.map(rows.iter_mut().enumerate(), |(at, row)| {
        let asked = asked.clone();
        scaled::remote(&pool, row, move |_| {
            asked.fetch_add(1, Ordering::Relaxed);
            at as f64
        })
    });
    assert_eq!(lengths.sum::<ninf_runtime::Result<usize>>().unwrap(), 600);
    assert!((0..).zip(rows).all(|(at, row)| row == [f64::from(at); 3]));
    assert_eq!(asked.load(Ordering::Relaxed), 200);
}

#[test]
fn short_tasks_are_not_held_behind_a_long_one() {
    let (pool, folder) = (site().pool(2).unwrap(), Folder::new());
    let gate = |at| match at {
        2500 => folder.at("gate"),
        _ => String::new(),
    };
    let map = pool.map(0..5000, |at| after::remote(&pool, gate(at)).cost(1.0));
    let mut results = map.as_completed();
    let mut seen: Vec<_> = results.by_ref().take(4999).map(|(at, _)| at).collect();
    seen.sort_unstable();
    assert!(seen.into_iter().eq((0..5000).filter(|&at| at != 2500)));
    folder.file("gate", "");
    let rest: Vec<_> = results.map(|(at, result)| (at, result.is_ok())).collect();
    assert_eq!(rest, [(2500, true)]);
}

#[test]
fn dropping_a_map_or_a_session_frees_the_workers() {
    let (pool, folder) = (site().pool(1).unwrap(), Folder::new());
    let gate = |at| [String::new(), folder.at("never")][usize::from(at > 0)].clone();
    let mut map = pool.map(0..100, |at| after::remote(&pool, gate(at)));
    map.next().unwrap().unwrap();
    drop(map);
    let sessions = [1, 2].map(|at| after::remote(&pool, gate(at)).submit().unwrap());
    for session in sessions.into_iter().rev() {
        session.cancel();
        fails(session.wait(), Cancelled, &["after"]);
    }
    assert_eq!(square::remote(&pool, 3).call().unwrap(), 9);
}

#[test]
fn calls_that_are_both_cancelled_and_recalled_cost_no_worker() {
    let pool = site().pool(2).unwrap();
    for taken in (100..1500).step_by(50) {
        let map = pool.map(0.., |x| square::remote(&pool, x));
        assert_eq!(map.take(taken).flatten().count(), taken);
    }
    assert_eq!(pool.sites()[0].lost, 0);
}

#[ninf_remote]
fn ballast(mebibytes: usize) -> Vec<u8> {
    vec![0; mebibytes << 20]
}

#[test]
fn big_results_keep_a_map_from_running_far_ahead() {
    let (pool, taken) = (site().pool(1).unwrap(), Cell::new(0));
    let endless = (1..).inspect(|&count| taken.set(count));
    let map = pool.map(endless, |_| ballast::remote(&pool, 64));
    assert_eq!(map.take(4).flatten().count(), 4);
    assert!(taken.get() <= 12, "{taken:?}");
}

#[test]
fn a_callback_that_waits_for_its_own_pool_is_refused() {
    let pool = site().pool(1).unwrap();
    let mut inner = None;
    let call = scaled::remote(&pool, &mut [], |_| {
        inner = Some(square::remote(&pool, 2).call());
        0.0
    });
    call.call().unwrap();
    fails(inner.unwrap(), Callback, &["its own pool"]);
}

#[ninf_remote]
fn noted(folder: &str, x: u64) -> Result<u64, String> {
    assert!(is_first(&format!("{folder}/{x}")), "{x} has run before");
    (x != 7).then_some(x + 1).ok_or("unlucky".to_owned())
}

#[test]
fn a_journal_resumes_its_own_sweep_only() {
    let (pool, folder) = (site().pool(2).unwrap(), Folder::new());
    let (marks, journal) = (folder.at(""), folder.at("journal"));
    let sweep = |items: std::ops::Range<u64>| {
        let map = pool.map(items, |x| noted::remote(&pool, &marks, x));
        map.journal(&journal)
    };
    assert_eq!(sweep(0..20).unwrap().flatten().count(), 19);
    let mut resumed = sweep(0..40).unwrap();
    fails(sweep(0..40), Config, &["in use"]);
    for (x, result) in (0..).zip(&mut resumed) {
        match x {
            7 => says(&result.unwrap_err(), &["unlucky"]),
            _ => assert_eq!(result.unwrap(), x + 1),
        }
    }
    drop(resumed);
    // Any task that ran again would panic.
    let edited = sweep(30..45).unwrap().map(Result::unwrap);
    assert!(edited.eq(31..46));
    let other = pool.map(0..40, |x| square::remote(&pool, x));
    let results: Vec<_> = other.journal(&journal).unwrap().collect();
    let [only] = results.try_into().unwrap();
    fails(only, Config, &["noted", "square"]);
}

struct Table {
    values: Vec<u64>,
    offset: u64,
}

#[ninf_remote]
impl Table {
    fn new(values: Vec<u64>) -> Result<Self, String> {
        let table = (!values.is_empty()).then_some(Self { values, offset: 0 });
        table.ok_or("it is empty".to_owned())
    }

    fn shift(&mut self, by: u64) {
        self.offset += by;
    }

    fn look_up(&self, at: usize) -> u64 {
        self.values[at] + self.offset
    }

    fn quit(&self) {
        std::process::exit(3);
    }
}

#[test]
fn every_object_of_a_pool_gets_the_constructor_and_the_setups_once() {
    let (site, values) = (site(), Vec::from_iter(0..50_000));
    let make = |values| site.object_pool(PoolOptions::new(2), |it| TableHandle::new(it, values));
    let tables = make(values).unwrap();
    tables.shift(5).on_every_worker().call().unwrap();
    for round in 1..=3 {
        has_workers(&tables, &[2]);
        let found = tables.map(0..2000, |at| {
            let call = tables.look_up(at);
            call.with_stats(|stats| assert!(stats.bytes_sent < 200))
        });
        assert!(found.map(Result::unwrap).eq(5..2005));
        assert!(tables.quit().call().is_err());
        eventually(|| tables.sites()[0].started == 2 + round);
    }
    let refused = make(Vec::new()).err().unwrap();
    says(&refused, &["it is empty"]);
}

#[test]
fn a_journal_counts_shared_input_as_input() {
    let (site, folder) = (site(), Folder::new());
    let sweep = |value, shift| {
        let make = |site: &_| TableHandle::new(site, vec![value]);
        let tables = site.object_pool(PoolOptions::new(1), make).unwrap();
        tables.shift(shift).on_every_worker().call().unwrap();
        let map = tables.map([0], |at| tables.look_up(at));
        let result = map.journal(folder.at("journal")).unwrap().next();
        result.unwrap().map(|sum| (sum, tables.sites()[0].calls))
    };
    assert_eq!(sweep(1, 2).unwrap(), (3, 1));
    assert_eq!(sweep(1, 2).unwrap(), (3, 0));
    assert_eq!(sweep(2, 2).unwrap(), (4, 1));
    assert_eq!(sweep(1, 3).unwrap(), (4, 1));
}

#[ninf_remote]
fn lengthen(file: ninf_runtime::InOutFile, gate: String) {
    after(gate);
    let text = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, text + "x").unwrap();
}

#[test]
fn an_inout_file_is_replaced_only_once_its_task_is_in_the_journal() {
    let (pool, folder) = (site().pool(1).unwrap(), Folder::new());
    let files = ["a", "b", "c"].map(|name| folder.at(name));
    files.iter().for_each(|it| std::fs::write(it, "").unwrap());
    let gates = [String::new(), folder.at("gate"), String::new()];
    let sweep = |journal| {
        let tasks = files.iter().zip(gates.clone());
        let map = pool.map(tasks, |(file, gate)| lengthen::remote(&pool, file, gate));
        map.journal(folder.at(journal)).unwrap()
    };
    // The first map stands still, as if its program had been killed, while its tasks end.
    let mut first = sweep("journal");
    first.next().unwrap().unwrap();
    folder.file("gate", "");
    square::remote(&pool, 0).call().unwrap();
    std::fs::copy(folder.at("journal"), folder.at("copy")).unwrap();
    sweep("copy").for_each(Result::unwrap);
    for file in &files {
        assert_eq!(std::fs::read_to_string(file).unwrap(), "x");
    }
}

#[ninf_remote]
fn weigh_all(weights: std::collections::HashMap<String, u64>) -> u64 {
    weights.values().sum()
}

#[test]
fn a_journal_finds_a_hash_map_again_until_its_version_changes() {
    let (pool, folder) = (site().pool(1).unwrap(), Folder::new());
    let version = |name| ninf_runtime::JournalOptions::new(folder.at("journal")).version(name);
    let sweep = |options| {
        let weights = std::collections::HashMap::from_iter((0..100).map(|k| (k.to_string(), k)));
        let map = pool.map([weights], |it| weigh_all::remote(&pool, it));
        let result = map.journal_with(options).unwrap().next().unwrap();
        result.map(|sum| (sum, pool.sites()[0].calls))
    };
    assert_eq!(sweep(version("1")).unwrap(), (4950, 1));
    assert_eq!(sweep(version("1")).unwrap(), (4950, 1));
    fails(sweep(version("2")), Config, &["OldResults::Rerun"]);
    let rerun = version("2").old_results(ninf_runtime::OldResults::Rerun);
    assert_eq!(sweep(rerun).unwrap(), (4950, 2));
}

#[test]
fn a_setup_that_was_given_up_too_late_reaches_later_workers_too() {
    let make = |site: &_| TableHandle::new(site, vec![0]);
    let tables = site().object_pool(PoolOptions::new(1), make).unwrap();
    drop(tables.shift(1).on_every_worker().submit().unwrap());
    assert_eq!(tables.look_up(0).call().unwrap(), 1);
    assert!(tables.quit().call().is_err());
    assert_eq!(tables.look_up(0).call().unwrap(), 1);
}
