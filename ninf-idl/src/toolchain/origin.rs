//! An executable's record of the IDL files that it was built from, so that a site can build them too.
//!
//! It is in a section that is never loaded, so the program's code is the same in any folder. Each of
//! its fields is a letter, a value and a NUL: `F` is a file, `I`, `D` and `O` are that file's options,
//! and `V` is a variable with compilers' flags. `P` and `R` are the programs and the `Required` files of
//! `Runs` entries, which the runtime brings to a site.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::FileHeader64;
use object::read::elf::ElfFile;
use object::{LittleEndian, Object, ObjectSection, ReadCache};

use super::absolute;
use crate::program::Program;
use crate::{Build, Dialect};

const SECTION: &str = ".ninf.origin";
/// These can change a routine's results, so a site's build must have them too.
const FLAGS: [&str; 4] = ["CPPFLAGS", "CFLAGS", "CXXFLAGS", "FFLAGS"];

/// How one IDL file was built.
#[derive(Default)]
pub(crate) struct Origin {
    pub file: PathBuf,
    pub options: Build,
    /// Each is `VARIABLE=FLAGS`.
    pub flags: Vec<String>,
}

impl Origin {
    pub fn of(file: impl Into<PathBuf>) -> Self {
        Self {
            file: file.into(),
            ..Self::default()
        }
    }
}

/// The C that makes one file's record.
pub(super) fn record(file: &Path, options: &Build, program: &Program) -> String {
    let path = |letter, path: &Path| [&[letter], absolute(path).as_os_str().as_bytes()].concat();
    let mut fields = vec![path(b'F', file)];
    fields.extend(options.includes.iter().map(|folder| path(b'I', folder)));
    fields.extend(
        options
            .defines
            .iter()
            .map(|(name, value)| format!("D{name}={value}").into()),
    );
    fields.extend((options.dialect == Dialect::OmniRpc).then(|| b"O".into()));
    let flags = FLAGS.map(|name| Some(format!("V{name}={}", std::env::var(name).ok()?).into()));
    fields.extend(flags.into_iter().flatten());
    let letter = |is_program| if is_program { b'P' } else { b'R' };
    fields.extend(program.brought().map(|it| path(letter(it.2), it.0)));
    let bytes = fields.iter().flat_map(|field| field.iter().chain(&[0]));
    let bytes = String::from_iter(bytes.map(|byte| format!("\n    \".byte {byte}\\n\"")));
    format!(
        "\n__asm__(\".pushsection {SECTION},\\\"\\\",%progbits\\n\"{bytes}\n    \".popsection\");\n"
    )
}

/// Each IDL file of an executable, with its options.
pub(crate) fn read(program: &Path) -> Result<Vec<Origin>, String> {
    let file =
        File::open(program).map_err(|it| format!("cannot read {}: {it}", program.display()))?;
    let cache = ReadCache::new(file);
    let elf = ElfFile::<FileHeader64<LittleEndian>, _>::parse(&cache).ok();
    let section = elf
        .as_ref()
        .and_then(|it| it.section_by_name(SECTION)?.data().ok());
    let mut origins: Vec<Origin> = Vec::new();
    for field in section.unwrap_or_default().split(|byte| *byte == 0) {
        match (field, origins.last_mut()) {
            ([b'F', path @ ..], _) => origins.push(Origin::of(OsStr::from_bytes(path))),
            ([b'I', path @ ..], Some(Origin { options, .. })) => {
                options.includes.push(OsStr::from_bytes(path).into())
            }
            ([b'D', text @ ..], Some(Origin { options, .. })) => {
                let text = String::from_utf8_lossy(text);
                let (name, value) = text.split_once('=').unwrap_or((&text, "1"));
                options.define(name, value);
            }
            ([b'O'], Some(Origin { options, .. })) => options.dialect = Dialect::OmniRpc,
            ([b'V', text @ ..], Some(origin)) => {
                origin.flags.push(String::from_utf8_lossy(text).into())
            }
            _ => {}
        }
    }
    Ok(origins)
}
