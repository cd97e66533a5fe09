//! `impl` blocks.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;

use ninf_runtime::{Arg, ErrorKind, ninf_remote};
use support::*;

/// Neither `Send` nor serialisable.
struct Ledger {
    entries: Rc<RefCell<Vec<i64>>>,
    epitaph: Option<PathBuf>,
}

#[ninf_remote]
impl Ledger {
    const LIMIT: usize = 3;

    fn new(first: &[i64], sign: i64) -> Self {
        Self {
            entries: Rc::new(
                first
                    .iter()
                    .map(|entry| entry * sign)
                    .collect::<Vec<_>>()
                    .into(),
            ),
            epitaph: None,
        }
    }

    fn open(epitaph: String) -> Result<Ledger, u32> {
        if !epitaph.starts_with('/') {
            return Err(404);
        }
        let mut ledger = Self::new(&[], 1);
        ledger.epitaph = Some(epitaph.into());
        Ok(ledger)
    }

    fn asking(mut first: impl FnMut() -> i64) -> Self {
        Self::new(&[first()], 1)
    }

    #[cfg(any())]
    fn absent(&self, _: NoSuchType) {}

    fn add(&mut self, entry: i64) -> Result<usize, String> {
        let mut entries = self.entries.borrow_mut();
        if entries.len() == Self::LIMIT {
            return Err(format!("no room for {entry}"));
        }
        entries.push(entry);
        Ok(entries.len())
    }

    fn total(&self) -> (i64, u32) {
        (self.entries.borrow().iter().sum(), std::process::id())
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.epitaph
            .iter()
            .for_each(|path| std::fs::write(path, self.total().0.to_string()).unwrap());
    }
}

#[test]
fn an_object_keeps_its_state_also_after_an_error() {
    let ledger = LedgerHandle::new(&site(), vec![1, 2], -1).unwrap();
    assert_eq!(ledger.add(10).call().unwrap(), 3);
    assert_eq!(
        ledger.add(20).call().unwrap_err().into_routine().unwrap(),
        "no room for 20"
    );
    let pid = ninf_plain_tests::pid::remote(&ledger).call().unwrap();
    assert_eq!(ledger.total().call().unwrap(), (7, pid));
}

#[test]
fn a_constructor_can_fail_or_call_back() {
    let site = site();
    assert_eq!(
        LedgerHandle::open(&site, "relative").unwrap_err().routine(),
        Some(&404)
    );
    assert_eq!(
        LedgerHandle::open_many(&site, 2, "relative")
            .unwrap_err()
            .routine(),
        Some(&404)
    );
    let first = 5;
    assert_eq!(
        LedgerHandle::asking(&site, || first)
            .unwrap()
            .total()
            .call()
            .unwrap()
            .0,
        5
    );
}

#[test]
fn drop_runs_on_the_worker_when_the_handle_closes() {
    let site = site();
    let folder = Folder::new();
    let ledger = LedgerHandle::open(&site, folder.at("epitaph")).unwrap();
    ledger.add(42).call().unwrap();
    assert!(!folder.has("epitaph"));
    ledger.close().unwrap();
    assert_eq!(folder.read("epitaph"), "42");
}

#[test]
fn one_launch_makes_many_objects() {
    let site = site();
    let totals = |ledgers: Vec<LedgerHandle>| {
        ledgers
            .iter()
            .map(|ledger| ledger.total().call().unwrap())
            .unzip()
    };
    let shared = vec![1; 500_000];
    let (same, pids): (Vec<i64>, std::collections::HashSet<u32>) =
        totals(LedgerHandle::new_many(&site, 4, &shared, 2).unwrap());
    assert_eq!((same, pids.len()), (vec![1_000_000; 4], 4));
    let (each, _) =
        totals(LedgerHandle::new_each(&site, (1..=3).map(|rank| (vec![rank, 10], -1))).unwrap());
    assert_eq!(each, [-11, -12, -13]);
}

#[test]
fn a_method_needs_a_constructor_first() {
    let handle = site().with_entry("plain::objects/Ledger").handle().unwrap();
    let total = handle.routine("total").unwrap();
    fails(
        total.remote(&handle, vec![Arg::none(), Arg::none()]).call(),
        ErrorKind::Argument,
        &["Ledger.total", "constructors"],
    );
}
