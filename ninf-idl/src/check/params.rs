//! Parameter lists: callbacks and the rules that tie modes to shapes.

use ninf_model::{Dim, Expr, MAX_PARAMS, Mode, Param, Shape, Type};

use super::entry::Options;
use super::sizes::Scope;
use super::{Checker, Names};
use crate::parse::ast::{self, Declarator, Suffix, Text};
use crate::program::ParamCode;

/// C's keywords, apart from those that the IDL reserves too.
pub(crate) const C_KEYWORDS: [&str; 27] = [
    "auto", "break", "case", "const", "continue", "default", "do", "else", "enum", "extern", "for",
    "goto", "if", "inline", "register", "restrict", "return", "signed", "sizeof", "static",
    "struct", "switch", "typedef", "union", "void", "volatile", "while",
];

impl Checker<'_> {
    /// A method's parameters. Those with errors are left out.
    pub(super) fn params(
        &mut self,
        written: &[ast::Param],
        options: &Options,
    ) -> (Vec<Param>, Vec<ParamCode>) {
        self.list(written, None, options)
    }

    /// Reports the names that the generated C could not declare.
    pub(super) fn c_names(&mut self, params: &[ast::Param]) {
        for param in params {
            let name = match param {
                ast::Param::Data(words, _) if words.is_empty() => continue,
                ast::Param::Data(_, Declarator { name, .. }) | ast::Param::Callback(_, name, _) => {
                    name
                }
                ast::Param::Error => continue,
            };
            if C_KEYWORDS.contains(&&*name.value) || name.value.starts_with("ninf_glue_") {
                self.diagnostics
                    .error(
                        name.span,
                        format!("`{}` is reserved in the C code", name.value),
                    )
                    .help("rename the parameter");
            }
        }
    }

    /// A method's list or, given that method's scope, a callback's.
    fn list(
        &mut self,
        written: &[ast::Param],
        outer: Option<&Scope>,
        options: &Options,
    ) -> (Vec<Param>, Vec<ParamCode>) {
        if let Some(name) = written.iter().skip(MAX_PARAMS).find_map(ast::Param::name) {
            self.diagnostics
                .error(
                    name.span,
                    format!("this list has over {MAX_PARAMS} parameters"),
                )
                .help("pass arrays instead");
            return Default::default();
        }
        // Sizes may name later parameters, so all are declared before any size is read.
        let mut names = Names::default();
        let mut first_callback: Option<&Text> = None;
        let (mut sound, mut declared, mut code) = (Vec::new(), Vec::new(), Vec::new());
        let mut unsound = Vec::new();
        for param in written {
            let checked = match param {
                ast::Param::Data(words, declarator) => {
                    if let Some(callback) = first_callback.take() {
                        self.diagnostics
                            .error(
                                declarator.name.span,
                                "ordinary parameters must come before callbacks",
                            )
                            .related(callback.span, "this callback comes first")
                            .help("move the callbacks to the end of the list");
                    }
                    self.data(words, declarator)
                }
                ast::Param::Callback(words, name, _) => {
                    first_callback = first_callback.or(Some(name));
                    self.callback(words, name, outer.is_some())
                }
                ast::Param::Error => None,
            };
            param
                .name()
                .inspect(|name| names.declare("parameter", name, self.diagnostics));
            match checked {
                Some((checked, param_code)) => {
                    sound.push(param);
                    declared.push(checked);
                    code.push(param_code);
                }
                None => unsound.push(param.name().map(|name| &*name.value)),
            }
        }

        let own = Scope {
            params: &declared,
            code: &code,
            unsound: &unsound,
            callback: &[],
        };
        let scope = outer.map_or(own, |outer| Scope {
            callback: &declared,
            ..*outer
        });
        let (mut params, mut inner_code) = (declared.clone(), Vec::new());
        for (param, written) in params.iter_mut().zip(sound) {
            let mut inner = Vec::new();
            match written {
                ast::Param::Data(_, declarator) if !declarator.suffixes.is_empty() => {
                    self.shape(param, declarator, &scope, options);
                }
                ast::Param::Callback(words, name, list) => {
                    let mut list_params;
                    (list_params, inner) = self.list(list, Some(&scope), options);
                    if let Some((result, code)) = self.callback_result(words, name) {
                        list_params.push(result);
                        inner.push(code);
                    }
                    param.ty = Type::Callback(list_params);
                }
                _ => {}
            }
            inner_code.push(inner);
        }
        code.iter_mut()
            .zip(inner_code)
            .for_each(|(code, inner)| code.inner = inner);
        (params, code)
    }

    /// An ordinary parameter, as yet without its dimensions.
    fn data(
        &mut self,
        words: &[Text],
        Declarator { name, suffixes }: &Declarator,
    ) -> Option<(Param, ParamCode)> {
        let is_scalar = suffixes.is_empty();
        let found = self.specifiers(words, name, is_scalar)?;
        let mode = found.mode.value;
        let is_path = found.ty == Type::File && !self.is_omnirpc();
        if is_scalar && (mode == Mode::Work || (mode.is_returned() && !is_path)) {
            let why = if mode == Mode::Work {
                "scratch space is an array"
            } else {
                "a value comes back through a pointer"
            };
            let error = self.diagnostics.error(
                name.span,
                format!("`{}` is {mode}, so it cannot be a scalar", name.value),
            );
            match mode {
                Mode::Work => error.fix(why, name.span.after(), "[1]"),
                _ => error.fix(why, name.span.before(), "*"),
            };
            return None;
        }
        let shape = if is_scalar {
            Shape::Scalar
        } else {
            // A size may ask whether this is one element before its dimensions have been read.
            let is_one = matches!(&suffixes[..], [only] if only.value.is_one());
            Shape::Array(Vec::from_iter(is_one.then(|| Dim::new(Expr::Const(1)))))
        };
        let mut param = Param::new(&name.value, mode, found.ty, shape);
        param.distribution = found.distribution;
        let code = ParamCode {
            is_row_major: found.is_row_major,
            ..ParamCode::new(name.span, found.c_type)
        };
        if found.is_row_major
            && suffixes
                .iter()
                .any(|it| matches!(it.value, Suffix::Fortran(_)))
        {
            self.diagnostics
                .error(name.span, "an array in parentheses is column-major")
                .help("remove `rowmajor`, or declare the array in brackets");
        }
        Some((param, code))
    }

    /// The value of a callback such as `double f(IN double x)`, which travels as a last OUT parameter.
    fn callback_result(&mut self, words: &[Text], name: &Text) -> Option<(Param, ParamCode)> {
        if words.is_empty() || has_mode(words) {
            return None;
        }
        let (ty, c_type) = self.element_type(&Vec::from_iter(words), name)?;
        if !matches!(ty, Type::Number(_)) {
            self.diagnostics
                .error(words[0].span, "a callback can return only a number")
                .help("give it an OUT parameter instead");
        }
        let one = Shape::Array(vec![Dim::new(Expr::Const(1))]);
        let code = ParamCode {
            is_result: true,
            ..ParamCode::new(name.span, c_type)
        };
        Some((Param::new(&name.value, Mode::Out, ty, one), code))
    }

    /// A callback, as yet without its parameters.
    fn callback(
        &mut self,
        words: &[Text],
        name: &Text,
        is_nested: bool,
    ) -> Option<(Param, ParamCode)> {
        if let Some(first) = words.first().filter(|_| has_mode(words)) {
            self.diagnostics
                .error(first.span, "a callback has no mode")
                .fix(
                    "give its name and parameters, after its result's type if it has one",
                    first.span.to(name.span),
                    &name.value,
                );
        } else if is_nested {
            self.diagnostics
                .error(name.span, "a callback cannot have a callback")
                .help("make it a parameter of the method");
            return None;
        } else if self.is_omnirpc() {
            self.diagnostics
                .error(name.span, "the OmniRPC dialect has no callbacks")
                .help("use the Ninf-G dialect");
        }
        let param = Param::new(
            &name.value,
            Mode::In,
            Type::Callback(Vec::new()),
            Shape::Scalar,
        );
        Some((param, ParamCode::new(name.span, "")))
    }
}

fn has_mode(words: &[Text]) -> bool {
    words
        .iter()
        .any(|word| super::words::mode(&word.value).is_some())
}
