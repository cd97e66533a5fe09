//! Notes where the tools look for headers and libraries, so that a new file there starts a rebuild.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Compilation, Link, Tool};
use crate::preprocess;

/// The variables by which the shell, the compilers and the linker search.
const SEARCH_PATHS: [&str; 8] = [
    "PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
];

/// The values of an option such as `-I`, whether or not a space follows it.
pub(crate) fn values_of<'w>(
    option: &str,
    words: impl IntoIterator<Item = &'w OsString>,
) -> Vec<&'w OsStr> {
    let (mut values, mut words) = (Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        match word.as_bytes().strip_prefix(option.as_bytes()) {
            Some([]) => values.extend(words.next().map(OsString::as_os_str)),
            Some(value) => values.push(OsStr::from_bytes(value)),
            None => {}
        }
    }
    values
}

/// The file that a line such as `#include "name"` or `INCLUDE 'name'` names.
pub(crate) fn included(line: &str) -> Option<&str> {
    let mut parts = line.split(['\'', '"', '<', '>']);
    let head = parts.next()?.trim_matches([' ', '\t', '#']);
    parts
        .next()
        .filter(|_| head.eq_ignore_ascii_case("include"))
}

impl Compilation<'_> {
    /// Notes a path whose content, or whose absence, the build depends on.
    pub(super) fn note(&mut self, path: &Path) {
        let path: PathBuf = self.home.join(path).components().collect();
        // What we generate is newer than the build's start, and would make every build stale.
        if !path.starts_with(self.out) && !path.is_dir() {
            self.result.inputs.insert(path);
        }
    }

    /// The first of the candidates that exists. Those before it would hide it, so all are noted.
    pub(super) fn find(
        &mut self,
        candidates: impl IntoIterator<Item = PathBuf>,
    ) -> Option<PathBuf> {
        let mut candidates = candidates
            .into_iter()
            .map(|path| self.home.join(path))
            .collect::<Vec<_>>()
            .into_iter();
        candidates.find(|path| {
            self.note(path);
            path.is_file()
        })
    }

    /// The file that a command's name stands for.
    pub(super) fn note_program(&mut self, program: &OsStr) {
        self.result
            .variables
            .extend(SEARCH_PATHS.map(str::to_owned));
        let path = env::var_os("PATH").filter(|_| !program.as_bytes().contains(&b'/'));
        self.find(env::split_paths(&path.unwrap_or_default()).map(|folder| folder.join(program)));
    }

    /// Notes the files that `tool` has read, and each place where a new header would hide one of them.
    pub(super) fn note_headers(&mut self, tool: &Tool, files: Vec<PathBuf>) {
        let key = [&tool.command[..], &tool.flags, &self.include].concat();
        if !self.header_folders.contains_key(&key) {
            self.header_folders.insert(
                key.clone(),
                (self.ask_header_folders(tool), Default::default()),
            );
        }
        let Some((folders, seen)) = self.header_folders.get_mut(&key) else {
            return;
        };
        let files: Vec<_> = files
            .into_iter()
            .filter(|file| seen.insert(file.clone()))
            .collect();
        let folders = folders.clone();
        for file in files {
            self.note(&file);
            let within = folders
                .iter()
                .enumerate()
                .filter_map(|(at, folder)| Some((at, file.strip_prefix(folder).ok()?)));
            if let Some((at, name)) = within.min_by_key(|(_, name)| name.components().count()) {
                folders[..at]
                    .iter()
                    .for_each(|earlier| self.note(&earlier.join(name)));
            }
            // A name in quotes is looked for beside the file that has it, before any folder.
            if !file.starts_with("/usr") {
                let text = preprocess::read(&file).unwrap_or_default();
                for name in String::from_utf8_lossy(&text)
                    .lines()
                    .filter(|it| it.contains('"'))
                    .filter_map(included)
                {
                    self.note(&file.with_file_name("").join(name));
                }
            }
        }
    }

    /// The folders in the order of the search. Those that do not exist yet come first.
    fn ask_header_folders(&self, tool: &Tool) -> Vec<PathBuf> {
        let mut command = self.start(tool);
        let language = if tool.is_cpp { "-xc++" } else { "-xc" };
        command
            .args(&self.include)
            .args(["-E", "-v", language, "/dev/null"])
            .env("LC_ALL", "C");
        let printed = command
            .output()
            .map(|output| output.stderr)
            .unwrap_or_default();
        let (mut folders, mut is_list) = (Vec::new(), false);
        for line in printed
            .split(|&byte| byte == b'\n')
            .take_while(|line| *line != b"End of search list.")
        {
            is_list |= line.ends_with(b"search starts here:");
            let absent = line
                .strip_prefix(b"ignoring nonexistent directory \"")
                .and_then(|it| it.strip_suffix(b"\""));
            let folder = absent.or(line.strip_prefix(b" ").filter(|_| is_list));
            folders.extend(folder.map(|it| self.home.join(OsStr::from_bytes(it))));
        }
        folders
    }

    /// Notes the libraries that the final link takes, through our flags or the user's.
    pub(super) fn note_libraries(&mut self) {
        let ours = self.result.links.iter().map(Link::to_flag);
        let words = self.tools.link_flags.iter().cloned().chain(ours);
        let split = |word: OsString| match word.as_bytes().strip_prefix(b"-Wl,") {
            Some(list) => (list
                .split(|&byte| byte == b',')
                .map(|it| OsStr::from_bytes(it).to_owned()))
            .collect(),
            None => vec![word],
        };
        let words: Vec<OsString> = words.flat_map(split).collect();
        let mut folders: Vec<_> = values_of("-L", &words)
            .into_iter()
            .map(PathBuf::from)
            .collect();
        let names = values_of("-l", &words);
        if !names.is_empty() {
            let output = self
                .start(&self.tools.c)
                .arg("-print-search-dirs")
                .env("LC_ALL", "C")
                .output();
            let printed = output.map(|output| output.stdout).unwrap_or_default();
            let list = printed
                .split(|&byte| byte == b'\n')
                .find_map(|line| line.strip_prefix(b"libraries: ="));
            folders.extend(env::split_paths(OsStr::from_bytes(
                list.unwrap_or_default(),
            )));
            folders.push("/usr/local/lib".into());
        }
        for name in names {
            let name = name.to_string_lossy();
            // The archive counts even beside a shared library, since `-Bstatic` would choose it.
            for extension in ["so", "a"] {
                let file = name
                    .strip_prefix(':')
                    .map_or(format!("lib{name}.{extension}"), str::to_owned);
                self.find(folders.iter().map(|folder| folder.join(&file)));
            }
        }
        for word in words
            .iter()
            .filter(|word| self.home.join(word).is_file())
            .collect::<Vec<_>>()
        {
            self.note(Path::new(word));
        }
    }
}
