//! Where data stays, and how it gets from one worker to another.

use ninf_runtime::{DataMode, PoolOptions, RoundRobin, Traffic};

use crate::routines::*;
use crate::*;

#[test]
fn volatile_data_is_gone_after_its_use() {
    let (worker, x) = (handle(), ones().with_mode(DataMode::Volatile));
    let y = plus::remote(&worker, &x, &x)
        .defer()
        .unwrap()
        .with_mode(DataMode::Volatile);
    assert_eq!(total::remote(&worker, &y).call().unwrap().0, 2 * LEN as u64);
    assert!(x.info().copies.is_empty());
    fails(
        total::remote(&worker, &y).call(),
        ErrorKind::DataLost,
        &["volatile"],
    );
    // The client still has this one.
    total::remote(&worker, &x).call().unwrap();
    assert_eq!(x.info().traffic.sent, 2 * BYTES);
}

#[test]
fn sticky_data_is_changed_where_it_is_whatever_the_scheduler_likes() {
    let options = PoolOptions::new(3).scheduler(RoundRobin::default());
    let pool = site().pool_with(options).unwrap();
    has_workers(&pool, &[3]);
    let places = |mode| {
        let mut x = ones().with_mode(mode);
        let mut pids =
            Vec::from_iter((0..6).map(|_| add::remote(&pool, &mut x, 1).call().unwrap()));
        assert_eq!(level(&x), 7);
        pids.dedup();
        (pids.len(), x.info().traffic.copied / BYTES)
    };
    assert_eq!(places(DataMode::Sticky), (1, 0));
    assert_eq!(places(DataMode::Persistent), (6, 5));
}

#[test]
fn the_worker_that_holds_the_input_is_preferred() {
    let pool = pool(&site(), 3);
    let mut x = DataHandle::new(vec![1; 1 << 20]).unwrap();
    let home = add::remote(&pool, &mut x, 1).call().unwrap();
    assert!((0..10).all(|_| total::remote(&pool, &x).call().unwrap().1 == home));
}

/// What moves when four workers read one result.
fn spread(site: &Site, len: usize) -> Traffic {
    let (pool, folder) = (pool(site, 4), Folder::new());
    let (x, _) = filled::remote(&pool, len, 2).defer().unwrap();
    x.wait().unwrap();
    for sum in pool.map(0..4, |_| meet::remote(&pool, &x, folder.at(""), 4)) {
        assert_eq!(sum.unwrap().0, 2 * len as u64);
    }
    assert_eq!(x.info().copies.len(), 4);
    pool.traffic()
}

#[test]
fn workers_on_one_host_copy_small_data_and_share_big_data() {
    let site = site();
    let (small, big) = (spread(&site, LEN), spread(&site, 1 << 18));
    assert_eq!((small.sent, small.fetched, small.copied), (0, 0, 3 * BYTES));
    assert_eq!(
        (big.sent, big.fetched, big.copied, big.shared),
        (0, 0, 0, 3 << 21)
    );
}

#[test]
fn without_direct_transfers_data_goes_through_the_client() {
    let moved = spread(&site_with("peer_transfers = false"), LEN);
    assert_eq!(
        (moved.sent, moved.fetched, moved.copied),
        (3 * BYTES, 3 * BYTES, 0)
    );
}

#[test]
fn a_result_outlives_its_pool_and_goes_to_another() {
    let site = site();
    let (x, pid) = filled::remote(&site.pool(1).unwrap(), LEN, 5)
        .defer()
        .unwrap();
    let (pid, worker) = ({ pid }.fetch::<u32>().unwrap(), site.handle().unwrap());
    let y = plus::remote(&worker, x, ones()).defer().unwrap();
    assert_eq!((level(&y), worker.traffic().copied), (6, BYTES));
    eventually(|| !exists(pid));
}
