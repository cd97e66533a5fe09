//! Shared memory and its fallback, and calls that nobody waits for.

use std::sync::mpsc;

use ninf_runtime::ErrorKind::{Protocol, WorkerLost};
use ninf_runtime::{Route, Site, ninf_remote};
use support::*;

use crate::common::{SHORT, big};
use crate::native;
use crate::scenario::{scenario, transport};
use crate::subject::subject;

const LOCAL: &str = "url = 'local'";
/// If each had to wait for a heartbeat, they would outlast the scenario's patience.
const ROUNDS: usize = 45;

#[ninf_remote]
fn overwrite(byte: u8, after_a_while: bool) {
    if after_a_while {
        // The client and the worker's supervisor go to sleep on the socket meanwhile.
        std::thread::sleep(SHORT);
    }
    native::overwrite_shared_memory(byte);
}

/// The route of a new worker, once small calls, big ones and a callback have gone over it.
fn working_route(site: &Site) -> Route {
    let (x, (subject, _)) = (big(), subject(site));
    assert_eq!(subject.sum(&x).call().unwrap(), x.iter().sum::<u64>());
    assert!(subject.iota(x.len() as u64).call().unwrap() == x);
    assert_eq!(subject.ask(|| 5).call().unwrap(), 5);
    subject.route().unwrap()
}

#[test]
fn the_chosen_transport_is_the_one_in_use() {
    scenario(|bed| {
        let expected = match std::env::var("FAULTS_TRANSPORT").as_deref() {
            Ok("socket") => "a Unix socket",
            Ok("tcp") => "in clear",
            Ok("tls") => "with TLS",
            _ => "shared memory",
        };
        let route = working_route(&bed.site_with(&transport())).to_string();
        says(&route, &[expected]);
    });
}

#[test]
fn a_local_worker_shares_memory_unless_told_not_to() {
    scenario(|bed| {
        assert!(working_route(&bed.site_with(LOCAL)).is_shared_memory());
        let site = bed.site_with(&format!("{LOCAL}\nshared_memory = false"));
        assert!(!working_route(&site).is_shared_memory());
    });
}

#[test]
fn a_worker_that_cannot_have_shared_memory_uses_the_socket() {
    scenario(|bed| {
        set_limit(Resource::Fsize, 1 << 20);
        let route = working_route(&bed.site_with(LOCAL));
        assert!(!route.is_shared_memory());
        assert_eq!(route.to_string(), "a Unix socket on this host");
    });
}

#[test]
fn a_routine_that_overwrites_the_shared_memory_is_told_so() {
    scenario(|bed| {
        let site = bed.site_with(LOCAL);
        for (byte, late) in [0, 1, 0xff]
            .into_iter()
            .flat_map(|byte| [(byte, false), (byte, true)])
        {
            let handle = site.handle().unwrap();
            let error = overwrite::remote(&handle, byte, late).call().unwrap_err();
            // Either end may be the first to notice.
            assert!(matches!(error.kind(), Protocol | WorkerLost), "{error}");
            says(&error, &["memory was overwritten"]);
            assert!(!handle.is_ready());
        }
    });
}

#[test]
fn calls_behind_a_brief_one_run_although_nobody_waits() {
    scenario(|bed| {
        let (gate, (subject, _)) = (bed.gate("gate"), subject(&bed.site()));
        for round in 0..ROUNDS {
            for _ in 0..20 {
                subject.count().call().unwrap();
            }
            // The supervisor is by turns ticking, taking over and asleep.
            std::thread::sleep(std::time::Duration::from_millis(round as u64 % 3 * 8));
            let (tell, told) = mpsc::channel();
            let brief: Vec<_> = (0..5).map(|_| subject.count().submit().unwrap()).collect();
            let asking = subject
                .ask(move || u32::from(tell.send(()).is_ok()))
                .submit()
                .unwrap();
            let last = subject.hold(&gate.path).submit().unwrap();
            told.recv_timeout(PATIENCE).unwrap();
            drop(gate.reached());
            assert_eq!(asking.wait().unwrap(), 1);
            assert_eq!(last.wait().unwrap() as usize, 27 * (round + 1));
            drop(brief);
        }
    });
}

#[test]
fn a_callback_arrives_while_a_timed_out_call_is_still_in_its_own() {
    scenario(|bed| {
        // No heartbeat comes to the rescue.
        let (subject, _) = subject(&bed.site_with(&format!("{LOCAL}\nheartbeat_timeout = '1h'")));
        let outlasting = subject.ask(|| {
            std::thread::sleep(SHORT * 2);
            let another_thread = || {
                let (tell, told) = mpsc::channel();
                let asking = subject.ask(move || u32::from(tell.send(()).is_ok()));
                let _session = asking.submit().unwrap();
                told.recv_timeout(PATIENCE).unwrap();
            };
            std::thread::scope(|scope| scope.spawn(another_thread).join().unwrap());
            1
        });
        assert!(outlasting.timeout(SHORT).call().is_err());
    });
}
