//! Sites by name or URL, and the `ninf.toml` that describes them.

pub(crate) mod agents;
mod file;
mod keys;
pub(crate) mod ninfg;
mod parse;
mod portable;
mod resources;
#[cfg(test)]
mod tests;
mod url;
mod value;

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ninf_invoke::{JobRequest, options};

pub(crate) use self::portable::Portable;
pub use self::resources::{Resources, parse_size};

use self::file::File;
use self::url::Url;
use crate::error::Cause;
use crate::{Error, ErrorKind, Result};

/// How workers may reach the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathChoice {
    Auto,
    Direct,
    Relay,
}

/// All that is known of a site before it is used. Not `Debug`: its values may be secrets.
#[derive(Clone)]
pub(crate) struct Settings {
    pub name: String,
    /// The URL's scheme, which names the built-in driver.
    pub kind: String,
    /// A program and its arguments, in place of the built-in server. Never empty.
    pub invoke_server: Option<Vec<OsString>>,
    /// Whether workers share the client's host.
    pub is_local: bool,
    pub path: PathChoice,
    pub encrypt: bool,
    pub compress: bool,
    pub shared_memory: bool,
    pub tags: Vec<String>,
    pub client_addresses: Vec<String>,
    pub ports: Option<RangeInclusive<u16>>,
    pub timeouts: crate::Timeouts,
    pub max_call_size: Option<u64>,
    /// A pool with more workers than this has agents serve them.
    pub workers_per_agent: usize,
    pub data_memory: Option<u64>,
    pub peer_transfers: bool,
    pub queue_timeout: Option<Duration>,
    /// A server executable that is already on the site.
    pub executable: Option<PathBuf>,
    /// The Python that runs a client's Python functions, and the packages that they need.
    pub python: Option<OsString>,
    pub requirements: Vec<String>,
    pub resources: Resources,
    /// What the job of an agent asks for, on a site whose login node must not run it.
    pub agent_job: Resources,
    /// This is set for `agent://NAME`.
    pub agent: Option<agents::AgentUrl>,
    /// The `ninf.toml` that describes it.
    source: Option<PathBuf>,
    url: Url,
    pub environment: Vec<(OsString, OsString)>,
    work_directory: Option<PathBuf>,
    /// Attribute lines for the invoke server.
    pub options: Vec<options::Line>,
    /// The rest is set only by Ninf-G's configuration.
    client_name: Option<String>,
    status_polling: u32,
    refresh_credential: u32,
    /// A server written for Ninf-G may fail a job that has no `argument`.
    needs_argument: bool,
}

impl Settings {
    fn new(name: &str, url: Url) -> Self {
        let user = url.user.iter();
        Self {
            name: name.to_owned(),
            kind: url.scheme.clone(),
            invoke_server: None,
            is_local: url.is_local(),
            path: PathChoice::Auto,
            encrypt: true,
            compress: false,
            shared_memory: true,
            tags: Vec::new(),
            client_addresses: Vec::new(),
            ports: None,
            timeouts: crate::Timeouts::new(),
            max_call_size: None,
            workers_per_agent: 1024,
            data_memory: None,
            peer_transfers: true,
            queue_timeout: None,
            executable: None,
            python: None,
            requirements: Vec::new(),
            resources: Resources::new(),
            agent_job: Resources::new(),
            agent: None,
            source: None,
            environment: Vec::new(),
            work_directory: None,
            options: user.map(|user| options::SSH_USER.line(user)).collect(),
            client_name: None,
            status_polling: 0,
            refresh_credential: 0,
            needs_argument: false,
            url,
        }
    }

    /// The site for a message, with its host unless its name shows that.
    pub fn describe(&self) -> String {
        let name = &self.name;
        match &self.url.host {
            Some(host) if name != host && !name.contains("://") => format!("`{name}` ({host})"),
            _ => format!("`{name}`"),
        }
    }

    pub fn has_work_directory(&self) -> bool {
        self.work_directory.is_some()
    }

    pub fn work_directory(&self) -> Option<&Path> {
        self.work_directory.as_deref()
    }

    /// For `KIND+ssh`, the same site without its scheduler.
    pub fn login_node(&self) -> Option<Self> {
        (self.is_batch() && self.url.uses_ssh() && self.invoke_server.is_none()).then(|| {
            let mut node = self.clone();
            (node.kind, node.url.scheme) = ("ssh".to_owned(), "ssh".to_owned());
            (node.path, node.resources) = (PathChoice::Relay, Resources::new());
            node
        })
    }

    pub fn builds_on_site(&self) -> bool {
        options::SITE_BUILD.last(&self.options) == Ok(Some(true))
    }

