//! `#[ninf_remote]` functions, beside the same ones from the IDL, and a group of objects.

use harness::{array, ends};
use ninf_runtime::{Client, Group, Site, ninf_remote, wait_all};

use crate::table::{Table, Target};
use crate::{Result, bench};

#[ninf_remote]
fn empty() {}

#[ninf_remote]
fn put(a: &[f64]) -> f64 {
    ends(a)
}

#[ninf_remote]
fn swap_ends(a: &mut [f64]) {
    a.swap(0, a.len() - 1);
}

struct Cell(f64);

#[ninf_remote]
impl Cell {
    fn new() -> Self {
        Self(0.0)
    }

    fn step(&mut self, halo: &[f64]) -> f64 {
        self.0 += 1.0;
        ends(halo)
    }

    fn report(&self, mut progress: impl FnMut(f64) -> f64) -> f64 {
        progress(self.0)
    }
}

fn group(site: &Site, table: &mut Table) -> Result {
    let (cells, halo) = (CellHandle::new_many(site, 16)?, array(8 << 10));
    let sums = vec![ends(&halo); cells.len()];
    let collect =
        |results: Vec<ninf_runtime::Result<f64>>| Vec::from_iter(results.into_iter().flatten());
    table.compare(
        "a step on a group of 16 objects, beside `submit` and `wait_all`",
        Target::Time(1.0),
        || assert_eq!(cells.call_all(|it| it.step(&halo)).unwrap(), sums),
        || {
            let sessions = cells.iter().map(|it| it.step(&halo).submit().unwrap());
            assert_eq!(collect(wait_all(sessions)), sums);
        },
    );
    table.compare(
        "the same with a callback",
        Target::Time(1.0),
        || assert_eq!(cells.call_all(|it| it.report(|_| 1.0)).unwrap(), [1.0; 16]),
        || {
            let sessions = cells.iter().map(|it| it.report(|_| 1.0).submit().unwrap());
            assert_eq!(collect(wait_all(sessions)), [1.0; 16]);
        },
    );
    Ok(())
}

pub fn run(client: &Client, table: &mut Table) -> Result {
    let handle = client.site("local")?.handle()?;
    let target = Target::Time(1.1);
    table.compare(
        "empty macro function, beside the IDL's",
        target,
        || empty::remote(&handle).call().unwrap(),
        || bench::empty::remote(&handle).call().unwrap(),
    );
    let a = array(64 << 20);
    let (n, sum) = (a.len() as i64, ends(&a));
    table.compare(
        "64 MiB in, beside the same",
        target,
        || assert_eq!(put::remote(&handle, &a).call().unwrap(), sum),
        || assert_eq!(bench::put::remote(&handle, n, &a).call().unwrap(), sum),
    );
    let (mut ours, mut theirs) = (a.clone(), a);
    table.compare(
        "64 MiB in and out, beside the same",
        target,
        || {
            let first = ours[0];
            swap_ends::remote(&handle, &mut ours).call().unwrap();
            assert_eq!(ours[0], sum - first);
        },
        || {
            let first = theirs[0];
            bench::swap_ends::remote(&handle, n, &mut theirs)
                .call()
                .unwrap();
            assert_eq!(theirs[0], sum - first);
        },
    );
    drop(handle);
    group(&client.site("local")?, table)
}
