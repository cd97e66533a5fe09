//! A named agent's objects that outlast their clients.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ninf_model::Role;

use super::folder::Folder;
use super::shared::{Offer, Served};
use crate::client::worker_call::Outcome;
use crate::config::agents::make_private;
use crate::os::files::file_error;
use crate::worker::{RESTORE, SAVE};
use crate::{Checkpoint, Error, ErrorKind, Handle, Result, Value, lock};

/// The folder, in the agent's, of the checkpoints of the objects that are kept on disk.
pub(super) const FOLDER: &str = "objects";

pub(super) struct Objects {
    folder: PathBuf,
    /// Each has a lock of its own, so that a call and its checkpoint are one step.
    named: Mutex<HashMap<String, Arc<Mutex<Slot>>>>,
}

#[derive(Default)]
struct Slot {
    object: Option<Object>,
    /// How many objects of this name have begun afresh. One that is restored is the same object.
    lives: u64,
}

struct Object {
    handle: Handle,
    entry: String,
    /// The number of the program that its worker runs.
    program: u32,
    is_made: bool,
    is_kept: bool,
}

/// One session's use of a named object.
pub(super) struct Use {
    name: String,
    is_kept: bool,
    /// The life that the session has seen, so that it never takes a new object for the old.
    life: Option<u64>,
}

impl Use {
    pub fn new(name: String, is_kept: bool) -> Self {
        let life = None;
        Self {
            name,
            is_kept,
            life,
        }
    }
}

impl Slot {
    /// Gives the object a worker of the newest program, from its checkpoint if it has one.
    fn open(&mut self, served: &Served, entry: &str, file: &Path) -> Result<&mut Object> {
        let is_lost = |it: &Object| it.handle.worker().is_some_and(|it| it.refusal().is_some());
        if let Some(object) = self
            .object
            .take()
            .filter(|it| !is_lost(it) && it.program >= served.number)
        {
            return Ok(self.object.insert(object));
        }
        let (is_kept, program) = (file.exists(), served.number);
        let (handle, entry) = if is_kept {
            let checkpoint = Checkpoint::read(file)?;
            (
                served.site.restore(&checkpoint)?,
                checkpoint.entry().to_owned(),
            )
        } else {
            self.lives += 1;
            (served.site.with_entry(entry).handle()?, entry.to_owned())
        };
        Ok(self.object.insert(Object {
            handle,
            entry,
            program,
            is_made: is_kept,
            is_kept,
        }))
    }
}

impl Objects {
    pub fn new(agent: &Folder) -> Self {
        let (folder, named) = (agent.0.join(FOLDER), Mutex::default());
        Self { folder, named }
    }

    /// Has `call` make a call on a named object. The first constructor makes the object, and later
    /// ones do nothing.
    pub fn call(
        &self,
        Use {
            name,
            is_kept,
            life,
        }: &mut Use,
        Offer {
            routine, served, ..
        }: &Offer,
        call: impl FnOnce(&Handle) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let entry = routine.entry();
        if *is_kept && !(served.has_method(entry, SAVE) && served.has_method(entry, RESTORE)) {
            return Err(Error::argument(format!(
                "`{entry}` cannot be kept; in Rust write `#[ninf_remote(checkpoint)]`, and in an IDL \
                 file give the class the methods `{SAVE}` and `{RESTORE}`"
            )));
        }
        let slot = lock(&self.named).entry(name.clone()).or_default().clone();
        let (mut slot, file) = (lock(&slot), self.folder.join(&name));
        slot.open(served, entry, &file)?;
        if *life.get_or_insert(slot.lives) != slot.lives {
            let why = format!(
                "the object `{name}` has ended with its worker or its program; make it again, and \
                 add `?keep` to its URL to have it restored"
            );
            return Err(Error::new(ErrorKind::ObjectLost, why));
        }
        let object = slot.object.as_mut().expect("it was just opened");
        let (method, is_constructor) =
            (routine.method(), routine.method().role == Role::Constructor);
        if object.entry != entry {
            let why = format!(
                "the object `{name}` is a `{}`; choose another name",
                object.entry
            );
            return Err(Error::argument(why));
        } else if is_constructor && object.is_made {
            return Ok(Outcome::Returned(
                method.params.iter().map(|_| Value::default()).collect(),
            ));
        }
        let outcome = call(&object.handle);
        let has_run =
            outcome.is_ok() && (!is_constructor || matches!(outcome, Ok(Outcome::Returned(_))));
        (object.is_made, object.is_kept) = (object.is_made || has_run, object.is_kept || *is_kept);
        if has_run && object.is_kept {
            make_private(&self.folder)
                .map_err(|error| file_error("write", &self.folder, &error))?;
            object.handle.checkpoint()?.write(&file)?;
        }
        outcome
    }

    /// Ends the objects that are in no call. The others end with the agent.
    pub fn close(&self) {
        for slot in std::mem::take(&mut *lock(&self.named)).into_values() {
            let object = slot.try_lock().ok().and_then(|mut it| it.object.take());
            object.inspect(|it| _ = it.handle.close());
        }
    }
}
