//! Where a function's workers run: Ninf-G's client configuration, or a Ninf site.

mod executables;
mod names;
mod output;
mod sites;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ninf_model::Entry;

use self::executables::Executable;
use self::names::Contact;
pub(super) use self::output::HeldOutput;
use self::sites::{Sites, Target};
use super::{Error, ErrorCode, HandleAttributes, Result, SessionAttributes};
use crate::config::ninfg::{Config, Fault, FaultKind, Record, Server, Value, logs_errors};
use crate::config::suggestion;
use crate::error::Cause;
use crate::{Client, Site};

/// What `<CLIENT>` says about the library itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientOptions {
    /// How many retired sessions are remembered; `None` for all.
    pub history: Option<usize>,
    /// Whether C callers pass numeric IN scalars by pointer.
    pub fortran_compatible: bool,
    /// The signals on which a C client cleans up.
    pub signals: Vec<i32>,
    /// Whether `loglevel` has a C client's errors printed.
    pub logs_errors: bool,
}

pub(super) struct Directory {
    client: Client,
    pub options: ClientOptions,
    /// The programs from `grpc_set_program`, by module. They override the configuration.
    pub programs: HashMap<String, PathBuf>,
    config: Config,
    /// The NRF files that have been read.
    files: HashMap<PathBuf, Vec<Record>>,
    sites: Sites,
}

/// All that is needed to make handles.
pub(super) struct Resolved {
    /// The site has the program, the entry, the time limits and the ranks set.
    pub site: Site,
    /// The entry, if it is known without asking a worker.
    pub entry: Option<Entry>,
    /// The attributes in effect.
    pub attributes: HandleAttributes,
    /// The defaults of its calls.
    pub session: SessionAttributes,
    /// The workers' output, which must be told when each handle ends.
    pub output: HeldOutput,
}

