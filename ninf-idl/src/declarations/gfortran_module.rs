//! Reads the interfaces of dummy procedures from a module file of gfortran's.
//!
//! Only this file has the names, intents and sizes of their arguments.

use std::collections::HashMap;

use ninf_model::Mode;

use super::fortran::{Dims, FType, Procedure, Size};
use super::{inside, split_outside_brackets};

/// A record of the table of symbols, which is `NUMBER 'name' 'module' 'label' SCOPE (FIELDS)`.
struct Symbol<'m> {
    name: &'m str,
    module: &'m str,
    attributes: Vec<&'m str>,
    /// The number of the symbol that `procedure(...)` names, or 0.
    interface: &'m str,
    formals: Vec<&'m str>,
    array: Vec<&'m str>,
}

fn items(list: &str) -> Option<Vec<&str>> {
    Some(split_outside_brackets(inside(list)?, ' '))
}

fn symbols(text: &str) -> Option<HashMap<&str, Symbol<'_>>> {
    let sections = split_outside_brackets(text, ' ');
    let table = items(sections.iter().rev().nth(1)?)?;
    let symbol = |record: &[_]| {
        let &[number, name, module, _, _, fields]: &[&str] = record else {
            return None;
        };
        let [attributes, _, ty, _, _, formals, array, ..] = items(fields)?[..] else {
            return None;
        };
        let symbol = Symbol {
            name: name.trim_matches('\''),
            module: module.trim_matches('\''),
            attributes: items(attributes)?,
            interface: items(ty)?.get(2)?,
            formals: items(formals)?,
            array: items(array)?,
        };
        Some((number, symbol))
    };
    // Constants and derived types have other fields, and are not needed.
    Some(table.chunks(6).filter_map(symbol).collect())
}

/// Completes the interfaces that the debug information has given to the module's `procedures`.
pub(crate) fn add_intents<'p>(text: &str, procedures: impl Iterator<Item = &'p mut Procedure>) {
    // The first line is a title, and the others may end anywhere.
    let text = text
        .split_once('\n')
        .map_or("", |it| it.1)
        .replace('\n', " ");
    let all = symbols(&text).unwrap_or_default();
    for procedure in procedures {
        let is_it = |it: &&Symbol| {
            it.name == procedure.name
                && Some(it.module) == procedure.module.as_deref()
                && !it.formals.is_empty()
        };
        let formals = all
            .values()
            .find(is_it)
            .into_iter()
            .flat_map(|it| &it.formals);
        for (arg, dummy) in procedure.args.iter_mut().zip(formals.map(|it| all.get(it))) {
            let (FType::Procedure(callee), Some(dummy)) = (&mut arg.ty, dummy) else {
                continue;
            };
            let formals = &all.get(dummy.interface).unwrap_or(dummy).formals;
            let Some(used) = callee
                .uses
                .first_mut()
                .filter(|it| it.len() == formals.len())
            else {
                continue;
            };
            for (variable, formal) in used.iter_mut().zip(formals) {
                let Some(formal) = all.get(formal) else {
                    continue;
                };
                let intents = [("IN", Mode::In), ("OUT", Mode::Out), ("INOUT", Mode::InOut)];
                variable.name = formal.name.to_owned();
                variable.intent = intents
                    .iter()
                    .find(|it| formal.attributes.get(1) == Some(&it.0))
                    .map(|it| it.1);
                variable.is_optional = formal.attributes.contains(&"OPTIONAL");
                variable.is_allocatable = formal.attributes.contains(&"ALLOCATABLE");
                variable.is_pointer = formal.attributes.contains(&"POINTER");
                if let [_, _, "EXPLICIT" | "ASSUMED_SIZE", ref bounds @ ..] = formal.array[..] {
                    let extent = |pair: &[&str]| {
                        Some(Size::between(
                            size(pair[0], &all)?,
                            size(pair.get(1)?, &all)?,
                        ))
                    };
                    variable.dims = Dims::Explicit(bounds.chunks(2).map(extent).collect());
                }
            }
        }
    }
}

/// A bound that is a constant or an argument.
fn size(text: &str, all: &HashMap<&str, Symbol>) -> Option<Size> {
    match items(text)?[..] {
        ["CONSTANT", _, _, value, ..] => value.trim_matches('\'').parse().ok().map(Size::Const),
        ["VARIABLE", _, _, number, "()", ..] => {
            let variable = all
                .get(number)
                .filter(|it| it.attributes.contains(&"DUMMY"))?;
            Some(Size::Value(variable.name.to_owned()))
        }
        _ => None,
    }
}
