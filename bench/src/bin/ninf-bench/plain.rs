//! `#[ninf_remote]` functions, beside the same ones from the IDL.

use harness::{array, ends};
use ninf_runtime::{Client, ninf_remote};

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
    Ok(())
}
