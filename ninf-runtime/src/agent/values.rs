//! Passing on the values that a routine was given, and taking its results back.

use std::sync::Arc;

use ninf_model::{Mode, Number, Order, Param, Type};

use crate::data::{Buffer, Repr};
use crate::marshal::{Signature, caller};
use crate::pool::Packed;
use crate::wire::{Label, MAX_MESSAGE};
use crate::{Arg, Result, Routine, Value};

pub(super) fn pack(
    routine: &Routine,
    label: Option<Label>,
    values: &[Value],
) -> Result<(Packed, Vec<Arc<Buffer>>)> {
    let (method, tag) = (routine.method(), routine.fingerprint());
    let mut request = caller::request(
        Signature::of(method),
        tag,
        arguments(&method.params, values)?,
        MAX_MESSAGE,
    )?;
    request.make_owned()?;
    let (mut call, large) = Packed::new(&request.message, &request.plan)?;
    call.label = label;
    Ok((call, large))
}

/// The arguments that pass on the values which a routine was given. Those may be stored data, so
/// they are copied.
pub(super) fn arguments(params: &[Param], values: &[Value]) -> Result<Vec<Arg<'static, 'static>>> {
    let copy = |number: Number, buffer: &Buffer| {
        let mut copy = Buffer::zeroed(number, buffer.bytes().len() / number.size())?;
        copy.bytes_mut().copy_from_slice(buffer.bytes());
        Result::<_>::Ok(copy)
    };
    let argument = |(param, value): (&Param, &Value)| {
        let is_passed = param.mode.is_sent() || (param.mode, &param.ty) == (Mode::Out, &Type::File);
        Ok(Value(match &value.0 {
            _ if !is_passed => Repr::Empty,
            Repr::Empty => Repr::Empty,
            Repr::Scalar(scalar) => Repr::Scalar(*scalar),
            Repr::Array {
                number,
                shape,
                order,
                buffer,
            } => Value::array(*number, shape.clone(), *order, copy(*number, buffer)?).0,
            Repr::Strings(texts) => Repr::Strings(texts.clone()),
            Repr::Files(paths) => Repr::Files(paths.clone()),
            Repr::Encoded(buffer) => Repr::Encoded(copy(Number::U8, buffer)?),
        })
        .into())
    };
    params.iter().zip(values).map(argument).collect()
}

/// Makes a call's results the values of the routine that passed it on.
pub(super) fn put_back(params: &[Param], values: &mut [Value], results: Vec<Value>) {
    for ((param, value), result) in params.iter().zip(values).zip(results) {
        if param.has_length() && !result.is_none() {
            widen(&result, value);
        } else if param.mode.is_returned() && param.ty != Type::File {
            *value = result;
        }
    }
}

/// Copies a result that has been cut to its lengths into the corner of the array of its bounds.
fn widen(part: &Value, whole: &mut Value) {
    let Some((number, bytes)) = part.numbers().filter(|it| !it.1.is_empty()) else {
        return;
    };
    // The sizes go from the axis that is contiguous in memory to the slowest.
    let mut sizes = Vec::from_iter(
        part.shape()
            .iter()
            .copied()
            .zip(whole.shape().iter().copied()),
    );
    if whole.order() != Order::ColumnMajor {
        sizes.reverse();
    }
    let run = sizes.first().map_or(1, |it| it.0) * number.size();
    for (mut index, piece) in bytes.chunks(run).enumerate() {
        let (mut offset, mut stride) = (0, sizes.first().map_or(1, |it| it.1));
        for &(length, bound) in sizes.iter().skip(1) {
            (offset, stride, index) = (
                offset + index % length * stride,
                stride * bound,
                index / length,
            );
        }
        whole.bytes_mut()[offset * number.size()..][..run].copy_from_slice(piece);
    }
}
