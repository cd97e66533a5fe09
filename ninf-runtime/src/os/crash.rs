//! Takes a backtrace when a signal is about to end the process.
//!
//! Nothing is safe in a process that has crashed, so the handler only forks and waits for a
//! limited time. The child reads the stack and the debug information, and may fail or hang.
//! The signal then goes to whatever would have had it without us.

use std::backtrace::Backtrace;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::time::{Duration, Instant};

const SIGNALS: [c_int; 5] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGABRT,
];
/// The handler needs little, but a processor's registers alone can take 11 KiB.
const HANDLER_STACK: usize = 128 << 10;
const CHILD_STACK: usize = 2 << 20;
/// The child reads the debug information of a big program from a slow disk in this time.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(2);
/// Endless recursion leaves far more frames than anyone reads.
const MOST_FRAMES: usize = 100;
/// A fault this close to the stack pointer is taken for an overflow.
const NEAR_STACK: usize = 64 << 10;
#[cfg(target_arch = "x86_64")]
const RETURN: u8 = 0xc3;

/// What the child found.
pub(crate) struct Crash {
    pub signal: c_int,
    pub backtrace: Backtrace,
    /// The address in `backtrace` of the frame that crashed. Those before it are ours.
    pub first: usize,
    pub is_overflow: bool,
    /// Whether frames were left out after the last.
    pub is_cut: bool,
}

struct Setup {
    report: fn(&Crash),
    earlier: [libc::sigaction; SIGNALS.len()],
}

/// The arguments of the handler, for the child.
struct Fault {
    info: *const libc::siginfo_t,
    context: *const libc::ucontext_t,
}

static SETUP: OnceLock<Setup> = OnceLock::new();
static FAULT: AtomicPtr<Fault> = AtomicPtr::new(null_mut());
static IS_REPORTED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: *mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

/// From now on, the first crash has `report` run in a copy of the process.
/// Only the calling thread gets a stack on which to handle the overflow of its own.
pub(crate) fn on_crash(report: fn(&Crash)) {
    // SAFETY: all zeroes is a valid `sigaction`. The new stack is never unmapped, and the handler
    // finds `SETUP` filled in.
    unsafe {
        if let Some(ss_sp) = new_stack(HANDLER_STACK) {
            let stack = libc::stack_t {
                ss_sp,
                ss_flags: 0,
                ss_size: HANDLER_STACK,
            };
            libc::sigaltstack(&stack, null_mut());
        }
        let earlier = SIGNALS.map(|signal| {
            let mut action = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action
        });
        if SETUP.set(Setup { report, earlier }).is_ok() {
            for signal in SIGNALS {
                install(signal, handle, libc::SA_ONSTACK);
            }
        }
    }
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn install(signal: c_int, handler: Handler, flags: c_int) {
    // SAFETY: all zeroes is a valid `sigaction`, and the handler has the type for `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | flags;
        libc::sigaction(signal, &action, null_mut());
    }
}

fn new_stack(size: usize) -> Option<*mut c_void> {
    use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel chooses an address that is not in use.
    unsafe { mmap_anonymous(null_mut(), size, access, MapFlags::PRIVATE) }.ok()
}

/// This makes system calls only: it takes no lock and allocates nothing.
extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    super::held::await_held();
    let mut fault = Fault {
        info,
        context: context.cast(),
    };
    if (FAULT.compare_exchange(null_mut(), &raw mut fault, SeqCst, SeqCst)).is_ok() {
        if !run_child() {
            let note = b"ninf: there is no backtrace, since the stack or the heap is too damaged; \
                         look for an array that is overrun\n";
            let _ = rustix::io::write(rustix::stdio::stderr(), note);
        }
        IS_REPORTED.store(true, SeqCst);
    }
    // Threads often crash together, and the second must not end the process under the first.
    let start = Instant::now();
    while !IS_REPORTED.load(SeqCst) && start.elapsed() < PATIENCE {
        std::thread::sleep(PAUSE);
    }
    let earlier = SETUP.get().into_iter().flat_map(|setup| &setup.earlier);
    // SAFETY: each action is one that the kernel gave us, and so is `info`.
    unsafe {
        for (_, action) in SIGNALS.iter().zip(earlier).filter(|it| *it.0 == signal) {
            libc::sigaction(signal, action, null_mut());
        }
        // A fault happens again when this returns, but a signal that was sent does not.
        if (*info).si_code <= 0 {
            libc::raise(signal);
        }
    }
}

