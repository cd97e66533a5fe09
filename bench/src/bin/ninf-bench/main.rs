//! Measures Ninf beside the bare transports, as ratios within one run.
//!
//! `cargo run --release -p ninf-bench [-- SUITE...]`. It exits with 1 if a target is missed.

mod agents;
mod c_api;
mod huge;
mod isolation;
mod local;
mod matrices;
mod memory;
mod plain;
mod pool;
mod scale;
mod slurm;
mod soak;
mod ssh;
mod table;
mod tree;

use std::process::ExitCode;

use table::Table;

ninf_runtime::include_idl!("bench");

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
type Suite = fn(&ninf_runtime::Client, &mut Table) -> Result;

const SUITES: [(&str, Suite); 15] = [
    ("memory", memory::run),
    ("local", local::run),
    ("matrices", matrices::run),
    ("macro", plain::run),
    ("c", c_api::run),
    ("pool", pool::run),
    ("isolation", isolation::run),
    ("agents", agents::run),
    ("scale", scale::run),
    ("simulation", tree::simulated),
    ("tree", tree::real),
    ("ssh", ssh::run),
    ("slurm", slurm::run),
    ("soak", soak::run),
    ("huge", huge::run),
];
/// These need `tests/testbed/run`, or a minute and gigabytes, so they run only when named.
const ONLY_WHEN_NAMED: [&str; 8] = [
    "agents",
    "scale",
    "simulation",
    "tree",
    "ssh",
    "slurm",
    "soak",
    "huge",
];

fn main() -> Result<ExitCode> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    ninf_bench::bare::serve_if_asked();
    let client = ninf_runtime::init()?;
    agents::call_if_asked(&client)?;
    if let Some(unknown) = args
        .iter()
        .find(|arg| SUITES.iter().all(|(name, _)| name != arg))
    {
        return Err(format!(
            "there is no suite `{unknown}`; there are {:?}",
            SUITES.map(|(name, _)| name)
        )
        .into());
    }
    let mut table = Table::default();
    for (name, run) in SUITES {
        let by_default = args.is_empty() && !ONLY_WHEN_NAMED.contains(&name);
        if by_default || args.iter().any(|arg| arg == name) {
            run(&client, &mut table)?;
        }
    }
    Ok(ExitCode::from(u8::from(!table.all_met())))
}

/// Makes a call on each handle at once, and waits for the results.
fn first_results(handles: &[ninf_runtime::Handle]) -> Result {
    let submit = |handle| bench::put::remote(handle, 2, &[1.0, 2.0][..]).submit();
    let sessions: ninf_runtime::Result<Vec<_>> = handles.iter().map(submit).collect();
    for sum in ninf_runtime::wait_all(sessions?) {
        assert_eq!(sum?, 3.0);
    }
    Ok(())
}
