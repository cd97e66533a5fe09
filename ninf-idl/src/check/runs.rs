//! The body `Runs "program arguments"`.

use std::path::{Component, Path, PathBuf};

use ninf_model::{Backend, Command, Mode, Number, Param, Template, Type};

use super::Checker;
use super::entry::Options;
use crate::parse::ast::Text;

/// What a shell would act on, if it stood as a word of its own.
const OPERATORS: [&str; 9] = ["|", "||", "&", "&&", ";", ">>", "<<", "2>", "2>&1"];

/// A mistake, and what to do about it.
type Refusal = (String, String);

impl Checker<'_> {
    /// `None` once a mistake has been reported.
    pub(super) fn runs(
        &mut self,
        line: &Text,
        params: &[Param],
        options: &Options,
    ) -> Option<Box<Command>> {
        match command(&line.value, params, options, self.home) {
            Ok(command) => Some(command.into()),
            Err((why, help)) => {
                self.diagnostics.error(line.span, why).help(help);
                None
            }
        }
    }
}

fn refuse<T>(why: impl Into<String>, help: impl Into<String>) -> Result<T, Refusal> {
    Err((why.into(), help.into()))
}

fn command(
    line: &str,
    params: &[Param],
    options: &Options,
    home: &Path,
) -> Result<Command, Refusal> {
    if options.backend != Backend::Normal {
        let help = "remove `Backend`, and name the launcher: `Runs \"mpirun -n {ranks} solver\"`";
        return refuse("a program starts MPI itself", help);
    }
    let Some(words) = shlex::split(line) else {
        return refuse("a quote is not closed", "quote words as in a shell");
    };
    let Some((program, words)) = words.split_first() else {
        return refuse(
            "this names no program",
            "write it like `Runs \"solver {deck}\"`",
        );
    };
    let template = |word: &str| {
        let find = |name: &str| params.iter().position(|it| it.name == name);
        let names = Vec::from_iter(params.iter().map(|it| &*it.name)).join(", ");
        Template::parse(word.as_bytes(), find)
            .or_else(|error| refuse(error.to_string(), format!("the parameters are: {names}")))
    };
    let mut command = Command::default();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let stream = match &**word {
            "<" => Some((&mut command.stdin, Mode::In)),
            ">" => Some((&mut command.stdout, Mode::Out)),
            _ if OPERATORS.contains(&&**word)
                || word.starts_with("<{")
                || word.starts_with(">{") =>
            {
                let help = "put blanks around `<` and `>`; for more, write a script and run that";
                return refuse(
                    format!("no shell reads this line, so `{word}` would be an argument"),
                    help,
                );
            }
            _ => None,
        };
        let Some((stream, mode)) = stream else {
            command.arguments.push(template(word)?);
            continue;
        };
        let file = words.next().map(|it| template(it)).transpose()?;
        let fits = |it: &Param| it.ty == Type::File && it.is_single() && it.mode == mode;
        *stream = file.and_then(|it| it.only_value().filter(|&at| fits(&params[at])));
        if stream.is_none() {
            let help = format!("declare `{mode} filename name`, and write `{word} {{name}}`");
            return refuse(
                format!("`{word}` must be followed by a file parameter"),
                help,
            );
        }
    }
    let first = template(program)?;
    if first.values().next().is_some() {
        return refuse(
            "the program cannot be a parameter",
            "write one entry for each program",
        );
    }
    let all = Vec::from_iter([first].into_iter().chain(command.arguments.clone()));
    let script = Template::shell_script(&all).map(|at| &all[at]);
    for (position, param) in params.iter().enumerate() {
        check_param(position, param, &command, script)?;
    }
    for file in &options.required {
        let path = Path::new(&file.value);
        let is_below = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let name = match path.components().all(is_below) {
            true => plain(path),
            false => path.file_name().unwrap_or_default().into(),
        };
        command.files.push((plain(&home.join(path)), name));
    }
    // A script among its files may look for the others beside itself.
    let is_required = (command.files.iter()).any(|it| plain(program.as_ref()).starts_with(&it.1));
    command.is_brought = program.contains('/') && !program.starts_with('/') && !is_required;
    command.program = match command.is_brought {
        true => plain(&home.join(program)),
        false => program.into(),
    };
    Ok(command)
}

fn check_param(
    position: usize,
    param: &Param,
    command: &Command,
    script: Option<&Template>,
) -> Result<(), Refusal> {
    let name = &param.name;
    let takes = |word: &&Template| word.values().any(|at| at == position);
    let mut uses = command.arguments.iter().filter(takes).peekable();
    let is_passed = uses.peek().is_some();
    let is_file = param.ty == Type::File;
    match param.ty {
        Type::Callback(_) => refuse(
            format!("a program cannot make the callback `{name}`"),
            "remove it",
        ),
        _ if param.has_length() => refuse(
            format!("a program cannot choose the length of `{name}`"),
            "give it a fixed size, or make it a file",
        ),
        Type::Number(Number::C32 | Number::C64) if param.mode.is_sent() => refuse(
            format!("the complex number `{name}` cannot be an argument"),
            "pass its two parts",
        ),
        _ if is_passed && !is_file && !param.mode.is_sent() => refuse(
            format!("`{name}` has no value to pass"),
            format!("have the program print it on its last line, as in {{\"{name}\": 1}}"),
        ),
        _ if !param.is_single() && uses.any(|it| it.only_value().is_none()) => refuse(
            format!("`{name}` is an array, which gives an argument for each element"),
            format!("write `{{{name}}}` as a word of its own"),
        ),
        _ if (param.ty == Type::String || param.is_character)
            && script.is_some_and(|it| takes(&it)) =>
        {
            refuse(
                format!("the shell would run what `{name}` holds"),
                format!("pass it as an argument: `sh -c 'solver \\\"$1\\\"' sh {{{name}}}`"),
            )
        }
        _ => Ok(()),
    }
}

/// The same path without `.`, and without `..` after a folder's name.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => {
                // A link's parent is that of what it leads to.
                plain = plain.canonicalize().unwrap_or(plain);
                plain.pop();
            }
            _ => plain.push(part),
        }
    }
    plain
}

/// The first IN value that the command line leaves out, and that sizes no array.
pub(super) fn unused<'p>(command: &Command, params: &'p [Param]) -> Option<&'p Param> {
    let mut used = Vec::from_iter(command.arguments.iter().flat_map(Template::values));
    for param in params {
        if let ninf_model::Shape::Array(dims) = &param.shape {
            let sizes = dims.iter().flat_map(|dim| dim.exprs());
            sizes.for_each(|size| size.for_each_param(&mut |at| used.push(at)));
        }
    }
    let is_needed = |it: &Param| it.mode.is_sent() && it.ty != Type::File;
    let unused = (0..params.len()).find(|at| is_needed(&params[*at]) && !used.contains(at));
    unused.map(|at| &params[at])
}
