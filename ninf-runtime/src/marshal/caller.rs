//! The caller's half: arguments into a request, and the reply into results.

mod places;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ninf_model::{Layout, Mode, Number, Order, Param, Shape, Type};

pub(crate) use self::places::Places;
use super::files::Replacement;
use super::reader::{Block, FileSlot, Reader};
use super::writer::{Writer, mismatch, select};
use super::{Signature, check_count, check_size, complete, leading_scalar, unsupported};
use crate::data::{Arg, Buffer, Data, Pool, Region, Repr, Store, Value, View};
use crate::wire::{Envelope, Outgoing, Sink, file_error};
use crate::{Error, ErrorKind, Result};

pub(crate) struct Request<'o> {
    pub message: Outgoing,
    pub plan: Plan,
    pub stores: Stores<'o>,
}

/// What the caller expects back, and where it goes.
#[derive(Default)]
pub(crate) struct Plan {
    /// The integer scalars, which also size the callbacks' arrays.
    pub scalars: Vec<Option<i64>>,
    slots: Vec<Slot>,
    /// Where the request has the content of files that the call will replace.
    pub rewritten: Vec<Span>,
    /// If it is set, new files wait here for their owner to put them in place.
    pub drafts: Option<Drafts>,
}

pub(crate) type Drafts = Arc<Mutex<Vec<Replacement>>>;

/// One parameter's part of a message.
#[derive(Clone)]
pub(crate) struct Span {
    pub head: Range<usize>,
    pub sources: Range<usize>,
}

struct Slot {
    position: usize,
    layout: Option<Layout>,
    place: Place,
    /// A `Vec` or owned array, which can be replaced if the routine changes its shape.
    can_replace: bool,
    /// The argument was the routine's memory, so its new value has no shape either.
    is_flat: bool,
}

enum Place {
    /// In a new value.
    Returned,
    Memory(View),
    Files(Vec<Option<PathBuf>>),
    /// On the worker. The value is its receipt.
    Kept,
}

/// The write-backs that borrow from the caller, by parameter.
#[derive(Default)]
pub(crate) struct Stores<'o>(Vec<(usize, Store<'o>)>);

/// A reply's values, one per parameter, and what is left to do with them.
#[derive(Default)]
pub(crate) struct Results {
    values: Vec<Value>,
    copies: Vec<CopyBack>,
    files: Vec<Replacement>,
}

/// An array that arrived while its place was not on loan.
struct CopyBack {
    from: Buffer,
    to: Region,
    done: usize,
    is_bool: bool,
}

