//! Reads what `flang -fc1 -fdebug-dump-symbols` prints.

use std::collections::BTreeMap;

use ninf_model::{BinaryOp, Mode};

use super::fortran::{
    Callee, Declarations, Dims, FType, Generic, Length, Procedure, Size, Variable,
};
use super::{inside, split_outside_brackets};

#[derive(Default)]
struct Scope<'d> {
    name: &'d str,
    kind: &'d str,
    indent: usize,
    parent: Option<usize>,
    symbols: BTreeMap<&'d str, Symbol<'d>>,
}

/// A line such as `x, INTENT(IN) size=8 offset=0: ObjectEntity dummy type: REAL(8)`.
struct Symbol<'d> {
    attributes: &'d str,
    details: &'d str,
}

impl<'d> Symbol<'d> {
    fn has(&self, attribute: &str) -> bool {
        self.attributes
            .split([',', ' '])
            .any(|word| word == attribute)
    }

    /// The word that follows `key` in the details.
    fn detail(&self, key: &str) -> Option<&'d str> {
        let (_, rest) = self.details.split_once(key)?;
        split_outside_brackets(rest, ' ').first().copied()
    }
}

struct Dump<'d>(Vec<Scope<'d>>);

fn scopes(dump: &str) -> Vec<Scope<'_>> {
    let mut all: Vec<Scope> = Vec::new();
    for line in dump.lines() {
        let indent = line.len() - line.trim_start().len();
        let parent = all.iter().rposition(|outer| outer.indent < indent);
        let Some((head, details)) = line.trim().split_once(": ") else {
            continue;
        };
        if let Some(kind) = head.strip_suffix(" scope") {
            all.push(Scope {
                name: details.split(' ').next().unwrap_or_default(),
                kind,
                indent,
                parent,
                symbols: BTreeMap::new(),
            });
        } else if let Some(parent) = parent {
            let (name, attributes) = head.split_once([',', ' ']).unwrap_or((head, ""));
            all[parent].symbols.insert(
                name,
                Symbol {
                    attributes,
                    details,
                },
            );
        }
    }
    all
}

/// The names that the last procedure of the dump has, those that it uses included.
pub(crate) fn visible_names(dump: &str) -> Vec<String> {
    let is_external = |scope: &Scope| scope.kind == "Subprogram" && scope.parent == Some(0);
    let last = scopes(dump)
        .into_iter()
        .rfind(is_external)
        .unwrap_or_default();
    last.symbols.into_keys().map(str::to_owned).collect()
}

pub(crate) fn read(dump: &str) -> Declarations {
    let dump = Dump(scopes(dump));
    let mut found = Declarations::default();
    for (at, scope) in dump.0.iter().enumerate() {
        let module = dump.module_of(at);
        // The modules that the source only uses are dumped too.
        let is_own = |name| {
            dump.symbol(at, name)
                .is_none_or(|it| !it.attributes.contains("ModFile"))
        };
        if !(at == 0 || (scope.kind == "Module" && is_own(scope.name))) {
            continue;
        }
        for (name, symbol) in &scope.symbols {
            if let (Some(module), Some(specifics)) = (module, symbol.detail("Generic Name procs: "))
            {
                found.generics.push(Generic {
                    name: name.to_string(),
                    module: module.to_owned(),
                    specifics: specifics.split(',').map(str::to_owned).collect(),
                });
            } else if symbol.details.starts_with("Subprogram")
                && !symbol.details.starts_with("Subprogram isInterface")
            {
                found
                    .procedures
                    .extend(dump.procedure(at, name, symbol).map(|procedure| Procedure {
                        module: module.map(str::to_owned),
                        ..procedure
                    }));
            }
        }
    }
    found
}

