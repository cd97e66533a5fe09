//! Workers' `log` and `tracing` events at the client's subscriber.

use ninf_runtime::ninf_remote;
use support::*;

#[ninf_remote]
fn talk(count: u32, crashes: bool) {
    log::warn!(target: "mesh", "{count} cells");
    tracing::debug!(target: "solver", "unwanted");
    for step in 0..count {
        tracing::info!(target: "solver", step, residual = 0.5, name = "x", "stepped");
    }
    if crashes {
        std::process::abort();
    }
}

#[test]
fn they_arrive_in_order_before_the_result_and_despite_a_crash() {
    let site = site();
    // A subscriber is for the whole process, so the test runs again in one of its own.
    let Some(folder) = Folder::outer() else {
        return says(&succeed(&mut Folder::new().again(&[])), &["1 passed"]);
    };
    let file = std::fs::File::create(folder.path("log")).unwrap();
    let subscriber = tracing_subscriber::fmt().without_time().with_writer(file);
    subscriber.init();
    let (handle, count) = (site.handle().unwrap(), 20_000);
    let lines = || {
        let log = folder.read("log");
        let lines = log
            .lines()
            .filter(|it| it.contains("mesh:") || it.contains("solver:"));
        Vec::from_iter(lines.map(|it| it.trim().to_owned()))
    };
    let stepped =
        |step| format!("INFO solver: stepped step={step} residual=0.5 name=\"x\" worker=local:1");
    talk::remote(&handle, count, false).call().unwrap();
    let mut expected = vec![format!("WARN mesh: {count} cells worker=local:1")];
    expected.extend((0..count).map(stepped));
    assert!(lines() == expected, "{:?}", &lines()[..3]);

    talk::remote(&handle, 1, true).call().unwrap_err();
    assert_eq!(lines()[expected.len() + 1..], [stepped(0)]);
}
