//! A reply's values, and putting them in the caller's memory and files.

use std::path::PathBuf;

use ninf_model::{Layout, Number, Param, Shape, Type};

use super::{Drafts, Place, Plan, Slot, Stores, select};
use crate::data::{Buffer, BufferCache, BufferHolder, ExtendedToken, Region, Repr, Value};
use crate::marshal::reader::{Block, FileSlot, Reader};
use crate::marshal::{Signature, complete, unsupported};
use crate::os::files::{FileQueue, IncomingFile, Promise, Replacement};
use crate::wire::{Envelope, Sink};
use crate::{Error, ErrorKind, Result};

/// A reply's values, one per parameter, and what is left to do with them.
#[derive(Default)]
pub(crate) struct Results {
    values: Vec<Value>,
    copies: Vec<CopyBack>,
    /// The new files, each with its parameter's position.
    files: Vec<(usize, IncomingFile<Replacement>)>,
    /// The job that puts those files in their places.
    storing: Option<Promise<Result<()>>>,
}

/// An array that arrived while its place was not on loan.
struct CopyBack {
    from: Buffer,
    to: Region,
    done: usize,
    is_bool: bool,
}

impl Plan {
    /// Reads a reply's head. With a `loan`, arrays go straight into the caller's memory.
    pub fn receive(
        &self,
        signature: Signature<'_>,
        envelope: Envelope,
        head: &[u8],
        mut loan: Option<&mut ExtendedToken>,
        files: &FileQueue,
    ) -> Result<(Results, Vec<Sink>)> {
        let mut reader = Reader::new(envelope, head);
        let mut results = Results::default();
        results
            .values
            .resize_with(signature.params.len(), Value::default);
        for slot in &self.slots {
            let param = &signature.params[slot.position];
            let value = results.receive(&mut reader, param, slot, loan.as_deref_mut(), files);
            results.values[slot.position] = value.map_err(|error| signature.blame(param, error))?;
        }
        Ok((results, reader.finish()?))
    }

    /// Finishes the results once all of the reply has arrived, and queues the job that puts
    /// their files in place. [`Results::poll_files`] tells when that has ended.
    pub fn complete(&self, signature: Signature<'_>, results: &mut Results) -> Result<()> {
        for slot in self
            .slots
            .iter()
            .filter(|it| !matches!(it.place, Place::Kept))
        {
            let param = &signature.params[slot.position];
            let value = &mut results.values[slot.position];
            complete(param, slot.layout.as_ref(), value)
                .map_err(|error| signature.blame(param, error))?;
            if let (Some(whole), Some(layout)) = (&slot.rest, &slot.layout) {
                super::sections::restore(value, whole, layout);
            }
            if slot.is_flat {
                *value = std::mem::take(value).into_flat();
            }
        }
        if results
            .copies
            .iter()
            .any(|copy| copy.is_bool && copy.from.bytes().iter().any(|&byte| byte > 1))
        {
            return Err(Error::argument("a result is not a valid bool"));
        }
        if let Some(queue) = results.files.first().map(|(_, file)| file.queue().clone()) {
            let named = |(at, file): (usize, _)| (signature.name(&signature.params[at]), file);
            let files = results.files.drain(..).map(named).collect();
            let drafts = self.drafts.clone();
            results.storing = Some(queue.spawn(move || store_files(files, drafts)));
        }
        Ok(())
    }
}

/// Replaces no file unless all have been written. Each comes with its parameter's name.
fn store_files(
    files: Vec<(String, IncomingFile<Replacement>)>,
    drafts: Option<Drafts>,
) -> Result<()> {
    let mut written = Vec::new();
    for (name, file) in files {
        written.push(file.into_written().map_err(|error| error.within(name))?);
    }
    let Some(drafts) = drafts else {
        return written.into_iter().try_for_each(Replacement::commit);
    };
    // Of two attempts that run at once, the first to end counts.
    let mut drafts = crate::lock(&drafts);
    if drafts.is_empty() {
        drafts.append(&mut written);
    }
    Ok(())
}