impl<'d> Dump<'d> {
    /// The module that a scope is, or is a submodule of.
    fn module_of(&self, at: usize) -> Option<&'d str> {
        let scope = self.0.get(at).filter(|scope| scope.kind == "Module")?;
        self.module_of(scope.parent?).or(Some(scope.name))
    }

    fn symbol(&self, at: usize, name: &str) -> Option<&Symbol<'d>> {
        (self.0[at].symbols.get(name)).or_else(|| self.symbol(self.0[at].parent?, name))
    }

    /// The procedure or interface that the scope `outer` has as `symbol`.
    fn procedure(&self, outer: usize, name: &str, symbol: &Symbol) -> Option<Procedure> {
        let holder = symbol.detail(" entry in ").unwrap_or(name);
        let at = (self.0.iter()).position(|it| it.parent == Some(outer) && it.name == holder)?;
        let list = split_outside_brackets(symbol.details, ' ')
            .into_iter()
            .find_map(inside)?;
        let names = split_outside_brackets(list, ',')
            .into_iter()
            .filter_map(|it| it.rsplit(' ').next());
        let result = symbol.details.split_once(" result:").and_then(|(_, rest)| {
            let name = *split_outside_brackets(rest, ' ').get(1)?;
            Some(self.variable(at, name.trim_end_matches(',')))
        });
        let label = symbol.detail(" bindName:").unwrap_or(name);
        Some(
            Procedure {
                name: name.to_owned(),
                module: None,
                label: symbol.has("BIND(C)").then(|| label.to_owned()),
                args: names.map(|name| self.variable(at, name)).collect(),
                result,
            }
            .without_foreign_sizes(),
        )
    }

    fn variable(&self, at: usize, name: &str) -> Variable {
        let Some(symbol) = self.0[at].symbols.get(name) else {
            return Variable::new(
                name,
                FType::Other("an alternate return".to_owned()),
                Dims::Scalar,
            );
        };
        let ty = match symbol.details.starts_with("ObjectEntity") {
            true => symbol.detail(" type: ").map_or(FType::Unknown, type_of),
            false => self.callee(at, name, symbol),
        };
        let intents = [
            ("INTENT(IN)", Mode::In),
            ("INTENT(OUT)", Mode::Out),
            ("INTENT(INOUT)", Mode::InOut),
        ];
        Variable {
            intent: intents.iter().find(|it| symbol.has(it.0)).map(|it| it.1),
            is_value: symbol.has("VALUE"),
            is_optional: symbol.has("OPTIONAL"),
            is_allocatable: symbol.has("ALLOCATABLE"),
            is_pointer: symbol.has("POINTER"),
            ..Variable::new(
                name,
                ty,
                symbol.detail(" shape: ").map_or(Dims::Scalar, dims),
            )
        }
    }

    fn callee(&self, at: usize, name: &str, symbol: &Symbol) -> FType {
        // After `ProcEntity` comes the result's type or the name of an interface.
        let named = symbol.detail("ProcEntity ");
        let interface = match named {
            None => self.procedure(at, name, symbol),
            Some(named) => self.interface(at, named),
        };
        let result = interface.as_ref().and_then(|it| it.result.as_ref());
        if symbol.has("POINTER")
            || result.is_some_and(|it| it.dims != Dims::Scalar || it.is_deferred())
        {
            return FType::Other(
                "a procedure pointer, or a function that returns an array".to_owned(),
            );
        }
        FType::Procedure(Box::new(match interface {
            Some(interface) => Callee {
                is_subroutine: interface.result.is_none(),
                result: interface.result.map(|it| it.ty),
                uses: vec![interface.args],
                ..Callee::default()
            },
            None => Callee {
                result: named.filter(|it| it.contains('(')).map(type_of),
                is_subroutine: symbol.attributes.contains("Subroutine"),
                ..Callee::default()
            },
        }))
    }

    fn interface(&self, at: usize, name: &str) -> Option<Procedure> {
        let Some(symbol) = self.0[at].symbols.get(name) else {
            return self.interface(self.0[at].parent?, name);
        };
        match (symbol.detail("Use from "), symbol.detail(" in ")) {
            (Some(original), Some(module)) => {
                let at = (self.0.iter()).position(|it| it.kind == "Module" && it.name == module)?;
                self.interface(at, original)
            }
            _ => self.procedure(at, name, symbol),
        }
    }
}

fn type_of(text: &str) -> FType {
    let (name, rest) = text.split_at(text.find('(').unwrap_or(0));
    match (
        name,
        &split_outside_brackets(inside(rest).unwrap_or_default(), ',')[..],
    ) {
        ("CHARACTER", ["*", "1"]) => FType::Character(Length::Assumed),
        ("CHARACTER", [":", "1"]) => FType::Character(Length::Deferred),
        ("CHARACTER", [length, "1"]) => {
            FType::Character(size(length).map_or(Length::Unknown, Length::Fixed))
        }
        (_, [kind]) => FType::intrinsic(name, kind).unwrap_or(FType::Other(text.to_lowercase())),
        _ => FType::Other(text.to_lowercase()),
    }
}

fn dims(text: &str) -> Dims {
    let bounds = split_outside_brackets(text, ',');
    let extent = |text: &&str| match split_outside_brackets(text, ':')[..] {
        [lower, upper] => Some(Size::between(size(lower)?, size(upper)?)),
        _ => None,
    };
    match text {
        ".." => Dims::AnyRank,
        _ if text.ends_with(':') => Dims::Open(bounds.len()),
        _ => Dims::Explicit(bounds.iter().map(extent).collect()),
    }
}

/// An integer expression, which the dump has as Fortran without spaces.
fn size(text: &str) -> Option<Size> {
    for operators in [['+', '-'], ['*', '/']] {
        let mut depth = 0;
        let mut outside = text.rmatch_indices(|_| true).filter(|&(at, c)| {
            depth += i32::from(c == ")") - i32::from(c == "(");
            let is_power = text[at..].starts_with("**") || text[..=at].ends_with("**");
            depth == 0 && c.starts_with(operators) && !is_power
        });
        match outside.next() {
            Some((0, "-")) => return Some(size(&text[1..])?.negate()),
            Some((at, op)) => {
                let (a, b) = (size(&text[..at])?, size(&text[at + 1..])?);
                return Some(Size::binary(BinaryOp::from_symbol(op)?, a, b));
            }
            None => {}
        }
    }
    if let [base, exponent] = split_outside_brackets(text, '*')[..] {
        return Some(Size::binary(BinaryOp::Pow, size(base)?, size(exponent)?));
    }
    match text.find('(') {
        Some(0) => size(inside(text)?),
        Some(at) => {
            let args = split_outside_brackets(inside(&text[at..])?, ',').into_iter();
            let args = args.filter(|arg| !arg.starts_with("kind="));
            let args = args.map(|arg| size(arg.strip_prefix("dim=").unwrap_or(arg)).map(Some));
            Size::intrinsic(
                text[..at].trim_start_matches("__builtin_"),
                args.collect::<Option<_>>()?,
            )
        }
        None if text.starts_with(|c: char| c.is_ascii_digit()) => {
            text.split('_').next()?.parse().ok().map(Size::Const)
        }
        None => (text.starts_with(char::is_alphabetic) && !text.contains('%'))
            .then(|| Size::Value(text.to_owned())),
    }
}
