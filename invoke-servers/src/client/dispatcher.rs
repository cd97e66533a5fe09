//! Delivers each job's events to its handler.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::shared::{Item, Shared};
use crate::private_dir::PrivateDir;
use crate::protocol::job_create::Output;
use crate::{Event, JobId, Stream};

const CHUNK: u64 = 64 << 10;

pub fn run(shared: &Shared) {
    let mut jobs: HashMap<JobId, Listener> = HashMap::new();
    while let Some(item) = shared.pop() {
        match item {
            Item::Created(job, listener) => {
                if let Some(earlier) = jobs.insert(job.clone(), listener) {
                    let why = shared.error(format!("gave the id {job} to a second job"));
                    earlier.finish(Event::ServerLost {
                        why: why.to_string(),
                    });
                }
            }
            Item::Event(job, event @ Event::Status { state, .. }) if state.is_final() => {
                if let Some(listener) = jobs.remove(&job) {
                    listener.finish(event);
                }
            }
            Item::Event(job, event) => {
                if let Some(listener) = jobs.get_mut(&job) {
                    listener.pass(event);
                }
            }
            Item::Lost(why) => {
                for listener in jobs.into_values() {
                    listener.finish(Event::ServerLost {
                        why: why.to_string(),
                    });
                }
                return;
            }
        }
    }
}

/// The receiving end of one job.
pub struct Listener {
    handler: Box<dyn Fn(Event) + Send + Sync>,
    count: u32,
    ended: HashSet<u32>,
    /// Holds the output files, for a server without live output.
    files: Option<PrivateDir>,
}

impl Listener {
    /// Makes the listener, and says where the server is to send the output.
    pub fn new(
        handler: Box<dyn Fn(Event) + Send + Sync>,
        count: u32,
        live: bool,
    ) -> Result<(Self, Output), String> {
        let files = (!live).then(PrivateDir::new).transpose()?;
        let output = match &files {
            Some(dir) => Output::Files {
                stdout: dir.write("stdout", b"")?,
                stderr: dir.write("stderr", b"")?,
            },
            None => Output::Live,
        };
        Ok((
            Self {
                handler,
                count,
                ended: HashSet::new(),
                files,
            },
            output,
        ))
    }

    /// Whatever the server says, a handler hears only of real workers, and of each end once.
    fn pass(&mut self, event: Event) {
        let plausible = match event {
            Event::WorkerExit { index, .. } => index < self.count && self.ended.insert(index),
            Event::Output {
                index: Some(index), ..
            } => index < self.count,
            _ => true,
        };
        if plausible {
            self.deliver(event);
        }
    }

    fn finish(mut self, last: Event) {
        if let Some(dir) = self.files.take() {
            for (name, stream) in [("stdout", Stream::Stdout), ("stderr", Stream::Stderr)] {
                let file = File::options()
                    .read(true)
                    .custom_flags(libc::O_NONBLOCK)
                    .open(dir.join(name));
                if let Ok(file) = file {
                    self.deliver_file(file, stream);
                }
            }
        }
        self.deliver(last);
    }

    fn deliver_file(&self, file: File, stream: Stream) {
        // Only the present length is read, since a process left behind may go on writing.
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        let mut file = file.take(length);
        loop {
            let mut bytes = Vec::new();
            if !matches!(file.by_ref().take(CHUNK).read_to_end(&mut bytes), Ok(1..)) {
                return;
            }
            self.deliver(Event::Output {
                index: None,
                stream,
                bytes,
            });
        }
    }

    fn deliver(&self, event: Event) {
        // One handler's panic, already printed by the hook, must not silence the other jobs.
        let _ = catch_unwind(AssertUnwindSafe(|| (self.handler)(event)));
    }
}
