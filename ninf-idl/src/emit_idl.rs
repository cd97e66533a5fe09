//! The IDL for Fortran procedures, as `ninf bind` prints it. What they leave open becomes a gap.

use std::collections::HashSet;
use std::fmt::Write;

use ninf_model::{Expr, Mode, Param, Shape, Type};

use crate::check::C_KEYWORDS;
use crate::declarations::fortran::{Callee, Dims, FType, Length, Procedure, Size, Variable};
use crate::parse::WORDS;

pub(crate) const MODE_GAP: &str = "<MODE>";
pub(crate) const SIZE_GAP: &str = "<SIZE>";
pub(crate) const TYPE_GAP: &str = "<TYPE>";
pub(crate) const PARAMETERS_GAP: &str = "<PARAMETERS>";

/// Names that the headers of every unit have as macros or types.
const TAKEN_IN_C: [&str; 10] = [
    "errno", "stdin", "stdout", "stderr", "linux", "unix", "asm", "typeof", "size_t", "h_errno",
];

/// A procedure that can be called from outside its source.
pub(crate) struct Callable {
    pub procedure: Procedure,
    /// The generic interface by which a private procedure is reached.
    pub generic: Option<String>,
}

/// Hands out names that the IDL and C allow, each once.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while [&WORDS[..], &C_KEYWORDS, &TAKEN_IN_C]
            .concat()
            .contains(&&*name)
            || !self.0.insert(name.clone())
        {
            name.push('_');
        }
        name
    }
}

/// A Fortran name in a spelling that is not one of the IDL's words.
fn unreserved(name: &str) -> String {
    if WORDS.contains(&name) {
        name.to_ascii_uppercase()
    } else {
        name.to_owned()
    }
}

/// The whole file. Every entry requires all the `sources`, so that they share one copy of each.
pub(crate) fn module(name: &str, sources: &[String], callables: &[Callable]) -> String {
    let mut text = format!("Module {};\n", Names::default().take(name));
    let mut required = format!("\"{}\"", sources.join(" "));
    if sources.len() > 3 {
        let _ = writeln!(text, "\n#define SOURCES {required}");
        required = "SOURCES".to_owned();
    }
    let mut entries = Names::default();
    for Callable { procedure, generic } in callables {
        let is_repeated = callables
            .iter()
            .filter(|it| it.procedure.name == procedure.name)
            .count()
            > 1;
        let module = procedure.module.as_deref();
        let entry = match module.filter(|_| is_repeated) {
            Some(module) => format!("{module}_{}", procedure.name),
            None => procedure.name.clone(),
        };
        let path = module
            .into_iter()
            .chain([generic.as_deref().unwrap_or(&procedure.name)]);
        let path = Vec::from_iter(path.map(unreserved)).join("::");
        let _ = match Definition::of(procedure) {
            Ok(definition) => write!(
                text,
                "\n{}",
                definition.print(&entries.take(&entry), &required, &path)
            ),
            Err(variable) => writeln!(
                text,
                "\n/* {path} is left out: the IDL cannot pass `{variable}`. */"
            ),
        };
    }
    text
}

/// The parts of a `Define`.
#[derive(Default)]
struct Definition {
    names: Names,
    /// The integers that sizes may name: the dummy argument or array dimension that each stands for.
    sizes: Vec<(Size, Param)>,
    params: Vec<String>,
    callbacks: Vec<String>,
    args: Vec<String>,
    result: Option<String>,
    optional: Vec<String>,
}

fn mode_of(variable: &Variable) -> Option<Mode> {
    if variable.is_value {
        Some(Mode::In)
    } else {
        variable.intent
    }
}

