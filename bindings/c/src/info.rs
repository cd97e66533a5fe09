//! Session information, in Ninf-G's structs.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::time::Duration;

use ninf_runtime::grpc::binding::{self, Status, Summary};
use ninf_runtime::grpc::{Result, SessionId};

use crate::calls::NO_SESSION;
use crate::errors::run;
use crate::pointers::{allocate, required};

/// Real time, then CPU time.
type Times = [libc::timeval; 2];

#[repr(C)]
struct Measures<const N: usize> {
    callback_count: c_int,
    times: [Times; N],
}

#[repr(C)]
struct Compression {
    valid: c_int,
    sizes: [usize; 2],
    times: [Times; 2],
}

#[repr(C)]
pub struct Info {
    executable: Measures<8>,
    client: Measures<9>,
    parameters: c_int,
    to_remote: *mut Compression,
    to_client: *mut Compression,
}

impl Info {
    fn of(Summary { stats, facts, .. }: &Summary) -> Self {
        // Only the two transfers' sum is measured.
        let bytes = (stats.bytes_sent + stats.bytes_received).max(1);
        let sending = (stats.transfer).mul_f64(stats.bytes_sent as f64 / bytes as f64);
        let returning = stats.transfer.saturating_sub(sending);
        let (none, calculation) = (Duration::ZERO, stats.compute + stats.callbacks);
        let callback_count = stats.callback_count.try_into().unwrap_or(c_int::MAX);
        #[rustfmt::skip]
        let (executable, client) = (
            [sending, none, calculation, returning, none, none, stats.callbacks, none],
            [none, none, facts.launch, sending, calculation, returning, none, stats.callbacks, none],
        );
        Self {
            executable: Measures {
                callback_count,
                times: executable.map(real),
            },
            client: Measures {
                callback_count,
                times: client.map(real),
            },
            parameters: 0,
            to_remote: null_mut(),
            to_client: null_mut(),
        }
    }
}

fn real(time: Duration) -> Times {
    [time, Duration::ZERO].map(|time| libc::timeval {
        tv_sec: time.as_secs() as _,
        tv_usec: time.subsec_micros().into(),
    })
}

/// Stores the status, also when there is no such session.
fn summarise(status: Option<&mut c_int>, summary: Result<Summary>) -> Result<Summary> {
    let known = summary.as_ref().map_or(Status::Other, |it| it.status);
    *required(status, "the place for the status")? = known as c_int;
    summary
}

fn fill(out: Option<&mut Info>, status: Option<&mut c_int>, of: Result<Summary>) -> Result<()> {
    let summary = summarise(status, of)?;
    out.into_iter().for_each(|out| *out = Info::of(&summary));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn grpc_session_info_get_np(
    id: c_int,
    mut out: Option<&mut *mut Info>,
    status: Option<&mut c_int>,
) -> c_int {
    run(|| {
        out.iter_mut().for_each(|out| **out = null_mut());
        let summary = summarise(status, binding::session_summary(SessionId(id)))?;
        let Some(out) = out else { return Ok(()) };
        let count = summary.facts.parameters;
        let entries = allocate::<Compression>(2 * count)?;
        *out = Box::into_raw(Box::new(Info {
            parameters: count as c_int,
            to_remote: entries,
            to_client: entries.wrapping_add(count),
            ..Info::of(&summary)
        }));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn grpc_session_info_release_np(info: Option<Box<Info>>) -> c_int {
    // SAFETY: the entries of both directions are one block from `allocate`.
    info.inspect(|info| unsafe { libc::free(info.to_remote.cast()) });
    run(|| Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn grpc_get_info_np(
    id: c_int,
    out: Option<&mut Info>,
    status: Option<&mut c_int>,
) -> c_int {
    run(|| fill(out, status, binding::session_summary(SessionId(id))))
}

#[unsafe(no_mangle)]
extern "C" fn grpc_get_last_info_np(out: Option<&mut Info>, status: Option<&mut c_int>) -> c_int {
    run(|| fill(out, status, binding::last_session()))
}

#[unsafe(no_mangle)]
extern "C" fn grpc_session_info_remove_np(id: c_int) -> c_int {
    run(|| binding::forget_session((id != NO_SESSION).then_some(SessionId(id))))
}

#[unsafe(no_mangle)]
extern "C" fn grpc_session_info_set_threshold_np(count: c_int) -> c_int {
    run(|| binding::set_history(count.try_into().ok()))
}
