//! Items in modules, functions and libraries, and beside an IDL module.

use ninf_runtime::{ErrorKind, ninf_remote};
use support::*;

ninf_runtime::include_idl!("linalg");

macro_rules! named {
    ($module:ident) => {
        mod $module {
            #[ninf_runtime::ninf_remote]
            pub fn name() -> String {
                stringify!($module).to_owned()
            }
        }
    };
}

named!(east);
named!(west);

#[ninf_remote(module = "fixed")]
fn r#type(r#in: u8, target: u8, _: u8, values: u8) -> u8 {
    r#in + target + values
}

#[test]
fn equal_names_do_not_clash() {
    #[ninf_remote]
    fn name() -> String {
        "inner".to_owned()
    }

    let handle = handle();
    let names = [
        east::name::remote(&handle),
        west::name::remote(&handle),
        name::remote(&handle),
    ];
    assert_eq!(
        names.map(|call| call.call().unwrap()),
        ["east", "west", "inner"]
    );
    assert_eq!(
        linalg::mmul::remote(&handle, 1, 2.0, 3.0).call().unwrap()[[0, 0]],
        6.0
    );
}

#[test]
fn a_librarys_function_runs_in_the_worker() {
    let handle = handle();
    assert_ne!(
        ninf_plain_tests::pid::remote(&handle).call().unwrap(),
        ninf_plain_tests::pid()
    );
    assert_eq!(
        handle
            .routine("ninf_plain_tests/pid")
            .unwrap()
            .method()
            .description,
        "The process that runs it."
    );
    fails(
        handle.routine("unlinked/pid"),
        ErrorKind::UnknownEntry,
        &["use mylib as _;"],
    );
}

#[test]
fn the_module_can_be_named_and_any_identifier_used() {
    let handle = handle();
    assert_eq!(r#type::remote(&handle, 1, 2, 100, 4).call().unwrap(), 7);
    assert_eq!(
        handle.routine("fixed/type").unwrap().method().params[0].name,
        "in"
    );
}
