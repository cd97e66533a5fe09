//! Brings the shared libraries that a site lacks, or has too old, and runs a program with them.
//!
//! The site's own dynamic loader says what is missing. The libraries go into an entry of the cache,
//! beside a *launcher*: a script that runs the program through a loader, with that entry first on its
//! path. Unlike `LD_LIBRARY_PATH`, this does not reach the programs that a routine starts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use object::elf::{DT_SONAME, FileHeader64};
use object::read::elf::ElfFile;
use object::{LittleEndian, Object, ObjectSymbol, ReadCache};

use super::files::{self, Hashes, Source};
use super::options::Plan;
use super::shell::{Script, StepError};
use super::staging::{self, Stager};
use crate::launched::{ENV_LAUNCHER, is_glibc_loader};

/// glibc's parts use each other's private symbols, so all come if one does. The site's own libraries
/// may need those that the program does not.
const GLIBC: [&str; 13] = [
    "libc.so.6",
    "libm.so.6",
    "libmvec.so.1",
    "libpthread.so.0",
    "libdl.so.2",
    "librt.so.1",
    "libutil.so.1",
    "libresolv.so.2",
    "libanl.so.1",
    "libnsl.so.1",
    "libnss_files.so.2",
    "libnss_dns.so.2",
    "libnss_compat.so.2",
];

/// How the names start of libraries that belong with a site's launcher, network or kernel driver.
const SITES_OWN: [&str; 22] = [
    "libmpi",
    "libopen-rte",
    "libopen-pal",
    "libpmi",
    "libslurm",
    "libfabric",
    "libucp.",
    "libucs.",
    "libuct.",
    "libucm.",
    "libibverbs",
    "librdmacm",
    "libpsm",
    "libcuda.",
    "libnvidia-",
    "libnvcuvid",
    "libamdhip",
    "libhsa-",
    "libhsakmt",
    "libdrm",
    "libze_",
    "libOpenCL",
];

/// What a job adds to the site's libraries.
#[derive(Default)]
pub struct Added {
    /// The shared libraries among the paths of `stage`, and directly in its folders.
    staged: BTreeSet<PathBuf>,
    /// The workers' `LD_LIBRARY_PATH`, if the job sets one.
    search_path: Option<OsString>,
}

impl Added {
    pub fn of(plan: &Plan) -> Result<Self, String> {
        let within = |path: &PathBuf| path.read_dir().into_iter().flatten().flatten();
        let all = plan.stage.iter().flat_map(within).map(|entry| entry.path());
        let is_library = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            (name.ends_with(".so") || name.contains(".so.")) && path.is_file()
        };
        let mut variables = plan.request.environment.iter();
        let search_path = variables.rfind(|(name, _)| name == "LD_LIBRARY_PATH");
        let staged = BTreeSet::from_iter(all.chain(plan.stage.clone()).filter(is_library));
        let mut names = BTreeMap::new();
        for path in &staged {
            if let Some(other) = names.insert(path.file_name(), path) {
                let (other, path) = (other.display(), path.display());
                return Err(format!(
                    "only one of {other} and {path} could be loaded; stage only that"
                ));
            }
        }
        let search_path = search_path.map(|(_, value)| value.clone());
        Ok(Self {
            staged,
            search_path,
        })
    }

    pub fn has_libraries(&self) -> bool {
        !self.staged.is_empty()
    }

    /// A hash of these and of `rest`.
    pub fn key(&self, rest: &str) -> String {
        let versions = Vec::from_iter(self.staged.iter().map(|it| (it, files::version_of(it))));
        files::hash_text(&format!("{rest} {versions:?} {:?}", self.search_path))
    }
}

/// What a program loads on this machine.
pub struct Libraries {
    /// The path of its dynamic loader.
    loader: PathBuf,
    /// Each library's file, by the name that the loader looks for.
    here: BTreeMap<OsString, PathBuf>,
    /// The names of those that the user has staged, which always come.
    staged: BTreeSet<OsString>,
    /// The workers' `LD_LIBRARY_PATH`, if the job sets one.
    search_path: Option<OsString>,
    /// The cache's entry for the launcher.
    entry: String,
}

