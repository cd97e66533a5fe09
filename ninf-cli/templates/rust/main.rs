//! Makes one remote call, and then spreads many over a pool of workers.

use std::f64::consts::PI;

use ninf_runtime::ninf_remote;

const PIECES: u32 = 100;

/// The Euclidean length of `x`.
#[ninf_remote]
fn norm(x: &[f64]) -> f64 {
    x.iter().map(|v| v * v).sum::<f64>().sqrt()
}

/// The integral of 4 / (1 + x²) from `a` to `b`, by the midpoint rule.
#[ninf_remote]
fn integrate(a: f64, b: f64) -> f64 {
    let h = (b - a) / 1000.0;
    let midpoints = (0..1000).map(|i| a + (f64::from(i) + 0.5) * h);
    midpoints.map(|x| 4.0 / (1.0 + x * x) * h).sum()
}

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
    let site = client.default_site()?; // $NINF_SITE, or else `local`.

    let handle = site.handle()?;
    let length = norm::remote(&handle, vec![3.0, 4.0]).call()?;
    println!("norm = {length:.1}");
    assert_eq!(length, 5.0);
    handle.close()?;

    let pool = site.pool(4)?;
    let edge = |i| f64::from(i) / f64::from(PIECES);
    // A repeatable call runs again if its worker is lost.
    let piece = |i| integrate::remote(&pool, edge(i), edge(i + 1)).repeatable();
    let mut pi = 0.0;
    for area in pool.map(0..PIECES, piece) {
        pi += area?;
    }
    println!("pi = {pi:.9}");
    assert!((pi - PI).abs() < 1e-9);
    Ok(())
}
