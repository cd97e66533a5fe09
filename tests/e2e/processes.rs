//! Workers as processes: their start, their output and their end.

use std::env;
use std::process::Stdio;
use std::time::Duration;

use ninf_runtime::ErrorKind::{Config, Launch, ObjectLost, StartTimeout};
use ninf_runtime::Site;
use support::*;

use crate::common::{NULL, big};
use crate::stubs::lab::{LabHandle, surroundings};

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

    let script = |name, lines| site.with_program(folder.script(name, lines));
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
    temporary: Folder,
    gate: Gate,
}

impl Client {
    const GATE: &str = "TEST_CLIENT_GATE";

    /// Runs `inside` as the client, with two labs and the gate's path, and `outside` beside it.
    fn watch(inside: fn(Vec<LabHandle>, String), outside: fn(Self)) {
        let site = site();
        if let Ok(gate) = env::var(Self::GATE) {
            let labs = LabHandle::new_many(&site, 2).unwrap();
            let [a, b] = [0, 1].map(|k| labs[k].pids().call().unwrap());
            println!("\npids {} {} {}", a.0, b.0, a.1);
            return inside(labs, gate);
        }
        let (temporary, gate, mut command) = (Folder::new(), Gate::new(), again(&[]));
        command.envs(["TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, temporary.root())));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = Child::spawn(command.env(Self::GATE, gate.path()));
        outside(Self {
            child,
            temporary,
            gate,
        });
    }

    /// The two workers and the invoke server.
    fn processes(&mut self) -> [Process; 3] {
        let pids: [String; 3] = self.child.words_after("pids ").try_into().unwrap();
        let processes = pids.map(Process::new);
        assert!(!processes.iter().any(Process::has_ended));
        processes
    }

    fn errors(&mut self) -> String {
        std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap()
    }

    fn succeeds_and_leaves_nothing(mut self) {
        let processes = self.processes();
        self.gate.reached();
        assert!(self.child.wait().unwrap().success());
        assert!(processes.iter().all(Process::has_ended));
        assert_eq!(self.temporary.names(""), [""; 0]);
    }
}

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");

/// Stays in a call, for which the worker holds a temporary file.
fn hold_a_file(labs: Vec<LabHandle>, gate: String) {
    labs[0].hold(gate, FILE).call().unwrap();
}

#[test]
fn nothing_is_left_after_a_normal_exit() {
    Client::watch(hold_a_file, Client::succeeds_and_leaves_nothing);
}

#[test]
fn nothing_is_left_after_an_exit_that_drops_nothing() {
    let exit = |labs: Vec<_>, gate| {
        hold_a_file(labs.clone(), gate);
        std::process::exit(0)
    };
    Client::watch(exit, |mut client| {
        let processes = client.processes();
        client.gate.reached();
        assert!(processes.iter().all(Process::ends));
        assert_eq!(client.temporary.names(""), [""; 0]);
    });
}

#[test]
fn nothing_is_left_after_a_client_is_killed_in_mid_call() {
    Client::watch(hold_a_file, |mut client| {
        let (processes, _latch) = (client.processes(), client.gate.reached());
        assert_ne!(client.temporary.names(""), [""; 0]);
        client.child.kill().unwrap();
        assert!(processes.iter().all(Process::ends));
        assert_eq!(client.temporary.names(""), [""; 0]);
    });
}

#[test]
fn nothing_is_left_after_a_worker_crashes() {
    let crash = |labs: Vec<LabHandle>, gate: String| {
        let died = labs[0].die("segfault", gate, FILE).call();
        fails(died, ObjectLost, &["SIGSEGV"]);
    };
    Client::watch(crash, Client::succeeds_and_leaves_nothing);
}

#[test]
fn close_ends_and_keeps_the_output_when_nobody_reads_it() {
    const LINES: usize = 40_000;
    let chatter = |labs: Vec<LabHandle>, gate: String| {
        let text = vec!["chatter"; LINES].join("\n");
        labs[0].say(text, "", gate).call().unwrap();
        labs[0].close().unwrap();
        std::process::exit(0)
    };
    Client::watch(chatter, |mut client| {
        client.gate.reached();
        assert_ends(client.child.id());
        assert!(client.child.wait().unwrap().success());

        let mut names = client.temporary.names("").into_iter();
        let name = names.find(|it| it.starts_with("ninf-stdout-")).unwrap();
        says(&client.errors(), &[&name]);
        let all = String::from_iter(client.child.lines()) + &client.temporary.read(&name);
        assert_eq!(all.matches("chatter").count(), LINES);
    });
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
    let say = |labs: Vec<LabHandle>, gate: String| {
        labs[0].say("first\nsecond", "alarm", gate).call().unwrap();
    };
    Client::watch(say, |mut client| {
        let mut line_with = |text| client.child.lines().find(|it| it.contains(text)).unwrap();
        let first = line_with("first");
        let label = first.strip_suffix(" first").unwrap();
        assert!(
            label.starts_with("[local:") && label.ends_with(']'),
            "{first}"
        );
        assert_eq!(line_with("second"), format!("{label} second"));
        client.gate.reached();
        assert_eq!(client.errors(), format!("{label} alarm\n"));
        assert!(client.child.wait().unwrap().success());
    });
}
