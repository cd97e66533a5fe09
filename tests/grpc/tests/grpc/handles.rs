//! Making, asking about and destructing handles.

use ninf_runtime::grpc::*;
use ninf_runtime::{Arg, Timeouts};

use crate::common::*;

const SERVER: &str = env!("CARGO_BIN_EXE_grid-server");

fn add(amount: i32) -> Vec<Arg<'static, 'static>> {
    vec![Arg::input(amount), Arg::none()]
}

#[test]
fn a_bad_init_gives_18() {
    let _turn = Turn::take();
    assert_fails(
        grpc_function_handle_init("nowhere", "grid/echo"),
        18,
        "nowhere",
    );
    assert_fails(grpc_function_handle_init("", "grid/echo"), 18, "site");
    assert_fails(grpc_function_handle_default("grid/ecco"), 18, "grid/echo");
    assert_fails(
        grpc_object_handle_default("other/counter"),
        18,
        "grpc_set_program",
    );
    assert_fails(
        grpc_object_handle_array_default(0, "grid/counter"),
        18,
        "at least one",
    );
    assert_fails(grpc_set_program("grid/echo", SERVER), 18, "not a module");
}

#[test]
fn objects_keep_their_own_state_and_are_finalised() {
    let _turn = Turn::take();
    let objects = grpc_object_handle_array_init(2, "local", "grid/counter").unwrap();
    assert_eq!(last(grpc_invoke(objects[0], "add", add(2))), 2);
    assert_eq!(last(grpc_invoke(objects[1], "add", add(10))), 10);
    let (id, results) = grpc_invoke_async(objects[0], "add", add(3)).unwrap();
    grpc_wait(id).unwrap();
    assert_eq!(last(results.take()), 5);
    assert_eq!(grpc_object_handle_get_from_session(id).unwrap(), objects[0]);
    assert_eq!(code(grpc_get_handle(id)), 8);
    assert_eq!(code(grpc_object_handle_is_ready(objects[0])), 0);

    let folder = Folder::new();
    let path = Arg::input::<String>(folder.at("will"));
    grpc_invoke(objects[0], "bequeath", vec![path]).unwrap();
    grpc_object_handle_array_destruct(&objects).unwrap();
    assert_eq!(folder.read("will"), "5");
    assert_eq!(code(grpc_invoke(objects[0], "add", add(1))), 14);
    assert_eq!(code(grpc_object_handle_is_ready(objects[0])), 14);
    assert_eq!(code(grpc_object_handle_destruct(objects[1])), 14);
    assert_eq!(code(grpc_object_handle_get_from_session(id)), 18);
}

#[test]
fn functions_are_classes_but_not_the_reverse() {
    let _turn = Turn::take();
    let function = grpc_object_handle_init("local", "grid/echo").unwrap();
    assert_fails(
        grpc_invoke(function, "add", add(1)),
        18,
        "it has: __default__",
    );
    assert_eq!(last(grpc_invoke(function, "__default__", echo(4))), 4);
    let class = grpc_function_handle_default("grid/counter").unwrap();
    assert_fails(grpc_call(class, add(1)), 18, "is a class");
}

#[test]
fn array_destruct_stops_at_the_first_invalid_handle() {
    let _turn = Turn::take();
    let handles = grpc_function_handle_array_init(3, "local", "grid/pid").unwrap();
    let pid = |at: usize| last(grpc_call(handles[at], vec![Arg::none()]));
    let pids = [0, 1, 2].map(pid);
    grpc_function_handle_destruct(handles[1]).unwrap();
    assert_eq!(pids.map(exists), [true, false, true]);
    assert_eq!(code(grpc_function_handle_array_destruct(&handles)), 7);
    assert_eq!(pids.map(exists), [false, false, true]);
    assert_eq!(pid(2), pids[2]);
}

#[test]
fn destruct_gives_up_unwaited_sessions() {
    let _turn = Turn::take();
    let [handle] = echoes();
    let call = held(handle, 1);
    assert_eq!(code(grpc_function_handle_is_ready(handle)), 0);
    assert_eq!(
        grpc_function_handle_get_from_session(call.id).unwrap(),
        handle
    );
    assert_eq!(code(grpc_object_handle_get_from_session(call.id)), 8);
    grpc_function_handle_destruct(handle).unwrap();
    assert_fails(grpc_wait(call.id), 8, "destructed");
    assert_eq!(code(grpc_probe(call.id)), 12);
    assert_eq!(code(grpc_get_error(call.id)), 0);
    assert_eq!(code(grpc_get_handle(call.id)), 18);
    assert_eq!(grpc_wait_any().unwrap(), None);
}

#[test]
fn another_program_describes_itself() {
    let _turn = Turn::take();
    grpc_set_program("grid", SERVER).unwrap();
    let handle = grpc_function_handle_default("grid/pid").unwrap();
    assert_eq!(handle.routine().unwrap().method().params[0].name, "id");
    let pid = last(grpc_call(handle, vec![Arg::none()]));
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap();
    assert_eq!(program, std::fs::canonicalize(SERVER).unwrap());

    let object = grpc_object_handle_default("grid/counter").unwrap();
    assert_eq!(object.routine("add").unwrap().method().params.len(), 2);
    let unknown = grpc_function_handle_default("grid/ecco").unwrap();
    assert_fails(grpc_call(unknown, vec![]), 18, "grid/ecco");
}

#[test]
fn a_failed_launch_shows_at_the_first_call() {
    let _turn = Turn::take();
    grpc_set_program("grid", "/bin/false").unwrap();
    let [first, second] = echoes();
    assert_fails(grpc_call(first, echo(1)), 18, "before it connected");
    assert_fails(grpc_call_async(second, echo(1)), 18, "before it connected");
    assert_eq!(code(grpc_function_handle_is_ready(first)), 7);
    assert_eq!(
        code(grpc_function_handle_array_destruct(&[first, second])),
        0
    );
}

#[test]
fn time_limits_are_set_in_code() {
    let _turn = Turn::take();
    let short = std::time::Duration::from_millis(200);
    let mut attributes = HandleAttributes::default();
    attributes.function = Some("grid/echo".to_owned());
    attributes.execution_timeout = Some(short);
    let limited = grpc_function_handle_array_init_with_attr(1, &attributes).unwrap()[0];
    let [later, silent] = echoes();
    later
        .set_timeouts(Timeouts::new().execution(short))
        .unwrap();
    for handle in [limited, later] {
        let call = held(handle, 1);
        assert_eq!(
            (code(grpc_wait(call.id)), code(grpc_get_error(call.id))),
            (11, 16)
        );
    }

    silent
        .set_timeouts(Timeouts::new().heartbeat(short))
        .unwrap();
    let (id, _) = grpc_call_async(silent, echo(FROZEN)).unwrap();
    assert_fails(grpc_wait(id), 11, "heartbeat");
}
