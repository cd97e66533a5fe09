//! `ninf bind`: the IDL for Fortran sources.

use std::path::{Path, PathBuf};

use crate::c_text::is_name_byte;
use crate::emit_idl::{self, MODE_GAP, PARAMETERS_GAP, SIZE_GAP, TYPE_GAP};
use crate::headers::TemporaryHeaders;
use crate::{Build, toolchain};

/// The IDL for `sources`, to be saved in the working directory, and how many gaps it has.
/// Without a `module` name, the first source gives it.
pub fn bind(
    options: &Build,
    sources: &[PathBuf],
    module: Option<&str>,
) -> Result<(String, usize), String> {
    let (mut names, mut paths) = (Vec::new(), Vec::new());
    for source in sources {
        let path = checked(source).map_err(|why| format!("{}: {why}", source.display()))?;
        if !paths.contains(&path) {
            paths.push(path);
            names.push(source.display().to_string());
        }
    }
    let stem = sources
        .first()
        .and_then(|it| it.file_stem())
        .unwrap_or_default()
        .to_string_lossy();
    let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let module = module.unwrap_or(&stem);
    if !module.bytes().all(is_name_byte) || !module.starts_with(|c: char| !c.is_ascii_digit()) {
        return Err(format!(
            "`{module}` cannot be a module's name; give one with `--module`, in letters, digits and `_`"
        ));
    }
    let scratch = TemporaryHeaders::new().map_err(|error| error.to_string())?;
    let out = std::path::absolute(scratch.path()).map_err(|error| error.to_string())?;
    let callables = toolchain::callables(&paths, options, &super::executable::tools(), &out)
        .map_err(|failure| {
            eprint!("{}", failure.output);
            let help = failure
                .help
                .map(|help| format!("; {}", help.replace("to `Required`", "to the command")));
            failure.message + &help.unwrap_or_default()
        })?;
    if callables.is_empty() {
        return Err(
            "these sources have no public subroutine or function; a main program cannot be called"
                .to_owned(),
        );
    }
    let text = emit_idl::module(module, &names, &callables);
    let gaps = [MODE_GAP, SIZE_GAP, TYPE_GAP, PARAMETERS_GAP].map(|gap| text.matches(gap).count());
    Ok((text, gaps.iter().sum()))
}

/// The absolute path of a source that `Required` can name.
fn checked(source: &Path) -> Result<PathBuf, String> {
    let path = source.canonicalize().map_err(|error| error.to_string())?;
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=.,/@%~:".contains(c);
    if !toolchain::is_fortran(source) {
        Err("its name must end as a Fortran source's does, such as in .f, .f90 or .F90".to_owned())
    } else if !source
        .to_str()
        .is_some_and(|text| text.chars().all(is_plain))
    {
        Err("`Required` cannot name a path with spaces, quotes or `$`; rename the file, or link to it".to_owned())
    } else {
        Ok(path)
    }
}
