//! Reads an IDL file and passes it through the C preprocessor.
//!
//! Ninf-G files are defined by what the system's preprocessor makes of them, predefined macros
//! and system headers included, so that is what runs. A file with no directive skips it.

mod align;
mod confined;
mod markers;
mod source;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(crate) use self::source::{Location, Source, read};
use crate::builder::Preprocessor;
use crate::diagnostics::{Diagnostics, Place};
use crate::headers::TemporaryHeaders;
use crate::limits::MAX_PREPROCESSOR_BYTES;
use crate::{Build, Dialect};

const RUNAWAY: &str =
    "look for a macro that grows without bound, or an `#include` of itself or of a device";

/// Fills `source`, and tells whether it has text worth parsing. `cc` is the C compiler's command.
pub(crate) fn preprocess(
    path: &Path,
    options: &Build,
    cc: &[OsString],
    source: &mut Source,
    diagnostics: &mut Diagnostics,
) -> bool {
    // The preprocessor would take these for an option and for a file of options.
    let path = &match path.as_os_str().as_encoded_bytes() {
        [b'-' | b'@' | b'<', ..] => Path::new(".").join(path),
        _ => path.to_owned(),
    };
    let bytes = match read(path) {
        Ok(bytes) => bytes,
        Err(error) => {
            source.add_file(path, Vec::new());
            diagnostics.error(Place::File, format!("cannot read the file: {error}"));
            return false;
        }
    };
    let directives = directives(&bytes);
    let includes_mpi = bytes.windows(5).any(|text| text == b"mpi.h");
    source.add_file(path, bytes);
    if options.preprocessor == Preprocessor::Off {
        source.use_verbatim();
        let lines = source.text.split_mut(|&byte| byte == b'\n');
        for line in lines.filter(|line| line.starts_with(b"#")) {
            line.fill(b' ');
        }
        return true;
    }
    let is_plain = directives.is_empty()
        && options.defines.is_empty()
        && options.preprocessor_words.is_empty()
        && options.preprocessor == Preprocessor::Compiler;
    if options.dialect == Dialect::OmniRpc || is_plain {
        source.use_verbatim();
        return true;
    }
    if includes_a_device(source, &directives, diagnostics) {
        return false;
    }
    let mut cc = cc.to_vec();
    if includes_mpi {
        cc.extend(crate::toolchain::mpi_header_flags());
    }
    let output = match run(path, options, &cc) {
        Ok(output) => output,
        Err(error) => {
            diagnostics
                .error(Place::File, format!("the preprocessor failed: {error}"))
                .help(RUNAWAY);
            return false;
        }
    };
    let messages = String::from_utf8_lossy(&output.messages);
    let is_cut_short = relay(&messages, source, diagnostics);
    if !output.status.success() && diagnostics.errors() == 0 {
        let reason = messages.lines().find(|line| !line.is_empty());
        let reason = reason.map_or_else(|| output.status.to_string(), str::to_owned);
        let help = match output.status.code() {
            Some(126 | 127) => {
                "directives need a C compiler: install one, or name it in `CC`".to_owned()
            }
            _ => format!(
                "it may use {} MiB of memory; {RUNAWAY}",
                MAX_PREPROCESSOR_BYTES >> 20
            ),
        };
        diagnostics
            .error(Place::File, format!("the preprocessor failed: {reason}"))
            .help(help);
        return false;
    }
    markers::read(&output.text, source);
    !is_cut_short
}

fn run(path: &Path, options: &Build, cc: &[OsString]) -> io::Result<confined::Output> {
    let headers = TemporaryHeaders::new()?;
    let (mut command, takes_our_flags) = match &options.preprocessor {
        Preprocessor::Command(words) => (words.clone(), is_c_tool(&words[0])),
        _ => (cc.to_vec(), true),
    };
    if takes_our_flags {
        // `linux` and `unix` are predefined as 1, which no author of a parameter list expects.
        command.extend(["-E", "-dI", "-xc", "-Ulinux", "-Uunix", "-isystem"].map(OsString::from));
        command.push(headers.path().into());
        // A client needs no MPI, so without one its header is an empty file.
        if options.client_only {
            let folder = headers.path().join("absent");
            crate::headers::write_if_changed(&folder.join("mpi.h"), b"")?;
            command.extend(["-idirafter".into(), folder.into()]);
        }
        // `__FILE__` goes into the code, which must not depend on how the file was named.
        if let Some(folder) = path.parent().filter(|it| *it != Path::new("")) {
            let parts = [
                "-fmacro-prefix-map=".as_ref(),
                folder.as_os_str(),
                "/=".as_ref(),
            ];
            command.push(OsString::from_iter(parts));
        }
    }
    command.extend(options.preprocessor_flags(Path::to_owned));
    command.push(path.into());
    confined::run(&command)
}

