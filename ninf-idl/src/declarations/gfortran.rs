//! Reads what `gfortran -fdump-fortran-original` prints.

use std::collections::BTreeMap;

use ninf_model::{BinaryOp, Mode};

use super::c::{CType, Function};
use super::fortran::{
    Callee, Declarations, Dims, FType, Generic, Length, Procedure, Size, Variable,
};
use super::{inside, split_outside_brackets};

/// The kinds that the dump leaves off its constants.
#[derive(Clone, Copy)]
pub(crate) struct DefaultKinds {
    pub integer: u8,
    pub real: u8,
}

/// A module or a procedure, without what it contains.
#[derive(Default)]
struct Namespace<'d> {
    name: &'d str,
    indent: usize,
    parent: Option<usize>,
    symbols: BTreeMap<&'d str, Symbol<'d>>,
    code: Vec<&'d str>,
}

#[derive(Default)]
struct Symbol<'d> {
    label: Option<&'d str>,
    /// The text after `type spec`, `attributes` and so on.
    fields: BTreeMap<&'d str, &'d str>,
}

impl<'d> Symbol<'d> {
    fn field(&self, name: &str) -> &'d str {
        self.fields.get(name).copied().unwrap_or_default()
    }

    fn has(&self, attribute: &str) -> bool {
        let attributes = inside(self.field("attributes")).unwrap_or_default();
        attributes.split(' ').any(|word| word == attribute)
    }
}

struct Dump<'d> {
    namespaces: Vec<Namespace<'d>>,
    kinds: DefaultKinds,
}

fn namespaces(dump: &str) -> Vec<Namespace<'_>> {
    let mut all: Vec<Namespace> = Vec::new();
    let (mut symbol, mut is_code) = (None, false);
    for line in dump.lines() {
        let text = line.trim();
        if let Some(name) = text.strip_prefix("procedure name = ") {
            let indent = line.len() - line.trim_start().len();
            let parent = all.iter().rposition(|outer| outer.indent < indent);
            all.push(Namespace {
                name,
                indent,
                parent,
                ..Namespace::default()
            });
            (symbol, is_code) = (None, false);
        }
        let Some(namespace) = all.last_mut() else {
            continue;
        };
        if is_code || text == "code:" {
            is_code = true;
            // A statement may have a label.
            let statement = text.trim_start_matches(|c: char| c.is_ascii_digit());
            namespace.code.push(statement.trim_start());
        } else if text.starts_with("symtree:") {
            let mut quoted = text.split('\'').skip(1).step_by(2);
            symbol = quoted.next().filter(|_| !text.contains(" from namespace "));
            if let Some(name) = symbol {
                namespace.symbols.entry(name).or_default().label = quoted.nth(1);
            }
        } else if let (Some(name), Some((field, value))) = (symbol, text.split_once(':')) {
            let fields = &mut namespace.symbols.entry(name).or_default().fields;
            fields.entry(field.trim()).or_insert(value.trim());
        }
    }
    all
}

/// The source with the label of each `END IF` and `END SELECT` moved to a `CONTINUE` after it.
pub(crate) fn without_end_labels(source: &str) -> String {
    let moved = |line: &str| {
        let (label, rest) = line.trim_start().split_once([' ', '\t'])?;
        let statement = rest.replace([' ', '\t'], "").to_ascii_lowercase();
        let is_end = statement.starts_with("endif") || statement.starts_with("endselect");
        let label: u32 = label.parse().ok().filter(|_| is_end)?;
        Some(format!("      {}\n{label:<5} CONTINUE\n", rest.trim()))
    };
    let lines = source.lines();
    lines
        .map(|line| moved(line).unwrap_or_else(|| format!("{line}\n")))
        .collect()
}

/// The names that the first program unit of the dump has, those that it uses included.
pub(crate) fn visible_names(dump: &str) -> Vec<String> {
    let first = namespaces(dump).into_iter().next().unwrap_or_default();
    first.symbols.into_keys().map(str::to_owned).collect()
}

pub(crate) fn read(dump: &str, kinds: DefaultKinds) -> Declarations {
    let dump = Dump {
        namespaces: namespaces(dump),
        kinds,
    };
    let mut found = Declarations::default();
    for (at, namespace) in dump.namespaces.iter().enumerate() {
        if dump.is_module(at) {
            let generic = |(name, symbol): (&&str, &Symbol)| {
                Some(Generic {
                    name: name.to_string(),
                    module: namespace.name.to_owned(),
                    specifics: (symbol.fields.get("Generic interfaces")?.split_whitespace())
                        .map(str::to_owned)
                        .collect(),
                })
            };
            (found.generics).extend(namespace.symbols.iter().filter_map(generic));
        } else if namespace.parent.is_none_or(|parent| dump.is_module(parent)) {
            let entries = namespace
                .code
                .iter()
                .filter_map(|it| it.strip_prefix("ENTRY "));
            let mut names: Vec<_> = entries.collect();
            names.extend(names.is_empty().then_some(namespace.name));
            (found.procedures).extend(names.into_iter().filter_map(|it| dump.procedure(at, it)));
        }
    }
    found
}

