//! Finds the procedures that Fortran sources offer, for `ninf bind`.

use std::path::{Path, PathBuf};

use super::fortran_compiler::Family;
use super::objects::Origin;
use super::{Compilation, Failure, Toolchain};
use crate::Build;
use crate::declarations::{flang, gfortran};
use crate::diagnostics::Span;
use crate::emit_idl::Callable;

/// Compiles the `sources` in the folder `out`. They must have absolute paths.
pub(crate) fn callables(
    sources: &[PathBuf],
    options: &Build,
    tools: &Toolchain,
    out: &Path,
) -> Result<Vec<Callable>, Failure> {
    let mut job = Compilation::new(tools, options, Path::new("bind"), out)?;
    let (mut procedures, mut generics) = (Vec::new(), Vec::new());
    for source in sources {
        let ids = job.build_fortran(source, sources, Span::default())?;
        if let Origin::Fortran(number) = job.objects.all[ids[0]].origin {
            let declared = job.declarations(number)?;
            // A compiler lists them in an order of its own.
            let mut own = declared.procedures.clone();
            own.sort_by(|a, b| (&a.module, &a.name).cmp(&(&b.module, &b.name)));
            procedures.extend(own);
            generics.extend(declared.generics.iter().cloned());
        }
    }
    let (mut callables, mut public) = (Vec::new(), (None, Vec::new()));
    for procedure in procedures {
        let mut generic = None;
        if let Some(module) = &procedure.module {
            if public.0 != procedure.module {
                public = (procedure.module.clone(), job.public_names(module)?);
            }
            let mut offering = generics
                .iter()
                .filter(|it| it.module == *module && public.1.contains(&it.name));
            generic = offering
                .find(|it| it.specifics.contains(&procedure.name))
                .map(|it| it.name.clone());
            if generic.is_none() && !public.1.contains(&procedure.name) {
                continue;
            }
        }
        callables.push(Callable { procedure, generic });
    }
    Ok(callables)
}

impl Compilation<'_> {
    /// The names that a procedure gets by using `module`.
    fn public_names(&mut self, module: &str) -> Result<Vec<String>, Failure> {
        let probe = self.out.join("public.f90");
        // These lines are right in both source forms.
        std::fs::write(
            &probe,
            format!("      subroutine ninf_probe\n      use {module}\n      end\n"),
        )?;
        let mut search = self.module_folders(&[]);
        let mut tool = self.fortran_tool(&search, self.out);
        if matches!(self.family, Some(Family::Intel | Family::Nvidia)) {
            search.iter_mut().for_each(|folder| folder.push("gfortran"));
            tool = self.reader_for(&tool, &search, self.out);
        }
        let dump = self.dump(&tool, &probe)?;
        Ok(match self.family {
            Some(Family::Flang) => flang::visible_names(&dump),
            _ => gfortran::visible_names(&dump),
        })
    }
}
