//! Finding the executable that serves a function on a server or a site.

use std::collections::hash_map;
use std::path::{Path, PathBuf};

use ninf_model::{Backend, Entry};

use super::Directory;
use crate::Site;
use crate::advice::{Language, language};
use crate::config::ninfg::{RETIRED_ADVICE, Record, Section, Server, is_executable, read_nrf};
use crate::config::suggestion;
use crate::worker::own_interface;

#[derive(Default)]
pub(super) enum Program {
    /// The site's `executable`, or else the program that is calling.
    #[default]
    Usual,
    /// The file is on this machine, and is copied to the site if need be.
    Staged(PathBuf),
    /// The file is staged, unless the site has its own `executable` or build.
    Default(PathBuf),
    /// The file is already on the server.
    Installed(PathBuf),
}

#[derive(Default)]
pub(super) struct Executable {
    pub program: Program,
    pub entry: Option<Entry>,
    /// Whether its backend is MPI or BLACS, if anything says so.
    pub is_parallel: Option<bool>,
    /// The number of ranks that a `.ngdef` gives.
    pub ranks: Option<u32>,
    /// The function's `<FUNCTION_INFO>` section.
    pub info: Option<Section>,
}

impl Executable {
    fn staged(path: PathBuf) -> Self {
        Self {
            program: Program::Default(path),
            ..Self::default()
        }
    }

    fn of_record(record: &Record) -> Self {
        Self {
            program: Program::Installed(record.path.clone()),
            entry: record.entry.clone(),
            is_parallel: Some(record.is_parallel),
            ranks: record.ranks,
            info: None,
        }
    }

    /// The entry that is linked into this program.
    fn linked(function: &str) -> Option<Self> {
        let entry = own_interface().entry(function)?;
        Some(Self {
            is_parallel: Some(entry.backend != Backend::Normal),
            entry: Some(entry.clone()),
            ..Self::default()
        })
    }

    fn with_info(mut self, info: &Section) -> Self {
        let path = info.text("path").unwrap_or_default().into();
        self.program = match info.flag("staging") {
            Some(true) => Program::Staged(path),
            _ => Program::Installed(path),
        };
        if info.is("backend", "mpi") || info.is("backend", "blacs") {
            self.is_parallel = Some(true);
        }
        self.info = Some(info.clone());
        self
    }

    /// Makes the file the default program, or gives `None` if it is not on this machine.
    fn here(mut self) -> Option<Self> {
        let (Program::Staged(path) | Program::Installed(path)) = self.program else {
            return None;
        };
        self.program = Program::Default(Some(path).filter(|path| path.is_file())?);
        Some(self)
    }
}

/// Sentences on what could not be searched.
type Notes = Vec<String>;

impl Directory {
    pub(super) fn first_of(
        &mut self,
        servers: Vec<Server>,
        function: &str,
        notes: &mut Notes,
    ) -> Option<Server> {
        servers.into_iter().find(|server| {
            self.chosen(function).is_some()
                || self.recorded(server, function, notes).is_some()
                || (self.site_behind(server))
                    .is_some_and(|site| self.find_on_site(&site, server, function).is_ok())
        })
    }

    pub(super) fn hosts_with_functions(&self) -> Vec<Server> {
        let config = &self.config;
        let named = config.functions.iter().filter_map(|it| it.word("hostname"));
        let hosts = named.chain(config.records.iter().map(|record| record.host.clone()));
        hosts.map(|host| config.unlisted(&host)).collect()
    }

    pub(super) fn find_on_server(
        &mut self,
        server: &Server,
        function: &str,
    ) -> Result<Executable, String> {
        let mut notes = Notes::new();
        // A name that the configuration does not list is taken for a typo, not a gatekeeper.
        let is_meant =
            !server.is_unlisted() || server.attributes().module("invoke_server").is_some();
        let found = (self.chosen(function).filter(|_| is_meant))
            .or_else(|| self.recorded(server, function, &mut notes))
            .or_else(|| Executable::linked(function).filter(|_| is_meant));
        found.ok_or_else(|| {
            let host = server.host.escape_debug();
            let why = format!(
                "no `<FUNCTION_INFO>`, NRF or .ngdef has `{function}` for the host `{host}`"
            );
            self.explain(why, function, notes)
        })
    }

    pub(super) fn find_on_site(
        &mut self,
        site: &Site,
        server: &Server,
        function: &str,
    ) -> Result<Executable, String> {
        let mut notes = Notes::new();
        let has_executable = site.settings().executable.is_some();
        let candidates = candidates(function);
        let found = (self.chosen(function))
            .or_else(|| self.recorded(server, function, &mut notes))
            .or_else(|| Executable::linked(function))
            .or_else(|| has_executable.then(Executable::default))
            .or_else(|| self.recorded_here(function, &mut notes))
            .or_else(|| {
                let path = candidates.iter().find(|path| is_executable(path))?;
                Some(Executable::staged(path.clone()))
            });
        found.ok_or_else(|| {
            let tried = candidates
                .iter()
                .map(|path| format!(", {}", path.display()));
            let hint = match function.contains('/') {
                true => "",
                false => "; a full name is `module/entry`",
            };
            let why = format!(
                "the site `{}` has no executable for `{function}`. Tried: `grpc_set_program`, \
                 `<FUNCTION_INFO>` and NRF files, this program, the site's `executable`{}{hint}",
                site.name(),
                tried.collect::<String>()
            );
            self.explain(why, function, notes)
        })
    }