fn is_c_tool(program: &OsString) -> bool {
    let name = Path::new(program).file_name().unwrap_or_default();
    let name = name.to_string_lossy();
    name.split('-')
        .any(|part| ["cc", "gcc", "cpp", "clang", "mpicc"].contains(&part))
}

/// The numbers of the lines that may be directives. A false alarm only costs time.
fn directives(bytes: &[u8]) -> Vec<usize> {
    let is_directive = |line: &[u8]| {
        line.trim_ascii_start().starts_with(b"#")
            || (line.contains(&b'#') && line.windows(2).any(|pair| pair == b"*/"))
    };
    let lines = bytes.split(|&byte| byte == b'\n').zip(1..);
    lines
        .filter(|(line, _)| is_directive(line))
        .map(|(_, number)| number)
        .collect()
}

/// Catches the plain case early and with a position. The preprocessor's limits catch the rest.
fn includes_a_device(source: &Source, directives: &[usize], diagnostics: &mut Diagnostics) -> bool {
    let folder = source.path(0).parent().unwrap_or(Path::new(""));
    for &number in directives {
        let line = String::from_utf8_lossy(source.original_line(0, number).unwrap_or_default());
        let mut parts = line.split(['"', '<', '>']);
        if let (Some(head), Some(name)) = (parts.next(), parts.next())
            && head.trim_end().ends_with("include")
            && name != "/dev/null"
            && fs::metadata(folder.join(name))
                .is_ok_and(|found| !found.is_file() && !found.is_dir())
        {
            diagnostics
                .error(
                    rest_of_line(source, 0, number, 1),
                    format!("`{name}` is not a regular file"),
                )
                .help("devices and pipes cannot be included");
        }
    }
    diagnostics.errors() > 0
}

/// Reports the preprocessor's messages as ours, and tells whether it gave up part-way.
fn relay(messages: &str, source: &mut Source, diagnostics: &mut Diagnostics) -> bool {
    let mut is_cut_short = false;
    for line in messages.lines().filter(|line| !line.starts_with(' ')) {
        let mut kinds = [": fatal error: ", ": error: ", ": warning: "].into_iter();
        let Some((kind, (position, message))) =
            kinds.find_map(|kind| Some((kind, line.split_once(kind)?)))
        else {
            continue;
        };
        let place = match parse_position(position) {
            _ if diagnostics.is_full() => break,
            Some((path, line, column)) => {
                let file = source.file(&path);
                rest_of_line(source, file, line, column)
            }
            None => Place::File,
        };
        if kind == ": warning: " {
            // The lexer judges quotations; descriptions may span lines.
            if !message.starts_with("missing terminating") {
                diagnostics.warning(place, message);
            }
            continue;
        }
        let error = diagnostics.error(place, message);
        if message.contains("No such file") || message.contains("file not found") {
            error.help("put the header beside the IDL file, or give its folder with `-I` or `Build::include`");
        }
        is_cut_short |= kind == ": fatal error: " || message.contains("nested");
    }
    is_cut_short
}

/// `file:line:column` or `file:line`.
fn parse_position(text: &str) -> Option<(PathBuf, usize, usize)> {
    let (rest, last) = text.rsplit_once(':')?;
    let last = last.parse().ok()?;
    match rest
        .rsplit_once(':')
        .and_then(|(path, line)| Some((path, line.parse().ok()?)))
    {
        Some((path, line)) => Some((path.into(), line, last)),
        None => Some((rest.into(), last, 1)),
    }
}

fn rest_of_line(source: &Source, file: usize, line: usize, column: usize) -> Place {
    let end = source.original_line(file, line).map_or(0, <[u8]>::len);
    let columns = column.saturating_sub(1).min(end)..end;
    Place::Original(Location {
        file,
        line,
        columns,
        is_exact: true,
        is_whole: true,
    })
}
