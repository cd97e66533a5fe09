//! Keeping the caller's memory out of a call that may run several times, or whose result is stored.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use ninf_model::{Layout, Method, Number, Param, Shape, Type};

use super::{Place, Plan, Slot, Span, Stores, check_count, select};
use crate::data::{Access, Repr, Value, View};
use crate::marshal::Signature;
use crate::{Error, Result};

/// The most elements of a result that counts as small.
const FEW_ELEMENTS: usize = 128;

/// Where results go that have arrived as values of their own.
pub(crate) struct Places {
    params: usize,
    slots: Vec<Slot>,
}

/// What another process must know of one result, beside the signature, to read the reply.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Outline {
    position: usize,
    is_flat: bool,
    rest: Option<Vec<u8>>,
    pub files: Option<Vec<Option<OsString>>>,
}

impl Plan {
    pub fn outline(&self) -> Vec<Outline> {
        let outline = |slot: &Slot| Outline {
            position: slot.position,
            is_flat: slot.is_flat,
            rest: slot.rest.as_deref().map(Into::into),
            files: match &slot.place {
                Place::Files(paths) => {
                    Some(paths.iter().map(|it| it.clone().map(Into::into)).collect())
                }
                _ => None,
            },
        };
        self.slots.iter().map(outline).collect()
    }

    pub fn of_outline(
        signature: Signature<'_>,
        scalars: Vec<Option<i64>>,
        results: Vec<Outline>,
    ) -> Result<Self> {
        let slot = |Outline {
                        position,
                        is_flat,
                        rest,
                        files,
                    }| {
            let param = signature.params.get(position);
            let param = param.ok_or_else(|| Error::protocol("a call does not fit its routine"))?;
            let paths =
                |all: Vec<Option<OsString>>| all.into_iter().map(|it| it.map(Into::into)).collect();
            Ok(Slot {
                position,
                layout: signature.layout(param, &scalars)?,
                place: files.map(paths).map_or(Place::Returned, Place::Files),
                can_replace: false,
                rest: rest.map(Into::into),
                is_flat,
            })
        };
        let slots = results.into_iter().map(slot).collect::<Result<_>>()?;
        Ok(Self {
            scalars,
            slots,
            ..Self::default()
        })
    }

    /// Has all numbers come back as new values, and gives the places that they were for.
    pub fn take_places(&mut self) -> Places {
        let in_memory =
            (self.slots.iter_mut()).filter(|slot| matches!(slot.place, Place::Memory(_)));
        let take = |slot: &mut Slot| Slot {
            layout: slot.layout.clone(),
            place: std::mem::replace(&mut slot.place, Place::Returned),
            rest: slot.rest.clone(),
            ..*slot
        };
        Places {
            params: self.scalars.len(),
            slots: in_memory.map(take).collect(),
        }
    }

    /// Whether the results are new values, small if their size is declared, that `other` reads too.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        let is_plain = |(a, b): (&Slot, &Slot)| {
            matches!(a.place, Place::Returned)
                && (a.layout == b.layout && a.is_flat == b.is_flat)
                && (a.layout.as_ref()).is_none_or(|it| it.elements() <= FEW_ELEMENTS)
                && (a.rest.is_none() && !a.can_replace)
        };
        self.slots.iter().zip(&other.slots).all(is_plain)
    }

    /// A bound on the bytes of a reply, if its results are numbers of declared sizes.
    pub fn declared_bytes(&self, method: &Method) -> usize {
        // This covers a value's encoding, its length and its shape.
        const FRAMING: usize = 16;
        let bytes = |slot: &Slot| match (&method.params[slot.position].ty, &slot.layout) {
            (Type::Number(number), Some(it)) => it.elements() * number.size() + 8 * it.shape.len(),
            (Type::Number(number), None) => number.size(),
            _ => 0,
        };
        self.slots.iter().map(|it| FRAMING + bytes(it)).sum()
    }

    pub fn writes_files(&self) -> bool {
        (self.slots.iter()).any(|slot| matches!(slot.place, Place::Files(_)))
    }

    /// The caller's files that the call may replace.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let paths = self.slots.iter().flat_map(|slot| match &slot.place {
            Place::Files(paths) => &paths[..],
            _ => &[],
        });
        (paths.flatten().map(PathBuf::as_path)).filter(|path| !path.as_os_str().is_empty())
    }

    /// Refuses a task of a map that changes a file which an earlier one changes too, since each would
    /// start from the same content. `changed` has the files of those earlier tasks.
    pub fn claim_changed_files(&self, changed: &mut HashSet<PathBuf>) -> Result<()> {
        if self.rewritten.is_empty() {
            return Ok(());
        }
        let mut own =
            HashSet::<PathBuf>::from_iter(self.files().flat_map(Path::canonicalize)).into_iter();
        own.find_map(|it| changed.replace(it)).map_or(Ok(()), |path| {
            Err(Error::argument(format!(
                "another task of the map changes {} too, so one of the changes would be lost; give each its own file",
                path.display()
            )))
        })
    }

    /// Notes the INOUT files among those that were `sent`, and the IN files that are OUT files too.
    pub(super) fn note_rewritten(&mut self, sent: Vec<(Span, Vec<Option<PathBuf>>)>) {
        if sent.is_empty() || !self.writes_files() {
            return;
        }
        let written: HashSet<_> = self.files().flat_map(Path::canonicalize).collect();
        for (span, paths) in sent {
            let mut real = paths.iter().flatten().flat_map(|path| path.canonicalize());
            if real.next().is_some_and(|it| written.contains(&it))
                && real.all(|it| written.contains(&it))
            {
                self.rewritten.push(span);
            }
        }
    }

    /// Whether a reply could have given these values, once the places have been taken.
    pub fn fits(&self, method: &Method, values: &[Value]) -> bool {
        let mut slots = self.slots.iter().peekable();
        values.len() == method.params.len()
            && values.iter().enumerate().all(|(at, value)| {
                let slot = slots.next_if(|slot| slot.position == at);
                slot.map_or(value.is_none(), |it| it.fits(&method.params[at], value))
            })
    }

    /// A copy, once the places have been taken.
    pub fn share(&self) -> Self {
        let copy = |slot: &Slot| Slot {
            layout: slot.layout.clone(),
            place: match &slot.place {
                Place::Files(paths) => Place::Files(paths.clone()),
                Place::Kept => Place::Kept,
                Place::Returned | Place::Memory(_) => Place::Returned,
            },
            rest: slot.rest.clone(),
            ..*slot
        };
        Self {
            scalars: self.scalars.clone(),
            slots: self.slots.iter().map(copy).collect(),
            rewritten: self.rewritten.clone(),
            drafts: self.drafts.clone(),
        }
    }
}

