//! What a pool says of itself.

use ninf_runtime::DataHandle;
use ninf_runtime::agent::Stage;

use super::*;

#[ninf_remote]
fn join(gate: String, a: u64, b: u64) -> u64 {
    after(gate);
    a.checked_add(b).expect("it overflows")
}

#[test]
fn a_graph_is_shown_as_it_is_worked_off() -> ninf_runtime::Result<()> {
    let (pool, folder) = (site().pool(1)?, Folder::new());
    let first = join::remote(&pool, "", 1, 2).defer()?;
    let held = join::remote(&pool, folder.at("gate"), &first, 1).defer()?;
    let last: DataHandle<u64> = join::remote(&pool, "", &first, &held).defer()?;
    join::remote(&pool, "", &last, u64::MAX).defer()?;
    let stages = || Vec::from_iter(pool.status().graph.iter().map(|it| it.stage));
    eventually(|| stages() == [Stage::Done, Stage::Running, Stage::Waiting, Stage::Waiting]);
    let status = pool.status();
    assert_eq!(
        status.graph[2].after,
        [status.graph[0].id, status.graph[1].id]
    );
    assert_eq!((status.sites[0].busy, status.sites[0].idle), (1, 0));

    folder.file("gate", "");
    says(&pool.wait_deferred().unwrap_err(), &["it overflows"]);
    assert_eq!(
        stages(),
        [Stage::Done, Stage::Done, Stage::Done, Stage::Failed]
    );

    let mut sum = last;
    for _ in 0..1000 {
        sum = join::remote(&pool, "", &sum, 1).defer()?;
    }
    pool.wait_deferred()?;
    assert_eq!(stages(), [Stage::Done; 240]);
    Ok(())
}

#[test]
fn the_rest_of_a_dropped_map_counts_as_cancelled() -> ninf_runtime::Result<()> {
    let (pool, folder) = (site().pool(1)?, Folder::new());
    let gate = |at| {
        if at < 3 {
            String::new()
        } else {
            folder.at("gate")
        }
    };
    assert_eq!(
        pool.map(0..1000, |at| after::remote(&pool, gate(at)))
            .take(3)
            .count(),
        3
    );
    let status = pool.status();
    assert_eq!(
        (status.tasks, status.done, status.failed, status.cancelled),
        (Some(1000), 3, 0, 997)
    );
    Ok(())
}
