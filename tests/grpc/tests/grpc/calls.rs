//! Arguments, callbacks and failures.

use std::sync::mpsc::channel;
use std::thread;

use ninf_runtime::Arg;
use ninf_runtime::grpc::*;
use ninf_runtime::model::Number;

use crate::common::*;

/// More than a socket holds.
const N: usize = 1 << 20;

fn question(number: i32) -> Vec<Arg<'static, 'static>> {
    vec![Arg::input(number), Arg::none(), Arg::none()]
}

fn scale<'i, 'o>(n: i32, x: &'i [f64], y: Arg<'i, 'o>, calls: Arg<'i, 'o>) -> Vec<Arg<'i, 'o>> {
    vec![Arg::input(n), Arg::input(2.0), Arg::input(x), y, calls]
}

#[test]
fn a_synchronous_call_writes_to_the_callers_memory() {
    let _turn = Turn::take();
    let handle = grpc_function_handle_default("grid/scale").unwrap();
    let x: Vec<f64> = (0..N).map(|at| at as f64).collect();
    let (mut y, mut calls) = (vec![0.0; N], 6);
    grpc_call(
        handle,
        scale(N as i32, &x, Arg::inout(&mut y), Arg::inout(&mut calls)),
    )
    .unwrap();
    assert!(x.iter().zip(&y).all(|(x, y)| 2.0 * x == *y));
    assert_eq!(calls, 7);
}

#[test]
fn an_asynchronous_call_is_done_with_its_inputs_on_return() {
    let _turn = Turn::take();
    let handle = grpc_function_handle_default("grid/scale").unwrap();
    let mut x = vec![0.0; N];
    let started = [1, 2, 3].map(|round| {
        x.fill(round.into());
        let args = scale(N as i32, &x, Arg::none(), Arg::input(vec![round]));
        (round, grpc_call_async(handle, args).unwrap().1)
    });
    x.fill(0.0);
    assert_eq!(code(started[0].1.take()), 12);
    grpc_wait_all().unwrap();
    for (round, results) in started {
        let values = results.take().unwrap();
        assert!(values[3].as_slice::<f64>().unwrap() == vec![2.0 * f64::from(round); N]);
        assert_eq!(last(Ok(values)), round + 1);
    }
}

#[test]
#[expect(unsafe_code, reason = "this is how C passes an array")]
fn raw_memory_receives_an_asynchronous_result() {
    let _turn = Turn::take();
    let handle = grpc_function_handle_default("grid/scale").unwrap();
    let mut y = [0.0; 2];
    // SAFETY: `y` is left alone until the session has been waited for.
    let place = unsafe { Arg::from_raw(Number::F64, y.as_mut_ptr().cast(), 2, true) };
    let (id, _) = grpc_call_async(handle, scale(2, &[1.0, 4.0], place, Arg::input([0]))).unwrap();
    grpc_wait(id).unwrap();
    assert_eq!(y, [2.0, 8.0]);
}

#[test]
fn a_call_that_cannot_start_retires_at_once() {
    let _turn = Turn::take();
    let handle = grpc_function_handle_default("grid/scale").unwrap();
    let args = |n| scale(n, &[1.0], Arg::none(), Arg::input([0]));
    assert_fails(grpc_call(handle, args(-1)), 18, "-1");
    assert_fails(grpc_call_async(handle, args(2)), 18, "x[n]");
    assert_eq!(last(grpc_call(handle, args(1))), 1);
    assert_eq!(
        [1, 2, 3, 4].map(|id| code(grpc_get_error(SessionId(id)))),
        [18, 18, 0, 8]
    );
    assert_eq!([1, 2, 3].map(|id| code(grpc_wait(SessionId(id)))), [8; 3]);
    let failed = [(); 3].map(|()| grpc_get_failed_sessionid().unwrap());
    assert_eq!(failed, [Some(SessionId(2)), Some(SessionId(1)), None]);
}

