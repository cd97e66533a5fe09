//! What a C client gets from its configuration, on this machine.

use support::*;

use super::{NRF, answers, built, configured, function, server, write};

const LOCAL: &str = "<SERVER_DEFAULT>;invoke_server Local;environment A=default;</SERVER_DEFAULT>;";
const STUB: &str = "path BUILT/_stub_ask";

#[test]
fn output_comes_unlabelled_at_the_destruct() {
    let lines = "force_xdr true;environment B = \"b c\";environment C;coreDumpSize 0";
    let project = configured(&(server("first alpha", lines) + NRF + LOCAL));
    let script = "C=c ./client client.conf - 'echo $A $B $C $(ulimit -c) $PWD' 2>errors";
    let folder = built().display();
    let expected = format!("alpha: default b c c 0 {folder}\nworker out\ndestructed\n");
    assert_eq!(project.run(script), expected);
    let errors = project.read("errors");
    let errors: Vec<_> = errors.lines().collect();
    assert!(errors[0].contains("client.conf:3: `force_xdr` has no effect"));
    assert_eq!(errors[1..], ["worker err"]);

    let lines = "redirect_outerr false;workDirectory /usr;force_xdr true";
    write(&project, "quiet", &(server("alpha", lines) + NRF + LOCAL));
    let script = "NG_LOG_LEVEL=Off NG_CONFIG_FILE=quiet ./client '' alpha pwd 2>&1";
    assert_eq!(project.run(script), "alpha: /usr\ndestructed\n");
}

#[test]
fn names_are_tags_hosts_contacts_or_unlisted() {
    let text = server("alpha", "tag one;environment A=1")
        + &server("alpha", "tag local;environment A=2")
        + &function("beta", "path BUILT/_stub_ask;staging true");
    let project = configured(&(text + NRF + LOCAL));
    let script = "set -- local 'echo $A' alpha 'echo $A' alpha:0/jobmanager-fork 'echo $A'
        ./client client.conf \"$@\" beta 'echo $A $PWD'";
    let unlisted = format!("beta: default {}", project.root().display());
    assert_eq!(
        answers(&project, script),
        ["alpha: 2", "alpha: 1", "alpha: 1", &unlisted]
    );
    let words = [
        "init gave 18",
        "for the host `gamma`",
        "recorded for the host `beta`",
    ];
    project.refuses("./client client.conf gamma :", &words);
    let words = ["init gave 18", "did you mean `probe/ask`?"];
    project.refuses("./client client.conf function probe/aks one :", &words);
}

#[test]
fn a_ninf_site_finds_the_executable() {
    let project = configured(NRF);
    project.write(
        "ninf.toml",
        "[sites.mine]\nurl = 'local'\nenvironment.A = 'toml'",
    );
    let script = "./client client.conf mine 'echo $A' - 'echo x'
        NINF_SITE=mine ./client client.conf - 'echo $A'";
    assert_eq!(
        answers(&project, script),
        ["mine: toml", "local: x", "mine: toml"]
    );
    project.refuses(
        "./client /dev/null local :",
        &["init gave 18", "/_stub_ask"],
    );
    std::os::unix::fs::symlink(built().join("_stub_ask"), project.path("_stub_ask")).unwrap();
    assert_eq!(
        answers(&project, "./client /dev/null local 'echo y'"),
        ["local: y"]
    );
}

#[test]
fn a_default_handle_stays_among_the_servers() {
    let project = configured(&(server("alpha", "") + &NRF.replace("BUILT", "/absent") + LOCAL));
    std::os::unix::fs::symlink(built().join("_stub_ask"), project.path("_stub_ask")).unwrap();
    project.write("ninf.toml", "[sites.mine]\nurl = 'local'");
    let words = ["init gave 18", "/absent/probe.alpha.nrf", "`NINF_SITE`"];
    project.refuses("./client client.conf - :", &words);
    write(&project, "site", &server("mine", ""));
    let script = "NINF_SITE=local ./client client.conf - 'echo x'; ./client site - 'echo y'";
    assert_eq!(answers(&project, script), ["local: x", "mine: y"]);
}

#[test]
fn an_ngdef_adds_its_hosts_to_the_servers() {
    let text = "<LOCAL_LDIF>;filename BUILT/probe.alpha.ngdef;</LOCAL_LDIF>;";
    let project = configured(&format!("{text}{LOCAL}"));
    let script = "./client client.conf - 'echo $A'";
    assert_eq!(answers(&project, script), ["alpha: default"]);
}

#[test]
fn a_later_file_changes_new_handles() {
    let project = configured(&(server("a", "") + &function("a", STUB) + LOCAL));
    let lines = "invoke_server Local;environment A=later";
    write(
        &project,
        "later",
        &(server("a", lines) + &function("a", STUB)),
    );
    let script = "./client client.conf a 'echo $A' read later a 'echo $A'";
    assert_eq!(answers(&project, script), ["a: default", "a: later"]);
    project.refuses("./client client.conf read /dev/null a :", &["init gave 18"]);
    project.refuses("./client client.conf read absent", &["read gave 3"]);
}

