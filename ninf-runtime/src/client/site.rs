//! A site, with the choices that handles are made with.

use std::any::Any;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::Build;
use super::job::StatusHook;
use super::launcher::Launcher;
use super::output::OutputHook;
use super::{Output, Worker};
use crate::config::Settings;
use crate::wire::MAX_MESSAGE;
use crate::worker::brought::Brought;
use crate::{Resources, Result, Timeouts};

/// Where and how workers start.
///
/// The `with_` methods give a changed copy and leave this one as it is.
#[derive(Clone)]
pub struct Site {
    pub(super) launcher: Arc<Launcher>,
    pub(super) choices: Choices,
}

#[derive(Clone, Default)]
pub(super) struct Choices {
    pub program: Option<PathBuf>,
    /// The site's `executable` and `builds` come before `program`.
    pub is_program_default: bool,
    /// The original files, if workers must keep to one build.
    pub build: Option<Arc<Build>>,
    /// A path on the site, in place of the site's `executable`.
    pub installed: Option<PathBuf>,
    /// Whether the start timeout also covers logins and queues.
    pub starts_at_once: bool,
    /// The words after a named program, which tell it what to serve.
    pub arguments: Vec<OsString>,
    pub entry: Option<String>,
    pub environment: Vec<(OsString, OsString)>,
    pub work_directory: Option<PathBuf>,
    pub timeouts: Timeouts,
    pub max_call_size: Option<u64>,
    pub resources: Resources,
    pub ranks: Option<u32>,
    /// Each worker is one process, which starts the ranks itself.
    pub starts_ranks: bool,
    pub brought: Vec<Brought>,
    pub output: Option<OutputHook>,
    pub status: Option<StatusHook>,
    pub tags: Vec<String>,
    /// Only a pool's workers have a planned size.
    pub planned_size: Option<PlannedSize>,
    /// The pool that the workers will join, if it exists before the site's last choices are made.
    pub owner: Option<Arc<dyn Any + Send + Sync>>,
}

/// The workers that a pool will have at its full size. A thread count cannot be changed later, so
/// a pool that may grow leaves room for those to come.
#[derive(Clone, Copy)]
pub(crate) struct PlannedSize {
    pub on_site: usize,
    /// This also counts the workers of the pool's other sites on the same host.
    pub on_host: usize,
}

