//! Ninf-G's programs. Each is a link to `ninf`, which acts by the name that it is run under.

mod facts;
mod ng_cc;
mod ng_gen;
mod ng_gen_nrf;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

/// Ninf-G's names for kinds of invoke server, where ours is not the same in lower case.
const KINDS: [(&str, &str); 1] = [("GT2c", "globus")];

pub fn run_if_named() -> Option<ExitCode> {
    let mut args = std::env::args_os();
    let program = PathBuf::from(args.next()?);
    let args: Vec<OsString> = args.collect();
    let name = program.file_name()?.to_str()?;
    let outcome = match name {
        "ng_cc" => ng_cc::run(&args),
        "ng_gen" => ng_gen::run(&args),
        "ng_gen_nrf" => ng_gen_nrf::run(&args),
        "ng_hostname" => facts::ng_hostname(&args),
        "ng_version" => facts::ng_version(&args),
        _ => invoke_server(name.strip_prefix("ng_invoke_server.")?),
    };
    Some(outcome.unwrap_or_else(|error| crate::fail(format_args!("{name}: {error}"))))
}

fn invoke_server(kind: &str) -> Result<ExitCode, String> {
    let renamed = KINDS.iter().find(|(theirs, _)| *theirs == kind);
    let kind = renamed.map_or(kind, |(_, ours)| ours).to_ascii_lowercase();
    ninf_invoke::serve(&kind).map_err(|error| error.to_string())?;
    Ok(ExitCode::SUCCESS)
}

/// Writes files in the working directory. None is replaced until all have been written.
fn write_all(files: &[(String, Vec<u8>)]) -> Result<(), String> {
    let folder = tempfile::TempDir::with_prefix_in(".ng_gen", ".")
        .map_err(|error| format!("cannot write in the working directory: {error}"))?;
    let failed = |name: &str, error| format!("cannot write {name}: {error}");
    for (name, bytes) in files {
        if std::path::Path::new(name).is_dir() {
            return Err(format!("cannot write {name}: a folder has that name"));
        }
        std::fs::write(folder.path().join(name), bytes).map_err(|error| failed(name, error))?;
    }
    files.iter().try_for_each(|(name, _)| {
        std::fs::rename(folder.path().join(name), name).map_err(|error| failed(name, error))
    })
}
