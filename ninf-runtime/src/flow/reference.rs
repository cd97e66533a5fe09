//! The small file by which another process finds data on a site's disk. `docs/formats.md` has its format.

use std::io::Read;
use std::path::Path;

use ninf_model::Number;
use serde::{Deserialize, Serialize};

use super::{DataHandle, DataType};
use crate::os::files::file_error;
use crate::store::file::{self, Draft, FileSpec, Stamp};
use crate::store::{Form, Kind};
use crate::{Client, Error, ErrorKind, Result, Site, Value, lock};

const VERSION: u64 = 1;
const LONGEST: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Reference {
    ninf_data: u64,
    site: String,
    path: String,
    /// A file that is passed as it is has no element type.
    element: Option<Number>,
    shape: Vec<usize>,
    file_bytes: u64,
    modified: (i64, i64),
}

impl<T> DataHandle<T> {
    /// Writes a small file from which [`load`](Self::load) makes the same handle in any process.
    /// The data must be a file on a site, from [`store`](Self::store) or [`on_site`](Self::on_site).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let want = lock(&self.cell).want()?;
        want.check()?;
        let described = || {
            let state = want.lock();
            let why = "only a file on a site can be saved; write the data to one with `store`";
            let file = state.file.clone().ok_or_else(|| Error::argument(why))?;
            Ok((file, state.form.clone()))
        };
        if let (file, None) = described()? {
            want.open(&file)?;
        }
        let (file, form) = described()?;
        let (Some(form), Some(stamp), Some(name)) =
            (form, file.spec.stamp, file.spec.path.to_str())
        else {
            return Err(Error::argument(
                "a path that is not UTF-8 cannot be saved; rename it",
            ));
        };
        let path = path.as_ref();
        let is_data = std::fs::canonicalize(path)
            .is_ok_and(|it| Some(it) == std::fs::canonicalize(name).ok());
        if is_data || path.extension().is_some_and(|it| it == "npy") {
            let why = "`save` writes a reference, so give it a name of its own; `fetch_to` writes the data";
            return Err(Error::argument(why).within(path.display()));
        }
        let reference = Reference {
            ninf_data: VERSION,
            site: file.site.name().to_owned(),
            path: name.to_owned(),
            element: match form.kind {
                Kind::Number(number) => Some(number),
                _ => None,
            },
            shape: form.shape,
            file_bytes: stamp.bytes,
            modified: stamp.modified,
        };
        let text = serde_json::to_string(&reference).map_err(Error::argument)? + "\n";
        let draft = Draft::begin(path, &Form::new(Kind::File, Vec::new(), text.len() as u64))?;
        draft.write(0, text.as_bytes())?;
        draft.commit().map(drop)
    }
}

impl<T: DataType> DataHandle<T> {
    /// Reads what [`save`](Self::save) wrote. The site is looked up by its name, and is not
    /// contacted yet. It is an error to use the handle if the file there has changed.
    pub fn load(client: &Client, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(path.as_ref(), |name| client.site(name))
    }

    /// As [`load`](Self::load), where `site` is given the name of the site in the file.
    pub fn load_with(path: &Path, site: impl FnOnce(&str) -> Result<Site>) -> Result<Self> {
        let mut bytes = Vec::new();
        (file::open(path, None)?
            .0
            .take(LONGEST)
            .read_to_end(&mut bytes))
        .map_err(|error| file_error("read", path, &error))?;
        let load = || {
            let reference = parse(&bytes).map_err(|why| Error::new(ErrorKind::File, why))?;
            let spec = FileSpec {
                path: reference.path.into(),
                kind: Some(reference.element.map_or(Kind::File, Kind::Number)),
                shape: reference.element.map(|_| reference.shape),
                stamp: Some(Stamp {
                    bytes: reference.file_bytes,
                    modified: reference.modified,
                }),
            };
            DataHandle::<Value>::of_site_file(&site(&reference.site)?, spec).cast()
        };
        load().map_err(|error| error.within(path.display()))
    }
}

fn parse(bytes: &[u8]) -> std::result::Result<Reference, String> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err("it is in UTF-16; save it as UTF-8".to_owned());
    }
    let foreign = |why: &dyn std::fmt::Display| {
        format!("it is not a saved data handle ({why}); for the data itself, use `from_file`")
    };
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let json: serde_json::Value = serde_json::from_slice(bytes).map_err(|it| foreign(&it))?;
    let reference: Reference = match json["ninf_data"].as_u64() {
        Some(VERSION) => {
            serde_json::from_value(json).map_err(|it| format!("it is damaged: {it}"))?
        }
        Some(version) => {
            return Err(format!(
                "it has version {version}; use a later release of Ninf"
            ));
        }
        None => return Err(foreign(&"it has no whole number `ninf_data`")),
    };
    ninf_model::Layout::whole(reference.shape.clone()).map_err(|it| it.to_string())?;
    Ok(reference)
}
