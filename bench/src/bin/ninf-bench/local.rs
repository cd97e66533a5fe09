//! A worker on this host, beside a bare Unix socket.

use harness::{array, ends};
use ninf_bench::bare::Bare;
use ninf_runtime::{Client, Handle};

use crate::table::{Table, Target};
use crate::{Result, bench};

pub fn run(client: &Client, table: &mut Table) -> Result {
    let handle = client.site("local")?.handle()?;
    let mut bare = Bare::start("unix", 1, harness::process::server).remove(0);
    table.compare(
        "empty call, beside a bare Unix socket",
        Target::Time(1.3),
        || bench::empty::remote(&handle).call().unwrap(),
        || bare.empty(),
    );
    arrays(table, &handle, &mut bare, 0.85, ", beside the same");
    Ok(())
}

/// Arrays of two sizes in each direction, which must reach `share` of the bare rate.
pub fn arrays(table: &mut Table, handle: &Handle, bare: &mut Bare, share: f64, beside: &str) {
    for mebibytes in [1, 64] {
        let bytes = mebibytes << 20;
        let (a, target) = (array(bytes), Target::Rate { bytes, share });
        let (n, sum) = (a.len() as i64, ends(&a));
        table.compare(
            &format!("{mebibytes} MiB in{beside}"),
            target,
            || assert_eq!(bench::put::remote(handle, n, &a).call().unwrap(), sum),
            || assert_eq!(bare.put(&a), sum),
        );
        let (mut ours, mut theirs) = (a.clone(), a);
        table.compare(
            &format!("{mebibytes} MiB out{beside}"),
            target,
            || {
                ours[0] = 0.0;
                bench::get::remote(handle, n).call_into(&mut ours).unwrap();
                assert_eq!(ends(&ours), sum);
            },
            || {
                theirs[0] = 0.0;
                bare.get(&mut theirs);
                assert_eq!(ends(&theirs), sum);
            },
        );
    }
}
