//! What stands behind an invoke server's type: one of our drivers, or a foreign program.

use std::path::{Path, PathBuf};

use super::values::shown;
use super::{Section, variable};
use crate::config::{list, suggestion};

/// Each type with its driver.
const TYPES: [(&str, &str); 9] = [
    ("Local", "local"),
    ("SSH", "ssh"),
    ("Slurm", "slurm"),
    ("Srun", "srun"),
    ("SGE", "sge"),
    ("PBS", "pbs"),
    ("Condor", "condor"),
    ("DRMAA", "drmaa"),
    ("GT2c", "globus"),
];

/// How the types start that need middleware which Ninf does not speak.
const RETIRED: [(&str, &str); 3] = [
    ("GT4", "GRAM4"),
    ("UNICORE", "UNICORE"),
    ("NAREGI", "NAREGI"),
];

pub(crate) const RETIRED_ADVICE: &str = "A foreign invoke server still runs if `<INVOKE_SERVER>` \
    gives its `path` (see docs/invoke-servers.md)";

pub(super) enum Module {
    Driver(&'static str),
    Foreign(PathBuf),
    /// With the middleware's name.
    Retired(&'static str),
}

/// `section` is the type's `<INVOKE_SERVER>`.
pub(super) fn find(name: &str, section: Option<&Section>) -> Result<Module, String> {
    let given = section.and_then(|section| section.text("path"));
    let exact = TYPES.iter().find(|(known, _)| *known == name);
    if let (None, Some((_, driver))) = (given, exact) {
        return Ok(Module::Driver(driver));
    }
    let usual = |root| Path::new(&root).join(format!("bin/ng_invoke_server.{name}"));
    let path = (given.map(PathBuf::from)).or_else(|| variable("NG_DIR").map(usual));
    if let Some(path) = path.as_ref().filter(|path| is_executable(path)) {
        // There is no search of `$PATH`.
        let path = std::path::absolute(path).map_err(|why| format!("{path:?}: {why}"))?;
        return Ok(Module::Foreign(path));
    }
    let upper = name.to_ascii_uppercase();
    if let Some((_, middleware)) = RETIRED.iter().find(|(start, _)| upper.starts_with(start)) {
        return Ok(Module::Retired(middleware));
    }
    let place = match &path {
        Some(path) => format!("{} is not an executable file", path.display()),
        None => "$NG_DIR is not set".to_owned(),
    };
    let names = || TYPES.iter().map(|(name, _)| *name);
    let advice = match exact {
        Some(_) => "Remove `path` to use the built-in one".to_owned(),
        None => format!(
            "Built in are {}{}",
            list(names()),
            suggestion(name, names())
        ),
    };
    let name = shown(name);
    Err(format!(
        "there is no invoke server {name}: {place}. {advice}"
    ))
}

pub(crate) fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}
