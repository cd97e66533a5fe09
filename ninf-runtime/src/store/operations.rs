//! Store operations, which are the requests that run no routine.

use std::path::Path;
use std::sync::Mutex;

use super::body::{Body, IncomingBody, Item};
use super::file::{Draft, FileSpec};
use super::request::{Address, Key, Pulled, Reach, StoreOperation, encode};
use super::{Form, Items, Store, Window, missing, peer};
use crate::data::{Buffer, BufferHolder, Region};
use crate::marshal::Workspace;
use crate::wire::{Envelope, Sink};
use crate::{Error, Result, lock};

/// A store operation, with the bytes that came with it.
pub(crate) struct ReceivedOperation {
    operation: StoreOperation,
    body: Option<IncomingBody>,
}

impl ReceivedOperation {
    pub fn receive(
        operation: StoreOperation,
        envelope: Envelope,
        Workspace { scratch, files, .. }: &Workspace,
    ) -> Result<(Self, Vec<Sink>)> {
        let (body, sink) = match &operation {
            StoreOperation::Put { form, to_disk, .. } if form.bytes == envelope.bulk => Some(
                IncomingBody::new(&form.clone().checked()?, *to_disk, scratch, files)?,
            )
            .unzip(),
            _ => (None, None),
        };
        let sinks = sink.into_iter().filter(|it| it.len() > 0).collect();
        Ok((Self { operation, body }, sinks))
    }
}

impl BufferHolder for ReceivedOperation {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        self.body.as_mut()?.find_buffer(region)
    }
}

impl Window {
    /// Returns a closure that answers `operation` during a routine, or `None` if it must wait.
    pub fn job(
        &self,
        operation: &ReceivedOperation,
    ) -> Option<impl FnOnce() -> Result<Vec<u8>> + use<>> {
        let StoreOperation::Get { key, offset, len } = operation.operation else {
            return None;
        };
        let stored = self.0.clone();
        Some(move || bytes(&stored, key, offset, len))
    }
}

fn bytes(stored: &Mutex<Items>, key: Key, offset: u64, len: u64) -> Result<Vec<u8>> {
    let (item, mut bytes) = (lock(stored).get(key).ok_or_else(missing)?, Vec::new());
    (bytes.try_reserve_exact(len.min(item.form.bytes) as usize))
        .map_err(|error| Error::system("make room for the reply", error))?;
    item.read(offset, len, |_, piece| {
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(bytes)
}

impl Store {
    /// Runs the operation, and returns its encoded answer.
    pub fn run(
        &mut self,
        ReceivedOperation { operation, body }: ReceivedOperation,
    ) -> Result<Vec<u8>> {
        match operation {
            StoreOperation::Hello { limit, reach } => {
                self.hello(limit, reach).map(|it| encode(&it))
            }
            StoreOperation::Put { key, form, .. } => {
                let body = body.ok_or_else(|| Error::argument("the data did not come"))?;
                self.admit(key, form, body.wait()?).map(|()| Vec::new())
            }
            StoreOperation::Pull {
                key,
                form,
                from,
                source,
            } => (self.pull(key, form.checked()?, &from, source)).map(|it| encode(&it)),
            StoreOperation::Open { key, file } => self.open(key, &file),
            StoreOperation::Get { key, offset, len } => bytes(&self.stored, key, offset, len),
            StoreOperation::Write { key, path } => self.write(key, path.as_ref()),
            StoreOperation::Save { key, path } => {
                let path = super::file::absolute(path.as_ref())?;
                let made = std::fs::create_dir_all(path.parent().unwrap_or(&path));
                made.map_err(|error| crate::os::files::file_error("write", &path, &error))?;
                self.write(key, &path)
            }
            StoreOperation::Identify => crate::worker::identity::of_this_process(),
            StoreOperation::Free(keys) => {
                let mut stored = lock(&self.stored);
                keys.into_iter().for_each(|key| drop(stored.remove(key)));
                Ok(Vec::new())
            }
        }
    }

    fn hello(&mut self, limit: u64, reach: Reach) -> Result<Address> {
        self.limit = limit;
        if self.server.is_none() && reach != Reach::None {
            self.server = Some(peer::serve(&self.stored, &self.secret, reach)?);
        }
        Ok(self.server.clone().unwrap_or_default())
    }

    fn admit(&self, key: Key, form: Form, body: Body) -> Result<()> {
        body.freeze()?;
        self.insert(key, Item::new(form, body))
    }

    fn pull(&mut self, key: Key, form: Form, from: &Address, source: Key) -> Result<Pulled> {
        let dialler = match &mut self.dialler {
            Some(dialler) => dialler,
            none => none.insert(peer::Dialler::new(&self.secret)?),
        };
        let to_disk = form.bytes > self.limit;
        let (pulled, body) = dialler.pull(from, source, &form, to_disk, &self.scratch)?;
        match (&pulled, body) {
            (Pulled::Shared, Some(body)) => self.insert(key, Item::new(form, body))?,
            (_, Some(body)) => self.admit(key, form, body)?,
            (_, None) => {}
        }
        Ok(pulled)
    }

    fn open(&self, key: Key, file: &FileSpec) -> Result<Vec<u8>> {
        let found = file.find()?;
        let answer = encode(&(&found.form, found.spec()));
        let body = match found.reordered()? {
            Some(buffer) => Body::Heap(buffer),
            None => Body::Foreign {
                path: found.path,
                offset: found.offset,
                stamp: found.stamp,
                snapshot: Default::default(),
            },
        };
        self.insert(key, Item::new(found.form, body))?;
        Ok(answer)
    }

    fn write(&self, key: Key, path: &Path) -> Result<Vec<u8>> {
        let mut item = self.get(key)?;
        if !super::file::is_npy(path) {
            item = item.in_order(ninf_model::Order::RowMajor)?;
        }
        let draft = Draft::begin(path, &item.form)?;
        item.read(0, item.form.bytes, |at, piece| {
            match crate::is_cancelled() {
                true => Err(Error::new(
                    crate::ErrorKind::Cancelled,
                    "the call was cancelled",
                )),
                false => draft.write(at, piece),
            }
        })?;
        let mut file = FileSpec::new(&draft.commit()?, Some(item.form.kind));
        file.shape = (item.form.kind != super::Kind::File).then(|| item.form.shape.clone());
        let found = file.find()?;
        Ok(encode(&(&found.form, found.spec())))
    }
}