impl Libraries {
    /// `None` for a program that is not linked with glibc's shared libraries. `setting` stands for
    /// all else that decides what the site lacks.
    pub fn of(program: &Source, added: &Added, setting: &str) -> Option<Self> {
        let loader = program.loader()?;
        is_glibc_loader(&loader.file_name()?.to_string_lossy()).then_some(())?;
        let named = |path: &PathBuf| Some((path.file_name()?.to_owned(), path.clone()));
        let mut here = list_here(&loader, program, &added.staged);
        if let Some(libc) = here.get(OsStr::new(GLIBC[0])).cloned() {
            let parts = GLIBC.map(|name| libc.with_file_name(name));
            let parts = parts.iter().chain([&loader]).filter(|it| it.is_file());
            here.extend(parts.filter_map(named));
        }
        // A program asks for a library by its soname, and `dlopen` may by its file's name.
        let by_soname = |path: &PathBuf| Some((soname(path)?, path.clone()));
        let mut staged = BTreeMap::from_iter(added.staged.iter().filter_map(by_soname));
        staged.extend(added.staged.iter().filter_map(named));
        here.extend(staged.clone());
        let versions = here.values().map(|path| files::version_of(path));
        let identity = format!("{setting} {here:?} {:?}", Vec::from_iter(versions));
        Some(Self {
            loader,
            here,
            staged: staged.into_keys().collect(),
            search_path: added.search_path.clone(),
            entry: files::hash_text(&identity),
        })
    }

    /// Adds a command that succeeds if `$ninf_program` can run as it is, or through a launcher that
    /// is there already. In that case it sets the variable to the launcher.
    pub fn test_for<'a>(&self, script: &'a mut Script) -> &'a mut Script {
        self.set_search_path(script.code("{ "));
        script
            .code("ninf_can_load")
            .word(&self.loader)
            .word(&self.entry);
        script.word(self.staged.is_empty().to_string()).code("; }")
    }

    fn set_search_path(&self, script: &mut Script) {
        script.code("ninf_libraries=");
        match &self.search_path {
            Some(path) => script.quoted(path).code("; "),
            None => script.code("$LD_LIBRARY_PATH; "),
        };
    }

    /// Brings what `program`, a path on the site, needs there, and gives what to run. If something
    /// cannot be brought, the start will fail with the loader's own words.
    pub fn bring(
        &self,
        program: &Path,
        stager: &mut Stager<'_>,
        hashes: &mut Hashes,
    ) -> Result<PathBuf, StepError> {
        let folder = stager.cache.join(&self.entry).join("lib");
        let own_loader = self.loader.file_name().unwrap_or_default();
        let (mut brought, mut new) = (BTreeSet::new(), self.staged.clone());
        let mut loader = self.loader.clone();
        // What an earlier start has left in the folder may be damaged, so it is checked again.
        let mut script = Script::default();
        script.code("ninf_names").word(&folder);
        new.extend(
            stager
                .lines(&script)?
                .into_iter()
                .filter(|it| self.here.contains_key(it)),
        );
        // A library that comes may itself need others, or a newer C library.
        loop {
            let open = |name: &OsString| {
                let source = hashes.open(&self.here[name])?;
                Ok(source.shown_as(Path::new("lib").join(name)))
            };
            let sources = new.iter().map(open).collect::<Result<Vec<_>, String>>()?;
            stager.provide(&Vec::from_iter(&sources))?;
            stager.link(&self.entry, &sources)?;
            brought.append(&mut new);
            if brought.contains(own_loader) {
                loader = folder.join(own_loader);
            }
            let mut script = Script::default();
            self.set_search_path(&mut script);
            script
                .code("ninf_list")
                .word(&loader)
                .word(program)
                .word(&folder);
            let mut lacking = self.lacking(&stager.lines(&script)?);
            if lacking.iter().any(|name| is_sites_own(name)) {
                break;
            }
            if lacking
                .iter()
                .any(|it| it == own_loader || GLIBC.iter().any(|part| it == part))
            {
                lacking.extend(
                    GLIBC
                        .map(OsString::from)
                        .into_iter()
                        .chain([own_loader.into()]),
                );
            }
            lacking.retain(|name| self.here.contains_key(name) && !brought.contains(name));
            if lacking.is_empty() {
                break;
            }
            new = lacking;
        }
        if brought.is_empty() {
            return Ok(program.to_owned());
        }
        let name = program.file_name().unwrap_or_default();
        let launcher = folder.with_file_name("bin").join(name);
        let mut text = Script::default();
        text.code(&format!("#!/bin/sh\nexport {ENV_LAUNCHER}="))
            .quoted(&launcher);
        text.code("\nexec")
            .word(&loader)
            .code(" --library-path")
            .word(&folder);
        text.code(r#""${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}""#);
        text.word(program).code(" \"$@\"\n");
        let mut script = Script::default();
        script
            .code("ninf_write_launcher")
            .word(&self.entry)
            .word(name);
        script.word(OsStr::from_bytes(text.as_bytes()));
        stager.succeed(staging::reported(&mut script), program)?;
        Ok(launcher)
    }

    /// The libraries that a loader's listing finds missing or too old. With no listing, that is glibc.
    fn lacking(&self, listing: &[OsString]) -> BTreeSet<OsString> {
        let lines = Vec::from_iter(listing.iter().map(|line| line.to_string_lossy()));
        if !lines.iter().any(|line| line.contains(" => ")) {
            return BTreeSet::from([GLIBC[0].into()]);
        }
        let name = |line: &str| {
            // The other form is "PROGRAM: PATH: version `NAME' not found (required by FILE)".
            let old = line.split_once(": version `").map(|it| it.0);
            let path = old.or(line.strip_suffix(" => not found"))?;
            Some(OsString::from(path.rsplit(['/', ' ', '\t']).next()?))
        };
        let named = BTreeSet::from_iter(lines.iter().filter_map(|line| name(line)));
        // A library without versions shows its age only in lines such as "undefined symbol: NAME\t(FILE)".
        let symbols = lines
            .iter()
            .filter_map(|it| it.strip_prefix("undefined symbol: "));
        let symbols = BTreeSet::from_iter(symbols.filter_map(|it| it.split([',', '\t']).next()));
        if !named.is_empty() || symbols.is_empty() {
            return named;
        }
        let owners = self
            .here
            .iter()
            .filter(|(_, path)| defines(path, &symbols) == Some(true));
        owners.map(|(name, _)| name.clone()).collect()
    }
}

