//! The C glue between the runtime's ABI (`include/ninf_abi.h`) and the user's code.
//!
//! Each Ninf-G entry was a program of its own, so each becomes a translation unit with its own
//! copy of the `Globals`. An OmniRPC module was one program, and becomes one unit. A further unit
//! holds the description and the table of methods.

mod complex_names;
mod method;
mod streams;
mod writer;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ninf_model::{Backend, Entry};

use self::method::Routine;
use self::writer::{Writer, quote};
use crate::diagnostics::{Span, Spanned};
use crate::preprocess::Source;
use crate::program::{Arg, Body, Call, EntryCode, Language, Program};
use crate::{Dialect, c_text};

/// One C file, and what it is linked with.
pub(crate) struct Unit<'a> {
    /// Of the first entry's name.
    pub span: Span,
    pub path: PathBuf,
    pub text: Vec<u8>,
    /// The length of the text up to the end of the user's file-scope code.
    pub prelude_len: usize,
    pub is_cpp: bool,
    /// The only symbols that may stay global.
    pub exports: Vec<String>,
    /// The routines that it declares, each unless its [`declared_macro`] is defined.
    pub callees: Vec<&'a str>,
    pub calls: Vec<CallSite<'a>>,
    pub required: Vec<&'a Spanned<String>>,
}

/// What goes into one unit: its first entry, and the methods that are not in Rust.
struct Group<'a> {
    entry: &'a Entry,
    code: &'a EntryCode,
    /// The name of its `struct ninf_mpi`.
    mpi: Option<String>,
    routines: Vec<Routine<'a>>,
}

/// A `Calls`, as the C compiler sees it.
pub(crate) struct CallSite<'a> {
    pub call: &'a Call,
    /// The C type of each argument.
    pub args: Vec<String>,
    /// Whether the user's file-scope code names the routine.
    pub is_mentioned: bool,
}

impl CallSite<'_> {
    /// The number of arguments, without the hidden lengths of strings.
    pub fn written_args(&self) -> usize {
        self.call
            .args
            .iter()
            .filter(|arg| !matches!(arg, Arg::Length(_)))
            .count()
    }
}

/// The macro which says that the user's own code or headers declare `callee`.
pub(crate) fn declared_macro(callee: &str) -> String {
    format!("NINF_GLUE_DECLARED_{callee}")
}

/// The units of a program whose `struct ninf_module` is called `symbol`, to be saved in `folder`.
pub(crate) fn units<'a>(
    program: &'a Program,
    source: &'a Source,
    symbol: &'a str,
    folder: &'a Path,
) -> impl Iterator<Item = Unit<'a>> {
    let mut numbers = 0..;
    let mut groups: Vec<Group> = Vec::new();
    for (at, (entry, entry_code)) in program.entries().enumerate() {
        let methods = entry
            .methods
            .iter()
            .zip(&entry_code.methods)
            .zip(&mut numbers);
        let routines: Vec<_> = methods
            .filter(|((_, code), _)| !code.is_rust())
            .map(|((method, code), number)| Routine {
                symbol: method_symbol(symbol, number),
                entry,
                entry_code,
                method,
                code,
            })
            .collect();
        match groups.last_mut() {
            Some(module) if program.dialect == Dialect::OmniRpc => module.routines.extend(routines),
            _ if routines.is_empty() && entry.backend == Backend::Normal => {}
            _ => groups.push(Group {
                entry,
                code: entry_code,
                mpi: mpi_symbol(symbol, at, entry),
                routines,
            }),
        }
    }
    groups.into_iter().enumerate().map(move |(at, group)| {
        let name = group.entry.name.replace('$', "_");
        unit(
            program,
            source,
            &group,
            folder.join(format!("{at}-{name}.c")),
        )
    })
}

