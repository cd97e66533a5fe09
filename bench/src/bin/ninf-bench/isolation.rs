//! What it costs to give each task a process and a directory of its own.

use std::fs;
use std::time::Instant;

use ninf_runtime::Client;

use crate::table::{Table, Target};
use crate::{Result, bench};

const ROUNDS: usize = 9;
const TASKS: u32 = 1000;

pub fn run(client: &Client, table: &mut Table) -> Result {
    let site = client.site("local")?;
    for files in [0, 10_000] {
        let folder = std::env::temp_dir().join(format!("ninf-bench-{}", std::process::id()));
        fs::create_dir(&folder)?;
        (0..files).try_for_each(|at| fs::write(folder.join(format!("{at}.dat")), "1\n"))?;
        let pool = site.with_work_directory(&folder).pool(1)?;
        // The bare calls are made by the same program, so that both forks copy as much.
        let bare = site.with_work_directory(&folder).handle()?;
        let round = || -> Result<(f64, f64)> {
            let start = Instant::now();
            for calls in pool.map(0..TASKS, |_| bench::count::remote(&pool)) {
                assert_eq!(calls?, 1);
            }
            let middle = Instant::now();
            bench::fork_often::remote(&bare, TASKS as i32).call()?;
            let times = [middle - start, middle.elapsed()];
            Ok(times.map(|it| it.as_secs_f64() / f64::from(TASKS)).into())
        };
        round()?;
        let rounds = (0..ROUNDS).map(|_| round()).collect::<Result<Vec<_>>>()?;
        let work = format!("isolated task among {files} files, beside fork, wait, mkdir and rmdir");
        table.report(&work, Target::Time(2.0), &rounds);
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}