    /// Whether a scheduler starts its workers.
    pub fn is_batch(&self) -> bool {
        self.url.scheduler().is_some()
    }

    /// Whether both start their workers on one host, and no scheduler divides it for them.
    pub fn shares_host(&self, other: &Self) -> bool {
        !self.is_batch() && !other.is_batch() && self.url.host == other.url.host
    }

    /// Whether a path here means the same to its workers.
    pub fn shares_files(&self) -> bool {
        self.is_local || (self.is_batch() && !self.url.uses_ssh() && self.kind != "globus")
    }

    /// Whether its invoke server can copy files to it.
    pub fn stages_files(&self) -> bool {
        self.url.uses_ssh() && self.invoke_server.is_none()
    }

    /// Puts into a job what the invoke server needs to know of the site.
    pub fn apply(&self, request: &mut JobRequest) {
        if let Some(host) = &self.url.host {
            request.hostname.clone_from(host);
        }
        request.port = self.url.port;
        if let Some(name) = &self.client_name {
            request.client_name.clone_from(name);
        }
        request.status_polling = self.status_polling;
        request.refresh_credential = self.refresh_credential;
        if self.needs_argument && request.arguments.is_empty() {
            request.arguments.push("--ninf-worker".into());
        }
        request.environment.extend_from_slice(&self.environment);
        if let Some(directory) = &self.work_directory {
            request.work_directory = Some(directory.clone());
        }
        request.options.extend_from_slice(&self.options);
        let contact = self.url.contact.iter();
        (request.options).extend(contact.map(|it| options::CONTACT.line(it)));
    }
}

/// The site of this name or URL, with the user's `ninf.toml` if there is one.
pub(crate) fn lookup(name: &str) -> Result<Settings> {
    if let Some(agent) = agents::site(name, None) {
        return agent;
    }
    match file::find()? {
        Ok(file) => choose(&file, name),
        Err(searched) => unlisted(name, &[], &searched),
    }
}

/// The same, with the file at `path`.
pub(crate) fn lookup_in(path: &Path, name: &str) -> Result<Settings> {
    agents::site(name, Some(path)).unwrap_or_else(|| choose(&File::read(path)?, name))
}

fn choose(file: &File, name: &str) -> Result<Settings> {
    let mut sites = parse::sites(file, name)?;
    if let Some(at) = sites.iter().position(|site| site.name == name) {
        sites[at].source = Some(file.path.clone());
        return Ok(sites.swap_remove(at));
    }
    let names: Vec<_> = sites.iter().map(|site| site.name.as_str()).collect();
    let found = match names[..] {
        [] => "no sites".to_owned(),
        _ => list(names.iter().copied()),
    };
    unlisted(
        name,
        &names,
        &format!("{} has {found}", file.path.display()),
    )
}

/// A site that no file describes. `searched` says what we found instead.
fn unlisted(name: &str, known: &[&str], searched: &str) -> Result<Settings> {
    let kind = name.trim_end_matches("+ssh");
    if name.contains("://") || url::built_in().any(|scheme| scheme == kind) {
        // The name is left out, since a URL may hold a password.
        let url = Url::parse(name, false).map_err(|why| error(format!("site URL: {why}")))?;
        return Ok(Settings::new(name, url));
    }
    let url = format!("ssh://{name}");
    let hint = match name.contains('@') && Url::parse(&url, false).is_ok() {
        true => format!("; did you mean `{url}`?"),
        false => suggestion(name, known.iter().copied().chain(["local", "slurm"])),
    };
    Err(error(format!(
        "there is no site `{}`{hint}\n{searched}. Without an entry, a site is `local` or a URL \
         such as `ssh://host` or `slurm`",
        name.escape_debug()
    ))
    .caused_by(Cause::UnknownSite))
}

fn error(message: String) -> Error {
    Error::new(ErrorKind::Config, message)
}

/// The end of a message that offers the valid word nearest to `word`, or nothing.
pub(crate) fn suggestion<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let word: String = word.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |valid: &str| {
        let valid = &valid.to_lowercase();
        let part = word.len() >= 3 && (valid.contains(&word) || word.contains(valid));
        strsim::normalized_damerau_levenshtein(&word, valid) + if part { 0.5 } else { 0.0 }
    };
    valid
        .into_iter()
        .map(|valid| (likeness(valid), valid))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, near)| format!("; did you mean `{near}`?"))
}

fn list<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted: Vec<_> = words.into_iter().map(|word| format!("`{word}`")).collect();
    quoted.join(", ")
}
