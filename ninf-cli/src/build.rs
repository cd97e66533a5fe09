//! `ninf build`: a server executable from an IDL file, with no Cargo project.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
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
    #[command(flatten)]
    idl: IdlOptions,
}

pub fn run(args: Args) -> ExitCode {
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
