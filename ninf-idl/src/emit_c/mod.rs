//! The C glue between the runtime's ABI (`include/ninf_abi.h`) and the user's code.
//!
//! Each Ninf-G entry was a program of its own, so each becomes a translation unit with its own
//! copy of the `Globals`. An OmniRPC module was one program, and becomes one unit. A further unit
//! holds the description and the table of methods.

mod call;
mod callback;
mod complex_names;
mod entering;
mod expr;
mod method;
mod streams;
mod writer;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use ninf_model::{Backend, Entry};

use self::call::Caller;
pub(crate) use self::entering::entering;
pub(crate) use self::method::Routine;
use self::writer::Writer;
use self::writer::quote;
use crate::binding::{Binding, Linkage};
use crate::diagnostics::{Span, Spanned};
use crate::preprocess::Source;
use crate::program::{Characters, EntryCode, Program};
use crate::{Dialect, c_text};

/// One C file: an entry, with the methods that are not in Rust.
pub(crate) struct Unit<'a> {
    program: &'a Program,
    source: &'a Source,
    pub path: PathBuf,
    /// The first entry, if there are several.
    pub entry: &'a Entry,
    pub code: &'a EntryCode,
    /// The name of its `struct ninf_mpi`.
    mpi: Option<String>,
    pub routines: Vec<Routine<'a>>,
}

/// The units of a program whose `struct ninf_module` is called `symbol`, to be saved in `folder`.
pub(crate) fn units<'a>(
    program: &'a Program,
    source: &'a Source,
    symbol: &str,
    folder: &Path,
    is_strict: bool,
) -> Vec<Unit<'a>> {
    let mut numbers = 0..;
    let mut units: Vec<Unit> = Vec::new();
    for (at, (entry, entry_code)) in program.entries().enumerate() {
        let is_joined = program.dialect == Dialect::OmniRpc && !units.is_empty();
        let unit = units.len() - usize::from(is_joined);
        let methods = entry
            .methods
            .iter()
            .zip(&entry_code.methods)
            .zip(&mut numbers);
        let routines: Vec<_> = methods
            .filter(|((_, code), _)| code.has_c())
            .map(|((method, code), number)| Routine {
                symbol: method_symbol(symbol, number),
                number,
                unit,
                is_strict: is_strict && code.is_checked,
                is_ninfg: !is_strict,
                entry,
                entry_code,
                method,
                code,
            })
            .collect();
        if is_joined {
            units[unit].routines.extend(routines);
        } else if !routines.is_empty() || entry.backend != Backend::Normal {
            units.push(Unit {
                program,
                source,
                path: folder.join(format!("{unit}-{}.c", entry.name.replace('$', "_"))),
                entry,
                code: entry_code,
                mpi: mpi_symbol(symbol, at, entry),
                routines,
            });
        }
    }
    units
}

/// What an entry's code may do besides computing its results, as `struct ninf_effects` tells it.
#[derive(Clone, Default)]
pub(crate) struct Effects {
    /// One of its writable variables.
    pub variable: Option<String>,
    /// One function that it calls, which may keep state or use files.
    pub unknown: Option<String>,
    pub seeds: bool,
    pub has_thread_locals: bool,
    pub prints: bool,
}

impl Effects {
    fn to_c(this: Option<&Self>, code: &EntryCode) -> String {
        let (mut flags, reason) = match this {
            None => (
                vec!["VARIABLES", "UNKNOWN", "THREAD_LOCALS"],
                "`ng_gen` does not examine its code".to_owned(),
            ),
            Some(this) => {
                let flags = [
                    this.variable.as_ref().map(|_| "VARIABLES"),
                    this.unknown.as_ref().map(|_| "UNKNOWN"),
                    this.seeds.then_some("SEEDS"),
                    this.has_thread_locals.then_some("THREAD_LOCALS"),
                    this.prints.then_some("PRINTS"),
                ];
                let reason = match (&this.variable, &this.unknown) {
                    (Some(name), _) => format!("it has the variable `{name}`"),
                    (_, Some(name)) => format!("it uses `{name}`"),
                    _ => String::new(),
                };
                (flags.into_iter().flatten().collect(), reason)
            }
        };
        flags.extend(code.declines_isolation.then_some("DECLINED"));
        let flags = String::from_iter(flags.iter().map(|it| format!("NINF_EFFECT_{it} | ")));
        format!("    {{{flags}0, {}}},\n", quote(reason.as_bytes()))
    }
}

