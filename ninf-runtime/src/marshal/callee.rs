//! The callee's half: a request into the values that a routine sees, and those into the reply.

use ninf_model::{Dim, Layout, Mode, Param, Shape, Type};
use tempfile::TempPath;

use super::reader::{FileSlot, Reader, malformed};
use super::writer::Writer;
use super::{MAX_FILES, MAX_STRINGS, Signature, Workspace};
use super::{check_size, complete, leading_scalar, unsupported};
use crate::data::{Data, ExtendedToken, Repr, Scalar, Value};
use crate::os::files::{DropOnQueue, IncomingFile, mark_unwritten};
use crate::wire::{Envelope, Outgoing, Sink, Status};
use crate::{Error, ErrorKind, Result};

/// One run of a routine or a callback.
#[derive(Default)]
pub(crate) struct Activation {
    /// There is one value for each parameter.
    pub values: Vec<Value>,
    /// The integer scalars as the caller passed them, whatever the routine does to its own.
    pub scalars: Vec<Option<i64>>,
    layouts: Vec<Option<Layout>>,
    /// The layouts have been cut to the lengths that the routine gave.
    is_cut: bool,
    /// The files that have no path yet, each with its parameter's position and its place there.
    arriving: Vec<(usize, usize, IncomingFile<TempPath>)>,
    temporaries: Vec<TempPath>,
}

impl Activation {
    /// Reads a request's head, and makes room for what follows it.
    pub fn receive(
        signature: Signature<'_>,
        envelope: Envelope,
        head: &[u8],
        workspace: &Workspace,
    ) -> Result<(Self, Vec<Sink>)> {
        let mut reader = Reader::new(envelope, head);
        let mut this = Self::default();
        for (position, param) in signature.params.iter().enumerate() {
            let scalar = leading_scalar(param)
                .filter(|_| !signature.is_read(position))
                .map(|number| reader.scalar(number))
                .transpose()?;
            this.scalars
                .push(scalar.and_then(|scalar| scalar.integer()?.try_into().ok()));
            this.values
                .push(Value(scalar.map_or(Repr::Empty, Repr::Scalar)));
        }
        for (position, param) in signature.params.iter().enumerate() {
            let blame = |error| signature.blame(param, error);
            let layout = signature.layout(param, &this.scalars).map_err(blame)?;
            let travels =
                param.mode.is_sent() || (param.mode == Mode::Out && param.ty == Type::File);
            if travels && leading_scalar(param).is_none() && !signature.is_read(position) {
                let value = this.read(&mut reader, (position, param), layout.as_ref(), workspace);
                this.values[position] = value.map_err(blame)?;
            }
            this.layouts.push(layout);
        }
        Ok((this, reader.finish()?))
    }

    pub fn layout(&self, position: usize) -> Option<&Layout> {
        self.layouts[position].as_ref()
    }

    fn read(
        &mut self,
        reader: &mut Reader<'_>,
        (position, param): (usize, &Param),
        layout: Option<&Layout>,
        workspace: &Workspace,
    ) -> Result<Value> {
        match param.ty {
            _ if reader.is_absent(param)? => Ok(Value::default()),
            Type::Number(number) if param.shape == Shape::Scalar => {
                Ok(Value(Repr::Scalar(reader.scalar(number)?)))
            }
            Type::Number(number) => {
                let (layout, block) = reader.array(param, number, layout)?;
                reader.own_array(number, layout, block, &workspace.cache)
            }
            Type::Any if !reader.skips(super::encoding::AS_FILE) => {
                reader.any(param, &workspace.cache)
            }
            Type::String => reader.encoded(),
            Type::Serde => reader.serde(),
            Type::File | Type::Any => {
                let mut paths = Vec::new();
                for index in 0..reader.file_count(param, layout)? {
                    paths.push(match reader.file()? {
                        FileSlot::Absent(name) => name,
                        FileSlot::Unwritten => return Err(malformed()),
                        FileSlot::Content(block, extension) => {
                            let file = incoming(workspace, extension, param.mode);
                            reader.fill_file(block, Some(file.writer(block.len())));
                            self.arriving.push((position, index, file));
                            None
                        }
                    });
                }
                Ok(paths.into())
            }
            Type::Callback(_) => Ok(Value::default()),
            _ => Err(unsupported()),
        }
    }

    /// Gets ready to run: waits for the files, checks what arrived, and makes the OUT and WORK
    /// values. These wait until now so that a queued call holds no more than it was sent.
    pub fn prepare(&mut self, signature: Signature<'_>, workspace: &Workspace) -> Result<()> {
        for (position, index, file) in self.arriving.drain(..) {
            let blame = |error| signature.blame(&signature.params[position], error);
            let file = file.wait().map_err(blame)?;
            if let Repr::Files(paths) = &mut self.values[position].0 {
                paths[index] = Some(file.to_path_buf());
            }
            self.temporaries.push(file);
        }
        for (position, param) in signature.params.iter().enumerate() {
            let layout = self.layouts[position].take();
            let done = if self.values[position].is_none() && !param.mode.is_sent() {
                self.blank(param, layout.as_ref(), workspace)
                    .map(|blank| self.values[position] = Value(blank))
            } else {
                complete(param, layout.as_ref(), &mut self.values[position])
            };
            done.map_err(|error| signature.blame(param, error))?;
            self.layouts[position] = layout;
        }
        Ok(())
    }

