//! The worker's side of a task's own process: its start, output, callbacks and end.

use std::io::{self, BufReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use ninf_invoke::Ending;
use ninf_model::{Method, Type};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::channel::{Form, Message, broken, read_values};
use super::child::Worker;
use crate::marshal::Signature;
use crate::os::streams;
use crate::worker::process::{await_children, children, end_children};
use crate::worker::stderr::{Tail, describe_ending, describe_output};
use crate::worker::{is_cancelled, native};
use crate::{Error, ErrorKind, Result, Value, os};

/// How often the worker passes a cancel on.
const TICK: Duration = Duration::from_millis(5);
/// Before Linux 5.3 nothing wakes the worker when the process has ended.
const SHORT_TICK: Duration = Duration::from_micros(200);

/// What a worker keeps for all its tasks' processes.
pub(super) struct TaskPipes {
    /// The two ends of the pipes for standard output and standard error.
    pipes: [(OwnedFd, OwnedFd); 2],
    cancelled: &'static AtomicU32,
}

struct Process<'a> {
    task_pipes: &'a TaskPipes,
    id: Pid,
    channel: UnixStream,
    is_hung_up: bool,
    /// This descriptor becomes readable once the process has ended.
    watch: Option<OwnedFd>,
    ending: Option<Ending>,
    tails: [Tail; 2],
}

impl TaskPipes {
    pub fn new() -> io::Result<Self> {
        let pipe = || {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&reader, true)?;
            io::Result::Ok((reader.into(), writer.into()))
        };
        // What a task leaves running then becomes this worker's child, and can be found.
        process::set_child_subreaper(Some(process::getpid()))?;
        let shared = Box::leak(Box::new(os::Mapping::anonymous(size_of::<u32>())?));
        Ok(Self {
            pipes: [pipe()?, pipe()?],
            cancelled: shared.word(0),
        })
    }

    /// Runs `routine` in a copy of this process, and takes the results into `values`.
    pub fn run(
        &self,
        (method, scalars): (&'static Method, Vec<Option<i64>>),
        values: &mut [Value],
        routine: impl FnOnce(&mut [Value]) -> Result<()>,
    ) -> Result<()> {
        let failed = |error| Error::system("start the task's process (see `ulimit -u`)", error);
        let (ours, theirs) = UnixStream::pair().map_err(failed)?;
        let (earlier, worker) = (children(), process::getpid());
        self.cancelled.store(0, Ordering::Relaxed);
        let Some(id) = os::fork().map_err(failed)? else {
            drop(ours);
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            let is_ready = process::getppid() == Some(worker)
                && rustix::stdio::dup2_stdout(&self.pipes[0].1).is_ok()
                && rustix::stdio::dup2_stderr(&self.pipes[1].1).is_ok();
            if !is_ready {
                os::exit_at_once(1);
            }
            let worker = Worker {
                channel: Mutex::new(theirs),
                method,
                scalars,
                cancelled: self.cancelled,
            };
            worker.serve(values, routine)
        };
        drop(theirs);
        let mut reader = BufReader::new(Process {
            task_pipes: self,
            id,
            channel: ours,
            is_hung_up: false,
            watch: process::pidfd_open(id, process::PidfdFlags::empty()).ok(),
            ending: None,
            tails: Default::default(),
        });
        let results = converse(&mut reader, (method, &scalars), values);
        let mut process = reader.into_inner();
        // A process that is still writing must not wait for a reader.
        let _ = process.channel.shutdown(std::net::Shutdown::Both);
        process.is_hung_up = true;
        while process.ending.is_none() {
            process.wait();
        }
        await_children(&earlier);
        end_children(&earlier);
        process.pass_output([true; 2]);
        match (results, process.ending.take()) {
            (Ok(results), Some(Ending::Exited(0)) | None) => results,
            (Err(error), None) => Err(error),
            (_, Some(ending)) => Err(process.explain(&ending)),
        }
    }
}

/// Makes the task's callbacks, until it sends its outcome. The outer error means that it sent none.
fn converse(
    process: &mut BufReader<Process<'_>>,
    (method, scalars): (&Method, &[Option<i64>]),
    values: &mut [Value],
) -> Result<Result<()>> {
    loop {
        match Message::receive(process).map_err(broken)? {
            Message::Failed(tag, text) => return Ok(Err(Message::error(tag, text))),
            Message::Returned(forms) => {
                return match read_values(process, forms, (&method.params, values)) {
                    Err(error) if error.kind() == ErrorKind::Stopped => Err(error),
                    read => Ok(read),
                };
            }
            Message::Callback(position, forms) => {
                let signature = Signature::of_callback(method, position, scalars);
                let signature =
                    signature.ok_or_else(|| broken(io::ErrorKind::InvalidData.into()))?;
                answer(process, position, signature, forms)?;
            }
        }
    }
}

