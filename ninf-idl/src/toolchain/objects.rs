//! Object files and archives: their symbols, and the members that a program of them would take.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use object::elf::STB_GNU_UNIQUE;
use object::read::archive::{ArchiveFile, ArchiveOffset};
use object::{Object as _, ObjectSymbol, SymbolFlags, SymbolKind};

/// The position of an object in [`Objects`].
pub(super) type Id = usize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Object(Id),
    Archive(usize),
}

/// What an object was compiled from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// Assembly, a file that was already built, or code of ours that is not a unit.
    Other,
    /// C, C++ or CUDA.
    C,
    /// The compilation with this number.
    Fortran(usize),
    /// The unit with this number.
    Glue(usize),
}

/// How an object has a global symbol. Of several definitions the linker takes the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Strength {
    Wanted,
    Needed,
    Weak,
    Common,
    Strong,
}

pub(super) struct Symbol {
    pub strength: Strength,
    pub is_function: bool,
}

pub(super) struct Object {
    pub path: PathBuf,
    /// What messages call it.
    pub name: String,
    pub origin: Origin,
    pub symbols: HashMap<String, Symbol>,
}

struct Archive {
    path: PathBuf,
    bytes: Vec<u8>,
    /// The first member that defines each symbol.
    index: HashMap<String, u64>,
    extracted: HashMap<u64, Id>,
}

#[derive(Default)]
pub(super) struct Objects {
    pub all: Vec<Object>,
    archives: Vec<Archive>,
    prebuilt: HashMap<PathBuf, Input>,
}

impl Input {
    pub fn object(&self) -> Option<Id> {
        match *self {
            Self::Object(id) => Some(id),
            Self::Archive(_) => None,
        }
    }
}

impl Object {
    pub fn defines(&self, name: &str) -> bool {
        self.symbols
            .get(name)
            .is_some_and(|it| it.strength >= Strength::Weak)
    }
}

fn unreadable(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "cannot read {} as an object file or an archive: {why}",
        path.display()
    ))
}