    fn chosen(&self, function: &str) -> Option<Executable> {
        let module = function.split_once('/').map_or(function, |(name, _)| name);
        self.programs.get(module).cloned().map(Executable::staged)
    }

    /// Finds the executable that the configuration has for exactly this host.
    fn recorded(
        &mut self,
        server: &Server,
        function: &str,
        notes: &mut Notes,
    ) -> Option<Executable> {
        let matches = |record: &&Record| record.host == server.host && record.function == function;
        let defined = self.config.records.iter().find(matches);
        let defined = defined.map(Executable::of_record);
        let mut infos = self.config.functions.iter();
        let info = infos.find(|it| it.is("hostname", &server.host) && it.is("funcname", function));
        if let Some(info) = info {
            return Some(defined.unwrap_or_default().with_info(info));
        }
        defined.or_else(|| {
            let tag = server.attributes().word("information_source_tag");
            self.search(tag, notes, |records| {
                records.iter().find(matches).map(Executable::of_record)
            })
        })
    }

    /// Finds an executable that is recorded for any host, and whose path exists on this one.
    fn recorded_here(&mut self, function: &str, notes: &mut Notes) -> Option<Executable> {
        let pick = |records: &[Record]| {
            let mut records = records.iter().filter(|it| it.function == function);
            records.find_map(|record| Executable::of_record(record).here())
        };
        let mut infos = (self.config.functions.iter()).filter(|it| it.is("funcname", function));
        (infos.find_map(|info| Executable::default().with_info(info).here()))
            .or_else(|| pick(&self.config.records))
            .or_else(|| self.search(None, notes, pick))
    }

    /// Asks the information sources in order, or only the one with `tag`.
    fn search(
        &mut self,
        tag: Option<String>,
        notes: &mut Notes,
        pick: impl Fn(&[Record]) -> Option<Executable>,
    ) -> Option<Executable> {
        let mut note = |text: String| {
            if !notes.contains(&text) {
                notes.push(text);
            }
        };
        let lacking = |section: &Section, service: &str| {
            format!(
                "{}: this needs {service}, which Ninf does not have; give the function's path in \
                 a `<FUNCTION_INFO>` or an NRF file. {RETIRED_ADVICE}",
                section.place
            )
        };
        let sources = self.config.sources.iter();
        for source in sources.filter(|it| tag.as_ref().is_none_or(|tag| it.is("tag", tag))) {
            if !source.is("type", "NRF") {
                let service = source.word("type").unwrap_or_default();
                note(lacking(
                    source,
                    &format!("the information service {service}"),
                ));
                continue;
            }
            for path in source.texts("source").map(Path::new) {
                let records = match self.files.entry(path.to_owned()) {
                    hash_map::Entry::Occupied(read) => Ok(read.into_mut()),
                    hash_map::Entry::Vacant(slot) => read_nrf(path).map(|all| slot.insert(all)),
                };
                match records.map(|records| pick(records)) {
                    Ok(Some(found)) => return Some(found),
                    Ok(None) => {}
                    Err(fault) => note(fault.message),
                }
            }
        }
        if let Some(server) = self.config.mds_servers.first() {
            note(lacking(server, "MDS"));
        }
        None
    }

    /// Adds to `why` where the function is, or what its name is close to.
    pub(super) fn explain(&self, mut why: String, function: &str, notes: Notes) -> String {
        let own = own_interface();
        let records = (self.config.records.iter()).chain(self.files.values().flatten());
        let infos = self.config.functions.iter();
        let known: Vec<_> = (infos.filter_map(|it| it.word("hostname").zip(it.word("funcname"))))
            .chain(records.map(|record| (record.host.clone(), record.function.clone())))
            .collect();
        why += &match known.iter().find(|(_, name)| name == function) {
            Some((host, _)) => format!("; it is recorded for the host `{host}`"),
            None => suggestion(function, known.iter().map(|(_, name)| name.as_str())),
        };
        if !own.entries.is_empty() {
            why += &format!("\n{}", crate::routine::no_such_entry(own, function));
            // Only then does the advice end by naming `Site::with_program`.
            let module = function.split_once('/').map_or(function, |it| it.0);
            if language() == Language::Rust && own.entries.iter().all(|it| it.module != module) {
                why += ", which in GridRPC is `grpc_set_program`";
            }
        }
        notes.iter().fold(why, |all, note| all + "\n" + note)
    }
}

/// Lists the paths that `ninf build` and `ng_gen` use, here and beside this program.
fn candidates(function: &str) -> Vec<PathBuf> {
    let is_name = |name: &str| !name.is_empty() && !name.contains('/');
    let parts = function.split_once('/');
    let Some((module, entry)) = parts.filter(|(module, entry)| is_name(module) && is_name(entry))
    else {
        return Vec::new();
    };
    let own = std::env::current_exe().ok();
    let beside = own.as_deref().and_then(Path::parent).map(Path::to_owned);
    let mut folders: Vec<_> = std::env::current_dir().into_iter().chain(beside).collect();
    folders.dedup();
    let names = [module.to_owned(), format!("_stub_{entry}")];
    let paths = folders
        .iter()
        .flat_map(|at| names.iter().map(|n| at.join(n)));
    // A client is often named like its module, and would start itself without end.
    paths.filter(|path| Some(path) != own.as_ref()).collect()
}
