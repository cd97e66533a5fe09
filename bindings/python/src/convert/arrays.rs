//! Numbers, and NumPy arrays that are lent to a call or made from its results.
#![allow(unsafe_code)]

use ninf_runtime::dynamic::AnyNumber;
use ninf_runtime::model::{Number, Order};
use ninf_runtime::{Arg, Complex32, Complex64, DataHandle, Value};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, NPY_ORDER};
use numpy::{
    IntoPyArray, PyArrayDescr, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};

use crate::data::Data;
use crate::{errors, interpreter};

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// Evaluates `$body` with `$T` as the element type, for those that NumPy has.
macro_rules! typed {
    ($number:expr, $T:ident => $body:expr) => {
        typed!($number, $T => $body; Bool bool, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32,
            I64 i64, U64 u64, F32 f32, F64 f64, C32 Complex32, C64 Complex64)
    };
    ($number:expr, $T:ident => $body:expr; $($case:ident $rust:ty),*) => {
        match $number {
            $(Number::$case => {
                type $T = $rust;
                $body
            })*
            other => Err(errors::argument(format_args!("NumPy has no arrays of {other}"))),
        }
    };
}

pub fn dtype(py: Python<'_>, number: Number) -> PyResult<Bound<'_, PyArrayDescr>> {
    typed!(number, T => Ok(numpy::dtype::<T>(py)))
}

/// The opposite of [`dtype`].
pub fn element(wanted: &Bound<'_, PyArrayDescr>) -> PyResult<Number> {
    use Number::*;
    let is_it = |&it: &Number| dtype(wanted.py(), it).is_ok_and(|it| it.is_equiv_to(wanted));
    let all = [
        Bool, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, C32, C64,
    ];
    all.into_iter().find(is_it).ok_or_else(|| {
        errors::argument(format_args!(
            "a data handle cannot hold {wanted}; use booleans, integers, or single or double \
             precision, in this machine's byte order"
        ))
    })
}

/// Whether its strides are whole elements, which those of a packed record's field are not.
fn has_whole_strides(array: &Array<'_>, number: Number) -> bool {
    (array.strides().iter()).all(|stride| stride % number.size() as isize == 0)
}

/// `object` itself if it can be sent as it is, and else a copy in which nothing was lost.
pub fn readable<'py>(
    number: Number,
    rank: Option<usize>,
    object: &Bound<'py, PyAny>,
) -> PyResult<Array<'py>> {
    let wanted = dtype(object.py(), number)?;
    let array = match object.cast_exact::<PyUntypedArray>() {
        Ok(array) if array.dtype().is_equiv_to(&wanted) && has_whole_strides(array, number) => {
            array.clone()
        }
        _ => {
            let coerce = ("ninf._coerce", "array");
            let given = interpreter::call_own(object.py(), coerce, (object, &wanted))?;
            match given.cast_into::<PyUntypedArray>()? {
                given if given.dtype().is_equiv_to(&wanted) => given,
                given => adopt(object.py(), number, convert(number, &given)?)?.cast_into()?,
            }
        }
    };
    check_rank(&array, rank).map(|()| array)
}

/// Converts what `ninf._coerce.array` has left to the runtime: integers, and Python's own numbers.
fn convert(number: Number, given: &Array<'_>) -> PyResult<Value> {
    if b"biu".contains(&given.dtype().kind()) {
        let integers = copy(element(&given.dtype())?, given)?;
        return integers.convert(number).map_err(errors::raise);
    }
    let items = given.call_method0("ravel")?.call_method0("tolist")?;
    let numbers = items.try_iter()?.map(|item| literal(&item?));
    let numbers = numbers.collect::<PyResult<Vec<_>>>()?.into_iter().map(Ok);
    Value::from_numbers(number, given.shape().to_vec(), numbers).map_err(errors::raise)
}

/// A Python `int`, `float` or `complex`. As in NumPy, the last two take any precision.
fn literal(item: &Bound<'_, PyAny>) -> PyResult<AnyNumber> {
    if !item.is_instance_of::<PyInt>() {
        return item.extract().map(AnyNumber::Literal);
    }
    let huge = || {
        let real: f64 = item.extract()?;
        let lossy = || errors::argument(format_args!("{item} does not fit any type without loss"));
        (item.eq(real)?.then(|| AnyNumber::Exact(real.into()))).ok_or_else(lossy)
    };
    (item
        .extract::<i64>()
        .map(|it| AnyNumber::Integer(it.into())))
    .or_else(|_| item.extract().map(AnyNumber::Integer))
    .or_else(|_| item.extract().map(AnyNumber::Unsigned))
    .or_else(|_| huge())
}

