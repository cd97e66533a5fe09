//! One method in C: its callbacks, its parameters as local variables, and its body.

use ninf_model::{Backend, Entry, EntryKind, Method, Number, Param, Shape, Type};

use super::call::Caller;
use super::expr::integer;
use super::streams;
use super::writer::Writer;
use crate::binding::{Binding, Linkage, Passing, assumed_arguments, elements};
use crate::c_text;
use crate::preprocess::Source;
use crate::program::{Arg, Body, Call, EntryCode, Language, MethodCode, ParamCode};

const SIGNATURE: &str =
    "(const struct ninf_runtime *ninf_glue_table, void **ninf_glue_args) NINF_GLUE_NOEXCEPT";

pub(crate) struct Routine<'a> {
    /// The name of its C function.
    pub symbol: String,
    /// Its position among the program's methods.
    pub number: usize,
    /// The number of its unit.
    pub unit: usize,
    /// Whether what may give a wrong result is an error, as it is everywhere but under `ng_gen`.
    pub is_strict: bool,
    /// Whether it is built as Ninf-G built it.
    pub is_ninfg: bool,
    pub entry: &'a Entry,
    pub entry_code: &'a EntryCode,
    pub method: &'a Method,
    pub code: &'a MethodCode,
}

impl Routine<'_> {
    /// The `char` parameters that Fortran reads as `character`, as items of `Characters`.
    pub fn characters(&self, binding: &Binding) -> impl Iterator<Item = (usize, usize)> {
        let is_fortran = (self.call()).is_some_and(|it| it.language == Language::Fortran);
        binding.operands.iter().filter_map(move |operand| {
            let Arg::Param(at) = operand.arg else {
                return None;
            };
            let param = &self.method.params[at];
            let is_text = match (&param.ty, &binding.route) {
                (Type::Number(_), Linkage::Shim { .. }) => operand.dummy.is_text(),
                // A library's routine may take an `integer(1)`, so `Check "no"` is a way out.
                (Type::Number(Number::I8), _) => is_fortran && self.code.is_checked,
                _ => false,
            };
            (is_text && param.mode.is_sent()).then_some((self.number, at))
        })
    }

    fn params(&self) -> impl Iterator<Item = (usize, (&Param, &ParamCode))> {
        self.method.params.iter().zip(&self.code.params).enumerate()
    }

    pub fn call(&self) -> Option<&Call> {
        match &self.code.body {
            Body::Call(call) => Some(call),
            _ => None,
        }
    }

    /// The symbol of its Fortran shim.
    pub fn shim(&self) -> String {
        format!("{}_shim", self.symbol)
    }

    pub(super) fn write_callbacks(&self, out: &mut Writer) {
        out.line(format!(
            "NINF_GLUE_EXTERN void {}{SIGNATURE};\n",
            self.symbol
        ));
        let is_fortran = self
            .call()
            .is_some_and(|call| call.language == Language::Fortran);
        for (at, (callback, code)) in self.params() {
            if let Type::Callback(params) = &callback.ty {
                // Fortran's `call report(...)` reaches a callback that is named `report_`.
                let fortran = (is_fortran && !self.is_ninfg && callback.name.ends_with('_'))
                    .then(|| assumed_arguments(params, &code.inner));
                self.write_callback(&callback.name, at, fortran.as_deref(), out);
            }
        }
    }

    /// Declares the routine that it calls, and defines the callbacks that it passes to Fortran.
    pub(super) fn write_prototype(&self, caller: &Caller, is_first: bool, out: &mut Writer) {
        let mut written = Vec::new();
        for operand in &caller.binding.operands {
            if let (Passing::Callback(args), Arg::Param(at)) = (&operand.passing, &operand.arg)
                && !written.contains(at)
            {
                written.push(*at);
                self.write_callback(&self.fortran_callback(*at), *at, Some(args), out);
            }
        }
        if is_first {
            caller.write_prototype(out);
        }
    }

    /// `is_mentioned` tells whether the user's file-scope code has a name in it.
    pub(super) fn write(
        &self,
        caller: Option<&Caller>,
        source: &Source,
        is_mentioned: &dyn Fn(&str) -> bool,
        out: &mut Writer,
    ) {
        let (symbol, entry) = (&self.symbol, self.entry.path());
        // Compilers and `assert` print this name.
        let body = match self.entry.kind {
            EntryKind::Function => format!("ninf_body_of_{}", self.entry.name),
            _ => format!("ninf_body_of_{}_{}", self.entry.name, self.method.name),
        };
        out.line(format!("\n/* {entry}: {} */", self.method.name));
        out.line(format!(
            "static void {body}(void **ninf_glue_args NINF_GLUE_UNUSED)\n{{"
        ));
        for (at, (param, code)) in self
            .params()
            .filter(|(_, (param, _))| !matches!(param.ty, Type::Callback(_)))
        {
            let (variable, pointer) = (declare(param, code, &param.name), pointer_to(code.c_type));
            let deref = if param.shape == Shape::Scalar {
                "*"
            } else {
                ""
            };
            out.line_for(
                code.span,
                format!(
                    "    {variable} NINF_GLUE_UNUSED = {deref}({pointer})ninf_glue_args[{at}];"
                ),
            );
        }
        // Ninf-G pasted the body into a `main` with these variables, which a body could use undeclared.
        let mut variables = vec![("error", None), ("result", None)];
        if self.entry.backend != Backend::Normal {
            variables.push(("ng_stub_rank", Some("MPI_Comm_rank")));
            variables.push(("nprocs", Some("MPI_Comm_size")));
        }
        for (name, query) in variables {
            if matches!(self.code.body, Body::Block(block) if uses_variable(source.slice(block), name))
                && !is_mentioned(name)
                && !self.method.params.iter().any(|param| param.name == name)
            {
                out.line(format!("    int {name} NINF_GLUE_UNUSED = 0;"));
                if let Some(query) = query {
                    out.line(format!("    {query}(MPI_COMM_WORLD, &{name});"));
                }
            }
        }
        if caller.is_some() {
            out.line("    struct ninf_glue_block *ninf_glue_blocks NINF_GLUE_ON_EXIT(ninf_glue_release) = NULL;");
        }
        // A loop, so that `break` ends the body; a block, so that the body may redeclare a parameter.
        out.line("    do {");
        let returns_text = |(_, (param, code)): (_, (&Param, &ParamCode))| {
            param.mode.is_returned()
                && matches!(param.ty, Type::String | Type::File)
                && !code.is_stream()
        };
        let must_finish = self.params().any(returns_text);
        if must_finish {
            out.line("    int ninf_glue_is_done NINF_GLUE_ON_EXIT(ninf_glue_finish) = 0;");
        }
        match (&self.code.body, caller) {
            (Body::Block(block), _) => out.block(*block),
            (_, Some(caller)) => caller.write(out),
            _ => unreachable!("methods in Rust get no C"),
        }
        // The `;` lets a label end the body.
        out.line(if must_finish {
            "    ; ninf_glue_finish(&ninf_glue_is_done);"
        } else {
            "    ;"
        });
        out.line("    } while (0);");
        out.line(format!("}}\n\nvoid {symbol}{SIGNATURE}\n{{"));
        out.line(format!(
            "    ninf_glue_shared_runtime = ninf_glue_table;\n    ninf_glue_running = {symbol};\n    \
             ninf_glue_values = ninf_glue_args;\n    ninf_glue_shared_deadline = ninf_glue_is_refused = 0;\n    ninf_glue_shared_enter({});",
            self.unit
        ));
        streams::around(self.method, self.code, out, &body);
        for (at, (param, code)) in self.params() {
            if param.ty == Type::File && param.mode.is_returned() && !code.is_stream() {
                // A body may have stored paths that ended with it.
                let are_alive = caller.is_some() || param.shape == Shape::Scalar;
                let count = if are_alive {
                    integer(&elements(param), self.code)
                } else {
                    "0".to_owned()
                };
                out.line(format!(
                    "    ninf_glue_flush((char **)ninf_glue_args[{at}], {count});"
                ));
            }
        }
        out.line("    ninf_glue_shared_leave();\n    ninf_glue_running = NULL;\n}");
    }
}

/// `T name` for a scalar, and `T *name` for anything else.
pub(super) fn declare(param: &Param, code: &ParamCode, name: &str) -> String {
    match param.shape {
        Shape::Scalar if code.c_type.ends_with('*') => format!("{}{name}", code.c_type),
        Shape::Scalar => format!("{} {name}", code.c_type),
        _ => pointer_to(code.c_type) + name,
    }
}

pub(super) fn pointer_to(c_type: &str) -> String {
    format!("{c_type}{}*", if c_type.ends_with('*') { "" } else { " " })
}

pub(super) fn list(formals: Vec<String>) -> String {
    if formals.is_empty() {
        "void".to_owned()
    } else {
        formals.join(", ")
    }
}

/// Whether `name` occurs in the code, and never as a function that is called.
fn uses_variable(code: &[u8], name: &str) -> bool {
    let pieces = || c_text::pieces(code, 0).map(|piece| &code[piece]);
    let is_called = pieces()
        .zip(pieces().skip(1))
        .any(|(word, next)| word == name.as_bytes() && next == b"(");
    !is_called && c_text::mentions(code, name)
}
