//! `Calls`: which symbol is called, and with what.

use ninf_model::{Mode, Order, Param, Type};

use super::entry::Options;
use super::sizes::Scope;
use super::{Checker, Names};
use crate::c_text::{is_name_byte, mentions};
use crate::diagnostics::{Span, closest};
use crate::limits::MAX_NAME_BYTES;
use crate::parse::ast::{self, ExprKind, Text};
use crate::program::{Arg, Argument, Body, Call, Language, Lengths, ParamCode};

impl Checker<'_> {
    /// `is_whole` says that no parameter was dropped for an error.
    pub(super) fn call(
        &mut self,
        call: &ast::Call,
        (params, code): (&[Param], &[ParamCode]),
        is_whole: bool,
        options: &Options,
    ) -> Body {
        if call
            .language
            .as_ref()
            .is_some_and(|name| name.value.eq_ignore_ascii_case("rust"))
        {
            return self.rust_call(call, params, is_whole);
        }
        let (name, scope) = call.path.split_last().expect("the grammar wants a name");
        let written = call.language.as_ref().map(|name| self.language(name));
        let option = options.language.as_ref().map(|language| language.value);
        // As in Ninf-G, `Calls` decides how scalars are passed, but `Language` overrules it about lengths.
        let is_fortran = written == Some(Language::Fortran);
        let has_lengths = option.or(written) == Some(Language::Fortran) && !self.is_omnirpc();
        if let Some(language) = options
            .language
            .as_ref()
            .filter(|language| (language.value == Language::Fortran) != is_fortran)
        {
            let effect = match is_fortran {
                true => "the lengths of strings are not passed",
                false => "the lengths of strings are passed, but scalars go by value",
            };
            self.diagnostics
                .warning(
                    language.span,
                    format!("`Language` and `Calls` disagree, so {effect}"),
                )
                .help("for a Fortran routine, write `Calls \"Fortran\"` alone");
        }

        let language = written
            .or(option.filter(|&option| option == Language::Cpp))
            .unwrap_or(Language::C);
        if (language == Language::C && !scope.is_empty()) || (is_fortran && scope.len() > 1) {
            self.diagnostics
                .error(scope[0].span.to(name.span), "this language has no such path")
                .help("a path names a Rust routine, a C++ namespace or one Fortran module, as in `Calls \"Fortran\" module::routine`");
        }

        let sizes = Scope {
            params,
            code,
            unsound: if is_whole { &[] } else { &[None] },
            callback: &[],
        };
        let mut args = Vec::new();
        for (at, arg) in call.args.iter().enumerate() {
            let follows_keyword = call.args[..at]
                .last()
                .is_some_and(|it| it.keyword.is_some());
            if (arg.keyword.is_some() && !is_fortran) || (arg.keyword.is_none() && follows_keyword)
            {
                self.diagnostics
                    .error(
                        arg.value.span,
                        "only Fortran's arguments have keywords, and those that do come last",
                    )
                    .help("give the arguments in the routine's order");
            }
            let Some(value) = self.argument(&arg.value, &sizes, is_fortran) else {
                continue;
            };
            if let Arg::Global(name) = &value
                && is_whole
                && self.program.globals.is_empty()
            {
                let name = Text {
                    value: name.clone(),
                    span: arg.value.span,
                };
                self.warn_of_misspelling(&name, call, params, options.has_state);
            }
            let keyword = arg.keyword.as_ref().map(|it| it.value.to_ascii_lowercase());
            args.push(Argument { keyword, value });
        }
        let call = Call {
            span: name.span,
            scope: scope.iter().map(|it| it.value.clone()).collect(),
            name: name.value.clone(),
            formatted: (self.fortran_format.filter(|_| is_fortran))
                .map(|format| mangle(&format.value, &name.value)),
            language,
            lengths: match (has_lengths, self.lengths_follow_strings) {
                (false, _) => Lengths::Absent,
                (true, false) => Lengths::Last,
                (true, true) => Lengths::JustAfter,
            },
            result: (call.result.as_ref()).and_then(|name| self.result(name, params, is_whole)),
            args,
        };
        if let Some(param) = call
            .unset(params)
            .filter(|_| self.diagnostics.errors() == 0)
        {
            self.warn_of_unset(call.span, param, &keep_result(&call, param));
        }
        Body::Call(call)
    }

    fn argument(&mut self, written: &ast::Expr, scope: &Scope, is_fortran: bool) -> Option<Arg> {
        let is_declared = |name| {
            self.program
                .globals
                .iter()
                .any(|it| mentions(&self.text[it.range()], name))
        };
        Some(match &written.kind {
            ExprKind::Name(name) => match scope.params.iter().position(|it| it.name == *name) {
                Some(at) => Arg::Param(at),
                None => match name.parse() {
                    Ok(truth) if !is_declared(name) => Arg::Bool(truth),
                    _ => Arg::Global(name.clone()),
                },
            },
            ExprKind::Text(text) => Arg::Text(text.clone()),
            &ExprKind::Const(letter) if is_fortran && self.text[written.span.start] == b'\'' => {
                Arg::Text(char::from(letter as u8).into())
            }
            ExprKind::Real(text) => Arg::Real(text.clone()),
            ExprKind::Neg(inner) => match &inner.kind {
                ExprKind::Real(text) => Arg::Real(format!("-{text}")),
                _ => Arg::Integer(self.integer(written, scope)?),
            },
            _ => Arg::Integer(self.integer(written, scope)?),
        })
    }

    /// The position of the parameter that keeps a function's result.
    fn result(&mut self, name: &Text, params: &[Param], is_whole: bool) -> Option<usize> {
        let at = params.iter().position(|param| {
            param.name == name.value && param.mode == Mode::Out && param.ty != Type::File
        });
        if at.is_none() && is_whole {
            self.diagnostics
                .error(name.span, "a function's result goes into an OUT parameter")
                .help(format!("declare one, such as `OUT double *{}`", name.value));
        }
        at
    }

    pub(super) fn language(&mut self, name: &Text) -> Language {
        match &*name.value.to_ascii_uppercase() {
            "C" => Language::C,
            "C++" => Language::Cpp,
            "FORTRAN" => Language::Fortran,
            _ => {
                self.diagnostics
                    .warning(name.span, "unknown language, taken as C")
                    .help("write \"C\", \"C++\" or \"Fortran\", or after `Calls` also \"Rust\"");
                Language::C
            }
        }
    }

    pub(super) fn check_fortran_format(&mut self) {
        let Some(format) = self.fortran_format else {
            return;
        };
        let symbol = (format.value.len() <= MAX_NAME_BYTES).then(|| mangle(&format.value, "f"));
        let is_name = |symbol: &str| {
            symbol.bytes().all(is_name_byte) && symbol.starts_with(|c: char| !c.is_ascii_digit())
        };
        if !symbol.is_some_and(|symbol| is_name(&symbol)) {
            self.fortran_format = None;
            self.diagnostics
                .error(format.span, "this format does not make a C name")
                .help("`%s` is the name and `%l` the name in upper case, as in \"%s_\"");
        }
    }

    /// A name that is no parameter is legal, as it may be a global.
    fn warn_of_misspelling(
        &mut self,
        arg: &Text,
        call: &ast::Call,
        params: &[Param],
        has_state: bool,
    ) {
        let names = || params.iter().take(64).map(|param| &*param.name);
        let similar = closest(&arg.value, names());
        if similar.is_none() && (has_state || is_predeclared(&arg.value)) {
            return;
        }
        let message = match has_state {
            true => format!("`{}` is not a parameter, so it must be a global", arg.value),
            false => format!(
                "`{}` is not a parameter, and no `Globals` declares it",
                arg.value
            ),
        };
        let warning = self.diagnostics.warning(arg.span, message);
        let is_unused = |name: &&str| !names_of(call).iter().take(64).any(|arg| arg.value == *name);
        match similar.or_else(|| names().find(is_unused)) {
            Some(name) => warning.fix(format!("did you mean `{name}`?"), arg.span, name),
            None => warning.help("add it to the parameters, or declare it in `Globals`"),
        };
    }

    fn warn_of_unset(&mut self, span: Span, param: &Param, help: &str) {
        let message = format!(
            "the OUT parameter `{}` is not passed, so nothing sets it",
            param.name
        );
        self.diagnostics.warning(span, message).help(help);
    }

    fn rust_call(&mut self, call: &ast::Call, params: &[Param], is_whole: bool) -> Body {
        if let Some(segment) = call.path.iter().find(|segment| segment.value.contains('$')) {
            self.diagnostics
                .error(segment.span, "a Rust name cannot contain `$`");
        }
        let written = names_of(call);
        let has_keywords = call.args.iter().any(|arg| arg.keyword.is_some());
        if written.len() < call.args.len() || has_keywords || call.result.is_some() {
            self.diagnostics
                .error(call.path[0].span, "a Rust routine is passed parameters alone, and its result is not kept")
                .help("use constants in the Rust code, and give it a `&mut` argument for each OUT parameter");
        }
        let mut names = Names::default();
        let mut args = Vec::new();
        for arg in &written {
            names.declare("argument", arg, self.diagnostics);
            match params.iter().position(|param| param.name == arg.value) {
                Some(at) => args.push(at),
                None if is_whole && !self.diagnostics.is_full() => {
                    let error = self
                        .diagnostics
                        .error(arg.span, format!("there is no parameter `{}`", arg.value));
                    match closest(&arg.value, params.iter().map(|param| &*param.name)) {
                        Some(similar) => {
                            error.fix(format!("did you mean `{similar}`?"), arg.span, similar)
                        }
                        None => error.help("a Rust routine can be passed parameters only"),
                    };
                }
                None => {}
            }
        }
        let is_unset =
            |&(at, param): &(usize, &Param)| param.mode == Mode::Out && !args.contains(&at);
        if let Some((_, param)) = params.iter().enumerate().find(is_unset) {
            self.warn_of_unset(call.path[0].span, param, "add it to the arguments");
        }
        Body::Rust {
            path: call
                .path
                .iter()
                .map(|segment| segment.value.clone())
                .collect(),
            args,
        }
    }
}

