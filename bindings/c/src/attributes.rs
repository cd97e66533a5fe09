//! The attribute structs of handles and of sessions.

use std::ffi::{c_int, c_void};
use std::ops::RangeInclusive;
use std::time::Duration;

use ninf_runtime::grpc::binding::SessionAttributes;
use ninf_runtime::grpc::{HandleAttributes, Result, Transfer};

use crate::errors::{misuse, run};
use crate::pointers::{Text, allocate, required};

const UNSET: c_int = -1;
/// Their numbers count from 1.
const MODES: [Transfer; 3] = [Transfer::Wait, Transfer::NoWait, Transfer::Copy];

/// It owns its strings.
#[repr(C)]
pub struct HandleAttr {
    host: Text,
    port: c_int,
    job_manager: Text,
    subject: Text,
    function: Text,
    start_timeout: c_int,
    stop_timeout: c_int,
    transfer: c_int,
    queue: Text,
    ranks: c_int,
}

/// The mode, the session's timeout, and the four transfers'.
#[repr(C)]
pub struct SessionAttr([c_int; 6]);

enum Field<'a> {
    Text(&'a mut Text),
    Int(&'a mut c_int, RangeInclusive<c_int>),
}

impl HandleAttr {
    const BLANK: Self = Self {
        host: Text::NULL,
        port: UNSET,
        job_manager: Text::NULL,
        subject: Text::NULL,
        function: Text::NULL,
        start_timeout: UNSET,
        stop_timeout: UNSET,
        transfer: 0,
        queue: Text::NULL,
        ranks: UNSET,
    };

    pub fn of(handle: &HandleAttributes) -> Self {
        let text = |text: &Option<String>| Text::allocate(text.as_deref().map(str::as_bytes));
        let stop_timeout = handle.stop_timeout.filter(|limit| *limit != Duration::MAX);
        Self {
            host: text(&handle.server),
            port: handle.port.unwrap_or(0).into(),
            job_manager: text(&handle.job_manager),
            subject: text(&handle.subject),
            function: text(&handle.function),
            start_timeout: seconds(handle.start_timeout),
            stop_timeout: stop_timeout.map_or(UNSET, |limit| seconds(Some(limit))),
            transfer: mode_number(handle.transfer),
            queue: text(&handle.queue),
            ranks: handle.ranks.map_or(UNSET, |ranks| ranks as c_int),
        }
    }

    pub fn read(&self) -> Result<HandleAttributes> {
        let too_high = |_| misuse(format!("port {} is above 65535", self.port));
        let port = (self.port >= 0).then(|| self.port.try_into().map_err(too_high));
        let mut asked = HandleAttributes::default();
        asked.server = self.host.string();
        asked.port = port.transpose()?;
        asked.job_manager = self.job_manager.string();
        asked.subject = self.subject.string();
        asked.function = self.function.string();
        asked.start_timeout = limit(self.start_timeout);
        asked.stop_timeout = self.stop_timeout.try_into().ok().map(Duration::from_secs);
        asked.transfer = mode(self.transfer);
        asked.queue = self.queue.string();
        asked.ranks = self.ranks.try_into().ok().filter(|ranks| *ranks > 0);
        Ok(asked)
    }

    fn field(&mut self, name: c_int) -> Result<Field<'_>> {
        Ok(match name {
            0 => Field::Text(&mut self.host),
            1 => Field::Int(&mut self.port, 0..=c_int::MAX),
            2 => Field::Text(&mut self.job_manager),
            3 => Field::Text(&mut self.subject),
            4 => Field::Text(&mut self.function),
            5 => Field::Int(&mut self.start_timeout, 0..=c_int::MAX),
            6 => Field::Int(&mut self.stop_timeout, -1..=c_int::MAX),
            7 => Field::Int(&mut self.transfer, 1..=MODES.len() as c_int),
            8 => Field::Text(&mut self.queue),
            9 => Field::Int(&mut self.ranks, 1..=c_int::MAX),
            _ => return Err(misuse(format!("{name} is no GRPC_HANDLE_ATTR_ name"))),
        })
    }
}

impl SessionAttr {
    /// It leaves everything to the handle that a call is made on.
    pub const BLANK: Self = Self([0, UNSET, UNSET, UNSET, UNSET, UNSET]);

    pub fn read(&self) -> SessionAttributes {
        let [transfer, timeout, transfer_timeouts @ ..] = self.0;
        let mut asked = SessionAttributes::default();
        asked.transfer = mode(transfer);
        asked.timeout = limit(timeout);
        asked.transfer_timeouts = transfer_timeouts.map(limit);
        asked
    }

