//! Finds the definition of the routine that a `Calls` names, among an entry's files.

use std::fs;

use super::objects::{Id, Input, Origin, Strength};
use super::{Compilation, Failure, Link};
use crate::binding::{Definition, compare_prototypes};
use crate::declarations::c::Function;
use crate::declarations::dwarf;
use crate::declarations::fortran::{FType, Procedure};
use crate::emit_c::Unit;
use crate::headers::write_if_changed;
use crate::program::{Call, Language};

/// The symbols that a call may mean, the likeliest first.
fn spellings(call: &Call) -> Vec<String> {
    let (name, lower) = (call.name.clone(), call.name.to_ascii_lowercase());
    match &call.formatted {
        Some(symbol) => vec![symbol.clone()],
        None if call.language != Language::Fortran => vec![name],
        None if name.ends_with('_') => vec![name, lower],
        None => vec![
            format!("{lower}_"),
            name,
            format!("{lower}__"),
            lower.to_ascii_uppercase(),
            lower,
        ],
    }
}

fn has_symbol(procedure: &Procedure, symbol: &str) -> bool {
    let name = &procedure.name;
    match (&procedure.label, &procedure.module) {
        (Some(label), _) => label == symbol,
        (None, Some(module)) => [
            format!("__{module}_MOD_{name}"),
            format!("_QM{module}P{name}"),
        ]
        .contains(&symbol.to_owned()),
        (None, None) => symbol
            .trim_end_matches('_')
            .eq_ignore_ascii_case(name.trim_end_matches('_')),
    }
}