/// Gives false if the child crashed or ran out of time.
fn run_child() -> bool {
    let Some(stack) = new_stack(CHILD_STACK) else {
        return true;
    };
    let (start, mut status) = (Instant::now(), 0);
    // SAFETY: the child has its own copy of the memory. `fork` would wait for malloc's locks.
    // The child is signalled only while it is unreaped.
    unsafe {
        let top = stack.byte_add(CHILD_STACK);
        let child = libc::clone(child_main, top, libc::SIGCHLD, null_mut());
        while child > 0 && libc::waitpid(child, &mut status, libc::WNOHANG) == 0 {
            if start.elapsed() > PATIENCE {
                libc::kill(child, libc::SIGKILL);
                return false;
            }
            std::thread::sleep(PAUSE);
        }
    }
    status == 0
}

extern "C" fn child_main(_: *mut c_void) -> c_int {
    extern "C" fn give_up(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        super::exit_at_once(1)
    }
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    // SAFETY: this process has one thread, and none of its thread-locals is borrowed here.
    unsafe {
        let mut mask = std::mem::zeroed();
        libc::sigfillset(&mut mask);
        // A crash of the child must leave no core file, and reach no handler of the user's.
        for signal in SIGNALS {
            install(signal, give_up, libc::SA_ONSTACK);
            libc::sigdelset(&mut mask, signal);
        }
        install(libc::SIGUSR1, examine, 0);
        libc::sigdelset(&mut mask, libc::SIGUSR1);
        libc::sigprocmask(libc::SIG_SETMASK, &mask, null_mut());
        libc::dl_iterate_phdr(Some(reset_thread_locals), null_mut());
        // The C library keeps its tables of characters among those.
        libc::uselocale(usize::MAX as libc::locale_t);
        libc::kill(libc::getpid(), libc::SIGUSR1);
    }
    1
}

/// Makes this thread look new to a library. malloc then gives it a fresh arena, in place of the
/// one that the crash may have left locked or corrupt.
unsafe extern "C" fn reset_thread_locals(
    library: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes its own memory: the block has `p_memsz` bytes, and the first
    // `p_filesz` of them start as a copy of the segment.
    unsafe {
        let library = &*library;
        let segments = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
        let block = library.dlpi_tls_data.cast::<u8>();
        if let Some(tls) = segments.iter().find(|it| it.p_type == libc::PT_TLS)
            && !block.is_null()
        {
            block.write_bytes(0, tls.p_memsz as usize);
            let image = (library.dlpi_addr + tls.p_vaddr) as *const u8;
            block.copy_from(image, tls.p_filesz as usize);
        }
    }
    0
}

/// The unwinder follows a handler's saved registers. So this handler, on the child's roomy stack,
/// swaps in those of the crash.
extern "C" fn examine(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: `FAULT` points into the copy of the crashed thread's stack. The child may change its
    // copy, and a bad address there ends only the child.
    let crash = unsafe {
        let fault = &*FAULT.load(SeqCst);
        let registers = &raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        registers.write((*fault.context).uc_mcontext);
        let address = ((*fault.info).si_code > 0).then(|| (*fault.info).si_addr() as usize);
        let is_access = (*fault.info).si_signo == libc::SIGSEGV;
        let has_left = is_access && avoid_bad_address(registers, address);
        let frames = walk();
        let Some(top) = frames.first() else {
            super::exit_at_once(1)
        };
        // On ARM, the unwinder gives the signal's own frame as the top of the stack.
        #[cfg(target_arch = "aarch64")]
        let stack = (*registers).sp as usize;
        #[cfg(not(target_arch = "aarch64"))]
        let stack = top.stack;
        let is_near = |address: usize| address.abs_diff(stack) < NEAR_STACK;
        let first = match frames.get(1) {
            _ if has_left => top.address,
            _ if step_inside(registers) => top.address + 1,
            // The byte before a function's first is another function's.
            Some(caller) if top.address == top.function => caller.address,
            _ => top.address,
        };
        let is_cut = frames.len() == MOST_FRAMES;
        if let ([.., last, dropped], true) = (&frames[..], is_cut) {
            // The unwinder stops at a return address of zero.
            let words = (last.stack..dropped.stack).step_by(size_of::<usize>());
            for word in words.map(|at| at as *mut usize) {
                if word.read() == dropped.address {
                    word.write(0);
                }
            }
        }
        Crash {
            signal: (*fault.info).si_signo,
            backtrace: Backtrace::force_capture(),
            first,
            is_overflow: is_access && address.is_some_and(is_near),
            is_cut,
        }
    };
    SETUP.get().inspect(|setup| (setup.report)(&crash));
    super::exit_at_once(0)
}

