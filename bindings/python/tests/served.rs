//! Routines with the types that only Rust has.
#![allow(missing_docs)]

use std::collections::BTreeMap;

use ninf_runtime::ndarray::Array2;
use ninf_runtime::{Data, ninf_remote};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Data)]
struct Particle {
    name: String,
    position: [f64; 2],
    charge: Option<i32>,
}

#[ninf_remote]
fn moved(mut particle: Particle, by: f64) -> Particle {
    particle.position[0] += by;
    particle
}

#[ninf_remote]
fn keyed(wide: u128) -> BTreeMap<(u8, u8), u128> {
    [((1, 2), wide)].into()
}

#[ninf_remote]
fn table(rows: usize, flags: &[bool]) -> (Array2<u8>, String) {
    let cell = |(row, column): (usize, usize)| row as u8 + u8::from(flags[column]);
    (
        Array2::from_shape_fn((rows, flags.len()), cell),
        "made".to_owned(),
    )
}

#[ninf_remote]
fn root(x: f64) -> Result<f64, String> {
    assert!(!x.is_nan(), "not a number");
    if x < 0.0 {
        Err(format!("{x} is negative"))
    } else {
        Ok(x.sqrt())
    }
}

#[ninf_remote]
fn ramp(len: u32) -> Vec<f64> {
    (0..len).map(f64::from).collect()
}

mod first {
    #[ninf_runtime::ninf_remote]
    fn twin() -> u8 {
        1
    }
}

mod second {
    #[ninf_runtime::ninf_remote]
    fn twin() -> u8 {
        2
    }
}

struct Scale(f64);

#[ninf_remote]
impl Scale {
    pub fn new(factor: f64) -> Self {
        assert!(factor != 0.0, "no factor");
        Self(factor)
    }

    pub fn inverse(divisor: f64) -> Self {
        Self(1.0 / divisor)
    }

    /// Multiplies by the factor.
    pub fn apply(&self, x: f64) -> f64 {
        self.0 * x
    }
}

#[derive(Serialize, Deserialize)]
struct Tally(f64);

#[ninf_remote(checkpoint)]
impl Tally {
    pub fn new(start: f64) -> Self {
        Self(start)
    }

    pub fn add(&mut self, x: &[f64], weights: Option<&[f64]>) -> f64 {
        self.0 += x
            .iter()
            .enumerate()
            .map(|(at, x)| x * weights.map_or(1.0, |it| it[at]))
            .sum::<f64>();
        self.0
    }

    pub fn fill(&self, x: &mut [f64]) {
        x.fill(self.0);
    }

    pub fn count(&self, mut go_on: impl FnMut(f64) -> bool) -> u32 {
        (0..).find(|_| !go_on(self.0)).unwrap_or_default()
    }

    pub fn crash(&self) {
        std::process::abort();
    }
}

#[ninf_remote]
fn shift(x: Option<&mut [f64]>, by: Option<&f64>) {
    (x.into_iter().flatten()).for_each(|it| *it += by.unwrap_or(&1.0));
}

#[ninf_remote]
fn nest(depth: u8) -> Option<Option<u8>> {
    (depth > 0).then_some((depth > 1).then_some(depth))
}

#[ninf_remote]
fn slow_square(x: u64) -> u64 {
    std::thread::sleep(std::time::Duration::from_millis(2));
    x * x
}

/// Given a site, it is a client too: it prints the sum of 300 squares, or with `detach` a run's id.
/// Given a run's id and `attach`, it prints that run's sum.
fn main() -> ninf_runtime::Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let [name, how] = &words[..] else {
        ninf_runtime::serve()
    };
    let client = ninf_runtime::init()?;
    if how == "attach" {
        let squares = client.attach(name)?.results()?.values::<u64>();
        println!("{}", squares.sum::<ninf_runtime::Result<u64>>()?);
        return Ok(());
    }
    let pool = client.site(name)?.pool(2)?;
    let squares = pool.map(0..300, |x| slow_square::remote(&pool, x));
    match &**how {
        "detach" => println!("{}", squares.detach()?.id()),
        _ => println!("{}", squares.sum::<ninf_runtime::Result<u64>>()?),
    }
    Ok(())
}
