//! `ninf bind`: prints the IDL for Fortran sources.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::idl_options::PreprocessorOptions;

#[derive(clap::Args)]
#[command(after_help = "\
The compiler and its flags come from FC and FFLAGS. A mode or a size that the sources leave open becomes a gap, such as
<MODE>, which you must fill before the file builds. Save the output in the folder where you ran the command.

Example:
  ninf new fortran --lang fortran && cd fortran && ninf bind routines.f90")]
pub struct Args {
    /// The Fortran sources, with those of the modules that they use
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The name of the IDL module [default: that of the first source]
    #[arg(long, value_name = "NAME")]
    module: Option<String>,
    #[command(flatten)]
    preprocessor: PreprocessorOptions,
}

pub fn run(args: Args) -> ExitCode {
    let build = args.preprocessor.to_build();
    match ninf_idl::standalone::bind(&build, &args.sources, args.module.as_deref()) {
        Ok((text, gaps)) => {
            if gaps > 0 {
                eprintln!(
                    "note: the sources leave some modes or sizes open; fill each gap such as <MODE> ({gaps} in all)"
                );
            }
            crate::print(text.as_bytes())
        }
        Err(error) => crate::fail(error),
    }
}
