//! Function handles and object handles, which differ only in their names and error codes.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

use ninf_runtime::grpc::binding::{HandleId, HandleKind};
use ninf_runtime::grpc::{Error, ErrorCode, HandleAttributes, Result, SessionId};

use crate::attributes::{HandleAttr, SessionAttr};
use crate::errors::{self, misuse, run};
use crate::pointers::{First, Text, required};
use crate::{life_cycle, lock};

static RECORDS: Mutex<BTreeMap<HandleId, Record>> = Mutex::new(BTreeMap::new());

struct Record {
    /// Of the struct that was passed to init.
    address: usize,
    error: Option<Error>,
}

/// The caller's struct. It only names the handle, so a copy of it works and a stale one is harmless.
#[repr(C)]
pub struct Handle {
    id: c_int,
    attr: *const c_void,
    serial: u64,
    error_code: c_int,
    error_message: *const c_char,
    discernment: c_int,
}

impl Handle {
    const INVALID: Self = Self {
        id: 0,
        attr: std::ptr::null(),
        serial: 0,
        error_code: 0,
        error_message: std::ptr::null(),
        discernment: 0,
    };
}

fn discernment(kind: HandleKind) -> c_int {
    match kind {
        HandleKind::Function => 12345,
        HandleKind::Object => 54321,
    }
}

/// Whether it still exists is for the runtime to say.
pub fn key(kind: HandleKind, handle: Option<&Handle>) -> Result<HandleId> {
    let serial = handle.map_or(0, |handle| handle.serial);
    let key = HandleId { serial, kind };
    match handle {
        Some(handle) if handle.discernment == discernment(kind) => Ok(key),
        Some(_) => {
            Err(key.invalid("was never initialized, is destructed, or is of the other kind"))
        }
        None => Err(key.invalid("is NULL")),
    }
}

pub fn note(key: HandleId, error: &Error) {
    let earlier = (lock(&RECORDS).get_mut(&key)).map(|record| record.error.replace(error.clone()));
    if error.is_launch() && earlier.is_some_and(|it| !it.is_some_and(|it| it.is_launch())) {
        life_cycle::log(error);
    }
}

pub fn forget_all() {
    *lock(&RECORDS) = BTreeMap::new();
}

/// How an init names what it wants.
enum Wish<'a> {
    On(Text, Text),
    Anywhere(Text),
    With(Option<&'a HandleAttr>),
}

impl Wish<'_> {
    fn attributes(self, kind: HandleKind) -> Result<HandleAttributes> {
        let mut asked = HandleAttributes::default();
        match self {
            Self::On(server, function) => {
                let null = || Error::new(ErrorCode::ServerNotFound, "the server name is NULL");
                asked.server = Some(server.string().ok_or_else(null)?);
                asked.function = function.string();
            }
            Self::Anywhere(function) => asked.function = function.string(),
            Self::With(attr) => asked = required(attr, "the attribute struct")?.read()?,
        }
        let (code, message) = match kind {
            _ if asked.function.is_some() => return Ok(asked),
            HandleKind::Function => (ErrorCode::FunctionNotFound, "the function name is NULL"),
            HandleKind::Object => (ErrorCode::ClassNotFound, "the class name is NULL"),
        };
        Err(Error::new(code, message))
    }
}