/// `object` itself, since a copy would hide the routine's changes.
pub fn writable<'py>(
    number: Number,
    rank: Option<usize>,
    object: &Bound<'py, PyAny>,
) -> PyResult<Array<'py>> {
    let wanted = dtype(object.py(), number)?;
    let expected = || format!("a NumPy array of {wanted} for the routine to write to");
    let array =
        (object.cast::<PyUntypedArray>()).map_err(|_| errors::mismatch(&expected(), object))?;
    // SAFETY: the pointer is that of a live array.
    let flags = unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags };
    let flaw = match array.dtype() {
        actual if !actual.is_equiv_to(&wanted) => {
            format!("one of {actual}; convert it with `astype` first")
        }
        _ if flags & NPY_ARRAY_WRITEABLE == 0 => "one that is read-only; pass a copy".to_owned(),
        _ if !has_whole_strides(array, number) => {
            "a field of packed records; pass a copy".to_owned()
        }
        _ => return check_rank(array, rank).map(|()| array.clone()),
    };
    Err(errors::argument(format_args!(
        "expected {}, but got {flaw}",
        expected()
    )))
}

fn check_rank(array: &Array<'_>, rank: Option<usize>) -> PyResult<()> {
    let expected = match rank {
        Some(0) if array.len() != 1 => "one number".to_owned(),
        Some(rank @ 1..) if rank != array.ndim() => format!("a {rank}-D array"),
        _ => return Ok(()),
    };
    let shape = array.getattr("shape")?;
    let why = format_args!("expected {expected}, but got the shape {shape}");
    Err(errors::argument(why))
}

/// An argument that refers to the memory of an array from [`readable`] or [`writable`].
///
/// # Safety
///
/// The array must be kept alive for as long as the call may use the argument.
pub unsafe fn lend(number: Number, array: &Array<'_>, is_written: bool) -> Arg<'static, 'static> {
    let in_elements = |stride: &isize| stride / number.size() as isize;
    let strides =
        (!array.is_c_contiguous()).then(|| array.strides().iter().map(in_elements).collect());
    // SAFETY: the shape and the strides are the array's own, and NumPy does not move the memory of
    // an array that is referred to. Another thread that writes to it meanwhile garbles the numbers,
    // as it would for any NumPy operation that releases the GIL.
    unsafe {
        let first = (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast();
        Arg::from_strided(number, first, array.shape().to_vec(), strides, is_written)
    }
}

pub fn copy(number: Number, array: &Array<'_>) -> PyResult<Value> {
    // SAFETY: the argument is used up here.
    (unsafe { lend(number, array, false) }.into_value()).map_err(errors::raise)
}

/// A data handle to a copy, which is made without the GIL.
pub fn hold(number: Number, array: &Array<'_>) -> PyResult<Data> {
    // SAFETY: the argument is used up here.
    let arg = unsafe { lend(number, array, false) };
    Data::make(array.py(), || DataHandle::from_arg(arg))
}

pub fn scalar(number: Number, object: &Bound<'_, PyAny>) -> PyResult<Value> {
    // The commonest cases need no NumPy.
    let quick: Value = if let (Number::F64, Ok(real)) = (number, object.cast::<PyFloat>()) {
        real.value().into()
    } else if let Some(Ok(integer)) = object.cast::<PyInt>().ok().map(|it| it.extract::<i64>()) {
        integer.into()
    } else if number == Number::I128 {
        object.extract::<i128>()?.into()
    } else if number == Number::U128 {
        object.extract::<u128>()?.into()
    } else {
        return copy(number, &readable(number, Some(0), object)?);
    };
    quick.convert(number).map_err(errors::raise)
}

pub fn number(py: Python<'_>, number: Number, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match number {
        Number::I128 => value
            .get::<i128>()
            .map_err(errors::raise)?
            .into_bound_py_any(py),
        Number::U128 => value
            .get::<u128>()
            .map_err(errors::raise)?
            .into_bound_py_any(py),
        _ => typed!(number, T => value.get::<T>().map_err(errors::raise)?.into_bound_py_any(py)),
    }
}

/// An array that owns the value's memory.
pub fn adopt(py: Python<'_>, number: Number, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let (shape, order) = match value.order() {
        Order::ColumnMajor => (value.shape().to_vec(), NPY_ORDER::NPY_FORTRANORDER),
        _ => (value.shape().to_vec(), NPY_ORDER::NPY_CORDER),
    };
    typed!(number, T => {
        let flat = value.into_flat().get::<Vec<T>>().map_err(errors::raise)?.into_pyarray(py);
        Ok(match shape.len() {
            1 => flat.into_any(),
            _ => flat.reshape_with_order(shape, order)?.into_any(),
        })
    })
}
