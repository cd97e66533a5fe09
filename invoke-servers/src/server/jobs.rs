//! The table of jobs, and the handles through which a driver reports on them.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use super::outbox::{CREATE_LIMIT, OUTPUT_LIMIT, Outbox};
use crate::protocol::job_create::Job;
use crate::protocol::notification::Notification;
use crate::protocol::number;
use crate::{Ending, JobId, JobState, Stream, lock};

/// The most jobs that are not over. As many again are remembered after their end.
const MAX_JOBS: usize = 1 << 16;

/// The server's number for a job; in decimal it is the job id.
pub type JobKey = u64;

pub struct Jobs {
    outbox: Arc<Outbox>,
    table: Mutex<Table>,
    job_ended: Condvar,
}

#[derive(Default)]
struct Table {
    last_key: JobKey,
    live: BTreeMap<JobKey, Live>,
    /// The jobs that are over, but not yet destroyed.
    ended: BTreeMap<JobKey, JobState>,
}

struct Live {
    state: JobState,
    count: u32,
    destroyed: bool,
}

impl Jobs {
    pub(super) fn new(outbox: Arc<Outbox>) -> Self {
        Self {
            outbox,
            table: Mutex::default(),
            job_ended: Condvar::new(),
        }
    }

    pub(super) fn admit(self: &Arc<Self>, request: u64, job: &Job) -> Result<PendingJob, String> {
        self.outbox.wait_for_room(CREATE_LIMIT);
        let mut table = lock(&self.table);
        if table.live.len() == MAX_JOBS {
            return Err(format!(
                "this server already has {MAX_JOBS} jobs; end some first"
            ));
        }
        table.last_key += 1;
        let key = table.last_key;
        table.live.insert(
            key,
            Live {
                state: JobState::Pending,
                count: job.request.workers(),
                destroyed: false,
            },
        );
        Ok(PendingJob {
            request,
            reporter: Reporter {
                jobs: self.clone(),
                key,
                worker_exit: job.worker_exit,
            },
        })
    }

    /// Any id ever given out is good, since a request may cross the end of its job.
    pub(super) fn key(&self, id: &JobId) -> Result<JobKey, String> {
        let issued = 1..=lock(&self.table).last_key;
        number(&id.0)
            .filter(|key| issued.contains(key))
            .ok_or_else(|| format!("there is no job {id}"))
    }

    pub(super) fn state(&self, key: JobKey) -> Option<JobState> {
        let table = lock(&self.table);
        table
            .live
            .get(&key)
            .map(|job| job.state)
            .or(table.ended.get(&key).copied())
    }

    /// The number of workers of a job that is not over.
    pub(super) fn live_count(&self, key: JobKey) -> Option<u32> {
        lock(&self.table).live.get(&key).map(|job| job.count)
    }

    /// Forgets a job now or at its end, and says whether it has yet to be cancelled.
    pub(super) fn forget(&self, key: JobKey) -> bool {
        let mut table = lock(&self.table);
        table.ended.remove(&key);
        table
            .live
            .get_mut(&key)
            .is_some_and(|job| !std::mem::replace(&mut job.destroyed, true))
    }

    pub(super) fn wait_until_all_ended(&self, deadline: Instant) {
        let left = deadline.saturating_duration_since(Instant::now());
        drop(
            self.job_ended
                .wait_timeout_while(lock(&self.table), left, |table| !table.live.is_empty()),
        );
    }
}

/// A job that the driver has yet to accept or refuse. Only accepting gives a [`Reporter`], so
/// nothing about a job can precede its `CREATE_NOTIFY`.
pub struct PendingJob {
    request: u64,
    reporter: Reporter,
}

impl PendingJob {
    pub fn accept(self) -> Reporter {
        let result = Ok(self.reporter.id());
        self.reporter.jobs.outbox.send(&Notification::Create {
            request: self.request,
            result,
        });
        self.reporter
    }

    pub fn refuse(self, why: String) {
        let jobs = &self.reporter.jobs;
        jobs.outbox.send(&Notification::Create {
            request: self.request,
            result: Err(why),
        });
        lock(&jobs.table).live.remove(&self.reporter.key);
        jobs.job_ended.notify_all();
    }
}

/// Tells the client about one job, from any thread. Only `output` can block.
#[derive(Clone)]
pub struct Reporter {
    jobs: Arc<Jobs>,
    key: JobKey,
    worker_exit: bool,
}

impl Reporter {
    pub fn key(&self) -> JobKey {
        self.key
    }

    /// A final state must come last, after all output.
    pub fn status(&self, state: JobState, text: String) {
        let mut table = lock(&self.jobs.table);
        let Some(job) = table.live.get_mut(&self.key) else {
            return;
        };
        job.state = state;
        self.jobs.outbox.send(&Notification::Status {
            job: self.id(),
            state,
            text,
        });
        if state.is_final() {
            if table
                .live
                .remove(&self.key)
                .is_some_and(|job| !job.destroyed)
            {
                table.ended.insert(self.key, state);
            }
            if table.ended.len() > MAX_JOBS {
                table.ended.pop_first();
            }
            self.jobs.job_ended.notify_all();
        }
    }

    /// Sends a piece of live output, of at most 64 KiB. It waits while the client is behind.
    pub fn output(&self, index: u32, stream: Stream, bytes: &[u8]) {
        self.jobs.outbox.wait_for_room(OUTPUT_LIMIT);
        self.jobs.outbox.send(&Notification::Output {
            job: self.id(),
            index,
            stream,
            bytes: bytes.to_vec(),
        });
    }

    /// Reports a worker's end, if the client asked for that.
    pub fn worker_exit(&self, index: u32, ending: Ending) {
        if self.worker_exit {
            self.jobs.outbox.send(&Notification::WorkerExit {
                job: self.id(),
                index,
                ending,
            });
        }
    }

    fn id(&self) -> JobId {
        JobId(self.key.to_string().into_bytes())
    }
}
