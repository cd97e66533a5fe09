//! A function, an object and a callback, all described in `linalg.idl`.
#![forbid(unsafe_code)]

use ninf_runtime::ndarray::{Array1, Array2};

ninf_runtime::include_idl!("linalg");

const N: usize = 200;

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
    let site = client.default_site()?;

    let n = N as i32;
    let a = Array2::from_shape_fn((N, N), |(i, j)| 1.0 / (1 + i + j) as f64);
    let b = Array2::from_shape_fn((N, N), |(i, j)| (i as f64 - 2.0 * j as f64).sin());

    let handle = site.handle()?;
    let c = linalg::mmul::remote(&handle, n, &a, &b).call()?;
    check("function: A B", (c - a.dot(&b)).iter());

    let object = linalg::MatmulHandle::new(&site)?;
    object.setArray(n, &a).call()?;
    check(
        "object:   A B",
        (object.times(n, &b).call()? - a.dot(&b)).iter(),
    );
    check(
        "object:   A Bᵀ",
        (object.times(n, b.t()).call()? - a.dot(&b.t())).iter(),
    );

    let mut x = Array1::ones(N);
    let (mut steps, mut last) = (0, f64::INFINITY);
    let until_settled = |step, estimate: f64| {
        let change = (estimate - last).abs();
        (steps, last) = (step, estimate);
        i32::from(change > 1e-14 && step < 1000)
    };
    let eigenvalue = linalg::power::remote(&handle, n, &a, &mut x, until_settled).call()?;
    println!("callback: stopped after {steps} steps, at the eigenvalue {eigenvalue:.9}");
    check("callback: A x = λ x", (a.dot(&x) - eigenvalue * x).iter());
    Ok(())
}

fn check<'a>(what: &str, mut differences: impl Iterator<Item = &'a f64>) {
    assert!(
        differences.all(|difference| difference.abs() < 1e-6),
        "{what} is wrong"
    );
    println!("{what} agrees with the local result");
}
