//! Functions, classes, methods and their options.

use ninf_model::{Backend, Entry, EntryKind, Method, Number, Role, Shape, Type};

use super::{Checker, Ending, Names};
use crate::diagnostics::{Span, Spanned};
use crate::parse::ast::{self, Member, Opt, Text};
use crate::program::{Body, EntryCode, Language, MethodCode};

/// The options of an entry. The last of each kind wins.
#[derive(Default)]
pub(super) struct Options {
    pub backend: Backend,
    pub shrink: bool,
    pub language: Option<Spanned<Language>>,
    /// Whether a `DefState` may declare names.
    pub has_state: bool,
    pub required: Vec<Text>,
    declines_isolation: bool,
}

impl Checker<'_> {
    pub(super) fn function(&mut self, function: &ast::Method) -> (Entry, EntryCode) {
        if function.name.value == "Initialize" && !self.is_omnirpc() {
            self.diagnostics
                .warning(function.name.span, "`Initialize` suggests OmniRPC, where entries share their `Globals`; here they do not")
                .help(crate::builder::OMNIRPC_HINT);
        }
        let options = self.options(&function.options);
        let (mut method, code) = self.method(function, &options);
        method.name = Method::DEFAULT.to_owned();
        method.description.clear();
        let head = (&function.name, &function.description);
        self.entry(head, EntryKind::Function, options, vec![(method, code)])
    }

    pub(super) fn class(&mut self, class: &ast::Class) -> (Entry, EntryCode) {
        if self.is_omnirpc() {
            self.diagnostics
                .error(class.name.span, "the OmniRPC dialect has no classes")
                .help("keep the state in `Globals`, or use the Ninf-G dialect");
        }
        self.semicolons(&class.members, |member| match member {
            Member::State(_) => Ending::Brace,
            Member::Method(method) => Ending::of(&method.body),
            Member::Semicolon => Ending::IsSemicolon,
            Member::Error => Ending::Unknown,
        });
        let mut options = self.options(&class.options);
        options.has_state = class
            .members
            .iter()
            .any(|member| matches!(member.value, Member::State(_)));
        if let Some(language) = options
            .language
            .take()
            .filter(|language| language.value != Language::C)
        {
            self.diagnostics
                .warning(language.span, "`Language` has no effect on a class")
                .help("name the language in each `Calls`");
        }
        self.misplaced(
            &class.options,
            true,
            "this option belongs to a method, not to its class",
        );

        let (mut methods, mut state) = (Vec::<(Method, _)>::new(), Vec::new());
        let (mut names, mut callbacks) = (Names::default(), Names::default());
        let mut roles = vec![
            ("_initialize", Role::Initialize),
            ("_finalize", Role::Finalize),
        ];
        for member in &class.members {
            let written = match &member.value {
                Member::Method(written) => written,
                Member::State(block) => {
                    state.push(*block);
                    continue;
                }
                _ => continue,
            };
            names.declare("method", &written.name, self.diagnostics);
            self.misplaced(
                &written.options,
                false,
                "this option belongs to the class, not to a method",
            );
            let (mut method, code) = self.method(written, &options);
            if let Body::Runs(line) = code.body {
                self.diagnostics
                    .error(line, "a program keeps no state, so it cannot be a method")
                    .help("make it a `Define`");
            }
            // In C each callback is a function at file scope, which the whole class shares.
            for param in written.params.iter().filter(|_| !code.is_rust()) {
                if let ast::Param::Callback(_, name, _) = param {
                    callbacks.declare("callback", name, self.diagnostics);
                }
            }
            if let Some(at) = roles
                .iter()
                .position(|(prefix, _)| method.name.starts_with(prefix))
            {
                let (prefix, role) = roles.remove(at);
                method.role = role;
                if !written.params.is_empty() {
                    self.diagnostics
                        .error(
                            written.name.span,
                            format!(
                                "`{}` runs automatically, so it cannot have parameters",
                                method.name
                            ),
                        )
                        .help(format!(
                            "remove them, or choose a name that does not start with `{prefix}`"
                        ));
                }
            }
            methods.push((method, code));
        }
        if methods.is_empty()
            && !class
                .members
                .iter()
                .any(|member| matches!(member.value, Member::Error))
        {
            self.diagnostics
                .error(class.name.span, "this class has no methods")
                .help("add a `DefMethod`");
        }

        let (entry, mut code) = self.entry(
            (&class.name, &class.description),
            EntryKind::Class,
            options,
            methods,
        );
        match code
            .methods
            .iter()
            .find(|method| method.is_rust())
            .map(|method| method.span)
        {
            Some(rust) => code.rust_state = self.rust_class(rust, &code.methods, &state),
            None => code.state = state,
        }
        (entry, code)
    }

    fn entry(
        &mut self,
        (name, description): (&Text, &Option<Text>),
        kind: EntryKind,
        options: Options,
        methods: Vec<(Method, MethodCode)>,
    ) -> (Entry, EntryCode) {
        let (methods, code): (Vec<_>, Vec<_>) = methods.into_iter().unzip();
        let mut entry = Entry::new(&self.program.module, &name.value, kind, methods);
        entry.description = describe(description);
        entry.backend = options.backend;
        if let Some(file) = options
            .required
            .first()
            .filter(|_| code.iter().any(MethodCode::is_rust))
        {
            self.diagnostics
                .error(file.span, "`Required` files are private to an entry's C code, and this entry is written in Rust")
                .help("link them from build.rs instead");
        }
        let calls_cpp = |method: &MethodCode| matches!(&method.body, Body::Call(call) if call.language == Language::Cpp);
        let code = EntryCode {
            span: name.span,
            // A program's files are in its command, and are not compiled.
            required: match code.iter().any(|it| matches!(it.body, Body::Runs(_))) {
                true => Vec::new(),
                false => options.required,
            },
            declines_isolation: options.declines_isolation,
            is_cpp: options
                .language
                .is_some_and(|language| language.value == Language::Cpp)
                || code.iter().any(calls_cpp),
            methods: code,
            ..EntryCode::default()
        };
        (entry, code)
    }

    fn method(&mut self, written: &ast::Method, options: &Options) -> (Method, MethodCode) {
        for option in &written.options {
            if let Opt::Check(answer) = &option.value
                && !["yes", "no"].contains(&&*answer.value.to_ascii_lowercase())
            {
                self.diagnostics
                    .error(answer.span, "`Check` takes \"yes\" or \"no\"");
            }
        }
        let errors = self.diagnostics.errors();
        let (params, code) = self.params(&written.params, options);
        let mut method = Method::new(&written.name.value, params);
        method.description = describe(&written.description);
        method.shrink = options.shrink;
        for option in &written.options {
            if let Opt::CalcOrder(cost) = &option.value {
                method.calc_order = self.calc_order(cost, &method.params);
            }
        }
        // Without all the parameters, their names in a call would be reported as unknown.
        let is_whole =
            self.diagnostics.errors() == errors && method.params.len() == written.params.len();
        let body = match &written.body {
            ast::Body::Block(block) => Body::Block(*block),
            ast::Body::Calls(call) => self.call(call, (&method.params, &code), is_whole, options),
            ast::Body::Runs(line) => {
                for param in &mut method.params {
                    param.is_character =
                        param.takes_letter() && param.ty == Type::Number(Number::I8);
                }
                let command = is_whole.then(|| self.runs(line, &method.params, options));
                method.command = command.flatten();
                let command = method.command.as_deref();
                if let Some(param) = command.and_then(|it| super::runs::unused(it, &method.params))
                {
                    self.diagnostics
                        .error(
                            line.span,
                            format!("the program would not get `{}`", param.name),
                        )
                        .help(format!("put `{{{}}}` in the line", param.name));
                }
                Body::Runs(line.span)
            }
        };
        let is_fortran = matches!(&body, Body::Call(call) if call.language == Language::Fortran);
        for (at, param) in method.params.iter().enumerate() {
            let is_made =
                matches!(&body, Body::Call(call) if call.passes(at) || call.result == Some(at));
            if matches!(param.shape, Shape::Dynamic(_)) && !(is_fortran && is_made) {
                self.diagnostics
                    .error(code[at].span, "`:` needs a Fortran routine that allocates the array")
                    .help(format!("pass it in `Calls \"Fortran\"`, or give it a bound: `OUT int *count, {} {} {}(count <= 1000)`", param.mode, param.ty, param.name));
            }
        }
        if let Body::Call(call) = &body {
            super::calls::mark_brackets(call, &mut method.params, &code);
        }
        let code = MethodCode {
            span: written.name.span,
            params: code,
            body,
            is_checked: (written.options.iter().rev())
                .find_map(|option| match &option.value {
                    Opt::Check(answer) => Some(!answer.value.eq_ignore_ascii_case("no")),
                    _ => None,
                })
                .unwrap_or(true),
        };
        if code.has_c() {
            self.c_names(&written.params);
        }
        (method, code)
    }

    fn options(&mut self, written: &[Spanned<Opt>]) -> Options {
        let mut options = Options::default();
        for option in written {
            match &option.value {
                Opt::Required(files) => {
                    let named = |file: &str| Spanned {
                        value: file.to_owned(),
                        span: files.span,
                    };
                    options.required = files.value.split_whitespace().map(named).collect();
                }
                Opt::Backend(name) => match &*name.value.to_ascii_uppercase() {
                    "MPI" => options.backend = Backend::Mpi,
                    "BLACS" => options.backend = Backend::Blacs,
                    _ => {
                        self.diagnostics
                            .error(name.span, "unknown back end")
                            .help("write \"MPI\" or \"BLACS\", or leave `Backend` out for a single process");
                    }
                },
                Opt::Shrink(answer) => {
                    options.shrink = answer.value.eq_ignore_ascii_case("yes");
                    if !options.shrink && !answer.value.eq_ignore_ascii_case("no") {
                        self.diagnostics
                            .warning(answer.span, "anything but \"yes\" leaves `Shrink` off")
                            .help("write \"yes\" or \"no\"");
                    }
                }
                Opt::Isolate(answer) => {
                    options.declines_isolation = answer.value.eq_ignore_ascii_case("no");
                    if !options.declines_isolation && !answer.value.eq_ignore_ascii_case("yes") {
                        self.diagnostics
                            .error(answer.span, "`Isolate` takes \"yes\" or \"no\"");
                    }
                }
                Opt::Language(name) => {
                    options.language = Some(Spanned {
                        value: self.language(name),
                        span: option.span,
                    })
                }
                Opt::CalcOrder(_) | Opt::Check(_) => {}
            }
        }
        options
    }

    /// Reports each option of a method, or each of the other options.
    fn misplaced(&mut self, options: &[Spanned<Opt>], of_method: bool, message: &str) {
        for option in options
            .iter()
            .filter(|option| matches!(option.value, Opt::CalcOrder(_) | Opt::Check(_)) == of_method)
        {
            self.diagnostics
                .error(option.span, message)
                .help("move it there");
        }
    }

    /// Checks a class that has a method in `rust`, and returns the type of its state.
    fn rust_class(&mut self, rust: Span, methods: &[MethodCode], state: &[Span]) -> Option<String> {
        if let Some(other) = methods.iter().find(|method| !method.is_rust()) {
            self.diagnostics
                .error(other.span, "a class cannot mix Rust with other languages")
                .related(rust, "this method is in Rust")
                .help("write all its methods in Rust, or none");
            return None;
        }
        let block = *state.last()?;
        let words = crate::c_text::pieces(&self.text[..block.end], block.start);
        let words: Vec<_> = words
            .map(|word| String::from_utf8_lossy(&self.text[word]))
            .collect();
        let is_name = |word: &str| {
            word.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let words = words.strip_suffix(&[";".into()]).unwrap_or(&words);
        let is_type = !words.is_empty()
            && words
                .iter()
                .all(|word| is_name(word) || "<>:,()[];".contains(&**word))
            && !words
                .windows(2)
                .any(|pair| is_name(&pair[0]) && is_name(&pair[1]));
        if state.len() > 1 || !is_type {
            self.diagnostics
                .error(
                    Span {
                        start: block.start - 1,
                        end: block.end + 1,
                    },
                    "a class in Rust has one `DefState`, which names a Rust type",
                )
                .help("write it like `DefState { crate::solver::State }`");
        }
        Some(words.concat().replace(',', ", ").replace(';', "; "))
    }
}

fn describe(description: &Option<Text>) -> String {
    description
        .as_ref()
        .map(|text| text.value.trim().to_owned())
        .unwrap_or_default()
}
