//! A task sees exactly the calls on every worker that were made before it.

use ninf_runtime::{DataMode, PoolOptions, ninf_remote};

use crate::routines::wait_for;
use crate::*;

struct Dial(u64);

#[ninf_remote]
impl Dial {
    fn new() -> Self {
        Self(0)
    }

    fn set(&mut self, value: u64) {
        self.0 = value;
    }

    fn set_and_fail(&mut self, value: u64) -> std::result::Result<(), String> {
        self.0 = value;
        Err("too late".to_owned())
    }

    /// The first call with a `mark` ends its worker.
    fn get(&self, micros: u64, mark: String) -> u64 {
        std::thread::sleep(std::time::Duration::from_micros(micros));
        if std::fs::File::create_new(mark).is_ok() {
            kill(std::process::id());
        }
        self.0
    }

    fn get_after(&self, gate: String) -> u64 {
        std::fs::write(format!("{gate}.started"), std::process::id().to_string()).unwrap();
        wait_for(&gate);
        self.0
    }

    /// Appends its value as a digit, and gives its process.
    fn append(&self, x: &mut [u64]) -> u32 {
        x.iter_mut()
            .for_each(|x| *x = x.wrapping_mul(10).wrapping_add(self.0));
        std::process::id()
    }
}

fn dials(options: PoolOptions) -> Pool<DialHandle> {
    site().object_pool(options, DialHandle::new).unwrap()
}

#[test]
fn tasks_that_are_queued_recalled_copied_or_repeated_see_the_calls_before_them() {
    for seed in 0..6 {
        let (mut random, folder) = (fastrand::Rng::with_seed(seed), Folder::new());
        let size = 1 + seed as usize % 3;
        let pool = dials(
            PoolOptions::new(size)
                .least(seed as usize % 2 * size)
                .speculate(true),
        );
        let (mut value, mut setups, mut calls) = (0, Vec::new(), Vec::new());
        let (mut x, mut digits) = (ones(), 1u64);
        for step in 0..300 {
            match random.u8(..20) {
                0 => {
                    value = random.u64(..10);
                    setups.push(pool.set(value).on_every_worker().submit().unwrap());
                }
                1 | 2 => {
                    pool.append(&mut x).repeatable().defer().unwrap();
                    digits = digits.wrapping_mul(10).wrapping_add(value);
                }
                _ => {
                    let micros = if random.u8(..40) == 0 { 60_000 } else { 50 };
                    let mark = (random.u8(..50) == 0).then(|| folder.at(&step.to_string()));
                    let call = pool.get(micros, mark.unwrap_or_default()).repeatable();
                    calls.push((value, call.submit().unwrap()));
                }
            }
        }
        for (value, call) in calls {
            assert_eq!(call.wait().unwrap(), value, "seed {seed}");
        }
        setups.into_iter().for_each(|it| it.wait().unwrap());
        assert_eq!(level(&x), digits, "seed {seed}");
    }
}

#[test]
fn a_task_that_loses_its_worker_after_a_later_call_does_not_see_that() {
    let (pool, folder) = (dials(PoolOptions::new(2)), Folder::new());
    pool.set(1).on_every_worker().call().unwrap();
    let slow = pool
        .get_after(folder.at("gate"))
        .repeatable()
        .submit()
        .unwrap();
    let worker = started(&folder, "gate");
    pool.set(2).on_every_worker().call().unwrap();
    kill(worker);
    folder.file("gate", "");
    assert_eq!(pool.get(0, "").call().unwrap(), 2);
    assert_eq!(slow.wait().unwrap(), 1);
}

#[test]
fn lost_data_is_made_again_as_it_was_when_every_worker_has_moved_on() {
    let (pool, mut x, mut pid) = (dials(PoolOptions::new(1)), ones(), 0);
    for value in [2, 3, 4] {
        pool.set(value).on_every_worker().call().unwrap();
        pid = pool.append(&mut x).repeatable().call().unwrap();
    }
    pool.set(9).on_every_worker().call().unwrap();
    kill(pid);
    eventually(|| pool.sites()[0].started == 2);
    // This exists only on the worker that must make way, and cannot be made again.
    let mut y = DataHandle::new(vec![5; LEN])
        .unwrap()
        .with_mode(DataMode::Sticky);
    pool.append(&mut y).call().unwrap();
    assert_eq!(level(&x), 1234);
    pool.append(&mut y).call().unwrap();
    assert_eq!(level(&y), 599);
    has_workers(&pool, &[1]);
}

#[test]
fn a_call_that_fails_halfway_leaves_every_worker_the_same() {
    let (pool, folder) = (dials(PoolOptions::new(1)), Folder::new());
    fails(
        pool.set_and_fail(7).on_every_worker().call(),
        ErrorKind::Routine,
        &["too late"],
    );
    assert_eq!(pool.get(0, "").call().unwrap(), 7);
    assert_eq!(
        pool.get(0, folder.at("mark")).repeatable().call().unwrap(),
        7
    );
}

#[test]
fn it_is_refused_while_a_map_has_items_left() {
    let pool = dials(PoolOptions::new(2));
    let mut endless = pool.map(0.., |_| pool.get(0, ""));
    assert_eq!(endless.next().unwrap().unwrap(), 0);
    fails(
        pool.set(1).on_every_worker().call(),
        ErrorKind::Argument,
        &["a map", "chance"],
    );
    assert!(endless.take(1000).all(|it| it.unwrap() == 0));
    pool.set(2).on_every_worker().call().unwrap();
    assert_eq!(pool.get(0, "").call().unwrap(), 2);
}