/// The IDL's word for a variable's type, if it can be passed at all.
fn type_of(variable: &Variable) -> Option<String> {
    let is_letter = variable.ty == FType::Character(Length::Fixed(Size::Const(1)));
    let is_read = mode_of(variable) == Some(Mode::In);
    match (&variable.ty, &variable.dims) {
        (_, Dims::AnyRank) => None,
        (FType::Character(_), Dims::Explicit(extents))
            if is_letter && is_read && extents[..] == [None] =>
        {
            Some("string".to_owned())
        }
        (FType::Character(_), dims) if is_letter && (is_read || *dims != Dims::Scalar) => {
            Some("char".to_owned())
        }
        (FType::Character(_), dims) => (dims.rank() <= Some(1)).then(|| "string".to_owned()),
        (ty, _) => ty.number().map(|number| number.to_string()),
    }
}

impl Definition {
    /// Fails with the first variable that cannot be passed or left out.
    fn of(procedure: &Procedure) -> Result<Self, &Variable> {
        let can_pass =
            |it: &&Variable| matches!(it.ty, FType::Procedure(_)) || type_of(it).is_some();
        let all = procedure.args.iter().chain(&procedure.result);
        if let Some(variable) = all.clone().find(|it| !can_pass(it) && !it.is_optional) {
            return Err(variable);
        }
        let mut this = Self::default();
        let passed: Vec<_> = (procedure.args.iter().filter(can_pass))
            .map(|it| (it, this.names.take(&it.name)))
            .collect();
        for (variable, name) in &passed {
            let is_input = matches!(mode_of(variable), None | Some(Mode::In));
            match (&variable.ty, &variable.dims) {
                (FType::Integer(_), Dims::Scalar) if is_input => {
                    this.add_size(Size::Value(variable.name.clone()), name)
                }
                // The caller's array decides these, so each dimension gets a size of its own.
                (_, &Dims::Open(rank)) if variable.intent != Some(Mode::Out) => {
                    for dim in 0..rank {
                        let number = if rank > 1 {
                            (dim + 1).to_string()
                        } else {
                            String::new()
                        };
                        let size = this.names.take(&format!("n{number}_{name}"));
                        this.add_size(Size::Extent(variable.name.clone(), Some(dim)), &size);
                        this.params.push(format!("IN int {size}"));
                    }
                }
                _ => {}
            }
        }
        for (at, (variable, name)) in passed.iter().enumerate() {
            match &variable.ty {
                FType::Procedure(callee) => this.callbacks.push(this.callback(name, callee)),
                _ => this
                    .params
                    .push(this.declare(variable, mode_of(variable), name)),
            }
            let is_in_place = procedure.args[at].name == variable.name;
            this.args.push(if is_in_place {
                name.clone()
            } else {
                format!("{} = {name}", unreserved(&variable.name))
            });
            this.optional
                .extend(variable.is_optional.then(|| name.clone()));
        }
        if let Some(result) = &procedure.result {
            let name = this.names.take(if result.name == procedure.name {
                "result"
            } else {
                &result.name
            });
            this.params
                .push(this.declare(result, Some(Mode::Out), &name));
            this.result = Some(name);
        }
        Ok(this)
    }

    fn add_size(&mut self, meaning: Size, name: &str) {
        self.sizes.push((
            meaning,
            Param::new(name, Mode::In, Type::String, Shape::Scalar),
        ));
    }

    fn size(&self, size: Option<&Size>) -> String {
        let leaf = |leaf: &Size| {
            let is_part = |meaning: &Size| match (leaf, meaning) {
                (Size::Extent(array, None), Size::Extent(other, _)) => array == other,
                _ => leaf == meaning,
            };
            let parts = (0..self.sizes.len()).filter(|&at| is_part(&self.sizes[at].0));
            let parts: Vec<_> = parts.map(Expr::Param).collect();
            (!parts.is_empty()).then(|| crate::binding::product(parts))
        };
        let params: Vec<_> = self.sizes.iter().map(|(_, param)| param.clone()).collect();
        (size.and_then(|it| it.to_expr(&leaf))).map_or(SIZE_GAP.to_owned(), |it| it.to_idl(&params))
    }

