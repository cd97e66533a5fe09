//! The thread that takes one destination's jobs, in order, as far as the far end.

use std::collections::{BTreeSet, VecDeque};
use std::io::PipeReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::sync::mpsc::RecvTimeoutError::{Disconnected, Timeout};
use std::time::{Duration, Instant};

use super::bootstrap::{self, Facts};
use super::files::{self, Hashes, Source};
use super::jobs::Table;
use super::options::{Destination, Plan};
use super::reattach::Reattach;
use super::session::Session;
use super::shell::{Shell, StepError};
use super::staging::{self, Stager};
use crate::error::explain;
use crate::protocol::job_create::{self, Extensions, Output};
use crate::server::jobs::JobKey;
use crate::{ENV_STAGED, JobState};

/// How often a login marks its files as used: well within the three hours of `ninf_clean`.
const REFRESH: Duration = Duration::from_secs(1800);
const REFRESH_LIMIT: Duration = Duration::from_secs(30);

pub struct Site {
    pub destination: Destination,
    pub far_kind: String,
    pub jobs: Arc<Table>,
    pub alarm: Arc<PipeReader>,
}

struct Login {
    session: Arc<Session>,
    facts: Facts,
    /// What this login has found in the cache, or put there: `HASH/NAME`.
    present: BTreeSet<PathBuf>,
}

impl Site {
    pub fn run(self, inbox: &Receiver<(JobKey, Plan)>) {
        let mut login: Option<Login> = None;
        let mut hashes = Hashes::default();
        let mut waiting = VecDeque::new();
        let mut refresh = Instant::now() + REFRESH;
        loop {
            if Instant::now() >= refresh {
                refresh = Instant::now() + REFRESH;
                login.iter().for_each(|login| self.mark_as_used(login));
            }
            let patience = refresh.saturating_duration_since(Instant::now());
            let next = waiting.pop_front();
            let (key, plan) = match next.map_or_else(|| inbox.recv_timeout(patience), Ok) {
                Ok((key, _)) if !self.jobs.contains(key) => continue,
                Ok(job) => job,
                Err(Timeout) => continue,
                Err(Disconnected) => break,
            };
            let Err(why) = self.start(key, &plan, &mut login, &mut hashes) else {
                continue;
            };
            if !self.jobs.contains(key) {
                // It was cancelled, which is no reason for others to fail.
                continue;
            }
            // Jobs that waited for the same login fail with it, or each would try again.
            waiting.extend(inbox.try_iter());
            let mut failed = vec![key];
            waiting.retain(|(other, theirs)| {
                let alike = login.is_none() && theirs.request.executable == plan.request.executable;
                failed.extend(alike.then_some(*other));
                !alike
            });
            let why = format!("ssh to {}: {why}", self.destination.host);
            for key in failed {
                self.jobs.status(key, JobState::Failed, why.clone());
            }
        }
        if let Some(login) = login {
            login.session.close();
        }
    }

    fn start(
        &self,
        key: JobKey,
        plan: &Plan,
        slot: &mut Option<Login>,
        hashes: &mut Hashes,
    ) -> Result<(), String> {
        let progress = |text| self.jobs.status(key, JobState::Pending, text);
        let login = match slot.take().filter(|login| login.session.is_open()) {
            Some(login) => slot.insert(login),
            None => slot.insert(self.log_in(key, plan, hashes, &progress)?),
        };
        let mut request = plan.request.clone();
        if crate::drivers::is_batch(&self.far_kind) {
            // A queued job does not always inherit the login's environment.
            let lines = self.destination.setup.iter().cloned();
            request
                .options
                .extend(lines.map(|line| crate::options::SETUP.line(line)));
        }
        let mut program = None;
        if std::mem::take(&mut request.staging) {
            let facts = &login.facts;
            let source = hashes.open(files::build_for(plan, &facts.machine))?;
            source.check_runs_on(&facts.system, &facts.machine)?;
            request.executable = facts.cache()?.join(place(&source));
            program = Some(source);
        }
        let extras = plan.stage.iter().map(|path| hashes.open(path));
        let extras = extras.collect::<Result<Vec<_>, _>>()?;
        if !extras.is_empty() {
            let folder = login.facts.cache()?.join(folder_place(&extras));
            request.environment.push((ENV_STAGED.into(), folder.into()));
        }
        self.stage(
            key,
            login,
            program.as_ref(),
            &extras,
            plan.timeout,
            &progress,
        )
        .map_err(|failure| match failure {
            StepError::Other(why) => why,
            StepError::Closed => "the login was lost during staging; try again".to_owned(),
            StepError::Interrupted => "the invoke server is ending".to_owned(),
            StepError::TimedOut => format!(
                "staging timed out after {:?}. Check the network and the site's disks, or \
                     raise `login_timeout`",
                plan.timeout
            ),
        })?;

        let output = match plan.output {
            Output::Discard => Output::Discard,
            Output::Live | Output::Files { .. } => Output::Live,
        };
        let all = Extensions {
            escaping: true,
            worker_exit: true,
            secret: true,
        };
        let lines = job_create::encode(key, &request, &output, all)?;
        progress(format!("starting workers on {}", self.destination.host));
        login
            .session
            .submit(key, lines, plan.relay.as_ref(), plan.timeout)
    }

