//! Finds a method, or one of its parameters, by name.

use ninf_model::{Entry, EntryKind, Interface, Method};

use crate::{Error, ErrorKind, Result, Routine};

/// The most routines that an error lists.
const LISTED: usize = 30;

/// The routine called `function` or `class.method`. Put `module/` before that if several modules
/// have it.
pub fn find<'i>(interface: &'i Interface, name: &str) -> Result<(&'i Entry, &'i Method)> {
    let (module, rest) = (name.rsplit_once('/')).map_or((None, name), |it| (Some(it.0), it.1));
    let (own, method) = (rest.split_once('.')).map_or((rest, None), |it| (it.0, Some(it.1)));
    let is_named = |it: &&Entry| it.name == own && module.is_none_or(|module| it.module == module);
    let routine = |it: &'i Entry| Some((it, &it.methods[method_position(it, method, "").ok()?]));
    let found = Vec::from_iter(
        interface
            .entries
            .iter()
            .filter(is_named)
            .filter_map(routine),
    );
    let why = match found[..] {
        [only] => return Ok(only),
        [] => {
            let methods = |entry: &'i Entry| entry.methods.iter().map(move |it| (entry, it));
            let all = list(interface.entries.iter().flat_map(methods));
            format!("there is no routine `{name}`; the program serves {all}")
        }
        _ => format!("`{name}` is ambiguous; write one of {}", list(found)),
    };
    Err(Error::new(ErrorKind::UnknownEntry, why))
}

/// The position of a routine's parameter, which is also that of its value among a call's results.
pub fn position(routine: &Routine, name: &str) -> Result<usize> {
    let found = (routine.method().params.iter()).position(|param| param.name == name);
    found.ok_or_else(|| Error::argument(format!("there is no parameter `{name}` in {routine:?}")))
}

/// The position of an entry's method, or with `None` of its function. `advice` says how to call a
/// class, for a caller who has named no method of one.
pub(crate) fn method_position(entry: &Entry, name: Option<&str>, advice: &str) -> Result<usize> {
    let is_it = |method: &Method| match name {
        Some(name) => method.name == name,
        None => entry.kind == EntryKind::Function,
    };
    entry.methods.iter().position(is_it).ok_or_else(|| {
        let path = entry.path();
        let names = Vec::from_iter(entry.methods.iter().map(|it| &*it.name)).join(", ");
        let why = match name {
            Some(name) => format!("`{path}` has no method `{name}`; it has: {names}"),
            None => format!("`{path}` is a class; {advice}"),
        };
        Error::new(ErrorKind::UnknownEntry, why)
    })
}

fn list<'i>(routines: impl IntoIterator<Item = (&'i Entry, &'i Method)>) -> String {
    let name = |(entry, method)| Routine::new(entry, method).to_string();
    let mut names = Vec::from_iter(routines.into_iter().take(LISTED + 1).map(name));
    match names.len() {
        0 => names.push("nothing".to_owned()),
        1..=LISTED => {}
        _ => names[LISTED] = "and more, which `ninf describe` shows".to_owned(),
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_two_modules_have_needs_its_module() {
        let entry = |module, kind, method| {
            Entry::new(module, "f", kind, vec![Method::new(method, Vec::new())])
        };
        let interface = Interface::new(vec![
            entry("a", EntryKind::Function, Method::DEFAULT),
            entry("b", EntryKind::Function, Method::DEFAULT),
            entry("c", EntryKind::Class, "run"),
        ]);
        let refusal = |name| find(&interface, name).unwrap_err().to_string();
        assert!(refusal("f").ends_with("one of a/f, b/f"));
        assert!(refusal("c/f").ends_with("serves a/f, b/f, c/f.run"));
        assert_eq!(find(&interface, "b/f").unwrap().0.module, "b");
        assert_eq!(find(&interface, "f.run").unwrap().0.module, "c");
    }
}