/// Checks the arguments against the signature. Nothing is sent if this fails.
pub(crate) fn request<'o>(
    signature: Signature<'_>,
    tag: u64,
    args: Vec<Arg<'_, 'o>>,
    max_size: u64,
) -> Result<Request<'o>> {
    let params = signature.params;
    if args.len() != params.len() {
        let (expected, actual) = (params.len(), args.len());
        return Err(Error::argument(format!(
            "expected {expected} arguments, one for each declared parameter, but got {actual}"
        )));
    }
    let (mut writer, mut plan, mut stores) = (
        Writer::for_params(params.len()),
        Plan::default(),
        Stores::default(),
    );
    // Small blocks are cheaper to free in bulk, as a pool does.
    let returned = params.iter().filter(|param| param.mode.is_returned());
    plan.slots.reserve_exact(returned.count());
    plan.scalars.reserve_exact(params.len());
    let mut sent_files = Vec::new();
    for (position, (param, arg)) in params.iter().zip(&args).enumerate() {
        let number = leading_scalar(param).filter(|_| !signature.is_read(position));
        let scalar = number.map(|number| writer.scalar(number, &arg.data));
        let scalar = scalar
            .transpose()
            .map_err(|error| signature.blame(param, error))?;
        plan.scalars
            .push(scalar.and_then(|scalar| scalar.integer()?.try_into().ok()));
    }
    for (
        position,
        (
            param,
            Arg {
                mut data, store, ..
            },
        ),
    ) in params.iter().zip(args).enumerate()
    {
        let step = || {
            // In a callback's own signature, `position` says nothing about the method's parameters.
            if matches!(param.ty, Type::Callback(_))
                && let Some(callback) =
                    Signature::of_callback(signature.method, position, &plan.scalars)
            {
                let check = |inner| {
                    callback
                        .layout(inner, &[])
                        .map(drop)
                        .map_err(|e| callback.blame(inner, e))
                };
                signature.check_order(param, None)?;
                return callback.params.iter().try_for_each(check).map(|()| None);
            }
            let layout = signature.layout(param, &plan.scalars)?;
            let borrowed = matches!(data, Data::View(_, None));
            // An OUT parameter makes use of no argument but a place to write to.
            let rank = data.rank().filter(|_| borrowed || param.mode.is_sent());
            let is_flat =
                param.order != Order::RowMajor && !borrowed && rank.is_some_and(|it| it < 2);
            // A data handle is checked where its shape is known.
            let is_handle = matches!(data, Data::Handle(_));
            if !is_handle && (rank.is_some() || param.mode == Mode::Out) {
                signature.check_order(param, rank)?;
            }
            if param.mode.is_sent()
                && leading_scalar(param).is_none()
                && !signature.is_read(position)
            {
                let (head, sources) = (writer.0.head.len(), writer.0.sources.len());
                writer.value(param, layout.as_ref(), &mut data)?;
                if let Data::Value(Value(Repr::Files(paths))) = &data {
                    let span = Span {
                        head: head..writer.0.head.len(),
                        sources: sources..writer.0.sources.len(),
                    };
                    sent_files.push((span, paths.clone()));
                }
            }
            if !param.mode.is_returned() {
                return Ok(None);
            }
            let place = match signature.is_kept(position) {
                true => Place::Kept,
                false => place(param, layout.as_ref(), data, borrowed)?,
            };
            if (param.mode, &param.ty) == (Mode::Out, &Type::File) && matches!(place, Place::Kept) {
                writer.file_names(&[Some("kept".into())])?;
            }
            if let (Mode::Out, Place::Files(paths)) = (param.mode, &place) {
                writer.file_names(paths)?;
            }
            Ok(Some(Slot {
                position,
                layout,
                place,
                can_replace: store.is_some(),
                is_flat,
            }))
        };
        let slot = { step }().map_err(|error| signature.blame(param, error))?;
        stores.0.extend(
            store
                .filter(|_| slot.is_some())
                .map(|store| (position, store)),
        );
        plan.slots.extend(slot);
    }
    plan.note_rewritten(sent_files);
    let message = writer.finish(tag)?;
    check_size(message.size(), max_size)?;
    let declared =
        plan.slots
            .iter()
            .filter_map(|slot| match (&params[slot.position].ty, &slot.layout) {
                (Type::Number(number), Some(layout)) if !matches!(slot.place, Place::Kept) => {
                    Some((layout.elements() * number.size()) as u64)
                }
                _ => None,
            });
    check_size(declared.fold(0, u64::saturating_add), max_size)?;
    Ok(Request {
        message,
        plan,
        stores,
    })
}

fn place(param: &Param, layout: Option<&Layout>, data: Data, borrowed: bool) -> Result<Place> {
    match (&param.ty, data) {
        (Type::Number(number), Data::View(view, _)) if borrowed => {
            if !view.writable {
                return Err(Error::argument(
                    "the routine writes to it, so pass `Arg::inout(&mut ...)`",
                ));
            }
            match layout {
                Some(layout) => select(&view, *number, layout).map(drop)?,
                None if view.number == *number => {}
                None => return Err(mismatch(&param.ty, &Data::View(view, None))),
            }
            Ok(Place::Memory(view))
        }
        (Type::File, Data::Value(Value(Repr::Files(mut paths)))) => {
            check_count(param, layout, paths.len())?;
            // The working directory may have changed by the time that the reply comes.
            for path in paths
                .iter_mut()
                .flatten()
                .filter(|path| !path.as_os_str().is_empty())
            {
                *path = std::path::absolute(&path)
                    .map_err(|error| file_error("write", path, &error))?;
            }
            Ok(Place::Files(paths))
        }
        (Type::String, Data::Value(Value(Repr::Strings(texts)))) if layout.is_some() => {
            check_count(param, layout, texts.len()).map(|()| Place::Returned)
        }
        (Type::File, data) | (Type::String | Type::Serde, data @ Data::View(..)) => {
            Err(mismatch(&param.ty, &data))
        }
        _ => Ok(Place::Returned),
    }
}

impl Plan {
    /// Reads a reply's head. With `on_loan`, arrays go straight into the caller's memory.
    pub fn receive(
        &self,
        signature: Signature<'_>,
        envelope: Envelope,
        head: &[u8],
        on_loan: bool,
    ) -> Result<(Results, Vec<Sink>)> {
        let mut reader = Reader::new(envelope, head);
        let mut results = Results::default();
        results
            .values
            .resize_with(signature.params.len(), Value::default);
        for slot in &self.slots {
            let param = &signature.params[slot.position];
            let value = results.receive(&mut reader, param, slot, on_loan);
            results.values[slot.position] = value.map_err(|error| signature.blame(param, error))?;
        }
        Ok((results, reader.finish()?))
    }

