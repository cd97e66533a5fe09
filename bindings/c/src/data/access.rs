//! Waiting for a data handle, reading and writing its data, and asking about it.

use std::ffi::{c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use ninf_runtime::grpc::{Error, ErrorCode, Result};
use ninf_runtime::model::{MAX_RANK, Type};
use ninf_runtime::{DataInfo, Traffic, Value};

use super::{Data, Record, find, handle, replace, serial, site, types, with};
use crate::errors::{misuse, run};
use crate::pointers::{First, Text, required};

/// `grpc_data_info_t`.
#[repr(C)]
struct Info {
    status: c_int,
    ty: c_int,
    mode: c_int,
    rank: c_int,
    shape: [usize; MAX_RANK],
    count: usize,
    copies: usize,
    traffic: [u64; 4],
    server: [u8; 256],
    path: [u8; 4096],
}

/// The numbers, or a file's bytes.
fn count(info: &DataInfo) -> Option<usize> {
    match info.ty.as_ref()? {
        Type::Number(_) => Some(info.shape.as_ref()?.iter().product()),
        Type::File => Some(info.bytes? as usize),
        _ => None,
    }
}

fn traffic(serial: u64, info: &DataInfo) -> Result<Traffic> {
    let mut sum = with(serial, |record| record.earlier)?;
    sum.sent += info.traffic.sent;
    sum.fetched += info.traffic.fetched;
    sum.copied += info.traffic.copied;
    sum.shared += info.traffic.shared;
    Ok(sum)
}

/// Cut short if need be.
fn terminated<const N: usize>(text: &[u8]) -> [u8; N] {
    std::array::from_fn(|at| text.get(at).filter(|_| at + 1 < N).map_or(0, |&it| it))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_getinfo(data: First<Data>, out: First<Info>) -> c_int {
    run(|| {
        // SAFETY: the program has a struct there.
        let serial = unsafe { serial(data) }?;
        let info = handle(serial)?.info();
        required(
            (!out.0.is_null()).then_some(()),
            "the place for the information",
        )?;
        let (moved, shape) = (traffic(serial, &info)?, info.shape.as_deref());
        let (server, path) = info.file.clone().unwrap_or_default();
        let made = Info {
            status: match info.outcome.clone() {
                Some(outcome) => outcome.map_or_else(|it| Error::cause(it).code().into(), |()| 0),
                None => ErrorCode::NotCompleted.into(),
            },
            ty: types::code(info.ty.as_ref()),
            mode: types::mode_code(info.mode),
            rank: shape.map_or(-1, |it| it.len() as c_int),
            shape: std::array::from_fn(|at| shape.and_then(|it| it.get(at)).map_or(0, |&it| it)),
            count: count(&info).unwrap_or(0),
            copies: info.copies.len(),
            traffic: [moved.sent, moved.fetched, moved.copied, moved.shared],
            server: terminated(server.as_bytes()),
            path: terminated(path.as_os_str().as_bytes()),
        };
        // SAFETY: the program has room for it, which need not be initialised.
        unsafe { out.0.write(made) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_wait(data: First<Data>) -> c_int {
    run(|| {
        // SAFETY: the program has a struct there.
        let handle = unsafe { find(data) }?;
        handle.wait_for_info().map(drop).map_err(Error::cause)
    })
}

fn check_count(actual: usize, wanted: usize) -> Result<()> {
    let why = || format!("the data has {actual} elements, not {wanted}; `grpc_data_getinfo` tells");
    (actual == wanted)
        .then_some(())
        .ok_or_else(|| misuse(why()))
}

/// As far as the data is known.
fn check(info: &DataInfo, ty: c_int, wanted: usize) -> Result<()> {
    let (name, actual) = (types::name(ty)?, types::code(info.ty.as_ref()));
    let why = match &info.ty {
        Some(_) if actual == 0 => "the data has a type that C cannot read".to_owned(),
        Some(_) if actual != ty => format!("the data is {}, not {name}", types::name(actual)?),
        _ => return count(info).map_or(Ok(()), |actual| check_count(actual, wanted)),
    };
    Err(misuse(why))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_read(
    data: First<Data>,
    array: *mut c_void,
    ty: c_int,
    count: usize,
) -> c_int {
    run(|| {
        // A clone, since another thread may give the handle a new value meanwhile.
        // SAFETY: the program has a struct there.
        let handle = unsafe { find(data) }?.clone();
        required((!array.is_null() || count == 0).then_some(()), "the array")?;
        // Also beforehand, so that a mistake is usually found without a wait or a transfer.
        check(&handle.info(), ty, count)?;
        let value: Value = handle.fetch().map_err(Error::cause)?;
        check(&handle.info(), ty, count)?;
        let size = match types::named(ty)? {
            Some(Type::String) => {
                let texts = value.as_byte_strings()?;
                check_count(texts.len(), count)?;
                for (at, text) in texts.iter().enumerate() {
                    // SAFETY: the program has room for `count` strings.
                    unsafe {
                        array
                            .cast::<Text>()
                            .add(at)
                            .write(Text::allocate(text.as_deref()))
                    };
                }
                return Ok(());
            }
            Some(Type::Number(number)) => number.size(),
            _ => 1,
        };
        let bytes = value.as_bytes();
        // Data that has been made again meanwhile need not have the size that was checked.
        check_count(bytes.len() / size, count)?;
        if count > 0 {
            // SAFETY: the program has room for `count` elements of this type.
            unsafe { array.cast::<u8>().copy_from(bytes.as_ptr(), count * size) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_write(data: First<Data>, server: Text, path: Text) -> c_int {
    run(|| {
        // SAFETY: the program has a struct there.
        let serial = unsafe { serial(data) }?;
        let (old, path) = (handle(serial)?, required(path.path(), "the path")?);
        let Some(site) = site(server)? else {
            return old.fetch_to(path).map_err(Error::cause);
        };
        let stored = old.store(&site, path).map_err(Error::cause)?;
        let info = old.info();
        let (handle, earlier) = (stored.with_mode(info.mode), traffic(serial, &info)?);
        let is_unordered = with(serial, |it| it.is_unordered)?;
        replace(
            serial,
            Record {
                handle,
                earlier,
                is_unordered,
            },
        )
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_data_save(data: First<Data>, reference: Text) -> c_int {
    run(|| {
        // SAFETY: the program has a struct there.
        let handle = unsafe { find(data) }?;
        let path = required(reference.path(), "the path")?;
        let why = "only a file on a server can be saved; make one with `grpc_data_write`";
        handle.info().file.ok_or_else(|| misuse(why))?;
        handle.save(path).map_err(Error::cause)
    })
}
