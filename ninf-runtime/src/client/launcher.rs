//! One site's invoke server, and the jobs that it is asked for.

use std::io::IsTerminal;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use ninf_invoke::{
    Backend, Event, FEATURE_WORKER_EXIT, InvokeServer, JobRequest, JobState, Launch, Stream,
    options,
};

use super::connection::Connection;
use super::job::{Job, LaunchOptions, StatusHook};
use super::machine::Policy;
use super::output::Relay;
use super::site::{Choices, Program};
use super::status::{self, Limits, WorkerStatus};
use super::streams::Closing;
use super::{ProxyTerms, Run, supervisor};
use crate::config::{PathChoice, Settings};
use crate::error::Origin;
use crate::trace::{self, Track};
use crate::wire::MAX_MESSAGE;
use crate::worker::CONTACT_VARIABLE;
use crate::worker::brought::Brought;
use crate::{Error, ErrorKind, Resources, Result, lock, os};

/// The most workers in one request.
const MAX_WORKERS: usize = 65_536;
/// Waiting for hours is normal in a batch queue.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(48 * 3600);
/// How long an invoke server may take over one reply.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Launcher {
    pub settings: Settings,
    server: Mutex<Option<Arc<InvokeServer>>>,
    live: Arc<LiveWorkers>,
    login_node: OnceLock<Option<Arc<Self>>>,
    run: Arc<Run>,
}

/// Counts the workers that have not been seen to end.
#[derive(Default)]
pub(super) struct LiveWorkers {
    count: Mutex<usize>,
    none_left: Condvar,
}

impl LiveWorkers {
    pub fn remove_one(&self) {
        let mut count = lock(&self.count);
        *count -= 1;
        if *count == 0 {
            self.none_left.notify_all();
        }
    }
}

