//! `grpc_farm`, and the columns that give each of its tasks an argument.

use std::ffi::{c_int, c_void};

use ninf_runtime::grpc::binding::{HandleId, HandleKind};
use ninf_runtime::grpc::{Error, ErrorCode, Result};
use ninf_runtime::model::Type;
use ninf_runtime::{ErrorKind, Routine, Timeouts};

use crate::arguments::{Source, pack};
use crate::errors::{misuse, on_handle, run};
use crate::handles::{self, Handle};
use crate::pointers::First;

// Unlikely numbers, so that an argument that is no column is usually noticed.
const DIRECT: c_int = 0x6661_7201;
const INDIRECT: c_int = 0x6661_7202;

/// `grpc_farm_arg_t`.
#[repr(C)]
struct Column {
    first: *mut c_void,
    stride: usize,
    kind: c_int,
}

unsafe extern "C" {
    fn ninf_c_next_column(list: *mut c_void) -> Column;
}

impl Column {
    /// # Safety
    /// A column of pointers must have one for this task.
    unsafe fn at(&self, task: usize) -> *mut c_void {
        if self.first.is_null() {
            return self.first;
        }
        let place = self.first.wrapping_byte_add(task.wrapping_mul(self.stride));
        match self.kind {
            // SAFETY: the caller's.
            INDIRECT => unsafe { *place.cast() },
            _ => place,
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn grpc_farm_array(first: *mut c_void, stride: usize) -> Column {
    Column {
        first,
        stride,
        kind: DIRECT,
    }
}

#[unsafe(no_mangle)]
extern "C" fn grpc_farm_shared(argument: *mut c_void) -> Column {
    grpc_farm_array(argument, 0)
}

#[unsafe(no_mangle)]
extern "C" fn grpc_farm_pointers(first: *mut c_void) -> Column {
    Column {
        first,
        stride: size_of::<*mut c_void>(),
        kind: INDIRECT,
    }
}

/// # Safety
/// `list` must hold a column for each parameter.
unsafe fn read(routine: &Routine, tasks: usize, list: *mut c_void) -> Result<Vec<Column>> {
    let params = &routine.method().params;
    let read = params.iter().map(|param| {
        // SAFETY: the caller's.
        let column = unsafe { ninf_c_next_column(list) };
        let is_written = param.mode.is_returned() && !matches!(param.ty, Type::Callback(_));
        let is_shared = column.stride == 0 && !column.first.is_null() && tasks > 1;
        let why = match column.kind {
            DIRECT if is_written && is_shared => {
                "every task would write to one place; use `grpc_farm_array` or `grpc_farm_pointers`"
            }
            DIRECT | INDIRECT => return Ok(column),
            _ => "wrap it in `grpc_farm_array`, `grpc_farm_pointers` or `grpc_farm_shared`",
        };
        let param = param.to_idl(params);
        Err(misuse(format!("{routine}: parameter `{param}`: {why}")))
    });
    read.collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ninf_c_farm(
    handle: Option<&Handle>,
    tasks: usize,
    statuses: First<c_int>,
    list: *mut c_void,
) -> c_int {
    let set = |task: usize, code: Option<ErrorCode>| {
        if !statuses.0.is_null() && task < tasks {
            // SAFETY: the program has room for a status per task.
            unsafe { statuses.0.add(task).write(code.map_or(0, c_int::from)) };
        }
    };
    (0..tasks).for_each(|task| set(task, Some(ErrorCode::NotCompleted)));
    run(|| {
        let handle = handles::key(HandleKind::Function, handle)?;
        // SAFETY: the program passed a column per parameter.
        on_handle(handle, unsafe { farm(handle, tasks, list, set) })
    })
}

/// Runs the tasks as one map over the handle's pool, and gives each one's code to `ended`. The
/// error is that of the lowest task that failed, or one that ended the farm before every task had.
///
/// # Safety
/// `list` must hold a column for each parameter, with an argument of the right type for each task.
unsafe fn farm(
    handle: HandleId,
    tasks: usize,
    list: *mut c_void,
    ended: impl Fn(usize, Option<ErrorCode>),
) -> Result<()> {
    let (pool, routine, attributes) = handle.pool()?;
    // SAFETY: the caller's.
    let columns = unsafe { read(&routine, tasks, list) }?;
    let routine = routine.for_flat_memory();
    let mut timeouts = Timeouts::new();
    // A task's wait for its turn does not count.
    if let Some(limit) = attributes.timeout {
        timeouts = timeouts.execution(limit);
    }
    if let Some(limit) = attributes.transfer_timeouts.into_iter().flatten().min() {
        timeouts = timeouts.transfer(limit);
    }
    let calls = pool.try_map(0..tasks, |task| {
        // SAFETY: the caller's.
        let packed = unsafe {
            let pointers = Vec::from_iter(columns.iter().map(|it| it.at(task)));
            pack(&routine, Source::Pointers(&pointers))
        };
        let refuse = |why: Error| ninf_runtime::Error::new(ErrorKind::Argument, why.to_string());
        let (args, callbacks) = packed.map_err(refuse)?;
        let call = routine.remote_with(&pool, args, callbacks);
        Ok(call.with_timeouts(timeouts).repeatable())
    });
    let (mut results, mut failed, mut first) = (calls.as_completed(), 0, None);
    while let Some((task, result)) = results.next() {
        if results.is_cut_short() {
            return Ok(result.map(drop)?);
        }
        let error = result.err().map(Error::cause);
        ended(task, error.as_ref().map(Error::code));
        failed += usize::from(error.is_some());
        if first.as_ref().is_none_or(|(lowest, _)| task < *lowest) {
            first = error.map(|error| (task, error)).or(first);
        }
    }
    first.map_or(Ok(()), |(task, error)| {
        let why = format!("{failed} of {tasks} tasks failed; task {task}: {error}");
        Err(Error::new(ErrorCode::SessionFailed, why))
    })
}
