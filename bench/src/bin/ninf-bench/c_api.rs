//! `grpc_call`, called as C calls it, beside the Rust stub.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};

use harness::{array, ends};
use ninf as _;
use ninf_runtime::Client;

use crate::table::{Table, Target};
use crate::{Result, bench};

type Handle = [u64; 6];

unsafe extern "C" {
    fn grpc_initialize(file: *const c_char) -> c_int;
    safe fn grpc_finalize() -> c_int;
    fn grpc_function_handle_default(handle: *mut Handle, function: *const c_char) -> c_int;
    fn grpc_call(handle: *const Handle, ...) -> c_int;
}

pub fn run(client: &Client, table: &mut Table) -> Result {
    let ours = client.site("local")?.handle()?;
    // SAFETY: the name is a C string.
    assert_eq!(unsafe { grpc_initialize(c"/dev/null".as_ptr()) }, 0);
    let (empty, put) = (handle(c"bench/empty"), handle(c"bench/put"));
    table.compare(
        "empty `grpc_call`, beside the Rust stub",
        Target::Time(1.1),
        // SAFETY: the routine has no parameters.
        || assert_eq!(unsafe { grpc_call(&empty) }, 0),
        || bench::empty::remote(&ours).call().unwrap(),
    );
    for (size, bytes) in [("64 bytes", 64), ("1 MiB", 1 << 20)] {
        let a = array(bytes);
        let (n, sum) = (a.len() as i64, ends(&a));
        table.compare(
            &format!("`grpc_call` with {size} in, beside the same"),
            Target::Time(1.1),
            || {
                let mut result = 0.0f64;
                // SAFETY: these are the routine's parameters.
                let code = unsafe { grpc_call(&put, n, a.as_ptr(), &raw mut result) };
                assert_eq!((code, result), (0, sum));
            },
            || assert_eq!(bench::put::remote(&ours, n, &a).call().unwrap(), sum),
        );
    }
    assert_eq!(grpc_finalize(), 0);
    Ok(())
}

fn handle(function: &CStr) -> Handle {
    let mut handle = Handle::default();
    // SAFETY: the struct has a handle's size, and the name is a C string.
    let code = unsafe { grpc_function_handle_default(&mut handle, function.as_ptr()) };
    assert_eq!(code, 0);
    handle
}
