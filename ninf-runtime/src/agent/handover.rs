//! Hands a pool's calls to a new agent on its site.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::folder::Revive;
use super::gate::{Gate, PIECE, Report, Request};
use super::plan::{Plan, Program};
use super::tasks::{self, SETUP, Task};
use super::{Run, State, Status, id};
use crate::call::MaybeCall;
use crate::client::worker_call::Draft;
use crate::config::agents::AgentId;
use crate::data::{Data, Repr};
use crate::flow::has_handles;
use crate::journal::Digest;
use crate::pool::{MarshalledCall, Packed};
use crate::routine::StoredRoutine;
use crate::{Arg, Call, Error, ErrorKind, Handle, Map, Result, Site, Value};

/// How long a new agent is watched for a site that refuses its jobs.
const FIRST_NEWS: Duration = Duration::from_secs(30);

/// A run that is being made, for a caller that needs more than [`Map::detach`] gives.
///
/// Nothing runs until [`finish`](Self::finish). Dropping it before then leaves nothing on the site.
pub struct Handover {
    pool: Handle,
    site: Site,
    id: AgentId,
    gate: Gate,
    /// The program, until the site has been given it.
    program: Option<Program>,
    plan: Plan,
    fingerprints: Vec<u64>,
    changed_files: HashSet<PathBuf>,
    has_main: bool,
    is_plain: bool,
    tasks: tasks::Writer,
    /// The folder from which the relative names of OUT files start.
    here: PathBuf,
}

impl Handover {
    /// Begins a run with the site, the size and the setup calls of a pool. The pool needs no worker.
    pub fn new(pool: &Handle) -> Result<Self> {
        let why = "only a pool's calls can be detached, since a handle's worker has a state that an \
                   agent would not have; make the call on `site.pool(1)`";
        let (site, sizing, setups) = pool
            .pool()
            .ok_or_else(|| Error::argument(why))?
            .describe()?;
        let mut this = Self {
            pool: pool.clone(),
            id: id::new()?,
            gate: Gate::new(site.front()),
            program: Some(Program::new(&site, sizing)?),
            plan: Plan::new(&site)?,
            site,
            fingerprints: Vec::new(),
            changed_files: HashSet::new(),
            has_main: false,
            is_plain: false,
            tasks: tasks::Writer::default(),
            here: std::env::current_dir().unwrap_or_default(),
        };
        for setup in setups {
            let task = this.pack(&setup, &[])?;
            this.tasks.add(SETUP, Ok(task));
        }
        Ok(this)
    }

