//! The jobs that are not over, wherever they have got to.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Write;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use crate::drivers::append_to;
use crate::protocol::job_create::Output;
use crate::protocol::line::join;
use crate::protocol::request::KILL_WORKER;
use crate::server::jobs::{JobKey, Reporter};
use crate::{Ending, JobId, JobState, Stream, lock};

/// A request for the far end, with the job that fails if it is refused.
pub type Request = (Vec<u8>, Option<JobKey>);

/// The files for standard output and standard error, if the client wants output in files.
pub type Files = Option<Arc<[File; 2]>>;

pub fn open_files(output: &Output) -> Result<Files, String> {
    let Output::Files { stdout, stderr } = output else {
        return Ok(None);
    };
    Ok(Some(Arc::new([append_to(stdout)?, append_to(stderr)?])))
}

#[derive(Default)]
pub struct Table {
    jobs: Mutex<HashMap<JobKey, Job>>,
    job_ended: Condvar,
}

struct Job {
    reporter: Reporter,
    count: u32,
    files: Files,
    /// The login that the job was sent through.
    far_end: Option<Arc<Sender<Request>>>,
    /// Its id there, once known. Until then orders are kept.
    far_id: Option<JobId>,
    /// Whether the far end has yet to report a status.
    unheard: bool,
    destroyed: bool,
    killed: BTreeSet<u32>,
}

impl Job {
    fn is_on(&self, far_end: &Arc<Sender<Request>>) -> bool {
        (self.far_end.as_ref()).is_some_and(|own| Arc::ptr_eq(own, far_end))
    }

    fn send_orders(&mut self) {
        let (Some(far_end), Some(JobId(id))) = (&self.far_end, &self.far_id) else {
            return;
        };
        for index in std::mem::take(&mut self.killed) {
            let line = join(&[KILL_WORKER.as_bytes(), id, index.to_string().as_bytes()]);
            let _ = far_end.send((line, None));
        }
        if self.destroyed {
            let _ = far_end.send((join(&[b"JOB_DESTROY", id]), None));
        }
    }
}

impl Table {
    pub fn add(&self, reporter: Reporter, count: u32, files: Files) -> JobKey {
        let key = reporter.key();
        let job = Job {
            reporter,
            count,
            files,
            far_end: None,
            far_id: None,
            unheard: false,
            destroyed: false,
            killed: BTreeSet::new(),
        };
        lock(&self.jobs).insert(key, job);
        key
    }

    pub fn contains(&self, key: JobKey) -> bool {
        lock(&self.jobs).contains_key(&key)
    }

    /// Sends a job's `JOB_CREATE`, unless it was cancelled meanwhile.
    pub fn submit(&self, key: JobKey, far_end: &Arc<Sender<Request>>, lines: Vec<u8>) {
        if let Some(job) = lock(&self.jobs).get_mut(&key) {
            job.far_end = Some(far_end.clone());
            job.unheard = true;
            let _ = far_end.send((lines, Some(key)));
        }
    }

    /// Whether `key` was sent to `far_end`, which has yet to confirm it.
    pub fn awaits(&self, key: JobKey, far_end: &Arc<Sender<Request>>) -> bool {
        let jobs = lock(&self.jobs);
        (jobs.get(&key)).is_some_and(|job| job.is_on(far_end) && job.far_id.is_none())
    }

    pub fn confirm(&self, key: JobKey, far_id: JobId) {
        if let Some(job) = lock(&self.jobs).get_mut(&key) {
            job.far_id = Some(far_id);
            job.send_orders();
        }
    }

    pub fn is_unheard(&self, key: JobKey) -> bool {
        lock(&self.jobs).get(&key).is_some_and(|job| job.unheard)
    }

    pub fn status(&self, key: JobKey, state: JobState, text: String) {
        let mut jobs = lock(&self.jobs);
        let Some(job) = jobs.get_mut(&key) else {
            return;
        };
        job.unheard = false;
        job.reporter.status(state, text);
        if state.is_final() {
            // The job is destroyed on the far end too, so that that forgets it.
            if !std::mem::replace(&mut job.destroyed, true) {
                job.send_orders();
            }
            jobs.remove(&key);
            self.job_ended.notify_all();
        }
    }

    pub fn worker_exit(&self, key: JobKey, index: u32, ending: Ending) {
        if let Some(job) = lock(&self.jobs).get(&key).filter(|job| index < job.count) {
            job.reporter.worker_exit(index, ending);
        }
    }

    /// Passes a worker's output on. It waits while the client is behind.
    pub fn output(&self, key: JobKey, index: u32, stream: Stream, bytes: &[u8]) {
        let jobs = lock(&self.jobs);
        let Some(job) = jobs.get(&key).filter(|job| index < job.count) else {
            return;
        };
        let (reporter, files) = (job.reporter.clone(), job.files.clone());
        drop(jobs);
        match files {
            Some(files) => drop((&files[usize::from(stream == Stream::Stderr)]).write_all(bytes)),
            None => {
                for piece in bytes.chunks(64 << 10) {
                    reporter.output(index, stream, piece);
                }
            }
        }
    }

    pub fn destroy(&self, key: JobKey) {
        let mut jobs = lock(&self.jobs);
        let Some(job) = jobs.get_mut(&key).filter(|job| !job.destroyed) else {
            return;
        };
        job.destroyed = true;
        if job.far_end.is_some() {
            return job.send_orders();
        }
        for index in 0..job.count {
            let ending = Ending::NotStarted("it was cancelled first".to_owned());
            job.reporter.worker_exit(index, ending);
        }
        job.reporter.status(JobState::Done, String::new());
        jobs.remove(&key);
    }

    pub fn kill_worker(&self, key: JobKey, index: u32) {
        if let Some(job) = lock(&self.jobs).get_mut(&key) {
            job.killed.insert(index);
            job.send_orders();
        }
    }

    /// Fails the jobs of a login that has ended.
    pub fn lose(&self, far_end: &Arc<Sender<Request>>, why: &str) {
        for (_, job) in lock(&self.jobs).extract_if(|_, job| job.is_on(far_end)) {
            job.reporter.status(JobState::Failed, why.to_owned());
        }
        self.job_ended.notify_all();
    }

    pub fn end_all(&self, deadline: Instant) {
        let keys: Vec<_> = lock(&self.jobs).keys().copied().collect();
        keys.into_iter().for_each(|key| self.destroy(key));
        let left = deadline.saturating_duration_since(Instant::now());
        let jobs = lock(&self.jobs);
        drop((self.job_ended).wait_timeout_while(jobs, left, |jobs| !jobs.is_empty()));
    }
}
