//! The installed invoke servers, driven as Ninf-G's client drives them, launching a shell script.

use support::*;

const SCRIPT: &str = r#"#!/bin/sh
[ "$1" = stay ] && exec sleep 600
echo "$1|$2|$A|$PWD|$(cat "${3#--authNumberFile=}")|${SSH_CLIENT:+ssh}|$SLURM_JOB_PARTITION"
echo complaint >&2
exit 3
"#;

/// Gives the job's id.
fn create(server: &Dialogue, request: u32, attributes: &str) -> String {
    let lines = format!("JOB_CREATE {request}\n{attributes}\nJOB_CREATE_END");
    assert_eq!(server.ask(&lines.replace('\n', "\r\n")), "S");
    let created = server.notification();
    let id = created.strip_prefix(&format!("CREATE_NOTIFY {request} S "));
    id.expect(&created).to_owned()
}

/// Only the protocol's own lines may come first.
fn wait_for(server: &Dialogue, job: &str, state: &str) {
    loop {
        let line = server.notification();
        let rest = line.strip_prefix(&format!("STATUS_NOTIFY {job} "));
        match rest.and_then(|rest| rest.split(' ').next()) {
            Some(word) if word == state => return,
            Some("PENDING" | "ACTIVE") => {}
            _ => panic!("{line}"),
        }
    }
}

/// One job ends by itself, and one is destroyed. `options` may name another host, and `place` is
/// how the script's line must end.
fn two_jobs(project: &Project, kind: &str, options: &str, place: &str) {
    project
        .write("script", SCRIPT)
        .run("chmod +x script; : >out; : >err");
    let mut command = project.command(format!("ng_invoke_server.{kind}"));
    let mut server = Dialogue::start(command.args(["-l", "log"]));
    server.features();

    let here = project.root().display();
    let job = |staging, first: &str| {
        format!(
            "hostname plain\nport 0\n{options}\nclient_name desk\nexecutable_path {here}/script\n\
             backend NORMAL\ncount 2\nstaging {staging}\nauth_number 734\nargument {first}\n\
             argument  a 'b' $c%41\nwork_directory /usr\nredirect_enable true\n\
             stdout_file {here}/out\nstderr_file {here}/err\nenvironment A=b \"c\"\n\
             environment UNSET\ntmp_dir /tmp\nstatus_polling 1\nrefresh_credential 0"
        )
    };
    let id = create(&server, 1, &job(true, "--contextID=1"));
    wait_for(&server, &id, "DONE");
    let line = format!("--contextID=1| a 'b' $c%41|b \"c\"|/usr|734|{place}\n");
    assert_eq!(project.read("out"), line.repeat(2));
    assert_eq!(project.read("err"), "complaint\n".repeat(2));
    assert_eq!(server.ask(&format!("JOB_DESTROY {id}")), "S");

    let id = create(&server, 2, &job(false, "stay"));
    wait_for(&server, &id, "ACTIVE");
    assert_eq!(server.ask(&format!("JOB_STATUS {id}")), "S ACTIVE");
    assert_eq!(server.ask(&format!("JOB_DESTROY {id}")), "S");
    wait_for(&server, &id, "DONE");
    assert_eq!(server.ask("EXIT"), "S");
    assert!(server.child.wait().unwrap().success());
}

/// The tests may themselves run in a login.
const NO_LOGIN: &str = "environment SSH_CLIENT=";

#[test]
fn locally() {
    let options = format!("{NO_LOGIN}\nenvironment SLURM_JOB_PARTITION=");
    two_jobs(&Project::new(), "Local", &options, "|");
}

#[test]
#[ignore = "needs sshd"]
fn over_ssh() {
    let project = Project::new();
    project.write("spy", "echo \"$@\" >>\"$0.log\"; exec ssh \"$@\"");
    let options = "ssh_command sh $HOME/spy\nssh_option -x -a\nssh_user root\n\
        ssh_remoteSh /bin/bash\njobmanager jobmanager-fork";
    two_jobs(&project, "SSH", options, "ssh|");
    let log = project.read("spy.log");
    assert!(
        log.starts_with("-x -a -l root ") && log.ends_with(" -- plain exec /bin/bash\n"),
        "{log}"
    );
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn over_ssh_with_a_job_manager() {
    let project = Project::new();
    let config = std::env::var("TESTBED_FAR_SLURM_CONF").unwrap();
    let far = format!("env SLURM_CONF={config}");
    let options = format!(
        "jobmanager jobmanager-slurm\nqueue_name short\nmax_wall_time 5\nssh_remoteTempdir {}\n\
         ssh_submitCommand {far} sbatch\nssh_statusCommand {far} squeue\n\
         ssh_deleteCommand {far} scancel\n{NO_LOGIN}",
        project.path("jobs").display()
    );
    two_jobs(&project, "SSH", &options, "|short");
}

#[test]
#[ignore = "needs Slurm"]
fn on_slurm() {
    let options = format!("queue_name short\nmax_time 5\n{NO_LOGIN}");
    two_jobs(&Project::new(), "Slurm", &options, "|short");
}

#[test]
#[ignore = "needs Grid Engine"]
fn on_grid_engine() {
    two_jobs(&Project::new(), "SGE", NO_LOGIN, "|");
}

#[test]
#[ignore = "needs HTCondor"]
fn on_htcondor() {
    two_jobs(&Project::new(), "Condor", NO_LOGIN, "|");
}

#[test]
#[ignore = "needs Globus"]
fn on_gram() {
    let contact = std::env::var("TESTBED_GRAM_CONTACT").unwrap();
    let [host, port, manager] = contact.split([':', '/']).collect::<Vec<_>>()[..] else {
        panic!("{contact}");
    };
    let options = format!(
        "hostname {host}\nport {port}\njobmanager {manager}\nrsl_extensions (environment =\n\
         rsl_extensions   (SLURM_JOB_PARTITION rsl))\n{NO_LOGIN}"
    );
    two_jobs(&Project::new(), "GT2c", &options, "|rsl");
}
