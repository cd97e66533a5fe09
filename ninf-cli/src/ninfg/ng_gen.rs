//! `ng_gen`: from an IDL file to stubs and a makefile, in the working directory.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use ninf_idl::standalone::{Preprocessor, stubs};

use crate::installation::Installation;

const USAGE: &str = "\
Usage: ng_gen [-d] [-g] [-h] [--no-cpp] [--with-cpp=CMD] [preprocessor options] FILE

Writes _stub_ENTRY.c for each entry of an IDL file, and MODULE.mak to build them.

  -d              Also print the interface
  -g              Has no effect: the makefile is always for GNU make
  -h              Print this text
  --no-cpp        Run no preprocessor, and drop lines that start with #
  --with-cpp=CMD  Use this preprocessor

Any other option, such as -DN=1 or -Idir, goes to the preprocessor.

Example:
  ng_gen linalg.idl && make -f linalg.mak";

pub fn run(args: &[OsString]) -> Result<ExitCode, String> {
    let (mut dumps, mut preprocessor) = (false, Preprocessor::default());
    let (mut words, mut files) = (Vec::new(), Vec::new());
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        match &*text {
            "-h" | "--help" => {
                let _ = writeln!(std::io::stdout(), "{USAGE}");
                return Ok(ExitCode::SUCCESS);
            }
            "-d" => dumps = true,
            "-g" => {}
            "--no-cpp" => preprocessor = Preprocessor::Off,
            "-I" | "-D" | "-U" => {
                let mut word = arg.clone();
                word.push(args.next().ok_or(format!("`{text}` needs a value"))?);
                words.push(word);
            }
            _ if text.starts_with("--with-cpp") => {
                let command = text.strip_prefix("--with-cpp=").and_then(shlex::split);
                let command = (command.filter(|words| !words.is_empty()))
                    .ok_or("write the preprocessor as in `--with-cpp='gcc -E -xc'`")?;
                preprocessor = Preprocessor::Command(command.iter().map(Into::into).collect());
            }
            _ if text.starts_with('-') => words.push(arg.clone()),
            _ => files.push(Path::new(arg)),
        }
    }
    let [file] = files[..] else {
        return Err(format!("name one IDL file\n\n{USAGE}"));
    };
    let generated = stubs(file, preprocessor, words, &Installation::for_ninfg()?.root);
    let report = generated.report;
    let _ = write!(
        anstream::stderr(),
        "{}{}",
        report.ninfg_errors(),
        report.colored()
    );
    let Some(interface) = report.interface().filter(|_| report.errors() == 0) else {
        return Ok(ExitCode::FAILURE);
    };
    if dumps {
        let _ = write!(std::io::stdout(), "{}", crate::describe::to_idl(interface));
    }
    super::write_all(&generated.files)?;
    Ok(ExitCode::SUCCESS)
}