    fn field(&mut self, name: c_int) -> Result<Field<'_>> {
        let unknown = || misuse(format!("{name} is no GRPC_SESSION_ATTR_ name"));
        let field = self.0.get_mut(name as usize).ok_or_else(unknown)?;
        Ok(Field::Int(field, c_int::MIN..=c_int::MAX))
    }
}

impl Field<'_> {
    fn get(self, out: Option<&mut *mut c_void>) -> Result<()> {
        let out = required(out, "the place for the value")?;
        *out = match self {
            Self::Text(text) => Text::allocate(text.bytes()).as_void(),
            Self::Int(value, _) => {
                let copy = allocate::<c_int>(1)?;
                // SAFETY: the block is new, and has room for it.
                unsafe { copy.write(*value) };
                copy.cast()
            }
        };
        Ok(())
    }

    /// # Safety
    /// `value` must be NULL, or of the field's type.
    unsafe fn set(self, value: *const c_void) -> Result<()> {
        let value = required((!value.is_null()).then_some(value), "the value")?;
        match self {
            // SAFETY: the caller's, and the old string was the struct's own.
            Self::Text(text) => unsafe {
                std::mem::replace(text, Text::allocate(Text::new(value).bytes())).free();
            },
            Self::Int(field, range) => {
                // SAFETY: the caller's.
                let value = unsafe { *value.cast() };
                if !range.contains(&value) {
                    return Err(misuse(format!("the value {value} is outside {range:?}")));
                }
                *field = value;
            }
        }
        Ok(())
    }
}

fn mode(number: c_int) -> Option<Transfer> {
    MODES.get((number as usize).wrapping_sub(1)).copied()
}

fn mode_number(mode: Option<Transfer>) -> c_int {
    let at = MODES.iter().position(|it| Some(*it) == mode);
    at.unwrap_or(0) as c_int + 1
}

/// 0 turns a limit off, and less leaves it unset.
fn limit(seconds: c_int) -> Option<Duration> {
    match seconds {
        0 => Some(Duration::MAX),
        _ => seconds.try_into().ok().map(Duration::from_secs),
    }
}

fn seconds(limit: Option<Duration>) -> c_int {
    let seconds = limit.and_then(|limit| limit.as_secs().try_into().ok());
    seconds.unwrap_or(0)
}

fn given<T>(attr: Option<&mut T>) -> Result<&mut T> {
    required(attr, "the attribute struct")
}

#[unsafe(no_mangle)]
extern "C" fn grpc_handle_attr_initialize_np(attr: Option<&mut HandleAttr>) -> c_int {
    run(|| given(attr).map(|attr| *attr = HandleAttr::BLANK))
}

#[unsafe(no_mangle)]
extern "C" fn grpc_handle_attr_destruct_np(attr: Option<&mut HandleAttr>) -> c_int {
    run(|| {
        let old = std::mem::replace(given(attr)?, HandleAttr::BLANK);
        for text in [
            old.host,
            old.job_manager,
            old.subject,
            old.function,
            old.queue,
        ] {
            // SAFETY: it was the struct's own.
            unsafe { text.free() };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn grpc_session_attr_destruct_np(attr: Option<&mut SessionAttr>) -> c_int {
    run(|| given(attr).map(|attr| *attr = SessionAttr::BLANK))
}

macro_rules! accessors {
    ($attr:ty, $get:ident, $set:ident, $release:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $get(
            attr: Option<&mut $attr>,
            name: c_int,
            out: Option<&mut *mut c_void>,
        ) -> c_int {
            run(|| given(attr)?.field(name)?.get(out))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $set(attr: Option<&mut $attr>, name: c_int, value: *const c_void) -> c_int {
            // SAFETY: the caller passes a value of the attribute's type.
            run(|| unsafe { given(attr)?.field(name)?.set(value) })
        }

        #[unsafe(no_mangle)]
        extern "C" fn $release(value: Option<std::ptr::NonNull<c_void>>) -> c_int {
            // SAFETY: the caller has it from `get`.
            run(|| required(value, "the value").map(|it| unsafe { libc::free(it.as_ptr()) }))
        }
    };
}

accessors!(
    HandleAttr,
    grpc_handle_attr_get_np,
    grpc_handle_attr_set_np,
    grpc_handle_attr_release_np
);
accessors!(
    SessionAttr,
    grpc_session_attr_get_np,
    grpc_session_attr_set_np,
    grpc_session_attr_release_np
);
