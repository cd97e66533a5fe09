//! What it takes to give a pool's task a process, a number and random streams of its own.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{LazyLock, Once};

use rustix::process::Pid;

unsafe extern "C" {
    fn initstate(seed: u32, state: *mut c_char, size: usize) -> *mut c_char;
    fn random() -> c_long;
    fn setstate(state: *mut c_char) -> *mut c_char;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
}

/// Gives the child's id in the parent, and `None` in the child.
///
/// The child has only this thread, so it must take no lock that another may have held.
pub(crate) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the C library keeps its allocator and its streams usable in the child.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            super::IS_FORKED_CHILD.store(false, Relaxed);
            Ok(None)
        }
        child => Ok(Pid::from_raw(child)),
    }
}

/// Ends the process as a program's `main` does by returning, so that its files are written out.
pub(crate) fn exit_as_c_does() -> ! {
    // SAFETY: `exit` has no preconditions.
    unsafe { libc::exit(0) }
}

/// Runs `handler` with the status, if anything in this process calls `exit`.
pub(crate) fn before_exit(handler: fn(i32)) {
    extern "C" fn run(status: c_int, handler: *mut c_void) {
        // SAFETY: the pointer is the function below.
        let handler = unsafe { std::mem::transmute::<*mut c_void, fn(i32)>(handler) };
        handler(status);
    }
    // SAFETY: both functions last as long as the process.
    unsafe { on_exit(run, handler as *mut c_void) };
}

/// Sets `NINF_TASK`. `None` leaves it empty.
#[inline]
pub(crate) fn set_task_number(number: Option<u64>) {
    static VARIABLE: Variable = Variable::new();
    VARIABLE.set("NINF_TASK", number);
}

/// Sets `NINF_SEED`. In a forked child it must have been set before.
#[inline]
pub(crate) fn set_task_seed(seed: Option<u64>) {
    static VARIABLE: Variable = Variable::new();
    VARIABLE.set("NINF_SEED", seed);
}

/// A number in the environment, which changes at a cost that suits the shortest of tasks.
struct Variable {
    text: [AtomicU8; 32],
    is_listed: Once,
}

impl Variable {
    const fn new() -> Self {
        Self {
            text: [const { AtomicU8::new(0) }; _],
            is_listed: Once::new(),
        }
    }

    #[inline]
    fn set(&'static self, name: &str, number: Option<u64>) {
        let digits = &self.text[name.len() + 1..];
        let Some(mut number) = number else {
            return digits[0].store(0, Relaxed);
        };
        self.is_listed.call_once(|| {
            let start = name.bytes().chain([b'=']);
            (self.text.iter().zip(start)).for_each(|(place, byte)| place.store(byte, Relaxed));
            super::set_variable(name, "".as_ref());
            // SAFETY: the variable exists, so `putenv` moves no table that another thread may be
            // reading. It only replaces one pointer, by one to text that is never freed.
            unsafe { libc::putenv(self.text.as_ptr().cast_mut().cast()) };
        });
        let end = 1 + number.checked_ilog10().unwrap_or(0) as usize;
        digits[end].store(0, Relaxed);
        for place in digits[..end].iter().rev() {
            place.store(b'0' + (number % 10) as u8, Relaxed);
            number /= 10;
        }
    }
}

/// Sets `PWD`. The process must have one thread, and Rust's lock on the environment may be stuck.
pub(crate) fn set_shell_directory(path: &Path) {
    if let Ok(path) = CString::new(path.as_os_str().as_bytes()) {
        // SAFETY: no other thread can be reading the environment.
        unsafe { libc::setenv(c"PWD".as_ptr(), path.as_ptr(), 1) };
    }
}

/// The functions of Fortran's and OpenMP's libraries, where the program has them.
struct Libraries {
    flush: Option<unsafe extern "C" fn(*mut c_int)>,
    srand: Option<unsafe extern "C" fn(*const i32)>,
    irand: Option<unsafe extern "C" fn(*const i32) -> i32>,
    random_number: Option<unsafe extern "C" fn(*mut f64)>,
    random_seed: Option<unsafe extern "C" fn(*mut i32, *const Descriptor, *const Descriptor)>,
    pause: Option<unsafe extern "C" fn(c_int) -> c_int>,
}

/// How libgfortran 5 describes an array of one dimension.
#[repr(C)]
struct Descriptor {
    first: *const i32,
    offset: isize,
    element_size: usize,
    version: i32,
    rank: i8,
    ty: i8,
    attribute: i16,
    span: isize,
    stride: isize,
    bounds: [isize; 2],
}

