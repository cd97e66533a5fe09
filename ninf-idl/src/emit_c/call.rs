//! A `Calls` in C: its arguments, the call itself, and its results.

use ninf_model::{Expr, Mode, Number, Param, Shape, Type};

use super::expr::integer;
use super::method::{Routine, declare, list, pointer_to};
use super::writer::{Writer, quote};
use crate::binding::{
    Binding, Linkage, Operand, Passing, TextLength, declaration, elements, fortran_dims,
};
use crate::declarations::c::spelling;
use crate::program::{Arg, Call, Language, Lengths};

/// A call, with the method that it is the body of.
pub(super) struct Caller<'a> {
    pub routine: &'a Routine<'a>,
    pub call: &'a Call,
    pub binding: &'a Binding,
}

impl Caller<'_> {
    fn param(&self, operand: &Operand) -> Option<(usize, &Param)> {
        match operand.arg {
            Arg::Param(at) => Some((at, &self.routine.method.params[at])),
            _ => None,
        }
    }

    fn integer(&self, expr: &Expr) -> String {
        integer(expr, self.routine.code)
    }

    /// How many elements an operand has.
    fn count(&self, operand: &Operand) -> String {
        match (self.param(operand), &operand.arg) {
            (Some((_, param)), _) => self.integer(&elements(param)),
            _ => "1L".to_owned(),
        }
    }

    /// The name under which the glue calls.
    fn callee(&self) -> String {
        match &self.binding.route {
            Linkage::Named { symbol, .. } => symbol.clone(),
            Linkage::Aliased { .. } => format!("ninf_glue_routine_of_{}", self.routine.symbol),
            Linkage::Shim { .. } => self.routine.shim(),
        }
    }

    /// Each argument of a direct call, with its type.
    fn arguments(&self) -> Vec<(String, String)> {
        let is_aliased = matches!(self.binding.route, Linkage::Aliased { .. });
        let (mut arguments, mut lengths) = (Vec::new(), Vec::new());
        for (k, operand) in self.binding.operands.iter().enumerate() {
            let data = format!("ninf_glue_arg[{k}].data");
            let (ty, value) = match &operand.passing {
                Passing::Value(ty) => (ty.to_string(), format!("ninf_glue_{k}[0]")),
                Passing::Address(ty) => (pointer_to(ty), format!("ninf_glue_{k}")),
                Passing::Pointer(_) => ("void *".to_owned(), data),
                Passing::Logical(_) => ("int *".to_owned(), format!("(int *){data}")),
                Passing::Text(_) => ("char *".to_owned(), format!("(char *){data}")),
                Passing::Callback(_) => (
                    "void *".to_owned(),
                    format!("(void *)ninf_glue_arg[{k}].function"),
                ),
                Passing::Plain => self.plain(operand),
            };
            arguments.push(match is_aliased && ty.ends_with('*') {
                true => ("void *".to_owned(), format!("(void *){value}")),
                false => (ty, value),
            });
            if operand.has_length {
                let length = match (&operand.passing, self.param(operand)) {
                    (Passing::Text(_), _) => format!("(size_t)ninf_glue_arg[{k}].length"),
                    (
                        _,
                        Some((
                            _,
                            Param {
                                ty: Type::Number(_),
                                ..
                            },
                        )),
                    ) => format!("(size_t){}", self.count(operand)),
                    _ => format!("ninf_glue_length({})", self.value(operand)),
                };
                let list = if self.call.lengths == Lengths::JustAfter {
                    &mut arguments
                } else {
                    &mut lengths
                };
                list.push(("size_t".to_owned(), length));
            }
        }
        [arguments, lengths].concat()
    }

    fn plain(&self, operand: &Operand) -> (String, String) {
        let value = self.value(operand);
        match (self.param(operand), &operand.arg) {
            // C lets a `void *` stand for any function, so a header's own type for it does no harm.
            (
                Some((
                    _,
                    Param {
                        ty: Type::Callback(_),
                        ..
                    },
                )),
                _,
            ) if self.call.language != Language::Cpp => {
                ("void *".to_owned(), format!("(void *){value}"))
            }
            (Some((at, param)), _) if !matches!(param.ty, Type::Callback(_)) => (
                declare(param, &self.routine.code.params[at], "")
                    .trim_end()
                    .to_owned(),
                value,
            ),
            (_, Arg::Text(_)) => ("char *".to_owned(), format!("(char *){value}")),
            _ => (format!("__typeof__({value})"), value),
        }
    }

    /// An operand before any conversion.
    fn value(&self, operand: &Operand) -> String {
        match &operand.arg {
            Arg::Param(at) => self.routine.method.params[*at].name.clone(),
            Arg::Global(text) | Arg::Real(text) => text.clone(),
            Arg::Text(text) => quote(text.as_bytes()),
            Arg::Bool(truth) => u8::from(*truth).to_string(),
            Arg::Integer(expr) => {
                let (value, params) = (self.integer(expr), &self.routine.method.params);
                operand.range.map_or(value.clone(), |number| {
                    let (least, most) = range(number);
                    let what = format!(
                        "the argument `{}` must fit the type `{number}`",
                        expr.to_idl(params)
                    );
                    format!(
                        "ninf_glue_within({value}, {least}L, {most}L, {})",
                        quote(what.as_bytes())
                    )
                })
            }
        }
    }

    fn result_type(&self) -> &'static str {
        match self.binding.result.as_ref().map(|it| &it.passing) {
            Some(Passing::Value(ty)) => ty,
            Some(_) => "char *",
            None => "void",
        }
    }

    /// Declares the routine from the arguments that it is given.
    pub fn write_prototype(&self, out: &mut Writer) {
        let (callee, result) = (self.callee(), self.result_type());
        let mut formals: Vec<_> = self.arguments().into_iter().map(|(ty, _)| ty).collect();
        let prototype = match &self.binding.route {
            Linkage::Named {
                is_declared: true, ..
            } => return,
            Linkage::Named { .. } if self.call.language == Language::Cpp => {
                format!("extern {result} {callee}({});", list(formals))
            }
            Linkage::Named { .. } if self.routine.is_strict && self.binding.result.is_some() => {
                let formals = list(formals);
                format!(
                    "NINF_GLUE_AS_BUILT_IN NINF_GLUE_EXTERN {result} {callee}({formals}); NINF_GLUE_STRICT_END"
                )
            }
            Linkage::Named { .. } => {
                format!("NINF_GLUE_EXTERN {result} {callee}({});", list(formals))
            }
            Linkage::Aliased { symbol, fixed } => {
                if let Some(fixed) = *fixed {
                    formals.splice(fixed.., ["...".to_owned()]);
                }
                format!(
                    "NINF_GLUE_EXTERN {result} {callee}({}) __asm__({});",
                    list(formals),
                    quote(symbol.as_bytes())
                )
            }
            Linkage::Shim { .. } => {
                format!("NINF_GLUE_EXTERN void {callee}(struct ninf_glue_arg *);")
            }
        };
        out.line_for(self.call.span, prototype);
    }

    /// The statements of the body. `ninf_glue_blocks` lasts until the runtime has copied the strings.
    pub fn write(&self, out: &mut Writer) {
        let binding = self.binding;
        let is_shim = matches!(binding.route, Linkage::Shim { .. });
        let operands = || {
            (binding.operands.iter())
                .chain(binding.result.iter().filter(|_| is_shim))
                .enumerate()
        };
        let mut line = |text: String| out.line_for(self.call.span, format!("    {text}"));
        line(format!(
            "struct ninf_glue_arg ninf_glue_arg[{}] NINF_GLUE_UNUSED;",
            binding.operands.len() + 1
        ));
        operands().for_each(|(k, operand)| {
            self.prepare(k, operand, is_shim)
                .into_iter()
                .for_each(&mut line)
        });
        for guard in &binding.guards {
            let [given, declared, elements] =
                [&guard.given.0, &guard.declared.0, &guard.elements].map(|it| self.integer(it));
            let [one, other] = [&guard.given.1, &guard.declared.1].map(|it| quote(it.as_bytes()));
            let op = if guard.is_exact { "==" } else { ">=" };
            line(format!(
                "ninf_glue_compare({given} {op} {declared} || {elements} == 0, {one}, {given}, {other}, {declared}, \
                 \"correct the IDL or the sizes, or write `Check \\\"no\\\"` if that is meant\");"
            ));
        }
        line("if (ninf_glue_is_refused) break;".to_owned());
        let arguments = match is_shim {
            true => vec!["ninf_glue_arg".to_owned()],
            false => self
                .arguments()
                .into_iter()
                .map(|(_, value)| value)
                .collect(),
        };
        let call = format!("{}({})", self.callee(), arguments.join(", "));
        let call = match binding
            .result
            .as_ref()
            .filter(|_| !is_shim)
            .and_then(|it| self.param(it))
        {
            Some((
                _,
                Param {
                    name,
                    ty: Type::String,
                    ..
                },
            )) => format!(
                "{{ const char *ninf_glue_result = {call}; *{name} = (char *)ninf_glue_result; }}"
            ),
            Some((
                _,
                Param {
                    name,
                    ty: Type::Number(Number::Bool),
                    ..
                },
            )) => format!("*{name} = {call} != 0;"),
            Some((_, Param { name, .. })) => format!("*{name} = {call};"),
            None => format!("{call};"),
        };
        let has_conversions = matches!(
            binding.route,
            Linkage::Named {
                is_declared: true,
                ..
            }
        ) && self.routine.is_strict;
        line(if has_conversions {
            format!("NINF_GLUE_LOSSLESS {call} NINF_GLUE_STRICT_END")
        } else {
            call
        });
        operands().for_each(|(k, operand)| self.finish(k, operand).into_iter().for_each(&mut line));
    }

    /// The statements that fill `ninf_glue_arg[k]`, or the variable `ninf_glue_K`.
    fn prepare(&self, k: usize, operand: &Operand, is_shim: bool) -> Vec<String> {
        let (arg, value, count) = (
            format!("ninf_glue_arg[{k}]"),
            self.value(operand),
            self.count(operand),
        );
        let param = self.param(operand).map(|(_, param)| param);
        let mut lines = Vec::new();
        if is_shim || matches!(operand.passing, Passing::Text(_)) {
            let length = match (&operand.passing, param.map(|it| &it.ty)) {
                (Passing::Logical(kind), _) => kind.to_string(),
                _ if operand.dummy.is_text() && operand.shape.is_empty() => count.clone(),
                (_, Some(Type::Number(number))) => number.size().to_string(),
                _ => "1".to_owned(),
            };
            lines.push(format!(
                "{arg}.blocks = &ninf_glue_blocks; {arg}.length = {length}; {arg}.rank = {};",
                operand.shape.len()
            ));
            lines.extend(
                (operand.shape.iter().enumerate())
                    .map(|(at, size)| format!("{arg}.shape[{at}] = {};", self.integer(size))),
            );
        }
        let is_dynamic = param.is_some_and(|it| matches!(it.shape, Shape::Dynamic(_)));
        let address = match param.map(|it| &it.shape) {
            Some(Shape::Scalar) => format!("&{value}"),
            _ => value.clone(),
        };
        match &operand.passing {
            _ if is_dynamic => lines.push(format!("{arg}.data = &{arg};")),
            // The second element is the imaginary part of a real constant.
            Passing::Value(ty) | Passing::Address(ty) => {
                let is_converted = !matches!(param.map(|it| &it.ty), Some(Type::Number(Number::C32 | Number::C64)));
                let cast = if is_converted && !matches!(operand.arg, Arg::Global(_)) { format!("({ty})") } else { String::new() };
                lines.push(format!("{ty} ninf_glue_{k}[2] = {{{cast}{value}}};"));
                lines.extend(is_shim.then(|| format!("{arg}.data = ninf_glue_{k};")));
            }
            Passing::Pointer(ty) => lines.push(format!("{{ const {ty} *ninf_glue_global = {value}; {arg}.data = (void *)ninf_glue_global; }}")),
            // Fortran takes a null address for an argument that is absent.
            Passing::Plain => lines.extend(is_shim.then(|| format!("{arg}.data = {value} ? (void *){value} : (void *)&{arg};"))),
            Passing::Logical(kind) => {
                lines.push(format!("{arg}.data = ninf_glue_truths(&ninf_glue_blocks, {kind}, {address}, sizeof *{address}, {count});"));
            }
            Passing::Text(length) => {
                let is_returned = param.is_some_and(|it| it.mode == Mode::Out && it.ty == Type::String);
                let length_in_c = match length {
                    TextLength::Fixed(length) => format!("ninf_glue_apply({}, '>', 0)", self.integer(length)),
                    _ if is_returned || param.is_some_and(|it| it.mode == Mode::Work && it.ty == Type::String) => "NINF_GLUE_TEXT_ROOM".to_owned(),
                    TextLength::Own if param.is_some_and(|it| it.mode == Mode::InOut && it.ty == Type::String) => "-1 - NINF_GLUE_TEXT_ROOM".to_owned(),
                    _ => "-1".to_owned(),
                };
                let (texts, name) = match param {
                    Some(param) => (format!("(const char *const *){address}"), format!("`{}`", param.name)),
                    None => {
                        lines.push(format!("const char *ninf_glue_{k} = {value};"));
                        (format!("&ninf_glue_{k}"), "a constant".to_owned())
                    }
                };
                lines.push(format!("ninf_glue_pad(&{arg}, {texts}, {count}, {length_in_c}, {});", quote(name.as_bytes())));
                if *length == TextLength::Terminated {
                    lines.push(format!("if (!ninf_glue_is_refused) ((char *){arg}.data)[{arg}.length] = 0;"));
                }
            }
            Passing::Callback(_) => {
                let function = self.routine.fortran_callback(self.param(operand).map_or(0, |(at, _)| at));
                lines.push(format!("{arg}.function = (void (*)(void)){function};"));
            }
        }
        lines
    }

    /// The statements that bring a converted or newly made value back to its parameter.
    fn finish(&self, k: usize, operand: &Operand) -> Vec<String> {
        let Some((at, param)) = self
            .param(operand)
            .filter(|(_, it)| it.mode.is_returned() && it.ty != Type::File)
        else {
            return Vec::new();
        };
        let (arg, name, count) = (
            format!("ninf_glue_arg[{k}]"),
            &param.name,
            self.count(operand),
        );
        let mut lines = if operand.is_made {
            self.check_made(&arg, operand, param)
        } else {
            Vec::new()
        };
        match operand.passing {
            Passing::Text(_) => return [lines, vec![format!("ninf_glue_trim({name}, {count}, &{arg});")]].concat(),
            Passing::Logical(kind) if operand.is_made => lines.push(format!(
                "{arg}.data = ninf_glue_truths(&ninf_glue_blocks, sizeof *{name}, {arg}.data, {kind}, ninf_glue_count(&{arg})); {arg}.length = sizeof *{name};"
            )),
            Passing::Logical(kind) => lines.push(format!("ninf_glue_copy_truths({name}, sizeof *{name}, {arg}.data, {kind}, {count});")),
            _ => {}
        }
        if matches!(param.shape, Shape::Dynamic(_)) {
            lines.push(format!("ninf_glue_deliver({at}, &{arg});"));
        } else if operand.is_made {
            let room: String = operand
                .shape
                .iter()
                .map(|size| self.integer(size) + ", ")
                .collect();
            lines.push(format!("{{ const long ninf_glue_room[] = {{{room}0}}; ninf_glue_store({name}, ninf_glue_room, &{arg}); }}"));
        }
        lines
    }

    /// The array and the dimension that set the parameter `length`. The others must agree with it.
    fn first_to_set(&self, length: usize) -> Option<(&String, usize)> {
        let operands = self.binding.operands.iter().chain(&self.binding.result);
        operands.filter(|it| it.is_made).find_map(|operand| {
            let (_, param) = self.param(operand)?;
            let at = fortran_dims(param)
                .iter()
                .position(|it| it.length == Some(length))?;
            Some((&param.name, at))
        })
    }

    /// Compares the shape that the routine chose with the parameter's, and sets its lengths.
    fn check_made(&self, arg: &str, operand: &Operand, param: &Param) -> Vec<String> {
        let (params, mut lines) = (&self.routine.method.params, Vec::new());
        for (at, dim) in fortran_dims(param)
            .into_iter()
            .enumerate()
            .take(operand.shape.len())
        {
            let (size, actual) = (self.integer(&dim.size), format!("{arg}.shape[{at}]"));
            let what = quote(
                format!("dimension {} of `{}`", at + 1, declaration(param, params)).as_bytes(),
            );
            let advice = match param.mode {
                Mode::Out => "correct the size, or write `:` for each dimension",
                _ => "give it a length with a bound, or return the new array in an OUT parameter",
            };
            let op = if dim.length.is_some() { ">=" } else { "==" };
            lines.push(format!(
                "ninf_glue_compare({size} {op} {actual}, {what}, {size}, \"that of the routine's result\", {actual}, \
                 \"{advice}\");"
            ));
            if let Some(length) = dim.length.filter(|&it| !self.call.passes(it)) {
                let Param { name, ty, .. } = &params[length];
                if self.first_to_set(length) != Some((&param.name, at)) {
                    lines.push(format!(
                        "ninf_glue_compare((long)*{name} == {actual}, \"the length `{name}`\", (long)*{name}, {what}, {actual}, \
                         \"give each dimension a length of its own\");"
                    ));
                    continue;
                }
                let (what, most) = (
                    quote(format!("the length must fit `{ty} *{name}`").as_bytes()),
                    most_of(ty),
                );
                let c_type = self.routine.code.params[length].c_type;
                lines.push(format!(
                    "*{name} = ({c_type})ninf_glue_within({actual}, 0, {most}L, {what});"
                ));
            }
        }
        lines
    }
}

/// The least and the greatest value of an integer type, as far as a `long` has them.
fn range(number: Number) -> (i64, i64) {
    let (bits, is_unsigned) = (
        8 * number.size() as u32,
        spelling(number).starts_with("unsigned"),
    );
    match number {
        Number::Bool => (0, 1),
        Number::U64 => (0, i64::MAX),
        _ if is_unsigned => (0, (1 << bits) - 1),
        _ => (-(i64::MAX >> (64 - bits)), i64::MAX >> (64 - bits)),
    }
}

fn most_of(ty: &Type) -> i64 {
    match ty {
        Type::Number(number) => range(*number).1,
        _ => 0,
    }
}
