//! Syntax tree to [`Program`], reporting all that the grammar lets through.

mod arrays;
mod calls;
mod entry;
mod params;
mod runs;
mod sizes;
mod words;

use std::collections::HashMap;
use std::path::Path;

pub(crate) use self::calls::keep_result;
pub(crate) use self::params::C_KEYWORDS;
use crate::Dialect;
use crate::diagnostics::{Diagnostics, Place, Span, Spanned};
use crate::limits::MAX_ENTRIES;
use crate::parse::Keyword;
use crate::parse::ast::{Body, Statement, Text};
use crate::program::Program;

/// The program is complete only if no error has been reported.
pub(crate) fn check(
    statements: &[Spanned<Statement>],
    (text, home): (&[u8], &Path),
    dialect: Dialect,
    diagnostics: &mut Diagnostics,
) -> Program {
    let mut checker = Checker {
        text,
        home,
        diagnostics,
        program: Program {
            dialect,
            ..Program::default()
        },
        fortran_format: None,
        lengths_follow_strings: false,
    };
    checker.semicolons(statements, |statement| match statement {
        Statement::Semicolon => Ending::IsSemicolon,
        Statement::Error => Ending::Unknown,
        Statement::Globals(_) | Statement::Class(_) => Ending::Brace,
        Statement::Define(method) => Ending::of(&method.body),
        _ => Ending::NeedsSemicolon,
    });
    // Settings apply to the whole file, entries above them included.
    checker.settings(statements);
    checker.entries(statements);
    checker.program
}

struct Checker<'a> {
    text: &'a [u8],
    /// The IDL file's folder, as an absolute path.
    home: &'a Path,
    diagnostics: &'a mut Diagnostics,
    program: Program,
    fortran_format: Option<&'a Text>,
    lengths_follow_strings: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    NeedsSemicolon,
    IsSemicolon,
    Brace,
    Unknown,
}

impl Ending {
    fn of(body: &Body) -> Self {
        match body {
            Body::Block(_) => Self::Brace,
            Body::Calls(_) | Body::Runs(_) => Self::NeedsSemicolon,
        }
    }
}

impl<'a> Checker<'a> {
    fn is_omnirpc(&self) -> bool {
        self.program.dialect == Dialect::OmniRpc
    }

    fn semicolons<T>(&mut self, items: &[Spanned<T>], ending: impl Fn(&T) -> Ending) {
        let mut previous = Ending::Brace;
        for (at, item) in items.iter().enumerate() {
            let this = ending(&item.value);
            let next = items.get(at + 1).map(|next| ending(&next.value));
            if this == Ending::NeedsSemicolon
                && !matches!(next, Some(Ending::IsSemicolon | Ending::Unknown))
            {
                let end = item.span.after();
                self.diagnostics.error(end, "a `;` is missing").fix(
                    "end the statement with one",
                    end,
                    ";",
                );
            } else if this == Ending::IsSemicolon
                && matches!(previous, Ending::Brace | Ending::IsSemicolon)
            {
                self.diagnostics
                    .error(item.span, "no `;` belongs here")
                    .fix("remove it; nothing follows a closing `}`", item.span, "");
            }
            previous = this;
        }
    }

    fn settings(&mut self, statements: &'a [Spanned<Statement>]) {
        let mut module: Option<&Text> = None;
        for statement in statements {
            match &statement.value {
                Statement::Module(name) => match module {
                    None => module = Some(name),
                    Some(first) => {
                        self.diagnostics
                            .error(statement.span, "a file has only one `Module` statement")
                            .related(first.span, "the module is named here")
                            .help("give each module a file of its own");
                    }
                },
                Statement::Globals(block) => self.program.globals.push(*block),
                Statement::Setting(keyword, value) => match keyword {
                    Keyword::Compiler => self.program.compiler = Some(value.clone()),
                    Keyword::Linker => self.program.linker = Some(value.clone()),
                    Keyword::CompileOptions => self.program.compile_options.push(value.clone()),
                    Keyword::Library => self.program.libraries.push(value.clone()),
                    _ => self.fortran_format = Some(value),
                },
                Statement::StringConvention(word) => {
                    self.lengths_follow_strings = word.value == "justAfter";
                    if !self.lengths_follow_strings && word.value != "last" {
                        self.diagnostics
                            .error(
                                word.span,
                                format!("unknown string convention `{}`", word.value),
                            )
                            .help("write `last` or `justAfter`");
                    }
                }
                _ => {}
            }
        }
        self.check_fortran_format();
        match (module, statements.first()) {
            (Some(name), _) => self.program.module = name.value.clone(),
            // The statement may be in the text that was skipped.
            _ if statements
                .iter()
                .any(|statement| matches!(statement.value, Statement::Error)) => {}
            (None, first) => {
                let place = first.map_or(Place::File, |first| first.span.before().into());
                self.diagnostics
                    .error(place, "the file has no `Module` statement")
                    .help("start it with `Module name;`");
            }
        }
    }

    fn entries(&mut self, statements: &[Spanned<Statement>]) {
        let mut names = Names::default();
        for statement in statements {
            let (name, (entry, code)) = match &statement.value {
                _ if self.diagnostics.is_full() => return,
                Statement::Define(method) => (&method.name, self.function(method)),
                Statement::Class(class) => (&class.name, self.class(class)),
                _ => continue,
            };
            if self.program.code.len() == MAX_ENTRIES {
                self.diagnostics
                    .error(
                        name.span,
                        format!("the module has over {MAX_ENTRIES} entries"),
                    )
                    .help("split it into several modules");
                return;
            }
            names.declare("entry", name, self.diagnostics);
            self.program.interface.entries.push(entry);
            self.program.code.push(code);
        }
        if self.program.code.is_empty() && self.diagnostics.errors() == 0 {
            self.diagnostics
                .warning(Place::File, "the module has no entries")
                .help("add a `Define` or a `DefClass`");
        }
    }
}

/// The names of one scope.
#[derive(Default)]
struct Names<'a>(HashMap<&'a str, Span>);

impl<'a> Names<'a> {
    fn declare(&mut self, what: &str, name: &'a Text, diagnostics: &mut Diagnostics) {
        let first = *self.0.entry(&name.value).or_insert(name.span);
        if first != name.span {
            diagnostics
                .error(
                    name.span,
                    format!("the {what} `{}` is declared twice", name.value),
                )
                .related(first, "first declared here")
                .help("rename one of them");
        }
    }
}