type Elf<'a> = ElfFile<'a, FileHeader64<LittleEndian>, &'a ReadCache<File>>;

fn soname(library: &Path) -> Option<OsString> {
    let cache = ReadCache::new(File::open(library).ok()?);
    let table = Elf::parse(&cache).ok()?.elf_dynamic_table().ok()?;
    let entry = table.iter().find(|it| it.tag == DT_SONAME)?;
    let name = table.string(entry).ok().filter(|it| !it.contains(&b'/'))?;
    Some(OsStr::from_bytes(name).to_owned())
}

/// Whether a library defines any of these symbols.
fn defines(library: &Path, symbols: &BTreeSet<&str>) -> Option<bool> {
    let cache = ReadCache::new(File::open(library).ok()?);
    let elf = Elf::parse(&cache).ok()?;
    let mut defined = elf.dynamic_symbols().filter(|it| !it.is_undefined());
    Some(defined.any(|it| it.name().is_ok_and(|name| symbols.contains(name))))
}

fn is_sites_own(name: &OsStr) -> bool {
    (SITES_OWN.iter()).any(|start| name.as_bytes().starts_with(start.as_bytes()))
}

/// Asks this machine's loader. It knows nothing of a program for another processor.
fn list_here(
    loader: &Path,
    program: &Source,
    staged: &BTreeSet<PathBuf>,
) -> BTreeMap<OsString, PathBuf> {
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = staged
        .iter()
        .filter_map(|it| it.parent().map(Path::to_owned));
    let folders = folders.chain(std::env::split_paths(&inherited));
    let folders = std::env::join_paths(folders.filter(|it| it != Path::new("")));
    let listing = Command::new(loader)
        .arg(program.runnable_path())
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .env("LD_LIBRARY_PATH", folders.unwrap_or(inherited))
        .stdin(Stdio::null())
        .output();
    let listing = listing.map(|it| it.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    // A line is `NAME => PATH (ADDRESS)`.
    let found = listing.lines().filter_map(|line| {
        let (name, place) = line.trim().split_once(" => ")?;
        let (path, _) = place.rsplit_once(" (0x")?;
        (!name.contains('/')).then(|| (name.into(), path.into()))
    });
    found.collect()
}
