//! Keeping the caller's memory out of a call that may run several times, or whose result is stored.

use ninf_model::Layout;

use super::{Place, Plan, Results, Slot, Stores, select};
use crate::data::{Repr, Value, View};
use crate::{Error, Result};

/// Where results go that have arrived as values of their own.
pub(crate) struct Places {
    params: usize,
    slots: Vec<Slot>,
}

impl Plan {
    /// Has all numbers come back as new values, and gives the places that they were for.
    pub fn take_places(&mut self) -> Places {
        let in_memory =
            (self.slots.iter_mut()).filter(|slot| matches!(slot.place, Place::Memory(_)));
        let take = |slot: &mut Slot| Slot {
            layout: slot.layout.clone(),
            place: std::mem::replace(&mut slot.place, Place::Returned),
            ..*slot
        };
        Places {
            params: self.scalars.len(),
            slots: in_memory.map(take).collect(),
        }
    }

    pub fn writes_files(&self) -> bool {
        (self.slots.iter()).any(|slot| matches!(slot.place, Place::Files(_)))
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
            ..*slot
        };
        Self {
            scalars: self.scalars.clone(),
            slots: self.slots.iter().map(copy).collect(),
        }
    }
}

impl Places {
    /// As [`Results::deliver`]. The caller's memory must be on loan.
    pub fn fill(&self, mut values: Vec<Value>, stores: Stores<'_>) -> Result<Vec<Value>> {
        if values.len() != self.params {
            return Err(unfit());
        }
        for slot in &self.slots {
            let (value, Place::Memory(view)) = (&mut values[slot.position], &slot.place) else {
                continue;
            };
            if !(slot.can_replace && slot.layout.is_none() && value.shape() != view.shape) {
                store(std::mem::take(value), slot.layout.as_ref(), view)?;
            }
        }
        let results = Results {
            values,
            ..Results::default()
        };
        results.deliver(stores)
    }
}

fn store(value: Value, declared: Option<&Layout>, view: &View) -> Result<()> {
    let whole = Layout::whole(value.shape().to_vec()).map_err(Error::argument)?;
    let whole = whole.in_order(value.order());
    let layout = declared.unwrap_or(&whole);
    let (number, bytes) = value.numbers().ok_or_else(unfit)?;
    if bytes.len() != layout.elements() * number.size() {
        // The routine gave a length below the bound.
        let part = layout.cut_to(value.shape()).ok_or_else(unfit)?;
        select(view, number, &part)?.scatter(0, bytes);
        return Ok(());
    }
    let mut place = select(view, number, layout)?;
    match (&value.0, &layout.section) {
        (Repr::Array { buffer, .. }, Some(_)) => {
            let all = View::of_buffer(buffer, number, layout.shape.clone(), layout.order);
            let mut selected = vec![0; place.len()];
            select(&all, number, layout)?.gather(0, &mut selected);
            place.scatter(0, &selected);
        }
        _ => place.scatter(0, bytes),
    }
    Ok(())
}

fn unfit() -> Error {
    Error::argument("a result does not fit its parameter")
}