    fn blank(
        &mut self,
        param: &Param,
        layout: Option<&Layout>,
        workspace: &Workspace,
    ) -> Result<Repr> {
        let count = layout.map_or(1, Layout::elements);
        let at_most = |limit| match count <= limit {
            true => Ok(count),
            false => Err(Error::new(
                ErrorKind::Resource,
                format!("{count} elements are over the limit of {limit}"),
            )),
        };
        Ok(match (&param.ty, &param.shape, layout) {
            (Type::Number(number), Shape::Scalar, _) => Repr::Scalar(Scalar::zero(*number)),
            (Type::Number(number), _, Some(layout)) => {
                let buffer = workspace
                    .cache
                    .take(*number, count, param.mode == Mode::Out)?;
                Value::array(*number, layout.shape.clone(), layout.order, buffer).0
            }
            // A routine that decides the shape makes the value too.
            (_, Shape::Dynamic(_), _) => Repr::Empty,
            (Type::String, ..) => Repr::Strings(vec![None; at_most(MAX_STRINGS)?]),
            (Type::File, ..) => Repr::Files(
                (0..at_most(MAX_FILES)?)
                    .map(|_| self.temporary(workspace).map(Some))
                    .collect::<Result<_>>()?,
            ),
            _ => Repr::Empty,
        })
    }

    fn temporary(&mut self, workspace: &Workspace) -> Result<std::path::PathBuf> {
        let file = workspace.scratch.file("")?;
        let path = file.to_path_buf();
        self.temporaries.push(file);
        Ok(path)
    }

    /// Once the routine has run, limits each `x(count <= bound)` to its count.
    pub fn cut_to_lengths(&mut self, signature: Signature<'_>) -> Result<()> {
        if std::mem::replace(&mut self.is_cut, true) {
            return Ok(());
        }
        for (param, layout) in signature.params.iter().zip(&mut self.layouts) {
            let (Shape::Array(dims), Some(bound), true) =
                (&param.shape, &layout, param.has_length())
            else {
                continue;
            };
            let length = |(dim, &size): (&Dim, &usize)| {
                let Some(at) = dim.length else {
                    return Ok(size);
                };
                let (name, count) = (&signature.params[at].name, self.values[at].integer());
                let count = count.ok_or_else(|| self.values[at].mismatch("one integer"))?;
                usize::try_from(count).ok().filter(|&it| it <= size).ok_or_else(|| {
                    let why = format!(
                        "the routine set `{name}` to {count}, but a length must be from 0 to its \
                         bound, {size}; check the routine, or declare a larger bound"
                    );
                    signature.blame(param, Error::argument(why))
                })
            };
            let lengths: Vec<_> = dims
                .iter()
                .zip(&bound.shape)
                .map(length)
                .collect::<Result<_>>()?;
            *layout = bound.cut_to(&lengths);
        }
        Ok(())
    }

    /// The reply, once the routine has run. Buffers that it does not need go to the pool.
    pub fn reply(mut self, signature: Signature<'_>, workspace: &Workspace) -> Result<Outgoing> {
        self.cut_to_lengths(signature)?;
        let mut writer = Writer::new(signature.params.len(), ExtendedToken::NONE);
        let values = signature.params.iter().zip(self.values).zip(&self.layouts);
        for (position, ((param, value), layout)) in values.enumerate() {
            if signature.is_kept(position) {
                writer.receipt(value)?;
            } else if param.mode.is_returned() {
                // Only a callback's result is a caller's array; a routine's is its own memory.
                let rank = signature.outer.map_or(0, |_| value.shape().len());
                let written = (signature.check_order(param, Some(rank)))
                    .and_then(|()| writer.value(param, layout.as_ref(), &mut Data::Value(value)));
                written.map_err(|error| signature.blame(param, error))?;
            } else if let Repr::Array { buffer, .. } = value.0 {
                workspace.cache.give(buffer);
            }
        }
        if writer.0.is_borrowed() {
            let temporaries = DropOnQueue::new(self.temporaries, &workspace.files);
            writer.0.temporaries = Some(Box::new(temporaries));
        }
        writer.finish(Status::Returned.tag())
    }

    /// As [`reply`](Self::reply), for a callback. Its files are read now, because an answer that
    /// failed on its way would leave the worker waiting.
    pub fn answer(
        self,
        signature: Signature<'_>,
        workspace: &Workspace,
        max_size: u64,
    ) -> Result<Outgoing> {
        let mut message = self.reply(signature, workspace)?;
        check_size(message.size(), max_size)?;
        message.make_owned(ExtendedToken::NONE).map(|()| message)
    }
}

/// Starts making the temporary file for a `filename` argument.
fn incoming(workspace: &Workspace, extension: &str, mode: Mode) -> IncomingFile<TempPath> {
    let (scratch, extension) = (workspace.scratch.clone(), extension.to_owned());
    IncomingFile::create(&workspace.files, move || {
        let file = scratch.file(&extension)?;
        if mode == Mode::Out {
            mark_unwritten(&file)?;
        }
        Ok((file.to_path_buf(), file))
    })
}
