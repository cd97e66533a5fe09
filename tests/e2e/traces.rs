//! `NINF_TRACE`. Each test runs itself again as the traced program.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use ninf_runtime::Site;
use serde_json::Value;
use support::*;

use crate::common::{Held, NULL, big};
use crate::stubs::lab::LabHandle;

const ROLE: &str = "TRACED_BY_TEST";

/// Runs `program` if this is the traced process, and says whether it did.
fn is_traced(program: impl FnOnce(Site)) -> bool {
    let site = site();
    std::env::var_os(ROLE).map(|_| program(site)).is_some()
}

fn traced(file: &Path) -> Command {
    let mut command = again(&[]);
    command.env(ROLE, "yes").env("NINF_TRACE", file);
    command
}

/// The warnings of a run that must succeed.
#[track_caller]
fn warnings(command: &mut Command) -> Vec<String> {
    let (_, stderr) = exits(command, 0);
    let lines = stderr.lines().filter(|line| line.contains("NINF_TRACE"));
    lines.map(String::from).collect()
}

fn events(file: &Path) -> Vec<Value> {
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert_eq!(events[0]["args"]["version"], 1);
    events
}

/// Each worker's slices and instants, as `call(callback)`, in the order of launch.
/// Also checks that time runs forward, and that phases are within their call and around its callbacks.
fn stories(events: &[Value]) -> Vec<String> {
    let mut tracks = HashMap::<u64, Vec<&Value>>::new();
    for event in events.iter().filter(|event| event["ph"] != "M") {
        let tid = event["tid"].as_u64().unwrap();
        tracks.entry(tid).or_default().push(event);
    }
    let mut tracks: Vec<_> = tracks.into_iter().collect();
    tracks.sort_by_key(|(tid, _)| *tid);
    let story = |events: Vec<&Value>| {
        let (mut story, mut last, mut phases_end, mut since) = (String::new(), -1.0, 0.0, 0.0);
        let mut first_callback = None;
        for event in events {
            let (at, name) = (event["ts"].as_f64().unwrap(), event["name"].as_str());
            if event["ph"] == "X" {
                assert!(at > since && at > phases_end, "{event}");
                phases_end = at + event["dur"].as_f64().unwrap();
                if let Some(first) = first_callback.filter(|_| name == Some("compute")) {
                    assert!(at < first && last < phases_end, "{event}");
                }
                continue;
            }
            assert!(at > last && at > phases_end, "{event}");
            last = at;
            match event["cat"].as_str() {
                Some("call") => (since, first_callback) = (at, None),
                Some("callback") => first_callback = first_callback.or(Some(at)),
                _ => {}
            }
            let name = name.unwrap_or_default().trim_start_matches("lab/lab.");
            story += &match event["ph"].as_str().unwrap() {
                "B" => format!(" {name}("),
                "E" => format!("{})", event["args"]["outcome"].as_str().unwrap_or_default()),
                _ => format!(" {name}!"),
            };
        }
        story.trim().to_owned()
    };
    tracks
        .into_iter()
        .map(|(_, events)| story(events))
        .collect()
}

#[test]
fn launches_calls_callbacks_and_failures_are_on_their_workers_tracks() {
    let program = |site: Site| {
        let lab = LabHandle::new(&site).unwrap();
        let steps = |seen: &[f64]| (seen.to_vec(), i32::from(seen[0] > 1.0));
        lab.walk(1, &mut [1.0], steps).call().unwrap();
        let x = big();
        lab.weigh(x.len() as i64, &x).call().unwrap();
        let held = Held::on(&lab);
        let behind = [0, 1].map(|tag| lab.tick(tag).submit().unwrap());
        held.release();
        assert_eq!(behind.map(|session| session.wait().unwrap().0), [0, 1]);

        let doomed = LabHandle::new(&site).unwrap();
        doomed.die("abort", NULL, NULL).call().unwrap_err();
        let missing = site.with_program("/no/\"such\"\nprogram").handle();
        missing.and_then(|it| it.wait_ready()).unwrap_err();
    };
    if is_traced(program) {
        return;
    }
    let folder = Folder::new();
    let file = folder.path("trace.json");
    assert_eq!(warnings(&mut traced(&file)), [""; 0]);
    let events = events(&file);
    assert_eq!(
        stories(&events),
        [
            "launch() walk( callback ask() callback ask()) weigh() hold() tick() tick() stopped!",
            "launch() die( WorkerLost! lost!WorkerLost) WorkerLost!",
            "launch() Launch! lost!",
        ]
    );
    let named = |name| events.iter().filter(move |event| event["name"] == name);
    let sites: Vec<_> = named("process_name")
        .map(|it| &it["args"]["name"])
        .collect();
    assert_eq!(sites, ["local"]);
    assert!(named("WorkerLost").all(|it| it["args"].to_string().contains("SIGABRT")));
    assert!(named("compute").count() > 0 && named("transfer").count() > 0);
    let sent = events.iter().filter_map(|it| it["args"]["sent"].as_u64());
    assert_eq!(sent.max().unwrap() >> 20, 32);
}

