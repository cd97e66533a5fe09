//! The keys of `[sites.NAME]`: which sites each is for, and what it sets.

use std::collections::HashSet;
use std::ffi::OsString;
use std::time::Duration;

use ninf_invoke::options::{
    BUILD, DRMAA_LIBRARY, HOLD_TIMEOUT, JOB_DIRECTORY, LOGIN_TIMEOUT, MAX_ARRAY_SIZE, MPI_COMMAND,
    RELAY_ADDRESS, SETUP, SITE_BUILD, SSH_ARGUMENT, SSH_COMMAND, STAGE, STATUS_INTERVAL,
    SiteOption,
};

use super::url::is_word;
use super::value::Value;
use super::{PathChoice, Settings};

const MILLISECOND: Duration = Duration::from_millis(1);

/// The sites for which a key means something.
pub(super) struct Scope {
    pub includes: fn(&Settings) -> bool,
    pub description: &'static str,
}

const ALL: Scope = Scope {
    includes: |_| true,
    description: "any site",
};
const REMOTE: Scope = Scope {
    includes: |site| !site.is_local,
    description: "sites on other machines",
};
const LOCAL: Scope = Scope {
    includes: |site| site.is_local,
    description: "`local` sites",
};
const SSH: Scope = Scope {
    includes: |site| site.url.uses_ssh(),
    description: "sites with an ssh URL",
};
const OWN_SERVER: Scope = Scope {
    includes: |site| site.invoke_server.is_some(),
    description: "sites with an `invoke_server`",
};
const SSH_OR_BATCH: Scope = Scope {
    includes: |site| site.url.uses_ssh() || site.is_batch(),
    description: "sites with an ssh URL or a scheduler",
};
const BATCH: Scope = Scope {
    includes: Settings::is_batch,
    description: "sites with a scheduler",
};
const BUILT_IN_OR_BATCH: Scope = Scope {
    includes: |site| site.invoke_server.is_none() || site.is_batch(),
    description: "sites with a scheduler or without an `invoke_server`",
};
const QUEUED: Scope = Scope {
    includes: |site| site.is_batch() || site.invoke_server.is_some(),
    description: "sites with a scheduler or an `invoke_server`",
};
const BATCH_OVER_SSH: Scope = Scope {
    includes: |site| site.is_batch() && site.url.uses_ssh(),
    description: "sites with a URL such as `slurm+ssh://login`",
};
const DRMAA: Scope = Scope {
    includes: |site| site.url.scheduler() == Some("drmaa"),
    description: "`drmaa` sites",
};
const GLOBUS: Scope = Scope {
    includes: |site| site.url.scheduler() == Some("globus"),
    description: "`globus` sites",
};

