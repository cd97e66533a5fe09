//! The C ABI of `ninf_abi.h`: running C routines, and what they may call in return.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsString, c_char, c_int, c_long, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use ninf_model::{Layout, Method, Mode, Param, Shape, Type};

use super::mpi::Table;
use crate::data::{Repr, Texts};
use crate::marshal::Signature;
use crate::{Arg, Error, ErrorKind, Result, Value, lock};

const ABI_VERSION: u32 = 4;

pub(crate) type NativeMethod = unsafe extern "C" fn(*const Runtime, *mut *mut c_void);

/// `struct ninf_module`.
#[repr(C)]
pub struct NativeModule {
    abi_version: u32,
    method_count: u32,
    description: *const c_char,
    methods: *const Option<NativeMethod>,
    mpi: *const Option<&'static Table>,
    effects: *const Findings,
    seed_fortran: Option<SeedFortran>,
}

pub(crate) type SeedFortran = extern "C" fn(&[i32; 64]) -> i32;

/// `struct ninf_effects`.
#[repr(C)]
struct Findings {
    flags: Effects,
    reason: *const c_char,
}

/// What the build has found in an entry's code, as the flags of `ninf_abi.h`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Effects(u32);

impl Effects {
    /// A routine in Rust is never isolated.
    pub const DECLINED: Self = Self(16);
    const PRINTS: u32 = 32;

    pub fn is_stateless(self) -> bool {
        self.0 & !Self::PRINTS == 0
    }

    pub fn prints(self) -> bool {
        self.0 & Self::PRINTS != 0
    }

    pub fn calls_unknown(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn seeds(self) -> bool {
        self.0 & 4 != 0
    }

    pub fn has_thread_locals(self) -> bool {
        self.0 & 8 != 0
    }

    pub fn is_declined(self) -> bool {
        self.0 & Self::DECLINED.0 != 0
    }

    pub fn is_isolated(self) -> bool {
        !self.is_stateless() && !self.is_declined()
    }
}

// SAFETY: generated C defines it, and all that it points to, as constant.
unsafe impl Sync for NativeModule {}

/// `struct ninf_runtime`.
#[repr(C)]
pub(crate) struct Runtime {
    callback: unsafe extern "C" fn(u32, *mut *mut c_void) -> c_int,
    is_cancelled: extern "C" fn() -> c_int,
    finish: extern "C" fn(),
    fail: unsafe extern "C" fn(*const c_char),
    allocate: unsafe extern "C" fn(u32, *const c_long) -> *mut c_void,
}

static RUNTIME: Runtime = Runtime {
    callback,
    is_cancelled,
    finish,
    fail,
    allocate,
};

/// Why the glue has refused the running call. The flag spares each call the lock.
static FAILURE: Mutex<Option<Error>> = Mutex::new(None);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// The OUT arrays whose shape the running routine decides, by position.
static ALLOCATED: Mutex<Vec<(usize, Param, Value)>> = Mutex::new(Vec::new());

/// The running routine's OUT and INOUT strings and file names.
static RETURNED: Mutex<Vec<Slots>> = Mutex::new(Vec::new());

/// Strings as a C routine has them.
struct Slots {
    position: usize,
    pointers: Vec<*mut c_char>,
    /// What the pointers first point to.
    _texts: Texts,
    copied: Option<Texts>,
}

// SAFETY: the pointers are read only during the routine that they were made for.
unsafe impl Send for Slots {}

impl NativeModule {
    pub(crate) fn method(&self, index: usize) -> Option<NativeMethod> {
        let listed = self.abi_version == ABI_VERSION && index < self.method_count as usize;
        // SAFETY: in this version the table has `method_count` elements.
        listed.then(|| unsafe { *self.methods.add(index) })?
    }

    /// The effects of a method's entry with their reason, and what seeds the module's Fortran.
    pub(crate) fn effects(&self, index: usize) -> Option<(Effects, String, Option<SeedFortran>)> {
        self.method(index)?;
        // SAFETY: in this version the table has an element for each method, with a string literal.
        let (flags, reason) = unsafe {
            let findings = &*self.effects.add(index);
            (findings.flags, CStr::from_ptr(findings.reason))
        };
        Some((flags, reason.to_string_lossy().into(), self.seed_fortran))
    }

    /// The MPI of a method's entry.
    pub(crate) fn mpi(&self, index: usize) -> Option<&'static Table> {
        let listed = self.abi_version == ABI_VERSION && index < self.method_count as usize;
        // SAFETY: in this version the table has `method_count` elements, unless it is NULL.
        (listed && !self.mpi.is_null()).then(|| unsafe { *self.mpi.add(index) })?
    }
}