impl<'d> Dump<'d> {
    fn is_module(&self, at: usize) -> bool {
        // A submodule is named `module.submodule`.
        let name = self.namespaces[at].name;
        let is_submodule = name.contains('.') && !name.starts_with("master.");
        is_submodule || (self.symbol(at, name)).is_some_and(|symbol| symbol.has("MODULE"))
    }

    fn symbol(&self, at: usize, name: &str) -> Option<&Symbol<'d>> {
        let namespace = &self.namespaces[at];
        (namespace.symbols.get(name)).or_else(|| self.symbol(namespace.parent?, name))
    }

    fn procedure(&self, at: usize, name: &str) -> Option<Procedure> {
        let symbol = self.symbol(at, name)?;
        let arglist = symbol.field("Formal arglist").replace("[Alt Return]", "*");
        let result = match symbol.has("FUNCTION") {
            true => Some(self.variable(at, symbol.fields.get("result").unwrap_or(&name))),
            false if symbol.has("SUBROUTINE") => None,
            false => return None,
        };
        let module = self.namespaces[at]
            .parent
            .and_then(|it| self.namespaces[it].name.split('.').next());
        let argument = |name| {
            let mut variable = self.variable(at, name);
            if let Some(symbol) = self.symbol(at, name).filter(|it| it.has("PROCEDURE")) {
                variable = Variable {
                    is_optional: variable.is_optional,
                    ..Variable::new(name, self.callee(at, symbol, &variable), Dims::Scalar)
                };
            }
            variable
        };
        Some(
            Procedure {
                name: name.to_owned(),
                module: module.map(str::to_owned),
                label: symbol.label.map(str::to_owned),
                args: arglist.split_whitespace().map(argument).collect(),
                result,
            }
            .without_foreign_sizes(),
        )
    }

    fn variable(&self, at: usize, name: &str) -> Variable {
        let Some(symbol) = self.symbol(at, name) else {
            return Variable::new(
                name,
                FType::Other("an alternate return".to_owned()),
                Dims::Scalar,
            );
        };
        let intents = [
            ("DUMMY(IN)", Mode::In),
            ("DUMMY(OUT)", Mode::Out),
            ("DUMMY(INOUT)", Mode::InOut),
        ];
        Variable {
            intent: intents.iter().find(|it| symbol.has(it.0)).map(|it| it.1),
            is_value: symbol.has("VALUE"),
            is_optional: symbol.has("OPTIONAL"),
            is_allocatable: symbol.has("ALLOCATABLE"),
            is_pointer: symbol.has("POINTER"),
            ..Variable::new(
                name,
                type_of(symbol.field("type spec")),
                dims(symbol.field("Array spec")),
            )
        }
    }

    fn callee(&self, at: usize, symbol: &Symbol, own: &Variable) -> FType {
        if symbol.has("PROC-POINTER") || own.dims != Dims::Scalar || own.is_deferred() {
            return FType::Other(
                "a procedure pointer, or a function that returns an array".to_owned(),
            );
        }
        let inner = (self.namespaces.iter().enumerate()).filter(|&(k, it)| {
            k == at || (it.parent == Some(at) && !it.symbols.contains_key(&*own.name))
        });
        let (mut uses, mut forwards) = (Vec::new(), Vec::new());
        for (k, namespace) in inner {
            forwards.extend(
                namespace
                    .code
                    .iter()
                    .flat_map(|it| receivers(it, &own.name)),
            );
            for list in namespace
                .code
                .iter()
                .flat_map(|line| argument_lists(line, &own.name))
            {
                let actual = |text| self.actual(k, inside(text).unwrap_or_default());
                uses.push(
                    split_outside_brackets(list, ' ')
                        .into_iter()
                        .map(actual)
                        .collect(),
                );
            }
        }
        uses.dedup();
        FType::Procedure(Box::new(Callee {
            result: symbol.has("FUNCTION").then(|| own.ty.clone()),
            is_subroutine: symbol.has("SUBROUTINE"),
            uses,
            forwards,
        }))
    }

    /// An actual argument. An element may stand for the rest of its array, so it has any rank.
    fn actual(&self, at: usize, text: &str) -> Variable {
        if let Some(value) = text.strip_prefix("%VAL = ") {
            return Variable {
                is_value: true,
                ..self.actual(at, value)
            };
        }
        let ty = self.type_of_expression(at, text).unwrap_or_default();
        let name = text.split_once(':').map_or("", |(_, name)| name);
        let dims = match self.symbol(at, name.strip_suffix("(FULL)").unwrap_or(name)) {
            Some(_) if name.ends_with("(FULL)") => Dims::Explicit(vec![None]),
            Some(_) => Dims::Scalar,
            None if !text.contains(['(', ':']) => Dims::Scalar,
            None => Dims::AnyRank,
        };
        let name = name
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next();
        Variable::new(name.unwrap_or_default(), ty, dims)
    }

    fn type_of_expression(&self, at: usize, text: &str) -> Option<FType> {
        let kind = |default| {
            text.rsplit_once('_')
                .map_or(Some(default), |it| it.1.parse().ok())
        };
        match text.as_bytes() {
            [b'\'', ..] => Some(FType::Character(Length::Assumed)),
            [b'.', ..] => Some(FType::Logical(kind(self.kinds.integer)?)),
            [b'-' | b'0'..=b'9', ..] if text.contains('.') => {
                Some(FType::Real(kind(self.kinds.real)?))
            }
            [b'-' | b'0'..=b'9', ..] => Some(FType::Integer(kind(self.kinds.integer)?)),
            [b'_', b'_', ..] => type_of_intrinsic(text.split('[').next()?),
            _ if text.contains('%') => None,
            [b'(', ..] => match split_outside_brackets(inside(text)?, ' ')[..] {
                // The compiler has converted the operands to one type.
                ["+" | "-" | "*" | "/" | "**" | "U-" | "parens", first, ..] => {
                    self.type_of_expression(at, first)
                }
                _ => None,
            },
            _ => {
                let name = text.split(['(', '[']).next()?.rsplit(':').next()?;
                let symbol = self.symbol(at, name)?;
                let is_typed = !symbol.has("INTRINSIC-PROC")
                    && (text.ends_with(']') || !symbol.has("PROCEDURE"));
                is_typed.then(|| type_of(symbol.field("type spec")))
            }
        }
    }
}