/// Gives `None` once it has recorded a problem.
type Read = fn(&mut Settings, Value<'_>) -> Option<()>;

/// These two decide the kind of site, so they are read before the others.
pub(super) const URL: &str = "url";
pub(super) const INVOKE_SERVER: &str = "invoke_server";

#[rustfmt::skip]
pub(super) const KEYS: &[(&str, Scope, Read)] = &[
    ("environment", ALL, environment),
    ("work_directory", ALL, |s, v| v.site_path(s.shares_files()).map(|x| s.work_directory = Some(x))),
    ("executable", ALL, |s, v| v.site_path(s.shares_files()).map(|x| s.executable = Some(x))),
    ("python", ALL, python),
    ("requirements", ALL, |s, v| v.list(requirement).map(|x| s.requirements = x)),
    ("start_timeout", ALL, |s, v| limit(v).map(|x| s.timeouts.start = Some(x))),
    ("execution_timeout", ALL, |s, v| limit(v).map(|x| s.timeouts.execution = Some(x))),
    ("heartbeat_timeout", ALL, |s, v| limit(v).map(|x| s.timeouts.heartbeat = Some(x))),
    ("transfer_timeout", ALL, |s, v| limit(v).map(|x| s.timeouts.transfer = Some(x))),
    ("stop_timeout", ALL, |s, v| limit(v).map(|x| s.timeouts.stop = Some(x))),
    ("cancel_grace", ALL, |s, v| allowance(v).map(|x| s.timeouts.grace = Some(x))),
    ("reconnect_timeout", REMOTE, |s, v| allowance(v).map(|x| s.timeouts.reconnect = Some(x))),
    ("max_call_size", ALL, |s, v| v.size().map(|x| s.max_call_size = Some(x))),
    ("data_memory", ALL, |s, v| v.size().map(|x| s.data_memory = Some(x))),
    ("peer_transfers", ALL, |s, v| v.flag().map(|x| s.peer_transfers = x)),
    ("mpi_command", ALL, mpi_command),
    ("workers_per_agent", ALL, |s, v| v.count(1).map(|x| s.workers_per_agent = x as usize)),
    ("tags", ALL, |s, v| v.list(Value::line).map(|x| s.tags = x)),
    ("shared_memory", LOCAL, |s, v| v.flag().map(|x| s.shared_memory = x)),
    ("path", REMOTE, path),
    ("client_addresses", REMOTE, |s, v| addresses(v).map(|x| s.client_addresses = x)),
    ("ports", REMOTE, |s, v| v.ports().map(|x| s.ports = Some(x))),
    ("encrypt", REMOTE, |s, v| v.flag().map(|x| s.encrypt = x)),
    ("compress", REMOTE, |s, v| v.flag().map(|x| s.compress = x)),
    ("ssh_command", SSH, |s, v| send(s, SSH_COMMAND, [v.program()?])),
    ("ssh_options", SSH, |s, v| send(s, SSH_ARGUMENT, v.list(Value::argument)?)),
    ("setup", SSH_OR_BATCH, |s, v| send(s, SETUP, v.list(Value::any_text)?)),
    ("stage", SSH, stage),
    ("build", SSH, |s, v| send(s, SITE_BUILD, [v.choice(&[("site", true), ("client", false)])?])),
    ("builds", SSH, builds),
    ("login_timeout", SSH, |s, v| send(s, LOGIN_TIMEOUT, [v.duration()?])),
    ("options", OWN_SERVER, |s, v| v.list(option).map(|x| s.options.extend(x))),
    ("queue_timeout", QUEUED, |s, v| v.duration().map(|x| s.queue_timeout = Some(x))),
    ("hold_timeout", BATCH, |s, v| send(s, HOLD_TIMEOUT, [allowance(v)?])),
    ("max_array_size", BATCH, |s, v| send(s, MAX_ARRAY_SIZE, [v.count(1)?])),
    ("queue", BATCH, |s, v| v.line().map(|x| s.resources.queue = Some(x))),
    ("account", BATCH, |s, v| v.line().map(|x| s.resources.account = Some(x))),
    ("walltime", BATCH, |s, v| v.duration().map(|x| s.resources.walltime = Some(x))),
    ("cpus", BATCH, |s, v| v.count(1).map(|x| s.resources.cpus = Some(x))),
    ("memory", BATCH, |s, v| v.size().map(|x| s.resources.memory = Some(x))),
    ("gpus", BUILT_IN_OR_BATCH, |s, v| v.count(0).map(|x| s.resources.gpus = Some(x))),
    ("nodes", BATCH, |s, v| v.count(1).map(|x| s.resources.nodes = Some(x))),
    ("workers_per_job", BATCH, |s, v| v.count(1).map(|x| s.resources.workers_per_job = Some(x))),
    ("directives", BATCH, |s, v| v.list(Value::line).map(|x| s.resources.directives = x)),
    ("agent_walltime", BATCH, |s, v| v.duration().map(|x| s.agent_job.walltime = Some(x))),
    ("agent_queue", BATCH, |s, v| v.line().map(|x| s.agent_job.queue = Some(x))),
    ("job_directory", BATCH, job_directory),
    ("status_interval", BATCH, |s, v| send(s, STATUS_INTERVAL, [v.duration()?.max(MILLISECOND)])),
    ("contact", GLOBUS, |s, v| v.line().map(|x| s.url.contact = Some(x))),
    ("drmaa_library", DRMAA, drmaa_library),
    ("relay_addresses", BATCH_OVER_SSH, |s, v| send(s, RELAY_ADDRESS, addresses(v)?)),
];

/// Passes each value to the invoke server as an attribute line.
fn send<T>(
    site: &mut Settings,
    option: SiteOption<T>,
    values: impl IntoIterator<Item: Into<T>>,
) -> Option<()> {
    (site.options).extend(values.into_iter().map(|value| option.line(value)));
    Some(())
}

/// A duration, or `"never"`.
fn limit(value: Value<'_>) -> Option<Duration> {
    match value.raw.get_ref().as_str() {
        Some("never") => Some(Duration::MAX),
        _ => value.duration(),
    }
}

/// As `limit`, or `"0s"` for no time at all.
fn allowance(value: Value<'_>) -> Option<Duration> {
    match value.raw.get_ref().as_str() {
        Some("0" | "0s") => Some(Duration::ZERO),
        _ => limit(value),
    }
}

fn environment(site: &mut Settings, table: Value<'_>) -> Option<()> {
    let variable = |value: Value<'_>| {
        if !is_word(value.key, "_") || value.key.starts_with(|c: char| c.is_ascii_digit()) {
            return value
                .refuse("a variable's name is letters, digits and `_`, with no digit first");
        }
        Some((value.key.into(), value.text_or_integer()?.into()))
    };
    let variables = table.table()?.into_iter().filter_map(variable);
    site.environment.extend(variables);
    Some(())
}

