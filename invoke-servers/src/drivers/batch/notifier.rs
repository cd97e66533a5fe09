//! The thread that passes jobs' news and output to the client. It may wait for the client, so that
//! the engine never does. Meanwhile the workers' output stays in their files.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};

use super::folder::Folder;
use crate::drivers::append_to;
use crate::protocol::job_create::Output;
use crate::server::jobs::{JobKey, Reporter};
use crate::{Ending, JobState, Stream};

const PIECE: usize = 64 << 10;
/// The most bytes of one stream in one round, so that a talkative worker does not hold up other news.
const ROUND: u64 = 4 << 20;

pub enum Sink {
    Discard,
    Files([File; 2]),
    Live,
}

impl Sink {
    pub fn new(output: &Output) -> Result<Self, String> {
        Ok(match output {
            Output::Discard => Self::Discard,
            Output::Files { stdout, stderr } => {
                Self::Files([append_to(stdout)?, append_to(stderr)?])
            }
            Output::Live => Self::Live,
        })
    }
}

pub enum News {
    /// Text of our own, as if from a worker.
    Say(u32, Stream, String),
    /// Pass on what these workers have written.
    Follow(Vec<u32>),
    Ended(u32, Ending),
    Status(JobState, String),
}

pub type Notice = (Arc<JobNotifier>, News);

/// Where the news of one job goes.
pub struct JobNotifier {
    pub reporter: Reporter,
    pub folder: Folder,
    sink: Sink,
    /// Whether a `Follow` is waiting, in which case another adds nothing.
    following: AtomicBool,
    notices: Sender<Notice>,
}

impl JobNotifier {
    pub fn new(
        reporter: Reporter,
        folder: Folder,
        sink: Sink,
        notices: Sender<Notice>,
    ) -> Arc<Self> {
        Arc::new(Self {
            reporter,
            folder,
            sink,
            following: AtomicBool::new(false),
            notices,
        })
    }

    /// Queues news for the thread, and never blocks.
    pub fn tell(self: &Arc<Self>, news: News) {
        if !(matches!(news, News::Follow(_)) && self.following.swap(true, Ordering::AcqRel)) {
            let _ = self.notices.send((self.clone(), news));
        }
    }

    fn output(&self, index: u32, stream: Stream, bytes: &[u8]) {
        match &self.sink {
            Sink::Discard => {}
            Sink::Files(files) => {
                drop((&files[usize::from(stream == Stream::Stderr)]).write_all(bytes))
            }
            Sink::Live => {
                (bytes.chunks(PIECE)).for_each(|piece| self.reporter.output(index, stream, piece))
            }
        }
    }

    fn pass_on(&self, index: u32, offsets: &mut [u64; 2], limit: u64, buffer: &mut [u8]) {
        if matches!(self.sink, Sink::Discard) {
            return;
        }
        let streams = [("out", Stream::Stdout), ("err", Stream::Stderr)];
        for ((name, stream), offset) in streams.into_iter().zip(offsets) {
            let Some((mut file, length)) = self.folder.open(format!("{name}.{index}")) else {
                continue;
            };
            if length <= *offset || file.seek(SeekFrom::Start(*offset)).is_err() {
                continue;
            }
            let mut rest = file.take(limit.min(length - *offset));
            while let Ok(count @ 1..) = rest.read(buffer) {
                self.output(index, stream, &buffer[..count]);
                *offset += count as u64;
            }
        }
    }
}

pub fn run(inbox: &Receiver<Notice>) {
    let mut offsets: HashMap<(JobKey, u32), [u64; 2]> = HashMap::new();
    let mut buffer = vec![0; PIECE];
    for (notifier, news) in inbox {
        let key = notifier.reporter.key();
        match news {
            News::Say(index, stream, text) => {
                let offsets = offsets.entry((key, index)).or_default();
                notifier.pass_on(index, offsets, u64::MAX, &mut buffer);
                notifier.output(index, stream, text.as_bytes());
            }
            News::Follow(workers) => {
                for index in workers {
                    let offsets = offsets.entry((key, index)).or_default();
                    notifier.pass_on(index, offsets, ROUND, &mut buffer);
                }
                notifier.following.store(false, Ordering::Release);
            }
            News::Ended(index, ending) => {
                let mut offsets = offsets.remove(&(key, index)).unwrap_or_default();
                notifier.pass_on(index, &mut offsets, u64::MAX, &mut buffer);
                notifier.reporter.worker_exit(index, ending);
            }
            News::Status(state, text) => {
                if state.is_final() {
                    notifier.folder.close();
                }
                notifier.reporter.status(state, text);
            }
        }
    }
}
