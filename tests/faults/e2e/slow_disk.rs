//! Stalls a read or a write of a file, in a client or a worker.
//!
//! This program defines some of the C library's functions itself, as an `LD_PRELOAD` shim would.
//! So the code under test blocks inside the very call that a slow disk would block.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::common::stop_at;

/// Without a stall, the functions must stay safe in signal handlers and after `fork`.
static IS_ARMED: AtomicBool = AtomicBool::new(false);
static STALL: Mutex<Option<[String; 3]>> = Mutex::new(None);

/// Stops this process's next call of `function` for a file with `name` in its path, at `gate`.
pub fn stall(function: &str, name: &str, gate: &str) {
    *STALL.lock().unwrap() = Some([function, name, gate].map(str::to_owned));
    IS_ARMED.store(true, SeqCst);
}

fn wait_if_stalled(called: &str, file: c_int) {
    if !IS_ARMED.load(SeqCst) {
        return;
    }
    let path = std::fs::read_link(format!("/proc/self/fd/{file}")).unwrap_or_default();
    let matches = |[function, name, _]: &mut [String; 3]| {
        function == called && path.to_string_lossy().contains(name.as_str())
    };
    let stall = STALL.lock().unwrap().take_if(matches);
    if let Some([.., gate]) = stall {
        IS_ARMED.store(false, SeqCst);
        stop_at(&gate);
    }
}

macro_rules! intercept {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $number:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(file: c_int, $($argument: $type),*) -> $result {
            wait_if_stalled(stringify!($name), file);
            // SAFETY: this is the system call that the C library's function of this name makes.
            unsafe { libc::syscall(libc::$number, file, $($argument),*) as $result }
        }
    )*};
}

intercept! {
    write(bytes: *const c_void, len: usize) -> isize = SYS_write;
    pread64(bytes: *mut c_void, len: usize, offset: i64) -> isize = SYS_pread64;
    pwrite64(bytes: *const c_void, len: usize, offset: i64) -> isize = SYS_pwrite64;
    fdatasync() -> c_int = SYS_fdatasync;
}