impl Directory {
    /// With `None`, the file is looked for where Ninf-G looks.
    pub fn open(client: Client, file: Option<&Path>) -> Result<Self> {
        let mut config = Config::read(file).map_err(file_error)?;
        config.warnings.print();
        let section = &config.client.clone();
        let signals = section.all("handling_signals");
        let signals = signals.filter_map(|item| match item.value {
            Value::Number(signal) => Some(signal as i32),
            _ => None,
        });
        let history = section.number("save_sessionInfo").unwrap_or(256);
        let options = ClientOptions {
            history: history.try_into().ok(),
            fortran_compatible: section.flag("fortran_compatible").unwrap_or(false),
            logs_errors: logs_errors(Some(section)),
            signals: match section.item("handling_signals") {
                Some(_) => signals.collect(),
                None => vec![libc::SIGINT, libc::SIGTERM, libc::SIGHUP],
            },
        };
        Ok(Self {
            client,
            options,
            programs: HashMap::new(),
            config,
            files: HashMap::new(),
            sites: Sites::default(),
        })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// `grpc_config_file_read_np`. A file with a fault changes nothing.
    pub fn read_more(&mut self, file: Option<&Path>) -> Result<()> {
        // With no file at all, only what has been cached is dropped.
        if let Some(file) = Config::locate(file) {
            let config = Config::read(Some(&file)).map_err(file_error)?;
            self.config.update(config);
            self.config.warnings.print();
        }
        self.files.clear();
        self.sites.forget();
        Ok(())
    }

    /// Chooses a site for `asked.function`, which must be set. Nothing is started.
    pub fn resolve(&mut self, asked: &HandleAttributes) -> Result<Resolved> {
        let mut asked = asked.clone();
        let function = asked.function.clone().unwrap_or_default();
        let chosen = match asked.server.clone() {
            Some(name) => self.named(&name, &function, &mut asked),
            None => self.first_with(&function),
        };
        let resolved = chosen.and_then(|(target, found)| self.prepare(target, found, asked));
        self.config.warnings.print();
        resolved.map_err(|why| Error::new(ErrorCode::Other, why))
    }

    /// The site of a server, with no function in mind. Nothing is started.
    pub fn for_files(&mut self, name: &str) -> Result<Site> {
        let target = match self.config.server(name).cloned() {
            Some(server) => Target {
                site: self.site_behind(&server),
                server,
            },
            None => Target {
                site: Some(self.client.site(name)?),
                server: self.config.unlisted(name),
            },
        };
        let site = self.bare(&target, &mut HandleAttributes::default());
        self.config.warnings.print();
        site.map_err(|why| Error::new(ErrorCode::Other, why))
    }

    fn named(&mut self, name: &str, function: &str, asked: &mut HandleAttributes) -> Choice {
        if let Some(server) = self.config.server(name).cloned() {
            return self.on_server(server, function);
        }
        let no_site = match self.client.site(name) {
            Ok(site) => {
                self.warn_of_servers(name);
                return self.on_site(site, self.config.unlisted(name), function);
            }
            Err(error) if error.is_caused_by(Cause::UnknownSite) => error,
            Err(error) => return Err(error.to_string()),
        };
        let host = Contact::split(name).map_or(name, |contact| contact.fill(asked));
        if let Some(server) = self.config.server(host).cloned() {
            return self.on_server(server, function);
        }
        let servers = self.config.servers.iter();
        let known = servers.map(|server| server.tag.as_deref().unwrap_or(&server.host));
        let near = suggestion(host, known);
        let unknown = |why| format!("{why}\nNo `<SERVER>` has this name{near}\nAnd {no_site}");
        if host.is_empty() {
            return Err(unknown("the server's name is empty".into()));
        }
        let server = self.config.unlisted(host);
        let chosen = self.on_server(server.clone(), function).map_err(unknown)?;
        self.config.servers.push(server);
        Ok(chosen)
    }

    /// Warns that `<SERVER>` settings do not apply when a Ninf site is named instead.
    fn warn_of_servers(&mut self, site: &str) {
        let shared = self.config.unlisted(site).attributes();
        for name in ["environment", "mpi_runNoOfCPUs"] {
            let has_more =
                |it: &Server| it.attributes().all(name).count() > shared.all(name).count();
            if self.config.servers.iter().any(has_more) {
                let text = format!(
                    "the site `{site}` gets no `{name}` from a `<SERVER>`; if it needs that, move \
                     it to `<SERVER_DEFAULT>`"
                );
                self.config.warnings.add(&format!("site {name}"), text);
            }
        }
    }

    /// Picks the first server with the function. It neither balances nor checks for life.
    fn first_with(&mut self, function: &str) -> Choice {
        let mut notes = Vec::new();
        let listed = self.config.servers.clone();
        if let Some(server) = self.first_of(listed, function, &mut notes) {
            return self.on_server(server, function);
        }
        // Ninf-G 4.2.4 goes on to the hosts that only have functions.
        let is_chosen = std::env::var_os("NINF_SITE").is_some_and(|name| !name.is_empty());
        if self.config.is_old && !is_chosen {
            let others = self.hosts_with_functions();
            if let Some(server) = self.first_of(others, function, &mut notes) {
                return self.on_server(server, function);
            }
        }
        // Work that is meant for a server must not quietly run here instead.
        if !is_chosen && self.config.servers.iter().any(|it| !it.is_unlisted()) {
            let why = format!("no `<SERVER>` has `{function}`");
            let advice = "\nTo use a Ninf site such as `local`, name it or set `NINF_SITE`";
            return Err(self.explain(why, function, notes) + advice);
        }
        let site = self.client.default_site().map_err(|why| why.to_string())?;
        let server = self.config.unlisted(site.name());
        let chosen = self.on_site(site, server, function);
        chosen.map_err(|why| notes.iter().fold(why, |all, note| all + "\n" + note))
    }

    /// Without an invoke server, a name such as `slurm` is a Ninf site and not a gatekeeper.
    fn site_behind(&self, server: &Server) -> Option<Site> {
        match server.attributes().module("invoke_server") {
            Some(_) => None,
            None => self.client.site(&server.host).ok(),
        }
    }

    fn on_server(&mut self, server: Server, function: &str) -> Choice {
        if let Some(site) = self.site_behind(&server) {
            return self.on_site(site, server, function);
        }
        let found = self.find_on_server(&server, function)?;
        Ok((Target { server, site: None }, found))
    }

    fn on_site(&mut self, site: Site, server: Server, function: &str) -> Choice {
        let found = self.find_on_site(&site, &server, function)?;
        let site = Some(site);
        Ok((Target { server, site }, found))
    }
}

type Choice = std::result::Result<(Target, Executable), String>;

fn file_error(fault: Fault) -> Error {
    let code = match fault.kind {
        FaultKind::Missing => ErrorCode::ConfigfileNotFound,
        FaultKind::Malformed => ErrorCode::ConfigfileError,
        FaultKind::NoModule => ErrorCode::Other,
    };
    Error::new(code, fault.message)
}
