//! The C functions through which a routine reaches the client's callbacks.

use ninf_model::{EntryKind, Expr, Mode, Param, Shape, Type};

use super::expr::integer;
use super::method::{Routine, declare, list};
use super::writer::{Writer, quote};
use crate::binding::{declaration, elements, fortran_dims};
use crate::declarations::c::spelling;
use crate::declarations::fortran::{Dims, FType, Size, Variable};

/// The parts of the function, which grow with each parameter.
#[derive(Default)]
struct Parts {
    formals: Vec<String>,
    /// The lengths of strings and then the shapes of arrays, which follow the other formals.
    lengths: Vec<String>,
    shapes: Vec<String>,
    before: Vec<String>,
    pointers: Vec<String>,
    after: Vec<String>,
}

impl Routine<'_> {
    /// The symbol of the function that takes the arguments of callback `at` as Fortran passes them.
    pub fn fortran_callback(&self, at: usize) -> String {
        format!("{}_callback_{at}", self.symbol)
    }

    /// Defines the function `name`. It takes its arguments as C passes them, or else as `fortran` says.
    pub(super) fn write_callback(
        &self,
        name: &str,
        at: usize,
        fortran: Option<&[Variable]>,
        out: &mut Writer,
    ) {
        let (Type::Callback(params), code) = (&self.method.params[at].ty, &self.code.params[at])
        else {
            return;
        };
        let (mut parts, mut result) = (Parts::default(), None);
        for (k, (param, code)) in params.iter().zip(&code.inner).enumerate() {
            let (own, variable) = (format!("ninf_glue_{k}"), fortran.map(|it| &it[k]));
            let stored = variable
                .and_then(|it| it.ty.storage())
                .filter(|_| matches!(param.ty, Type::Number(_)));
            let c_type = match variable.map(|it| &it.ty) {
                Some(FType::Logical(_)) => stored.map_or(code.c_type, spelling),
                _ => code.c_type,
            };
            if code.is_result {
                parts.pointers.push(format!("&{own}"));
                result = Some((c_type, own));
            } else if let Some(variable) = variable {
                self.add_fortran_argument(&mut parts, (param, params), variable, &own, c_type);
            } else {
                parts.formals.push(declare(param, code, &own));
                parts.pointers.push(if param.shape == Shape::Scalar {
                    format!("&{own}")
                } else {
                    own
                });
            }
        }
        if let Some(args) = fortran.filter(|_| self.is_strict) {
            let guard = |(param, arg)| self.size_guard(param, arg, args);
            parts
                .before
                .extend(params.iter().zip(args).filter_map(guard));
        }
        if params
            .iter()
            .any(|param| param.ty == Type::File && param.mode.is_sent())
        {
            parts.before.push("ninf_glue_flush(NULL, 0);".to_owned());
        }
        let has_status = result.is_none() && fortran.is_none();
        let (result_type, returned) = result.unwrap_or(("int", "ninf_glue_status".to_owned()));
        let formals = list([parts.formals, parts.lengths, parts.shapes].concat());
        out.line_for(
            code.span,
            format!("NINF_GLUE_EXTERN {result_type} {name}({formals})"),
        );
        out.line("{\n    struct ninf_glue_block *ninf_glue_blocks = NULL;\n    int ninf_glue_status NINF_GLUE_UNUSED = 0;");
        out.line(format!("    void *ninf_glue_args[{}];", params.len() + 1));
        if let Some(result) = code.inner.last().filter(|it| it.is_result) {
            out.line(format!(
                "    {} {returned};\n    memset(&{returned}, 0, sizeof {returned});",
                result.c_type
            ));
        }
        out.line(format!("    if (ninf_glue_running == {}) {{", self.symbol));
        parts
            .before
            .iter()
            .for_each(|line| out.line(format!("        {line}")));
        for (k, pointer) in parts.pointers.iter().enumerate() {
            out.line(format!("        ninf_glue_args[{k}] = {pointer};"));
        }
        out.line(format!(
            "        ninf_glue_status = !ninf_glue_is_refused && ninf_glue_call_back({}, {at}, ninf_glue_args);",
            self.unit
        ));
        parts
            .after
            .iter()
            .for_each(|line| out.line(format!("        {line}")));
        out.line("    }");
        if !has_status {
            let name = &self.method.params[at].name;
            let method = match self.entry.kind {
                EntryKind::Function => &self.entry.name,
                _ => &self.method.name,
            };
            out.line(format!(
                "    else ninf_glue_refuse(\"the callback `{name}` was kept and called after `{method}` had returned; \
                 pass it to the routine that calls it\");\n    if (!ninf_glue_status) ninf_glue_callback_failed(\"{name}\");"
            ));
        }
        out.line(format!(
            "    ninf_glue_release(&ninf_glue_blocks);\n    return {returned};\n}}\n"
        ));
    }

    /// The method's integer that sizes a callback's arrays, if the callback's own `param` has its name.
    fn namesake(&self, param: &Param, params: &[Param]) -> Option<usize> {
        let mut found = None;
        for array in params.iter().filter(|_| param.can_size()) {
            elements(array).for_each_param(&mut |at| {
                found = found.or((self.method.params[at].name == param.name).then_some(at));
            });
        }
        found
    }

    /// Compares an array's size with the one in the callback's interface, whose arguments are `args`.
    fn size_guard(&self, param: &Param, arg: &Variable, args: &[Variable]) -> Option<String> {
        let Dims::Explicit(extents) = &arg.dims else {
            return None;
        };
        let factor = |extent: &Option<Size>| match extent.as_ref()? {
            Size::Const(size) => Some(format!("{size}L")),
            Size::Value(name) => {
                let k = args.iter().position(|it| it.name == *name)?;
                let star = if args[k].is_value { "" } else { "*" };
                Some(format!("ninf_glue_apply({star}ninf_glue_{k}, '>', 0)"))
            }
            _ => None,
        };
        let factors: Option<Vec<_>> = extents.iter().map(factor).collect();
        let (size, actual) = (integer(&elements(param), self.code), factors?.join(" * "));
        let declared = declaration(param, &self.method.params);
        let what = quote(format!("the size of the callback's `{declared}`").as_bytes());
        Some(format!(
            "ninf_glue_compare({size} == {actual}, {what}, {size}, \"that in its interface\", {actual}, \"correct the IDL\");"
        ))
    }

    fn add_fortran_argument(
        &self,
        parts: &mut Parts,
        (param, params): (&Param, &[Param]),
        variable: &Variable,
        own: &str,
        c_type: &str,
    ) {
        let is_text = !matches!(param.ty, Type::Number(_));
        let is_one_text = is_text && param.mode == Mode::In && param.shape == Shape::Scalar;
        let (formal, mut pointer) = match () {
            () if is_one_text => (format!("char *{own}"), format!("&{own}")),
            () if variable.is_value => (format!("{c_type} {own}"), format!("&{own}")),
            () => (format!("{c_type} *{own}"), own.to_owned()),
        };
        parts.formals.push(formal);
        if variable.is_text() {
            parts
                .lengths
                .push(format!("size_t {own}_length NINF_GLUE_UNUSED"));
        }
        if is_one_text {
            parts.before.push(format!(
                "{own} = ninf_glue_text(&ninf_glue_blocks, {own}, (long){own}_length);"
            ));
        }
        if let Some(outer) = self.namesake(param, params).filter(|_| self.is_strict) {
            let (size, name) = (integer(&Expr::Param(outer), self.code), &param.name);
            let actual = format!("(long)*{pointer}");
            parts.before.push(format!(
                "ninf_glue_compare({size} == {actual}, \"the `{name}` that sizes a callback's arrays\", {size}, \
                 \"the one that the routine passes to it\", {actual}, \"correct the sizes, or rename the callback's own\");"
            ));
        }
        if let Dims::Open(_) = variable.dims {
            parts.shapes.push(format!("const long *{own}_shape"));
            let declared = declaration(param, &self.method.params);
            for (at, dim) in fortran_dims(param).iter().enumerate() {
                let (size, actual) = (integer(&dim.size, self.code), format!("{own}_shape[{at}]"));
                let what = quote(
                    format!("dimension {} of the callback's `{declared}`", at + 1).as_bytes(),
                );
                parts.before.push(format!(
                    "ninf_glue_compare({size} == {actual}, {what}, {size}, \"that of the routine's array\", {actual}, \"correct the IDL\");"
                ));
            }
        }
        if let (FType::Logical(kind), Type::Number(number)) = (&variable.ty, &param.ty) {
            let (width, count) = (number.size(), integer(&elements(param), self.code));
            let at = parts.pointers.len();
            if param.mode.is_returned() {
                parts.after.push(format!("ninf_glue_copy_truths({pointer}, {kind}, ninf_glue_args[{at}], {width}, {count});"));
            }
            pointer =
                format!("ninf_glue_truths(&ninf_glue_blocks, {width}, {pointer}, {kind}, {count})");
        }
        parts.pointers.push(pointer);
    }
}