fn init(kind: HandleKind, first: First<Handle>, count: usize, wish: Wish<'_>) -> c_int {
    init_with(kind, first, count, || {
        HandleId::launch(kind, count, &wish.attributes(kind)?).inspect_err(life_cycle::log)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn grpc_function_handle_init_ft(
    handle: First<Handle>,
    workers: usize,
    servers: First<Text>,
    count: usize,
    function: Text,
) -> c_int {
    init_with(HandleKind::Function, handle, 1, || {
        // SAFETY: the program has `count` names there.
        let servers = unsafe { servers.slice(count) };
        let wishes = match servers {
            _ if count == 0 => vec![Wish::Anywhere(function)],
            [] => vec![Wish::On(Text::NULL, function)],
            _ => servers.iter().map(|&it| Wish::On(it, function)).collect(),
        };
        let asked = wishes
            .into_iter()
            .map(|it| it.attributes(HandleKind::Function));
        let key = HandleId::launch_pool(workers, &asked.collect::<Result<Vec<_>>>()?);
        Ok(vec![key.inspect_err(life_cycle::log)?])
    })
}

fn init_with(
    kind: HandleKind,
    first: First<Handle>,
    count: usize,
    launch: impl FnOnce() -> Result<Vec<HandleId>>,
) -> c_int {
    run(|| {
        if first.0.is_null() {
            return Err(misuse("the handle is NULL"));
        }
        // SAFETY: the caller has room for `count` handles, which need not be initialised.
        let store = |at, handle| unsafe { first.0.add(at).write(handle) };
        (0..count).for_each(|at| store(at, Handle::INVALID));
        for (at, key) in launch()?.into_iter().enumerate() {
            let handle = Handle {
                id: key.serial as c_int,
                serial: key.serial,
                discernment: discernment(kind),
                ..Handle::INVALID
            };
            store(at, handle);
            let (address, error) = (first.0.wrapping_add(at).expose_provenance(), None);
            lock(&RECORDS).insert(key, Record { address, error });
        }
        Ok(())
    })
}

fn destruct(kind: HandleKind, first: First<Handle>, count: usize) -> c_int {
    run(|| {
        if first.0.is_null() {
            return key(kind, None).map(drop);
        }
        if count == 0 {
            return Err(misuse("an array of handles needs at least one"));
        }
        let mut keys = Vec::new();
        // SAFETY: the caller has `count` handles there.
        let all_valid = (unsafe { first.slice(count) }.iter_mut()).try_for_each(|handle| {
            let key = key(kind, Some(handle))?;
            lock(&RECORDS).remove(&key).ok_or_else(|| gone(key))?;
            *handle = Handle::INVALID;
            keys.push(key);
            Ok(())
        });
        HandleId::destruct(keys).and(all_valid)
    })
}

fn gone(key: HandleId) -> Error {
    key.invalid("has been destructed, singly or by `grpc_finalize`")
}

fn from_session(kind: HandleKind, out: Option<&mut *mut Handle>, id: c_int) -> c_int {
    run(|| {
        let out = required(out, "the place for the handle")?;
        *out = std::ptr::null_mut();
        let key = HandleId::of_session_as(kind, SessionId(id))?;
        let address = lock(&RECORDS).get(&key).map(|record| record.address);
        *out = std::ptr::with_exposed_provenance_mut(address.ok_or_else(|| gone(key))?);
        Ok(())
    })
}

fn last_error(kind: HandleKind, handle: Option<&Handle>) -> Result<Option<Error>> {
    let key = key(kind, handle)?;
    let error = lock(&RECORDS).get(&key).map(|record| record.error.clone());
    error.ok_or_else(|| gone(key))
}

macro_rules! handle_functions {
    ($kind:expr, $init:ident, $default:ident, $with_attr:ident, $destruct:ident,
     $array_init:ident, $array_default:ident, $array_with_attr:ident, $array_destruct:ident,
     [$($from_session:ident),*], $get_attr:ident, $session_attr:ident, $perror:ident,
     $get_error:ident, $is_ready:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $init(handle: First<Handle>, server: Text, name: Text) -> c_int {
            $array_init(handle, 1, server, name)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $default(handle: First<Handle>, name: Text) -> c_int {
            $array_default(handle, 1, name)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $with_attr(handle: First<Handle>, attr: Option<&HandleAttr>) -> c_int {
            $array_with_attr(handle, 1, attr)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $destruct(handle: First<Handle>) -> c_int {
            $array_destruct(handle, 1)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $array_init(all: First<Handle>, n: usize, server: Text, name: Text) -> c_int {
            init($kind, all, n, Wish::On(server, name))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $array_default(all: First<Handle>, n: usize, name: Text) -> c_int {
            init($kind, all, n, Wish::Anywhere(name))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $array_with_attr(
            all: First<Handle>,
            n: usize,
            attr: Option<&HandleAttr>,
        ) -> c_int {
            init($kind, all, n, Wish::With(attr))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $array_destruct(all: First<Handle>, n: usize) -> c_int {
            destruct($kind, all, n)
        }

        $(#[unsafe(no_mangle)]
        extern "C" fn $from_session(out: Option<&mut *mut Handle>, id: c_int) -> c_int {
            from_session($kind, out, id)
        })*

        #[unsafe(no_mangle)]
        extern "C" fn $get_attr(handle: Option<&Handle>, out: Option<&mut HandleAttr>) -> c_int {
            run(|| {
                let attributes = key($kind, handle)?.attributes()?;
                let out = required(out, "the attribute struct")?;
                *out = HandleAttr::of(&attributes);
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $session_attr(handle: Option<&Handle>, out: Option<&mut SessionAttr>) -> c_int {
            run(|| {
                key($kind, handle)?.attributes()?;
                *required(out, "the attribute struct")? = SessionAttr::BLANK;
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $perror(handle: Option<&Handle>, prefix: Text) -> c_int {
            run(|| last_error($kind, handle).map(|it| errors::print(prefix.bytes(), it.as_ref())))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get_error(handle: Option<&Handle>) -> c_int {
            let mut kept = None;
            let code = run(|| last_error($kind, handle).map(|error| kept = error));
            kept.map_or(code, |error| error.code().into())
        }

        #[unsafe(no_mangle)]
        extern "C" fn $is_ready(handle: Option<&Handle>) -> c_int {
            run(|| key($kind, handle)?.check_ready())
        }
    };
}

handle_functions!(
    HandleKind::Function,
    grpc_function_handle_init,
    grpc_function_handle_default,
    grpc_function_handle_init_with_attr_np,
    grpc_function_handle_destruct,
    grpc_function_handle_array_init_np,
    grpc_function_handle_array_default_np,
    grpc_function_handle_array_init_with_attr_np,
    grpc_function_handle_array_destruct_np,
    [grpc_get_handle, grpc_function_handle_get_from_session_np],
    grpc_function_handle_get_attr_np,
    grpc_session_attr_initialize_np,
    grpc_function_handle_perror_np,
    grpc_function_handle_get_error_np,
    grpc_function_handle_is_ready_np
);

handle_functions!(
    HandleKind::Object,
    grpc_object_handle_init_np,
    grpc_object_handle_default_np,
    grpc_object_handle_init_with_attr_np,
    grpc_object_handle_destruct_np,
    grpc_object_handle_array_init_np,
    grpc_object_handle_array_default_np,
    grpc_object_handle_array_init_with_attr_np,
    grpc_object_handle_array_destruct_np,
    [grpc_object_handle_get_from_session_np],
    grpc_object_handle_get_attr_np,
    grpc_session_attr_initialize_with_object_handle_np,
    grpc_object_handle_perror_np,
    grpc_object_handle_get_error_np,
    grpc_object_handle_is_ready_np
);
