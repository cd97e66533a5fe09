//! Holds the runtime's imports to the table of layers in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use support::*;

use crate::markdown::files;

/// Each module has the number of its row. The lowest layer comes first.
fn layers() -> BTreeMap<String, usize> {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let section = page.split("\n## ").find(|it| it.starts_with("Layers"));
    let rows = section.unwrap().lines().filter(|it| it.starts_with("| "));
    let modules = rows.enumerate().flat_map(|(at, row)| {
        let names = row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2);
        names.map(move |name| (name.to_owned(), at))
    });
    modules.collect()
}

fn without_comments(source: &str) -> String {
    let lines = source.lines();
    Vec::from_iter(lines.filter(|it| !it.trim_start().starts_with("//"))).join("\n")
}

/// The names that follow `prefix` in paths, as `a` and `b` do in `crate::{a::x, b}`.
fn names_after<'a>(source: &'a str, prefix: &str) -> Vec<&'a str> {
    let word = |text: &'a str| {
        let mut words = text
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap()
    };
    let mut names = Vec::new();
    for rest in source.split(prefix).skip(1) {
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match c {
                _ if depth == 0 => break,
                '{' | ',' if depth == 1 => names.push(word(&rest[at + 1..])),
                _ => {}
            }
        }
        names.push(word(rest));
    }
    names
}

/// The modules of higher layers that a file uses. `file` is its path below `src`.
fn used_from_above(file: &Path, source: &str) -> BTreeSet<String> {
    let (layers, source) = (layers(), without_comments(source));
    let root = fs::read_to_string(repository().join("ninf-runtime/src/lib.rs")).unwrap();
    let module = file.with_extension("");
    let path = Vec::from_iter(module.iter().filter(|it| *it != "mod"));
    let own = layers.get(path[0].to_str().unwrap());
    assert!(own.is_some(), "{} is in no layer", file.display());
    let mut names = names_after(&source, "crate::");
    names.extend(names_after(&source, &"super::".repeat(path.len())));
    let is_used = |module: &str| {
        let exports = names_after(&root, &format!("pub use {module}::"));
        let mut exports = exports.into_iter().filter(|it| !it.is_empty());
        names.contains(&module) || exports.any(|it| names.contains(&it))
    };
    let above = layers.iter().filter(|it| Some(it.1) > own && is_used(it.0));
    above.map(|it| it.0.clone()).collect()
}

#[test]
fn no_module_uses_a_higher_layer() {
    let root = repository().join("ninf-runtime/src");
    let (sources, mut faults) = (files(&root, "rs"), String::new());
    assert!(sources.len() > 100);
    for path in sources.iter().filter(|it| **it != root.join("lib.rs")) {
        let file = path.strip_prefix(&root).unwrap();
        for module in used_from_above(file, &fs::read_to_string(path).unwrap()) {
            faults += &format!("\n{} uses `{module}`", file.display());
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn each_way_to_reach_a_higher_layer_is_found() {
    let found = |file: &str, source| Vec::from_iter(used_from_above(file.as_ref(), source));
    assert_eq!(found("wire/a.rs", "crate::pool::f()"), ["pool"]);
    assert_eq!(
        found("wire/a.rs", "use crate::{os::{a, b}, Site};"),
        ["client"]
    );
    assert_eq!(found("wire/mod.rs", "use super::grpc;"), ["grpc"]);
    assert_eq!(found("wire/a.rs", "use super::super::Handle;"), ["call"]);
    assert!(found("pool/a.rs", "/// crate::Handle\nuse crate::Site;").is_empty());
}

#[test]
fn the_command_and_the_bindings_use_only_the_public_api() {
    for folder in ["ninf-cli/src", "bindings/c/src", "bindings/python/src"] {
        let sources = files(&repository().join(folder), "rs");
        assert!(!sources.is_empty());
        for path in sources {
            let source = fs::read_to_string(&path).unwrap();
            assert!(!source.contains("__private"), "{}", path.display());
        }
    }
}
