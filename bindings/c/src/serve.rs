//! The main program of a server executable that is linked without Rust.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use ninf_runtime::embed::{NativeModule, register_native};
use ninf_runtime::model::Interface;

/// The start of `struct ninf_module`, which is the same in every version.
#[repr(C)]
struct Head {
    _abi_version: u32,
    _method_count: u32,
    description: *const c_char,
}

/// See `ninf_serve.h`.
///
/// # Safety
///
/// `modules` has `count` pointers to generated modules, and `argc` and `argv` are `main`'s.
#[unsafe(no_mangle)]
unsafe extern "C" fn ninf_serve(
    modules: *const &'static NativeModule,
    count: usize,
    argc: c_int,
    argv: *const *const c_char,
) -> c_int {
    let mut descriptions = Vec::new();
    for at in 0..count {
        // SAFETY: by the contract above; a generated module's description is a string literal.
        let (module, description) = unsafe {
            let module = *modules.add(at);
            let head = &*std::ptr::from_ref(module).cast::<Head>();
            (module, CStr::from_ptr(head.description))
        };
        let description = description.to_str().unwrap_or_default();
        register_native(module, description);
        descriptions.push(description);
    }
    let args: Vec<_> = (1..usize::try_from(argc).unwrap_or(0))
        // SAFETY: `argv` has `argc` strings.
        .map(|at| OsStr::from_bytes(unsafe { CStr::from_ptr(*argv.add(at)) }.to_bytes()))
        .collect();
    if args.first().is_some_and(|first| *first == "-i") {
        return match write_xml(&descriptions, args.get(1).copied()) {
            Ok(()) => 0,
            Err(error) => {
                eprintln!("error: {error}");
                1
            }
        };
    }
    // As in a Rust program: a peer that has gone must be an error, and not our death. A handler,
    // unlike `SIG_IGN`, is not passed on to the programs that a routine runs.
    extern "C" fn ignore(_: c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGPIPE, ignore as *const () as libc::sighandler_t) };
    ninf_runtime::serve()
}

fn write_xml(descriptions: &[&str], file: Option<&OsStr>) -> Result<(), String> {
    let mut xml = String::new();
    for description in descriptions {
        let interface = Interface::from_description(description).map_err(|e| e.to_string())?;
        xml.extend(interface.entries.iter().map(|entry| entry.to_ninfg_xml()));
    }
    match file {
        Some(file) => std::fs::write(file, xml)
            .map_err(|error| format!("cannot write {}: {error}", file.display())),
        None => (std::io::stdout().write_all(xml.as_bytes())).map_err(|error| error.to_string()),
    }
}
