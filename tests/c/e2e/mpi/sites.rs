//! MPI jobs on each kind of site.

use std::time::Duration;

use ninf_runtime::{Arg, ErrorKind, Resources, Timeouts};
use support::*;

use super::{Crew, all_end, call, hang, roll};

const BATCH: &str = "job_directory = '$DIR/jobs'\nstatus_interval = '500ms'";

/// One job ends in order, one loses a rank, and one has to be killed.
fn three_jobs(lines: &str) {
    let crew = Crew::new();
    let grace = Timeouts::new().grace(Duration::from_millis(50));
    let handles = crew.site(lines).with_timeouts(grace).handles(3).unwrap();
    let pids: Vec<_> = handles.iter().flat_map(roll).collect();
    handles[0].close().unwrap();
    let died = call(&handles[1], "crew/die", [2, 3, 1].map(Arg::input).into());
    fails(died, ErrorKind::WorkerLost, &["last words of 2"]);
    let _session = hang(&handles[2], &crew.0.path("news"));
    handles[2].close().unwrap();
    all_end(&pids);
}

#[test]
#[ignore = "needs Open MPI and sshd"]
fn over_ssh() {
    three_jobs("url = 'ssh://walled'");
}

/// Ranks that `mpirun` starts through ssh inherit no variable by themselves.
#[test]
#[ignore = "needs Open MPI and sshd"]
fn on_two_hosts() {
    let (link, config) = (
        "198.18.3.0/24",
        std::env::var("TESTBED_SSH_CONFIG").unwrap(),
    );
    three_jobs(&format!(
        "url = 'ssh://plain'\nmpi_command = 'mpirun --host localhost:2,198.18.3.2:2 --mca btl self,tcp \
         --mca oob_tcp_if_include {link} --mca btl_tcp_if_include {link} \
         --mca plm_rsh_args \"-F {config}\"'"
    ));
}

#[test]
#[ignore = "needs Open MPI and Slurm"]
fn on_slurm() {
    // The two nodes have one host name, so their shared memory would collide.
    three_jobs(&format!(
        "url = 'slurm'\nmemory = '200M'\ndirectives = ['--nodes=2']\n\
         mpi_command = 'mpirun --mca btl self,tcp'\n{BATCH}"
    ));
}

#[test]
#[ignore = "needs Open MPI, sshd and Slurm"]
fn on_slurm_behind_a_login() {
    let config = std::env::var("TESTBED_FAR_SLURM_CONF").unwrap();
    three_jobs(&format!(
        "url = 'slurm+ssh://plain'\nsetup = ['export SLURM_CONF={config}']\n{BATCH}"
    ));
}

#[test]
#[ignore = "needs Open MPI and Grid Engine"]
fn on_grid_engine() {
    three_jobs(&format!("url = 'sge'\n{BATCH}"));
}

#[test]
#[ignore = "needs Open MPI and HTCondor"]
fn on_htcondor() {
    three_jobs(&format!("url = 'condor'\n{BATCH}"));
}

#[test]
#[ignore = "needs Open MPI and Slurm"]
fn in_the_clients_allocation() {
    let crew = Crew::new();
    let results = crew
        .0
        .json("salloc --quiet --ntasks=4 ninf call ./crew roll ranks=4 --ranks 4 --on srun");
    let pids: Vec<i64> = serde_json::from_value(results["pids"].clone()).unwrap();
    assert!(pids.len() == 4 && !pids.contains(&0), "{results}");
    all_end(&pids);
}

#[test]
#[ignore = "needs Open MPI and Slurm"]
fn a_launcher_that_cannot_serve_is_named() {
    let crew = Crew::new();
    let start = |lines: &str| crew.site(lines).handle()?.wait_ready();
    for site in [
        "url = 'local'".to_owned(),
        format!("url = 'slurm'\n{BATCH}"),
    ] {
        let missing = start(&format!("{site}\nmpi_command = ['no such run']"));
        let words = ["MPI launcher `no such run` was not found", "`mpi_command`"];
        fails(missing, ErrorKind::Launch, &words);
    }
    // As another MPI's launcher does, this starts processes that know nothing of each other.
    let stranger = "url = 'local'\nmpi_command = ['sh', '-c', 'exec \"$2\"']";
    says(
        &start(stranger).unwrap_err(),
        &["4 ranks found itself alone"],
    );
}

/// This needs no MPI.
#[test]
fn a_job_asks_for_a_cpu_for_each_rank() {
    let client = client();
    let site = |name| client.site(name).unwrap().with_ranks(6);
    let resources = Resources::new().cpus(2).memory(4 << 30);
    let script = site("slurm")
        .with_resources(resources)
        .job_script(1)
        .unwrap();
    says(
        &script,
        &[
            "--ntasks=6\n",
            "--mem-per-cpu=2048M\n",
            "launcher: mpirun -np 6\n",
        ],
    );
    assert!(
        !script.contains("--nodes") && !script.contains("--array"),
        "{script}"
    );
    for name in ["drmaa", "globus://localhost"] {
        says(
            &site(name).job_script(1).unwrap_err(),
            &["the CPUs of an MPI job"],
        );
    }
    let placed = site("srun").with_resources(Resources::new().nodes(2));
    says(
        &placed.job_script(1).unwrap_err(),
        &["no resource but `cpus`"],
    );
}