#[test]
fn what_is_lacking_is_named_when_it_is_used() {
    let text = server("old", "invoke_server GT4py")
        + &function("old", STUB)
        + &function("mpi", "path BUILT/_stub_ask;backend mpi")
        + "<MDS_SERVER>;hostname index;</MDS_SERVER>;";
    let project = configured(&(text + NRF + LOCAL));
    assert_eq!(
        answers(&project, "./client client.conf alpha 'echo x'"),
        ["alpha: x"]
    );
    for (name, words) in [
        ("old", ["GRAM4", "foreign invoke server"]),
        ("other", ["needs MDS", "foreign invoke server"]),
        ("mpi", ["init gave 18", "`mpi_runNoOfCPUs`"]),
    ] {
        project.refuses(&format!("./client client.conf {name} :"), &words);
    }
    write(&project, "lost", &(NRF.replace("BUILT", "/absent") + LOCAL));
    project.refuses(
        "./client lost alpha :",
        &["init gave 18", "/absent/probe.alpha.nrf"],
    );
    write(&project, "typo", &server("a", "invoke_server Bogus"));
    project.refuses(
        "./client typo",
        &["initialize gave 18", "ng_invoke_server.Bogus"],
    );
}

#[test]
fn time_limits_end_calls() {
    let text = server("mute", "job_startTimeout 1")
        + &function("mute", "path HERE/mute")
        + &server("frozen", "heartbeat 1;heartbeat_timeoutCount 1")
        + &function("frozen", STUB)
        + &function("slow", "path BUILT/_stub_ask;session_timeout 1s");
    let project = configured(&(text + LOCAL));
    project.script("mute", "exec sleep 600");
    let cases = [
        ("mute :", "call gave 16"),
        ("frozen 'kill -STOP $PPID'", "cause 16"),
        ("slow 'exec sleep 600'", "cause 16"),
    ];
    std::thread::scope(|scope| {
        for (step, words) in cases {
            let (project, script) = (&project, format!("./client client.conf {step}"));
            scope.spawn(move || project.refuses(&script, &[words]));
        }
    });
}

#[test]
fn a_foreign_invoke_server_is_found_by_its_type() {
    let text = server(
        "localhost",
        "invoke_server Mine;job_queue q;invoke_server_option \"a b\"",
    ) + &function("localhost", STUB)
        + "<CLIENT>;hostname localhost;invoke_server_log log;</CLIENT>;\
           <INVOKE_SERVER>;type Mine;max_jobs 1;</INVOKE_SERVER>";
    let project = configured(&text);
    // It keeps each request before passing it on.
    let spy = "#!/bin/sh\nwhile IFS= read -r line; do printf '%s\\n' \"$line\" >>\"$2\"
        printf '%s\\n' \"$line\"; case $line in EXIT*) break; esac; done | ng_invoke_server.Local\n";
    project.write("ng/bin/ng_invoke_server.Mine", spy);
    let script = "chmod +x ng/bin/*
        NG_DIR=ng ./client client.conf - 'echo x' - 'echo y' queue long - 'echo z'";
    assert_eq!(
        answers(&project, script),
        ["localhost: x", "localhost: y", "localhost: z"]
    );
    for (instance, queue) in ["q", "q", "long"].into_iter().enumerate() {
        let log = project.read(&format!("log.Mine-{instance}"));
        let queue = format!("queue_name {queue}");
        for line in ["a b", &queue, "client_name localhost", "staging false"] {
            assert!(log.lines().any(|sent| sent == line), "{line}");
        }
    }
}

#[test]
fn workers_obey_the_server_side_file() {
    let project = configured(&format!("{NRF}{LOCAL}"));
    let text = "tmp_dir HERE/tmp;save_stdout HERE/saved;save_stderr HERE/saved;log_nFiles 2";
    write(&project, "rc", text);
    let client = "NG_STUBRC=$PWD/rc ./client client.conf alpha :";
    project.refuses(client, &["call gave 18", "rc:1: `tmp_dir`"]);
    let printed = project.run(&format!(
        "mkdir tmp; {client} function probe/where alpha rc 2>&1"
    ));
    let kept = format!("alpha: {}/tmp/ninf-", project.root().display());
    assert!(
        printed.contains(&kept) && !printed.contains("worker "),
        "{printed}"
    );
    says(&printed, &["rc:4: `log_nFiles` has no effect"]);
    assert_eq!(project.read("saved"), "worker out\nworker err\n");
    assert_eq!(project.run("ls -A tmp"), "");
    project.write("rc", "\ntmpdir /tmp");
    project.refuses(
        client,
        &["call gave 18", "rc:2:", "did you mean `tmp_dir`?"],
    );
}