fn path(site: &mut Settings, value: Value<'_>) -> Option<()> {
    site.path = value.choice(&[
        ("auto", PathChoice::Auto),
        ("direct", PathChoice::Direct),
        ("relay", PathChoice::Relay),
    ])?;
    if site.path == PathChoice::Relay && !site.url.uses_ssh() {
        return value.refuse("the relay runs over ssh, and this site has no ssh URL");
    }
    Some(())
}

fn addresses(value: Value<'_>) -> Option<Vec<String>> {
    let addresses = value.list(Value::address)?;
    if value.raw.get_ref().as_array()?.is_empty() {
        return value.refuse("the list is empty; remove the key to offer every address");
    }
    Some(addresses)
}

/// Its paths are the site's, so none is resolved here.
fn mpi_command(site: &mut Settings, value: Value<'_>) -> Option<()> {
    let words = match value.raw.get_ref().is_str() {
        true => shlex::split(value.any_text()?).or_else(|| value.refuse("a quote is not closed")),
        false => value.list(|word| word.any_text().map(str::to_owned)),
    }?;
    if words.first().is_none_or(String::is_empty) {
        return value.refuse(r#"name a program, such as "mpirun""#);
    }
    send(site, MPI_COMMAND, words)
}

fn python(site: &mut Settings, value: Value<'_>) -> Option<()> {
    // A bare name is searched for.
    site.python = Some(match value.text()? {
        name if !name.contains('/') => name.into(),
        _ => value.site_path(site.shares_files())?.into(),
    });
    Some(())
}

fn requirement(value: Value<'_>) -> Option<String> {
    let line = value.line()?;
    match line.trim_start().starts_with('-') {
        true => value.refuse(
            r#"name a package, such as "scipy==1.17.1"; give pip its options in `environment`"#,
        ),
        false => Some(line),
    }
}

fn drmaa_library(site: &mut Settings, value: Value<'_>) -> Option<()> {
    // Like a program's, a library's bare name is searched for.
    let library = match site.url.uses_ssh() {
        true => value.text()?.into(),
        false => value.program()?,
    };
    send(site, DRMAA_LIBRARY, [library])
}

fn job_directory(site: &mut Settings, value: Value<'_>) -> Option<()> {
    let folder = value.site_path(!site.url.uses_ssh())?;
    send(site, JOB_DIRECTORY, [folder])
}

fn stage(site: &mut Settings, value: Value<'_>) -> Option<()> {
    let files = value.list(Value::local_file_or_folder)?;
    let mut names = HashSet::new();
    let mut all = files.iter().filter_map(|file| file.file_name());
    if let Some(name) = all.find(|name| !names.insert(*name)) {
        return value.refuse(format_args!(
            "two files are named {name:?}, but all go into one folder; rename one"
        ));
    }
    send(site, STAGE, files)
}

fn builds(site: &mut Settings, table: Value<'_>) -> Option<()> {
    let build = |value: Value<'_>| {
        if !is_word(value.key, "_-") {
            return value.refuse("name a processor as `uname -m` does, such as `aarch64`");
        }
        Some((value.key.to_owned(), value.local_file()?))
    };
    send(site, BUILD, table.table()?.into_iter().filter_map(build))
}

fn option(value: Value<'_>) -> Option<(String, OsString)> {
    match value.text()?.split_once(' ') {
        Some((name, text)) if is_word(name, "_-.") && !text.starts_with("= ") => {
            Some((name.to_owned(), text.into()))
        }
        _ => value.refuse(r#"write a name, one space and a value, such as "queue_name short""#),
    }
}
