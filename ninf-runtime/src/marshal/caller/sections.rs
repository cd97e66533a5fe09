//! Keeps the elements outside a section, for an INOUT array that comes back as a new value.

use std::sync::Arc;

use ninf_model::{Layout, Order};

use crate::data::{Data, LoanToken};
use crate::{Result, Value};

/// The bytes of an array that its argument owns, as the routine's memory has them.
pub(super) fn whole(
    data: &mut Data,
    order: Order,
    loan: &LoanToken<'_, '_>,
) -> Result<Option<Arc<[u8]>>> {
    let value = match std::mem::replace(data, Data::Value(Value::default())) {
        Data::Value(value) => value,
        Data::View(view, owner) => view.into_value(owner, loan)?,
        other => {
            *data = other;
            return Ok(None);
        }
    };
    let value = value.into_order(order)?;
    let bytes = value.numbers().map(|it| it.1.into());
    *data = Data::Value(value);
    Ok(bytes)
}

/// Gives `result` the elements of `whole` that are outside the layout's section.
pub(super) fn restore(result: &mut Value, whole: &[u8], layout: &Layout) {
    let (Some(spans), bytes) = (&layout.section, result.bytes_mut()) else {
        return;
    };
    if bytes.len() != whole.len() || whole.is_empty() {
        return;
    }
    // The axes go from the one that is contiguous in memory to the slowest.
    let mut axes = Vec::from_iter(layout.shape.iter().zip(spans));
    if layout.order != Order::ColumnMajor {
        axes.reverse();
    }
    let size = whole.len() / layout.elements();
    for (mut at, (new, old)) in bytes.chunks_mut(size).zip(whole.chunks(size)).enumerate() {
        let is_inside = axes.iter().all(|&(&length, span)| {
            let index = at % length;
            at /= length;
            let steps = index
                .checked_sub(span.start)
                .filter(|it| it.is_multiple_of(span.step));
            steps.is_some_and(|it| it / span.step < span.count)
        });
        if !is_inside {
            new.copy_from_slice(old);
        }
    }
}
