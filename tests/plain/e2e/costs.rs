//! Declared costs, as a worker publishes them.

use ninf_runtime::{Handle, ninf_remote};
use support::*;

#[ninf_remote(module = "costs")]
#[calc_order(steps * (n ^ 2) + 1)]
fn relax(#[shape(n)] x: &[f64], n: usize, steps: u32) -> f64 {
    x.iter().sum::<f64>() + n as f64 * f64::from(steps)
}

struct Sieve(u64);

#[ninf_remote(module = "costs")]
impl Sieve {
    #[calc_order(limit)]
    fn new(limit: u64) -> Self {
        Self(limit)
    }

    #[calc_order(to > from ? to - from : 0)]
    fn count(&self, from: u64, to: u64) -> u64 {
        to.min(self.0).saturating_sub(from)
    }

    fn limit(&self) -> u64 {
        self.0
    }
}

fn cost(handle: &Handle, name: &str, scalars: &[Option<i64>]) -> Option<i64> {
    let routine = handle.routine(name).unwrap();
    Some(routine.method().calc_order.as_ref()?.eval(scalars).unwrap())
}

#[test]
fn a_function_publishes_its_cost() {
    let handle = handle();
    let scalars = [None, Some(3), Some(10)];
    assert_eq!(cost(&handle, "costs/relax", &scalars), Some(91));
    assert_eq!(relax::remote(&handle, [1.0], 1, 2).call().unwrap(), 3.0);
}

#[test]
fn each_method_has_its_own() {
    let sieve = SieveHandle::new(&site(), 8).unwrap();
    assert_eq!(cost(&sieve, "new", &[Some(8)]), Some(8));
    assert_eq!(cost(&sieve, "count", &[Some(3), Some(10)]), Some(7));
    assert_eq!(cost(&sieve, "count", &[Some(10), Some(3)]), Some(0));
    assert_eq!(cost(&sieve, "limit", &[]), None);
    assert_eq!(sieve.count(3, 10).call().unwrap(), 5);
}
