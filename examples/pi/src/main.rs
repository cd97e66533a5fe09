//! Estimates π by throwing darts at a square, on several workers at once.

use ninf_runtime::{ninf_remote, wait_all};

const WORKERS: usize = 8;
const DARTS: u64 = 2_000_000;

/// How many darts land within the quarter circle.
#[ninf_remote]
fn hits(seed: u64, darts: u64) -> u64 {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..darts)
        .filter(|_| random.f64().hypot(random.f64()) < 1.0)
        .count() as u64
}

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
    let handles = client.default_site()?.handles(WORKERS)?;

    let mut sessions = Vec::new();
    for (seed, handle) in (0..).zip(&handles) {
        sessions.push(hits::remote(handle, seed, DARTS).submit()?);
    }
    let total: u64 = wait_all(sessions).into_iter().sum::<Result<_, _>>()?;

    let pi = 4.0 * total as f64 / (WORKERS as u64 * DARTS) as f64;
    println!("π ≈ {pi:.5}, from {WORKERS} workers");
    assert!((pi - std::f64::consts::PI).abs() < 0.01);
    Ok(())
}
