//! Detached calls, which a program knows by a string.

use std::ffi::{c_char, c_int, c_void};

use ninf_runtime::grpc::binding::{HandleKind, Request};
use ninf_runtime::grpc::{self, Error, ErrorCode, Result};

use crate::arguments::{Source, pack};
use crate::errors::{misuse, run};
use crate::handles::{self, Handle};
use crate::life_cycle;
use crate::pointers::{Text, required};

/// `GRPC_RUN_ID_SIZE`, which holds the longest user and host names.
const ID_SIZE: usize = 384;

fn source(list: *mut c_void) -> Source<'static> {
    let (by_pointer, kinds) = (life_cycle::scalars_by_pointer(), None);
    Source::Variadic {
        list,
        by_pointer,
        kinds,
    }
}

fn read(id: &Text) -> Result<&str> {
    str::from_utf8(required(id.bytes(), "the run's id")?)
        .map_err(|_| misuse("the run's id is not text"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ninf_c_detach(
    handle: Option<&Handle>,
    id: Option<&mut std::mem::MaybeUninit<[c_char; ID_SIZE]>>,
    is_repeatable: c_int,
    list: *mut c_void,
) -> c_int {
    run(|| {
        let place = required(id, "the place for the run's id")?.write([0; ID_SIZE]);
        let mut request = Request::new(handles::key(HandleKind::Function, handle)?);
        request.is_repeatable = is_repeatable != 0;
        // SAFETY: the program passed one argument of the right type per parameter.
        let id = request.detach(|routine| unsafe { pack(routine, source(list)) })?;
        (place[..ID_SIZE - 1].iter_mut().zip(id.bytes()))
            .for_each(|(to, byte)| *to = byte as c_char);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ninf_c_collect(id: Text, list: *mut c_void) -> c_int {
    // SAFETY: the program passed one argument of the right type per parameter.
    run(|| grpc::detached::collect(read(&id)?, |routine| unsafe { pack(routine, source(list)) }))
}

#[unsafe(no_mangle)]
extern "C" fn grpc_probe_detached(id: Text) -> c_int {
    run(|| match grpc::detached::has_ended(read(&id)?)? {
        true => Ok(()),
        false => Err(Error::new(ErrorCode::NotCompleted, "the run has not ended")),
    })
}
