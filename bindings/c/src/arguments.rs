//! A C caller's arguments, read by the routine's signature.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use ninf_runtime::dynamic::Arguments;
use ninf_runtime::grpc::{Error, Result};
use ninf_runtime::model::{Layout, Method, Mode, Number, Order, Param, Shape, Type};
use ninf_runtime::{Arg, Routine, Value};

use crate::callbacks::Functions;
use crate::data;
use crate::errors::misuse;
use crate::pointers::{First, Text};

unsafe extern "C" {
    fn ninf_c_next(list: *mut c_void, kind: c_int, out: *mut c_void);
}

/// Where the arguments are. Whoever makes one vouches that they fit the routine.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A `va_list`, with numeric IN scalars by value unless `by_pointer`. `kinds` has a letter for
    /// each argument, which is `d` for a data handle.
    Variadic {
        list: *mut c_void,
        by_pointer: bool,
        kinds: Option<&'a [u8]>,
    },
    /// A pointer to each scalar, even a string. Those that were not pushed are NULL.
    Stack(&'a [*mut c_void]),
    /// Fortran's references: a string is its characters, and a callback its address.
    References(&'a [*mut c_void]),
    /// One for each parameter: as in a `va_list`, with numeric IN scalars by pointer.
    Pointers(&'a [*mut c_void]),
}

/// One argument, before sizes are known.
#[derive(Clone, Copy)]
enum Raw {
    Number(Number, u128),
    Pointer(*mut c_void),
    Data(*mut c_void),
}

/// What runs a call's callbacks.
pub trait Callbacks:
    FnMut(usize, &mut [Value]) -> ninf_runtime::Result<()> + Send + 'static
{
}
impl<F: FnMut(usize, &mut [Value]) -> ninf_runtime::Result<()> + Send + 'static> Callbacks for F {}

/// # Safety
/// `source` must fit the routine, and what it points to must last as the transfer mode requires.
pub unsafe fn pack(
    routine: &Routine,
    source: Source<'_>,
) -> Result<(Vec<Arg<'static, 'static>>, impl Callbacks + use<>)> {
    let method = routine.method();
    let count = method.params.len();
    match source {
        Source::Stack(given) if given.len() < count => Err(given.len()),
        Source::References(given) if given.len() != count => Err(given.len()),
        Source::Variadic {
            kinds: Some(given), ..
        } if given.len() != count => Err(given.len()),
        _ => Ok(()),
    }
    .map_err(|given| {
        misuse(format!(
            "{routine}: it takes {count} arguments, not {given}; WORK ones count too"
        ))
    })?;
    let blame = |param: &Param, error: Error| {
        let param = param.to_idl(&method.params);
        Error::new(
            error.code(),
            format!("{routine}: parameter `{param}`: {error}"),
        )
    };

    // Sizes may name later parameters, so the numbers are read before any array is.
    let (mut arguments, mut pointers) = (Arguments::new(routine), Vec::with_capacity(count));
    for (at, param) in method.params.iter().enumerate() {
        let mut take = || {
            // SAFETY: the caller's.
            let raw = unsafe { read(source, at, param) }.map_err(misuse)?;
            match (raw, &param.ty) {
                (Raw::Pointer(pointer), _) => pointers.push((at, pointer)),
                (Raw::Number(number, bits), _) => {
                    let bytes = &bits.to_le_bytes()[..number.size()];
                    arguments.put(at, Value::from_bytes(number, bytes)?);
                }
                (_, Type::Callback(_)) => return Err(misuse("a data handle cannot be a callback")),
                (Raw::Data(data), _) => {
                    // SAFETY: the caller's.
                    arguments.put_data(at, unsafe { data::pass(First(data.cast()), param) }?)?;
                }
            }
            Ok(())
        };
        take().map_err(|error| blame(param, error))?;
    }
    let (scalars, mut functions) = (arguments.scalars(), Functions::default());
    for (at, pointer) in pointers {
        let param = &method.params[at];
        let arg = match param.ty {
            Type::Callback(_) => functions.add(routine, at, pointer).map(|()| Arg::none()),
            // SAFETY: the caller's.
            _ => unsafe { lend(method, param, &scalars, pointer) },
        };
        arguments.put(at, arg.map_err(|why| blame(param, misuse(why)))?);
    }
    let callbacks = move |position, values: &mut [Value]| functions.run(position, values);
    Ok((arguments.finish()?, callbacks))
}

unsafe fn read(source: Source<'_>, at: usize, param: &Param) -> Result<Raw, String> {
    let is_scalar = param.shape == Shape::Scalar;
    let is_data =
        matches!(source, Source::Variadic { kinds: Some(kinds), .. } if kinds[at] == b'd');
    let number = match param.ty {
        Type::Number(number) if is_scalar && param.mode == Mode::In && !is_data => Some(number),
        _ => None,
    };
    let (pointer, is_indirect) = match (source, number) {
        (
            Source::Variadic {
                list, by_pointer, ..
            },
            Some(number),
        ) if !by_pointer => {
            // The order of `enum kind` in variadic.c.
            let kind = match number {
                Number::I128 | Number::U128 => return Err(unsupported()),
                Number::I64 | Number::U64 => 2,
                Number::F32 => 3,
                Number::F64 => 4,
                Number::C32 => 5,
                Number::C64 => 6,
                _ => 1,
            };
            let mut bits = 0u128;
            // SAFETY: the next argument has this type, and `bits` has room for any.
            unsafe { ninf_c_next(list, kind, (&raw mut bits).cast()) };
            return Ok(Raw::Number(
                number,
                match number {
                    Number::Bool => (bits != 0).into(),
                    _ => bits,
                },
            ));
        }
        (Source::Variadic { list, .. }, _) => {
            let mut pointer: *mut c_void = null_mut();
            // SAFETY: the next argument is a pointer.
            unsafe { ninf_c_next(list, 0, (&raw mut pointer).cast()) };
            (pointer, false)
        }
        (Source::Stack(all), _) => (all[at], is_scalar && is_one_text(param)),
        (Source::Pointers(all), _) => (all[at], false),
        (Source::References(all), _) => (all[at], matches!(param.ty, Type::Callback(_))),
    };
    if pointer.is_null() && (number.is_some() || is_indirect) {
        return Err("expected a pointer to the value, but got NULL".to_owned());
    }
    Ok(match number {
        Some(number) => {
            let mut bytes = [0; 16];
            // SAFETY: it points to one such number.
            unsafe { bytes.as_mut_ptr().copy_from(pointer.cast(), number.size()) };
            Raw::Number(number, u128::from_le_bytes(bytes))
        }
        // SAFETY: it points to a pointer.
        None if is_indirect => Raw::Pointer(unsafe { *pointer.cast() }),
        None if is_data => Raw::Data(pointer),
        None => Raw::Pointer(pointer),
    })
}

/// Whether a scalar of this kind is passed as a `char *`.
fn is_one_text(param: &Param) -> bool {
    param.ty == Type::File || (param.ty == Type::String && param.mode == Mode::In)
}

/// An argument that is passed as a pointer.
unsafe fn lend(
    method: &Method,
    param: &Param,
    scalars: &[Option<i64>],
    first: *mut c_void,
) -> Result<Arg<'static, 'static>, String> {
    let count = match &param.shape {
        _ if param.mode == Mode::Work => return Ok(Arg::none()),
        Shape::Scalar if is_one_text(param) => {
            // SAFETY: the caller's.
            return Ok(texts(&param.ty, &[unsafe { Text::new(first) }]).into());
        }
        Shape::Scalar => 1,
        Shape::Array(dims) => Layout::of(dims, false, &method.params, scalars)
            .map_err(|error| error.to_string())?
            .elements(),
        Shape::Dynamic(Some(rank)) if param.order == Order::ColumnMajor => {
            return Err(unbounded(param, *rank));
        }
        _ => return Err(unsupported()),
    };
    let is_missing = first.is_null() && count > 0;
    let slots = First(first.cast::<Text>());
    match (&param.ty, param.mode) {
        // Ninf-G accepts this, for an array that the routine does not read.
        (Type::Number(number), Mode::In) if is_missing => {
            Value::zeroed(*number, vec![count], Order::RowMajor)
                .map(Arg::from)
                .map_err(|error| error.to_string())
        }
        (Type::String | Type::File, Mode::In) if is_missing => {
            let mut nulls = Vec::new();
            (nulls.try_reserve_exact(count)).map_err(|error| error.to_string())?;
            nulls.resize(count, Text::NULL);
            Ok(texts(&param.ty, &nulls).into())
        }
        _ if is_missing => Err(format!("expected {count} elements, but got NULL")),
        (Type::Number(number), mode) => {
            // SAFETY: the caller's.
            Ok(unsafe { Arg::from_raw(*number, first.cast(), count, mode.is_returned()) })
        }
        (Type::String, Mode::Out) => Ok(returned_to(slots, count, Value::default())),
        (Type::String | Type::File, mode) => {
            // SAFETY: the caller's.
            let value = texts(&param.ty, unsafe { slots.slice(count) });
            Ok(match param.ty == Type::String && mode.is_returned() {
                true => returned_to(slots, count, value),
                false => value.into(),
            })
        }
        _ => Err(unsupported()),
    }
}

/// Copies strings, or file names.
pub fn texts(ty: &Type, slots: &[Text]) -> Value {
    if *ty == Type::File {
        let paths = slots.iter().map(|slot| slot.path().map(Path::to_owned));
        return paths.collect::<Vec<Option<PathBuf>>>().into();
    }
    let bytes = slots.iter().map(|slot| slot.bytes().map(<[u8]>::to_vec));
    Value::from_byte_strings(bytes.collect())
}

/// Strings that come back as `malloc` blocks, which the caller frees.
fn returned_to(slots: First<Text>, count: usize, value: Value) -> Arg<'static, 'static> {
    let address = slots.0.expose_provenance();
    Arg::stored(value, move |value| {
        let first = std::ptr::with_exposed_provenance_mut::<Text>(address);
        let texts = value.as_byte_strings().unwrap_or_default();
        for (at, text) in texts.iter().take(count).enumerate() {
            // SAFETY: the caller keeps `count` slots there until the call has been waited for.
            unsafe { first.add(at).write(Text::allocate(text.as_deref())) };
        }
        Ok(())
    })
}

fn unbounded(param: &Param, rank: usize) -> String {
    let each = |at| match rank {
        1 => "count <= bound".to_owned(),
        _ => format!("count{at} <= bound{at}"),
    };
    let (sizes, Param { name, ty, .. }) = (Vec::from_iter((1..=rank).map(each)).join(", "), param);
    format!(
        "the routine decides its size, so a caller in C or Fortran cannot make room for it; \
         declare `OUT {ty} {name}({sizes})`, with an OUT integer for each count"
    )
}

pub fn unsupported() -> String {
    "C cannot pass this Rust type; give an array a declared shape, and use numbers and strings"
        .to_owned()
}
