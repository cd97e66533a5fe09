//! Fortran sources: each is compiled after those that define the modules which it uses.
//!
//! Every compilation writes its module files to a new folder. So none outlives its source, and
//! two entries may each have a module of one name.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::fortran_compiler::Family;
use super::objects::{Id, Origin, file_name};
use super::search::{included, values_of};
use super::{Compilation, Failure, Tool};
use crate::declarations::fortran::Declarations;
use crate::diagnostics::Span;
use crate::preprocess;

/// The modules that a source defines and uses, in lower case. A submodule is `module:name`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Modules {
    defined: Vec<String>,
    used: Vec<String>,
}

/// One compilation of a source.
pub(super) struct Built {
    source: PathBuf,
    /// The compilations whose modules it uses, which may differ between entries.
    needs: Vec<usize>,
    tool: Tool,
    object: Id,
    /// `None` until a call needs them.
    declarations: Option<Declarations>,
}

impl Modules {
    fn read(&mut self, text: &str) {
        let lines = text
            .lines()
            .map(|line| line.split('!').next().unwrap_or("").trim());
        let mut joined = String::new();
        for line in lines.filter(|line| !line.is_empty()) {
            joined += line.trim_matches('&');
            joined.push(if line.ends_with('&') { ' ' } else { ';' });
        }
        for statement in joined.to_ascii_lowercase().split(';') {
            let words = statement.split([' ', '\t', ',', ':', '(', ')']);
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            match words[..] {
                ["module", name] => self.defined.push(name.to_owned()),
                ["use", "intrinsic", ..] => {}
                ["use", "non_intrinsic", name, ..] | ["use", name, ..] => {
                    self.used.push(name.to_owned());
                }
                ["submodule", module, ref parent @ .., name] => {
                    self.defined.push(format!("{module}:{name}"));
                    self.used.push(module.to_owned());
                    self.used
                        .extend(parent.iter().map(|parent| format!("{module}:{parent}")));
                }
                _ => {}
            }
        }
    }
}

