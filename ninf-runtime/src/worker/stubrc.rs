//! Ninf-G's server-side file, `~/.ngstubrc` or `$NG_STUBRC`, which a worker obeys as it starts.

use std::fs::File;
use std::path::Path;

use ninf_invoke::{ENV_SCRATCH, ENV_WORKER_INDEX};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::config::ninfg::{Section, Warnings, read_stubrc};
use crate::os;

/// Carries the client's `coreDumpSize`: KiB, or -1 for no limit.
pub(crate) const CORE_VARIABLE: &str = "NINF_CORE_SIZE";

/// Applies the file. A fault ends the process, and reaches the client in its error output.
pub(super) fn obey() {
    limit_core();
    let file = read_stubrc().map_err(|fault| fault.message);
    if let Err(why) = file.and_then(|file| file.as_ref().map_or(Ok(()), apply)) {
        eprintln!("ninf: the server-side file on {}: {why}", os::host_name());
        std::process::exit(1);
    }
}

fn limit_core() {
    let size = os::take_variable(CORE_VARIABLE);
    if let Some(size) = size.and_then(|size| size.to_str()?.parse::<i64>().ok()) {
        let mut limit = getrlimit(Resource::Core);
        let wanted = u64::try_from(size.saturating_mul(1024)).ok();
        limit.current = wanted.into_iter().chain(limit.maximum).min();
        // Up to the hard limit this cannot fail.
        let _ = setrlimit(Resource::Core, limit);
    }
}

fn apply(file: &Section) -> Result<(), String> {
    // Only a job's first worker prints the warnings.
    if std::env::var_os(ENV_WORKER_INDEX).is_none_or(|index| index == "0") {
        let mut warnings = Warnings::new(file);
        warnings.review(file);
        if file.flag("continue_on_error") == Some(true) {
            let why = "a worker is ended with its client";
            warnings.unused(file, &["continue_on_error"], why);
        }
        warnings.print();
    }
    let failed = |name, path: &Path, why: std::io::Error| {
        let (place, path) = (file.place_of(name), path.display());
        format!("{place}: `{name}`: {path}: {why}; name a place that this user can write to")
    };
    if let Some(folder) = file.text("tmp_dir").map(Path::new) {
        let private = || {
            rustix::fs::access(folder.join("."), rustix::fs::Access::WRITE_OK)?;
            std::path::absolute(folder.join(format!("ninf-{}", os::random_hex(12)?)))
        };
        let private = private().map_err(|why| failed("tmp_dir", folder, why))?;
        os::set_variable(ENV_SCRATCH, private.as_os_str());
    }
    for name in ["save_stdout", "save_stderr"] {
        if let Some(path) = file.text(name).map(Path::new) {
            let saved = File::options().append(true).create(true).open(path);
            let redirect = |saved| match name {
                "save_stdout" => Ok(rustix::stdio::dup2_stdout(saved)?),
                _ => Ok(rustix::stdio::dup2_stderr(saved)?),
            };
            (saved.and_then(redirect)).map_err(|why| failed(name, path, why))?;
        }
    }
    Ok(())
}
