//! Data handles: the table behind `grpc_data_t`, and the functions that make and end one.

mod access;
mod types;

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use ninf_runtime::grpc::{Error, ErrorCode, Result, binding};
use ninf_runtime::model::{Layout, MAX_RANK, Number, Order, Param, Type};
use ninf_runtime::{Arg, DataHandle, Site, Traffic, Value};

use crate::arguments::texts;
use crate::errors::{misuse, run};
use crate::lock;
use crate::pointers::{First, Text, required};

/// An unlikely number, so that what is no data handle is noticed.
const DISCERNMENT: u64 = u64::from_be_bytes(*b"grpcdata");

/// By serial. Dropping a record may wait for workers, so that is done outside the lock.
static RECORDS: Mutex<BTreeMap<u64, Record>> = Mutex::new(BTreeMap::new());

struct Record {
    handle: DataHandle<Value>,
    /// What had moved before `grpc_data_write` replaced the handle.
    earlier: Traffic,
    /// The data is a program's memory, which may lie in either order whatever its shape says.
    is_unordered: bool,
}

/// The caller's struct. It only names the handle, so a copy of it works and a stale one is harmless.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Data {
    discernment: u64,
    serial: u64,
}

impl Record {
    fn new(handle: DataHandle<Value>, is_unordered: bool) -> Self {
        let earlier = Traffic::default();
        Self {
            handle,
            earlier,
            is_unordered,
        }
    }
}

fn invalid(why: &str) -> Error {
    Error::new(
        ErrorCode::InvalidDataHandle,
        format!("the data handle {why}"),
    )
}

fn gone() -> Error {
    invalid("has been freed, singly or by `grpc_finalize`")
}

/// # Safety
/// `data` must be NULL or readable. It need not be aligned, since a call may be given any pointer.
unsafe fn serial(data: First<Data>) -> Result<u64> {
    // SAFETY: the caller's.
    match (!data.0.is_null()).then(|| unsafe { data.0.read_unaligned() }) {
        Some(data) if data.discernment == DISCERNMENT => Ok(data.serial),
        Some(_) => Err(invalid("was never initialized, or is no `grpc_data_t`")),
        None => Err(invalid("is NULL")),
    }
}

fn with<T>(serial: u64, act: impl FnOnce(&mut Record) -> T) -> Result<T> {
    lock(&RECORDS).get_mut(&serial).map(act).ok_or_else(gone)
}

fn handle(serial: u64) -> Result<DataHandle<Value>> {
    with(serial, |record| record.handle.alias())
}

fn replace(serial: u64, new: Record) -> Result<()> {
    with(serial, |record| std::mem::replace(record, new)).map(drop)
}

/// # Safety
/// `data` must be NULL or readable.
unsafe fn find(data: First<Data>) -> Result<DataHandle<Value>> {
    // SAFETY: the caller's.
    handle(unsafe { serial(data) }?)
}

/// The handle, as the argument for `param`.
///
/// # Safety
/// `data` must be NULL or readable.
pub unsafe fn pass(data: First<Data>, param: &Param) -> Result<DataHandle<Value>> {
    // SAFETY: the caller's.
    let serial = unsafe { serial(data) }?;
    let (handle, is_unordered) = with(serial, |it| (it.handle.alias(), it.is_unordered))?;
    let is_matrix = || handle.info().shape.is_some_and(|shape| shape.len() > 1);
    if param.order == Order::ColumnMajor && param.mode.is_sent() && is_unordered && is_matrix() {
        return Err(misuse(
            "the data handle has a shape, but nothing says whether its memory holds rows or \
             columns; make it with the rank 1 from memory that is column-major, or from a `.npy` file",
        ));
    }
    if param.mode.is_returned() {
        // A routine in Fortran may write an array in brackets in either order.
        let stays = is_unordered && param.mode.is_sent();
        with(serial, |it| {
            it.is_unordered = stays || param.order == Order::Unstated
        })?;
    }
    Ok(handle)
}

pub fn forget_all() {
    let all = std::mem::take(&mut *lock(&RECORDS));
    drop(all);
}

/// `None` is this machine.
fn site(server: Text) -> Result<Option<Site>> {
    Ok(server.string().map(|it| binding::site(&it)).transpose()?)
}

fn is_raw(path: &Path) -> bool {
    path.extension()
        .is_none_or(|it| !it.eq_ignore_ascii_case("npy"))
}

/// After a failure the struct names no handle.
///
/// # Safety
/// `place` must be NULL or writable.
unsafe fn init(place: First<Data>, make: impl FnOnce() -> Result<Record>) -> c_int {
    /// Never restarts, so that a handle from before a `grpc_finalize` stays invalid.
    static NEXT: AtomicU64 = AtomicU64::new(1);
    run(|| {
        if place.0.is_null() {
            return Err(invalid("is NULL"));
        }
        let made = make().map(|record| {
            let (discernment, serial) = (DISCERNMENT, NEXT.fetch_add(1, Ordering::Relaxed));
            lock(&RECORDS).insert(serial, record);
            Data {
                discernment,
                serial,
            }
        });
        // SAFETY: the caller's.
        unsafe { place.0.write(made.clone().unwrap_or_default()) };
        made.map(drop)
    })
}

