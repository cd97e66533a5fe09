//! Arrays beyond 4 GiB, on every path that an array can take.

use std::time::Instant;

use harness::process;
use ninf_runtime::{Client, Handle, ninf_remote};

use crate::Result;
use crate::table::Table;

const MIB: usize = 5 << 10;
const LENGTH: usize = (MIB << 20) / 8;
const ALLOWED_MIB: f64 = 64.0;

/// No two elements are equal, so an offset that wraps shows.
fn counting(from: u64) -> Vec<u64> {
    (from..from + LENGTH as u64).collect()
}

fn counts(x: &[u64], from: u64) -> bool {
    x.len() == LENGTH && x.iter().copied().eq(from..from + LENGTH as u64)
}

#[ninf_remote]
fn increment(x: &mut [u64]) {
    x.iter_mut().for_each(|x| *x += 1);
}

#[ninf_remote]
fn give(from: u64) -> Vec<u64> {
    counting(from)
}

#[ninf_remote]
fn show(from: u64, mut check: impl FnMut(&[u64]) -> bool) -> bool {
    check(&counting(from))
}

#[ninf_remote]
fn fetch(from: u64, mut get: impl FnMut() -> Vec<u64>) -> bool {
    counts(&get(), from)
}

#[ninf_remote]
fn peak() -> f64 {
    process::peak_mib(std::process::id())
}

type Trip = fn(&Handle) -> ninf_runtime::Result<bool>;

const TRIPS: [(&str, Trip); 4] = [
    ("there and back, as INOUT", |handle| {
        let mut x = counting(1);
        increment::remote(handle, &mut x).call()?;
        Ok(counts(&x, 2))
    }),
    ("as a result", |handle| {
        Ok(counts(&give::remote(handle, 3).call()?, 3))
    }),
    ("as a callback's argument", |handle| {
        show::remote(handle, 4, |x: &[u64]| counts(x, 4)).call()
    }),
    ("as a callback's result", |handle| {
        fetch::remote(handle, 5, || counting(5)).call()
    }),
];

pub fn run(client: &Client, table: &mut Table) -> Result {
    for (name, trip) in TRIPS {
        let (handle, start) = (client.site("local")?.handle()?, Instant::now());
        assert!(trip(&handle)?, "5 GiB {name} arrived wrong");
        let seconds = start.elapsed().as_secs_f64();
        let most = peak().max(peak::remote(&handle).call()?);
        handle.close()?;
        let work = format!("5 GiB {name}: right, in {seconds:.0} s; the higher peak");
        table.memory(&work, most, MIB as f64, ALLOWED_MIB);
    }
    Ok(())
}
