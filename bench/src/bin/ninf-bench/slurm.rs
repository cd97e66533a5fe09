//! Workers in the testbed's Slurm, beside a bare job array.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use ninf_runtime::Client;

use crate::Result;
use crate::table::{ROUNDS, Table, Target};

const WORKERS: usize = 16;
const SITE: &str = "sites.queue = { url = 'slurm', job_directory = 'jobs' }";

pub fn run(_: &Client, table: &mut Table) -> Result {
    let folder = Path::new("/run/testbed/slurm");
    if !folder.is_dir() {
        return Err("run the suite `slurm` under tests/testbed/run".into());
    }
    let (config, pipe) = (folder.join("bench.toml"), folder.join("started"));
    std::fs::write(&config, SITE)?;
    output(Command::new("mkfifo").arg(&pipe))?;
    // Open for writing too, so that it never reads as ended.
    let mut started = File::options().read(true).write(true).open(&pipe)?;

    let ninf = |round| -> Result<f64> {
        let before = ready(round)?;
        let site = ninf_runtime::init()?.with_config(&config).site("queue")?;
        let handles = site.handles(WORKERS)?;
        crate::first_results(&handles)?;
        Ok(before.elapsed().as_secs_f64())
    };
    // Each job writes one byte when it starts.
    let mut bare = |round| -> Result<f64> {
        let before = ready(round)?;
        let mut sbatch = Command::new("sbatch");
        sbatch.args([
            &format!("--array=1-{WORKERS}"),
            "--output=/dev/null",
            "--wrap",
        ]);
        output(sbatch.arg(format!("echo >{}", pipe.display())))?;
        started.read_exact(&mut [0; WORKERS])?;
        Ok(before.elapsed().as_secs_f64())
    };
    let rounds: Result<Vec<_>> = (0..ROUNDS)
        .map(|round| Ok((ninf(round)?, bare(round)?)))
        .collect();
    let work = "16 first results, beside the start of a bare `sbatch` array";
    table.report(work, Target::Time(1.3), &rounds?);
    Ok(())
}

/// Waits for an empty queue, and then for this round's moment in Slurm's cycle.
///
/// Slurm starts batch jobs once a second, so the moment of submission decides most of the wait.
/// A job of our own finds the cycle. Both sides of a round get the same moment, and the rounds
/// cover the second evenly.
fn ready(round: usize) -> Result<Instant> {
    let mark = Path::new("/run/testbed/slurm/cycle");
    let touch = format!("touch {}", mark.display());
    output(Command::new("sbatch").args(["--output=/dev/null", "--wrap", &touch]))?;
    while std::fs::remove_file(mark).is_err() {
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut moment = Instant::now() + Duration::from_secs(1) * round as u32 / ROUNDS as u32;
    while !output(Command::new("squeue").arg("--noheader"))?.is_empty() {
        std::thread::sleep(Duration::from_millis(20));
    }
    while moment < Instant::now() {
        moment += Duration::from_secs(1);
    }
    std::thread::sleep(moment.saturating_duration_since(Instant::now()));
    Ok(Instant::now())
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(output.stdout)
}
