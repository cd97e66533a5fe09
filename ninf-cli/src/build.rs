//! `ninf build`: a server executable from an IDL file, with no Cargo project.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::idl_options::IdlOptions;
use crate::installation::Installation;

#[derive(clap::Args)]
#[command(after_help = "\
The compilers and their flags come from CC, CXX, FC, CPPFLAGS, CFLAGS, CXXFLAGS, FFLAGS, LDFLAGS and LIBS.

Example:
  ninf build routines.idl -o bin    # for `Module routines;` this writes bin/routines")]
pub struct Args {
    /// The IDL file
    file: PathBuf,
    /// The folder for the executable, which is named after the module
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// For the Python package's cache: what was read, as absolute paths and names of variables
    #[arg(long, hide = true, value_name = "FILE")]
    inputs_into: Option<PathBuf>,
    /// For a site with this processor: print what it needs to build the file, or an executable
    #[arg(long, hide = true, value_name = "MACHINE")]
    list_sources: Option<String>,
    /// For a build on a site: the client's flags, which go before the site's own
    #[arg(long, hide = true, value_name = "VARIABLE=FLAGS")]
    first_flags: Vec<String>,
    #[command(flatten)]
    idl: IdlOptions,
}

pub fn run(args: Args) -> ExitCode {
    if let Some(machine) = &args.list_sources {
        return list_sources(&args.file, machine).map_or_else(crate::fail, |()| ExitCode::SUCCESS);
    }
    for (name, flags) in args.first_flags.iter().filter_map(|it| it.split_once('=')) {
        let own = std::env::var(name).unwrap_or_default();
        ninf_invoke::set_variable(name, format!("{flags} {own}").as_ref());
    }
    let library = match Installation::find() {
        Ok(installation) => installation.lib.join("libninf.a"),
        Err(error) => return crate::fail(error),
    };
    let (report, executable) =
        ninf_idl::standalone::executable(&args.idl.to_build(), &args.file, &args.output, &library);
    let _ = write!(anstream::stderr(), "{}", report.colored());
    let Some(built) = executable else {
        return ExitCode::FAILURE;
    };
    if let Some(file) = args.inputs_into {
        let paths = built.inputs.iter().flat_map(std::path::absolute);
        let names =
            (paths.map(PathBuf::into_os_string)).chain(built.variables.iter().map(Into::into));
        let names: Vec<_> = names.map(OsString::into_encoded_bytes).collect();
        if let Err(error) = std::fs::write(&file, names.join(&0)) {
            return crate::fail(format!("cannot write {}: {error}", file.display()));
        }
    }
    let _ = writeln!(std::io::stdout(), "{}", built.path.display());
    ExitCode::SUCCESS
}

/// Prints fields of the form `KEY=VALUE`, each with a NUL after it, for the ssh driver.
fn list_sources(program: &Path, machine: &str) -> Result<(), String> {
    let Some(sources) = ninf_idl::standalone::sources(program)? else {
        return Ok(());
    };
    let (command, library) = Installation::find()?.tools_for(machine)?;
    let mut fields: Vec<(&str, OsString)> = vec![
        ("module=", sources.module.into()),
        ("command=", command.into()),
        ("library=", library.into()),
        ("root=", sources.root.into()),
    ];
    fields.extend(sources.files.into_iter().map(|it| ("file=", it.into())));
    fields.extend(sources.arguments.into_iter().map(|it| ("argument=", it)));
    let field = |(key, value): &(&str, OsString)| {
        [key.as_bytes(), value.as_encoded_bytes(), b"\0"].concat()
    };
    let printed = std::io::stdout().write_all(&Vec::from_iter(fields.iter().flat_map(field)));
    printed.map_err(|error| error.to_string())
}
