//! `ninf script`, and `ninf doctor` on batch sites.

use support::*;

use crate::doctor::steps;
use crate::{NINF, Project};

fn slurm(lines: &str) -> Project {
    Project::new(&format!("[sites.a]\nurl = 'slurm'\n{lines}"))
}

#[test]
fn script_prints_the_job_and_needs_no_scheduler() {
    let project = slurm("queue = 'short'\ncpus = 4\ndirectives = ['--qos=low']");
    let (script, _) = exits(
        project
            .command(&["script", "a", "-n", "16"])
            .env("PATH", ""),
        0,
    );
    says(
        &script,
        &["#SBATCH", "--partition=short", "--array=0-15", "--qos=low"],
    );
    assert!(
        !project
            .path("home/.ninf/jobs")
            .read_dir()
            .is_ok_and(|mut jobs| jobs.next().is_some())
    );
}

#[test]
fn script_refuses_what_has_none() {
    let project = slurm(&format!(
        "invoke_server = ['{NINF}', 'invoke-server', 'local']"
    ));
    project.refuses("script local", 1, &["no scheduler"]);
    project.refuses("script a", 1, &["only the built-in"]);
    project.refuses("script slurm -n 0", 1, &["at least one"]);
}

#[test]
#[ignore = "needs Slurm and sshd"]
fn doctor_follows_a_job_through_the_queue() {
    let far = std::env::var("TESTBED_FAR_SLURM_CONF").unwrap();
    let project = slurm(&format!(
        "[sites.b]\nurl = 'slurm+ssh://plain'\nsetup = ['export SLURM_CONF={far}']"
    ));
    for (site, route) in [("a", "direct TCP"), ("b", "TCP to the login node")] {
        let (report, _) = project.run(&format!("doctor {site}"), 0);
        let steps = steps(&report).replace("queue waiting, ", "");
        says(
            &steps,
            &[
                "submission ok, queue ok, start ok, connection ok",
                "stop ok",
            ],
        );
        says(&report, &["ok       job ", route]);
    }
}

#[test]
#[ignore = "needs Slurm"]
fn doctor_blames_the_step_of_a_job_that_failed() {
    for (lines, last, words) in [
        (
            "queue = 'nowhere'",
            "submission FAILED",
            "Invalid partition",
        ),
        (
            "directives = ['--begin=now+1day']\nqueue_timeout = '4s'",
            "queue waiting, queue FAILED",
            "waiting  BeginTime",
        ),
        ("setup = ['false']", "setup FAILED", "status 1"),
        ("executable = '/bin/false'", "start FAILED", "status 1"),
    ] {
        let (report, _) = slurm(lines).run("doctor a", 1);
        assert!(steps(&report).ends_with(last), "{report}");
        says(&report, &[words]);
    }
}
