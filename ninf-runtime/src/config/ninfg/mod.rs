//! Ninf-G's client configuration, as 5.0.0 and 4.2.4 write it, and the files that it names.

mod check;
mod lower;
mod modules;
mod records;
mod section;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod values;
mod warnings;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::lower::{Launch, lower};
pub(crate) use self::modules::{RETIRED_ADVICE, is_executable};
pub(crate) use self::records::{Record, read_nrf};
pub(crate) use self::section::Section;
pub(crate) use self::values::Value;
pub(crate) use self::warnings::{Warnings, logs_errors};

use self::syntax::Problems;
use self::table::Kind;

/// For a file with all that it includes.
const MAX_MEBIBYTES: u64 = 4;
const MAX_DEPTH: usize = 32;
const MAX_FILES: usize = 1024;

/// Why a file cannot be used.
#[derive(Debug)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    Missing,
    Malformed,
    /// It names an invoke server that does not exist.
    NoModule,
}

impl Fault {
    fn new(kind: FaultKind, message: String) -> Self {
        Self { kind, message }
    }

    fn within(self, place: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}

/// One host of a `<SERVER>`.
#[derive(Clone)]
pub(crate) struct Server {
    pub host: String,
    pub tag: Option<String>,
    own: Arc<Section>,
    /// That of the file which it came from.
    default: Arc<Section>,
}

impl Server {
    /// Its own attributes over the defaults.
    pub fn attributes(&self) -> Section {
        self.own.over(&self.default)
    }

    /// Whether it has no `<SERVER>`.
    pub fn is_unlisted(&self) -> bool {
        self.own.items.is_empty()
    }
}

pub(crate) struct Config {
    pub client: Section,
    pub servers: Vec<Server>,
    pub functions: Vec<Section>,
    /// From `.ngdef` files.
    pub records: Vec<Record>,
    pub sources: Vec<Section>,
    pub mds_servers: Vec<Section>,
    /// Whether it has anything that only 4.2.4 accepts.
    pub is_old: bool,
    pub warnings: Warnings,
    default: Arc<Section>,
    /// By type.
    invoke_servers: HashMap<String, Section>,
}

impl Config {
    /// The file that was named, or else the one that Ninf-G would find.
    pub fn locate(named: Option<&Path>) -> Option<PathBuf> {
        let named = named.filter(|path| !path.as_os_str().is_empty());
        (named.map(PathBuf::from))
            .or_else(|| variable("NG_CONFIG_FILE").map(PathBuf::from))
            .or_else(|| in_home(".ngconf"))
    }

    /// Without any file the configuration is empty.
    pub fn read(named: Option<&Path>) -> Result<Self, Fault> {
        let mut reader = Reader::default();
        if let Some(path) = Self::locate(named) {
            reader.read(&path, 0)?;
        }
        reader.problems.finish()?;
        check::assemble(reader.sections)
    }

    /// Takes in a file that was read later, except for its `<CLIENT>`.
    pub fn update(&mut self, mut new: Self) {
        for server in new.servers {
            let replaces = |old: &&mut Server| match &server.tag {
                Some(_) => old.tag == server.tag,
                None => old.tag.is_none() && old.host == server.host,
            };
            match self.servers.iter_mut().find(replaces) {
                Some(old) => *old = server,
                None => self.servers.push(server),
            }
        }
        let tags: HashSet<_> = new.sources.iter().map(|it| it.word("tag")).collect();
        self.sources.retain(|old| !tags.contains(&old.word("tag")));
        self.sources.splice(..0, new.sources);
        self.invoke_servers.extend(new.invoke_servers);
        self.mds_servers.append(&mut new.mds_servers);
        (self.functions, self.records) = (new.functions, new.records);
        (self.default, self.is_old) = (new.default, new.is_old);
        self.warnings.absorb(new.warnings);
    }

    /// The server with this tag, or else the first on this host.
    pub fn server(&self, name: &str) -> Option<&Server> {
        let tagged = self.servers.iter().find(|s| s.tag.as_deref() == Some(name));
        tagged.or_else(|| self.servers.iter().find(|server| server.host == name))
    }

    /// A host for which `<SERVER_DEFAULT>` alone speaks.
    pub fn unlisted(&self, host: &str) -> Server {
        Server {
            host: host.to_owned(),
            tag: None,
            own: Arc::new(Section::new(Kind::Server, self.default.place.clone())),
            default: self.default.clone(),
        }
    }
}

/// The server-side file, if there is one.
pub(crate) fn read_stubrc() -> Result<Option<Section>, Fault> {
    let named = variable("NG_STUBRC").map(PathBuf::from);
    let Some(path) = named
        // Not from the password database, which a thousand workers would all ask at once.
        .or_else(|| Some(std::env::home_dir()?.join(".ngstubrc")).filter(|path| path.exists()))
        .filter(|p| p.exists())
    else {
        return Ok(None);
    };
    let mut problems = Problems::default();
    let text = syntax::load(&path, MAX_MEBIBYTES)?;
    let section = syntax::parse(&path, &text, false, &mut problems).pop();
    problems.finish().map(|()| section)
}

/// Reads any bytes as each of the formats. No file that they name is opened.
#[cfg(any(test, fuzzing))]
pub(crate) fn exercise(text: &[u8]) {
    let (path, mut problems) = (Path::new("client.conf"), Problems::default());
    let mut sections = syntax::parse(path, text, true, &mut problems);
    sections.retain(|section| section.kind != Kind::LocalLdif);
    if let Ok(mut config) = check::assemble(sections) {
        for server in config.servers.clone() {
            let launch = Launch::of(&server.attributes());
            let _ = lower(&mut config, &server, &launch, 0);
        }
    }
    syntax::parse(path, text, false, &mut Problems::default());
    let _ = records::parse_nrf(text);
    let _ = records::parse_ngdef(text);
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(crate::os::account_home()?.join(name)).filter(|path| path.exists())
}

#[derive(Default)]
struct Reader {
    sections: Vec<Section>,
    problems: Problems,
    files: HashSet<OsString>,
    bytes: u64,
}

impl Reader {
    fn read(&mut self, path: &Path, depth: usize) -> Result<(), Fault> {
        let refuse = |why: String| {
            let message = format!("{}: {why}", path.display());
            Err(Fault::new(FaultKind::Malformed, message))
        };
        if !self.files.insert(path.into()) {
            return refuse("it has been read already; include each file once".into());
        }
        let text = syntax::load(path, MAX_MEBIBYTES)?;
        self.bytes += text.len() as u64;
        if depth > MAX_DEPTH || self.files.len() > MAX_FILES || self.bytes > MAX_MEBIBYTES << 20 {
            return refuse(format!(
                "a configuration may have {MAX_FILES} files, {MAX_DEPTH} deep, of {MAX_MEBIBYTES} \
                 MiB in all; does a file include itself?"
            ));
        }
        for section in syntax::parse(path, &text, true, &mut self.problems) {
            if section.kind != Kind::Include {
                self.sections.push(section);
                continue;
            }
            for (item, name) in section.all("filename").zip(section.texts("filename")) {
                (self.read(name.as_ref(), depth + 1)).map_err(|f| f.within(&item.place))?;
            }
        }
        Ok(())
    }
}