/// # Safety
/// `shape` must be NULL or have `rank` sizes.
unsafe fn layout(rank: c_int, shape: First<usize>) -> Result<Layout> {
    let shape = match rank as usize {
        1..=MAX_RANK if shape.0.is_null() => return Err(misuse("the shape is NULL")),
        // SAFETY: the caller's.
        rank @ ..=MAX_RANK => unsafe { shape.slice(rank) }.to_vec(),
        _ => {
            return Err(misuse(format!(
                "a rank is from 0 to {MAX_RANK}, not {rank}"
            )));
        }
    };
    Layout::whole(shape).map_err(|error| misuse(format!("the array: {error}")))
}

/// # Safety
/// `array` must be NULL or have these elements.
unsafe fn of_array(array: *mut c_void, ty: c_int, layout: Layout) -> Result<DataHandle<Value>> {
    let count = layout.elements();
    // SAFETY: the caller's.
    let bytes = || unsafe { First(array.cast::<u8>()).slice(count) };
    let arg = match types::named(ty)? {
        _ if array.is_null() && layout.shape.is_empty() => return types::empty(ty),
        _ if array.is_null() && count > 0 => {
            return Err(misuse(
                "the array is NULL; for an empty handle, give the rank 0 too",
            ));
        }
        Some(Type::Number(Number::Bool)) if bytes().iter().any(|&it| it > 1) => {
            return Err(misuse("a bool must be one byte, with 0 or 1"));
        }
        // SAFETY: the caller's, and the argument is used up here.
        Some(Type::Number(number)) => unsafe {
            Arg::from_strided(number, array.cast(), layout.shape, None, false)
        },
        Some(Type::String) => {
            // SAFETY: the caller's.
            texts(&Type::String, unsafe { First(array.cast()).slice(count) }).into()
        }
        _ => {
            return Err(misuse(
                "an array needs the type of its elements; for a file, use `grpc_data_init_file`",
            ));
        }
    };
    Ok(DataHandle::from_arg(arg)?)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_init(
    place: First<Data>,
    array: *mut c_void,
    ty: c_int,
    rank: c_int,
    shape: First<usize>,
    mode: c_int,
) -> c_int {
    // SAFETY: the program has room for a handle, `rank` sizes, and an array of that shape and type.
    unsafe {
        init(place, || {
            let mode = types::mode(mode)?;
            let handle = of_array(array, ty, layout(rank, shape)?)?;
            Ok(Record::new(handle.with_mode(mode), true))
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_init_file(
    place: First<Data>,
    server: Text,
    path: Text,
    ty: c_int,
    rank: c_int,
    shape: First<usize>,
    mode: c_int,
) -> c_int {
    let make = || {
        let (path, mode) = (required(path.path(), "the path")?, types::mode(mode)?);
        // SAFETY: the program has `rank` sizes there.
        let shape = unsafe { layout(rank, shape) }?.shape;
        let handle = match (types::named(ty)?, site(server)?) {
            (Some(Type::String), _) => {
                return Err(misuse("a file cannot hold strings; use GRPC_DATA_FILE"));
            }
            (Some(Type::File), _) if rank > 0 => {
                return Err(misuse("GRPC_DATA_FILE has no shape; give the rank 0"));
            }
            (Some(ty), site) => DataHandle::from_file_as(site.as_ref(), path, &ty)?,
            (None, Some(site)) => {
                let handle = DataHandle::on_site(&site, path);
                handle.wait().map(|()| handle)?
            }
            (None, None) => DataHandle::from_file(path)?,
        };
        let handle = match rank {
            0 => handle,
            _ => handle.with_shape(&shape)?,
        };
        Ok(Record::new(handle.with_mode(mode), is_raw(path)))
    };
    // SAFETY: the program has room for a handle.
    unsafe { init(place, make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_load(place: First<Data>, reference: Text, mode: c_int) -> c_int {
    let make = || {
        let (path, mode) = (required(reference.path(), "the path")?, types::mode(mode)?);
        let handle = DataHandle::<Value>::load_with(path, binding::site)?.with_mode(mode);
        let is_raw = handle.info().file.is_some_and(|(_, path)| is_raw(&path));
        Ok(Record::new(handle, is_raw))
    };
    // SAFETY: the program has room for a handle.
    unsafe { init(place, make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_copy(to: First<Data>, from: First<Data>) -> c_int {
    let make = || {
        // SAFETY: the program has a struct there.
        let serial = unsafe { serial(from) }?;
        Ok(Record::new(
            handle(serial)?.clone(),
            with(serial, |it| it.is_unordered)?,
        ))
    };
    // SAFETY: the program has room for a handle.
    unsafe { init(to, make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_unbind(data: First<Data>) -> c_int {
    run(|| {
        // SAFETY: the program has a struct there.
        let serial = unsafe { serial(data) }?;
        let mode = handle(serial)?.info().mode;
        replace(
            serial,
            Record::new(DataHandle::empty().with_mode(mode), false),
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_free(data: First<Data>) -> c_int {
    run(|| {
        // SAFETY: the program has a struct there.
        let serial = unsafe { serial(data) }?;
        let record = lock(&RECORDS).remove(&serial);
        record.map(drop).ok_or_else(gone)
    })
}
