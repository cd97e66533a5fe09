//! From a job's executable on this machine to a path that runs on the site.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::bootstrap::Facts;
use super::files::{self, Hashes, Source};
use super::libraries::{self, Libraries};
use super::options::{Destination, Plan};
use super::shell::{Script, StepError};
use super::site_build::Recipe;
use super::staging::{self, Stager};

pub enum Program {
    Staged(Box<Staged>),
    Built(Box<Recipe>),
}

/// An executable that is copied, with whatever libraries the site lacks.
pub struct Staged {
    pub source: Source,
    staged_libraries: Vec<PathBuf>,
    search_path: Option<OsString>,
    /// Jobs with the same key run the same path on the site.
    pub key: String,
}

impl Program {
    /// Whether the choice depends on the site's processor.
    pub fn needs_facts(plan: &Plan) -> bool {
        plan.builds_on_site || !plan.builds.is_empty()
    }

    pub fn of(
        plan: &Plan,
        destination: &Destination,
        facts: &Facts,
        hashes: &mut Hashes,
    ) -> Result<Self, String> {
        let build = plan.builds.iter().rfind(|(name, _)| *name == facts.machine);
        let (executable, setting) = (&plan.request.executable, setting(destination));
        if plan.builds_on_site
            && build.is_none()
            && let Some(recipe) = Recipe::of(executable, &facts.machine, &setting, hashes)?
        {
            return Ok(Self::Built(recipe.into()));
        }
        let source = hashes.open(build.map_or(executable, |(_, path)| path))?;
        let mut variables = plan.request.environment.iter();
        let search_path = variables.rfind(|(name, _)| name == "LD_LIBRARY_PATH");
        let (staged, search_path) = (libraries::among(&plan.stage), search_path.map(|it| &*it.1));
        Ok(Self::Staged(
            Staged::new(source, staged, search_path, &setting).into(),
        ))
    }

    /// This invoke server's own.
    pub fn own(destination: &Destination, hashes: &mut Hashes) -> Result<Self, String> {
        let source = hashes.open(&crate::own_program())?;
        let staged = Staged::new(source, Vec::new(), None, &setting(destination));
        Ok(Self::Staged(staged.into()))
    }

    pub fn key(&self) -> &str {
        match self {
            Self::Staged(staged) => &staged.key,
            Self::Built(recipe) => &recipe.entry,
        }
    }

    /// Refuses a program for another system or processor.
    pub fn check_runs_on(&self, facts: &Facts) -> Result<(), String> {
        match self {
            Self::Staged(it) => it.source.check_runs_on(&facts.system, &facts.machine),
            Self::Built(_) => Ok(()),
        }
    }

    /// Copies or builds what the site lacks, and gives the path to run.
    pub fn prepare(
        &self,
        stager: &mut Stager<'_>,
        hashes: &mut Hashes,
    ) -> Result<PathBuf, StepError> {
        match self {
            Self::Staged(staged) => staged.prepare(stager, hashes),
            Self::Built(recipe) => recipe.build(stager, hashes),
        }
    }

    /// The cache's entries that the program needs, if it runs as `path`.
    pub fn entries(&self, path: &Path, cache: &Path) -> Vec<String> {
        let own = path
            .strip_prefix(cache)
            .ok()
            .and_then(|it| it.iter().next());
        let copy = match self {
            Self::Staged(staged) => Some(staged.source.hash.clone()),
            Self::Built(_) => None,
        };
        copy.into_iter()
            .chain(own.map(|it| it.to_string_lossy().into()))
            .collect()
    }
}

/// Hosts may share a cache and have different libraries, and setup lines change what a host has.
fn setting(destination: &Destination) -> String {
    format!("{} {:?}", destination.host, destination.setup)
}

impl Staged {
    pub fn new(
        source: Source,
        staged_libraries: Vec<PathBuf>,
        search_path: Option<&OsStr>,
        setting: &str,
    ) -> Self {
        let versions = Vec::from_iter(staged_libraries.iter().map(|it| files::version_of(it)));
        let identity = (&source.hash, &source.name, versions, search_path, setting);
        Self {
            key: files::hash_text(&format!("{identity:?}")),
            search_path: search_path.map(OsStr::to_owned),
            source,
            staged_libraries,
        }
    }

    fn libraries(&self) -> Option<Libraries> {
        let search_path = self.search_path.as_deref();
        Libraries::of(&self.source, &self.staged_libraries, search_path, &self.key)
    }

    /// Adds a command that succeeds, with the path to run in `$ninf_program`, if all is there.
    pub fn test_for<'a>(&self, script: &'a mut Script) -> &'a mut Script {
        staging::test_for(script, &self.source).code(" && ninf_program=\"$ninf_cache\"/");
        script.quoted(self.source.place());
        match self.libraries() {
            Some(libraries) => libraries.test_for(script.code(" && ")),
            None => script,
        }
    }

    pub fn prepare(
        &self,
        stager: &mut Stager<'_>,
        hashes: &mut Hashes,
    ) -> Result<PathBuf, StepError> {
        let mut test = Script::default();
        if let Some(path) = stager.find_program(self.test_for(&mut test), self.source.size)? {
            return Ok(path);
        }
        stager.provide(&[&self.source])?;
        if let Some(path) = stager.find_program(&test, self.source.size)? {
            return Ok(path);
        }
        let path = stager.cache.join(self.source.place());
        match self.libraries() {
            Some(libraries) => libraries.bring(&path, stager, hashes),
            None => Ok(path),
        }
    }
}
