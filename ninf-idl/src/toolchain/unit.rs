//! Compiles one unit: its `Required` files, then the glue and the shims that call them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use super::link::Linked;
use super::objects::{Input, Origin};
use super::{Compilation, Failure, Tool};
use crate::binding::{Binding, Definition, Linkage, Site};
use crate::emit_c::Unit;
use crate::emit_fortran;
use crate::headers::write_if_changed;
use crate::program::{Call, Language};

/// The name by which the glue would call a routine, if a header could declare it.
fn callee<'a>(call: &'a Call, definition: &'a Definition) -> Option<&'a str> {
    match definition {
        Definition::Unknown { symbol } => Some(symbol),
        Definition::C { .. } => Some(&call.name),
        _ => None,
    }
}

impl Compilation<'_> {
    /// Fortran modules are looked for in the unit's own sources, and then in `all_fortran`.
    pub(super) fn compile_unit(
        &mut self,
        (number, unit): (usize, &Unit),
        tool: &Tool,
        all_fortran: &[PathBuf],
        archives: &[Input],
    ) -> Result<Linked, Failure> {
        let mut providers = self.fortran_sources(unit.required())?;
        providers.extend(all_fortran.iter().cloned());
        let mut inputs = Vec::new();
        for file in unit.required() {
            inputs.extend(self.required(file, &providers)?);
        }
        for call in unit.routines.iter().filter_map(|it| it.call()) {
            if let (Language::Fortran, Some(module)) = (call.language, call.scope.first()) {
                self.note_module_file(
                    &self.home.join("shims.f90"),
                    &module.to_ascii_lowercase(),
                    None,
                    call.span,
                )?;
            }
        }
        inputs.extend(archives);
        let mut definitions = Vec::new();
        for routine in &unit.routines {
            let definition = routine
                .call()
                .map(|call| self.definition(unit, call, routine.code.is_checked, &inputs));
            definitions.push(definition.transpose()?);
        }
        let calls = || {
            (unit.routines.iter().zip(&definitions))
                .filter_map(|(routine, it)| routine.call().zip(it.as_ref()))
        };

        // Files that were written for Ninf-G declare their Fortran routines themselves, and in C++
        // our prototype would not clash with a header's but overload it.
        let mut declared = BTreeSet::new();
        for (call, definition) in calls() {
            declared.extend(callee(call, definition).filter(|name| match call.language {
                Language::Fortran => unit.mentions(name),
                Language::Cpp => self.is_declared(
                    unit,
                    tool,
                    &[&call.scope[..], &[name.to_string()]].concat().join("::"),
                ),
                Language::C => false,
            }));
        }
        let mut compiled = self.compile_glue(unit, tool, &definitions, &declared);
        if compiled.is_err() {
            // Our prototype of a routine may clash with one in the user's headers. Then theirs is right.
            let known = declared.len();
            declared.extend(
                calls()
                    .filter_map(|(call, it)| callee(call, it))
                    .filter(|name| self.is_declared(unit, tool, name)),
            );
            if declared.len() > known {
                compiled = self.compile_glue(unit, tool, &definitions, &declared);
            }
        }
        let (object, bindings) = compiled?;
        let glue = self
            .objects
            .add(object, unit.entry.name.clone(), Origin::Glue(number))?;
        let sources: Vec<_> = inputs.iter().filter_map(Input::object).collect();
        if unit.routines.iter().all(|it| it.code.is_checked) {
            self.check_prototypes(unit, glue, &sources)?;
        }
        inputs.insert(0, Input::Object(glue));

        let bound = || {
            (unit.routines.iter().zip(&bindings))
                .filter_map(|(routine, it)| Some((routine, it.as_ref()?)))
        };
        let characters = bound().flat_map(|(routine, binding)| routine.characters(binding));
        self.result.characters.extend(characters);
        if let Some(text) = emit_fortran::shims(bound()) {
            let first = bound().find(|(_, it)| matches!(it.route, Linkage::Shim { .. }));
            let span = first
                .and_then(|(routine, _)| routine.call())
                .map(|call| call.span);
            inputs.push(Input::Object(
                self.compile_shims(number, &text, &sources, span)?,
            ));
        }
        let objects = self.objects.resolve(&inputs, self.out)?;
        let is_fortran = |&id: &usize| matches!(self.objects.all[id].origin, Origin::Fortran(_));
        Ok(Linked {
            has_fortran: objects.iter().any(is_fortran)
                || calls().any(|(call, _)| call.language == Language::Fortran),
            objects,
        })
    }

    /// `declared` are the routines whose prototype is the user's.
    fn compile_glue(
        &mut self,
        unit: &Unit,
        tool: &Tool,
        definitions: &[Option<Definition>],
        declared: &BTreeSet<&str>,
    ) -> Result<(PathBuf, Vec<Option<Binding>>), Failure> {
        let mut bindings = Vec::new();
        for (routine, definition) in unit.routines.iter().zip(definitions) {
            let bind = |(call, definition): (&Call, &Definition)| {
                let site = Site {
                    method: routine.method,
                    code: routine.code,
                    call,
                    is_declared: callee(call, definition)
                        .is_some_and(|name| declared.contains(name)),
                };
                site.bind(definition)
                    .map_err(|it| Failure::of_mismatch(call.span, it, routine.code.is_checked))
            };
            bindings.push(
                routine
                    .call()
                    .zip(definition.as_ref())
                    .map(bind)
                    .transpose()?,
            );
        }
        write_if_changed(&unit.path, &unit.text(&bindings))?;
        let compiled = self.compile_c(
            tool,
            &unit.path,
            unit.path.with_extension("o"),
            Some(unit.code.span),
        );
        let object = compiled.map_err(|failure| match () {
            () if failure.output.contains("implicit-function-declaration]") => failure.help(
                "C would take the function's result for an `int`; include its header or declare it, \
                 as in `Globals { #include <math.h> }`",
            ),
            () if ["incompatible-pointer-types]", "conversion]"].iter().any(|it| failure.output.contains(it)) => {
                failure.help("make the types agree, or write `Check \"no\"` if the mismatch is meant")
            }
            () => failure,
        })?;
        Ok((object, bindings))
    }

    fn is_declared(&self, unit: &Unit, tool: &Tool, callee: &str) -> bool {
        let probe = unit.path.with_extension("probe.c");
        let mut command = self.start(tool);
        command.args(&self.include).arg("-fsyntax-only").arg(&probe);
        write_if_changed(&probe, &unit.probe(Some(callee))).is_ok()
            && command.output().is_ok_and(|it| it.status.success())
    }
}

/// Adds the flags by which the compiler refuses what may give a wrong result. They come last, and win.
pub(super) fn make_strict(flags: &mut Vec<OsString>, unit: &Unit, is_cpp: bool) {
    flags.retain(|flag| flag != "-w");
    // Only an optimising compiler records the prototypes by which it calls.
    let level = flags
        .iter()
        .rfind(|flag| flag.as_encoded_bytes().starts_with(b"-O"));
    if level.is_none_or(|level| level == "-O0") {
        flags.push("-Og".into());
    }
    if !is_cpp {
        flags.push("-Werror=implicit-function-declaration".into());
        if unit.routines.iter().all(|it| it.code.is_checked) {
            flags.extend(
                [
                    "-Werror=incompatible-pointer-types",
                    "-Werror=int-conversion",
                ]
                .map(OsString::from),
            );
        }
    }
}
