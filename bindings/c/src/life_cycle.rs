//! From `grpc_initialize` to `grpc_finalize`.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Thread;

use ninf_runtime::grpc::{self, Error, ErrorCode, Result, binding};

use crate::errors::{self, run};
use crate::pointers::Text;
use crate::{data, handles, signals};

static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
static SCALARS_BY_POINTER: AtomicBool = AtomicBool::new(false);

pub fn check() -> Result<()> {
    if IS_INITIALIZED.load(Ordering::Acquire) {
        return Ok(());
    }
    let message = "GridRPC is not initialized; call `grpc_initialize` first";
    Err(Error::new(ErrorCode::NotInitialized, message))
}

/// The configuration's `fortran_compatible`.
pub fn scalars_by_pointer() -> bool {
    SCALARS_BY_POINTER.load(Ordering::Relaxed)
}

/// Prints why a setup step failed. Ninf-G logs that, so its programs print no more than the code.
pub fn log(error: &Error) {
    if binding::logs_errors() {
        errors::print(Some(b"ninf"), Some(error));
    }
}

#[unsafe(no_mangle)]
extern "C" fn grpc_initialize(file: Text) -> c_int {
    // Rust's record of a C program's main thread is never freed. This shows a leak checker where it is.
    static THREAD: OnceLock<Thread> = OnceLock::new();
    THREAD.get_or_init(std::thread::current);
    let start = || {
        let options = binding::initialize(named(&file), find_command)?;
        signals::start(&options.signals).inspect_err(|_| _ = binding::finalize())?;
        SCALARS_BY_POINTER.store(options.fortran_compatible, Ordering::Relaxed);
        errors::clear();
        IS_INITIALIZED.store(true, Ordering::Release);
        Ok(())
    };
    let started = start().inspect_err(|error: &Error| {
        if error.code() != ErrorCode::AlreadyInitialized {
            log(error);
        }
    });
    started.map_or_else(errors::note, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn grpc_finalize() -> c_int {
    run(|| {
        IS_INITIALIZED.store(false, Ordering::Release);
        // First, since data handles keep sites and their threads.
        data::forget_all();
        let ended = binding::finalize();
        signals::stop();
        handles::forget_all();
        errors::clear();
        ended
    })
}

#[unsafe(no_mangle)]
extern "C" fn grpc_config_file_read_np(file: Text) -> c_int {
    run(|| grpc::grpc_config_file_read(named(&file)).inspect_err(log))
}

fn named(file: &Text) -> Option<&Path> {
    file.path().filter(|path| !path.as_os_str().is_empty())
}

/// The `ninf` of `$NG_DIR`, else the one installed with this shared library, else the `PATH`'s.
fn find_command() -> Option<PathBuf> {
    let roots = [std::env::var_os("NG_DIR").map(PathBuf::from), own_root()];
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = roots.into_iter().flatten().map(|root| root.join("bin"));
    folders
        .chain(std::env::split_paths(&path))
        .map(|folder| folder.join("ninf"))
        .find(|command| command.is_file())
}

fn own_root() -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` fills `info`, or leaves its name NULL. The name lasts as long as this code.
    let file = unsafe {
        libc::dladdr(own_root as *const _, info.as_mut_ptr());
        Text::new(info.assume_init().dli_fname.cast())
    };
    let library = file.path()?.canonicalize().ok()?;
    Some(library.parent()?.parent()?.to_owned())
}
