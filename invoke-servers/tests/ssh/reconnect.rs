//! Logins that are lost. The stand-in joins its shell with two `cat`s, as a network would.

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::mpsc::Receiver;

use ninf_invoke::Ending;

use super::*;

/// Logins fail while the file `down` exists.
const NETWORK: &str = r#"if [ -e down ]; then echo no route >&2; exit 255; fi
    echo $$ >ssh; cat | setsid /bin/sh -c "$command" | cat; exit"#;

impl Site {
    fn lasting(&self, script: &str, milliseconds: &str) -> Receiver<Event> {
        let request = with(shell(script, 1), "ninf_reconnect", milliseconds);
        let request = with(request, "ninf_relay", "unused");
        create(&self.server, &self.aim(request)).1
    }

    fn signal_ssh(&self, signal: Signal) {
        signal_group(self.folder.read("ssh"), signal);
    }

    fn go_down(&self) {
        self.folder.file("down", "");
        self.signal_ssh(Signal::KILL);
    }
}

#[test]
fn output_arrives_once_across_killed_and_silent_logins() {
    let site = Site::new(NETWORK);
    let events = site.lasting(
        "seq 3000000; until [ -e go ]; do sleep 0.01; done; exit 5",
        "8000",
    );
    let mut text = String::new();
    for signal in [Signal::KILL, Signal::STOP, Signal::KILL] {
        let enough = text.len() + (1 << 20);
        while text.len() < enough {
            text += &next_output(&events);
        }
        let before = site.logins().len();
        site.signal_ssh(signal);
        eventually(|| site.logins().len() > before);
        // A job that gets through proves that the new login is attached.
        final_text(&rest(&site.lasting("true", "8000")), JobState::Done);
    }
    site.folder.file("go", "");
    let events = rest(&events);
    text += &stdout(&events, 0);
    assert!(
        text.lines()
            .map(|line| line.parse::<u32>().unwrap())
            .eq(1..=3_000_000)
    );
    let (index, ending) = (0, Ending::Exited(5));
    let exit = Event::WorkerExit { index, ending };
    assert_eq!(events.iter().filter(|it| **it == exit).count(), 1);
    final_text(&events, JobState::Done);
}

#[test]
fn a_gap_closes_relayed_connections_and_keeps_an_exit() {
    let site = Site::new(NETWORK);
    let script = "echo $$ $NINF_RELAY; until [ -e go ]; do sleep 0.01; done; echo late";
    let events = site.lasting(script, "600000");
    let said = next_output(&events);
    let (worker, relay) = said.trim().split_once(" local:").unwrap();
    site.go_down();
    eventually(|| site.logins().len() > 2);
    let relay = SocketAddr::from_abstract_name(relay).unwrap();
    let mut socket = UnixStream::connect_addr(&relay).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    site.folder.file("go", "");
    assert_ends(worker);
    std::fs::remove_file(site.path("down")).unwrap();
    let events = rest(&events);
    assert_eq!(stdout(&events, 0), "late\n");
    final_text(&events, JobState::Done);
}

/// Runs a job until `end` has acted, and checks that nothing stays on the site.
fn nothing_stays(milliseconds: &str, end: impl FnOnce(&Site, &str, &Receiver<Event>)) {
    let site = Site::new(NETWORK);
    let events = site.lasting("sleep 600 & echo $PPID $$ $!; wait", milliseconds);
    let pids = next_words(&events);
    end(&site, &pids[0], &events);

    drop(site.server);
    pids.into_iter().for_each(assert_ends);
    eventually(|| site.folder.names("tmp").is_empty());
}

#[test]
fn both_ends_give_up_when_the_time_runs_out() {
    nothing_stays("2000", |site, _, events| {
        site.go_down();
        let why = final_text(&rest(events), JobState::Failed);
        says(&why, &["no new login succeeded in 2s", "reconnect_timeout"]);
    });
}

#[test]
fn an_orderly_end_does_not_wait() {
    nothing_stays("600000", |_, _, _| ());
}

#[test]
fn a_killed_far_end_is_not_waited_for() {
    nothing_stays("600000", |site, far_end, events| {
        kill(far_end);
        site.signal_ssh(Signal::KILL);
        says(
            &final_text(&rest(events), JobState::Failed),
            &["the far end has ended"],
        );
    });
}

#[test]
fn the_near_end_exits_during_a_gap() {
    let site = Site::new(NETWORK);
    let events = site.lasting("echo $PPID; exec sleep 600", "600000");
    let far_end = Process::new(next_output(&events));
    site.go_down();
    drop(site.server);
    let why = final_text(&rest(&events), JobState::Failed);
    far_end.signal(Signal::TERM);
    assert!(far_end.ends());
    says(&why, &["the invoke server is ending"]);
}
