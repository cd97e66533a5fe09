//! Rust functions and objects beside an IDL module, and a test that makes a remote call.

use std::time::Duration;

use ninf_runtime::ndarray::{Array1, Array2, ArrayView1, array};
use ninf_runtime::ninf_remote;

#[ninf_remote]
fn norm(x: ArrayView1<f64>) -> f64 {
    x.dot(&x).sqrt()
}

/// Solves A x = 1 by Jacobi's iteration.
struct Solver {
    a: Array2<f64>,
    x: Array1<f64>,
}

#[ninf_remote]
impl Solver {
    pub fn new(a: Array2<f64>) -> Self {
        Self {
            x: Array1::zeros(a.nrows()),
            a,
        }
    }

    pub fn run(&mut self, steps: u32, mut progress: impl FnMut(u32, f64) -> bool) -> Array1<f64> {
        for step in 0..steps {
            let residual = 1.0 - self.a.dot(&self.x);
            if !progress(step, norm(residual.view())) {
                break;
            }
            self.x += &(residual / self.a.diag());
        }
        self.x.clone()
    }
}

ninf_runtime::include_idl!("linalg");

#[ninf_runtime::main]
fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
    let site = client.default_site()?;
    let handle = site.handle()?;

    let x = array![3.0, 4.0];
    let length = norm::remote(&handle, x.view()).call()?;
    assert_eq!(length, 5.0);

    let (n, a, b) = (
        2,
        array![[9.0, 1.0], [2.0, 7.0]],
        array![[0.0, 1.0], [1.0, 0.0]],
    );
    let c = linalg::mmul::remote(&handle, n, &a, &b).call()?;
    assert_eq!(c, a.dot(&b));

    let limit = Duration::from_secs(60);
    let solver = SolverHandle::new(&site, &a)?;
    let x = solver
        .run(100, |_, residual| residual > 1e-9)
        .timeout(limit)
        .call()?;
    assert!(norm((a.dot(&x) - 1.0).view()) <= 1e-9);
    println!("|x| = {length}\nA B =\n{c}\nthe solution is {x:.6}");
    Ok(())
}

#[test]
fn the_norm_is_the_same_on_a_worker() -> ninf_runtime::Result<()> {
    let handle = ninf_runtime::init()?.default_site()?.handle()?;
    let x = array![1.0, 2.0, 2.0];
    assert_eq!(norm::remote(&handle, &x).call()?, norm(x.view()));
    Ok(())
}
