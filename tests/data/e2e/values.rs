//! What a handle can stand for, and where it is accepted.

use ninf_runtime::ErrorKind::Argument;
use ninf_runtime::ndarray::{Array2, ArrayView2, array};
use ninf_runtime::{Arg, Data, DataHandle, PoolOptions, Serde, Value, ninf_remote};
use serde::{Deserialize, Serialize};

use crate::routines::*;
use crate::*;

#[test]
fn a_handle_stands_for_in_inout_and_out() {
    for target in targets(&site(), 2) {
        let mut x = ones();
        add::remote(&target, &mut x, 2).call().unwrap();
        assert_eq!(total::remote(&target, &x).call().unwrap().0, 3 * LEN as u64);
        let mut y = DataHandle::<u64>::empty();
        plus::remote(&target, &x, vec![4; LEN])
            .call_into(&mut y)
            .unwrap();
        let z = plus::remote(&target, &y, &y).defer().unwrap();
        assert_eq!(target.traffic().fetched, 0);
        assert_eq!([&x, &y, &z].map(level), [3, 7, 14]);
        assert_eq!(
            (target.traffic().sent, target.traffic().fetched),
            (BYTES, 3 * BYTES)
        );
    }
}

#[test]
fn a_clone_keeps_the_value_that_it_was_made_with() {
    let (worker, mut x) = (handle(), ones());
    let mut versions = Vec::new();
    for _ in 0..4 {
        add::remote(&worker, &mut x, 1).defer().unwrap();
        versions.push(x.clone());
    }
    assert_eq!(Vec::from_iter(versions.iter().map(level)), [2, 3, 4, 5]);
}

#[test]
fn a_routine_that_writes_to_its_input_changes_nothing() {
    let worker = handle();
    for len in [0, 8, 5000, 300_000] {
        let x = DataHandle::new(vec![1.0; len]).unwrap();
        for _ in 0..2 {
            let sum = native::scribble::remote(&worker, len as i32, &x).call();
            assert_eq!(sum.unwrap(), len as f64);
        }
    }
}

#[ninf_remote]
fn corner(a: ArrayView2<f64>) -> f64 {
    a[(a.nrows() - 1, 0)]
}

#[test]
fn shapes_are_kept_and_checked_and_a_refused_call_loses_nothing() {
    let worker = handle();
    let mut a = DataHandle::new(array![[1.0, 2.0], [3.0, 4.0]].t()).unwrap();
    native::negate::remote(&worker, 2, &mut a).defer().unwrap();
    let wrong = native::negate::remote(&worker, 3, &mut a).defer();
    fails(wrong, Argument, &["`INOUT double x", "[9]", "[2, 2]"]);
    assert_eq!(
        a.fetch::<Array2<f64>>().unwrap(),
        array![[-1.0, -3.0], [-2.0, -4.0]]
    );

    let big = native::fill::remote(&worker, 400, 0.5).defer().unwrap();
    assert_eq!(big.info().shape, Some(vec![400, 400]));
    for _ in 0..2 {
        assert_eq!(
            corner::remote(&worker, &big).call().unwrap(),
            399.0 * 400.0 + 0.5
        );
    }
    let flat = DataHandle::new(vec![0.0, 1.0, 2.0, 3.0]).unwrap();
    fails(
        corner::remote(&worker, &flat).call(),
        Argument,
        &["a 2-D array"],
    );
    assert_eq!(
        corner::remote(&worker, flat.with_shape(&[2, 2]).unwrap())
            .call()
            .unwrap(),
        2.0
    );
    fails(ones().with_shape(&[3, 3]), Argument, &["[1000]", "[3, 3]"]);
    fails(ones().erase().cast::<f32>(), Argument, &["float"]);
    fails(DataHandle::<u64>::empty().wait(), Argument, &["empty"]);
    let plain = add::remote(&worker, &mut vec![1], 1).defer();
    fails(plain, Argument, &["`submit`"]);
}

#[test]
fn sections_give_the_results_of_an_ordinary_call() {
    let worker = handle();
    let (input, mut inout): (Vec<i32>, Vec<i32>) = ((1..=12).collect(), (21..=32).collect());
    let (held_in, mut held) = (
        DataHandle::new(&input).unwrap(),
        DataHandle::new(&inout).unwrap(),
    );
    let plain = shrink::block::remote(&worker, &input, &mut inout)
        .call()
        .unwrap();
    let kept = shrink::block::remote(&worker, &held_in, &mut held)
        .defer()
        .unwrap();
    assert_eq!(held.fetch::<Vec<i32>>().unwrap(), inout);
    assert_eq!(
        (
            kept.0.fetch().unwrap(),
            kept.1.fetch().unwrap(),
            kept.2.fetch().unwrap()
        ),
        plain
    );
}

