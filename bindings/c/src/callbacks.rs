//! Running a C caller's callbacks, which get every parameter as a pointer.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::null_mut;

use ninf_runtime::model::{Param, Shape, Type};
use ninf_runtime::{Error, ErrorKind, Result, Routine, Value};

use crate::arguments::{texts, unsupported};
use crate::pointers::Text;

/// As in Ninf-G.
const MAX_PARAMS: usize = 32;

/// A call's function pointers, by their position among the parameters.
#[derive(Default)]
pub struct Functions(Vec<(usize, usize, Routine)>);

impl Functions {
    /// `function` may be NULL for a callback that the routine does not make.
    pub fn add(
        &mut self,
        routine: &Routine,
        at: usize,
        function: *mut c_void,
    ) -> std::result::Result<(), String> {
        let params = params(routine, at);
        let is_plain = |it: &Param| it.ty != Type::Serde && !matches!(it.shape, Shape::Dynamic(_));
        if params.len() > MAX_PARAMS {
            return Err(format!(
                "a callback in C has at most {MAX_PARAMS} parameters"
            ));
        }
        if !params.iter().all(is_plain) {
            return Err(unsupported());
        }
        let address = function.expose_provenance();
        self.0.push((at, address, routine.clone()));
        Ok(())
    }
}

fn params(routine: &Routine, at: usize) -> &[Param] {
    match &routine.method().params[at].ty {
        Type::Callback(params) => params,
        _ => &[],
    }
}

impl Functions {
    /// Runs the callback at `position` among the parameters.
    pub fn run(&self, position: usize, values: &mut [Value]) -> Result<()> {
        let null = || Error::new(ErrorKind::Callback, "its function pointer is NULL");
        let found = self.0.iter().find(|it| it.0 == position && it.1 != 0);
        let (_, function, routine) = found.ok_or_else(null)?;
        let params = params(routine, position);
        let mut pointers = [null_mut(); MAX_PARAMS];
        let mut lent = Vec::new();
        for (at, (param, value)) in params.iter().zip(values.iter_mut()).enumerate() {
            if let Type::Number(_) = param.ty {
                pointers[at] = first_or_null(value.bytes_mut());
                continue;
            }
            let owned = c_strings(std::mem::take(value));
            let start = |text: &Option<CString>| match text {
                // SAFETY: `owned` is kept beside the slots.
                Some(text) => unsafe { Text::new(text.as_ptr().cast()) },
                None => Text::NULL,
            };
            let mut slots: Vec<Text> = owned.iter().map(start).collect();
            pointers[at] = first_or_null(&mut slots);
            lent.push((at, slots, owned));
        }
        // SAFETY: the caller passed a function that takes these pointers.
        unsafe { call(*function, pointers) };
        for (at, slots, _) in &lent {
            values[*at] = texts(&params[*at].ty, slots);
        }
        Ok(())
    }
}

fn c_strings(value: Value) -> Vec<Option<CString>> {
    let bytes = match value.as_byte_strings() {
        Ok(texts) => texts.to_vec(),
        Err(_) => (value.get::<Vec<Option<PathBuf>>>().into_iter().flatten())
            .map(|path| Some(path?.into_os_string().into_vec()))
            .collect(),
    };
    let up_to_nul = |bytes: Vec<u8>| CString::new(bytes.split(|&byte| byte == 0).next()?).ok();
    bytes.into_iter().map(|text| up_to_nul(text?)).collect()
}

fn first_or_null<T>(slice: &mut [T]) -> *mut c_void {
    match slice {
        [] => null_mut(),
        all => all.as_mut_ptr().cast(),
    }
}

/// The caller clears the stack on every 64-bit Linux, so a function ignores surplus arguments.
#[rustfmt::skip]
unsafe fn call(function: usize, a: [*mut c_void; MAX_PARAMS]) {
    type P = *mut c_void;
    type Function = extern "C" fn(
        P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P,
        P, P, P, P, P, P, P, P, P, P, P, P, P, P, P, P,
    );
    let function = std::ptr::with_exposed_provenance::<c_void>(function);
    // SAFETY: the caller's.
    let function: Function = unsafe { std::mem::transmute(function) };
    function(
        a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13],
        a[14], a[15], a[16], a[17], a[18], a[19], a[20], a[21], a[22], a[23], a[24], a[25], a[26],
        a[27], a[28], a[29], a[30], a[31],
    );
}
