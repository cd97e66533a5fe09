//! The batch engine: on a real Slurm, and on stand-in commands where a fault must be injected.

#[path = "../common/mod.rs"]
mod common;
mod door;
mod faults;
mod slurm;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::Receiver;

use common::*;
use ninf_invoke::{Event, InvokeServer, JobRequest, JobState};

/// A folder with the job directory, and with commands that hide the real ones.
struct Site(Folder);

impl std::ops::Deref for Site {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Site {
    fn new() -> Self {
        ninf_invoke::serve_if_asked();
        Self(Folder::new())
    }

    fn server(&self, kind: &str, variables: &[(&str, &str)]) -> InvokeServer {
        let mut command = again(&[]);
        command.env("PATH", path_with(self.root()));
        command
            .env("SITE", self.root())
            .env_remove("OMP_NUM_THREADS");
        command.envs(variables.iter().copied());
        built_in(command, kind, PATIENCE).unwrap()
    }

    fn job(&self, script: &str, count: u32, options: &[(&str, &str)]) -> JobRequest {
        let mut request = shell(script, count);
        request.options = options
            .iter()
            .map(|(name, value)| (name.to_string(), value.into()))
            .collect();
        request
            .options
            .push(("ninf_job_directory".into(), self.path("jobs").into()));
        (request.options).insert(0, ("ninf_hold_timeout".into(), "1000".into()));
        request.secret = Some("open-sesame".into());
        request
    }

    fn kept(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.path("jobs")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

fn ending(events: &[Event], worker: u32) -> String {
    let found = events.iter().find_map(|event| match event {
        Event::WorkerExit { index, ending } if *index == worker => Some(ending.to_string()),
        _ => None,
    });
    found.unwrap_or_else(|| panic!("worker {worker} did not end: {events:?}"))
}

/// Waits for a status whose text has `part`, and gives the scheduler's id in it.
fn until_status(events: &Receiver<Event>, part: &str) -> String {
    loop {
        if let Event::Status { text, .. } = events.recv_timeout(PATIENCE).unwrap()
            && text.contains(part)
        {
            return text.split(' ').nth(1).unwrap().to_owned();
        }
    }
}