impl Slot {
    fn fits(&self, param: &Param, value: &Value) -> bool {
        let is_valid = |expected| {
            value.numbers().is_some_and(|(number, bytes)| {
                number == expected && (number != Number::Bool || bytes.iter().all(|&it| it <= 1))
            })
        };
        match (&param.ty, &value.0) {
            (Type::Number(number), Repr::Scalar(_)) => {
                param.shape == Shape::Scalar && is_valid(*number)
            }
            (Type::Number(number), Repr::Array { shape, .. }) => {
                is_valid(*number) && self.has_shape(param, shape)
            }
            (Type::String, Repr::Strings(texts)) => {
                check_count(param, self.layout.as_ref(), texts.len()).is_ok()
            }
            (Type::Serde, Repr::Encoded(_)) | (Type::File, Repr::Empty) => true,
            (_, Repr::Empty) => param.is_optional,
            _ => false,
        }
    }

    fn has_shape(&self, param: &Param, shape: &[usize]) -> bool {
        match (&self.layout, shape) {
            (Some(bound), &[len]) if param.has_length() => len <= bound.elements(),
            (Some(bound), _) if param.has_length() => bound.cut_to(shape).is_some(),
            (Some(layout), &[len]) => len == layout.elements(),
            (Some(layout), _) => layout.shape == shape,
            (None, _) => match param.shape {
                Shape::Dynamic(rank) => self.is_flat || rank.is_none_or(|it| it == shape.len()),
                _ => false,
            },
        }
    }
}

impl Places {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// As [`Results::deliver`](super::Results::deliver).
    pub fn fill(&self, mut values: Vec<Value>, mut stores: Stores<'_>) -> Result<Vec<Value>> {
        if values.len() != self.params {
            return Err(unfit());
        }
        for slot in &self.slots {
            let (value, Place::Memory(view)) = (&mut values[slot.position], &slot.place) else {
                continue;
            };
            if !(slot.can_replace && slot.layout.is_none() && value.shape() != view.shape()) {
                store(
                    std::mem::take(value),
                    slot.layout.as_ref(),
                    view,
                    &mut stores.loan,
                )?;
            }
        }
        stores.write_back(values)
    }
}

fn store(
    value: Value,
    declared: Option<&Layout>,
    view: &View,
    loan: &mut dyn Access,
) -> Result<()> {
    let whole = Layout::whole(value.shape().to_vec()).map_err(Error::argument)?;
    let whole = whole.in_order(value.order());
    let layout = declared.unwrap_or(&whole);
    let (number, bytes) = value.numbers().ok_or_else(unfit)?;
    if bytes.len() != layout.elements() * number.size() {
        // The routine gave a length below the bound.
        let part = layout.cut_to(value.shape()).ok_or_else(unfit)?;
        select(view, number, &part)?.scatter(loan, 0, bytes);
        return Ok(());
    }
    let place = select(view, number, layout)?;
    match (&value.0, &layout.section) {
        (Repr::Array { buffer, .. }, Some(_)) => {
            let all = View::of_buffer(buffer, number, layout.shape.clone(), layout.order);
            let mut selected = vec![0; place.len()];
            select(&all, number, layout)?.gather(buffer, 0, &mut selected);
            place.scatter(loan, 0, &selected);
        }
        _ => place.scatter(loan, 0, bytes),
    }
    Ok(())
}

fn unfit() -> Error {
    Error::argument("a result does not fit its parameter")
}
