//! Jobs that no invoke server watches: those that must outlast their submitter, and those that have.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::SCHEDULERS;
use super::folder::Folder;
use super::plan::Plan;
use super::scheduler::{Scheduler, State, Submitted};
use super::scheduler_threads::{ASK, CANCEL, SUBMIT};
use crate::JobRequest;

/// The file in a job's directory that lists its submissions, for as long as they may be in the queue.
pub(super) const SUBMITTED: &str = "submitted";

/// The jobs below one `job_directory`, on a site of one kind.
pub struct Unattended<'a> {
    scheduler: Arc<dyn Scheduler>,
    root: &'a Path,
}

impl<'a> Unattended<'a> {
    /// `None` for a kind of site that has no scheduler.
    pub fn new(kind: &str, root: &'a Path) -> Option<Self> {
        let scheduler = SCHEDULERS.iter().find(|it| it.0 == kind)?.1();
        Some(Self { scheduler, root })
    }

    /// Submits a job that stays when this process ends, and gives its id.
    pub fn submit(&self, mut request: JobRequest) -> Result<String, String> {
        (request.options).push(crate::options::JOB_DIRECTORY.line(self.root));
        let (plan, withdrawn, mut largest) =
            (Plan::new(request)?, AtomicBool::new(false), u32::MAX);
        let folder = Folder::new(plan.directory.clone());
        let arrays = plan.submit(&*self.scheduler, &folder, &withdrawn, &mut largest, &SUBMIT)?;
        Ok(arrays.all()[0].id.clone())
    }

    /// Whether one of the jobs waits or runs. It is taken to, if the scheduler does not answer.
    pub fn has_any(&self) -> bool {
        let jobs = self.submissions();
        let reports = (!jobs.is_empty()).then(|| self.scheduler.status(&jobs, &ASK));
        reports.is_some_and(|reports| {
            reports.map_or(true, |it| {
                it.iter().any(|it| !matches!(it.state, State::Ended(_)))
            })
        })
    }

    /// Cancels the jobs, and removes their directories. A job that the scheduler keeps then ends by
    /// itself, since it finds no directory.
    pub fn cancel(&self) {
        let jobs = self.submissions();
        if !jobs.is_empty() {
            let _ = self.scheduler.cancel(&jobs, &CANCEL);
        }
        crate::private_dir::remove_tree(self.root);
    }

    fn submissions(&self) -> Vec<Submitted> {
        let folders = fs::read_dir(self.root).into_iter().flatten().flatten();
        let lists = folders.filter_map(|it| fs::read_to_string(it.path().join(SUBMITTED)).ok());
        let read = |line: &str| {
            let mut fields = line.splitn(3, ' ');
            Some(Submitted {
                tasks: fields.next()?.parse().ok()?,
                directory: fields.next()?.into(),
                id: fields.next()?.to_owned(),
            })
        };
        (lists.flat_map(|list| Vec::from_iter(list.lines().filter_map(read)))).collect()
    }
}

/// The contents of the file [`SUBMITTED`].
pub(super) fn list(jobs: &[Submitted]) -> String {
    let line = |it: &Submitted| format!("{} {} {}\n", it.tasks, it.directory.display(), it.id);
    jobs.iter().map(line).collect()
}
