//! Giving stored data to a routine, and keeping what it makes.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use ninf_model::{Layout, Mode, Number, Order, Param, Shape, Type};

use super::body::{Body, Item};
use super::request::{self, Binding, Keep, Read, SMALL};
use super::{Form, Kind, Store, file, fit, missing, shareable};
use crate::data::{Buffer, Region, Repr, Scalar, View};
use crate::marshal::callee::Activation;
use crate::marshal::{self, Signature};
use crate::os::files::file_error;
use crate::{Error, ErrorKind, Result, Value, lock};

/// The stored arguments that must outlast the routine, by their parameters' positions.
#[derive(Default)]
pub(crate) struct StoredArguments {
    lent: Vec<(usize, Lent)>,
    /// The users' files, which the routine reads in place.
    files: Vec<(usize, Arc<Item>)>,
}

enum Lent {
    /// A file, or the array around an INOUT section.
    Item(Arc<Item>),
    /// An INOUT array keeps its shape, however the routine declares it.
    Shape(Vec<usize>),
}

impl Store {
    /// Fails with `DataLost`, and has changed nothing, if the store lacks an input.
    /// A routine that `takes_pointers` may be given a user's file in place.
    pub fn lend(
        &self,
        signature: Signature<'_>,
        bindings: &[Binding],
        activation: &mut Activation,
        takes_pointers: bool,
    ) -> Result<StoredArguments> {
        let stored = lock(&self.stored);
        let is_missing = |it: &Binding| matches!(it.read, Some(Read::Stored { key, .. } | Read::Flat { key, .. }) if !stored.items.contains_key(&key));
        if bindings.iter().any(is_missing) {
            return Err(missing());
        }
        drop(stored);
        let mut loan = StoredArguments::default();
        for Binding { position, read, .. } in bindings {
            let (param, layout) = (&signature.params[*position], activation.layout(*position));
            let Some(read) = read else { continue };
            if let Read::Stored { key, .. } | Read::Flat { key, .. } = *read {
                let is_file = |it: &Arc<Item>| matches!(it.body, Body::Foreign { .. });
                let file = self.get(key).ok().filter(is_file);
                loan.files.extend(file.map(|it| (*position, it)));
            }
            let (value, lent) = (self.read(signature, read, param, layout, takes_pointers))
                .map_err(|error| signature.blame(param, error))?;
            activation.values[*position] = value;
            loan.lent.extend(lent.map(|lent| (*position, lent)));
        }
        Ok(loan)
    }

    fn read(
        &self,
        signature: Signature<'_>,
        read: &Read,
        param: &Param,
        layout: Option<&Layout>,
        takes_pointers: bool,
    ) -> Result<(Value, Option<Lent>)> {
        let item = match *read {
            Read::Stored { key, is_last } | Read::Flat { key, is_last } => match param.mode {
                _ if is_last => lock(&self.stored).remove(key).ok_or_else(missing)?,
                Mode::In => shareable(&self.stored, key)?,
                _ => self.get(key)?,
            },
            Read::Small {
                ref form,
                ref bytes,
            } if form.bytes <= SMALL && form.kind != Kind::File => {
                let form = form.clone().checked()?;
                let body = Body::Heap(form.copy(bytes)?);
                Item::new(form, body)
            }
            Read::Small { .. } => return Err(Error::argument("a small value is too big")),
        };
        if let Read::Flat { .. } = read {
            // The client's IDL leaves the order unstated, though this worker's may not.
            let mut param = param.clone();
            param.order = Order::Unstated;
            signature.check_order(&param, Some(item.form.shape.len()))?;
        }
        fit(Some(item.form.kind), Some(&item.form.shape), param, layout)?;
        let item = match param.ty {
            Type::Any => item,
            _ => item.in_order(param.order)?,
        };
        let form = item.form.clone();
        let (mut value, lent) = match (form.kind, layout) {
            (Kind::File, _) => {
                let item = self.lend_file(item, param.mode)?;
                let path = item.path().map(PathBuf::from);
                (path.into(), Some(Lent::Item(item)))
            }
            (Kind::Number(number), Some(layout)) if layout.section.is_some() => {
                #[allow(unsafe_code)]
                // SAFETY: a section is copied through a region, which uses raw pointers.
                let whole = unsafe { item.view_in_place() }?;
                let section = copy_section(&whole, form.buffer()?, number, layout)?;
                (form.join(section)?, Some(Lent::Item(item)))
            }
            _ => {
                let keeps_shape = layout.is_some() && param.mode == Mode::InOut;
                let lent = keeps_shape.then(|| Lent::Shape(form.shape.clone()));
                let buffer = self.buffer_of(item, param.mode, takes_pointers)?;
                (form.join(buffer)?, lent)
            }
        };
        if let Repr::Array {
            number,
            mut shape,
            buffer,
            order,
        } = value.0
        {
            match (&param.shape, layout) {
                (_, Some(layout)) => shape.clone_from(&layout.shape),
                (Shape::Dynamic(Some(1)), _) if shape.is_empty() => shape.push(1),
                _ => {}
            }
            value = match param.shape {
                Shape::Scalar => Value(Repr::Scalar(Scalar::from_bytes(number, buffer.bytes()))),
                _ if param.ty == Type::Any => Value::array(number, shape, order, buffer),
                _ => Value::array(number, shape, param.order, buffer),
            };
        }
        marshal::check_value(param, layout, &mut value)?;
        Ok((value, lent))
    }

