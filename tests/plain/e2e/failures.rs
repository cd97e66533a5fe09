//! Errors and panics of routines.

use ninf_runtime::ErrorKind::{Argument, Panicked, Routine};
use ninf_runtime::{Arg, Data, ninf_remote};
use serde::{Deserialize, Serialize};
use support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Trouble {
    Negative { at: usize },
}

type Outcome<T> = Result<T, Trouble>;

#[ninf_remote]
fn roots(x: &mut [f64]) -> Outcome<usize> {
    for (at, value) in x.iter_mut().enumerate() {
        *value = if *value < 0.0 {
            return Err(Trouble::Negative { at });
        } else {
            value.sqrt()
        };
    }
    Ok(x.len())
}

#[test]
fn an_err_reaches_the_caller_with_its_type_and_changes_nothing() {
    let handle = handle();
    let mut x = [4.0, -1.0];
    let error = roots::remote(&handle, &mut x).call().unwrap_err();
    assert_eq!((error.kind(), x), (Routine, [4.0, -1.0]));
    assert_eq!(
        error.to_string(),
        "plain::failures/roots: the routine failed: Negative { at: 1 }"
    );
    assert_eq!(error.into_routine().unwrap(), Trouble::Negative { at: 1 });
    assert_eq!(
        (roots::remote(&handle, &mut x[..1]).call().unwrap(), x[0]),
        (1, 2.0)
    );

    let untyped = handle.routine("plain::failures/roots").unwrap();
    fails(
        untyped
            .remote(&handle, vec![Arg::inout(&mut x), Arg::none()])
            .call(),
        Routine,
        &["Negative { at: 1 }"],
    );
}

const PANIC_LINE: u32 = line!() + 3;
#[ninf_remote]
fn element(x: &[u8], at: usize) -> u8 {
    x[at]
}

#[test]
fn a_panic_comes_back_with_its_message_and_place() {
    let handle = site().with_output(|_| {}).handle().unwrap();
    let place = format!("failures.rs:{PANIC_LINE}:5");
    fails(
        element::remote(&handle, vec![1], 9).call(),
        Panicked,
        &["element", "the index is 9", &place],
    );
    assert_eq!(element::remote(&handle, vec![1], 0).call().unwrap(), 1);
}

#[derive(Serialize, Deserialize, Data)]
enum Chain {
    End,
    Link(Box<Chain>),
    #[serde(skip)]
    Local,
}

#[ninf_remote]
fn depth(mut chain: &Chain) -> u32 {
    let mut depth = 0;
    while let Chain::Link(next) = chain {
        (chain, depth) = (next, depth + 1);
    }
    depth
}

#[test]
fn a_value_that_serde_refuses_fails_only_its_call() {
    let handle = handle();
    let chain = |links| (0..links).fold(Chain::End, |rest, _| Chain::Link(rest.into()));
    fails(
        depth::remote(&handle, Chain::Local).call(),
        Argument,
        &["depth", "chain", "cannot encode"],
    );
    fails(
        depth::remote(&handle, chain(400)).call(),
        Argument,
        &["depth", "chain", "256 levels"],
    );
    assert_eq!(depth::remote(&handle, chain(80)).call().unwrap(), 80);
}