    /// Adds a task, or before the first task a call [on every worker](Call::on_every_worker). An
    /// error in its place, or in its arguments, becomes the task's result.
    pub fn add<R, E, C: Send + 'static>(
        &mut self,
        call: Result<Call<'_, '_, R, E, C>>,
    ) -> Result<()> {
        let mut key = self.plan.tasks;
        let task = match call.and_then(Call::into_parts) {
            Ok((pool, draft, ..)) => {
                self.check(&pool, &draft)
                    .map_err(|error| error.within(&draft.routine))?;
                let is_constructor = draft.routine.method().role == ninf_model::Role::Constructor;
                key = if draft.options.hints.is_setup || is_constructor {
                    SETUP
                } else {
                    key
                };
                self.marshal(draft)
            }
            Err(error) => Err(error),
        };
        self.plan.tasks += u64::from(key != SETUP);
        self.tasks
            .add(key, if key == SETUP { Ok(task?) } else { task });
        if self.tasks.unsent.len() >= PIECE {
            self.send_tasks()?;
        }
        Ok(())
    }

    fn check(&self, pool: &Handle, draft: &Draft<'_, '_>) -> Result<()> {
        let Draft {
            routine,
            args,
            options,
        } = draft;
        Err(Error::argument(match () {
            () if *pool != self.pool => "a run's calls must be made on its own pool",
            () if routine.has_callbacks() => {
                "a call with callbacks cannot be detached, since they run in this program, which \
                 may be gone by then; have the routine return its values or write a file"
            }
            () if has_handles(args) => {
                "a data handle ends with this program, so a detached call cannot take one; pass the data itself"
            }
            () if options.timeout.is_some() => {
                "a detached call may wait for days, so it has no overall timeout; limit the time that it runs"
            }
            () if options.hints.needs.is_some() => {
                "an agent's workers are all alike, so a detached call has no needs; give the site those resources"
            }
            () if options.hints.is_setup && self.plan.tasks > 0 => {
                "a call on every worker must come before a run's tasks"
            }
            () => return Ok(()),
        }))
    }

    fn marshal(&mut self, mut draft: Draft<'_, '_>) -> Result<Task> {
        // Only a section of such an array travels, so its result needs a copy of the rest.
        let method = draft.routine.method();
        for (param, arg) in method
            .params
            .iter()
            .zip(&mut draft.args)
            .filter(|_| method.shrink)
        {
            if param.mode == ninf_model::Mode::InOut && matches!(arg.data, Data::View(..)) {
                *arg = std::mem::replace(arg, Arg::none()).into_value()?.into();
            }
        }
        let files = draft.args.iter().filter_map(|it| match &it.data {
            Data::Value(Value(Repr::Files(paths))) => Some(paths.iter().flatten()),
            _ => None,
        });
        let absolute = Vec::from_iter(files.flatten().filter(|it| it.is_absolute()).cloned());
        let (mut call, _) =
            MarshalledCall::new(draft, None, self.pool.engine()?, &|| self.pool.keeper())?;
        (MarshalledCall::edit(&mut call).label.iter_mut())
            .for_each(|it| it.number = self.plan.tasks);
        (call.plan.claim_changed_files(&mut self.changed_files))
            .map_err(|it| it.within(&call.routine))?;
        self.pack(&call, &absolute)
    }

    /// `absolute` has the files that the caller has named by their whole paths.
    fn pack(&mut self, call: &MarshalledCall, absolute: &[PathBuf]) -> Result<Task> {
        let (mut packed, values) = Packed::of(call)?;
        if !call.plan.rewritten.is_empty() {
            packed.originals =
                (call.plan.files().map(|it| Ok(Digest::of_file(it)?.0))).collect::<Result<_>>()?;
        }
        packed.label.take_if(|_| self.is_plain);
        for name in packed
            .files()
            .filter(|name| absolute.iter().all(|it| it != Path::new(name)))
        {
            *name = Path::new(name)
                .strip_prefix(&self.here)
                .map_or(name.clone(), Into::into);
        }
        let fingerprint = call.routine.fingerprint();
        let routine = self
            .fingerprints
            .iter()
            .position(|it| *it == fingerprint)
            .unwrap_or_else(|| {
                self.fingerprints.push(fingerprint);
                self.plan.routines.push(StoredRoutine::of(&call.routine));
                self.fingerprints.len() - 1
            });
        // A Python function has the signature of any other, so it must replace a setup's name.
        if !packed.is_setup && !std::mem::replace(&mut self.has_main, true) {
            self.plan.routines[routine] = StoredRoutine::of(&call.routine);
            self.plan.main = routine;
        }
        Ok((routine, packed, values))
    }

    /// Has the calls run as on a plain handle: in the work directory, and with the random numbers of a
    /// new process. That suits a run of one task.
    #[must_use]
    pub fn as_on_a_handle(self) -> Self {
        Self {
            is_plain: true,
            ..self
        }
    }

    /// Keeps a text with the run, for [`Run::note`].
    pub fn note(&mut self, text: String) {
        self.plan.note = text;
    }

    /// Keeps a file with the run, for [`Run::enclosure`].
    pub fn enclose(&mut self, mut content: impl Read) -> Result<()> {
        let (mut offset, mut piece) = (0, Vec::new());
        loop {
            piece.clear();
            let read = (&mut content).take(PIECE as u64).read_to_end(&mut piece);
            read.map_err(|error| Error::system("read the run's table", error))?;
            self.write(super::run::ENCLOSURE, offset, &piece)?;
            offset += piece.len() as u64;
            if piece.len() < PIECE {
                return Ok(());
            }
        }
    }

    fn write(&mut self, name: &str, offset: u64, bytes: &[u8]) -> Result<()> {
        if let Some(program) = self.program.take() {
            let request =
                Request::Adopt(self.id.clone(), program.into(), self.site.shared_inputs());
            self.gate.ask::<()>(&request)?;
        }
        let request = Request::Write(self.id.clone(), name.into(), offset);
        self.gate.exchange(&request, bytes).map(drop)
    }

    fn send_tasks(&mut self) -> Result<()> {
        let unsent = std::mem::take(&mut self.tasks.unsent);
        // The file is made even if there is no task.
        for piece in unsent
            .chunks(PIECE)
            .chain(unsent.is_empty().then_some(&[][..]))
        {
            self.write(tasks::FILE, self.tasks.sent, piece)?;
            self.tasks.sent += piece.len() as u64;
        }
        Ok(())
    }

    /// Starts the agent, and returns once the site has taken its first job.
    pub fn finish(mut self) -> Result<Run> {
        self.send_tasks()?;
        let launched = launch(&self.gate, &self.id, &self.plan);
        if launched.is_err() {
            let _ = super::run::cancel(&self.gate, &self.id).and_then(|_| {
                self.gate
                    .ask::<bool>(&Request::Remove(self.id.clone(), true))
            });
        }
        self.gate.close();
        launched?;
        self.id.set_bookmark(Some(self.site.settings()));
        Ok(Run::new(self.id, self.site.bare_front()))
    }
}

