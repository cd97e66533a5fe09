//! The addresses and the port that workers dial.

use std::net::TcpListener;

use support::*;

use crate::common::{CLIENT, cannot_start, worker};

/// The client's own, where its firewall drops everything.
const SILENT: &str = "198.18.1.3";

#[test]
#[ignore = "needs sshd"]
fn a_worker_that_can_dial_back_does_so_with_tls() {
    let bed = Bed::new();
    let route = worker(&bed.ssh("plain", "")).route().unwrap();
    assert!(!route.is_relayed() && route.is_encrypted(), "{route}");
}

#[test]
#[ignore = "needs sshd"]
fn all_workers_share_one_free_port_of_the_range() {
    let bed = Bed::new();
    let _taken = [20100, 20102].map(|port| TcpListener::bind(("0.0.0.0", port)).unwrap());
    let site = bed.ssh("plain", "path = 'direct'\nports = '20100-20102'");
    for handle in [worker(&site), worker(&site)] {
        says(&handle.route().unwrap(), &[":20101"]);
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_full_range_is_named() {
    let bed = Bed::new();
    let _taken = [20110, 20111].map(|port| TcpListener::bind(("0.0.0.0", port)).unwrap());
    let site = bed.ssh("plain", "path = 'direct'\nports = '20110-20111'");
    cannot_start(&site, &["20110", "20111", "ports"]);
}

#[test]
#[ignore = "needs sshd"]
fn dead_addresses_do_not_hide_a_live_one() {
    let bed = Bed::new();
    // On the worker's machine nothing listens at the second, and the third has no address.
    let addresses = format!("['{SILENT}', '127.0.0.1', 'nowhere.invalid', '{CLIENT}']");
    let lines = format!("path = 'direct'\nclient_addresses = {addresses}");
    let route = worker(&bed.ssh("plain", &lines)).route().unwrap();
    says(&route, &[CLIENT]);
}

#[test]
#[ignore = "needs sshd"]
fn each_address_is_listed_with_its_outcome() {
    let bed = Bed::new();
    let addresses = format!("['{SILENT}', '127.0.0.1', 'nowhere.invalid']");
    let lines = format!("path = 'direct'\nclient_addresses = {addresses}");
    let error = cannot_start(&bed.ssh("plain", &lines), &["client_addresses"]).to_string();
    let outcomes = [
        (SILENT, "no answer"),
        ("127.0.0.1", "refused"),
        ("nowhere.invalid", "lookup"),
    ];
    for (address, outcome) in outcomes {
        let mut parts = error.split(['\n', ';']);
        let listed = parts.any(|part| part.contains(address) && part.contains(outcome));
        assert!(listed, "no {outcome:?} for {address} in: {error}");
    }
}

#[test]
#[ignore = "needs sshd"]
fn dead_addresses_lead_to_the_relay() {
    let bed = Bed::new();
    let lines = format!("client_addresses = ['{SILENT}', '127.0.0.1']");
    let route = worker(&bed.ssh("plain", &lines)).route().unwrap();
    assert!(route.is_relayed(), "{route}");
}