fn answer(
    process: &mut BufReader<Process<'_>>,
    position: usize,
    Signature { params, .. }: Signature<'_>,
    forms: Vec<Form>,
) -> Result<()> {
    let mut values = Vec::from_iter(params.iter().map(|_| Value::default()));
    read_values(process, forms, (params, &mut values))?;
    let answer = native::pass_on(position, &mut values);
    let process = process.get_mut();
    process.pass_cancel();
    let sent = match answer {
        Ok(answer) => {
            for ((param, value), new) in params.iter().zip(&mut values).zip(answer) {
                if param.ty == Type::String {
                    *value = new;
                }
            }
            let values = (params, &mut values[..]);
            Message::send(&mut process.channel, Message::Returned, values, |it| {
                it.mode.is_returned()
            })
        }
        Err(error) => {
            let failure = |_| Message::failure(&error);
            Message::send(&mut process.channel, failure, (&[], &mut []), |_| false)
        }
    };
    sent.map_err(broken)
}

impl Process<'_> {
    /// Waits for a moment at most, and says whether the channel can be read.
    fn wait(&mut self) -> bool {
        let [out, err] = [0, 1].map(|at| self.task_pipes.pipes[at].0.as_fd());
        // A descriptor that is of no more use is replaced by one that is there anyway.
        let channel = if self.is_hung_up {
            err
        } else {
            self.channel.as_fd()
        };
        let watch = self.watch.as_ref().map_or(err, AsFd::as_fd);
        let mut all =
            [out, err, channel, watch].map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
        let limit = match self.is_hung_up && self.watch.is_none() {
            true => SHORT_TICK,
            false => TICK,
        };
        let _ = poll(&mut all, limit.try_into().ok().as_ref());
        let [out, err, channel, watch] = all.map(|it| !it.revents().is_empty());
        self.pass_output([out, err]);
        self.pass_cancel();
        let can_read = channel && !self.is_hung_up;
        if !can_read && (watch || self.watch.is_none()) {
            self.ending = match process::waitpid(Some(self.id), WaitOptions::NOHANG) {
                Ok(None) | Err(rustix::io::Errno::INTR) => None,
                Ok(Some((_, status))) => Some(match status.terminating_signal() {
                    Some(signal) => Ending::Signalled(signal),
                    None => Ending::Exited(status.exit_status().unwrap_or(0)),
                }),
                // A call on every worker has had SIGCHLD ignored, and then there is no status.
                Err(_) => Some(Ending::Exited(0)),
            };
        }
        can_read
    }

    fn pass_cancel(&self) {
        (self.task_pipes.cancelled).store(is_cancelled().into(), Ordering::Relaxed);
    }

    /// Forwards a pipe's worth of each marked stream, and keeps its tail.
    fn pass_output(&self, streams: [bool; 2]) {
        for at in (0..2).filter(|&at| streams[at]) {
            let mut room = [std::mem::MaybeUninit::uninit(); 64 << 10];
            if let Ok((bytes, _)) = rustix::io::read(&self.task_pipes.pipes[at].0, &mut room) {
                self.tails[at].push(bytes);
                streams::write(at == 1, bytes);
            }
        }
    }

    fn explain(&self, ending: &Ending) -> Error {
        let (kind, why) = match ending {
            Ending::Exited(status) => (ErrorKind::Stopped, stopped(*status)),
            _ => (
                ErrorKind::Crashed,
                format!("the task {}", describe_ending(ending)),
            ),
        };
        Error::new(kind, describe_output(why, &self.tails))
    }
}

pub(super) fn stopped(status: i32) -> String {
    format!("the routine did not return, but exited with status {status}, as by `STOP` or `exit`")
}

impl Read for Process<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // The routine's own children may hold the channel open after it has ended.
        while self.ending.is_none() && !self.wait() {}
        let flags = rustix::net::RecvFlags::DONTWAIT;
        Ok(rustix::net::recv(&self.channel, out, flags)?.0)
    }
}