/// The result of an intrinsic function, from a name such as `__sqrt_r4` or `__convert_i4_r8`.
fn type_of_intrinsic(name: &str) -> Option<FType> {
    let (function, ty) = match name.split('_').collect::<Vec<_>>()[..] {
        ["", "", "convert", _, ty] => ("convert", ty),
        ["", "", function, ty] => (function, ty),
        _ => return None,
    };
    let keeps_type = "convert abs sqrt exp log log10 sin cos tan atan max min mod sign";
    match (ty.get(..1)?, ty.get(1..)?.parse().ok()?) {
        _ if !keeps_type.split(' ').any(|it| it == function) => None,
        ("r", kind) => Some(FType::Real(kind)),
        ("i", kind) => Some(FType::Integer(kind)),
        _ => None,
    }
}

/// The arguments of each call of `name` in a line of code.
fn argument_lists<'l>(line: &'l str, name: &str) -> Vec<&'l str> {
    if let Some(list) = line.strip_prefix(&format!("CALL {name} ")) {
        return Vec::from_iter(inside(list));
    }
    let opening = format!("{name}[");
    let starts = line
        .match_indices(&opening)
        .filter(|(at, _)| line[..*at].ends_with([' ', '(']));
    let list = |(at, _)| {
        let call = *split_outside_brackets(&line[at..], ' ').first()?;
        let mut depth = 0;
        let end = call.find(|c| {
            depth += i32::from(c == '[') - i32::from(c == ']');
            c == ']' && depth == 0
        })?;
        inside(call.get(opening.len()..end)?.trim_matches(['[', ']']))
    };
    starts.filter_map(list).collect()
}

/// Each routine that a line of code passes `name` to, and the position that it has there.
fn receivers(line: &str, name: &str) -> Vec<(String, usize)> {
    let (end, mut found) = (format!(":{name})"), Vec::new());
    let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for routine in words.filter(|it| !it.is_empty() && line.contains(&end)) {
        for list in argument_lists(line, routine) {
            let args = split_outside_brackets(list, ' ').into_iter().enumerate();
            let passed = args.filter(|(_, arg)| arg.ends_with(&end));
            found.extend(passed.map(|(at, _)| (routine.to_owned(), at)));
        }
    }
    found
}

