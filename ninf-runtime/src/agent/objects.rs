//! A named agent's objects that outlast their clients.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ninf_model::Role;

use super::folder::Folder;
use super::shared::Offer;
use crate::client::worker_call::Outcome;
use crate::config::agents::make_private;
use crate::os::files::file_error;
use crate::{Checkpoint, Error, ErrorKind, Handle, Result, Value, lock};

/// The folder, in the agent's, of the checkpoints of the objects that are kept on disk.
pub(super) const FOLDER: &str = "objects";

pub(super) struct Objects {
    folder: PathBuf,
    /// Each has a lock of its own, so that a call and its checkpoint are one step.
    named: Mutex<HashMap<String, Arc<Mutex<Option<Object>>>>>,
}

struct Object {
    handle: Handle,
    entry: String,
    is_made: bool,
    is_kept: bool,
}

impl Objects {
    pub fn new(agent: &Folder) -> Self {
        let (folder, named) = (agent.0.join(FOLDER), Mutex::default());
        Self { folder, named }
    }

    /// Has `call` make a call on the object of this name. The first constructor makes the object, and
    /// later ones do nothing.
    pub fn call(
        &self,
        (name, is_kept): (&str, bool),
        Offer {
            routine, served, ..
        }: &Offer,
        call: impl FnOnce(&Handle) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let slot = lock(&self.named)
            .entry(name.to_owned())
            .or_default()
            .clone();
        let (mut slot, file) = (lock(&slot), self.folder.join(name));
        slot.take_if(|it| it.handle.worker().is_some_and(|it| it.refusal().is_some()));
        let object = match &mut *slot {
            Some(object) => object,
            None if file.exists() => {
                let checkpoint = Checkpoint::read(&file)?;
                let (handle, entry) = (
                    served.site.restore(&checkpoint)?,
                    checkpoint.entry().to_owned(),
                );
                slot.insert(Object {
                    handle,
                    entry,
                    is_made: true,
                    is_kept: true,
                })
            }
            None => {
                let (handle, entry) = (
                    served.site.with_entry(routine.entry()).handle()?,
                    routine.entry().to_owned(),
                );
                slot.insert(Object {
                    handle,
                    entry,
                    is_made: false,
                    is_kept,
                })
            }
        };
        let (method, is_constructor) =
            (routine.method(), routine.method().role == Role::Constructor);
        if object.entry != routine.entry() {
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
        (object.is_made, object.is_kept) = (object.is_made || has_run, object.is_kept || is_kept);
        if has_run && object.is_kept {
            make_private(&self.folder)
                .map_err(|error| file_error("write", &self.folder, &error))?;
            object.handle.checkpoint()?.write(&file)?;
        }
        if outcome
            .as_ref()
            .is_err_and(|it| it.kind() == ErrorKind::ObjectLost)
        {
            *slot = None;
        }
        outcome
    }

    /// Ends the objects that are in no call. The others end with the agent.
    pub fn close(&self) {
        for slot in std::mem::take(&mut *lock(&self.named)).into_values() {
            let object = slot.try_lock().ok().and_then(|mut it| it.take());
            object.inspect(|it| _ = it.handle.close());
        }
    }
}
