//! `Library` and `Linker`: what goes into each entry, and what is left for the final link.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::objects::Input;
use super::search::values_of;
use super::{Compilation, Failure, Tool};
use crate::diagnostics::Span;
use crate::program::Program;

/// One thing that the final link needs.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Link {
    /// `-L`
    Folder(PathBuf),
    /// `-l`
    Library(String),
    /// A shared library by its whole file name, in one of the folders.
    File(String),
    /// Any other argument for the linker's driver.
    Flag(String),
}

impl Link {
    pub(super) fn library(name: &str) -> Self {
        Self::Library(name.to_owned())
    }

    /// As an argument of the linker's driver.
    pub fn to_flag(&self) -> OsString {
        match self {
            Self::Folder(folder) => OsString::from_iter(["-L".as_ref(), folder.as_os_str()]),
            Self::Library(name) => format!("-l{name}").into(),
            Self::File(name) => format!("-l:{name}").into(),
            Self::Flag(flag) => flag.into(),
        }
    }
}

pub(super) fn is_cpp_driver(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    name.contains("++") || name.ends_with("cxx")
}

impl Compilation<'_> {
    /// Returns the user's own archives and objects. They are linked with the entries, since they
    /// may refer to their globals and callbacks.
    pub(super) fn libraries(&mut self, program: &Program) -> Result<Vec<Input>, Failure> {
        let mut words = Vec::new();
        if let Some(linker) = &program.linker
            && let Some(command) = self.command(linker)?
        {
            self.link_runtime_of(&command[0]);
            words.extend(command.into_iter().skip(1).map(|word| (word, linker.span)));
        }
        for text in &program.libraries {
            words.extend(self.words(text)?.into_iter().map(|word| (word, text.span)));
        }
        let mut joined: Vec<(String, Span)> = Vec::new();
        for (word, span) in words {
            match joined.last_mut() {
                Some((flag, _)) if flag == "-L" || flag == "-l" => flag.push_str(&word),
                _ => joined.push((word, span)),
            }
        }

        let folders = joined
            .iter()
            .filter_map(|(word, _)| word.strip_prefix("-L"));
        let folders: Vec<_> = folders.map(|folder| self.home.join(folder)).collect();
        folders
            .iter()
            .for_each(|folder| self.link(Link::Folder(folder.clone())));
        let mut private = Vec::new();
        for (word, span) in joined {
            if let Some(name) = word.strip_prefix("-l") {
                let files = folders.iter().flat_map(|folder| {
                    ["so", "a"].map(|ext| folder.join(format!("lib{name}.{ext}")))
                });
                match (self.find(files), name.strip_prefix(':')) {
                    (Some(file), _) => private.extend(self.prebuilt(file, span)?),
                    (None, Some(file)) => self.link(Link::File(file.to_owned())),
                    (None, None) => self.link(Link::library(name)),
                }
            } else if word == "-fopenmp" {
                self.link(Link::library("gomp"));
            } else if !word.starts_with('-')
                && self.result.links.last() != Some(&Link::Flag("-Xlinker".to_owned()))
            {
                let file = self.home.join(&word);
                if !file.is_file() {
                    return Err(Failure::new(span, format!("there is no file `{}`", file.display()))
                        .help("paths start at the IDL file's folder; name an installed library like `-lm`"));
                }
                private.extend(self.prebuilt(file, span)?);
            } else if !word.starts_with("-L") {
                self.result.links.push(Link::Flag(word));
            }
        }
        let is_users = |link: &Link| match link {
            Link::Library(name) => {
                !["m", "pthread", "gfortran", "stdc++", "gomp"].contains(&&**name)
            }
            Link::File(_) | Link::Flag(_) => true,
            Link::Folder(_) => false,
        };
        self.has_libraries = self.result.links.iter().any(is_users);
        Ok(private)
    }

    /// An object or archive, to be linked with the entries. Any other library waits for the final link.
    pub(super) fn prebuilt(&mut self, file: PathBuf, span: Span) -> Result<Option<Input>, Failure> {
        self.note(&file);
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if !name.ends_with(".so") && !name.contains(".so.") {
            let input = self
                .objects
                .add_prebuilt(&file)
                .map_err(|error| Failure::new(span, error.to_string()))?;
            if input.is_some() {
                return Ok(input);
            }
        }
        self.link(Link::Folder(
            file.parent().unwrap_or(Path::new("/")).to_owned(),
        ));
        self.link(Link::File(name.into_owned()));
        self.has_libraries = true;
        Ok(None)
    }

    /// The final link is not ours to run, so add the library that this driver would have.
    pub(super) fn link_runtime_of(&mut self, driver: &str) {
        let name = driver.rsplit('/').next().unwrap_or(driver);
        if is_cpp_driver(name) {
            self.link(Link::library("stdc++"));
        } else if [
            "fortran", "flang", "ifx", "ifort", "f77", "g77", "f90", "f95",
        ]
        .iter()
        .any(|mark| name.contains(mark))
        {
            self.link_fortran_runtime();
        }
    }

    /// Adds the run-time libraries that a compiler's driver would link, which it prints when given
    /// the option `dry_run`. Tells whether any of them is installed.
    pub(super) fn link_libraries_of(&mut self, driver: &Tool, dry_run: &str) -> bool {
        let object = self.out.join("program.o");
        let mut command = self.start(driver);
        let output =
            std::fs::write(&object, []).and_then(|()| command.arg(dry_run).arg(object).output());
        let printed = output
            .map(|output| super::printed(&output))
            .unwrap_or_default();
        let words = printed
            .lines()
            .filter_map(|line| shlex::split(line.trim_start_matches("#$").trim_end_matches('\\')));
        let words: Vec<_> = words.flatten().map(OsString::from).collect();
        let folders = values_of("-L", &words);
        let mut is_any_found = false;
        for name in values_of("-l", &words)
            .into_iter()
            .filter_map(|name| name.to_str())
        {
            let has_it = |folder: &&Path| {
                ["so", "a"]
                    .iter()
                    .any(|ext| folder.join(format!("lib{name}.{ext}")).is_file())
            };
            // Every program has these, and must take them from the C compiler's own folders.
            if [
                "c", "m", "dl", "rt", "pthread", "gcc", "gcc_s", "gcc_eh", "stdc++",
            ]
            .contains(&name)
            {
                continue;
            } else if let Some(folder) = folders.iter().map(Path::new).find(has_it) {
                self.link(Link::Folder(
                    folder.canonicalize().unwrap_or(folder.to_owned()),
                ));
                self.link(Link::library(name));
                is_any_found = true;
            }
        }
        is_any_found
    }

    pub(super) fn link(&mut self, link: Link) {
        if !self.result.links.contains(&link) {
            self.result.links.push(link);
        }
    }
}
