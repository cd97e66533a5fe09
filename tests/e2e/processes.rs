//! Workers as processes: their start, their output and their end.

use std::env;
use std::io::{BufRead, BufReader, Lines, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use ninf_runtime::ErrorKind::{Config, Launch, ObjectLost, StartTimeout};
use ninf_runtime::Site;

use crate::stubs::lab::{LabHandle, surroundings};
use crate::support::{Folder, Gate, NULL, Printed, Process, big, fails, site};

#[test]
fn a_worker_that_dies_fails_its_calls_with_how() {
    let (site, _quiet) = Printed::by(&site());
    let deaths = [
        ("segfault", "SIGSEGV"),
        ("abort", "SIGABRT"),
        ("3", "status 3"),
        ("0", "status 0"),
    ];
    // One job, so each death must be told apart from its neighbours' lives.
    for (lab, (how, words)) in LabHandle::new_many(&site, 4).unwrap().iter().zip(deaths) {
        let (gate, x) = (Gate::new(), big());
        let dying = lab.die(how, gate.path(), NULL).submit().unwrap();
        let latch = gate.reached();
        let queued = lab.weigh(x.len() as i64, &x).submit().unwrap();
        drop(latch);
        fails(
            dying.wait(),
            ObjectLost,
            &["lab/lab.die", words, "last words"],
        );
        fails(queued.wait(), ObjectLost, &["lab/lab.weigh", words]);
        fails(lab.runs().call(), ObjectLost, &[words]);
        assert!(!lab.is_ready());
    }
    let lab = LabHandle::new(&site).unwrap();
    fails(
        lab.die("abort", NULL, NULL).call(),
        ObjectLost,
        &["SIGABRT"],
    );
}

#[test]
fn a_worker_that_cannot_start_says_why() {
    let ((site, _quiet), folder) = (Printed::by(&site()), Folder::new());
    let start = |site: Site| LabHandle::new(&site).and_then(|lab| lab.runs().call());
    let missing = site.with_program(folder.path("missing"));
    fails(start(missing), Launch, &["missing", "No such file"]);
    let text = site.with_program(folder.file("text", "not a program"));
    fails(start(text), Launch, &["text", "Permission denied"]);
    fails(
        start(site.with_work_directory(folder.path("nowhere"))),
        Launch,
        &["nowhere"],
    );

    // Written by another process, or a fork in a parallel test could keep it busy for `exec`.
    let script = |name: &str, body: &str| {
        let source = folder.file("source", format!("#!/bin/sh\n{body}\n"));
        assert!(
            Command::new("cp")
                .arg(source)
                .arg(folder.path(name))
                .status()
                .unwrap()
                .success()
        );
        std::fs::set_permissions(folder.path(name), PermissionsExt::from_mode(0o700)).unwrap();
        site.with_program(folder.path(name))
    };
    let early = script("early", "echo no licence >&2; exit 7");
    fails(
        start(early),
        Launch,
        &["status 7", "before it connected", "no licence"],
    );
    let mute = script("mute", "exec sleep 600")
        .with_timeouts(ninf_runtime::Timeouts::new().start(Duration::from_millis(50)));
    fails(start(mute), StartTimeout, &["50ms"]);
    assert_eq!(start(site).unwrap(), 0);
}

#[test]
fn an_unknown_site_is_refused() {
    fails(
        ninf_runtime::init().unwrap().site("atlantis"),
        Config,
        &["atlantis", "local"],
    );
}

#[test]
fn a_worker_gets_its_environment_and_folder() {
    let (site, folder) = (site(), Folder::new());
    let value = " two\r\nlines = \\ é ";
    let site = site
        .with_env("ODD", value)
        .with_work_directory(folder.root());
    let (seen, here) = surroundings::remote(&site.handle().unwrap(), "ODD")
        .call()
        .unwrap();
    assert_eq!(seen.unwrap(), value);
    assert_eq!(
        here.as_deref(),
        folder.root().canonicalize().unwrap().to_str()
    );
}

#[test]
fn a_routine_reads_its_workers_index_and_scratch_folder() {
    let workers = site().handles(2).unwrap();
    let read = |name| {
        let ask = |worker| surroundings::remote(worker, name).call().unwrap().0;
        let mut values: Vec<_> = workers.iter().flat_map(ask).collect();
        values.sort();
        values
    };
    assert_eq!(read("NINF_WORKER_INDEX"), ["0", "1"]);
    assert!(read("NINF_SECRET").is_empty());
    let folders = read("NINF_SCRATCH");
    assert_ne!(folders[0], folders[1]);
    for folder in &folders {
        std::fs::write(format!("{folder}/notes"), "").unwrap();
    }
    workers.iter().for_each(|worker| worker.close().unwrap());
    assert!(!folders.iter().any(|it| std::fs::exists(it).unwrap()));
}

#[test]
fn output_arrives_labelled_while_the_routine_runs() {
    let (site, printed) = Printed::by(&site());
    let labels = [0, 1].map(|_| {
        let (lab, gate) = (LabHandle::new(&site).unwrap(), Gate::new());
        let session = lab.say("news", "alarm", gate.path()).submit().unwrap();
        let label = printed.expect(["news\n", "alarm\n"]);
        gate.reached();
        session.wait().unwrap();
        label
    });
    assert!(
        labels.iter().all(|label| label.starts_with("local:")),
        "{labels:?}"
    );
    assert_ne!(labels[0], labels[1]);
}

/// The running test once more, as a client that can be watched from outside.
struct Client {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    temporary: Folder,
    gate: Gate,
}

impl Client {
    const GATE: &str = "TEST_CLIENT_GATE";

    /// In the child, runs `act` with two labs and the gate's path, and gives `None`.
    fn start(act: fn(Vec<LabHandle>, String)) -> Option<Self> {
        let site = site();
        if let Ok(gate) = env::var(Self::GATE) {
            let labs = LabHandle::new_many(&site, 2).unwrap();
            let [a, b] = [0, 1].map(|k| labs[k].pids().call().unwrap());
            println!("\npids {} {} {}", a.0, b.0, a.1);
            act(labs, gate);
            return None;
        }
        let (temporary, gate, thread) = (Folder::new(), Gate::new(), std::thread::current());
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", thread.name().unwrap(), "--nocapture", "--quiet"])
            .env(Self::GATE, gate.path())
            .env("TMPDIR", temporary.root())
            .env("XDG_RUNTIME_DIR", temporary.root())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Some(Self {
            child,
            lines,
            temporary,
            gate,
        })
    }

    fn line_with(&mut self, text: &str) -> String {
        let mut lines = self.lines.by_ref().map(Result::unwrap);
        lines
            .find(|line| line.contains(text))
            .expect("the client's output ended")
    }

    /// The two workers and the invoke server.
    fn processes(&mut self) -> Vec<Process> {
        let line = self.line_with("pids ");
        let pids = line.split(' ').skip(1);
        let processes: Vec<_> = pids.map(|pid| Process::new(pid.parse().unwrap())).collect();
        assert_eq!(
            processes
                .iter()
                .filter(|process| !process.has_ended())
                .count(),
            3
        );
        processes
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Stays in a call, for which the worker holds a temporary file.
fn hold_a_file(labs: Vec<LabHandle>, gate: String) {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    labs[0].hold(gate, file).call().unwrap();
}

#[test]
fn nothing_is_left_after_a_normal_exit() {
    let Some(mut client) = Client::start(hold_a_file) else {
        return;
    };
    let processes = client.processes();
    client.gate.reached();
    assert!(client.child.wait().unwrap().success());
    assert!(processes.iter().all(Process::has_ended));
    assert_eq!(client.temporary.names(), [""; 0]);
}

#[test]
fn nothing_is_left_after_an_exit_that_drops_nothing() {
    let Some(mut client) = Client::start(|labs, gate| {
        hold_a_file(labs.clone(), gate);
        std::process::exit(0)
    }) else {
        return;
    };
    let processes = client.processes();
    client.gate.reached();
    assert!(processes.iter().all(Process::ends));
    assert_eq!(client.temporary.names(), [""; 0]);
}

#[test]
fn nothing_is_left_after_a_client_is_killed_in_mid_call() {
    let Some(mut client) = Client::start(hold_a_file) else {
        return;
    };
    let (processes, _latch) = (client.processes(), client.gate.reached());
    assert_ne!(client.temporary.names(), [""; 0]);
    client.child.kill().unwrap();
    assert!(processes.iter().all(Process::ends));
    assert_eq!(client.temporary.names(), [""; 0]);
}

#[test]
fn nothing_is_left_after_a_worker_crashes() {
    let Some(mut client) = Client::start(|labs, gate| {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        fails(
            labs[0].die("segfault", gate, file).call(),
            ObjectLost,
            &["SIGSEGV"],
        );
    }) else {
        return;
    };
    let processes = client.processes();
    client.gate.reached();
    assert!(client.child.wait().unwrap().success());
    assert!(processes.iter().all(Process::has_ended));
    assert_eq!(client.temporary.names(), [""; 0]);
}

#[test]
fn close_ends_and_keeps_the_output_when_nobody_reads_it() {
    const LINES: usize = 40_000;
    let Some(mut client) = Client::start(|labs, gate| {
        let text = vec!["chatter"; LINES].join("\n");
        labs[0].say(text, "", gate).call().unwrap();
        labs[0].close().unwrap();
        std::process::exit(0)
    }) else {
        return;
    };
    client.gate.reached();
    assert!(Process::new(client.child.id() as i32).ends());
    assert!(client.child.wait().unwrap().success());

    let mut names = client.temporary.names().into_iter();
    let name = names.find(|it| it.starts_with("ninf-stdout-")).unwrap();
    let mut note = String::new();
    let mut stderr = client.child.stderr.take().unwrap();
    stderr.read_to_string(&mut note).unwrap();
    assert!(note.contains(&name), "{note}");
    let printed = Vec::from_iter(client.lines.by_ref().map(Result::unwrap)).join("");
    let all = printed + &client.temporary.read(&name);
    assert_eq!(all.matches("chatter").count(), LINES);
}

#[test]
fn a_pools_workers_share_the_cores_even_before_it_has_grown() {
    let site = site().with_env("OMP_NUM_THREADS", "");
    let pool = site.pool_with(ninf_runtime::PoolOptions::new(60_000).least(1));
    let threads = |on: &ninf_runtime::Handle| {
        let call = surroundings::remote(on, "OMP_NUM_THREADS").call();
        call.unwrap().0.unwrap()
    };
    assert_eq!(threads(&pool.unwrap()), "1");
    assert_eq!(threads(&site.handle().unwrap()), "");
}

#[test]
fn output_goes_to_the_clients_own_streams_by_default() {
    let Some(mut client) = Client::start(|labs, gate| {
        labs[0].say("first\nsecond", "alarm", gate).call().unwrap();
    }) else {
        return;
    };
    let first = client.line_with("first");
    let label = first.strip_suffix(" first").unwrap();
    assert!(
        label.starts_with("[local:") && label.ends_with(']'),
        "{first}"
    );
    assert_eq!(client.line_with("second"), format!("{label} second"));
    client.gate.reached();
    let mut errors = String::new();
    client
        .child
        .stderr
        .take()
        .unwrap()
        .read_to_string(&mut errors)
        .unwrap();
    assert_eq!(errors, format!("{label} alarm\n"));
    assert!(client.child.wait().unwrap().success());
}