impl Results {
    fn receive(
        &mut self,
        reader: &mut Reader<'_>,
        param: &Param,
        slot: &Slot,
        loan: Option<&mut ExtendedToken>,
        files: &FileQueue,
    ) -> Result<Value> {
        let declared = slot.layout.as_ref();
        match (&param.ty, &slot.place) {
            (_, Place::Kept) => reader.encoded(),
            _ if reader.is_absent(param)? => Ok(Value::default()),
            (Type::Number(number), Place::Memory(view)) if param.shape == Shape::Scalar => {
                let scalar = reader.scalar(*number)?;
                let layout = Layout::whole(Vec::new()).map_err(Error::argument)?;
                self.store(
                    reader,
                    Block::Inline(scalar.bytes()),
                    *number,
                    select(view, *number, &layout)?,
                    None,
                )
            }
            (Type::Number(number), _) if param.shape == Shape::Scalar => {
                Ok(Value(Repr::Scalar(reader.scalar(*number)?)))
            }
            (Type::Number(number), place) => match (reader.array(param, *number, declared)?, place)
            {
                ((layout, block), Place::Memory(view))
                    if !slot.can_replace || layout.shape == view.shape() || declared.is_some() =>
                {
                    self.store(
                        reader,
                        block,
                        *number,
                        select(view, *number, &layout)?,
                        loan,
                    )
                }
                ((mut layout, block), _) => {
                    if param.has_length() {
                        (layout.shape, layout.section) = (layout.lengths(), None);
                    }
                    reader.own_array(*number, layout, block, &BufferCache::default())
                }
            },
            (Type::String, _) => reader.encoded(),
            (Type::Serde, _) => reader.serde(),
            (Type::Any, _) => reader.any(param, &BufferCache::default()),
            (Type::File, Place::Files(paths)) => {
                if reader.file_count(param, declared)? != paths.len() {
                    return Err(Error::argument("the routine changed the number of files"));
                }
                for path in paths {
                    let file = receive_file(reader, path.as_ref(), files)?;
                    self.files.extend(file.map(|file| (slot.position, file)));
                }
                Ok(Value::default())
            }
            _ => Err(unsupported()),
        }
    }

    fn store(
        &mut self,
        reader: &mut Reader<'_>,
        block: Block<'_>,
        number: Number,
        to: Region,
        loan: Option<&mut ExtendedToken>,
    ) -> Result<Value> {
        // Not every byte is a valid `bool`, so those are checked before they are stored.
        let is_bool = number == Number::Bool;
        if let Some(loan) = loan.filter(|_| !is_bool) {
            reader.fill(block, to, loan);
        } else {
            self.copies.push(CopyBack {
                from: reader.copy(block)?,
                to,
                done: 0,
                is_bool,
            });
        }
        Ok(Value::default())
    }

    pub fn has_files(&self) -> bool {
        self.storing.is_some()
    }

    /// `None` until the files are in their places, or have failed to get there.
    pub fn poll_files(&mut self) -> Option<Result<()>> {
        let stored = self.storing.as_ref().map_or(Some(Ok(())), Promise::take)?;
        self.storing = None;
        Some(stored)
    }

    /// Copies about `budget` bytes into the caller's memory. Returns whether all is there.
    pub fn copy_back(&mut self, stores: &mut Stores<'_>, mut budget: usize) -> bool {
        while let Some(copy) = self.copies.last_mut() {
            let rest = &copy.from.bytes()[copy.done..];
            let piece = &rest[..rest.len().min(budget)];
            copy.to.scatter(&mut stores.loan, copy.done, piece);
            copy.done += piece.len();
            budget -= piece.len();
            if piece.len() < rest.len() {
                return false;
            }
            self.copies.pop();
        }
        true
    }

    /// Writes everything back to the caller's memory, and gives the rest.
    pub fn deliver(mut self, mut stores: Stores<'_>) -> Result<Vec<Value>> {
        self.copy_back(&mut stores, usize::MAX);
        stores.write_back(self.values)
    }
}

impl Stores<'_> {
    pub(super) fn write_back(self, mut values: Vec<Value>) -> Result<Vec<Value>> {
        for (position, store) in self.write_backs {
            store(std::mem::take(&mut values[position]))?;
        }
        Ok(values)
    }
}

impl BufferHolder for Results {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        let mut copies = self.copies.iter_mut();
        (copies.find_map(|copy| copy.from.find_buffer(region))).or(self.values.find_buffer(region))
    }
}

/// Reads one element of a `filename` result, and starts the file that will replace `path`.
fn receive_file(
    reader: &mut Reader<'_>,
    path: Option<&PathBuf>,
    files: &FileQueue,
) -> Result<Option<IncomingFile<Replacement>>> {
    let path = path.filter(|path| !path.as_os_str().is_empty());
    match (reader.file()?, path.cloned()) {
        (FileSlot::Absent(_), None) | (FileSlot::Unwritten, _) => Ok(None),
        (FileSlot::Absent(_), Some(path)) => {
            let message = format!("the routine named no file to send to {}", path.display());
            Err(Error::new(ErrorKind::File, message))
        }
        (FileSlot::Content(block, _), path) => {
            let file = path.map(|path| {
                IncomingFile::create(files, move || {
                    Replacement::begin(&path).map(|draft| (draft.path(), draft))
                })
            });
            reader.fill_file(block, file.as_ref().map(|file| file.writer(block.len())));
            Ok(file)
        }
    }
}