#[derive(Debug, PartialEq, Serialize, Deserialize, Data)]
struct Label {
    text: String,
}

#[ninf_remote]
fn label(number: u64, words: &str) -> (Label, String) {
    let text = words.repeat(number as usize);
    (Label { text: text.clone() }, text)
}

#[ninf_remote]
fn measure(label: &Label, more: &mut String) -> u64 {
    more.push('!');
    label.text.len() as u64
}

#[test]
fn numbers_text_and_serde_values_can_be_left_and_passed_on() {
    let pool = site().pool(2).unwrap();
    let (sum, _) = total::remote(&pool, ones()).defer().unwrap();
    let (made, mut text) = label::remote(&pool, &sum, "ab").defer().unwrap();
    let length = measure::remote(&pool, &made, &mut text).defer().unwrap();
    assert_eq!(length.fetch::<u64>().unwrap(), 2000);
    assert_eq!(text.fetch::<String>().unwrap(), "ab".repeat(LEN) + "!");
    assert_eq!(
        made.fetch::<Serde<Label>>().unwrap().0.text,
        "ab".repeat(LEN)
    );
}

#[test]
fn a_dynamic_call_gives_a_handle_for_each_result() {
    let worker = handle();
    let negate = worker.routine("native/negate").unwrap();
    let args = vec![Arg::input(1), Value::from(vec![2.5]).into()];
    let mut x = negate
        .remote(&worker, args)
        .defer()
        .unwrap()
        .remove(1)
        .unwrap();
    let size = Arg::input::<i32>(DataHandle::<i32>::new(1).unwrap());
    let sized = negate
        .remote(&worker, vec![size, Arg::inout(&mut x)])
        .call();
    fails(sized, Argument, &["`IN int n`", "size"]);
    let shared = negate
        .remote(&worker, vec![Arg::input(1), Arg::input(&x)])
        .call();
    fails(shared, Argument, &["`&mut`"]);
    assert_eq!(x.fetch::<f64>().unwrap(), -2.5);
    negate
        .remote(&worker, vec![Arg::input(1), Arg::inout(&mut x)])
        .call()
        .unwrap();
    assert_eq!(x.fetch::<f64>().unwrap(), 2.5);
}

struct Table(u64);

#[ninf_remote]
impl Table {
    fn new(rows: &[u64]) -> Self {
        Self(rows.iter().sum())
    }

    fn size(&self, folder: String) -> u64 {
        meet(&[self.0], folder, 3).0
    }
}

#[test]
fn a_constructor_gets_its_data_on_every_worker_and_it_is_sent_once() {
    let (site, rows, folder) = (site(), ones(), Folder::new());
    let pool = site
        .object_pool(PoolOptions::new(3), |it| TableHandle::new(it, &rows))
        .unwrap();
    let sizes = pool.map(0..3, |_| pool.size(folder.at("")));
    assert_eq!(sizes.sum::<Result<u64>>().unwrap(), 3 * LEN as u64);
    assert_eq!(rows.info().traffic.sent, BYTES);
}

#[test]
fn a_map_takes_handles_but_its_journal_does_not() {
    let (pool, x, folder) = (site().pool(2).unwrap(), ones(), Folder::new());
    let sums = pool.map(0..3000, |_| total::remote(&pool, &x));
    assert_eq!(
        sums.filter(|it| it.as_ref().unwrap().0 == LEN as u64)
            .count(),
        3000
    );
    assert_eq!(pool.traffic().sent, BYTES);
    let sums = pool
        .map(0..1, |_| total::remote(&pool, &x))
        .journal(folder.at("journal"));
    fails(sums.unwrap().next().unwrap(), Argument, &["journal"]);
}

#[test]
fn an_out_section_is_refused_where_it_would_lose_a_handles_other_elements() {
    let (worker, mut held) = (handle(), DataHandle::new(vec![7; 10]).unwrap());
    let (mut inout, mut a, mut b) = (vec![0; 10], vec![0; 10], vec![0; 10]);
    let call = shrink::stepped::remote(&worker, vec![1; 10], &mut inout);
    fails(
        call.call_into((&mut held, &mut a, &mut b)),
        Argument,
        &["section"],
    );
    assert_eq!(held.fetch::<Vec<i32>>().unwrap(), [7; 10]);
}
