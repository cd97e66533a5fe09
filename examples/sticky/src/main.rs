//! C = C × Aⁿ. The routine knows nothing of data handles, yet each matrix travels only once.
#![forbid(unsafe_code)]

use ninf_runtime::ndarray::Array2;
use ninf_runtime::{DataHandle, DataMode};

ninf_runtime::include_idl!("power");

const N: usize = 100;
const POWER: usize = 20;

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
    let worker = client.default_site()?.handle()?;
    let first_a = Array2::from_shape_fn((N, N), |(i, j)| ((i * j) % 7) as f64 / 260.0);
    let first_c = Array2::from_shape_fn((N, N), |(i, j)| (i as f64 - 2.0 * j as f64).sin());

    let a = DataHandle::new(&first_a)?.with_mode(DataMode::Sticky);
    let mut c = DataHandle::new(&first_c)?.with_mode(DataMode::Sticky);
    for _ in 0..POWER {
        power::times::remote(&worker, N as i32, &a, &mut c).defer()?;
    }
    let result: Array2<f64> = c.fetch()?;

    let local = (0..POWER).fold(first_c, |c, _| c.dot(&first_a));
    let agree = |(x, y): (&f64, &f64)| (x - y).abs() < 1e-9;
    assert!(result.iter().zip(&local).all(agree), "the result is wrong");
    println!("C × A^{POWER} agrees with the local result");
    println!("one matrix is {} bytes", size_of::<f64>() * N * N);
    for (name, handle) in [("A", &a), ("C", &c)] {
        let traffic = handle.info().traffic;
        println!("{name}: {} sent, {} fetched", traffic.sent, traffic.fetched);
    }
    Ok(())
}
