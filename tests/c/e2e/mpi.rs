//! Routines that run on several MPI ranks.

mod endings;
mod programs;
mod sites;
mod values;

use std::fs;
use std::path::Path;

use ninf_runtime::{Arg, Handle, Result, Site, Value};
use support::*;

/// `crew.idl`, built.
struct Crew(Project);

impl Crew {
    fn new() -> Self {
        drop(client());
        let project = Project::copy_of("tests/c/mpi");
        project.run("ninf build crew.idl -o .");
        Self(project)
    }

    /// A site of four ranks with these lines in `ninf.toml`, and the testbed's settings for MPI.
    fn site(&self, lines: &str) -> Site {
        let mut config = format!("[sites.s]\n{lines}\n[sites.s.environment]\n");
        for (name, value) in std::env::vars().filter(|(name, _)| name.starts_with("OMPI_")) {
            config += &format!("{name} = '{value}'\n");
        }
        let client = self.0.client(&config);
        let site = client.site("s").unwrap();
        site.with_program(self.0.path("crew")).with_ranks(4)
    }

    fn local(&self) -> Site {
        self.site("url = 'local'")
    }
}

fn call(handle: &Handle, name: &str, args: Vec<Arg>) -> Result<Vec<Value>> {
    handle.routine(name)?.remote(handle, args).call()
}

/// The last parameter's numbers.
#[track_caller]
fn gathered(results: Result<Vec<Value>>) -> Vec<i64> {
    results.unwrap().pop().unwrap().get().unwrap()
}

/// The processes of a handle's four ranks.
#[track_caller]
fn roll(handle: &Handle) -> Vec<i64> {
    let pids = gathered(call(handle, "crew/roll", vec![Arg::input(4), Arg::none()]));
    assert!((0..4).all(|at| is_alive(pids[at]) && !pids[..at].contains(&pids[at])));
    pids
}

/// The fields of `/proc/PID/stat` from the state on.
fn stat(pid: i64) -> Vec<String> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let fields = text.rsplit(')').next().unwrap().split_whitespace();
    fields.map(str::to_owned).collect()
}

fn is_alive(pid: i64) -> bool {
    stat(pid).first().is_some_and(|state| state != "Z")
}

#[track_caller]
fn all_end(pids: &[i64]) {
    eventually(|| !pids.iter().copied().any(is_alive));
}

/// Starts a call in which every rank ignores all but SIGKILL, and waits until they are in it.
fn hang(handle: &Handle, news: &Path) -> ninf_runtime::Session<'static, Vec<Value>> {
    let args = vec![Value::from(news.to_str().unwrap().to_owned()).into()];
    let routine = handle.routine("crew/hang").unwrap();
    let session = routine.remote(handle, args).submit().unwrap();
    eventually(|| news.exists());
    fs::remove_file(news).unwrap();
    session
}
