//! `Calls`: which symbol is called, and with what.

use ninf_model::{Mode, Order, Param, Shape, Type};

use super::entry::Options;
use super::{Checker, Names};
use crate::c_text::is_name_byte;
use crate::diagnostics::closest;
use crate::limits::MAX_NAME_BYTES;
use crate::parse::ast::{self, Text};
use crate::program::{Arg, Body, Call, Language, ParamCode};

impl Checker<'_> {
    /// `is_whole` says that no parameter was dropped for an error.
    pub(super) fn call(
        &mut self,
        call: &ast::Call,
        params: &[Param],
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
        let name = &call.path[0];
        if let Some(second) = call.path.get(1) {
            self.diagnostics
                .error(
                    name.span.to(second.span),
                    "only a Rust routine is named by a path",
                )
                .help("write `Calls \"Rust\"`, or call it from a body `{ ... }`");
        }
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

        let (mut args, mut lengths) = (Vec::new(), Vec::new());
        for arg in &names_of(call) {
            let Some(at) = params.iter().position(|param| param.name == arg.value) else {
                args.push(Arg::Global(arg.value.clone()));
                if is_whole && self.program.globals.is_empty() {
                    self.warn_of_misspelling(arg, call, params, options.has_state);
                }
                continue;
            };
            let is_scalar = params[at].shape == Shape::Scalar;
            args.push(match params[at].ty {
                Type::Number(_) if is_scalar && is_fortran => Arg::Address(at),
                _ => Arg::Value(at),
            });
            if has_lengths && is_scalar && matches!(params[at].ty, Type::String | Type::File) {
                let list = if self.lengths_follow_strings {
                    &mut args
                } else {
                    &mut lengths
                };
                list.push(Arg::Length(at));
            }
        }
        args.append(&mut lengths);
        // An argument that is no parameter may be this one misspelt, which has its own warning.
        if !args.iter().any(|arg| matches!(arg, Arg::Global(_))) {
            let is_passed = |at| {
                args.iter()
                    .any(|arg| matches!(arg, Arg::Value(k) if *k == at))
            };
            self.warn_of_unset(
                call,
                params,
                is_passed,
                "add it to the arguments; `Calls` discards a function's result, so for that write\n\
                 a body such as `{ double f(int); *r = f(n); }`",
            );
        }
        let format = self.fortran_format.filter(|_| is_fortran);
        Body::Call(Call {
            span: name.span,
            name: name.value.clone(),
            symbol: format.map_or_else(
                || name.value.clone(),
                |format| mangle(&format.value, &name.value),
            ),
            language: written
                .or(option.filter(|&option| option == Language::Cpp))
                .unwrap_or(Language::C),
            args,
        })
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
                .help("`%s` is the name and `%l` the name in upper case; gfortran needs \"%s_\"");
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

    fn warn_of_unset(
        &mut self,
        call: &ast::Call,
        params: &[Param],
        is_passed: impl Fn(usize) -> bool,
        help: &str,
    ) {
        let unset = (params.iter().enumerate())
            .find(|&(at, param)| param.mode == Mode::Out && !is_passed(at));
        if let Some((_, Param { name, .. })) = unset {
            let message = format!("the OUT parameter `{name}` is not passed, so nothing sets it");
            self.diagnostics
                .warning(call.path[0].span, message)
                .help(help);
        }
    }

    fn rust_call(&mut self, call: &ast::Call, params: &[Param], is_whole: bool) -> Body {
        if let Some(segment) = call.path.iter().find(|segment| segment.value.contains('$')) {
            self.diagnostics
                .error(segment.span, "a Rust name cannot contain `$`");
        }
        let written = names_of(call);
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
        self.warn_of_unset(
            call,
            params,
            |at| args.contains(&at),
            "add it to the arguments",
        );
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