    fn log_in(
        &self,
        key: JobKey,
        plan: &Plan,
        hashes: &mut Hashes,
        progress: &dyn Fn(String),
    ) -> Result<Login, String> {
        let (process, link, mut facts) = bootstrap::log_in(self, key, plan, hashes, progress)?;
        let reattach = facts.reattach_point.take().map(|reattach_point| Reattach {
            destination: self.destination.clone(),
            alarm: self.alarm.clone(),
            reattach_point,
            login_timeout: plan.timeout,
        });
        let host = &self.destination.host;
        let session = Session::start(host, self.jobs.clone(), process, link, reattach);
        Ok(Login {
            session: session.map_err(|error| explain(&error))?,
            present: facts.staged.take().iter().map(place).collect(),
            facts,
        })
    }

    fn stage(
        &self,
        key: JobKey,
        login: &mut Login,
        program: Option<&Source>,
        extras: &[Source],
        timeout: Duration,
        progress: &dyn Fn(String),
    ) -> Result<(), StepError> {
        let is_new = |place: &PathBuf| !login.present.contains(place);
        let sources = program.into_iter().chain(extras);
        let sources: Vec<_> = sources.filter(|source| is_new(&place(source))).collect();
        let folder = Some(folder_place(extras)).filter(|it| !extras.is_empty() && is_new(it));
        if sources.is_empty() && folder.is_none() {
            return Ok(());
        }
        let mut stager = Stager {
            shell: &mut self.shell(login, timeout)?,
            cache: login.facts.cache()?,
            timeout,
            progress,
        };
        stager.shell.work_for(&self.jobs, key);
        stager.provide(&sources)?;
        if folder.is_some() {
            stager.link(&staging::folder_of(extras), extras)?;
        }
        let places = sources.into_iter().map(place).chain(folder);
        login.present.extend(places);
        Ok(())
    }

    fn shell(&self, login: &Login, timeout: Duration) -> Result<Shell, StepError> {
        let link = login.session.shell().map_err(|error| explain(&error))?;
        let mut shell = Shell::new(link, self.alarm.clone(), timeout);
        let mut script = shell.prelude();
        shell.run(script.code("ninf_cache=").quoted(login.facts.cache()?))?;
        Ok(shell)
    }

    /// Keeps other runs from cleaning up what this one still needs.
    fn mark_as_used(&self, login: &Login) {
        let Ok(mut shell) = self.shell(login, REFRESH_LIMIT) else {
            return;
        };
        let mut script = super::shell::Script::default();
        for entry in login.present.iter().filter_map(|place| place.parent()) {
            script.code("ninf_use").word(entry).code("\n");
        }
        // A lost login is noticed elsewhere.
        let _ = (shell.run(script.code("ninf_say done"))).and_then(|()| shell.answer());
    }
}

fn place(source: &Source) -> PathBuf {
    Path::new(&source.hash).join(&source.name)
}

fn folder_place(sources: &[Source]) -> PathBuf {
    Path::new(&staging::folder_of(sources)).join("files")
}
