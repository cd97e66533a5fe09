//! Decides whether an OmniRPC module gets our `scomplex` and `dcomplex`, or has its own.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ninf_model::{Number, Type};

use crate::c_text;
use crate::preprocess::Source;
use crate::program::Program;

const TYPES: [(&str, Number, &str); 2] = [
    ("scomplex", Number::C32, "float"),
    ("dcomplex", Number::C64, "double"),
];

/// The typedefs that the module's parameters need, or that its code uses and does not define.
pub(super) fn typedefs(program: &Program, source: &Source) -> String {
    let file = source.paths().next().unwrap_or(Path::new(""));
    let whole = &source.text[..];
    let headers = headers(program, whole, file.with_file_name(""));
    let headers = || headers.iter().map(Vec::as_slice);
    let globals = || program.globals.iter().map(|&block| source.slice(block));
    let is_wanted = |&(name, number, _): &(&str, Number, &str)| {
        let mut params = program.methods().flat_map(|(method, _)| &method.params);
        params.any(|param| param.ty == Type::Number(number))
            || (headers()
                .chain([whole])
                .any(|it| c_text::mentions(it, name))
                && !headers().chain(globals()).any(|it| defines(it, name)))
    };
    let wanted = TYPES.into_iter().filter(is_wanted);
    wanted
        .map(|(name, _, real)| format!("typedef {real} _Complex {name};\n"))
        .collect()
}

/// The texts that `text` includes from its folder or from an `-I` folder, and those that they do.
fn headers(program: &Program, text: &[u8], home: PathBuf) -> Vec<Vec<u8>> {
    // A fuzzer's input must not choose files to open.
    if cfg!(fuzzing) {
        return Vec::new();
    }
    let options = program.compile_options.iter();
    let words = options.flat_map(|text| shlex::split(&text.value).unwrap_or_default());
    let words: Vec<_> = words.collect();
    let named = words.iter().enumerate().filter_map(|(at, word)| {
        let folder = word.strip_prefix("-I")?;
        Some(home.join(match folder {
            "" => words.get(at + 1)?,
            _ => folder,
        }))
    });
    let folders: Vec<_> = named.chain([home.clone()]).collect();
    let (mut texts, mut seen) = (Vec::new(), HashSet::new());
    let mut waiting: Vec<_> = included(text).map(|name| (home.clone(), name)).collect();
    while let Some((beside, name)) = waiting.pop() {
        let paths = [&beside].into_iter().chain(&folders);
        let mut paths = paths.filter_map(|folder| folder.join(&name).canonicalize().ok());
        if let Some(path) = paths.find(|path| path.is_file())
            && seen.insert(path.clone())
            && let Ok(text) = std::fs::read(&path)
        {
            waiting.extend(included(&text).map(|name| (path.with_file_name(""), name)));
            texts.push(text);
        }
    }
    texts
}

/// The names in the `#include` lines of `text`.
fn included(text: &[u8]) -> impl Iterator<Item = String> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let line = String::from_utf8_lossy(line);
        let directive = line
            .split_once('#')?
            .1
            .trim_start()
            .strip_prefix("include")?;
        Some(directive.split(['"', '<', '>']).nth(1)?.to_owned())
    })
}

/// Whether a `typedef`, `using` or `#define` in `text` introduces `name`.
fn defines(text: &[u8], name: &str) -> bool {
    let words = c_text::pieces(text, 0).map(|piece| &text[piece]);
    let pieces: Vec<_> = [&b";"[..]].into_iter().chain(words).collect();
    // This is how many brackets are open within the current `typedef`, if there is one.
    let mut depth = None::<usize>;
    pieces.windows(3).any(|window| {
        let (before, piece, after) = (window[0], window[1], window[2]);
        depth = match piece {
            b"typedef" => Some(0),
            b"{" | b"(" => depth.map(|depth| depth + 1),
            b"}" | b")" => depth.map(|depth| depth.saturating_sub(1)),
            b";" => depth.filter(|&depth| depth > 0),
            _ => depth,
        };
        let is_declarator = matches!(after, b";" | b"," | b"[" | b"__attribute__");
        piece == name.as_bytes()
            && (matches!(before, b"define" | b"using") || (depth == Some(0) && is_declarator))
    })
}
