//! The same C client on real sites.

use super::{NRF, answers, configured, function, server};

const STUB: &str = "path BUILT/_stub_ask";
const JOBS: &str = "invoke_server_option \"ninf_job_directory HERE/jobs\"";

#[test]
#[ignore = "needs sshd"]
fn over_ssh() {
    let options = "invoke_server_option \"ssh_option -o HostName=198.18.1.2 -o Compression=yes\"";
    let text = server(
        "plain",
        "invoke_server SSH;compress zlib;environment A=\"b 'c'\"",
    ) + &function("plain", STUB)
        + &server("walled", "invoke_server SSH;workDirectory /usr;crypt SSL")
        + &function("walled", "path BUILT/_stub_ask;staging true")
        + &server(
            "plain",
            &format!("tag closed;invoke_server SSH;port 1;{options}"),
        );
    let project = configured(&text);
    let script = "./client client.conf plain 'echo $A ${SSH_CLIENT%% *} $(basename $PWD)' \
        walled 'echo ${SSH_CLIENT%% *} $PWD' ssh://plain 'echo ${SSH_CLIENT%% *}'";
    let expected = [
        "plain: b 'c' 198.18.1.1 configuration",
        "walled: 198.18.2.1 /usr",
        "ssh://plain: 198.18.1.1",
    ];
    assert_eq!(answers(&project, script), expected);
    project.refuses(
        "./client client.conf closed :",
        &["call gave 18", "198.18.1.2 port 1"],
    );
}

#[test]
#[ignore = "needs Slurm"]
fn on_slurm() {
    let lines = format!("invoke_server Slurm;job_queue short;job_maxWallTime 5;{JOBS}");
    let held = "tag held;job_startTimeout 1;invoke_server_option \"ninf_directive --hold\"";
    let text = server("alpha", &lines) + &server("alpha", &format!("{lines};{held}"));
    let project = configured(&(text + NRF));
    let script = "job='squeue -ho \"%P %l\" -j $SLURM_JOB_ID'
        ./client client.conf alpha \"$job\" queue main - \"$job\" \
            queue short slurm 'echo $SLURM_JOB_PARTITION'";
    let expected = ["alpha: short 5:00", "alpha: main 5:00", "slurm: short"];
    assert_eq!(answers(&project, script), expected);
    project.refuses("./client client.conf held :", &["call gave 16"]);
}

#[test]
#[ignore = "needs sshd and Slurm"]
fn with_a_job_manager_behind_a_login() {
    let config = std::env::var("TESTBED_FAR_SLURM_CONF").unwrap();
    let lines = format!(
        "invoke_server SSH;job_queue short;invoke_server_option \"ssh_remoteTempdir HERE/jobs\";\
         invoke_server_option \"ninf_setup export SLURM_CONF={config}\""
    );
    let project = configured(&(server("plain", &lines) + &function("plain", STUB)));
    let script = "./client client.conf plain/jobmanager-slurm 'echo $SLURM_JOB_PARTITION'";
    assert_eq!(answers(&project, script), ["plain: short"]);
}

fn on_scheduler(host: &str, lines: &str, command: &str) {
    let project = configured(&(server(host, &format!("{lines};{JOBS}")) + &function(host, STUB)));
    let script = format!("./client client.conf - '{command}'");
    assert_eq!(answers(&project, &script), [format!("{host}: yes")]);
}

#[test]
#[ignore = "needs HTCondor"]
fn on_htcondor() {
    on_scheduler("pool", "invoke_server Condor", "echo ${_CONDOR_SLOT:+yes}");
}

#[test]
#[ignore = "needs Grid Engine"]
fn on_grid_engine() {
    let lines = "invoke_server SGE;job_queue all.q;job_maxCpuTime 2";
    on_scheduler("cell", lines, "[ $(ulimit -Ht) = 120 ] && echo yes");
}

#[test]
#[ignore = "needs Globus"]
fn on_gram_without_an_invoke_server() {
    let contact = std::env::var("TESTBED_GRAM_CONTACT").unwrap();
    let (host, _) = contact.split_once([':', '/']).unwrap();
    let lines = format!("job_rslExtensions \"(environment = \\;(A yes))\";{JOBS}");
    let project = configured(&(server(host, &lines) + &function(host, STUB)));
    let script = format!("./client client.conf '{contact}' 'echo $A'");
    assert_eq!(answers(&project, &script), [format!("{host}: yes")]);
}
