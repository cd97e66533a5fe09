//! Runs a [batch](crate::wire::batch) of tasks, and ends it early if they are not brief after all.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use ninf_model::Mode;

use super::machine::Batch;
use super::{Catalog, Fault, Offered, Service, is_cancelled};
use crate::marshal::callee::Activation;
use crate::marshal::{self, Numbers, Signature, Workspace};
use crate::wire::{CHUNK, Envelope, Label, Outgoing, Status, batch};
use crate::{Error, ErrorKind, Result, Value, lock};

/// A batch starts no further task after this long.
const ENOUGH: Duration = Duration::from_millis(2);
/// The clock costs as much as a trivial task, so it is read only after so many.
const BETWEEN_LOOKS: usize = 8;
/// After this long it must be in a long task, which should hold up no other.
const TOO_LONG: Duration = Duration::from_millis(10);

/// The batch that is running, which the supervisor's thread looks at.
#[derive(Default)]
pub(super) struct Progress(Mutex<Option<Running>>);

struct Running {
    seq: u64,
    since: Instant,
    rows: Vec<u8>,
    /// The connection on which the client has been told that the batch ends with this task.
    told_on: Option<u64>,
}

impl Progress {
    /// Ends the batch, if one is running, and gives its reply with this as its last task's error.
    pub fn fail(&self, error: &Error) -> Option<Result<Outgoing>> {
        let mut rows = lock(&self.0).take()?.rows;
        let put = batch::put_row(&mut rows, &marshal::failure(error));
        Some(put.and_then(|()| marshal::with_bytes(Status::Returned, rows)))
    }

    /// Whether a batch is running that may yet have to be cut.
    pub fn is_whole(&self) -> bool {
        lock(&self.0)
            .as_ref()
            .is_some_and(|it| it.told_on.is_none())
    }

    /// The call's number and its rows so far, if those must be sent now on this connection.
    pub fn cut(&self, now: Instant, connection: u64) -> Option<(u64, Vec<u8>)> {
        let mut running = lock(&self.0);
        let running = running.as_mut().filter(|it| now > it.since + TOO_LONG)?;
        (running.told_on.replace(connection) != Some(connection))
            .then(|| (running.seq, running.rows.clone()))
    }
}

pub(super) fn run(
    service: &mut impl Service,
    (catalog, workspace, progress): (&Catalog, &Workspace, &Progress),
    Batch {
        seq,
        mut label,
        bytes,
    }: Batch,
) -> Result<Outgoing> {
    let (fingerprint, tasks) = batch::split(&bytes)?;
    let unknown = || {
        Error::new(
            ErrorKind::UnknownEntry,
            "the worker lacks a batch's routine",
        )
    };
    let (offered, since) = (
        catalog.find(fingerprint).ok_or_else(unknown)?,
        Instant::now(),
    );
    let (rows, told_on) = (Vec::with_capacity(4 * tasks.len()), None);
    *lock(&progress.0) = Some(Running {
        seq,
        since,
        rows,
        told_on,
    });
    let (mut tasks, mut ended) = (batch::tasks(tasks).enumerate().peekable(), None);
    let mut task = Task {
        offered,
        numbers: Numbers::of(offered.routine.method()),
        values: Vec::new(),
        reply: Outgoing::default(),
    };
    while let Some((at, head)) = tasks.next() {
        let is_failed = task
            .run(service, (label, head), workspace)
            .map_err(|it| task.reply = marshal::failure(&it))
            .is_err();
        let is_late = at % BETWEEN_LOOKS == 0 && since.elapsed() > ENOUGH;
        let is_last = is_failed || is_late || tasks.peek().is_none() || is_cancelled();
        let mut slot = lock(&progress.0);
        let running = slot.as_mut().expect("only this thread ends a batch");
        let put = batch::put_row(&mut running.rows, &task.reply);
        // The supervisor must not find a batch that has no task running.
        if is_last || put.is_err() || running.told_on.is_some() || running.rows.len() > CHUNK {
            ended = slot.take().map(|it| put.map(|()| it.rows));
            break;
        }
        label.number = label.number.wrapping_add(1);
    }
    lock(&progress.0).take();
    marshal::with_bytes(Status::Returned, ended.transpose()?.unwrap_or_default())
}

/// What a batch's tasks use in turn.
struct Task<'a> {
    offered: &'a Offered,
    numbers: Option<Numbers>,
    values: Vec<Value>,
    reply: Outgoing,
}

impl Task<'_> {
    #[inline]
    fn run(
        &mut self,
        service: &mut impl Service,
        (label, head): (Label, &[u8]),
        workspace: &Workspace,
    ) -> Result<()> {
        let admission = service.admit(self.offered, Some(label))?;
        let served = match &self.numbers {
            Some(numbers) => {
                numbers.read(Mode::In, head, &mut self.values)?;
                self.reply.tag = Status::Returned.tag();
                self.reply.sources.clear();
                (service.run(admission, &mut self.values))
                    .and_then(|()| Ok(numbers.write_reply(&mut self.values, &mut self.reply.head)?))
            }
            None => {
                let (signature, envelope) = (
                    Signature::of(self.offered.routine.method()),
                    Envelope {
                        bulk: 0,
                        mark: 0,
                        tag: 0,
                    },
                );
                let (mut activation, _) =
                    Activation::receive(signature, envelope, head, workspace)?;
                activation.prepare(signature, workspace)?;
                service
                    .run(admission, &mut activation.values)
                    .and_then(|()| {
                        self.reply = activation.reply(signature, workspace)?;
                        Ok(())
                    })
            }
        };
        match served {
            Ok(()) => {}
            Err(Fault::Raised(bytes)) => self.reply = marshal::with_bytes(Status::Raised, bytes)?,
            Err(Fault::Failed(error)) => return Err(error),
        }
        Ok(())
    }
}