/// Starts an agent, and waits until it has a worker or a job in the queue, or cannot get one.
pub(super) fn launch(gate: &Gate, id: &AgentId, plan: &Plan) -> Result<Status> {
    let text = serde_json::to_vec(plan).map_err(Error::argument)?;
    gate.exchange(&Request::Start(id.clone()), &text)?;
    let (start, mut pause) = (Instant::now(), Duration::from_millis(10));
    loop {
        let Report { status, .. } = gate.ask(&Request::Look(id.clone(), Revive::Dead))?;
        // A batch site's reasons begin with the job's id, once it has one.
        let is_queued =
            status.state == State::Queued || status.waiting.keys().any(|it| it.starts_with("job "));
        let has_begun =
            status.started > 0 || (id.is_run && status.done > 0) || status.state == State::Finished;
        if has_begun || is_queued || start.elapsed() > FIRST_NEWS {
            return Ok(status);
        } else if !status.reason.is_empty() {
            return Err(Error::new(ErrorKind::Launch, status.reason));
        }
        std::thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(200));
    }
}

impl<'i, 'o, I, F, M, R, E, C> Map<'o, I, F, R, E>
where
    I: Iterator,
    F: FnMut(I::Item) -> M,
    M: MaybeCall<Call = Call<'i, 'o, R, E, C>>,
    C: Send + 'static,
{
    /// Hands all the calls to an [agent](crate::agent) on the pool's site, which makes them with
    /// workers of its own. This program may then end.
    pub fn detach(self) -> Result<Run> {
        self.hand_over()?.finish()
    }

    /// As [`detach`](Self::detach), up to the step that starts the run.
    pub fn hand_over(mut self) -> Result<Handover> {
        let (pool, mut calls) = self.calls()?;
        let mut handover = Handover::new(&pool)?;
        calls.try_for_each(|call| handover.add(call))?;
        Ok(handover)
    }
}

impl<R, E, C: Send + 'static> Call<'_, '_, R, E, C> {
    /// As [`Map::detach`], for one call on a pool. INOUT arguments keep their values, and their new
    /// ones are among the run's results.
    pub fn detach(self) -> Result<Run> {
        let (pool, draft, ..) = self.into_parts()?;
        detach_one(Handover::new(&pool)?, draft)
    }
}

/// A single call's bad argument is reported at once, and is not kept as its result.
pub(crate) fn detach_one(mut handover: Handover, draft: Draft<'_, '_>) -> Result<Run> {
    handover
        .check(&handover.pool, &draft)
        .map_err(|error| error.within(&draft.routine))?;
    let task = handover.marshal(draft)?;
    handover.tasks.add(0, Ok(task));
    handover.plan.tasks = 1;
    handover.finish()
}

impl std::fmt::Debug for Handover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handover").finish_non_exhaustive()
    }
}
