//! Joins a module's objects into one, in which only the table of methods is global.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::objects::{Id, Input, Origin, Strength};
use super::scopes::{self, Clash};
use super::{Compilation, Failure};
use crate::emit_c::{self, Unit};
use crate::headers::write_if_changed;

/// A unit with all that it is linked with.
pub(super) struct Linked {
    pub objects: Vec<Id>,
    pub has_fortran: bool,
}

impl Compilation<'_> {
    /// `table` is the C that defines the module `symbol`, and `archives` are those of `Library`.
    pub(super) fn link_module(
        &mut self,
        (symbol, table): (&str, &Path),
        units: &[Unit],
        linked: Vec<Linked>,
        archives: &[Input],
    ) -> Result<PathBuf, Failure> {
        let has_fortran: Vec<_> = linked.iter().map(|it| it.has_fortran).collect();
        let mut entries: Vec<_> = linked.into_iter().map(|it| it.objects).collect();
        let mut main = if has_fortran.contains(&true) {
            self.fortran_main()?
        } else {
            Vec::new()
        };
        let has_main = !main.is_empty();
        main.extend(archives.iter().filter(|it| matches!(it, Input::Archive(_))));
        entries.push(self.objects.resolve(&main, self.out)?);

        let is_global = |name: &str| {
            name.strip_prefix(symbol)
                .is_some_and(|rest| rest.starts_with('_'))
                || name.starts_with("ninf_glue_shared_")
                || name == "grpc_is_canceled_np"
        };
        let scopes = scopes::assign(&self.objects.all, &entries, is_global, |unit, name| {
            !units[unit].state_mentions(name)
        })
        .map_err(|clash| self.explain(&clash, units))?;
        for (name, entry) in &scopes.separate_blocks {
            let message = format!(
                "this entry does not share the COMMON block `{}` with the other entries that have one of that name",
                name.trim_matches('_')
            );
            self.doubt(
                Failure::new(units.get(*entry).map(|it| it.code.span), message)
                    .help("to share it, name the same files in the `Required` of each"),
            );
        }

        let ids: BTreeSet<Id> = entries.into_iter().flatten().collect();
        self.link_runtimes_for(&ids);
        let mut files = Vec::new();
        for id in ids {
            let path = self.objects.all[id].path.clone();
            files.push(match scopes.renames.get(&id) {
                Some(names) => {
                    self.rename(&path, names, self.out.join(format!("renamed-{id}.o")))?
                }
                None => path,
            });
        }
        let mut sources = vec![table.to_owned()];
        if has_main || !scopes.switches.is_empty() {
            let switches = scopes
                .switches
                .iter()
                .map(|it| (&*it.symbol, &it.targets[..], it.fallback.as_deref()));
            let text = emit_c::entering(has_main.then_some(&has_fortran), switches, units.len());
            sources.push(self.out.join("enter.c"));
            write_if_changed(&sources[1], text.as_bytes())?;
        }
        for source in sources {
            files.push(self.compile_c(&self.tools.c, &source, source.with_extension("o"), None)?);
        }

        let (list, object) = (self.out.join("objects"), self.out.join("linked.o"));
        fs::write(
            &list,
            files
                .iter()
                .flat_map(|file| response_word(file))
                .collect::<Vec<_>>(),
        )?;
        let mut link = self.start(&self.tools.c);
        // `-d` gives COMMON symbols their storage now; otherwise they could not be made local.
        // The only definitions that are still repeated are those that `Globals` makes in each unit.
        link.args([
            "-r",
            "-nostdlib",
            "-Wl,--build-id=none,-d,--allow-multiple-definition",
        ]);
        link.arg(OsString::from_iter(["@".as_ref(), list.as_os_str()]));
        self.run(link.arg("-o").arg(&object), None)?;
        let mut objcopy = self.objcopy();
        self.run(
            objcopy
                .arg(format!("--keep-global-symbol={symbol}"))
                .arg(&object),
            None,
        )?;
        Ok(object)
    }

    fn objcopy(&mut self) -> Command {
        let mut objcopy = Command::new(
            self.variable("OBJCOPY")
                .unwrap_or_else(|| "objcopy".to_owned()),
        );
        // A link keeps one C++ COMDAT group of each name, and would drop our local or renamed copies.
        objcopy.arg("--remove-section=.group");
        objcopy
    }

    /// Makes `copy`, in which each symbol of `names` has its new name.
    pub(super) fn rename(
        &mut self,
        object: &Path,
        names: &[(String, String)],
        copy: PathBuf,
    ) -> Result<PathBuf, Failure> {
        let list = copy.with_extension("names");
        fs::write(
            &list,
            String::from_iter(names.iter().map(|(old, new)| format!("{old} {new}\n"))),
        )?;
        let mut objcopy = self.objcopy();
        self.run(
            objcopy
                .arg("--redefine-syms")
                .arg(list)
                .arg(object)
                .arg(&copy),
            None,
        )?;
        Ok(copy)
    }

    /// An archive does not say which compiler made it, but the symbols that it lacks do.
    fn link_runtimes_for(&mut self, ids: &BTreeSet<Id>) {
        let objects = || ids.iter().map(|&id| &self.objects.all[id]);
        let lacks = |start: &str| {
            let symbols = objects().flat_map(|object| &object.symbols);
            let mut needed = symbols.filter(|(name, symbol)| {
                symbol.strength == Strength::Needed && name.starts_with(start)
            });
            needed.any(|(name, _)| !objects().any(|object| object.defines(name)))
        };
        let [gfortran, flang, openmp] = ["_gfortran_", "_FortranA", "GOMP_"].map(lacks);
        if gfortran || flang {
            self.link_fortran_runtime();
        }
        for (is_needed, library) in [(gfortran, "gfortran"), (openmp, "gomp")] {
            if is_needed {
                self.link(super::Link::library(library));
            }
        }
    }

    fn explain(&self, clash: &Clash, units: &[Unit]) -> Failure {
        let [first, second] = clash.objects.map(|id| match &self.objects.all[id] {
            object if matches!(object.origin, Origin::Glue(_)) => {
                format!("the C of `{}`", object.name)
            }
            object => object.name.clone(),
        });
        let (name, span) = (&clash.name, units.get(clash.entry).map(|it| it.code.span));
        match clash.is_across_entries {
            false => Failure::new(span, format!("`{name}` is defined twice, in {first} and in {second}"))
                .help("remove or rename one of them"),
            true => Failure::new(span, format!("{first} and {second} each define `{name}`, and a file that their entries share uses it"))
                .help("entries have one copy of a file that they share; define the variable once, or put the entries in different modules"),
        }
    }
}

/// A path as a line of a response file, in which a backslash quotes any byte.
fn response_word(path: &Path) -> Vec<u8> {
    let quoted = path
        .as_os_str()
        .as_bytes()
        .iter()
        .flat_map(|&byte| [b'\\', byte]);
    quoted.chain([b'\n']).collect()
}
