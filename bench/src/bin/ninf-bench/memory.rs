//! Peak memory beyond the arrays. This runs first, since a process's peak never falls.

use harness::{array, ends, process};
use ninf_runtime::Client;

use crate::table::Table;
use crate::{Result, bench, matrices};

const ARRAY_MIB: usize = 64;
const ALLOWED_MIB: f64 = 16.0;

pub fn run(client: &Client, table: &mut Table) -> Result {
    let handle = client.site("local")?.handle()?;
    let mut a = array(ARRAY_MIB << 20);
    let (n, sum) = (a.len() as i64, ends(&a));
    for _ in 0..3 {
        assert_eq!(bench::put::remote(&handle, n, &a).call()?, sum);
        bench::swap_ends::remote(&handle, n, &mut a).call()?;
        assert_eq!(a[0], n as f64);
        assert_eq!(bench::put::remote(&handle, n, &a).submit()?.wait()?, sum);
        bench::get::remote(&handle, n).call_into(&mut a)?;
        // A returned array is the only one that the client holds.
        drop(a);
        a = bench::get::remote(&handle, n).call()?;
        assert_eq!(ends(&a), sum);
    }
    drop(a);
    // Reordering takes room for a band of columns, and the most when they are long.
    for shape in [(4096, 2048), (1 << 17, 64)] {
        for is_by_columns in [true, false] {
            let mut a = matrices::matrix(shape, is_by_columns);
            matrices::MOVES
                .iter()
                .for_each(|(_, call)| call(&handle, &mut a, true));
        }
    }
    let worker = bench::pid::remote(&handle).call()? as u32;
    for (side, pid) in [("client", std::process::id()), ("worker", worker)] {
        let work = format!("{side}'s peak memory, beside the array");
        table.memory(&work, process::peak_mib(pid), ARRAY_MIB as f64, ALLOWED_MIB);
    }
    Ok(())
}