impl Launcher {
    pub fn new(run: Arc<Run>, settings: Settings) -> Self {
        Self {
            settings,
            server: Mutex::default(),
            live: Arc::default(),
            login_node: OnceLock::new(),
            run,
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn origin(&self) -> Arc<Origin> {
        let site = self.name().to_owned();
        Arc::new(Origin { site, host: None })
    }

    pub fn login_node(&self) -> Option<Arc<Self>> {
        let make = || Some(Self::new(self.run.clone(), self.settings.login_node()?).into());
        self.login_node.get_or_init(make).clone()
    }

    /// Another site of the same client, with an invoke server of its own.
    pub fn beside(&self, settings: Settings) -> Arc<Self> {
        Self::new(self.run.clone(), settings).into()
    }

    pub fn launch(&self, choices: &Choices, count: usize) -> Result<Vec<Arc<Connection>>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        check_count(count)?;
        if choices.ranks.is_some() && count > 1 {
            let jobs = (0..count).map(|_| self.launch(choices, 1));
            return Ok(jobs.collect::<Result<Vec<_>>>()?.concat());
        }
        let tracks = trace::launching(self.name(), count, self.run.relaunch.is_nested());
        self.start(choices, count, &tracks)
            .inspect_err(|error| tracks.iter().for_each(|track| track.ended(Some(error))))
    }

    fn start(
        &self,
        choices: &Choices,
        count: usize,
        tracks: &[Track],
    ) -> Result<Vec<Arc<Connection>>> {
        let runtime = supervisor::runtime()?;
        let server = self.server()?;
        let first_worker = self.run.rendezvous.reserve(count);
        let site = &self.settings;
        let mut request = self.request(site, choices, count, first_worker)?;

        let timeouts = choices.timeouts.over(site.timeouts);
        let policy = Policy::new(
            timeouts,
            !site.is_local,
            choices
                .max_call_size
                .or(site.max_call_size)
                .unwrap_or(MAX_MESSAGE)
                .min(MAX_MESSAGE),
        );
        let limit = Limits {
            queue: match choices.starts_at_once {
                true => timeouts.start_limit(),
                false => site.queue_timeout.unwrap_or(QUEUE_TIMEOUT),
            },
            start: timeouts.start_limit(),
            starts_at_once: choices.starts_at_once,
            reconnect: policy.resumable.then(|| timeouts.reconnect_limit()),
            report: match site.is_batch() {
                true => status::BATCH_REPORT,
                false => status::REPORT,
            },
        };
        let expects_report = count == 1 || server.has_feature(FEATURE_WORKER_EXIT);
        let origin = self.origin();
        let connection = |_| {
            let mut status = WorkerStatus::new(&site.describe(), limit, expects_report);
            status.origin = origin.clone();
            Connection::new(status, policy)
        };
        let connections: Vec<_> = (0..count).map(connection).collect();
        for (connection, track) in connections.iter().zip(tracks) {
            let state = &mut *connection.lock();
            (state.status.trace, state.machine.trace) = (Some(track.clone()), Some(track.clone()));
        }
        let is_test = !request.arguments.is_empty() && choices.arguments.is_empty();
        let launch_options = LaunchOptions {
            entry: choices.entry.clone(),
            encrypt: site.encrypt,
            may_be_forwarded: !site.client_addresses.is_empty(),
            compress: site.compress,
            shared_memory: site.is_local && site.shared_memory,
            is_remote: !site.is_local,
            is_batch: site.is_batch(),
            is_foreign: site.invoke_server.is_some(),
            status: choices.status.clone().or_else(|| terminal_status(site)),
            is_mpi: choices.ranks.is_some(),
        };
        let relay = Relay::new(&site.name, first_worker, choices.output.clone(), is_test);
        let job = Arc::new(Job::new(
            &server,
            &request,
            launch_options,
            &connections,
            relay,
        ));
        // This comes after the job is made, so that its messages name the user's file.
        (choices.build.iter()).try_for_each(|build| build.apply(site, &mut request))?;

        self.run.rendezvous.expect(first_worker, &job);
        let listener = job.clone();
        let id = server.create_job(&request, Box::new(move |event| listener.hear(event)));
        let id = id.map_err(launch_error)?;
        tracing::info!(site = site.name, job = %id, count, "launched");
        if !site.is_batch() {
            connections
                .iter()
                .for_each(|connection| connection.lock().status.in_job(&id.to_string()));
        }
        job.created(id);
        *lock(&self.live.count) += count;
        for connection in &connections {
            runtime.spawn(supervisor::supervise(
                connection.clone(),
                job.clone(),
                self.live.clone(),
            ));
        }
        Ok(connections)
    }

    pub fn job_script(&self, choices: &Choices, count: usize) -> Result<String> {
        let refusal = match &self.settings {
            site if !site.is_batch() => Some("it has no scheduler, and so no job script"),
            // Another invoke server might ignore the dry run, and submit the job.
            site if site.invoke_server.is_some() => {
                Some("only the built-in invoke server can show a job script")
            }
            _ => (count == 0).then_some("a job script is for at least one worker"),
        };
        if let Some(why) = refusal {
            return Err(Error::new(ErrorKind::Config, why));
        }
        check_count(count)?;
        // No worker will dial, so no port is opened.
        let mut site = self.settings.clone();
        site.path = PathChoice::Relay;
        let mut request = self.request(&site, choices, count, 0)?;
        request.options.push(options::DRY_RUN.line(true));

        let server = self.server()?;
        let (sender, events) = mpsc::channel();
        let listener = Box::new(move |event| drop(sender.send(event)));
        let id = server
            .create_job(&request, listener)
            .map_err(launch_error)?;
        let mut script = Vec::new();
        let failure = loop {
            match events.recv() {
                Ok(Event::Output {
                    stream: Stream::Stdout,
                    bytes,
                    ..
                }) => script.extend(bytes),
                Ok(Event::Status {
                    state: JobState::Done,
                    ..
                }) => break None,
                Ok(Event::Status {
                    state: JobState::Failed,
                    text,
                }) => break Some(text),
                Ok(Event::ServerLost { why }) => break Some(why),
                Ok(_) => {}
                Err(_) => break Some("its invoke server gave no job script".to_owned()),
            }
        };
        let _ = server.destroy_job(&id);
        match failure {
            None => Ok(String::from_utf8_lossy(&script).into_owned()),
            Some(why) => Err(Error::new(ErrorKind::Launch, why)),
        }
    }

    fn request(
        &self,
        site: &Settings,
        choices: &Choices,
        count: usize,
        job: u64,
    ) -> Result<JobRequest> {
        let Run {
            relaunch,
            rendezvous,
        } = &*self.run;
        let needs_scheduler = match site.invoke_server {
            Some(_) => choices.resources != Resources::new(),
            None => choices.resources.needs_scheduler(),
        };
        if needs_scheduler && !site.is_batch() {
            return Err(Error::new(
                ErrorKind::Config,
                "it has no scheduler to ask for resources; leave out `with_resources`, or use a site such as `slurm`",
            ));
        }
        let resources = choices.resources.clone().over(&site.resources).attributes();
        let resources = resources.map_err(|why| Error::new(ErrorKind::Config, why))?;
        let absolute = |path: &std::path::Path| {
            std::path::absolute(path)
                .map_err(|error| Error::new(ErrorKind::Config, format!("{path:?}: {error}")))
        };
        let own = match site.shares_files() {
            true => relaunch.executable_here(),
            false => relaunch.executable(),
        };
        let mut request = JobRequest::new(own, count as u32);
        if let Some(ranks) = choices.ranks {
            if !(1..=MAX_WORKERS).contains(&(ranks as usize)) {
                let why = format!("an MPI job has 1 to {MAX_WORKERS} ranks, not {ranks}");
                return Err(Error::new(ErrorKind::Config, why));
            }
            (request.backend, request.count) = (Backend::Mpi, ranks);
        }
        request.staging = !site.is_local;
        if let Some(url) = &site.agent {
            let terms = ProxyTerms::new(url, choices, rendezvous.local_name())?;
            request.environment.push(terms.variable());
        }
        match choices.program(site) {
            Program::Named(path) => {
                (request.executable, request.arguments) =
                    (absolute(path)?, choices.arguments.clone())
            }
            Program::Installed(path) => {
                (request.executable, request.staging) = (path.into(), false)
            }
            Program::Own => request.arguments = relaunch.arguments(),
        }
        request.client_name = os::host_name();
        request.secret = Some(rendezvous.secret().reveal().to_owned());
        request.environment.extend(relaunch.environment());
        // Without this, gfortran would buffer what a routine prints until the worker ends.
        request
            .environment
            .push(("GFORTRAN_UNBUFFERED_PRECONNECTED".into(), "y".into()));
        site.apply(&mut request);
        request.options.extend(resources);
        let is_idl = request.executable.extension().is_some_and(|it| it == "idl");
        if is_idl && !site.builds_on_site() {
            let file = request.executable.display();
            return Err(Error::new(
                ErrorKind::Config,
                format!(
                    "{file} is no server executable; make one with `ninf build {file}`, or give \
                     an ssh site the key `build = \"site\"`"
                ),
            ));
        }
        if choices.program.is_some() && !choices.is_program_default {
            let is_replacement = |name: &str| {
                name == options::BUILD.name || (name == options::SITE_BUILD.name && !is_idl)
            };
            request.options.retain(|(name, _)| !is_replacement(name));
        }
        let module = module_of(choices, site).filter(|_| site.is_batch());
        (request.options).extend(module.map(|name| options::JOB_NAME.line(name)));
        if let Some(planned_size) = choices.planned_size {
            request.options.extend([
                options::SITE_WORKERS.line(planned_size.on_site as u32),
                options::HOST_WORKERS.line(planned_size.on_host as u32),
            ]);
        }
        request.environment.extend_from_slice(&choices.environment);
        bring(&mut request, site, choices)?;
        (request.options).extend((choices.starts_ranks).then(|| options::STARTS_RANKS.line(true)));
        let mut contact = rendezvous.contact(job, site)?;
        contact.ranks = choices.ranks.filter(|_| !choices.starts_ranks);
        contact.asks_build = choices.build.as_ref().is_some_and(|it| it.is_unseen());
        request
            .environment
            .push((CONTACT_VARIABLE.into(), contact.to_string().into()));
        if let Some(folder) = &choices.work_directory {
            request.work_directory = Some(if site.shares_files() {
                absolute(folder)?
            } else {
                folder.clone()
            });
        }
        let reconnect = choices.timeouts.over(site.timeouts).reconnect_limit();
        (request.options).extend([
            options::SERVES.line(true),
            options::RECONNECT.line(reconnect),
        ]);
        if !site.is_local && site.path != PathChoice::Direct {
            request
                .options
                .push(options::RELAY.line(rendezvous.local_name()));
        }
        Ok(request)
    }

    /// The running invoke server, or a new one in place of one that was lost.
    fn server(&self) -> Result<Arc<InvokeServer>> {
        let mut slot = lock(&self.server);
        if let Some(server) = slot.as_ref().filter(|server| server.is_alive()) {
            return Ok(server.clone());
        }
        let launch = match self.settings.invoke_server.as_deref() {
            Some([path, args @ ..]) => Launch::Program {
                path: path.into(),
                args: args.to_vec(),
            },
            _ => Launch::BuiltIn {
                command: self.run.relaunch.command()?,
                kind: self.settings.kind.clone(),
            },
        };
        let server = Arc::new(InvokeServer::start(launch, REPLY_TIMEOUT).map_err(launch_error)?);
        let lost = slot.replace(server.clone());
        drop(slot);
        drop(lost);
        Ok(server)
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        let _closing = Closing::begin();
        // Every handle is closing by now, and each has a deadline. Their finalisers may still print.
        if !supervisor::is_library_thread() {
            let waited = self
                .live
                .none_left
                .wait_while(lock(&self.live.count), |count| *count > 0);
            drop(waited.unwrap_or_else(PoisonError::into_inner));
        }
        // This waits for the last of the workers' output too.
        let server = lock(&self.server).take();
        drop(server);
        super::events::deliver();
    }
}

/// Asks for the files that the workers' routines need, unless the site sees ours.
fn bring(request: &mut JobRequest, site: &Settings, choices: &Choices) -> Result<()> {
    if site.shares_files() {
        return Ok(());
    }
    for Brought { path, is_program } in choices.all_brought(site) {
        if !site.stages_files() {
            let why = format!(
                "{} is needed there, and only Ninf's own ssh sites can be sent files; use a URL \
                 such as `ssh://host` or `slurm+ssh://login`",
                path.display()
            );
            return Err(Error::new(ErrorKind::Config, why));
        }
        request.options.push(match is_program {
            true => options::BRING_PROGRAM.line(path),
            false => options::BRING.line(path),
        });
    }
    Ok(())
}

/// The module that the workers are for, where their executable is not named after it.
fn module_of<'a>(choices: &'a Choices, site: &Settings) -> Option<&'a str> {
    if let Some(entry) = &choices.entry {
        return entry.rsplit_once('/').map(|(module, _)| module);
    }
    let (first, rest) = crate::worker::own_interface().entries.split_first()?;
    let is_only = rest.iter().all(|it| it.module == first.module);
    (is_only && matches!(choices.program(site), Program::Own)).then_some(&first.module)
}

/// On a terminal, says why a job waits in its queue.
fn terminal_status(site: &Settings) -> Option<StatusHook> {
    let name = (site.is_batch() && std::io::stderr().is_terminal()).then(|| site.name.clone())?;
    Some(Arc::new(move |text| {
        let reason = text.split_once(" is pending: ").map(|it| it.1);
        if reason.is_some_and(|it| it != ninf_invoke::JUST_SUBMITTED) {
            os::streams::write(true, format!("ninf: site `{name}`: {text}\n").as_bytes());
        }
    }))
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_WORKERS {
        let message = format!("{count} workers are over the limit of {MAX_WORKERS}");
        return Err(Error::new(ErrorKind::Resource, message));
    }
    Ok(())
}

fn launch_error(error: ninf_invoke::Error) -> Error {
    Error::new(ErrorKind::Launch, crate::advice::explain(error))
}
