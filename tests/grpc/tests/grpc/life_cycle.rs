//! Initialising and finalising.

use ninf_runtime::Arg;
use ninf_runtime::grpc::*;

use crate::common::*;

#[test]
fn everything_needs_initialization_and_ids_restart() {
    let _turn = Turn::take();
    assert_eq!(code(grpc_initialize(None)), 2);
    let [old] = echoes();
    let object = grpc_object_handle_default("grid/counter").unwrap();
    let (id, _) = grpc_call_async(old, echo(1)).unwrap();
    assert_eq!(id, SessionId(1));
    grpc_finalize().unwrap();

    let codes = [
        code(grpc_finalize()),
        code(grpc_set_program("grid", "server")),
        code(grpc_function_handle_array_default(0, "grid/echo")),
        code(grpc_function_handle_array_destruct(&[])),
        code(grpc_function_handle_is_ready(old)),
        code(grpc_object_handle_default("grid/counter")),
        code(grpc_object_handle_destruct(object)),
        code(grpc_call(old, echo(1))),
        code(grpc_invoke_async(object, "add", vec![])),
        code(grpc_get_handle(id)),
        code(grpc_wait(id)),
        code(grpc_wait_and(&[])),
        code(grpc_wait_or(&[])),
        code(grpc_wait_all()),
        code(grpc_wait_any()),
        code(grpc_probe(id)),
        code(grpc_probe_or(&[])),
        code(grpc_cancel(id)),
        code(grpc_cancel_all()),
        code(grpc_get_error(id)),
        code(grpc_get_failed_sessionid()),
    ];
    assert_eq!(codes, [1; 21]);

    grpc_initialize(None).unwrap();
    let [new] = echoes();
    assert_eq!(code(grpc_call(old, echo(1))), 7);
    assert_eq!(code(grpc_probe(id)), 8);
    assert_eq!(grpc_call_async(new, echo(1)).unwrap().0, SessionId(1));
}

#[test]
fn a_bad_configuration_file_is_refused() {
    let _turn = Turn::uninitialized();
    let missing = "no-such-client.conf".as_ref();
    assert_fails(grpc_initialize(Some(missing)), 3, "no-such-client.conf");
    let folder = Folder::new();
    let file = folder.file("client.conf", "<SERVER>\nhostnam a\n</SERVER>\n");
    assert_fails(grpc_initialize(Some(&file)), 4, ":2: `hostnam`");
    assert_eq!(code(grpc_wait_all()), 1);
    assert_eq!(code(grpc_initialize(None)), 0);
}

#[test]
fn finalize_ends_idle_and_busy_workers() {
    let _turn = Turn::take();
    let idle = grpc_function_handle_default("grid/pid").unwrap();
    let pid = last(grpc_call(idle, vec![Arg::none()]));
    let [busy] = echoes();
    let mut call = held(busy, 1);
    assert!(exists(pid));
    grpc_finalize().unwrap();
    assert!(!exists(pid));
    let written = std::io::Write::write(&mut call.gate, b"x");
    assert_eq!(written.unwrap_err().kind(), std::io::ErrorKind::BrokenPipe);
}

#[test]
fn error_strings_need_no_initialization() {
    let phrases: std::collections::HashSet<_> = (0..=21).map(grpc_error_string).collect();
    assert_eq!(phrases.len(), 22);
    assert_eq!(
        grpc_error_string(ErrorCode::SessionFailed),
        "Session failed"
    );
    assert_eq!(grpc_error_string(21), "GRPC_UNKNOWN_ERROR_CODE");
    assert_eq!(grpc_error_string(-1), "GRPC_UNKNOWN_ERROR_CODE");
}