pub(super) fn invoke(code: NativeMethod, method: &Method, values: &mut [Value]) -> Result<()> {
    let (mut inputs, mut returned) = (Vec::new(), Vec::new());
    let mut args = Vec::with_capacity(values.len());
    for (position, (param, value)) in method.params.iter().zip(values.iter_mut()).enumerate() {
        let Some(texts) = take_texts(value) else {
            args.push(first_or_null(value.bytes_mut()));
            continue;
        };
        let mut slots = Slots::new(position, texts)
            .map_err(|error| Signature::of(method).blame(param, error))?;
        args.push(first_or_null(&mut slots.pointers));
        if param.mode.is_returned() {
            returned.push(slots)
        } else {
            inputs.push(slots)
        }
    }
    let params = method.params.iter().enumerate();
    let mut open = params
        .filter(|(_, param)| matches!(param.shape, Shape::Dynamic(_)))
        .peekable();
    let allocates = open.peek().is_some();
    if allocates {
        *lock(&ALLOCATED) = open
            .map(|(at, param)| (at, param.clone(), Value::default()))
            .collect();
    }
    let returns_text = !returned.is_empty();
    if returns_text {
        *lock(&RETURNED) = returned;
    }
    // SAFETY: the glue was generated from the same signature that shaped `args`. What the
    // routine itself does is its author's affair, which is why it runs in a process of its own.
    unsafe { code(&RUNTIME, args.as_mut_ptr()) };
    if returns_text {
        finish();
        for slots in lock(&RETURNED).drain(..) {
            values[slots.position] = from_texts(
                &method.params[slots.position],
                slots.copied.unwrap_or_default(),
            );
        }
    }
    if allocates {
        (lock(&ALLOCATED).drain(..)).for_each(|(position, _, value)| values[position] = value);
    }
    if HAS_FAILED.load(Ordering::Relaxed) {
        HAS_FAILED.store(false, Ordering::Relaxed);
        return lock(&FAILURE).take().map_or(Ok(()), Err);
    }
    Ok(())
}

/// Makes a callback for a task's own process, which has sent these values. Numbers change in place.
pub(super) fn pass_on(position: usize, values: &mut [Value]) -> Result<Vec<Value>> {
    super::call_back(position, |signature| {
        let arg = |(param, value): (&Param, &mut Value)| match value.numbers() {
            Some((number, bytes)) => {
                let (count, first) = (bytes.len() / number.size(), value.bytes_mut().as_mut_ptr());
                // SAFETY: the value has `count` elements, and is borrowed until the answer has come.
                unsafe { Arg::from_raw(number, first, count, param.mode.is_returned()) }
            }
            None => std::mem::take(value).into(),
        };
        Ok(signature.params.iter().zip(values).map(arg).collect())
    })
}

/// Fails where [`invoke`] would, without running anything.
pub(super) fn check(method: &Method, values: &[Value]) -> Result<()> {
    for (param, value) in method.params.iter().zip(values) {
        if let Repr::Strings(texts) = &value.0 {
            let checked = texts.iter().flatten().try_for_each(|text| check_text(text));
            checked.map_err(|error| Signature::of(method).blame(param, error))?;
        }
    }
    Ok(())
}

fn check_text(text: &[u8]) -> Result<()> {
    match text.iter().position(|&byte| byte == 0) {
        Some(at) => Err(Error::argument(format!(
            "the text has a NUL at byte {at}, where C would cut it off"
        ))),
        None => Ok(()),
    }
}

impl Slots {
    fn new(position: usize, mut texts: Texts) -> Result<Self> {
        for text in texts.iter_mut().flatten() {
            check_text(text)?;
            text.push(0);
        }
        let pointers = texts
            .iter_mut()
            .map(|text| {
                text.as_mut()
                    .map_or(null_mut(), |text| text.as_mut_ptr().cast())
            })
            .collect();
        Ok(Self {
            position,
            pointers,
            _texts: texts,
            copied: None,
        })
    }
}

fn first_or_null<T>(slice: &mut [T]) -> *mut c_void {
    if slice.is_empty() {
        null_mut()
    } else {
        slice.as_mut_ptr().cast()
    }
}

/// Takes a value's strings, or copies its file names. `None` for any other value.
pub(super) fn take_texts(value: &mut Value) -> Option<Texts> {
    match &mut value.0 {
        Repr::Strings(texts) => Some(std::mem::take(texts)),
        Repr::Files(paths) => Some(
            paths
                .iter()
                .map(|path| Some(path.as_ref()?.as_os_str().as_bytes().into()))
                .collect(),
        ),
        _ => None,
    }
}

pub(super) fn from_texts(param: &Param, texts: Texts) -> Value {
    Value(match param.ty {
        Type::File => Repr::Files(
            texts
                .into_iter()
                .map(|text| Some(OsString::from_vec(text?).into()))
                .collect(),
        ),
        _ => Repr::Strings(texts),
    })
}

