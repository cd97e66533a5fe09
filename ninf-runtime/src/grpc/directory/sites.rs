//! Making a site of a server, an executable and a handle's attributes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::executables::{Executable, Program};
use super::{Directory, HeldOutput, Resolved};
use crate::config::ninfg::{Launch, Section, Server, Value, lower};
use crate::grpc::{HandleAttributes, SessionAttributes, Transfer};
use crate::worker::CORE_VARIABLE;
use crate::{Resources, Site, Timeouts};

const TRANSFER_TIMEOUTS: [&str; 4] = [
    "transferTimeout_argument",
    "transferTimeout_result",
    "transferTimeout_callbackArgument",
    "transferTimeout_callbackResult",
];

pub(super) struct Target {
    pub server: Server,
    /// The Ninf site that the server's name stands for.
    pub site: Option<Site>,
}

impl Target {
    /// `<SERVER_DEFAULT>` alone does not decide how a Ninf site launches.
    fn own_section(&self) -> Option<Section> {
        (self.site.is_none() || !self.server.is_unlisted()).then(|| self.server.attributes())
    }
}

/// The sites made from servers, so that handles share their invoke servers and logins.
#[derive(Default)]
pub(super) struct Sites {
    /// The sites are kept by host and tag, each with the number of jobs that it may still take.
    made: HashMap<(String, Option<String>, Launch), (Site, u64)>,
    /// How many have been made for each type of invoke server.
    instances: HashMap<Option<String>, usize>,
}

impl Sites {
    pub fn forget(&mut self) {
        self.made.clear();
    }
}

impl Directory {
    /// Makes the site, with the settings that do not depend on the function.
    pub(super) fn bare(
        &mut self,
        target: &Target,
        asked: &mut HandleAttributes,
    ) -> Result<Site, String> {
        let (server, section) = (&target.server, target.server.attributes());
        let mut site = match target.site.clone() {
            Some(site) => self.adjust(site, asked),
            None => self.site_of(server, &section, asked).map_err(|why| {
                let name = server.tag.as_ref().unwrap_or(&server.host);
                format!("the server `{}`: {why}", name.escape_debug())
            })?,
        };
        let own = target.own_section();
        site = with_limits(site, own.as_ref(), target.site.is_some(), asked);
        if let Some(folder) = own.as_ref().and_then(|it| it.text("workDirectory")) {
            site = site.with_work_directory(on_site(Path::new(folder), &site));
        }
        Ok(with_environment(site, &section))
    }

    pub(super) fn prepare(
        &mut self,
        target: Target,
        found: Executable,
        mut asked: HandleAttributes,
    ) -> Result<Resolved, String> {
        let function = asked.function.clone().unwrap_or_default();
        let mut site = self.bare(&target, &mut asked)?.with_entry(&function);
        let has_folder =
            (target.own_section()).is_some_and(|it| it.text("workDirectory").is_some());
        let (is_ninf_site, server) = (target.site.is_some(), target.server);
        let section = server.attributes();
        match &found.program {
            Program::Usual => {}
            Program::Staged(path) => site = site.with_program(path),
            Program::Default(path) => site = site.with_default_program(path),
            Program::Installed(path) => {
                let path = on_site(path, &site);
                let parent = path.parent().filter(|it| !it.as_os_str().is_empty());
                let is_free = !(has_folder || site.settings().has_work_directory());
                if let Some(folder) = parent.filter(|_| is_free) {
                    site = site.with_work_directory(on_site(folder, &site));
                }
                site = site.with_installed_program(path);
            }
        }

        let was_asked = asked.ranks.is_some();
        asked.ranks = asked.ranks.or_else(|| ranks(&section, &found, &function));
        // If the backend is unknown, only a rank count for this very function implies MPI.
        let is_named = |item: &_| matches!(item, Value::Ranks(Some(name), _) if *name == function);
        let is_meant = was_asked || section.all("mpi_runNoOfCPUs").any(|it| is_named(&it.value));
        if (found.is_parallel).unwrap_or(is_meant && found.info.is_none()) {
            site = site.with_ranks(asked.ranks.ok_or_else(|| {
                format!(
                    "`{function}` runs under MPI, and needs a number of processes; set \
                     `mpi_runNoOfCPUs` in its `<SERVER>`, or the handle's attribute MPI_NCPUS"
                )
            })?);
        }

        let output = match is_ninf_site {
            true => HeldOutput::default(),
            false => HeldOutput::holding(),
        };
        site = match section.flag("redirect_outerr") {
            Some(false) => site.with_output(|_| {}),
            _ => output.attach(&site),
        };
        asked.transfer = asked.transfer.or(Some(transfer(&section)));
        asked.server = Some(server.host);
        let limit = |name| found.info.as_ref().and_then(|info| info.limit(name));
        Ok(Resolved {
            site,
            session: SessionAttributes {
                transfer: asked.transfer,
                timeout: limit("session_timeout"),
                transfer_timeouts: TRANSFER_TIMEOUTS.map(limit),
            },
            entry: found.entry,
            attributes: asked,
            output,
        })
    }