#[test]
fn a_crash_ends_its_handle_and_nothing_else() {
    let _turn = Turn::take();
    let [doomed, other] = echoes();
    let (earlier, results) = ended(doomed, 5);
    assert_fails(grpc_call(doomed, echo(FATAL)), 11, "grid/echo");
    let id = grpc_get_failed_sessionid().unwrap().unwrap();
    assert_fails(grpc_get_error(id), 10, "SIGKILL");
    assert_eq!(code(grpc_call(doomed, echo(1))), 18);
    assert_eq!(code(grpc_call_async(doomed, echo(1))), 18);
    assert_eq!(code(grpc_function_handle_is_ready(doomed)), 7);
    grpc_wait(earlier).unwrap();
    assert_eq!(last(results.take()), 5);
    assert_eq!(code(grpc_function_handle_destruct(doomed)), 0);
    assert_eq!(last(grpc_call(other, echo(6))), 6);
}

#[test]
fn a_synchronous_callback_runs_on_the_callers_thread_and_may_call() {
    let _turn = Turn::take();
    let handle = grpc_function_handle_default("grid/ask").unwrap();
    let ([helper], caller) = (echoes(), thread::current().id());
    let reply = grpc_call_with(handle, question(20), |position, values| {
        assert_eq!((position, thread::current().id()), (2, caller));
        assert_fails(grpc_call(handle, question(0)), 18, "its own handle");
        let asked = values[0].as_slice::<i32>()?[0];
        values[1].as_mut_slice()?[0] = last(grpc_call(helper, echo(asked + 1)));
        Ok(())
    });
    assert_eq!(reply.unwrap()[1].as_slice::<i32>().unwrap(), [21]);
    assert_fails(grpc_call(handle, question(0)), 11, "grpc_call_with");
}

#[test]
fn an_asynchronous_callback_runs_without_a_wait() {
    let _turn = Turn::take();
    let object = grpc_object_handle_default("grid/counter").unwrap();
    grpc_invoke(object, "add", vec![Arg::input(9), Arg::none()]).unwrap();
    let (tell, told) = channel();
    let look = move |_, values: &mut [ninf_runtime::Value]| {
        tell.send(values[0].as_slice::<i32>()?[0]).unwrap();
        Ok(())
    };
    let (id, _) = grpc_invoke_async_with(object, "show", vec![Arg::none()], look.clone()).unwrap();
    assert_eq!(told.recv(), Ok(9));
    grpc_wait(id).unwrap();
    grpc_invoke_with(object, "show", vec![Arg::none()], look).unwrap();
    assert_eq!(told.try_recv(), Ok(9));
}

#[test]
fn a_panicking_callback_retires_its_session() {
    let _turn = Turn::take();
    let handle = grpc_function_handle_default("grid/ask").unwrap();
    let call = || grpc_call_with(handle, question(1), |_, _| panic!("on purpose"));
    assert!(std::panic::catch_unwind(call).is_err());
    assert_eq!(grpc_get_failed_sessionid().unwrap(), Some(SessionId(1)));
    let (id, _) = grpc_call_async_with(handle, question(1), |_, _| Ok(())).unwrap();
    assert_eq!(code(grpc_wait(id)), 0);
}

#[test]
fn threads_share_a_handle_and_never_an_id() {
    let _turn = Turn::take();
    let [handle] = echoes();
    thread::scope(|scope| {
        for first in [0, 1000, 2000, 3000] {
            scope.spawn(move || {
                for value in first..first + 200 {
                    let (id, results) = grpc_call_async(handle, echo(value)).unwrap();
                    assert_eq!(last(grpc_call(handle, echo(value + 1))), value + 1);
                    assert_eq!(grpc_wait_or(&[id]).unwrap(), id);
                    assert_eq!(last(results.take()), value);
                }
            });
        }
    });
    assert_eq!(grpc_call_async(handle, echo(0)).unwrap().0, SessionId(1601));
}

#[test]
fn a_callback_that_waits_for_any_session_when_its_own_is_the_only_one_gets_an_error() {
    let _turn = Turn::take();
    let handle = grpc_function_handle_default("grid/ask").unwrap();
    let ((start, started), (sender, outcomes)) = (channel(), channel());
    let (id, _results) = grpc_call_async_with(handle, question(1), move |_, _| {
        let id = started.recv().unwrap();
        let waits = [grpc_wait_any().map(drop), grpc_wait_or(&[id]).map(drop)];
        sender.send(waits).unwrap();
        Ok(())
    })
    .unwrap();
    start.send(id).unwrap();
    for outcome in outcomes.recv().unwrap() {
        assert_fails(outcome, 18, "the callback `oracle` of grid/ask");
    }
    grpc_wait(id).unwrap();
}