/// The unit that defines `symbol`, the `struct ninf_module`. `effects` are by the entry's name, and
/// an entry that is not among them is taken to have all.
pub(crate) fn table(
    program: &Program,
    source: &Source,
    (symbol, path): (&str, &Path),
    effects: &HashMap<&str, Effects>,
    characters: &Characters,
) -> Vec<u8> {
    let mut out = Writer::new(source, path);
    out.line("#include \"ninf_abi.h\"\n");
    let methods = program.methods().enumerate();
    let slots: Vec<_> = methods
        .map(|(at, (_, code))| code.has_c().then(|| method_symbol(symbol, at)))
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
    let effects = program.entries().map(|(entry, code)| {
        Effects::to_c(effects.get(&*entry.name), code).repeat(entry.methods.len())
    });
    out.line(format!(
        "static const struct ninf_effects ninf_glue_effects[] = {{\n{}    {{0, NULL}}\n}};\n",
        String::from_iter(effects)
    ));
    out.line("int32_t ninf_glue_shared_seed(const int32_t *) __attribute__((__weak__));\n");
    out.line(format!(
        "const struct ninf_module {symbol} = {{\n    NINF_ABI_VERSION,\n    {},",
        slots.len()
    ));
    for chunk in program.description(characters).as_bytes().chunks(72) {
        out.line(format!("    {}", quote(chunk)));
    }
    out.line("    , methods, mpi, ninf_glue_effects, ninf_glue_shared_seed\n};");
    out.bytes
}

fn method_symbol(module_symbol: &str, number: usize) -> String {
    format!("{module_symbol}_{number}")
}

fn mpi_symbol(module_symbol: &str, number: usize, entry: &Entry) -> Option<String> {
    (entry.backend != Backend::Normal).then(|| format!("{module_symbol}_mpi_{number}"))
}

impl<'a> Unit<'a> {
    pub fn is_cpp(&self) -> bool {
        self.routines
            .iter()
            .any(|routine| routine.entry_code.is_cpp)
    }

    pub fn required(&self) -> Vec<&'a Spanned<String>> {
        let mut seen = HashSet::new();
        let required = self
            .routines
            .iter()
            .flat_map(|routine| &routine.entry_code.required);
        required.filter(|file| seen.insert(&file.value)).collect()
    }

    fn file_scope(&self) -> impl Iterator<Item = Span> {
        let blocks = self.program.globals.iter().chain(&self.code.state);
        blocks.filter(|_| !self.routines.is_empty()).copied()
    }

    /// Whether the user's file-scope code has this name in it.
    pub fn mentions(&self, name: &str) -> bool {
        (self.file_scope()).any(|block| c_text::mentions(self.source.slice(block), name))
    }

    /// Whether its `DefState` does.
    pub fn state_mentions(&self, name: &str) -> bool {
        (self.code.state.iter()).any(|&block| c_text::mentions(self.source.slice(block), name))
    }

    /// A file that compiles if the user's own code or headers declare `callee`, or with `None` in any case.
    pub fn probe(&self, callee: Option<&str>) -> Vec<u8> {
        let mut out = self.prelude();
        if let Some(callee) = callee {
            out.line(format!(
                "#ifndef {callee}\n#ifdef __cplusplus\nnamespace ninf_glue_probe {{ using ::{callee}; }}\n#else\n\
                 void ninf_glue_probe(void) {{ (void)&{callee}; }}\n#endif\n#endif"
            ));
        }
        out.bytes
    }

    /// The text up to the end of the user's file-scope code.
    fn prelude(&self) -> Writer<'_> {
        let (program, source) = (self.program, self.source);
        let mut out = Writer::new(source, &self.path);
        if program.dialect == Dialect::OmniRpc {
            out.line(complex_names::typedefs(program, source) + "#include \"ninf_omnirpc.h\"");
        }
        out.line("#include \"ninf_calls.h\"\n");
        if let Some(table) = &self.mpi {
            if self.entry.backend == Backend::Blacs {
                out.line("#define NINF_GLUE_BLACS");
            }
            out.line(format!(
                "#define NINF_GLUE_MPI {table}\n#include \"ninf_mpi.h\"\n"
            ));
        }
        // Callbacks come first, so that helpers in `Globals` can call them.
        for routine in &self.routines {
            routine.write_callbacks(&mut out);
        }
        self.file_scope().for_each(|block| out.block(block));
        out
    }

    /// The whole file. Each routine that is a `Calls` has a binding.
    pub fn text(&self, bindings: &[Option<Binding>]) -> Vec<u8> {
        let mut out = self.prelude();
        let callers: Vec<_> = (self.routines.iter().zip(bindings))
            .map(|(routine, binding)| {
                Some(Caller {
                    routine,
                    call: routine.call()?,
                    binding: binding.as_ref()?,
                })
            })
            .collect();
        let mut declared = HashSet::new();
        for caller in callers.iter().flatten() {
            let is_first = match &caller.binding.route {
                Linkage::Named { symbol, .. } => declared.insert(symbol),
                _ => true,
            };
            caller.routine.write_prototype(caller, is_first, &mut out);
        }
        for (routine, caller) in self.routines.iter().zip(&callers) {
            routine.write(
                caller.as_ref(),
                self.source,
                &|name| self.mentions(name),
                &mut out,
            );
        }
        out.bytes
    }
}
