//! From the command line and the table's header to a [`Plan`], and from a row to a [`Task`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ninf_runtime::model::{Template, TemplateError};

use super::Args;
use super::inputs::{self, Input, Stamp, name_of};
use super::plan::{Plan, Program, Task};
use super::values::Values;
use crate::map::table::{Row, Table};

/// The most bytes in all templates. Each worker holds them, and writes them for every run.
const TEMPLATE_LIMIT: u64 = 64 << 20;

/// The files of `--template`, as they were read once.
pub struct Templates(Vec<(PathBuf, u32, Vec<u8>)>);

impl Templates {
    pub fn read(paths: &[PathBuf]) -> Result<Self, String> {
        let mut room = TEMPLATE_LIMIT;
        let read = |path: &PathBuf| {
            let unreadable =
                |error| format!("cannot read the template {}: {error}", path.display());
            let about = path.metadata().map_err(unreadable)?;
            let left = room.checked_sub(about.len()).filter(|_| about.is_file());
            room = left.ok_or_else(|| {
                format!(
                    "the template {} is no file, or the templates are over {} MiB; give folders \
                     and large files with `--input`",
                    path.display(),
                    TEMPLATE_LIMIT >> 20
                )
            })?;
            let mode = about.permissions().mode() & 0o777 | 0o600;
            Ok((path.clone(), mode, std::fs::read(path).map_err(unreadable)?))
        };
        paths.iter().map(read).collect::<Result<_, _>>().map(Self)
    }

    /// All that may name a column, here or on the command line.
    pub fn names<'a>(&'a self, args: &'a Args) -> Vec<&'a str> {
        let words = args.words().map(OsStr::as_bytes);
        let texts = words.chain(self.0.iter().map(|it| &it.2[..]));
        Vec::from_iter(BTreeSet::from_iter(texts.flat_map(Template::names)))
    }
}

pub struct Planner<'a> {
    pub plan: Plan,
    pub values: Values<'a>,
    /// The inputs whose paths have a name in them.
    varying: Vec<Template>,
    /// What each of their paths stands for.
    pub listed: HashMap<PathBuf, Vec<Input>>,
    /// The local path of each file that all runs get, by its path in the directory.
    sources: BTreeMap<PathBuf, OsString>,
    /// The argument that a shell reads as code.
    script: Option<usize>,
}

impl<'a> Planner<'a> {
    pub fn new(args: &Args, templates: &Templates, table: &'a Table) -> Result<Self, String> {
        let mut values = Values::new(table, args.options.decimal);
        let mut parse = |text: &[u8], place: &dyn Fn(usize) -> String| {
            let template = Template::parse(text, |name| values.find(name));
            template.map_err(|error: TemplateError| {
                format!("{}: {error}\n{}", place(error.line()), values.describe())
            })
        };
        let mut words = |texts: &mut dyn Iterator<Item = &OsStr>| {
            let each = texts.map(|it| parse(it.as_bytes(), &|_| format!("`{}`", it.display())));
            each.collect::<Result<Vec<_>, _>>()
        };
        let mut command = words(&mut args.command.iter().map(|it| &**it))?;
        let stdin = words(&mut args.stdin.iter().map(|it| it.as_os_str()))?.pop();
        let outputs = words(&mut args.output.iter().map(|it| &**it))?;
        let mut paths = words(&mut args.input.iter().map(|it| it.as_os_str()))?;
        if args.stdin.as_ref().is_some_and(|it| !args.is_placed(it)) {
            paths.extend(stdin.clone());
        }
        let (mut filled, mut sources) = (Vec::new(), BTreeMap::new());
        for (path, mode, text) in &templates.0 {
            let template = parse(text, &|line| format!("{}:{line}", path.display()))?;
            if template.values().next().is_none() {
                return Err(format!(
                    "the template {} has no `{{name}}` to fill in; save it as UTF-8 if it is \
                     UTF-16, or give it with `--input` if it is the same for all rows",
                    path.display()
                ));
            }
            let source = path.canonicalize().unwrap_or(path.clone());
            let is_original = |it: &&OsString| {
                Path::new(it).is_absolute()
                    && Path::new(it).canonicalize().is_ok_and(|it| it == source)
            };
            if let Some(word) = args.command[1..].iter().find(is_original) {
                let (word, name) = (word.display(), name_of(path));
                return Err(format!(
                    "the argument {word} is the template before it is filled in; write `{}`",
                    name.display()
                ));
            }
            if claim(&sources, &name_of(path), source.as_ref())? {
                sources.insert(name_of(path), source.into());
                filled.push((name_of(path).into(), *mode, template));
            }
        }
        values.refuse_twins()?;
        let (varying, fixed): (Vec<_>, Vec<_>) = paths
            .into_iter()
            .partition(|it| it.values().next().is_some());
        let mut shared = Vec::new();
        for path in fixed {
            for input in inputs::list(OsStr::from_bytes(&path.fill(|_| "")).as_ref())? {
                if input.stamp.is_none() {
                    shared.push(input);
                } else if claim(&sources, input.name.as_ref(), &real(&input))? {
                    sources.insert(input.name.clone().into(), real(&input));
                    shared.push(input);
                }
            }
        }
        let script = Template::shell_script(&command).map(|at| at - 1);
        let program = program(&command.remove(0), &sources)?;
        let plan = Plan {
            program,
            arguments: command,
            templates: filled,
            inputs: shared,
            stdin,
            outputs,
            has_ranks: args.options.ranks.is_some(),
            timeout: args.options.timeout,
        };
        Ok(Self {
            plan,
            values,
            varying,
            listed: HashMap::new(),
            sources,
            script,
        })
    }

