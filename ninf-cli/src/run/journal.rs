//! What the journal of `ninf run` knows a row by, and what it keeps of it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ninf_runtime::model::{Mode, Number, Param, Shape, Template, Type};
use ninf_runtime::service::{self, KeyedJournal, SiteFacts, TaskKey};
use ninf_runtime::{Error, ErrorKind, JournalOptions, Result, Routine, Site, Value};

use super::folders::Listing;
use super::inputs::Input;
use super::plan::{Ended, Plan, Program, Task};
use super::service::{IDENTIFY, ROUTINES, entry};

pub struct Journal {
    file: KeyedJournal,
    /// The digest of each input file that has been read, by its path.
    digests: HashMap<OsString, [u8; 16]>,
    /// The digest of what all rows share.
    shared: [u8; 16],
}

/// A record's values are these, so a journal with others is refused as another routine's.
fn routine() -> Routine {
    let out = |name, ty, shape| Param::new(name, Mode::Out, ty, shape);
    let text = |name| out(name, Type::String, Shape::Scalar);
    let names = out("names", Type::String, Shape::Dynamic(Some(1)));
    let sizes = out("sizes", Type::Number(Number::U64), Shape::Dynamic(Some(1)));
    let entry = entry(
        "run",
        vec![text("stdout"), text("object"), text("mark"), names, sizes],
    );
    Routine::new(&entry, &entry.methods[0])
}

/// Fields that cannot run into each other.
#[derive(Default)]
struct Fields(Vec<u8>);

impl Fields {
    fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend((field.as_ref().len() as u64).to_le_bytes());
        self.0.extend(field.as_ref());
        self
    }

    fn add_template(&mut self, kind: &str, template: &Template) -> &mut Self {
        self.add(kind).add(template.fill(|at| format!("\0{at}\0")))
    }
}

impl Journal {
    pub fn open(
        options: &JournalOptions,
        plan: &Plan,
        ranks: Option<u32>,
        sites: &[Site],
    ) -> Result<Self> {
        let code = || match &plan.program {
            Program::Brought(file) => Ok(vec![service::digest_of_program(file.source.as_ref())?]),
            Program::Inside(name) => Ok(vec![service::digest(name.as_bytes()).unwrap_or_default()]),
            Program::OnSite(name) => sites.iter().map(|site| identify(site, name)).collect(),
        };
        let mut this = Self {
            file: KeyedJournal::open(options, &routine(), code)?,
            digests: HashMap::new(),
            shared: [0; 16],
        };
        let mut fields = Fields::default();
        let name = match &plan.program {
            Program::Brought(Input { name, .. })
            | Program::Inside(name)
            | Program::OnSite(name) => name,
        };
        // One file may be several programs, as BusyBox is.
        fields.add(Path::new(name).file_name().unwrap_or_default().as_bytes());
        fields.add(ranks.unwrap_or(0).to_le_bytes());
        (plan.arguments.iter()).for_each(|it| _ = fields.add_template("argument", it));
        (plan.stdin.iter()).for_each(|it| _ = fields.add_template("stdin", it));
        (plan.outputs.iter()).for_each(|it| _ = fields.add_template("output", it));
        for (name, _, template) in &plan.templates {
            fields
                .add_template("template", template)
                .add(name.as_bytes());
        }
        this.add_inputs(&plan.inputs, &mut fields)?;
        // A file that an argument names by its whole path is read as an input is.
        for argument in plan
            .arguments
            .iter()
            .filter(|it| it.values().next().is_none())
        {
            let path = PathBuf::from(OsStr::from_bytes(&argument.fill(|_| "")));
            if path.is_absolute() && path.is_file() {
                fields.add(
                    File::open(path)
                        .and_then(service::digest)
                        .unwrap_or_default(),
                );
            }
        }
        this.shared = service::digest(&fields.0[..]).unwrap_or_default();
        Ok(this)
    }

    fn add_inputs(&mut self, inputs: &[Input], fields: &mut Fields) -> Result<()> {
        for Input {
            source,
            name,
            stamp,
        } in inputs
        {
            if stamp.is_some() && !self.digests.contains_key(source) {
                let digest = File::open(source)
                    .and_then(service::digest)
                    .map_err(|error| {
                        let why = format!("cannot read the input {}: {error}", source.display());
                        Error::new(ErrorKind::File, why)
                    });
                self.digests.insert(source.clone(), digest?);
            }
            let content = self.digests.get(source).map_or(&[][..], |it| it);
            fields.add("input").add(name.as_bytes()).add(content);
        }
        Ok(())
    }

    /// A task's key, and its record if it has finished before. Tasks must come in order.
    pub fn look_up(&mut self, task: &Task) -> Result<(TaskKey, Option<(Ended, Listing)>)> {
        let mut fields = Fields::default();
        fields.add(self.shared);
        (task.values.iter()).for_each(|it| _ = fields.add(it.as_bytes()));
        self.add_inputs(&task.inputs, &mut fields)?;
        let (key, values) = self.file.look_up(&fields.0)?;
        let Some(Ok([stdout, object, mark, names, sizes])) = values.map(<[Value; 5]>::try_from)
        else {
            return Ok((key, None));
        };
        let ended = Ended {
            status: Some(0),
            stdout: stdout.get()?,
            object: object.get()?,
            error: None,
        };
        let listing = Listing {
            mark: mark.get()?,
            names: names.as_byte_strings()?.to_vec(),
            sizes: sizes.get()?,
        };
        Ok((key, Some((ended, listing))))
    }

    pub fn record(&self, key: TaskKey, ended: &Ended, listing: Listing) -> Result<()> {
        let texts = [ended.stdout.clone(), ended.object.clone(), listing.mark];
        let mut values = Vec::from(texts.map(Value::from));
        values.extend([
            Value::from_byte_strings(listing.names),
            listing.sizes.into(),
        ]);
        self.file.record(key, values).map(drop)
    }
}

/// Asks a site for the digest of its own program. A login node answers without a wait in the queue.
fn identify(site: &Site, name: &OsStr) -> Result<[u8; 16]> {
    let ask = |site: &Site| {
        let args = vec![
            Value::from(name.as_bytes().to_vec()).into(),
            Value::default().into(),
        ];
        let values = ROUTINES[IDENTIFY].remote(&site.handle()?, args).call()?;
        Ok(values[1].as_bytes().try_into().unwrap_or_default())
    };
    match SiteFacts::of(site).login_node.map(|it| ask(&it)) {
        Some(Ok(digest)) => Ok(digest),
        _ => ask(site),
    }
}