struct Frame {
    address: usize,
    function: usize,
    stack: usize,
}

/// The first frames from the interrupted one outwards.
fn walk() -> Vec<Frame> {
    extern "C" fn visit(frame: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its own frame, and the vector below.
        unsafe {
            let (frames, mut was_interrupted) = (&mut *frames.cast::<Vec<Frame>>(), 0);
            let address = _Unwind_GetIPInfo(frame, &mut was_interrupted);
            if was_interrupted != 0 || !frames.is_empty() {
                frames.push(Frame {
                    address,
                    function: _Unwind_GetRegionStart(frame),
                    stack: _Unwind_GetCFA(frame),
                });
            }
            (frames.len() == MOST_FRAMES).into()
        }
    }
    let mut frames = Vec::new();
    // SAFETY: `visit` expects this vector.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

/// Keeps the unwinder from following a bad address. After a call through a bad pointer it goes
/// back to the caller, and gives true. After a return to one, the frames end at that return.
///
/// # Safety
/// `registers` must be those of a signal frame in the child.
unsafe fn avoid_bad_address(registers: *mut libc::mcontext_t, address: Option<usize>) -> bool {
    // SAFETY: the caller's. A call leaves its return address on top of the stack.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        let (all, pc, sp) = (&mut (*registers).gregs, libc::REG_RIP, libc::REG_RSP);
        if address == Some(all[pc as usize] as usize) {
            all[pc as usize] = *(all[sp as usize] as *const i64);
            all[sp as usize] += 8;
            return true;
        }
        if *(all[pc as usize] as *const u8) == RETURN {
            *(all[sp as usize] as *mut usize) = 0;
        }
    }
    let _ = (registers, address);
    false
}

/// The standard library takes each address for a return address, and looks up the byte before it.
/// This moves the program counter a byte on, where that is safe, and says whether it did.
///
/// # Safety
/// As for [`avoid_bad_address`].
unsafe fn step_inside(registers: *mut libc::mcontext_t) -> bool {
    // SAFETY: the caller's. The unwinder has just read the same code.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        let pc = &mut (*registers).gregs[libc::REG_RIP as usize];
        // These are `push`, `pop`, `ret` and `leave`. The frame is laid out differently after them.
        if !matches!(*(*pc as *const u8), 0x50..=0x5f | RETURN | 0xc9) {
            *pc += 1;
            return true;
        }
    }
    // SAFETY: the caller's.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        (*registers).pc += 1;
    }
    cfg!(target_arch = "aarch64")
}

/// The file name of the shared library that holds `address`, unless Ninf is linked into that file.
pub(crate) fn library_at(address: usize) -> Option<String> {
    let find = |address: usize| {
        // SAFETY: all zeroes is a valid `Dl_info`, and a name that `dladdr` gives is a C string.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as *const _, &mut info) != 0 && !info.dli_fname.is_null())
                .then(|| CStr::from_ptr(info.dli_fname).to_string_lossy())
        }
    };
    let path = find(address)
        .filter(|path| find(library_at as *const () as usize).as_ref() != Some(path))?;
    path.rsplit('/').next().map(str::to_owned)
}

/// A C++ name as it was written, if the program has a C++ library to ask.
pub(crate) fn demangle(name: &str) -> Option<String> {
    type Demangle =
        unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: the Itanium C++ ABI gives the function this type. It returns a C string or NULL.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"__cxa_demangle".as_ptr());
        let demangle = std::mem::transmute::<*mut c_void, Option<Demangle>>(found)?;
        let text = demangle(name.as_ptr(), null_mut(), null_mut(), null_mut());
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}