    /// A row's task. Its files are looked at only the first time that they are named.
    pub fn task(&mut self, number: usize, row: &Row) -> Result<Task, String> {
        let mut task = Task {
            number: number as u64,
            values: self.values.of(number, row)?,
            inputs: Vec::new(),
        };
        let place = self.values.place(row);
        let in_row = |why| format!("{place}: {why}");
        let mut own = BTreeMap::new();
        for template in &self.varying {
            let path = PathBuf::from(task.fill(template));
            if !self.listed.contains_key(&path) {
                self.listed
                    .insert(path.clone(), inputs::list(&path).map_err(in_row)?);
            }
            for input in &self.listed[&path] {
                let (name, source) = (Path::new(&input.name), real(input));
                let is_new = |sources| claim(sources, name, &source).map_err(in_row);
                if input.stamp.is_none() || (is_new(&self.sources)? && is_new(&own)?) {
                    own.insert(name.to_owned(), source);
                    task.inputs.push(input.clone());
                }
            }
        }
        (self.plan.outputs.iter()).try_for_each(|it| task.output(it).map(drop).map_err(in_row))?;
        let script = self
            .script
            .iter()
            .flat_map(|&at| self.plan.arguments[at].values());
        let is_plain =
            |it: &u8| it.is_ascii_alphanumeric() || b"+-.,/:=@_%".contains(it) || *it > 127;
        for at in script {
            if !task.values[at].as_bytes().iter().all(is_plain) {
                let name = self.values.name(at);
                return Err(in_row(format!(
                    "the shell would read `{name}` as code; pass it as an argument, as in \
                     `sh -c 'solver \"$1\"' sh {{{name}}}`"
                )));
            }
        }
        Ok(task)
    }

    /// An argument that names a local file which runs do not get, and which they may have needed.
    pub fn forgotten_input(&self) -> Option<PathBuf> {
        let fixed = self
            .plan
            .arguments
            .iter()
            .filter(|it| it.values().next().is_none());
        let mut paths = fixed.map(|it| PathBuf::from(OsStr::from_bytes(&it.fill(|_| ""))));
        paths
            .find(|it| it.is_relative() && it.is_file() && !self.sources.contains_key(&name_of(it)))
    }
}

fn real(input: &Input) -> OsString {
    (Path::new(&input.source).canonicalize()).map_or(input.source.clone(), Into::into)
}

/// Whether a path in the directory is still free. It is an error if another file has it.
fn claim(
    sources: &BTreeMap<PathBuf, OsString>,
    name: &Path,
    source: &OsStr,
) -> Result<bool, String> {
    match sources.get(name) {
        Some(other) if other != source => Err(format!(
            "{} and {} would both be `{}` in a run's directory; rename one",
            other.display(),
            source.display(),
            name.display()
        )),
        other => Ok(other.is_none()),
    }
}

fn program(word: &Template, sources: &BTreeMap<PathBuf, OsString>) -> Result<Program, String> {
    if word.values().next().is_some() {
        return Err(
            "the program cannot have a `{name}` in it; run a script that chooses one".into(),
        );
    }
    let word = word.fill(|_| "");
    let path = Path::new(OsStr::from_bytes(&word));
    if !word.contains(&b'/') || (path.is_absolute() && !path.exists()) {
        return Ok(Program::OnSite(path.into()));
    }
    let unusable = |why: String| format!("cannot run {}: {why}", path.display());
    let about = path.metadata().map_err(|it| unusable(it.to_string()))?;
    if !about.is_file() || about.permissions().mode() & 0o111 == 0 {
        return Err(unusable(
            "it is not an executable file; try `chmod +x`".to_owned(),
        ));
    }
    // The last name stays, since a program may act by the name of a link to it.
    let folder = path.with_file_name(".").canonicalize();
    let source = folder.map_err(|it| unusable(it.to_string()))?;
    let file = Input {
        source: source.join(path.file_name().unwrap_or_default()).into(),
        name: path.into(),
        stamp: Some(Stamp::of(&about)),
    };
    // A script among the inputs may look for the others beside itself.
    Ok(match sources.get(&name_of(path)) {
        Some(source) if *source == real(&file) => Program::Inside(name_of(path).into()),
        _ => Program::Brought(file),
    })
}