impl Objects {
    pub fn add(&mut self, path: PathBuf, name: String, origin: Origin) -> io::Result<Id> {
        let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
        let file =
            object::File::parse(&*bytes).map_err(|error| unreadable(Path::new(&name), error))?;
        let mut symbols = HashMap::new();
        for symbol in file.symbols().filter(|it| it.is_global()) {
            let strength = match (symbol.is_undefined(), symbol.is_weak()) {
                _ if symbol.is_common() => Strength::Common,
                (true, true) => Strength::Wanted,
                (true, false) => Strength::Needed,
                (false, _) if is_merged(&symbol) => Strength::Weak,
                (false, _) => Strength::Strong,
            };
            let is_function = symbol.kind() == SymbolKind::Text;
            let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default());
            symbols.insert(
                name.into_owned(),
                Symbol {
                    strength,
                    is_function,
                },
            );
        }
        if symbols.contains_key("__gnu_lto_slim") {
            return Err(unreadable(
                Path::new(&name),
                "it has no machine code; build it without `-flto`",
            ));
        }
        self.all.push(Object {
            path,
            name,
            origin,
            symbols,
        });
        Ok(self.all.len() - 1)
    }

    /// `None` for a file that is neither an object nor an archive, such as a linker script.
    pub fn add_prebuilt(&mut self, path: &Path) -> io::Result<Option<Input>> {
        let real = fs::canonicalize(path)?;
        if let Some(&input) = self.prebuilt.get(&real) {
            return Ok(Some(input));
        }
        let bytes = fs::read(path).map_err(|error| unreadable(path, error))?;
        let input = if let Ok(archive) = ArchiveFile::parse(&*bytes) {
            let mut index = HashMap::new();
            let symbols = archive.symbols().map_err(|error| unreadable(path, error))?;
            if symbols.is_none() && archive.members().next().is_some() {
                return Err(unreadable(path, "it has no index; run `ranlib` on it"));
            }
            for symbol in symbols.into_iter().flatten().flatten() {
                index
                    .entry(String::from_utf8_lossy(symbol.name()).into_owned())
                    .or_insert(symbol.offset().0);
            }
            self.archives.push(Archive {
                path: path.to_owned(),
                bytes,
                index,
                extracted: HashMap::new(),
            });
            Input::Archive(self.archives.len() - 1)
        } else if bytes.starts_with(b"\x7fELF") {
            Input::Object(self.add(path.to_owned(), file_name(path), Origin::Other)?)
        } else {
            return Ok(None);
        };
        self.prebuilt.insert(real, input);
        Ok(Some(input))
    }

    /// Whether one of the inputs has a definition of `name`.
    pub fn can_define(&self, inputs: &[Input], name: &str) -> bool {
        inputs.iter().any(|input| match *input {
            Input::Object(id) => self.all[id].defines(name),
            Input::Archive(at) => self.archives[at].index.contains_key(name),
        })
    }

    /// The objects of a program with these inputs. Members of archives are written to `folder`.
    pub fn resolve(&mut self, inputs: &[Input], folder: &Path) -> io::Result<Vec<Id>> {
        let (mut ids, mut archives) = (Vec::new(), Vec::new());
        for input in inputs {
            match *input {
                Input::Object(id) if !ids.contains(&id) => ids.push(id),
                Input::Object(_) => {}
                Input::Archive(at) => archives.push(at),
            }
        }
        let definitions = |object: &Object| {
            let defined = object
                .symbols
                .iter()
                .filter(|it| matches!(it.1.strength, Strength::Weak | Strength::Strong));
            Vec::from_iter(defined.map(|it| it.0.clone()))
        };
        let mut defined: HashSet<_> = ids
            .iter()
            .flat_map(|&id| definitions(&self.all[id]))
            .collect();
        let mut next = 0;
        while let Some(&id) = ids.get(next).filter(|_| !archives.is_empty()) {
            next += 1;
            let open = (self.all[id].symbols.iter())
                .filter(|it| matches!(it.1.strength, Strength::Needed | Strength::Common));
            let mut open: Vec<_> = open
                .map(|(name, symbol)| (name.clone(), symbol.strength))
                .collect();
            open.sort();
            for (name, strength) in open {
                let holder = archives
                    .iter()
                    .find(|&&at| self.archives[at].index.contains_key(&name));
                let Some(&at) = holder.filter(|_| !defined.contains(&name)) else {
                    continue;
                };
                let member = self.extract(at, &name, folder)?;
                // A COMMON block brings in only the member that gives it values, as BLOCK DATA does.
                let is_data = |it: &Symbol| it.strength == Strength::Strong && !it.is_function;
                let is_wanted = strength == Strength::Needed
                    || self.all[member].symbols.get(&name).is_some_and(is_data);
                if is_wanted && !ids.contains(&member) {
                    defined.extend(definitions(&self.all[member]));
                    ids.push(member);
                }
            }
        }
        Ok(ids)
    }

    fn extract(&mut self, at: usize, symbol: &str, folder: &Path) -> io::Result<Id> {
        let Archive {
            path,
            bytes,
            index,
            extracted,
        } = &self.archives[at];
        let offset = index[symbol];
        if let Some(&id) = extracted.get(&offset) {
            return Ok(id);
        }
        let member = ArchiveFile::parse(&**bytes).and_then(|it| it.member(ArchiveOffset(offset)));
        let member = member.map_err(|error| unreadable(path, error))?;
        let inner = Path::new(OsStr::from_bytes(member.name()));
        let name = format!("{}({})", file_name(path), inner.display());
        let file = match member.is_thin() {
            true => path.with_file_name("").join(inner),
            false => {
                let file = folder.join(format!("member-{at}-{offset}.o"));
                fs::write(
                    &file,
                    member
                        .data(&**bytes)
                        .map_err(|error| unreadable(path, error))?,
                )?;
                file
            }
        };
        let id = self.add(file, name, Origin::Other)?;
        self.archives[at].extracted.insert(offset, id);
        Ok(id)
    }
}

/// Whether the linker takes one of several definitions without complaint.
fn is_merged(symbol: &object::Symbol) -> bool {
    let is_unique = matches!(symbol.flags(), SymbolFlags::Elf { st_info, .. } if st_info.st_bind() == STB_GNU_UNIQUE);
    symbol.is_weak() || is_unique
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}