/// # Safety
/// There must be `count` slots, each NULL or a C string.
unsafe fn copy_texts(slots: *const *mut c_char, count: usize) -> Texts {
    // SAFETY: the caller guarantees `count` slots, each NULL or a C string.
    let copy = |at| unsafe {
        (*slots.add(at))
            .as_ref()
            .map(|_| CStr::from_ptr(*slots.add(at)).to_bytes().to_vec())
    };
    (0..count).map(copy).collect()
}

extern "C" fn finish() {
    for slots in lock(&RETURNED)
        .iter_mut()
        .filter(|slots| slots.copied.is_none())
    {
        // SAFETY: a routine must leave NULL or a string in each slot.
        slots.copied = Some(unsafe { copy_texts(slots.pointers.as_ptr(), slots.pointers.len()) });
    }
}

fn fail_with(error: Error) {
    lock(&FAILURE).get_or_insert(error);
    HAS_FAILED.store(true, Ordering::Relaxed);
}

/// # Safety
/// `reason` must be a C string.
unsafe extern "C" fn fail(reason: *const c_char) {
    // SAFETY: the caller guarantees that `reason` is a C string.
    fail_with(Error::argument(
        unsafe { CStr::from_ptr(reason) }.to_string_lossy(),
    ));
}

/// # Safety
/// `shape` must have a size for each dimension of the parameter at `position`.
unsafe extern "C" fn allocate(position: u32, shape: *const c_long) -> *mut c_void {
    let mut allocated = lock(&ALLOCATED);
    let Some((_, param, value)) = allocated.iter_mut().find(|it| it.0 == position as usize) else {
        return null_mut();
    };
    if let (&Type::Number(number), &Shape::Dynamic(Some(rank))) = (&param.ty, &param.shape) {
        // SAFETY: the caller guarantees a size for each dimension.
        let shape = unsafe { std::slice::from_raw_parts(shape, rank) };
        match Value::zeroed(
            number,
            shape.iter().map(|&size| size as usize).collect(),
            param.order,
        ) {
            Ok(made) => *value = made,
            Err(error) => fail_with(error),
        }
    }
    first_or_null(value.bytes_mut())
}

extern "C" fn is_cancelled() -> c_int {
    super::is_cancelled().into()
}

/// # Safety
/// `args` must be the argument list of the callback at `position`.
unsafe extern "C" fn callback(position: u32, args: *mut *mut c_void) -> c_int {
    let mut strings = Vec::new();
    let answer = super::call_back(position as usize, |signature| {
        let arg = |(at, param): (usize, &Param)| {
            let count = signature
                .layout(param, &[])?
                .as_ref()
                .map_or(1, Layout::elements);
            // SAFETY: the list has one pointer per parameter.
            let first = unsafe { *args.add(at) };
            if param.ty == Type::String && param.mode.is_returned() {
                strings.push((at, first.cast::<*mut c_char>()));
            }
            // SAFETY: it points to `count` elements, which wait for this function to return.
            unsafe { lend(param, first, count) }.map_err(|error| signature.blame(param, error))
        };
        signature.params.iter().enumerate().map(arg).collect()
    });
    match answer {
        Ok(values) => {
            for (at, slots) in strings {
                for (index, text) in values[at]
                    .as_byte_strings()
                    .unwrap_or_default()
                    .iter()
                    .enumerate()
                {
                    // SAFETY: the answer was checked to have one string per slot, and `strndup`
                    // reads no more than the length that it is given.
                    unsafe {
                        let copy = |text: &Vec<u8>| libc::strndup(text.as_ptr().cast(), text.len());
                        *slots.add(index) = text.as_ref().map_or(null_mut(), copy);
                    }
                }
            }
            1
        }
        Err(error) => {
            // The routine only learns that it failed, so the reason goes to the user.
            if error.kind() != ErrorKind::Cancelled {
                eprintln!("ninf: {error}");
            }
            0
        }
    }
}

/// # Safety
/// `first` must be NULL or point to `count` elements that last for `'a`.
unsafe fn lend<'a>(param: &Param, first: *mut c_void, count: usize) -> Result<Arg<'a, 'a>> {
    match (&param.ty, param.mode) {
        (_, Mode::Work) => Ok(Arg::none()),
        _ if first.is_null() && count > 0 => Err(Error::argument(format!(
            "expected {count} elements, but got NULL"
        ))),
        (Type::Number(number), mode) => {
            // SAFETY: the caller guarantees `count` elements that last for `'a`.
            Ok(unsafe { Arg::from_raw(*number, first.cast(), count, mode.is_returned()) })
        }
        (Type::String, Mode::Out) => Ok(Arg::none()),
        // SAFETY: the caller guarantees that `first` points to `count` elements.
        _ => Ok(from_texts(param, unsafe { copy_texts(first.cast(), count) }).into()),
    }
}
