//! Growing and shrinking.

use std::collections::HashSet;
use std::time::Duration;

use ninf_runtime::{ErrorKind, PoolOptions, wait_all};
use support::*;

use super::{after, square};

#[test]
fn a_pool_grows_with_the_calls_and_gives_idle_workers_back() {
    let options = PoolOptions::new(3).least(0);
    let pool = site().pool_with(options.idle_timeout(Duration::from_millis(200)));
    let (pool, folder) = (pool.unwrap(), Folder::new());
    let submit = |_| after::remote(&pool, folder.at("gate")).submit().unwrap();
    let sessions: Vec<_> = (0..8).map(submit).collect();
    has_workers(&pool, &[3]);
    folder.file("gate", "");
    let pids: HashSet<_> = wait_all(sessions).into_iter().map(Result::unwrap).collect();
    has_workers(&pool, &[0]);
    assert_eq!(pool.sites()[0].started, 3);
    eventually(|| !pids.iter().any(exists));
    assert_eq!(square::remote(&pool, 5).call().unwrap(), 25);
}

#[test]
fn an_impossible_size_is_refused() {
    let site = site();
    fails(site.pool(0), ErrorKind::Config, &["from 1 to"]);
    let inverted = site.pool_with(PoolOptions::new(2).least(3));
    fails(
        inverted,
        ErrorKind::Config,
        &["size is 2, and `least` is 3"],
    );
}
