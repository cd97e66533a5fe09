//! Waiting, probing, and the life of a session id.

use ninf_runtime::grpc::*;

use crate::common::*;

#[test]
fn a_session_is_live_then_retired_then_forgotten() {
    let _turn = Turn::take();
    let [handle] = echoes();
    let Held { id, results, gate } = held(handle, 7);
    let asked = || {
        [
            code(grpc_probe(id)),
            code(grpc_get_error(id)),
            code(grpc_get_handle(id)),
        ]
    };
    assert_eq!(asked(), [12, 0, 0]);
    drop(gate);
    grpc_wait(id).unwrap();
    assert_eq!(asked(), [0, 0, 0]);
    assert_eq!([code(grpc_wait(id)), code(grpc_cancel(id))], [8, 8]);
    for value in 0..255 {
        grpc_call(handle, echo(value)).unwrap();
    }
    assert_eq!(asked(), [0, 0, 0]);
    grpc_call(handle, echo(0)).unwrap();
    assert_eq!(asked(), [8, 8, 8]);
    assert_eq!(last(results.take()), 7);
}

#[test]
fn nothing_to_wait_for() {
    let _turn = Turn::take();
    assert_eq!(code(grpc_wait_all()), 0);
    assert_eq!(grpc_wait_any().unwrap(), None);
    assert_eq!([code(grpc_wait_and(&[])), code(grpc_wait_or(&[]))], [8, 8]);
    assert_eq!(code(grpc_cancel_all()), 8);
    assert_eq!(code(grpc_probe_or(&[])), 13);
    assert_eq!(code(grpc_wait(SessionId(-1))), 8);
}

#[test]
fn probing_alone_advances_queued_calls() {
    let _turn = Turn::take();
    let [handle] = echoes();
    let first = held(handle, 1);
    let (second, _) = grpc_call_async(handle, echo(2)).unwrap();
    assert_eq!(code(grpc_probe_or(&[first.id, second])), 13);
    drop(first.gate);
    while code(grpc_probe(second)) == 12 {
        std::thread::yield_now();
    }
    assert_eq!(
        grpc_probe_or(&[second, first.id, SessionId(99)]).unwrap(),
        second
    );
    assert_eq!(code(grpc_probe_or(&[SessionId(99), second])), 8);
    assert_eq!(code(grpc_wait_and(&[first.id, second, second])), 0);
}

#[test]
fn a_list_with_a_stale_id_waits_for_nothing() {
    let _turn = Turn::take();
    let [handle] = echoes();
    let (stale, _) = ended(handle, 1);
    grpc_wait(stale).unwrap();
    let call = held(handle, 2);
    assert_eq!(code(grpc_wait_and(&[call.id, stale])), 8);
    assert_eq!(code(grpc_wait_or(&[call.id, stale])), 8);
    drop(call.gate);
    assert_eq!(code(grpc_wait(call.id)), 0);
}

#[test]
fn among_ended_sessions_the_order_of_the_list_wins() {
    let _turn = Turn::take();
    let [first, second] = echoes();
    let [a, b, c, d] = [second, first, first, second].map(|handle| ended(handle, 1).0);
    assert_eq!(grpc_wait_or(&[d, a, b]).unwrap(), d);
    let order = [(); 4].map(|()| grpc_wait_any().unwrap());
    assert_eq!(order, [Some(b), Some(c), Some(a), None]);
}

#[test]
fn wait_any_passes_over_running_calls_and_names_a_failure() {
    let _turn = Turn::take();
    let [slow, doomed] = echoes();
    let (running, dying) = (held(slow, 1), held(doomed, FATAL));
    drop(dying.gate);
    let error = grpc_wait_any().unwrap_err();
    assert_eq!(
        (error.code(), error.session()),
        (ErrorCode::SessionFailed, Some(dying.id))
    );
    assert_eq!(code(dying.results.take()), 11);
    assert_eq!(code(grpc_probe(dying.id)), 0);
    drop(running.gate);
    assert_eq!(grpc_wait_any().unwrap(), Some(running.id));
}

#[test]
fn wait_all_goes_on_after_a_failure() {
    let _turn = Turn::take();
    let [doomed, sound] = echoes();
    let (failed, _) = ended(doomed, FATAL);
    // That was the call that `ended` made behind it. A live session is not reported.
    assert_eq!(grpc_get_failed_sessionid().unwrap(), Some(SessionId(2)));
    assert_eq!(grpc_get_failed_sessionid().unwrap(), None);
    assert_eq!(code(grpc_get_error(failed)), 10);
    let (id, results) = grpc_call_async(sound, echo(3)).unwrap();
    assert_eq!(code(grpc_wait_all()), 11);
    assert_eq!(last(results.take()), 3);
    assert_eq!([code(grpc_wait(failed)), code(grpc_wait(id))], [8, 8]);
    assert_eq!(grpc_get_failed_sessionid().unwrap(), Some(failed));
}

#[test]
fn a_probe_does_not_rob_a_waiting_thread_of_its_wake_up() {
    let _turn = Turn::take();
    let [handle] = echoes();
    for value in 0..50 {
        let Held { id, gate, .. } = held(handle, value);
        let waiter = std::thread::spawn(move || grpc_wait_or(&[id]).unwrap());
        for _ in 0..100 {
            std::thread::yield_now();
            assert_eq!(code(grpc_probe(id)), 12);
        }
        drop(gate);
        assert_eq!(waiter.join().unwrap(), id);
    }
}

#[test]
fn wait_any_drains_many_sessions_in_the_order_of_each_handles_calls() {
    const EACH: usize = 25_000;
    let _turn = Turn::take();
    let [slow, first, second] = echoes();
    let running = held(slow, 1);
    let start = |handle| grpc_call_async(handle, echo(1)).unwrap().0;
    let ids: Vec<_> = (0..EACH)
        .flat_map(|_| [start(first), start(second)])
        .collect();
    let drained: Vec<_> = (ids.iter().map(|_| grpc_wait_any().unwrap().unwrap())).collect();
    for parity in 0..2 {
        let of_handle = |id: &&SessionId| id.0 % 2 == parity;
        assert!((drained.iter().filter(of_handle)).eq(ids.iter().filter(of_handle)));
    }
    drop(running.gate);
    let rest = [(); 2].map(|()| grpc_wait_any().unwrap());
    assert_eq!(rest, [Some(running.id), None]);
}