    /// Finishes the results once all of the reply has arrived, and puts files in their places.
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
        if let Some(drafts) = &self.drafts {
            // Of two attempts that run at once, the first to end counts.
            let mut drafts = crate::lock(drafts);
            if drafts.is_empty() {
                drafts.append(&mut results.files);
            }
            return Ok(());
        }
        results.files.drain(..).try_for_each(Replacement::commit)
    }
}

impl Results {
    fn receive(
        &mut self,
        reader: &mut Reader<'_>,
        param: &Param,
        slot: &Slot,
        on_loan: bool,
    ) -> Result<Value> {
        let declared = slot.layout.as_ref();
        match (&param.ty, &slot.place) {
            (_, Place::Kept) => reader.encoded(),
            (Type::Number(number), Place::Memory(view)) if param.shape == Shape::Scalar => {
                let scalar = reader.scalar(*number)?;
                let layout = Layout::whole(Vec::new()).map_err(Error::argument)?;
                self.store(
                    reader,
                    Block::Inline(scalar.bytes()),
                    *number,
                    select(view, *number, &layout)?,
                    false,
                )
            }
            (Type::Number(number), _) if param.shape == Shape::Scalar => {
                Ok(Value(Repr::Scalar(reader.scalar(*number)?)))
            }
            (Type::Number(number), place) => match (reader.array(param, *number, declared)?, place)
            {
                ((layout, block), Place::Memory(view))
                    if !slot.can_replace || layout.shape == view.shape || declared.is_some() =>
                {
                    self.store(
                        reader,
                        block,
                        *number,
                        select(view, *number, &layout)?,
                        on_loan,
                    )
                }
                ((mut layout, block), _) => {
                    if param.has_length() {
                        (layout.shape, layout.section) = (layout.lengths(), None);
                    }
                    reader.own_array(*number, layout, block, &mut Pool::default())
                }
            },
            (Type::String, _) => reader.encoded(),
            (Type::Serde, _) => reader.serde(),
            (Type::File, Place::Files(paths)) => {
                if reader.file_count(param, declared)? != paths.len() {
                    return Err(Error::argument("the routine changed the number of files"));
                }
                paths
                    .iter()
                    .try_for_each(|path| self.replace_file(reader, path.as_ref()))?;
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
        on_loan: bool,
    ) -> Result<Value> {
        // Not every byte is a valid `bool`, so those are checked before they are stored.
        let is_bool = number == Number::Bool;
        if on_loan && !is_bool {
            reader.fill(block, Sink::Memory(to))?;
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

    fn replace_file(&mut self, reader: &mut Reader<'_>, path: Option<&PathBuf>) -> Result<()> {
        match (
            reader.file()?,
            path.filter(|path| !path.as_os_str().is_empty()),
        ) {
            (FileSlot::Absent(_), None) | (FileSlot::Unwritten, _) => Ok(()),
            (FileSlot::Content(block, _), None) => reader.fill(block, Sink::Discard(block.len())),
            (FileSlot::Absent(_), Some(path)) => {
                let message = format!("the routine named no file to send to {}", path.display());
                Err(Error::new(ErrorKind::File, message))
            }
            (FileSlot::Content(block, _), Some(path)) => {
                let replacement = Replacement::begin(path)?;
                reader.fill(
                    block,
                    Sink::File {
                        path: replacement.path(),
                        len: block.len(),
                        open: None,
                    },
                )?;
                self.files.push(replacement);
                Ok(())
            }
        }
    }

    /// Copies about `budget` bytes into the caller's memory, which must be on loan.
    /// Returns whether all is there.
    pub fn copy_back(&mut self, mut budget: usize) -> bool {
        while let Some(copy) = self.copies.last_mut() {
            let rest = &copy.from.bytes()[copy.done..];
            let piece = &rest[..rest.len().min(budget)];
            copy.to.scatter(copy.done, piece);
            copy.done += piece.len();
            budget -= piece.len();
            if piece.len() < rest.len() {
                return false;
            }
            self.copies.pop();
        }
        true
    }

    /// Writes everything back to the caller's memory, which must be on loan, and gives the rest.
    pub fn deliver(mut self, stores: Stores<'_>) -> Result<Vec<Value>> {
        self.copy_back(usize::MAX);
        for (position, store) in stores.0 {
            store(std::mem::take(&mut self.values[position]))?;
        }
        Ok(self.values)
    }
}
