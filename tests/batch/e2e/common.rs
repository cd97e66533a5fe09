//! Batch sites on the testbed, and their jobs.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use ninf_runtime::{Error, Handle, Site};
use support::*;

use crate::routines::{hang, pid};
use crate::systems::System;

/// One test's view of the testbed, with a list of the jobs that it has made.
pub struct Bed {
    bed: support::Bed,
    jobs: Arc<Mutex<BTreeSet<String>>>,
}

impl std::ops::Deref for Bed {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.bed
    }
}

impl Bed {
    pub fn new() -> Self {
        let (bed, jobs) = (support::Bed::new(), Arc::default());
        Self { bed, jobs }
    }

    /// The lines of a site of that system. Its queue is asked far more often than a real one's.
    pub fn entry(&self, name: &str, system: &System, lines: &str) -> String {
        let mut site = system.site.to_owned();
        for (name, value) in std::env::vars().filter(|(name, _)| name.starts_with("TESTBED_")) {
            site = site.replace(&format!("${name}"), &value);
        }
        if !lines.contains("status_interval") {
            site += "\nstatus_interval = '500ms'";
        }
        format!(
            "[sites.{name}]\n{site}\njob_directory = '$DIR/jobs'\nhold_timeout = '2s'\n{lines}\n"
        )
    }

    /// A site of a new client, with further lines.
    pub fn site(&self, system: &System, lines: &str) -> Site {
        let client = self.client(&self.entry("queue", system, lines));
        self.watch(&client.site("queue").unwrap())
    }

    /// The same site, whose jobs are noted.
    pub fn watch(&self, site: &Site) -> Site {
        let jobs = self.jobs.clone();
        site.with_status(move |text: &str| {
            let id = text
                .strip_prefix("job ")
                .and_then(|rest| rest.split(' ').next());
            jobs.lock().unwrap().extend(id.map(str::to_owned));
        })
    }

    /// The ids of the jobs so far, once there are `count`.
    #[track_caller]
    pub fn jobs(&self, count: usize) -> Vec<String> {
        eventually(|| self.jobs.lock().unwrap().len() >= count);
        let jobs: Vec<_> = self.jobs.lock().unwrap().iter().cloned().collect();
        assert_eq!(jobs.len(), count, "{jobs:?}");
        jobs
    }

    #[track_caller]
    pub fn job(&self) -> String {
        self.jobs(1).remove(0)
    }

    /// Asserts that there were `count` submissions, and that all leave the queue.
    #[track_caller]
    pub fn all_leave(&self, system: &System, count: usize) {
        leave(system, &self.jobs(count));
    }

    /// Every file in the job directory.
    pub fn job_files(&self) -> Vec<String> {
        self.run("find jobs -type f")
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

/// Runs this test again after the words of `launcher`, and asserts that it passes.
#[track_caller]
pub fn passes_under(bed: &Bed, launcher: &[&str]) {
    says(&succeed(&mut bed.again(launcher)), &["1 passed"]);
}

#[track_caller]
pub fn leave(system: &System, jobs: &[String]) {
    for job in jobs {
        eventually(|| !system.holds(job));
    }
}

/// A worker that has answered a call.
#[track_caller]
pub fn worker(site: &Site) -> Handle {
    let handle = site.handle().unwrap();
    pid::remote(&handle).call().unwrap();
    handle
}

/// Asserts that no worker starts, with all these words in the message.
#[track_caller]
pub fn cannot_start(site: &Site, words: &[&str]) -> Error {
    let started = site.handle().and_then(|handle| handle.wait_ready());
    let error = started.expect_err("the worker started");
    says(&error, words);
    error
}

/// The error of a call that runs until something, such as `strike`, ends its worker.
#[track_caller]
pub fn cut_off(handle: &Handle, mut strike: impl FnMut(u32)) -> Error {
    let call = hang::remote(handle, &mut strike);
    call.timeout(PATIENCE).call().unwrap_err()
}
