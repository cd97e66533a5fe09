//! A server executable of its own, called from stubs that were built without the routines.

use std::process::Command;

use ninf_runtime::ErrorKind::{SignatureMismatch, UnknownEntry};
use ninf_runtime::{Arg, Site};
use support::*;

ninf_runtime::include_idl!("service_client");

mod stale {
    ninf_runtime::include_idl!("service_stale");
}

const SERVER: &str = env!("CARGO_BIN_EXE_service");

fn server() -> Site {
    site().with_program(SERVER)
}

#[test]
fn functions_and_objects() {
    let site = server();
    let dot = service::dot::remote(&site.handle().unwrap(), 2, [1.0, 2.0], [3.0, 4.0]);
    assert_eq!(dot.call().unwrap(), 11.0);
    let counter = service::CounterHandle::new(&site).unwrap();
    assert_eq!(
        [5, 6].map(|amount| counter.add(amount).call().unwrap()),
        [5, 11]
    );
}

#[test]
fn a_client_only_build_serves_nothing() {
    let dot = service::dot::remote(&handle(), 1, [1.0], [1.0]).call();
    fails(dot, UnknownEntry, &["service/dot", "with_program"]);
}

#[test]
fn an_outdated_client_is_told_what_differs() {
    let counter = stale::service::CounterHandle::new(&server()).unwrap();
    let words = [
        "service/counter.add",
        "IN int amount",
        "IN long amount",
        "client",
        "worker",
    ];
    fails(counter.add(5).call(), SignatureMismatch, &words);
    fails(
        counter.clear().call(),
        UnknownEntry,
        &["service/counter.clear", "it has: add"],
    );
    let cross = stale::service::cross::remote(&*counter, [0.0; 3]).call();
    fails(cross, UnknownEntry, &["service/cross", "service/dot"]);

    let add = counter.routine("add").unwrap();
    let results = add
        .remote(&*counter, vec![Arg::input(1), Arg::none()])
        .call()
        .unwrap();
    assert_eq!(
        results[1].as_slice::<i64>().unwrap(),
        [1],
        "nothing may have run before"
    );
}

#[test]
fn run_by_hand_it_lists_its_entries() {
    let (_, text) = exits(&mut Command::new(SERVER), 2);
    let entries = [
        "service/dot(IN int n, ",
        "service/counter.add(IN long amount, ",
    ];
    says(&text, &entries);
}
