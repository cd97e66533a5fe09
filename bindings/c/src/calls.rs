//! The one way into a call, for the variadic functions, argument stacks and Fortran.

use std::ffi::{c_int, c_void};

use ninf_runtime::grpc::Result;
use ninf_runtime::grpc::binding::{HandleKind, Request};

use crate::arguments::{Source, pack};
use crate::attributes::SessionAttr;
use crate::errors::{misuse, on_handle, run};
use crate::handles::{self, Handle};
use crate::life_cycle;
use crate::pointers::{First, Text, required};

/// `GRPC_SESSIONID_VOID`.
pub const NO_SESSION: c_int = -1;

// The bits of `enum form` in variadic.c.
pub const METHOD: c_int = 1;
pub const ASYNC: c_int = 2;
pub const WITH_ATTR: c_int = 4;
const REPEATABLE: c_int = 8;
const WITH_DATA: c_int = 16;

/// All of a call but its arguments. `form` says which of the rest it has.
pub struct Head<'a> {
    pub form: c_int,
    pub handle: Option<&'a Handle>,
    pub method: Text,
    pub attr: Option<&'a SessionAttr>,
}

impl Head<'_> {
    /// Gives the id of an asynchronous call, and 0 for another.
    ///
    /// # Safety
    /// The arguments must fit the routine.
    pub unsafe fn call<'a>(self, source: impl FnOnce() -> Result<Source<'a>>) -> Result<c_int> {
        let has = |bit| self.form & bit != 0;
        let kind = if has(METHOD) {
            HandleKind::Object
        } else {
            HandleKind::Function
        };
        let handle = handles::key(kind, self.handle)?;
        let call = || {
            let mut request = Request::new(handle);
            request.is_repeatable = has(REPEATABLE);
            if has(METHOD) {
                let name = str::from_utf8(required(self.method.bytes(), "the method name")?);
                request.method = Some(name.map_err(|_| misuse("the method name is not text"))?);
            }
            if has(WITH_ATTR) {
                request.attributes = required(self.attr, "the attribute struct")?.read();
            }
            let source = source()?;
            // SAFETY: the caller's.
            let pack = |routine: &_| unsafe { pack(routine, source) };
            match has(ASYNC) {
                true => request.start(pack).map(|id| id.0),
                false => request.call(pack).map(|()| 0),
            }
        };
        on_handle(handle, call())
    }

    /// As `call`, for a function that gives a code and stores the id.
    unsafe fn call_storing(self, mut id: Option<&mut c_int>, source: Result<Source<'_>>) -> c_int {
        id.iter_mut().for_each(|id| **id = NO_SESSION);
        let has_place = id.is_some() || self.form & ASYNC == 0;
        let source = || {
            required(
                has_place.then_some(source),
                "the place for the session's id",
            )?
        };
        // SAFETY: the caller's.
        run(|| unsafe { self.call(source) }.map(|made| id.into_iter().for_each(|id| *id = made)))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ninf_c_call(
    form: c_int,
    handle: Option<&Handle>,
    method: Text,
    id: Option<&mut c_int>,
    attr: Option<&SessionAttr>,
    kinds: Text,
    list: *mut c_void,
) -> c_int {
    let by_pointer = life_cycle::scalars_by_pointer();
    let kinds = (form & WITH_DATA != 0).then(|| checked(&kinds)).transpose();
    let source = kinds.map(|kinds| Source::Variadic {
        list,
        by_pointer,
        kinds,
    });
    let head = Head {
        form,
        handle,
        method,
        attr,
    };
    // SAFETY: the program passed one argument of the right type per parameter.
    unsafe { head.call_storing(id, source) }
}

fn checked(kinds: &Text) -> Result<&[u8]> {
    let kinds = required(kinds.bytes(), "the string of argument kinds")?;
    match kinds.iter().all(|kind| b"d-".contains(kind)) {
        true => Ok(kinds),
        false => Err(misuse(format!(
            "the argument kinds are \"{}\"; write `d` for each data handle and `-` for any other argument",
            kinds.escape_ascii()
        ))),
    }
}

/// For `grpc.f90`. `method` is NULL for a function handle, and `id` for a synchronous call.
#[unsafe(no_mangle)]
unsafe extern "C" fn ninf_fortran_call(
    handle: Option<&Handle>,
    method: Text,
    id: Option<&mut c_int>,
    count: usize,
    references: First<*mut c_void>,
) -> c_int {
    let form = method.bytes().map_or(0, |_| METHOD) | id.as_ref().map_or(0, |_| ASYNC);
    let head = Head {
        form,
        handle,
        method,
        attr: None,
    };
    // SAFETY: the module made `count` references, to the program's arguments.
    unsafe { head.call_storing(id, Ok(Source::References(references.slice(count)))) }
}
