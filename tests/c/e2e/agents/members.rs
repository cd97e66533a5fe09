//! The commands on a pool that is big enough to have agents.

use support::*;

use super::project;

/// The site `big` has two workers to an agent.
fn big(url: &str) -> Project {
    let project = project();
    let site = format!("[sites.big]\nurl = '{url}'\nworkers_per_agent = 2\n");
    project.write("ninf.toml", site);
    project
}

fn maps_and_programs_work_on(url: &str) {
    let project = big(url);
    project.script(
        "double",
        r#"echo "{\"y\": $(($1 * $(cat two)))}"; echo "$1" >made"#,
    );
    project.run(
        "(echo k; seq 0 199) >in.csv; ninf map ./m f --params in.csv --out serial.csv
         ninf map ./m f --params in.csv --out out.csv --on big -n 4; cmp out.csv serial.csv",
    );
    project.run(
        "echo 2 >two; head -21 in.csv >few.csv
         ninf run --params few.csv --out run.csv --input two --output made --on big -n 3 -- ./double {k}",
    );
    let made = project.run("find . -name made -exec cat {} + | sort -n");
    assert_eq!(made, project.run("seq 0 19"));
    says(&project.read("run.csv"), &["task-19,,38"]);
}

#[test]
fn maps_and_programs_work_on_this_host() {
    maps_and_programs_work_on("local");
}

#[test]
#[ignore = "needs sshd"]
fn maps_and_programs_work_on_a_host_with_an_old_c_library() {
    maps_and_programs_work_on("ssh://old");
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn maps_and_programs_work_in_a_queue_behind_ssh() {
    maps_and_programs_work_on("slurm+ssh://front1");
}
