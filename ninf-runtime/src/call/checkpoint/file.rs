//! A checkpoint as a file. `docs/formats.md` has its format.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use ninf_model::{Order, Type};
use serde::{Deserialize, Serialize};

use super::{Checkpoint, Part, Saved};
use crate::os::files::{Replacement, file_error};
use crate::store::{Form, Kind};
use crate::{Error, ErrorKind, Result};

const VERSION: u64 = 1;
const START: &[u8] = b"{\"ninf_checkpoint\":";

#[derive(Serialize, Deserialize)]
struct Header {
    ninf_checkpoint: u64,
    entry: String,
    objects: Vec<Vec<Described>>,
}

#[derive(Serialize, Deserialize)]
struct Described {
    name: String,
    #[serde(rename = "type")]
    ty: Type,
    shape: Vec<usize>,
    order: Order,
    bytes: u64,
}

impl Checkpoint {
    /// Writes it to a file, and syncs that. What was at the path stays until all has been written.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let replacement = Replacement::begin(path)?;
        let written = self.write_to(&replacement.path());
        written.map_err(|error| file_error("write", path, &error))?;
        replacement.commit()
    }

    fn write_to(&self, path: &Path) -> io::Result<()> {
        let describe = |Part { name, form, .. }: &Part| Described {
            name: name.clone(),
            ty: form.kind.to_type(),
            shape: form.shape.clone(),
            order: form.order,
            bytes: form.bytes,
        };
        let objects = self.objects.iter();
        let header = serde_json::to_string(&Header {
            ninf_checkpoint: VERSION,
            entry: self.entry.clone(),
            objects: objects
                .map(|it| it.0.iter().map(describe).collect())
                .collect(),
        })? + "\n";
        let (mut file, mut checksum) = (
            BufWriter::new(File::create(path)?),
            crc32fast::Hasher::new(),
        );
        let parts = self.objects.iter().flat_map(|it| it.0.iter());
        for bytes in [header.as_bytes()]
            .into_iter()
            .chain(parts.map(|it| it.bytes.bytes()))
        {
            checksum.update(bytes);
            file.write_all(bytes)?;
        }
        file.write_all(&checksum.finalize().to_le_bytes())?;
        let file = file.into_inner()?;
        match file.metadata()?.is_file() {
            true => file.sync_all(),
            false => Ok(()),
        }
    }

    /// Reads what [`write`](Self::write) wrote. A file that is damaged or cut short is an error.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (file, _) = crate::store::file::open(path, None)?;
        match read(file) {
            Ok(Ok(checkpoint)) => Ok(checkpoint),
            Ok(Err(why)) => Err(Error::new(ErrorKind::File, why).within(path.display())),
            Err(error) => Err(file_error("read", path, &error)),
        }
    }
}

/// The inner error says why the file is no checkpoint.
fn read(file: File) -> io::Result<std::result::Result<Checkpoint, String>> {
    let length = file.metadata()?.len();
    let (mut file, mut line) = (BufReader::new(file), Vec::new());
    if !file.fill_buf()?.starts_with(START) {
        return Ok(Err(
            "it is not a checkpoint, as `Checkpoint::write` makes them".to_owned(),
        ));
    }
    file.read_until(b'\n', &mut line)?;
    let damaged = |why: &str| {
        Ok(Err(format!(
            "the checkpoint is damaged: {why}; use another copy"
        )))
    };
    let Ok(json) = serde_json::from_slice::<serde_json::Value>(&line) else {
        return damaged("its first line is cut short or changed");
    };
    if let Some(version) = json["ninf_checkpoint"].as_u64().filter(|it| *it > VERSION) {
        return Ok(Err(format!(
            "the checkpoint has version {version}; use a later release of Ninf"
        )));
    }
    let header = serde_json::from_value::<Header>(json).ok();
    let Some(header) = header.filter(|it| !it.objects.is_empty()) else {
        return damaged("its first line is changed");
    };
    let sizes = header.objects.iter().flatten().map(|it| it.bytes);
    let expected = sizes.fold(line.len() as u64 + 4, u64::saturating_add);
    if expected != length {
        return damaged(&format!(
            "it has {length} bytes, and should have {expected}"
        ));
    }
    let (mut checksum, mut objects) = (crc32fast::Hasher::new(), Vec::new());
    checksum.update(&line);
    for described in header.objects {
        let mut parts = Vec::new();
        for it in described {
            let form = Kind::of(&it.ty).map(|kind| Form::new(kind, it.shape, it.bytes));
            let Some(Ok(form)) = form.map(|form| form.in_order(it.order).checked()) else {
                return damaged("its first line is changed");
            };
            let mut bytes = form.buffer()?;
            file.read_exact(bytes.bytes_mut())?;
            checksum.update(bytes.bytes());
            let name = it.name;
            parts.push(Part { name, form, bytes });
        }
        objects.push(Saved(parts.into()));
    }
    let mut recorded = [0; 4];
    file.read_exact(&mut recorded)?;
    if checksum.finalize().to_le_bytes() != recorded {
        return damaged("its checksum is wrong");
    }
    let entry = header.entry;
    Ok(Ok(Checkpoint { entry, objects }))
}