impl Compilation<'_> {
    pub(super) fn definition(
        &mut self,
        unit: &Unit,
        call: &Call,
        is_checked: bool,
        inputs: &[Input],
    ) -> Result<Definition, Failure> {
        let ids: Vec<Id> = inputs.iter().filter_map(Input::object).collect();
        let spellings = spellings(call);
        let defined = spellings
            .iter()
            .find(|it| call.scope.is_empty() && self.objects.can_define(inputs, it));
        if let Some(symbol) = defined {
            let holder = ids.iter().find(|&&id| self.objects.all[id].defines(symbol));
            return match holder.map_or(Ok(None), |&id| self.definition_in(id, &ids, symbol)) {
                Ok(Some(definition)) => Ok(definition),
                Err(failure) if is_checked => Err(Failure {
                    span: Some(call.span),
                    ..failure
                }),
                _ => Ok(Definition::Unknown {
                    symbol: symbol.clone(),
                }),
            };
        }
        let found = match call.language {
            Language::Fortran => self.fortran_definition(call, &ids)?,
            _ => self.cpp_definition(call, &ids)?,
        };
        match found {
            Some(definition) => Ok(definition),
            None if call.language == Language::Fortran && !call.scope.is_empty() => {
                Ok(Definition::InModule)
            }
            None => Ok(Definition::Unknown {
                symbol: self.library_symbol(unit, call, spellings),
            }),
        }
    }

    /// `None` if we did not compile the object, and so cannot know.
    fn definition_in(
        &mut self,
        id: Id,
        ids: &[Id],
        symbol: &str,
    ) -> Result<Option<Definition>, Failure> {
        let (object, file) = (&self.objects.all[id], self.objects.all[id].name.clone());
        let definition = match object.origin {
            // A variable that points to a function has the type that its header gives it.
            _ if !object.symbols[symbol].is_function => return Ok(None),
            Origin::Other | Origin::Glue(_) => return Ok(None),
            Origin::C => {
                let function = self
                    .functions(id)?
                    .iter()
                    .find(|it| it.symbol == symbol && !it.is_declaration);
                function.map(|it| Definition::C {
                    functions: vec![it.clone()],
                    file: file.clone(),
                })
            }
            Origin::Fortran(number) => {
                let mut declared = self.declarations(number)?.procedures.iter();
                let mut procedure = declared.find(|it| has_symbol(it, symbol)).cloned();
                if let Some(procedure) = &mut procedure {
                    self.follow_callbacks(procedure, ids)?;
                }
                procedure.map(|it| Definition::Fortran {
                    procedures: vec![it],
                    is_generic: false,
                    symbol: Some(symbol.to_owned()),
                    file: file.clone(),
                })
            }
        };
        let unknown = || {
            Failure::new(None, format!("the compiler does not tell how {file} declares `{symbol}`, so the call cannot be checked"))
                .help("remove any flag that leaves out debug information, or write `Check \"no\"` to take the IDL's word")
        };
        definition.map(Some).ok_or_else(unknown)
    }

    fn functions(&mut self, id: Id) -> Result<&[Function], Failure> {
        if !self.functions.contains_key(&id) {
            let object = &self.objects.all[id];
            let functions = dwarf::functions(&fs::read(&object.path)?).map_err(|why| {
                Failure::new(
                    None,
                    format!(
                        "cannot read the debug information of {}: {why}",
                        object.name
                    ),
                )
            })?;
            self.functions.insert(id, functions);
        }
        Ok(&self.functions[&id])
    }

    /// The overloads of a function with C++ linkage.
    fn cpp_definition(&mut self, call: &Call, ids: &[Id]) -> Result<Option<Definition>, Failure> {
        let mangled = format!("{}{}", call.name.len(), call.name);
        let (mut functions, mut files) = (Vec::new(), Vec::new());
        for &id in ids {
            let object = &self.objects.all[id];
            let symbols = object
                .symbols
                .keys()
                .filter(|it| it.contains(&mangled) && object.defines(it));
            let symbols: Vec<_> = symbols.cloned().collect();
            if object.origin == Origin::C && !symbols.is_empty() {
                files.push(object.name.clone());
                let is_it = |it: &&Function| {
                    it.name == call.name
                        && it.scope == call.scope
                        && !it.is_declaration
                        && symbols.contains(&it.symbol)
                };
                functions.extend(self.functions(id)?.iter().filter(is_it).cloned());
            }
        }
        Ok((!functions.is_empty()).then(|| Definition::C {
            functions,
            file: files.join(" or "),
        }))
    }

    /// A procedure by its name in the source, or a generic interface.
    fn fortran_definition(
        &mut self,
        call: &Call,
        ids: &[Id],
    ) -> Result<Option<Definition>, Failure> {
        let name = call.name.to_ascii_lowercase();
        let module = call.scope.first().map(|it| it.to_ascii_lowercase());
        let (mut procedures, mut generics) = (Vec::new(), Vec::new());
        for &id in ids {
            if let Origin::Fortran(number) = self.objects.all[id].origin
                && self.may_declare(number, &name)
            {
                let file = self.objects.all[id].name.clone();
                let declared = self.declarations(number)?;
                procedures.extend(
                    declared
                        .procedures
                        .iter()
                        .map(|it| (it.clone(), file.clone())),
                );
                generics.extend(
                    declared
                        .generics
                        .iter()
                        .filter(|it| it.name == name)
                        .cloned(),
                );
            }
        }
        let is_in_scope = |own: Option<&String>| module.is_none() || own == module.as_ref();
        generics.retain(|it| is_in_scope(Some(&it.module)));
        let is_generic = !generics.is_empty();
        procedures.retain(|(it, _)| match is_generic {
            true => (generics.iter()).any(|generic| {
                it.module.as_ref() == Some(&generic.module) && generic.specifics.contains(&it.name)
            }),
            false => it.name == name && is_in_scope(it.module.as_ref()),
        });
        let (mut procedures, files): (Vec<Procedure>, Vec<_>) = procedures.into_iter().unzip();
        for procedure in &mut procedures {
            self.follow_callbacks(procedure, ids)?;
        }
        let Some(first) = procedures.first() else {
            let help = |module: &str| format!("name its module, as in `{module}::{name}`");
            return match generics.first().filter(|_| module.is_none()) {
                Some(generic) => Err(Failure::new(
                    call.span,
                    "the procedures of this generic interface are elsewhere",
                )
                .help(help(&generic.module))),
                None => Ok(None),
            };
        };
        if let Some(other) = procedures.iter().find(|it| it.module != first.module) {
            let [a, b] = [first, other].map(|it| {
                it.module
                    .as_ref()
                    .map_or(name.clone(), |module| format!("{module}::{name}"))
            });
            return Err(Failure::new(
                call.span,
                format!("the entry's files have several procedures `{name}`"),
            )
            .help(format!("write `{a}` or `{b}`")));
        }
        Ok(Some(Definition::Fortran {
            symbol: first.label.clone().filter(|_| !is_generic),
            file: files[0].clone(),
            procedures,
            is_generic,
        }))
    }

    /// Adds to each callback how it is called by the routines in `ids` that it is passed on to.
    fn follow_callbacks(&mut self, procedure: &mut Procedure, ids: &[Id]) -> Result<(), Failure> {
        for arg in &mut procedure.args {
            let FType::Procedure(callee) = &mut arg.ty else {
                continue;
            };
            let mut next = 0;
            while let Some((name, at)) = callee.forwards.get(next).cloned() {
                next += 1;
                let mut namesakes = Vec::new();
                for &id in ids {
                    if let Origin::Fortran(number) = self.objects.all[id].origin
                        && self.may_declare(number, &name)
                    {
                        let declared = self.declarations(number)?.procedures.iter();
                        namesakes.extend(declared.filter(|it| it.name == name).cloned());
                    }
                }
                if let [receiver] = &namesakes[..]
                    && let Some(FType::Procedure(inner)) = receiver.args.get(at).map(|it| &it.ty)
                {
                    callee.absorb(inner);
                }
            }
        }
        Ok(())
    }

    /// The symbol of a routine that none of the entry's files has.
    fn library_symbol(&mut self, unit: &Unit, call: &Call, mut spellings: Vec<String>) -> String {
        // The user's own C declares it, and may define it or leave that to Rust.
        if let Some(at) = spellings.iter().position(|it| unit.mentions(it)) {
            return spellings.swap_remove(at);
        }
        // Only the final link can tell, where others than we may add libraries.
        if call.language == Language::Cpp || (spellings.len() == 1 && self.has_libraries) {
            return spellings.swap_remove(0);
        }
        let linked = spellings.iter().position(|it| self.can_link(it));
        if linked.is_none() && !self.has_libraries {
            let message = format!(
                "neither this entry's files nor the C library define `{}`",
                spellings[0]
            );
            self.doubt(Failure::new(call.span, message).help(
                "name its file in this entry's `Required`, or its library in `Library`; \
                 if Rust code or build.rs supplies it, declare it in `Globals`",
            ));
        }
        spellings.swap_remove(linked.unwrap_or(0))
    }

    /// Whether a program that calls `symbol` links with the module's shared libraries.
    fn can_link(&mut self, symbol: &str) -> bool {
        let probe = self.out.join("symbol.c");
        let text = format!("char {symbol}(void);\nint main(void) {{ return {symbol}(); }}\n");
        let mut link = self.start(&self.tools.c);
        link.args(["-w", "-fno-builtin", "-Wl,--allow-shlib-undefined"])
            .arg(&probe);
        link.arg("-o")
            .arg(probe.with_extension("out"))
            .args(&self.tools.link_flags);
        link.args(self.result.links.iter().map(Link::to_flag))
            .arg("-lm");
        write_if_changed(&probe, text.as_bytes()).is_ok()
            && link.output().is_ok_and(|output| output.status.success())
    }

    /// Compares the prototypes by which a unit's own C calls with the definitions in `ids`.
    pub(super) fn check_prototypes(
        &mut self,
        unit: &Unit,
        glue: Id,
        ids: &[Id],
    ) -> Result<(), Failure> {
        for &id in ids.iter().filter(|&&id| id != glue) {
            let (object, symbols) = (&self.objects.all[id], &self.objects.all[glue].symbols);
            let is_called =
                |name: &String| symbols[name].strength == Strength::Needed && object.defines(name);
            if object.origin == Origin::Other || !symbols.keys().any(is_called) {
                continue;
            }
            let mut declared = self.functions(glue)?.to_vec();
            declared.retain(|it| {
                it.is_declaration
                    && !it.name.starts_with("ninf_glue_")
                    && self.objects.all[id].defines(&it.symbol)
            });
            for declared in declared {
                let (defined, file) = match self.definition_in(id, ids, &declared.symbol)? {
                    Some(Definition::C {
                        mut functions,
                        file,
                    }) => (functions.remove(0), file),
                    Some(Definition::Fortran {
                        procedures, file, ..
                    }) => (procedures[0].to_c(&declared.symbol), file),
                    _ => continue,
                };
                compare_prototypes(&declared, &defined, &file)
                    .map_err(|it| Failure::of_mismatch(unit.code.span, it, true))?;
            }
        }
        Ok(())
    }
}
