//! From a job's executable on this machine to a path that runs on the site.

use std::path::{Path, PathBuf};

use super::bootstrap::Facts;
use super::files::{Hashes, Source};
use super::libraries::{Added, Libraries};
use super::options::{Destination, Plan};
use super::shell::{Script, StepError};
use super::site_build::Recipe;
use super::staging::{self, Stager};

pub enum Program {
    Staged(Box<Staged>),
    Built(Box<Built>),
}

/// An executable that is copied, with whatever libraries the site lacks.
pub struct Staged {
    pub source: Source,
    added: Added,
    /// Jobs with the same key run the same path on the site.
    pub key: String,
}

/// An executable that the site compiles.
pub struct Built {
    recipe: Recipe,
    added: Added,
    key: String,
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
        let added = Added::of(plan)?;
        if plan.builds_on_site
            && build.is_none()
            && let Some(recipe) = Recipe::of(executable, &facts.machine, &setting, hashes)?
        {
            let key = added.key(&recipe.entry);
            return Ok(Self::Built(Built { recipe, added, key }.into()));
        }
        let source = hashes.open(build.map_or(executable, |(_, path)| path))?;
        Ok(Self::Staged(Staged::new(source, added, &setting).into()))
    }

    /// This invoke server's own.
    pub fn own(destination: &Destination, hashes: &mut Hashes) -> Result<Self, String> {
        Self::at(&crate::own_program(), destination, hashes)
    }

    /// One that is copied, whatever the job's own settings are.
    pub fn at(path: &Path, destination: &Destination, hashes: &mut Hashes) -> Result<Self, String> {
        let source = hashes.open(path)?;
        let staged = Staged::new(source, Added::default(), &setting(destination));
        Ok(Self::Staged(staged.into()))
    }

    pub fn key(&self) -> &str {
        match self {
            Self::Staged(staged) => &staged.key,
            Self::Built(built) => &built.key,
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
            Self::Built(built) => built.prepare(stager, hashes),
        }
    }

    /// The cache's entries that the program needs, if it runs as `path`.
    pub fn entries(&self, path: &Path, cache: &Path) -> Vec<String> {
        let own = path
            .strip_prefix(cache)
            .ok()
            .and_then(|it| it.iter().next());
        let first = match self {
            Self::Staged(staged) => &staged.source.hash,
            Self::Built(built) => &built.recipe.entry,
        };
        let own = own.map(|it| it.to_string_lossy().into());
        own.into_iter().chain([first.clone()]).collect()
    }
}

impl Built {
    fn prepare(&self, stager: &mut Stager<'_>, hashes: &mut Hashes) -> Result<PathBuf, StepError> {
        let path = self.recipe.build(stager, hashes)?;
        // The command has the same loader as what it builds.
        let (like, setting) = (&self.recipe.command.source, path.to_string_lossy());
        let libraries = self
            .added
            .has_libraries()
            .then(|| Libraries::of(like, &self.added, &setting));
        match libraries.flatten() {
            Some(libraries) => libraries.bring(&path, stager, hashes),
            None => Ok(path),
        }
    }
}

/// Hosts may share a cache and have different libraries, and setup lines change what a host has.
fn setting(destination: &Destination) -> String {
    format!("{} {:?}", destination.host, destination.setup)
}

impl Staged {
    pub fn new(source: Source, added: Added, setting: &str) -> Self {
        let key = added.key(&format!("{} {:?} {setting}", source.hash, source.name));
        Self { source, added, key }
    }

    fn libraries(&self) -> Option<Libraries> {
        Libraries::of(&self.source, &self.added, &self.key)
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
