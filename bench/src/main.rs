//! Measures Ninf beside the bare transports, as ratios within one run.
//!
//! `cargo run --release -p ninf-bench [-- SUITE...]`. It exits with 1 if a target is missed.

mod bare;
mod c_api;
mod huge;
mod isolation;
mod local;
mod matrices;
mod measure;
mod memory;
mod plain;
mod pool;
mod slurm;
mod soak;
mod ssh;
mod tls;

use std::process::ExitCode;

use measure::Table;

ninf_runtime::include_idl!("bench");

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
type Suite = fn(&ninf_runtime::Client, &mut Table) -> Result;

const SUITES: [(&str, Suite); 11] = [
    ("memory", memory::run),
    ("local", local::run),
    ("matrices", matrices::run),
    ("macro", plain::run),
    ("c", c_api::run),
    ("pool", pool::run),
    ("isolation", isolation::run),
    ("ssh", ssh::run),
    ("slurm", slurm::run),
    ("soak", soak::run),
    ("huge", huge::run),
];
/// These need `tests/testbed/run`, or minutes and gigabytes, so they run only when named.
const ONLY_WHEN_NAMED: [&str; 4] = ["ssh", "slurm", "soak", "huge"];

fn main() -> Result<ExitCode> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, rest @ ..] = &args[..]
        && flag == bare::SERVE
    {
        return bare::serve(rest).map(|()| ExitCode::SUCCESS);
    }
    let client = ninf_runtime::init()?;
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
    Ok(if table.all_met() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