static LIBRARIES: LazyLock<Libraries> = LazyLock::new(|| {
    /// # Safety
    /// `F` must be the type of the function.
    unsafe fn find<F>(name: &CStr, version: Option<&CStr>) -> Option<F> {
        // SAFETY: the names are C strings, and a function's address is a pointer or NULL.
        unsafe {
            let found = match version {
                Some(it) => libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), it.as_ptr()),
                None => libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()),
            };
            (!found.is_null()).then(|| std::mem::transmute_copy(&found))
        }
    }
    // SAFETY: these are the types that the libraries give the functions.
    unsafe {
        Libraries {
            flush: find(c"_gfortran_flush_i4", None),
            srand: find(c"_gfortran_srand", None),
            irand: find(c"_gfortran_irand", None),
            random_number: find(c"_gfortran_random_r8", None),
            random_seed: find(c"_gfortran_random_seed_i4", Some(c"GFORTRAN_8")),
            pause: find(c"omp_pause_resource_all", None),
        }
    }
});

/// Writes out what C and Fortran have buffered, which each forked child would write again.
pub(crate) fn flush_all() {
    // SAFETY: NULL means every stream, and every unit.
    unsafe {
        LIBRARIES.flush.inspect(|flush| flush(null_mut()));
        libc::fflush(null_mut());
    }
}

/// Ends OpenMP's idle threads, for which a forked child would wait for ever.
pub(crate) fn pause_openmp() {
    const SOFT: c_int = 1;
    // SAFETY: no routine is running, so this is outside any parallel region.
    LIBRARIES.pause.inspect(|pause| _ = unsafe { pause(SOFT) });
}

/// Bits from each of the generators that can be seeded here.
pub(crate) fn draw_from_generators() -> u64 {
    let mut fraction = 0.0;
    // SAFETY: no routine is running, and both pointers are to numbers of the right type.
    let [random, rand48, rand] = unsafe {
        LIBRARIES.random_number.inspect(|draw| draw(&mut fraction));
        let rand = LIBRARIES.irand.map_or(0, |draw| draw(&0));
        [random() as u64, libc::lrand48() as u64, rand as u64]
    };
    fraction.to_bits() ^ random ^ rand48 << 16 ^ rand << 32
}

/// Seeds `rand`, `random`, `drand48` and their kin, and gfortran's `RAND`.
pub(crate) fn seed_generators(words: &[i32; 64]) {
    /// As big as the state that `rand` starts with, so that `srand` gives its usual stream.
    const STATE: usize = 32;
    static mut STATES: [[i32; STATE]; 2] = [[0; STATE]; 2];
    // SAFETY: the C library keeps the pointers, which are to statics that nothing else uses.
    unsafe {
        // A seed has only 32 bits, too few to keep a million tasks apart, so the whole state is
        // filled. Its first word is the library's own, and is written when the state is left.
        let [state, other] = [0, 1].map(|at| (&raw mut STATES[at]).cast::<i32>());
        initstate(1, state.cast(), 4 * STATE);
        initstate(1, other.cast(), 8);
        state.add(1).copy_from(words[32..].as_ptr(), STATE - 1);
        setstate(state.cast());
        libc::seed48(
            [words[29], words[30], words[31]]
                .map(|it| it as u16)
                .as_mut_ptr(),
        );
        let positive = (words[28] as u32 % (i32::MAX as u32 - 1) + 1) as i32;
        LIBRARIES.srand.inspect(|srand| srand(&positive));
    }
}

/// Seeds gfortran's `RANDOM_NUMBER`.
pub(crate) fn seed_random_number(words: &[i32; 64]) {
    // SAFETY: the descriptor tells of `words`, from which libgfortran reads as many as it needs.
    unsafe {
        let seed = Descriptor {
            first: words.as_ptr(),
            offset: -1,
            element_size: 4,
            version: 0,
            rank: 1,
            ty: 1,
            attribute: 0,
            span: 4,
            stride: 1,
            bounds: [1, words.len() as isize],
        };
        (LIBRARIES.random_seed).inspect(|put| put(null_mut(), &seed, std::ptr::null()));
    }
}

/// A file that a routine has left open.
#[derive(Clone, Copy)]
pub(crate) struct LeftOpen(pub RawFd);

impl LeftOpen {
    /// Puts `path` in its place, with the same mode and position. A forked child would otherwise
    /// move its parent's position, and write to its parent's file.
    pub fn reopen(self, path: &Path) -> io::Result<()> {
        use rustix::fs::{Mode, OFlags, SeekFrom, fcntl_getfl, open, seek, tell};
        // SAFETY: the descriptor stays open, since this process runs nothing else meanwhile.
        let old = unsafe { BorrowedFd::borrow_raw(self.0) };
        let new = open(path, fcntl_getfl(old)? | OFlags::CLOEXEC, Mode::empty())?;
        seek(&new, SeekFrom::Start(tell(old)?))?;
        let flags = rustix::io::fcntl_getfd(old)?;
        // SAFETY: the routine's descriptor stays open, for the same file or a copy of it.
        if unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&new), self.0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(rustix::io::fcntl_setfd(old, flags)?)
    }
}