    /// The item's bytes for a routine, without a copy if nothing else needs them.
    fn buffer_of(&self, item: Arc<Item>, mode: Mode, takes_pointers: bool) -> Result<Buffer> {
        let item = match Arc::try_unwrap(item) {
            Ok(Item {
                body: Body::Heap(buffer),
                ..
            }) => return Ok(buffer),
            Ok(item) => Arc::new(item),
            Err(item) => item,
        };
        let is_plain = matches!(item.form.kind, Kind::Number(number) if number != Number::Bool);
        match mode {
            #[allow(unsafe_code)]
            // SAFETY: the worker looks at no number but a `bool`, and passes on only the address.
            Mode::In if takes_pointers && is_plain => unsafe { item.view_in_place() },
            Mode::In => item.view(&self.scratch),
            _ => item.copy(),
        }
    }

    /// A routine that changes a file gets one that nothing else refers to.
    fn lend_file(&self, item: Arc<Item>, mode: Mode) -> Result<Arc<Item>> {
        let (file, _) = item.open()?;
        if mode == Mode::In {
            return Ok(item);
        }
        let is_alone = Arc::strong_count(&item) == 1
            && matches!(item.body, Body::Own(_))
            && file.metadata().is_ok_and(|it| it.nlink() == 1);
        let item = match is_alone {
            true => item,
            false => Item::new(item.form.clone(), item.to_disk(&self.scratch)?),
        };
        if let Some(path) = item.path() {
            fs::set_permissions(path, Permissions::from_mode(0o600))
                .map_err(|error| file_error("write", path, &error))?;
        }
        Ok(item)
    }

    /// Stores the outputs that stay here, and leaves a receipt in the place of each.
    pub fn keep(
        &self,
        signature: Signature<'_>,
        bindings: &[Binding],
        activation: &mut Activation,
        loan: StoredArguments,
    ) -> Result<()> {
        for (position, file) in &loan.files {
            (file.check()).map_err(|error| signature.blame(&signature.params[*position], error))?;
        }
        activation.cut_to_lengths(signature)?;
        for Binding { position, keep, .. } in bindings {
            let Some(keep) = *keep else { continue };
            let value = std::mem::take(&mut activation.values[*position]);
            let (param, layout) = (&signature.params[*position], activation.layout(*position));
            let lent = loan
                .lent
                .iter()
                .find(|it| it.0 == *position)
                .map(|it| &it.1);
            let receipt = (self.item_of(value, param, layout, lent))
                .and_then(|item| self.receipt(keep, item))
                .map_err(|error| signature.blame(param, error))?;
            activation.values[*position] = Value(Repr::Encoded(Buffer::from_vec(receipt)));
        }
        Ok(())
    }

    fn item_of(
        &self,
        value: Value,
        param: &Param,
        layout: Option<&Layout>,
        lent: Option<&Lent>,
    ) -> Result<Arc<Item>> {
        if let Repr::Files(paths) = &value.0 {
            let [Some(path)] = &paths[..] else {
                let why = "the routine must name one file for a data handle";
                return Err(Error::new(ErrorKind::File, why));
            };
            let mut form = Form::new(Kind::File, Vec::new(), file::open(path, None)?.1.bytes);
            form.extension = file::extension(path);
            // A routine may name a file of its own, which it might write again.
            let body = Body::of_file(
                path,
                &form.extension,
                self.scratch.holds(path),
                &self.scratch,
            )?;
            return body.freeze().map(|()| Item::new(form, body));
        }
        let (mut form, mut buffer) = Form::split(value)?;
        fit(Some(form.kind), Some(&form.shape), param, layout)?;
        if let (Kind::Number(number), Some(layout)) = (form.kind, layout) {
            form.shape.clone_from(match lent {
                Some(Lent::Item(item)) => &item.form.shape,
                Some(Lent::Shape(shape)) => shape,
                None => &layout.shape,
            });
            if param.has_length() && layout.section.is_some() {
                buffer = copy_selected(&buffer, number, layout)?;
                (form.shape, form.bytes) = (layout.lengths(), buffer.bytes().len() as u64);
            } else if layout.section.is_some() {
                let around = match lent {
                    Some(Lent::Item(item)) => item.copy()?,
                    _ => form.buffer()?,
                };
                buffer = copy_section(&buffer, around, number, layout)?;
            }
        }
        let order = layout.map_or(form.order, |it| it.order);
        Ok(Item::new(form.in_order(order), Body::Heap(buffer)))
    }

    fn receipt(&self, keep: Keep, item: Arc<Item>) -> Result<Vec<u8>> {
        let (form, mut receipt) = (&item.form, request::encode(&item.form));
        if form.bytes <= keep.shows || (form.bytes <= SMALL && form.kind != Kind::File) {
            item.read(0, form.bytes, |_, piece| {
                receipt.extend_from_slice(piece);
                Ok(())
            })?;
        }
        self.insert(keep.key, item).map(|()| receipt)
    }
}

/// Copies only a section's elements, so that the result is that of an ordinary call.
fn copy_section(from: &Buffer, mut to: Buffer, number: Number, layout: &Layout) -> Result<Buffer> {
    if let Some(region) = region(&to, number, layout) {
        region.scatter(&mut to, 0, copy_selected(from, number, layout)?.bytes());
    }
    Ok(to)
}

/// The elements of a section, side by side.
fn copy_selected(from: &Buffer, number: Number, layout: &Layout) -> Result<Buffer> {
    let mut selected = Buffer::zeroed(number, layout.selected())?;
    region(from, number, layout).inspect(|it| it.gather(from, 0, selected.bytes_mut()));
    Ok(selected)
}

fn region(buffer: &Buffer, number: Number, layout: &Layout) -> Option<Region> {
    View::of_buffer(buffer, number, layout.shape.clone(), layout.order).region(layout)
}
