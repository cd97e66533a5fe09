//! Packets that vanish between the testbed's machines, for a while or for good.

use std::process::Command;

use ninf_runtime::ErrorKind::{HeartbeatTimeout, ObjectLost};
use ninf_runtime::Result;
use support::*;

use crate::common::big;
use crate::events;
use crate::scenario::{Bed, scenario};
use crate::subject::{SubjectHandle, subject};

const DIRECT: &str = "url = 'ssh://plain'\npath = 'direct'";
/// The worker dials again after three of eight heartbeats in this time.
const HEALS: &str = "reconnect_timeout = '12s'";
const NEVER_HEALS: &str = "heartbeat_timeout = '3s'\nreconnect_timeout = '3s'";

/// Drops one TCP port's packets on one of the client's links, both ways, until it is dropped.
struct Partition(String);

impl Partition {
    /// It begins once `bytes` more have passed.
    fn new(link: &str, port: u16, bytes: u64) -> Self {
        let table = format!("inet faults{port}");
        let chain = |hook: &str, way: &str| {
            let ours = format!("{way}name {link} tcp");
            format!(
                "chain {hook} {{
                    type filter hook {hook} priority 0
                    {ours} dport {port} tcp flags & (syn | ack) == syn counter name dials
                    {ours} dport {port} quota name passed drop
                    {ours} sport {port} quota name passed drop
                }}"
            )
        };
        let (input, output) = (chain("input", "iif"), chain("output", "oif"));
        let state = format!("counter dials {{ }}\nquota passed {{ over {bytes} bytes; }}");
        nft(&format!("table {table} {{\n{state}\n{input}\n{output}\n}}"));
        Self(table)
    }

    /// Of the port that this object's worker dials. Its ssh connection stays.
    fn of_data(subject: &SubjectHandle, bytes: u64) -> Self {
        let route = subject.route().unwrap().to_string();
        let address = route.strip_prefix("direct TCP to ").unwrap();
        let port = address.split([':', ',']).nth(1).unwrap();
        Self::new("open", port.parse().unwrap(), bytes)
    }

    /// Heals once the old connection has been given up, and a new one has been tried in vain.
    fn heal(self) {
        let dials = format!("list counter {} dials", self.0);
        eventually(|| !nft(&dials).contains("packets 0 "));
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        nft(&format!("delete table {}", self.0));
    }
}

fn nft(commands: &str) -> String {
    let is_inside = std::env::var_os("TESTBED_SSH_DIR").is_some();
    assert!(is_inside, "run under tests/testbed/run");
    succeed(Command::new("nft").arg(commands))
}

/// `call` makes one call across a partition. It must run once, on the object as it was.
fn survives(bed: &Bed, lines: &str, call: impl FnOnce(&SubjectHandle)) {
    events::record();
    let (subject, _) = subject(&bed.site_with(&format!("{lines}\n{HEALS}")));
    assert_eq!(subject.count().call().unwrap(), 1);
    call(&subject);
    events::expect(&["INFO", "reconnected"]);
    assert_eq!(subject.count().call().unwrap(), 3);
}

fn while_healing<T>(partition: Partition, call: impl FnOnce() -> Result<T>) -> T {
    std::thread::scope(|scope| {
        scope.spawn(|| partition.heal());
        call().unwrap()
    })
}

/// The routine returns during the partition, so its reply is lost.
fn lose_the_reply(bed: &Bed, subject: &SubjectHandle, cut: impl FnOnce() -> Partition) {
    let gate = bed.gate("gate");
    let session = subject.hold(&gate.path).submit().unwrap();
    let (latch, partition) = (gate.reached(), cut());
    drop(latch);
    assert_eq!(while_healing(partition, || session.wait()), 2);
}

fn is_lost(bed: &Bed, lines: &str, cut: impl FnOnce(&SubjectHandle) -> Partition) {
    let (subject, worker) = subject(&bed.site_with(&format!("{lines}\n{NEVER_HEALS}")));
    let gate = bed.gate("last");
    let session = subject.hold(&gate.path).submit().unwrap();
    let (_latch, partition) = (gate.reached(), cut(&subject));
    let words = ["Subject.hold", "worker bed:", "network"];
    fails(session.wait(), HeartbeatTimeout, &words);
    assert!(worker.ends());
    drop(partition);
    fails(subject.count().call(), ObjectLost, &["new handle"]);
}

#[test]
#[ignore = "needs sshd"]
fn heals_in_mid_call() {
    scenario(|bed| {
        survives(bed, DIRECT, |subject| {
            lose_the_reply(bed, subject, || Partition::of_data(subject, 1));
        });
    });
}

#[test]
#[ignore = "needs sshd"]
fn heals_while_arguments_travel() {
    scenario(|bed| {
        survives(bed, DIRECT, |subject| {
            let (x, partition) = (big(), Partition::of_data(subject, 8 << 20));
            let sum = while_healing(partition, || subject.sum(&x).call());
            assert_eq!(sum, x.iter().sum::<u64>());
        });
    });
}

#[test]
#[ignore = "needs sshd"]
fn heals_while_results_travel() {
    scenario(|bed| {
        survives(bed, DIRECT, |subject| {
            let partition = Partition::of_data(subject, 8 << 20);
            assert!(while_healing(partition, || subject.iota(4 << 20).call()) == big());
        });
    });
}

#[test]
#[ignore = "needs sshd"]
fn heals_in_a_callback() {
    scenario(|bed| {
        survives(bed, DIRECT, |subject| {
            let mut asked = 0;
            let answer = std::thread::scope(|scope| {
                let lose_the_answer = || {
                    let partition = Partition::of_data(subject, 1);
                    scope.spawn(|| partition.heal());
                    asked += 1;
                    42
                };
                subject.ask(lose_the_answer).call().unwrap()
            });
            assert_eq!((answer, asked), (42, 1));
        });
    });
}

#[test]
#[ignore = "needs sshd"]
fn does_not_heal() {
    scenario(|bed| is_lost(bed, DIRECT, |subject| Partition::of_data(subject, 1)));
}

#[test]
#[ignore = "needs sshd"]
fn heals_on_the_relay() {
    scenario(|bed| {
        survives(bed, "url = 'ssh://fickle'", |subject| {
            assert!(subject.route().unwrap().is_relayed());
            lose_the_reply(bed, subject, || Partition::new("walled", 2291, 1));
        });
    });
}

/// Nothing reaches the worker's machine, so it must end by itself.
#[test]
#[ignore = "needs sshd"]
fn does_not_heal_on_the_relay() {
    scenario(|bed| {
        is_lost(bed, "url = 'ssh://doomed'", |subject| {
            assert!(subject.route().unwrap().is_relayed());
            Partition::new("walled", 2292, 1)
        });
    });
}