    fn site_of(
        &mut self,
        server: &Server,
        section: &Section,
        asked: &mut HandleAttributes,
    ) -> Result<Site, String> {
        let usual = Launch::of(section);
        let launch = Launch {
            port: *asked.port.get_or_insert(usual.port),
            job_manager: asked.job_manager.take().or(usual.job_manager),
            subject: asked.subject.take().or(usual.subject),
            queue: asked.queue.take().or(usual.queue),
        };
        asked.job_manager.clone_from(&launch.job_manager);
        asked.subject.clone_from(&launch.subject);
        asked.queue.clone_from(&launch.queue);
        let key = (server.host.clone(), server.tag.clone(), launch);
        if let Some((site, room @ 1..)) = self.sites.made.get_mut(&key) {
            *room -= 1;
            return Ok(site.clone());
        }
        let instance = self.sites.instances.entry(section.module("invoke_server"));
        let instance = instance.or_default();
        let (settings, max_jobs) = lower(&mut self.config, server, &key.2, *instance)?;
        *instance += 1;
        let site = self.client.site_from(settings);
        let room = max_jobs.unwrap_or(u64::MAX) - 1;
        self.sites.made.insert(key, (site.clone(), room));
        Ok(site)
    }

    /// Applies the queue to a Ninf site, whose URL settles the other attributes.
    fn adjust(&mut self, mut site: Site, asked: &mut HandleAttributes) -> Site {
        let queue = asked.queue.as_ref().filter(|_| site.settings().is_batch());
        let unused = [
            ("port", asked.port.is_some_and(|port| port != 0)),
            ("job manager", asked.job_manager.is_some()),
            ("subject", asked.subject.is_some()),
            ("queue", asked.queue.is_some() && queue.is_none()),
        ];
        for (name, _) in unused.into_iter().filter(|(_, is_set)| *is_set) {
            let text = format!("a handle's {name} has no effect on `{}`", site.name());
            self.config.warnings.add(name, text);
        }
        if let Some(queue) = queue {
            site = site.with_resources(Resources::new().queue(queue));
        }
        asked.port.get_or_insert(0);
        site
    }
}

/// A server has Ninf-G's default limits, and a Ninf site keeps its own.
fn with_limits(
    mut site: Site,
    section: Option<&Section>,
    is_ninf_site: bool,
    asked: &mut HandleAttributes,
) -> Site {
    let given = |name| section.and_then(|section| section.number(name));
    let number = |name, default| given(name).or((!is_ninf_site).then_some(default));
    let seconds = |number: i64| number.try_into().map_or(Duration::MAX, Duration::from_secs);
    let never_if_zero = |time: Duration| if time.is_zero() { Duration::MAX } else { time };
    let usual = site.settings().timeouts;

    let start = (asked.start_timeout).or(number("job_startTimeout", 0).map(seconds));
    let start = start.map(never_if_zero);
    if let Some(limit) = start {
        site = site.with_start_deadline(limit);
    }
    let stop = (asked.stop_timeout).or(number("job_stopTimeout", -1).map(seconds));
    asked.start_timeout = start.or(Some(usual.start_limit()));
    asked.stop_timeout = stop.or(Some(usual.stop_limit()));
    let beats = given("heartbeat_timeoutCount").unwrap_or(5);
    let silence = number("heartbeat", 60).map(|interval| seconds(interval.saturating_mul(beats)));
    site.with_timeouts(Timeouts {
        // Even with 0, Ninf-G lets a finaliser finish.
        stop: stop.map(never_if_zero),
        heartbeat: asked.heartbeat_timeout.or(silence).map(never_if_zero),
        execution: asked.execution_timeout.map(never_if_zero),
        ..Timeouts::new()
    })
}

fn with_environment(mut site: Site, section: &Section) -> Site {
    for item in section.all("environment") {
        if let Value::Variable(name, value) = &item.value
            && let Some(value) = value.clone().or_else(|| std::env::var_os(name))
        {
            site = site.with_env(name, value);
        }
    }
    match section.number("coreDumpSize") {
        Some(size) => site.with_env(CORE_VARIABLE, size.to_string()),
        None => site,
    }
}

/// A path on the server, as its invoke server must be given it.
fn on_site(path: &Path, site: &Site) -> PathBuf {
    // Ninf-G's ssh server left these to the remote shell.
    let in_home = ["~", "$HOME", "${HOME}"].map(|home| path.strip_prefix(home).ok());
    let in_home = in_home.into_iter().flatten().next();
    match (site.settings(), in_home, std::env::home_dir()) {
        (site, Some(rest), Some(home)) if site.shares_files() => home.join(rest),
        (site, Some(rest), _) if site.invoke_server.is_none() => Path::new("~").join(rest),
        // A bare name that is not here is left for `$PATH`.
        (site, ..) if site.shares_files() && path.exists() => {
            std::path::absolute(path).unwrap_or(path.to_owned())
        }
        _ => path.to_owned(),
    }
}

/// The function's own count comes before the host's.
fn ranks(section: &Section, found: &Executable, function: &str) -> Option<u32> {
    let count_for = |wanted: Option<&str>| {
        let mut items = section.all("mpi_runNoOfCPUs").rev();
        items.find_map(|item| match &item.value {
            Value::Ranks(name, count) if name.as_deref() == wanted => Some(*count),
            _ => None,
        })
    };
    let own = found.info.as_ref();
    let own = own.and_then(|info| Some(info.positive("mpi_runNoOfCPUs")? as u32));
    own.or(count_for(Some(function)))
        .or(count_for(None))
        .or(found.ranks)
}

fn transfer(section: &Section) -> Transfer {
    match section.word("argument_transfer").as_deref() {
        Some("nowait") => Transfer::NoWait,
        Some("copy") => Transfer::Copy,
        _ => Transfer::Wait,
    }
}