/// The unit that defines `symbol`, the `struct ninf_module`.
pub(crate) fn table(program: &Program, source: &Source, symbol: &str, path: &Path) -> Vec<u8> {
    let mut out = Writer::new(source, path);
    out.line("#include \"ninf_abi.h\"\n");
    let methods = program.methods().enumerate();
    let slots: Vec<_> = methods
        .map(|(at, (_, code))| (!code.is_rust()).then(|| method_symbol(symbol, at)))
        .collect();
    for method in slots.iter().flatten() {
        out.line(format!(
            "void {method}(const struct ninf_runtime *, void **);"
        ));
    }
    out.line("\nstatic const ninf_method methods[] = {");
    for slot in &slots {
        out.line(format!("    {},", slot.as_deref().unwrap_or("NULL")));
    }
    out.line("    NULL /* C has no empty arrays */\n};\n");
    let mut tables = Vec::new();
    for (at, (entry, _)) in program.entries().enumerate() {
        let table = mpi_symbol(symbol, at, entry);
        if let Some(name) = &table {
            out.line(format!("extern const struct ninf_mpi {name};"));
        }
        let address = table.map_or("NULL".to_owned(), |name| format!("&{name}"));
        tables.extend(entry.methods.iter().map(|_| format!("    {address},\n")));
    }
    out.line(format!(
        "static const struct ninf_mpi *const mpi[] = {{\n{}    NULL\n}};\n",
        tables.concat()
    ));
    out.line(format!(
        "const struct ninf_module {symbol} = {{\n    NINF_ABI_VERSION,\n    {},",
        slots.len()
    ));
    for chunk in program.interface.to_description().as_bytes().chunks(72) {
        out.line(format!("    {}", quote(chunk)));
    }
    out.line("    , methods, mpi\n};");
    out.bytes
}

fn method_symbol(module_symbol: &str, number: usize) -> String {
    format!("{module_symbol}_{number}")
}

fn mpi_symbol(module_symbol: &str, number: usize, entry: &Entry) -> Option<String> {
    (entry.backend != Backend::Normal).then(|| format!("{module_symbol}_mpi_{number}"))
}

fn unit<'a>(program: &Program, source: &Source, group: &Group<'a>, path: PathBuf) -> Unit<'a> {
    let routines = &group.routines;
    let mut out = Writer::new(source, &path);
    out.line(match program.dialect {
        Dialect::NinfG => "#include \"ninf_glue.h\"\n".to_owned(),
        Dialect::OmniRpc => {
            complex_names::typedefs(program, source) + "#include \"ninf_omnirpc.h\"\n"
        }
    });
    if let Some(table) = &group.mpi {
        if group.entry.backend == Backend::Blacs {
            out.line("#define NINF_GLUE_BLACS");
        }
        out.line(format!(
            "#define NINF_GLUE_MPI {table}\n#include \"ninf_mpi.h\"\n"
        ));
    }
    // Callbacks come first, so that helpers in `Globals` can call them.
    for routine in routines {
        routine.write_callbacks(&mut out);
    }
    let file_scope: Vec<Span> = program
        .globals
        .iter()
        .chain(&group.code.state)
        .filter(|_| !routines.is_empty())
        .copied()
        .collect();
    file_scope.iter().for_each(|&block| out.block(block));
    let prelude_len = out.bytes.len();
    let is_mentioned = |name: &str| {
        file_scope
            .iter()
            .any(|&block| c_text::mentions(source.slice(block), name))
    };

    let mut callees = Vec::new();
    for routine in routines {
        if let Body::Call(call) = &routine.code.body
            && !callees.contains(&&*call.symbol)
            // Ninf-G declared no Fortran routines, so files do it themselves.
            && !(call.language == Language::Fortran && is_mentioned(&call.symbol))
        {
            callees.push(&*call.symbol);
            routine.write_prototype(call, &mut out);
        }
    }
    for routine in routines {
        routine.write(source, &is_mentioned, &mut out);
    }

    let calls = routines
        .iter()
        .filter_map(|routine| match &routine.code.body {
            Body::Call(call) => Some(CallSite {
                call,
                args: routine.argument_types(call),
                is_mentioned: is_mentioned(&call.symbol),
            }),
            _ => None,
        });
    let mut seen = HashSet::new();
    let required = routines
        .iter()
        .flat_map(|routine| &routine.entry_code.required);
    Unit {
        span: group.code.span,
        text: out.bytes,
        prelude_len,
        is_cpp: routines.iter().any(|routine| routine.entry_code.is_cpp),
        exports: routines
            .iter()
            .map(|routine| routine.symbol.clone())
            .chain(group.mpi.clone())
            .collect(),
        callees,
        calls: calls.collect(),
        required: required.filter(|file| seen.insert(&file.value)).collect(),
        path,
    }
}