#[test]
fn a_killed_program_leaves_every_event_and_the_call_that_it_was_in() {
    let program = |site: Site| {
        let lab = LabHandle::new(&site).unwrap();
        (0..100).for_each(|tag| _ = lab.tick(tag).call().unwrap());
        let _ = lab.hang(|| kill(std::process::id())).call();
    };
    if is_traced(program) {
        return;
    }
    let folder = Folder::new();
    let file = folder.path("trace.json");
    assert_eq!(traced(&file).output().unwrap().status.code(), None);
    let story = format!("launch(){} hang( callback running(", " tick()".repeat(100));
    assert_eq!(stories(&events(&file)), [story]);
}

#[test]
fn other_programs_leave_the_trace_alone() {
    let program = |site: Site| {
        let lab = LabHandle::new(&site).unwrap();
        lab.runs().call().unwrap();
        if std::env::var(ROLE).unwrap() == "yes" {
            let mut child = traced(std::env::var("NINF_TRACE").unwrap().as_ref());
            let warnings = warnings(child.env(ROLE, "child"));
            assert!(matches!(&warnings[..], [one] if one.contains("another program")));
            lab.tick(0).call().unwrap();
        }
    };
    if is_traced(program) {
        return;
    }
    let folder = Folder::new();
    let file = folder.path("trace.json");
    // The second run replaces the first's trace.
    for _ in 0..2 {
        assert_eq!(warnings(&mut traced(&file)), [""; 0]);
    }
    // A client below a worker may outlast the traced program, and so its lock.
    let mut nested = traced(&file);
    nested.env(ROLE, "child").env("NINF_DEPTH", "1");
    assert_eq!(warnings(&mut nested), [""; 0]);
    assert_eq!(stories(&events(&file)), ["launch() runs() tick() stopped!"]);
}

#[test]
fn a_file_that_cannot_be_written_costs_one_warning() {
    const LIMIT: u64 = 8 << 10;
    let program = |site: Site| {
        let labs = LabHandle::new_many(&site, 2).unwrap();
        (0..200).for_each(|tag| assert_eq!(labs[0].tick(tag).call().unwrap().0, tag));
        LabHandle::new(&site).unwrap().runs().call().unwrap();
    };
    if is_traced(|site| {
        if std::env::var(ROLE).unwrap() == "limited" {
            set_limit(Resource::Fsize, LIMIT);
        }
        program(site)
    }) {
        return;
    }
    let folder = Folder::new();
    let precious = folder.file("data.csv", "1,2\n");

    for (file, why) in [
        (folder.path("no/folder"), "No such file"),
        (precious, "something other than a trace"),
        (folder.fifo("fifo"), "not a regular file"),
    ] {
        let warnings = warnings(&mut traced(&file));
        assert!(
            matches!(&warnings[..], [one] if one.contains(why)),
            "{warnings:?}"
        );
    }
    assert_eq!(folder.read("data.csv"), "1,2\n");

    let file = folder.path("trace.json");
    let warnings = warnings(traced(&file).env(ROLE, "limited"));
    assert!(
        matches!(&warnings[..], [one] if one.contains("ulimit -f")),
        "{warnings:?}"
    );
    assert!(stories(&events(&file))[0].starts_with("launch() tick()"));
}
