//! The files that a site needs to build a module itself. They are found without compiling anything.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::toolchain;
use crate::toolchain::origin::{self, Origin};
use crate::{Dialect, preprocess};

/// Headers below these folders belong to installed libraries, of which a site has its own.
const INSTALLED: [&str; 2] = ["/usr", "/opt"];

/// An IDL file with its sources and headers.
pub struct Sources {
    /// The module's name, which is that of its executable.
    pub module: String,
    /// The deepest folder that has all the files.
    pub root: PathBuf,
    /// The files' paths from there.
    pub files: Vec<PathBuf>,
    /// What `ninf build` takes, when it runs in a copy of that folder.
    pub arguments: Vec<OsString>,
}

/// The sources of `program`, which is an IDL file or an executable that was built from one.
/// `None` for any other executable.
pub fn sources(program: &Path) -> Result<Option<Sources>, String> {
    let mut origins = match program.extension() == Some("idl".as_ref()) {
        true => vec![Origin::of(program)],
        false => origin::read(program)?,
    };
    if origins.len() > 1 {
        let files = Vec::from_iter(origins.iter().map(|it| it.file.display().to_string()));
        return Err(format!(
            "a site builds one IDL file, and the program has several: {}; name one with \
             `Site::with_program`",
            files.join(", ")
        ));
    }
    origins.pop().map(of_origin).transpose()
}

fn of_origin(
    Origin {
        file,
        mut options,
        flags: variables,
    }: Origin,
) -> Result<Sources, String> {
    let file = plain(&file);
    let analysis = options.client_only(true).analyze_alone(&file);
    let Some(program) = &analysis.program else {
        let report = crate::Report::new(&analysis.source, &analysis.diagnostics, None);
        return Err(format!(
            "the site cannot build {}: {report}",
            file.display()
        ));
    };
    let home = file.parent().unwrap_or(Path::new("/"));
    // What names a variable or an absolute path is the site's.
    let words = |text: &crate::diagnostics::Spanned<String>| shlex::split(&text.value);
    let is_ours = |word: &str| !word.contains('$') && !word.starts_with('/');
    let flags = program.compile_options.iter().chain(&program.libraries);
    let of_variables = variables
        .iter()
        .filter_map(|it| shlex::split(it.split_once('=')?.1));
    let flags = flags.filter_map(words).chain(of_variables);
    let flags = Vec::from_iter(flags.flatten().map(OsString::from));
    let values = |option| {
        toolchain::values_of(option, &flags)
            .into_iter()
            .flat_map(|it| it.to_str())
    };
    let folders_of = |option| {
        values(option)
            .filter(|it| is_ours(it))
            .map(|it| home.join(it))
    };

    let required = program.code.iter().flat_map(|code| &code.required);
    let required = required
        .filter_map(words)
        .flatten()
        .filter(|it| is_ours(it));
    let mut pending = Vec::from_iter(
        required.filter_map(|name| toolchain::candidates(&home.join(name)).find(|it| it.is_file())),
    );
    let named = flags.iter().filter_map(|it| it.to_str());
    pending.extend(named.filter(|it| is_ours(it)).map(|it| home.join(it)));
    for (folder, name) in
        folders_of("-L").flat_map(|it| values("-l").map(move |name| (it.clone(), name)))
    {
        pending.extend(["a", "so"].map(|kind| folder.join(format!("lib{name}.{kind}"))));
    }
    pending.push(file.clone());
    let mut brought = Vec::from_iter(program.brought().map(|it| it.0.to_owned()));
    while let Some(path) = brought.pop() {
        let within = path.read_dir().into_iter().flatten().flatten();
        brought.extend(within.map(|it| it.path()));
        pending.push(path);
    }

    let includes = Vec::from_iter(options.includes.iter().map(|it| plain(it)));
    let is_sent = |folder: &&PathBuf| {
        folder.starts_with(home) || !INSTALLED.iter().any(|it| folder.starts_with(it))
    };
    let own = includes.iter().filter(is_sent).cloned();
    let folders = Vec::from_iter(own.chain(folders_of("-I")).chain([home.to_owned()]));
    let files = with_headers(pending, &folders);

    let mut root = home.to_owned();
    while !files.iter().all(|it| it.starts_with(&root)) && root.pop() {}
    let within = |path: &Path| Path::new(".").join(path.strip_prefix(&root).unwrap_or(path));
    let mut arguments = Vec::new();
    for folder in &includes {
        let is_used = is_sent(&folder) && files.iter().any(|it| it.starts_with(folder));
        let folder = match is_used {
            true if root.starts_with(folder) => ".".into(),
            true => within(folder),
            false => folder.clone(),
        };
        arguments.extend(["-I".into(), folder.into()]);
    }
    let define = |(name, value): &(String, String)| format!("-D{name}={value}").into();
    arguments.extend(options.defines.iter().map(define));
    arguments.extend((options.dialect == Dialect::OmniRpc).then(|| "--dialect=omnirpc".into()));
    arguments.extend(
        variables
            .iter()
            .map(|it| format!("--first-flags={it}").into()),
    );
    arguments.push(within(&file).into());
    Ok(Sources {
        module: program.module.clone(),
        files: (files
            .iter()
            .flat_map(|it| it.strip_prefix(&root))
            .map(Path::to_owned))
        .collect(),
        arguments,
        root,
    })
}

/// Those of the files that exist, with all that they may include from beside them or from `folders`.
fn with_headers(mut pending: Vec<PathBuf>, folders: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    while let Some(file) = pending.pop().map(|it| plain(&it)) {
        if !file.is_file() || !files.insert(file.clone()) {
            continue;
        }
        let is_binary = file
            .extension()
            .is_some_and(|it| it == "a" || it == "o" || it == "so");
        let text = (!is_binary).then(|| preprocess::read(&file).ok()).flatten();
        let text = String::from_utf8_lossy(text.as_deref().unwrap_or_default());
        // In an IDL file, a directive may follow a brace.
        let lines = text
            .lines()
            .map(|line| line.rsplit('{').next().unwrap_or(line));
        let tested = text.split("__has_include").skip(1);
        let tested = tested.filter_map(|rest| rest.split(['"', '<', '>']).nth(1));
        let names = lines.filter_map(toolchain::included).chain(tested);
        for name in names.filter(|it| !it.starts_with('/')) {
            let places = file
                .parent()
                .into_iter()
                .chain(folders.iter().map(PathBuf::as_path));
            pending.extend(places.map(|folder| folder.join(name)));
        }
    }
    files
}

/// An absolute path without `..`. Links are kept, since the copy must have the same names.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path)
        .as_deref()
        .unwrap_or(path)
        .components()
    {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}