impl Compilation<'_> {
    /// Returns the object of `source`, and those of the modules that it uses. A module comes from the
    /// first of `providers` that defines it.
    pub(super) fn build_fortran(
        &mut self,
        source: &Path,
        providers: &[PathBuf],
        span: Span,
    ) -> Result<Vec<Id>, Failure> {
        let number = self.build_in_order(source, providers, span, &mut Vec::new())?;
        let (mut waiting, mut numbers) = (vec![number], BTreeSet::new());
        while let Some(number) = waiting.pop() {
            if numbers.insert(number) {
                waiting.extend(&self.fortran[number].needs);
            }
        }
        Ok(numbers
            .into_iter()
            .rev()
            .map(|it| self.fortran[it].object)
            .collect())
    }

    /// The folders of the module files that the compilations in `needs` wrote, and then all others.
    pub(super) fn module_folders(&self, needs: &[usize]) -> Vec<PathBuf> {
        // The rest serve a `USE` that we did not recognise, as long as its module is listed earlier.
        let rest = (0..self.fortran.len())
            .rev()
            .filter(|at| !needs.contains(at));
        (needs
            .iter()
            .copied()
            .chain(rest)
            .map(|at| self.fortran_folder(at)))
        .collect()
    }

    /// Whether it is worth asking the compiler if this compilation has a procedure `name`.
    pub(super) fn may_declare(&self, number: usize, name: &str) -> bool {
        let Built { source, object, .. } = &self.fortran[number];
        let text = || {
            preprocess::read(source)
                .unwrap_or_default()
                .to_ascii_lowercase()
        };
        self.objects.all[*object]
            .symbols
            .keys()
            .any(|symbol| symbol.contains(name))
            || text()
                .windows(name.len())
                .any(|word| word == name.as_bytes())
    }

    pub(super) fn declarations(&mut self, number: usize) -> Result<&Declarations, Failure> {
        if self.fortran[number].declarations.is_none() {
            let Built {
                source,
                needs,
                tool,
                object,
                ..
            } = &self.fortran[number];
            let (source, needs, mut tool) = (source.clone(), needs.clone(), tool.clone());
            let mut object = self.objects.all[*object].path.clone();
            if matches!(self.family, Some(Family::Intel | Family::Nvidia)) {
                // gfortran cannot read their module files, so it makes its own.
                needs
                    .iter()
                    .try_for_each(|&need| self.declarations(need).map(drop))?;
                let own = |folder: PathBuf| folder.join("gfortran");
                let (folder, search) = (
                    own(self.fortran_folder(number)),
                    self.module_folders(&needs),
                );
                fs::create_dir_all(&folder)?;
                tool =
                    self.reader_for(&tool, &Vec::from_iter(search.into_iter().map(own)), &folder);
                object = folder.join("required.o");
                let mut command = self.start(&tool);
                self.output(command.arg("-c").arg(&source).arg("-o").arg(&object), None).map_err(|failure| {
                    failure.help("gfortran reads the declarations for this compiler; install it, or write `Check \"no\"`")
                })?;
            }
            self.fortran[number].declarations =
                Some(self.read_declarations(&tool, &source, &object)?);
        }
        Ok(self.fortran[number].declarations.get_or_insert_default())
    }

    fn fortran_folder(&self, number: usize) -> PathBuf {
        self.out.join(FOLDER).join(number.to_string())
    }

    fn build_in_order(
        &mut self,
        source: &Path,
        providers: &[PathBuf],
        span: Span,
        waiting: &mut Vec<PathBuf>,
    ) -> Result<usize, Failure> {
        let key = (source.to_owned(), providers.to_vec());
        if let Some(&number) = self.ordered.get(&key) {
            return Ok(number);
        }
        let modules = self.modules(source);
        let mut needs = Vec::new();
        waiting.push(source.to_owned());
        for name in modules
            .used
            .iter()
            .filter(|name| !modules.defined.contains(name))
        {
            let provider = providers
                .iter()
                .find(|other| self.modules(other).defined.contains(name));
            // A cycle is the compiler's to report.
            let number = provider
                .filter(|provider| !waiting.contains(provider))
                .map(|provider| self.build_in_order(provider, providers, span, waiting))
                .transpose()?;
            self.note_module_file(source, name, number, span)?;
            needs.extend(number);
        }
        waiting.pop();

        let is_same = |built: &Built| built.source == source && built.needs == needs;
        let number = match self.fortran.iter().position(is_same) {
            Some(number) => number,
            None => self.compile_fortran(source, needs, span)?,
        };
        self.ordered.insert(key, number);
        Ok(number)
    }

    fn compile_fortran(
        &mut self,
        source: &Path,
        needs: Vec<usize>,
        span: Span,
    ) -> Result<usize, Failure> {
        let number = self.fortran.len();
        let folder = self.fortran_folder(number);
        fs::create_dir_all(&folder)?;
        self.link_fortran_runtime();
        let tool = self.fortran_tool(&self.module_folders(&needs), &folder);
        let (mut command, object) = (self.start(&tool), folder.join("required.o"));
        // The name goes into the code's error messages, and must not depend on where the project is.
        let home = self.home.canonicalize()?;
        let name = (source.strip_prefix(home)).map_or(source.into(), |it| Path::new(".").join(it));
        command.arg("-c").arg(name).arg("-o").arg(&object);
        self.run(&mut command, Some(span)).map_err(|failure| {
            match failure.output.contains(".mod") {
                true => failure.help("add the file that defines the module to `Required`"),
                false => failure,
            }
        })?;
        let object = self
            .objects
            .add(object, file_name(source), Origin::Fortran(number))?;
        self.fortran.push(Built {
            source: source.to_owned(),
            needs,
            tool,
            object,
            declarations: None,
        });
        Ok(number)
    }

    /// Notes a module file of the user's own as an input. `built` has our version of the module.
    pub(super) fn note_module_file(
        &mut self,
        source: &Path,
        name: &str,
        built: Option<usize>,
        span: Span,
    ) -> Result<(), Failure> {
        let name = format!("{name}.mod");
        // The compiler looks in its own folder and the source's before any that we can name.
        let folders = self
            .search_path(source)
            .into_iter()
            .take(built.map_or(usize::MAX, |_| 2));
        let found = self.find(folders.map(|folder| folder.join(&name)));
        match found.zip(built) {
            Some((file, number))
                if fs::read(self.fortran_folder(number).join(&name)).ok()
                    != fs::read(&file).ok() =>
            {
                let message = format!(
                    "{} hides the module that is built from its source, and differs from it",
                    file.display()
                );
                Err(Failure::new(span, message)
                    .help("delete it, since the routines would use its old values"))
            }
            _ => Ok(()),
        }
    }

    fn search_path(&self, source: &Path) -> Vec<PathBuf> {
        let named = values_of("-I", self.tools.fortran.flags.iter().chain(&self.include));
        let mut folders = vec![
            source.parent().unwrap_or(&self.home).to_owned(),
            self.home.clone(),
        ];
        folders.extend(named.into_iter().map(|folder| self.home.join(folder)));
        folders
    }

    /// Reads a source, following its `INCLUDE` lines, and notes each file as an input. gfortran
    /// lists them only with its preprocessor on, which would change how it reads the file.
    pub(super) fn modules(&mut self, source: &Path) -> Modules {
        if let Some(modules) = self.modules.get(source) {
            return modules.clone();
        }
        let (folders, mut modules) = (self.search_path(source), Modules::default());
        let (mut unread, mut seen) = (vec![source.to_owned()], BTreeSet::new());
        while let Some(file) = unread.pop() {
            if !seen.insert(file.clone()) {
                continue;
            }
            let bytes = preprocess::read(&file).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            modules.read(&text);
            for name in text.lines().filter_map(included) {
                // Compilers differ in the order of their search, so every place counts.
                let mut candidates = vec![file.with_file_name("").join(name)];
                candidates.extend(folders.iter().map(|folder| folder.join(name)));
                candidates.iter().for_each(|candidate| self.note(candidate));
                unread.extend(candidates.into_iter().find(|found| found.is_file()));
            }
        }
        self.modules.insert(source.to_owned(), modules.clone());
        modules
    }
}

/// Where, in the build's folder, all that is compiled from Fortran goes.
pub(super) const FOLDER: &str = "fortran";

/// Removes what an earlier build in `out` compiled.
pub(super) fn clean(out: &Path) -> std::io::Result<()> {
    match out.join(FOLDER) {
        folder if folder.exists() => fs::remove_dir_all(folder),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::Modules;

    #[test]
    fn module_statements_are_found_in_any_spelling() {
        let mut modules = Modules::default();
        modules.read(
            "MODULE A ! use no\n use b, only: x; Use :: c\n use, intrinsic :: iso_c_binding
             use, non_intrinsic :: &\n ! why\n & d\n module procedure p\nC use no\nend module a
             submodule (e:f) g",
        );
        assert_eq!(modules.defined, ["a", "e:g"]);
        assert_eq!(modules.used, ["b", "c", "d", "e", "e:f"]);
    }
}