/// How to give the OUT parameter `param` a value.
pub(crate) fn keep_result(call: &Call, param: &Param) -> String {
    let (name, routine) = (&param.name, &call.name);
    format!("add it to the arguments or, for a function's result, write `{name} = {routine}(...)`")
}

/// Marks the arrays in brackets that go to Fortran, so that no caller's matrix arrives transposed.
pub(super) fn mark_brackets(call: &Call, params: &mut [Param], code: &[ParamCode]) {
    fn mark(param: &mut Param, code: &ParamCode) {
        let is_open = param.order == Order::RowMajor && !code.is_row_major && !param.is_single();
        match &mut param.ty {
            Type::Callback(inner) => inner
                .iter_mut()
                .zip(&code.inner)
                .for_each(|(a, b)| mark(a, b)),
            Type::Number(_) if is_open && param.mode != Mode::Work => param.order = Order::Unstated,
            _ => {}
        }
    }
    if call.language == Language::Fortran {
        params.iter_mut().zip(code).for_each(|(a, b)| mark(a, b));
    }
}

/// Whether the headers that every entry includes are likely to declare it, as they do `NULL`.
fn is_predeclared(name: &str) -> bool {
    ["stdin", "stdout", "stderr", "errno", "omrpc_debug_flag"].contains(&name)
        || (name.len() > 2 && !name.contains(char::is_lowercase))
}

fn mangle(format: &str, name: &str) -> String {
    let upper = name.to_ascii_uppercase();
    format
        .replace("%s", name)
        .replace("%S", name)
        .replace("%l", &upper)
        .replace("%L", &upper)
}

/// The arguments that are plain names.
fn names_of(call: &ast::Call) -> Vec<Text> {
    let name = |arg: &ast::Argument| match &arg.value.kind {
        ast::ExprKind::Name(name) => Some(Text {
            value: name.clone(),
            span: arg.value.span,
        }),
        _ => None,
    };
    call.args.iter().filter_map(name).collect()
}