    fn declare(&self, variable: &Variable, mode: Option<Mode>, name: &str) -> String {
        let ty = type_of(variable).unwrap_or(TYPE_GAP.to_owned());
        let is_c_string =
            ty == "string" && variable.ty == FType::Character(Length::Fixed(Size::Const(1)));
        let sizes = match &variable.dims {
            _ if is_c_string => Vec::new(),
            // Old code writes 1 for a last size that it does not know.
            Dims::Explicit(extents)
                if variable.intent.is_none()
                    && mode.is_none()
                    && extents.last() == Some(&Some(Size::Const(1))) =>
            {
                let leading = extents[..extents.len() - 1]
                    .iter()
                    .map(|it| self.size(it.as_ref()));
                leading.chain([SIZE_GAP.to_owned()]).collect()
            }
            Dims::Explicit(extents) => extents.iter().map(|it| self.size(it.as_ref())).collect(),
            &Dims::Open(rank)
                if variable.is_deferred() && mode == Some(Mode::Out) && ty != "string" =>
            {
                vec![":".to_owned(); rank]
            }
            &Dims::Open(rank) => (0..rank)
                .map(|dim| self.size(Some(&Size::Extent(variable.name.clone(), Some(dim)))))
                .collect(),
            Dims::Scalar | Dims::AnyRank => Vec::new(),
        };
        let head = format!(
            "{} {ty}",
            mode.map_or(MODE_GAP.to_owned(), |it| it.to_string())
        );
        match (&sizes[..], mode) {
            ([], None | Some(Mode::In)) => format!("{head} {name}"),
            ([], _) => format!("{head} *{name}"),
            _ => format!("{head} {name}({})", sizes.join(", ")),
        }
    }

    fn callback(&self, name: &str, callee: &Callee) -> String {
        let mut names = Names::default();
        let mut formal = |(variable, number): (&Variable, usize)| {
            let is_named = variable.name.starts_with(char::is_alphabetic);
            let name = names.take(&if is_named {
                variable.name.clone()
            } else {
                format!("x{number}")
            });
            // A callback's sizes name the method's integers. The glue compares each with the
            // callback's own of that name.
            let dims = match &variable.dims {
                Dims::Scalar | Dims::Explicit(_) => variable.dims.clone(),
                dims => Dims::Explicit(vec![None; dims.rank().unwrap_or(1)]),
            };
            self.declare(
                &Variable {
                    dims,
                    ..variable.clone()
                },
                mode_of(variable),
                &name,
            )
        };
        let formals = match callee.uses.first() {
            Some(used) => used.iter().zip(1..).map(&mut formal).collect(),
            None => vec![PARAMETERS_GAP.to_owned()],
        };
        let result = callee
            .result
            .as_ref()
            .map(|ty| ty.number().map_or(TYPE_GAP.to_owned(), |it| it.to_string()) + " ");
        format!(
            "{}{name}({})",
            result.unwrap_or_default(),
            formals.join(", ")
        )
    }

    fn print(&self, entry: &str, required: &str, path: &str) -> String {
        let note = match &self.optional[..] {
            [] => String::new(),
            names => format!(
                "/* Optional: {}. To leave one out, remove it and write `name = name` for those after it. */\n",
                names.join(", ")
            ),
        };
        let result = self
            .result
            .as_ref()
            .map(|name| format!("{name} = "))
            .unwrap_or_default();
        format!(
            "{note}{}\nRequired {required}\n{};\n",
            wrapped(
                &format!("Define {entry}("),
                &[&self.params[..], &self.callbacks].concat()
            ),
            wrapped(&format!("Calls \"Fortran\" {result}{path}("), &self.args),
        )
    }
}

/// A list in parentheses, on lines of about 100 columns that start under its first item.
fn wrapped(opening: &str, items: &[String]) -> String {
    let (mut text, mut column) = (opening.to_owned(), opening.len());
    for (at, item) in items.iter().enumerate() {
        if at > 0 && column + item.len() > 97 {
            let _ = write!(text, ",\n{}", " ".repeat(opening.len()));
            column = opening.len();
        } else if at > 0 {
            text += ", ";
        }
        text += item;
        column += item.len() + 2;
    }
    text + ")"
}
