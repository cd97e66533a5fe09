//! What workers hold, as the kernel sees it.

use std::fs;

use crate::routines::*;
use crate::*;

/// Elements in 2 MiB.
const BIG: usize = 1 << 18;

/// The blocks of shared memory that a worker has.
fn blocks(pid: u32) -> usize {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let targets = links.filter_map(|it| fs::read_link(it.path()).ok());
    targets
        .filter(|it| it.to_string_lossy().contains("ninf-data"))
        .count()
}

/// The files under a folder.
fn files(folder: &std::path::Path) -> usize {
    let count = |it: fs::DirEntry| match it.path().is_dir() {
        true => files(&it.path()),
        false => usize::from(it.file_name().to_string_lossy().starts_with("ninf-")),
    };
    fs::read_dir(folder).map_or(0, |it| it.flatten().map(count).sum())
}

#[ninf_runtime::ninf_remote]
fn scratch(file: ninf_runtime::InFile) -> String {
    file.parent().unwrap().display().to_string()
}

#[test]
fn dropping_the_last_handle_frees_every_copy() {
    let site = site();
    let (workers, x) = (
        site.handles(2).unwrap(),
        DataHandle::new(vec![1; BIG]).unwrap(),
    );
    let pids = [0, 1].map(|at| total::remote(&workers[at], &x).call().unwrap().1);
    let clone = x.clone();
    drop(x);
    total::remote(&workers[0], ones()).call().unwrap();
    assert_eq!(pids.map(blocks), [1, 1]);
    drop(clone);
    eventually(|| pids.map(blocks) == [0, 0]);
}

#[test]
fn copies_are_evicted_first_and_the_rest_goes_to_the_disk() {
    let worker = site_with("data_memory = '7M'").handle().unwrap();
    let scratch = PathBuf::from(scratch::remote(&worker, "/dev/null").call().unwrap());
    let copies = Vec::from_iter((0..6).map(|at| DataHandle::new(vec![at; BIG]).unwrap()));
    let pids = Vec::from_iter(
        copies
            .iter()
            .map(|it| total::remote(&worker, it).call().unwrap().1),
    );
    assert!(blocks(pids[0]) <= 3 && copies[0].info().copies.is_empty());
    assert_eq!(files(&scratch), 0);

    let make = |at| {
        let (x, _) = filled::remote(&worker, BIG, at).defer().unwrap();
        x.wait().map(|()| x).unwrap()
    };
    let mut results = Vec::from_iter((0..8).map(make));
    assert!(copies.iter().all(|it| it.info().copies.is_empty()));
    assert!((5..=8).contains(&files(&scratch)), "{}", files(&scratch));
    for (at, x) in (0..).zip(&mut results) {
        assert_eq!(
            total::remote(&worker, &*x).call().unwrap().0,
            at * BIG as u64
        );
        add::remote(&worker, &mut *x, 10).defer().unwrap();
        assert_eq!(level(x), at + 10);
    }
    let too_big = DataHandle::new(vec![1; 5 * BIG]).unwrap();
    assert_eq!(
        total::remote(&worker, too_big).call().unwrap().0,
        5 * BIG as u64
    );
    drop(results);
    eventually(|| files(&scratch) == 0);
}

#[ninf_runtime::ninf_remote]
fn fill_the_disk() {
    set_limit(Resource::Fsize, 1 << 20);
}

#[test]
fn with_no_room_anywhere_the_new_call_fails_and_old_data_stays() {
    let worker = site_with("data_memory = '3M'").handle().unwrap();
    fill_the_disk::remote(&worker).call().unwrap();
    let [old, new] = [1, 2].map(|it| filled::remote(&worker, BIG, it).defer().unwrap().0);
    fails(
        new.wait(),
        ErrorKind::Resource,
        &["data_memory", "ulimit -f"],
    );
    assert_eq!(level(&old), 1);
}

#[test]
fn data_over_the_limit_on_a_call_is_refused_on_its_way_in_and_fetched_in_pieces() {
    let worker = site().with_max_call_size(10 * BYTES).handle().unwrap();
    fails(
        total::remote(&worker, DataHandle::new(vec![1; 11 * LEN]).unwrap()).call(),
        ErrorKind::Resource,
        &["max_call_size"],
    );
    assert_eq!(
        level(&filled::remote(&worker, 50 * LEN, 4).defer().unwrap().0),
        4
    );
}

#[test]
fn workers_that_ask_for_a_result_at_once_share_one_block() {
    let (pool, folder) = (pool(&site(), 6), Folder::new());
    let (x, _) = filled::remote(&pool, 32 * BIG, 2).defer().unwrap();
    x.wait().unwrap();
    let met = pool.map(0..6, |_| meet::remote(&pool, &x, folder.at(""), 6));
    let links = met.flat_map(|it| fs::read_dir(format!("/proc/{}/fd", it.unwrap().1)));
    let is_data =
        |it: &PathBuf| fs::read_link(it).is_ok_and(|it| it.to_string_lossy().contains("ninf-data"));
    let blocks = links
        .flatten()
        .flatten()
        .map(|it| it.path())
        .filter(is_data);
    let blocks: std::collections::HashSet<u64> = blocks
        .map(|it| std::os::unix::fs::MetadataExt::ino(&it.metadata().unwrap()))
        .collect();
    assert_eq!(blocks.len(), 1);
}