/// What workers run, unless the site has a build for their processor.
#[derive(Clone, Copy)]
pub(super) enum Program<'a> {
    /// The program that is calling.
    Own,
    /// A file on this machine.
    Named(&'a Path),
    /// A file on the site.
    Installed(&'a Path),
}

impl Choices {
    pub fn program<'a>(&'a self, site: &'a Settings) -> Program<'a> {
        let installed = self.installed.as_ref().or(site.executable.as_ref());
        match (&self.program, installed) {
            (Some(path), _) if !self.is_program_default && site.agent.is_none() => {
                Program::Named(path)
            }
            (_, Some(path)) => Program::Installed(path),
            (Some(path), None) => Program::Named(path),
            (None, None) => Program::Own,
        }
    }

    /// What the workers' routines need from this machine, besides their executable.
    pub fn all_brought(&self, site: &Settings) -> Vec<Brought> {
        let listed = match self.program(site) {
            Program::Own => Brought::listed_in(&crate::os::own_executable()),
            Program::Named(path) => Brought::listed_in(path),
            Program::Installed(_) => Vec::new(),
        };
        [listed, self.brought.clone()].concat()
    }
}

impl Site {
    pub(super) fn new(launcher: Arc<Launcher>) -> Self {
        Self {
            launcher,
            choices: Choices::default(),
        }
    }

    /// The name that it was asked for by.
    pub fn name(&self) -> &str {
        self.launcher.name()
    }

    /// Starts `count` workers with one request to the invoke server, without waiting for them.
    pub(crate) fn start_workers(&self, count: usize) -> Result<Vec<Worker>> {
        let share = self
            .choices
            .resources
            .clone()
            .over(&self.settings().resources)
            .share();
        let connections = self.launcher.launch(&self.choices, count);
        let connections = connections
            .map_err(|error| error.within(format_args!("site `{}`", self.name())))
            .map_err(|error| error.at(Some(self.launcher.origin())))?;
        let worker = |connection| Worker {
            connection,
            share,
            launcher: self.launcher.clone(),
        };
        Ok(connections.into_iter().map(worker).collect())
    }

    /// What [`handles`](Self::handles) would submit to the site's scheduler for `count` workers.
    /// Nothing is submitted, and the text holds no secret of Ninf's. With ranks, it is for one job.
    pub fn job_script(&self, count: usize) -> Result<String> {
        let script = self.launcher.job_script(&self.choices, count);
        script.map_err(|error| error.within(format_args!("site `{}`", self.name())))
    }

    /// Jobs ask for these resources, and otherwise for what they did before. On a site that has no
    /// scheduler, making a handle is then an error, unless they are only GPUs.
    #[must_use]
    pub fn with_resources(&self, resources: Resources) -> Self {
        self.with(|choices| choices.resources = resources.over(&choices.resources))
    }

    /// Each handle is an MPI job of this many ranks, for entries with `Backend "MPI"` or
    /// `"BLACS"`. [`handles`](Self::handles) then starts one job per handle.
    #[must_use]
    pub fn with_ranks(&self, ranks: u32) -> Self {
        self.with(|choices| choices.ranks = Some(ranks))
    }

    /// Workers run this server executable, instead of the program that is calling and of the
    /// site's own `executable` or `builds`.
    #[must_use]
    pub fn with_program(&self, path: impl Into<PathBuf>) -> Self {
        self.with(|choices| {
            (choices.program, choices.is_program_default) = (Some(path.into()), false)
        })
    }

    /// Workers run this server executable, unless the site has its own `executable`, or one of
    /// its `builds` is for their processor.
    #[must_use]
    pub fn with_default_program(&self, path: impl Into<PathBuf>) -> Self {
        self.with(|choices| {
            (choices.program, choices.is_program_default) = (Some(path.into()), true)
        })
    }

    /// Handles are made for this entry, written `module/name`. For a class that makes each
    /// handle an object; generated types such as `SolverHandle` do it themselves.
    #[must_use]
    pub fn with_entry(&self, path: &str) -> Self {
        self.with(|choices| choices.entry = Some(path.to_owned()))
    }

    /// Workers get this environment variable.
    #[must_use]
    pub fn with_env(&self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.with(|choices| choices.environment.push((name.into(), value.into())))
    }

    /// Workers start in this directory.
    #[must_use]
    pub fn with_work_directory(&self, path: impl Into<PathBuf>) -> Self {
        self.with(|choices| choices.work_directory = Some(path.into()))
    }

    /// Handles get these time limits, and otherwise those that they had before.
    #[must_use]
    pub fn with_timeouts(&self, timeouts: Timeouts) -> Self {
        self.with(|choices| choices.timeouts = timeouts.over(choices.timeouts))
    }

    /// The arguments or the results of one call or callback may take at most this many bytes.
    /// The default, 1 TiB, is also the most.
    #[must_use]
    pub fn with_max_call_size(&self, bytes: u64) -> Self {
        self.with(|choices| choices.max_call_size = Some(bytes))
    }

    /// What workers print goes to `receive`, instead of this process's own streams.
    ///
    /// It runs on a thread of the library, and holds up the site's other news until it returns.
    #[must_use]
    pub fn with_output(&self, receive: impl Fn(Output<'_>) + Send + Sync + 'static) -> Self {
        self.with(|choices| choices.output = Some(Arc::new(receive)))
    }

    /// `receive` is told what starting workers wait for, such as a login, a copy or a queue.
    /// Without it, a wait in a queue is shown on standard error, if that is a terminal.
    /// It runs as [`with_output`](Self::with_output)'s does.
    #[must_use]
    pub fn with_status(&self, receive: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.with(|choices| choices.status = Some(Arc::new(receive)))
    }

    /// Adds to the site's `tags`, which a pool's calls can [require](crate::Needs::tag).
    #[must_use]
    pub fn with_tag(&self, tag: impl Into<String>) -> Self {
        self.with(|choices| choices.tags.push(tag.into()))
    }

    /// The site's tags: those in `ninf.toml`, and those that have been added.
    pub fn tags(&self) -> Vec<String> {
        [&self.settings().tags[..], &self.choices.tags].concat()
    }

    /// A path on the site. Local workers that start where the client is follow it when it moves.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        let has_own = self.settings().has_work_directory() || self.choices.work_directory.is_some();
        let is_here = self.settings().is_local && !has_own && !path.starts_with("~");
        (is_here.then(|| std::path::absolute(path).ok()).flatten()).unwrap_or_else(|| path.into())
    }

    /// The executable on this machine that all of a pool's workers here run, while it is unchanged.
    pub(crate) fn program_here(&self) -> Option<PathBuf> {
        self.choices.build.as_deref()?.only_program()
    }

    /// The variables that the user has set for workers.
    pub(crate) fn environment(&self) -> Vec<(OsString, OsString)> {
        [&self.settings().environment[..], &self.choices.environment].concat()
    }

    pub(crate) fn entry(&self) -> Option<String> {
        self.choices.entry.clone()
    }

    pub(crate) fn max_call_size(&self) -> u64 {
        let chosen = self.choices.max_call_size.or(self.settings().max_call_size);
        chosen.unwrap_or(MAX_MESSAGE).min(MAX_MESSAGE)
    }

    pub(crate) fn owner(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        self.choices.owner.clone()
    }

    pub(crate) fn with_arguments(&self, arguments: Vec<OsString>) -> Self {
        self.with(|choices| choices.arguments = arguments)
    }

    pub(crate) fn starting_ranks(&self, ranks: u32) -> Self {
        self.with(|choices| (choices.ranks, choices.starts_ranks) = (Some(ranks), true))
    }

    pub(crate) fn bringing(&self, brought: impl IntoIterator<Item = Brought>) -> Self {
        self.with(|choices| choices.brought.extend(brought))
    }

    pub(crate) fn with_owner(&self, owner: Option<Arc<dyn Any + Send + Sync>>) -> Self {
        self.with(|choices| choices.owner = owner)
    }

    pub(crate) fn shared_among(&self, planned_size: PlannedSize) -> Self {
        self.with(|choices| choices.planned_size = Some(planned_size))
    }

    /// Returns this site with the entry and the program of the `first` site of its pool.
    pub(crate) fn beside(&self, first: &Self) -> Self {
        self.with(|choices| {
            choices.entry = first.entry().or(choices.entry.take());
            choices.ranks = choices.ranks.or(first.choices.ranks);
            if choices.program.is_none() && choices.installed.is_none() {
                choices.program.clone_from(&first.choices.program);
                choices.is_program_default = true;
            }
        })
    }

    /// A site whose workers run the program that is there now, or else do not start. `first` is
    /// another of the same pool.
    pub(crate) fn noting_build(&self, first: Option<&Self>) -> Self {
        // An agent has its own copies, and a proxy runs none of the user's code.
        if self.settings().agent.is_some() {
            return self.clone();
        }
        let (site, known) = (
            self.settings(),
            first.and_then(|it| it.choices.build.as_deref()),
        );
        let note = || Arc::new(Build::note(site, &self.choices, known));
        self.with(|choices| _ = choices.build.get_or_insert_with(note))
    }

    /// As `noting_build`, with copies that let workers start after the files have changed.
    pub(crate) fn keeping_build(&self, first: Option<&Self>) -> Self {
        let site = self.noting_build(first);
        site.choices.build.iter().for_each(|it| it.make_copies());
        site
    }

    /// Whether a worker that was launched while this was false may run another build.
    pub(crate) fn has_build_changed(&self) -> bool {
        (self.choices.build.as_deref()).is_some_and(Build::has_changed_in_place)
    }

    /// A file on the site as this machine sees it, if it can.
    pub(crate) fn path_here(&self, path: &Path) -> Option<PathBuf> {
        let site = self.settings();
        let folder = (self.choices.work_directory.as_deref()).or(site.work_directory());
        site.shares_files().then(|| match folder {
            Some(folder) if !path.starts_with("~") => folder.join(path),
            _ => path.into(),
        })
    }

    /// Returns the login node of a site with a queue, where a worker starts at once.
    pub(crate) fn login_node(&self) -> Option<Self> {
        let mut site = self.with(|choices| {
            (choices.resources, choices.ranks) = (Resources::new(), None);
        });
        site.launcher = self.launcher.login_node()?;
        Some(site)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.launcher.settings
    }

    /// Workers run an executable that is already on the site.
    pub(crate) fn with_installed_program(&self, path: PathBuf) -> Self {
        self.with(|choices| choices.installed = Some(path))
    }

    /// Workers must connect within `limit` of their handle's making, whatever they wait for.
    pub(crate) fn with_start_deadline(&self, limit: std::time::Duration) -> Self {
        self.with(|choices| (choices.timeouts.start, choices.starts_at_once) = (Some(limit), true))
    }

    fn with(&self, change: impl FnOnce(&mut Choices)) -> Self {
        let mut site = self.clone();
        change(&mut site.choices);
        site
    }
}

impl std::fmt::Debug for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Site").field(&self.name()).finish()
    }
}
