//! What each rank gets.

use std::sync::{Arc, Mutex};

use ninf_runtime::ndarray::array;
use ninf_runtime::{Arg, ErrorKind, Value};
use support::*;

use super::{Crew, all_end, call, gathered, roll};

fn texts(texts: &[Option<&str>]) -> Arg<'static, 'static> {
    let bytes = texts
        .iter()
        .map(|text| text.map(|it| it.as_bytes().to_vec()));
    Value::from_byte_strings(bytes.collect()).into()
}

#[test]
#[ignore = "needs Open MPI"]
fn values_are_broadcast_or_allocated_as_declared() {
    let crew = Crew::new();
    let handle = crew.local().handle().unwrap();
    // With n = 0 the arrays are NULL on every rank.
    for (n, total, seen) in [(3, 96, [4, 0, 0, 0]), (0, 0, [103, 100, 100, 100])] {
        let mut y = [1_i64, 2, 3, 4, 5, 6, 7, 8];
        let x = &[1, 2, 3, 4, 5, 6][..2 * n];
        let args = vec![
            Arg::input(3),
            Arg::input(2.0),
            Arg::input(n as i32),
            Arg::input(x),
            Arg::inout(&mut y),
            Arg::none(),
            Arg::input(&x[..n]),
            Arg::none(),
            Arg::none(),
        ];
        let results = call(&handle, "crew/numbers", args).unwrap();
        assert_eq!(results[7].as_slice::<i64>().unwrap(), [total]);
        assert_eq!(results[8].as_slice::<i64>().unwrap(), seen);
        assert_eq!(y, [4, 8, 12, 16, 20, 24, 28, 32]);
    }

    let with_private = |private| {
        let list = texts(&[Some("a"), Some(""), None]);
        let args = vec![texts(&[Some("word")]), list, texts(&[private]), Arg::none()];
        call(&handle, "crew/texts", args)
    };
    // Only rank 0 could notice this, and the others must not be left in the routine.
    fails(with_private(Some("\0")), ErrorKind::Argument, &["NUL"]);
    let joined: String = with_private(Some("mine")).unwrap().remove(3).get().unwrap();
    let lines: Vec<_> = joined.split('.').filter(|it| !it.is_empty()).collect();
    assert_eq!(lines[0], "word a,,NULL mine");
    assert_eq!(lines[1..], ["word a,,NULL NULL"; 3]);

    let ask = handle.routine("crew/ask").unwrap();
    let asked = ask.remote_with(&handle, vec![Arg::none(), Arg::none()], |_, values| {
        values[0] = 7.into();
        Ok(())
    });
    assert_eq!(
        asked.call().unwrap()[0].as_slice::<i64>().unwrap(),
        [7, -1, -1, -1]
    );
}

#[test]
#[ignore = "needs Open MPI, and 5 GiB of memory"]
fn an_array_may_be_longer_than_mpi_can_count() {
    let crew = Crew::new();
    let handle = crew.local().with_ranks(2).handle().unwrap();
    let n = (1 << 31) + 2;
    let mut bytes = vec![0_i8; n];
    (bytes[0], bytes[n / 2], bytes[n - 1]) = (1, 2, 4);
    let args = vec![Arg::input(n as i64), Arg::input(&bytes[..]), Arg::none()];
    assert_eq!(gathered(call(&handle, "crew/ends", args)), [7, 7]);
}

#[test]
#[ignore = "needs Open MPI"]
fn each_rank_of_each_object_has_its_own_state() {
    let crew = Crew::new();
    let printed = Arc::new(Mutex::new(String::new()));
    let sink = printed.clone();
    let site = crew
        .local()
        .with_entry("crew/tally")
        .with_output(move |output| {
            *sink.lock().unwrap() += &String::from_utf8_lossy(output.bytes);
        });
    let objects = site.handles(2).unwrap();
    let add = |at: usize, n| gathered(call(&objects[at], "add", vec![Arg::input(n), Arg::none()]));
    assert_eq!(add(0, 1), [1, 101, 201, 301]);
    assert_eq!(add(1, 5), [5, 105, 205, 305]);
    assert_eq!(add(0, 2), [3, 103, 203, 303]);

    let pids = roll(&objects[0]);
    objects[0].close().unwrap();
    all_end(&pids);
    let mut lines: Vec<_> = printed.lock().unwrap().lines().map(str::to_owned).collect();
    lines.sort();
    assert_eq!(
        lines,
        [0, 1, 2, 3].map(|rank| format!("rank {rank} had {}", 100 * rank + 3))
    );
    assert_eq!(add(1, 1), [6, 106, 206, 306]);
}

#[test]
#[ignore = "needs Open MPI"]
fn without_ranks_mpi_is_never_started() {
    let crew = Crew::new();
    let site = site().with_program(crew.0.path("crew"));
    let object = site.with_entry("crew/tally").handle().unwrap();
    says(
        &call(&object, "add", vec![Arg::input(1), Arg::none()]).unwrap_err(),
        &["crew/tally", "with_ranks", "GRPC_HANDLE_ATTR_MPI_NCPUS"],
    );
    let has_mpi = |handle| {
        let results = call(handle, "crew/plain", vec![Arg::none()]).unwrap();
        results[0].as_slice::<i32>().unwrap()[0]
    };
    assert_eq!(has_mpi(&object), 0);
    object.close().unwrap();
    // With ranks, a plain entry runs on the first alone.
    let ranks = crew.local().handle().unwrap();
    assert_eq!(has_mpi(&ranks), 1);
    roll(&ranks);
    says(
        &site.with_ranks(0).handle().unwrap_err(),
        &["1 to 65536 ranks"],
    );
}

#[test]
#[ignore = "needs Open MPI"]
fn every_rank_has_a_matrix_column_by_column() {
    let crew = Crew::new();
    let (handle, a) = (
        crew.local().handle().unwrap(),
        array![[1_i64, 2, 3], [4, 5, 6]],
    );
    let args = vec![Arg::input(2), Arg::input(&a), Arg::none()];
    assert_eq!(gathered(call(&handle, "crew/corners", args)), [4, 2, 5, 3]);
}