fn type_of(spec: &str) -> FType {
    match split_outside_brackets(inside(spec).unwrap_or_default(), ' ')[..] {
        ["CHARACTER", "()", "1", ref rest @ ..] => {
            FType::Character(match rest.contains(&"DEFERRED") {
                true => Length::Deferred,
                false => Length::Assumed,
            })
        }
        ["CHARACTER", length, "1", ..] => {
            FType::Character(size(length).map_or(Length::Unknown, Length::Fixed))
        }
        ["UNKNOWN", ..] | [] => FType::Unknown,
        [name, kind, ..] => FType::intrinsic(name, kind).unwrap_or_else(|| match name {
            "DERIVED" => FType::Other(format!("type({kind})")),
            _ => FType::Other(name.to_lowercase()),
        }),
        [name] => FType::Other(name.to_lowercase()),
    }
}

fn dims(spec: &str) -> Dims {
    match split_outside_brackets(inside(spec).unwrap_or_default(), ' ')[..] {
        [] => Dims::Scalar,
        [_, _, "AS_EXPLICIT" | "AS_ASSUMED_SIZE", ref bounds @ ..] => {
            let extent = |pair: &[&str]| Some(Size::between(size(pair[0])?, size(pair.get(1)?)?));
            Dims::Explicit(bounds.chunks(2).map(extent).collect())
        }
        [rank, ..] => rank.parse().map_or(Dims::AnyRank, Dims::Open),
    }
}

/// An integer expression, which the dump has in prefix form.
fn size(text: &str) -> Option<Size> {
    if let Some(operation) = inside(text) {
        return match split_outside_brackets(operation, ' ')[..] {
            ["parens" | "U+", a] => size(a),
            ["U-", a] => Some(size(a)?.negate()),
            ["**", a, b] => Some(Size::binary(BinaryOp::Pow, size(a)?, size(b)?)),
            [op, a, b] => Some(Size::binary(BinaryOp::from_symbol(op)?, size(a)?, size(b)?)),
            _ => None,
        };
    }
    if let Some((function, list)) = text.split_once('[') {
        let mut args = Vec::new();
        for arg in split_outside_brackets(inside(list.trim_matches(['[', ']']))?, ' ') {
            args.push(match inside(arg)? {
                "(arg not-present)" => None,
                arg => Some(size(arg)?),
            });
        }
        // Intrinsics have names such as `__max_i4`.
        let name = function
            .strip_prefix("__")
            .map_or(Some(function), |it| it.split('_').next())?;
        return Size::intrinsic(name, args);
    }
    match text.split_once(':') {
        Some((_, name)) => {
            let name = name.strip_suffix("(FULL)").unwrap_or(name);
            (!name.contains(['(', '%'])).then(|| Size::Value(name.to_owned()))
        }
        None => text.split('_').next()?.parse().ok().map(Size::Const),
    }
}

/// Adds the interfaces of dummy procedures, which the dump lacks and the debug information has.
pub(crate) fn add_interfaces(procedure: &mut Procedure, functions: &[Function]) {
    let is_it =
        |it: &&Function| it.name == procedure.name && it.scope.first() == procedure.module.as_ref();
    let Some(function) = functions.iter().filter(is_it).find(|it| !it.is_declaration) else {
        return;
    };
    for arg in &mut procedure.args {
        let param = function.params.iter().find(|(name, _)| *name == arg.name);
        if let (FType::Procedure(callee), Some(CType::Function(interface))) =
            (&mut arg.ty, param.and_then(|(_, ty)| ty.target()))
            && !interface.is_variadic
        {
            let mut args: Vec<_> = interface
                .params
                .iter()
                .map(|it| from_debug_type(&it.1))
                .collect();
            // The lengths of strings follow, unless the interface has `bind(c)`.
            for _ in 0..args.iter().filter(|it| it.is_text()).count() {
                args.pop_if(|it| it.is_value && it.ty == FType::Integer(8));
            }
            callee.uses = vec![args];
        }
    }
}

fn from_debug_type(ty: &CType) -> Variable {
    let (ty, is_value) = match ty {
        CType::Pointer(target) | CType::Reference(target) => (&**target, false),
        _ => (ty, true),
    };
    let (element, dims) = match ty {
        CType::Array(element, _) => (&**element, Dims::Explicit(vec![None])),
        CType::Descriptor(element, rank) => (&**element, Dims::Open(*rank)),
        _ => (ty, Dims::Scalar),
    };
    let ty = match *element {
        CType::Signed(kind) => FType::Integer(kind),
        CType::Real(kind) => FType::Real(kind),
        CType::Complex(kind) => FType::Complex(kind),
        CType::Bool(kind) => FType::Logical(kind),
        CType::Text => FType::Character(Length::Assumed),
        _ => FType::Other(element.to_string()),
    };
    Variable {
        is_value,
        ..Variable::new("", ty, dims)
    }
}
