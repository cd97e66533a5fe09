//! Everything that a call can carry, directly and over the relay.

use std::fs;
use std::sync::mpsc::channel;

use ninf_runtime::{ErrorKind, Handle, Site, wait_all};
use support::*;

use crate::common::{noise, worker};
use crate::routines::{copy, die, echo, machine, pid, print, twice, until_cancelled};

macro_rules! on_each_path {
    ($($test:ident: $host:literal, $lines:literal, relayed: $relayed:literal;)*) => {$(
        #[test]
        #[ignore = "needs sshd"]
        fn $test() {
            everything_travels($host, $lines, $relayed);
        }
    )*};
}

on_each_path! {
    direct: "plain", "path = 'direct'", relayed: false;
    direct_compressed: "plain", "path = 'direct'\ncompress = true", relayed: false;
    direct_unencrypted: "plain", "path = 'direct'\nencrypt = false", relayed: false;
    relayed: "walled", "", relayed: true;
    relayed_compressed: "walled", "compress = true", relayed: true;
    relayed_by_choice: "talkative", "path = 'relay'", relayed: true;
}

fn everything_travels(host: &str, lines: &str, relayed: bool) {
    let bed = Bed::new();
    let site = bed.ssh(host, lines);
    let handle = worker(&site);
    let route = handle.route().unwrap();
    assert_eq!(route.is_relayed(), relayed, "{route}");
    assert_eq!(route.host(), machine::remote(&handle).call().unwrap());

    // Beyond every window and buffer on the way. Half of it compresses.
    let mut big = noise(12 << 20);
    big.resize((24 << 20) + 3, 7);
    for length in [0, 1, 100_000, big.len()] {
        let sent = &big[..length];
        assert!(echo::remote(&handle, sent).call().unwrap() == sent);
    }
    sessions_keep_their_order(&handle);
    callbacks_run_here(&handle, &big[9 << 20..15 << 20]);
    files_travel(&bed, &handle, &big[9 << 20..15 << 20]);
    a_cancel_arrives(&handle);
    output_is_labelled(&site);

    let result = die::remote(&handle, "out of cheese").call();
    fails(
        result,
        ErrorKind::WorkerLost,
        &["status 9", "out of cheese"],
    );
}

fn sessions_keep_their_order(handle: &Handle) {
    let submit = |byte| echo::remote(handle, vec![byte; 999]).submit().unwrap();
    let sessions: Vec<_> = (0..200u8).map(submit).collect();
    for (byte, result) in (0..200u8).zip(wait_all(sessions)) {
        assert_eq!(result.unwrap(), [byte; 999]);
    }
}

fn callbacks_run_here(handle: &Handle, bytes: &[u8]) {
    let mut count = 0;
    let append = |mut bytes: Vec<u8>| {
        count += 1;
        bytes.push(count);
        bytes
    };
    let result = twice::remote(handle, bytes, append).call().unwrap();
    assert!(result == [bytes, &[1, 2]].concat());
}

fn files_travel(bed: &Bed, handle: &Handle, bytes: &[u8]) {
    let (from, to) = (bed.file("from", bytes), bed.path("to"));
    let log = bed.file("log", "before");
    copy::remote(handle, &from, &to, &log).call().unwrap();
    assert!(fs::read(to).unwrap() == bytes);
    assert_eq!(fs::read_to_string(log).unwrap(), "before and after");
}

fn a_cancel_arrives(handle: &Handle) {
    let (sender, running) = channel();
    let call = until_cancelled::remote(handle, move || sender.send(()).unwrap());
    let session = call.submit().unwrap();
    running.recv_timeout(PATIENCE).unwrap();
    session.cancel();
    assert_eq!(session.wait().unwrap_err().kind(), ErrorKind::Cancelled);
}

fn output_is_labelled(site: &Site) {
    let (site, printed) = Printed::by(site);
    let handle = worker(&site);
    // More than a pipe holds, and lines that look like the invoke server's own.
    let many: String = (0..3000).map(|n| format!("{n:050}\n")).collect();
    let expected = [many + "EXIT\n", "STATS_NOTIFY 1 DONE\nS 1\n".to_owned()];
    let [out, err] = &expected;
    print::remote(&handle, out, err).call().unwrap();
    // libtest prints first.
    let label = printed.until(|streams| streams[0].ends_with(out) && streams[1].ends_with(err));
    assert!(label.starts_with("far:"), "{label}");
}

#[test]
#[ignore = "needs sshd"]
fn a_stalled_worker_does_not_hold_up_its_neighbours() {
    let bed = Bed::new();
    let site = bed.ssh("walled", "");
    let [stalled, neighbour]: [Handle; 2] = site.handles(2).unwrap().try_into().unwrap();
    let process = Process::new(pid::remote(&stalled).call().unwrap());
    let big = noise(48 << 20);
    process.signal(Signal::STOP);
    std::thread::scope(|scope| {
        let stuck = scope.spawn(|| echo::remote(&stalled, &big).call().unwrap());
        // As many bytes as are stuck, so that those have had the time to fill every buffer.
        let sent = &big[..8 << 20];
        let answered = (0..6).all(|_| {
            let call = echo::remote(&neighbour, sent).timeout(PATIENCE);
            call.call().is_ok_and(|received| received == sent)
        });
        let newcomer = site.handle().unwrap();
        let started = pid::remote(&newcomer).timeout(PATIENCE).call();
        let was_stuck = !stuck.is_finished();
        process.signal(Signal::CONT);
        assert!(answered && was_stuck);
        started.unwrap();
        assert!(stuck.join().unwrap() == big);
    });
    assert!(stalled.route().unwrap().is_relayed());
}
