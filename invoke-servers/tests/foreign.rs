//! The client with servers written in shell: Ninf-G's two versions, and broken ones.

mod common;

use std::time::Duration;

use common::*;
use ninf_invoke::{
    Error, Event, FEATURE_AUTH_NUMBER, FEATURE_WORKER_EXIT, InvokeServer, JobState, Launch, Stream,
};

/// For tests that wait for it to pass; long enough for a shell to start on a busy machine.
const SHORT: Duration = Duration::from_secs(3);
const VERSION_4: &str = "echo F unknown request";
const VERSION_5: &str = r"printf '%s\r\n' SM 'protocol_version 2.0' 'request EXIT' 'feature  STAGING_AUTH_NUMBER' 'feature NEW' REPLY_END";
const ACCEPT: &str = "echo S; echo CREATE_NOTIFY $id S job$id >&2";

/// A server that runs the given shell lines for two requests, with the lines so far in `$heard`.
fn mock(on_query: &str, on_create: &str, limit: Duration) -> Result<InvokeServer, Error> {
    let script = format!(
        r#"cr=$(printf '\r')
        while IFS= read -r raw; do
            heard="$heard$raw
"
            line=${{raw%"$cr"}}
            case $line in
                QUERY_FEATURES) {on_query} ;;
                'JOB_CREATE '*) id=${{line#* }} ;;
                'stdout_file '*) out=${{line#* }} ;;
                'stderr_file '*) err=${{line#* }} ;;
                JOB_CREATE_END) {on_create} ;;
                'JOB_DESTROY '*) echo S; echo STATUS_NOTIFY ${{line#* }} DONE >&2 ;;
                EXIT) echo S; exit ;;
            esac
        done"#
    );
    InvokeServer::start(
        Launch::Program {
            path: "/bin/sh".into(),
            args: vec!["-c".into(), script.into()],
        },
        limit,
    )
}

fn status(state: JobState, text: &str) -> Event {
    Event::Status {
        state,
        text: text.into(),
    }
}

#[test]
fn a_plain_server_hears_plain_lines_and_fills_the_output_files() {
    let on_create = r#"printf %s "$heard" >"$out"; printf '%s\n' "$out" "$err" >"$err"
        printf '%s\r\n' 'NEW_NOTIFY 1' 'STATUS_NOTIFY 9 DONE' 'CREATE_NOTIFY  1  S  5150' \
            'STATUS_NOTIFY 5150 ACTIVE ' 'STATUS_NOTIFY 5150 DONE all over' >&2
        printf 'S surplus\r\n'"#;
    for version in [VERSION_4, VERSION_5] {
        let server = mock(version, on_create, PATIENCE).unwrap();
        assert_eq!(
            server.has_feature(FEATURE_AUTH_NUMBER),
            version == VERSION_5
        );
        assert!(!server.has_feature(FEATURE_WORKER_EXIT));
        let mut request = shell("100% plain", 2);
        request.options.push(("ssh_user".into(), "kim".into()));
        request.work_directory = Some("/home/kim".into());
        request.secret = Some("key".into());
        let (job, events) = create(&server, &request);
        let events = rest(&events);
        assert_eq!(job.to_string(), "5150");
        assert_eq!(events[0], status(JobState::Active, ""));
        assert_eq!(events.last(), Some(&status(JobState::Done, "all over")));

        let files = String::from_utf8(output(&events, None, Stream::Stderr)).unwrap();
        let (stdout, stderr) = files.trim_end().split_once('\n').unwrap();
        let expected = format!(
            "QUERY_FEATURES|JOB_CREATE 1|ssh_user kim|hostname localhost|port 0|client_name localhost|\
             executable_path /bin/sh|backend NORMAL|count 2|staging false|argument -c|argument 100% plain|\
             work_directory /home/kim|redirect_enable true|stdout_file {stdout}|stderr_file {stderr}|\
             environment NINF_SECRET=key|status_polling 0|refresh_credential 0|JOB_CREATE_END|"
        );
        assert_eq!(
            String::from_utf8(output(&events, None, Stream::Stdout)).unwrap(),
            expected.replace('|', "\r\n")
        );
        assert!(!std::path::Path::new(stdout).exists());
        says(
            &server.kill_worker(&job, 0).unwrap_err(),
            &["lacks the feature"],
        );
        server.destroy_job(&job).unwrap();
    }
}

#[test]
fn without_escaping_a_line_break_is_never_sent() {
    let server = mock(VERSION_4, ACCEPT, PATIENCE).unwrap();
    refuses(
        &server,
        &shell("a\r\nEXIT", 1),
        "`argument` holds a line break",
    );
    let mut request = shell("", 1);
    request.secret = Some("hush\n".into());
    assert!(!refusal(&server, &request).contains("hush"));
    let (job, events) = create(&server, &shell("", 1));
    server.destroy_job(&job).unwrap();
    assert_eq!(rest(&events), [status(JobState::Done, "")]);
}

#[test]
fn a_refused_job_leaves_the_server_in_service() {
    for (refuse, why) in [
        ("echo F no such host", "cannot run /bin/sh: no such host"),
        (
            "echo S; echo CREATE_NOTIFY 1 F queue closed >&2",
            "cannot run /bin/sh: queue closed",
        ),
        ("echo what", "what"),
        (
            "echo F bad line NINF_SECRET=hush",
            "bad line NINF_SECRET=(hidden)",
        ),
    ] {
        let on_create = format!("if [ $id = 1 ]; then {refuse}; else {ACCEPT}; fi");
        let server = mock(VERSION_5, &on_create, PATIENCE).unwrap();
        refuses(&server, &shell("", 1), why);
        assert_eq!(create(&server, &shell("", 1)).0.to_string(), "job2");
    }
}

#[test]
fn a_failed_job_is_reported_and_nonsense_about_it_is_not() {
    let on_create = format!(
        "{ACCEPT}; echo NINF_EXIT_NOTIFY job1 7 EXITED 0 >&2; echo STATUS_NOTIFY job1 ODD >&2
        echo STATUS_NOTIFY job1 FAILED node down >&2; echo STATUS_NOTIFY job1 DONE >&2"
    );
    let server = mock(VERSION_5, &on_create, PATIENCE).unwrap();
    assert_eq!(
        run_job(&server, &shell("", 1)),
        [status(JobState::Failed, "node down")]
    );
}

#[test]
fn a_bad_start_is_an_error() {
    for (on_query, why) in [
        ("echo S", "without a protocol_version"),
        ("echo SM; echo REPLY_END", "without a protocol_version"),
        (
            "echo Traceback >&2; exit 1",
            "exited with status 1\nits last output:\n  Traceback",
        ),
        ("echo SM; exec yes feature X", "more than 1024 lines"),
        ("exec cat /dev/zero", "longer than 1048576 bytes"),
        ("exec yes ''", "did not answer QUERY_FEATURES"),
    ] {
        says(&mock(on_query, ":", SHORT).unwrap_err(), &[why]);
    }
    let missing = Launch::Program {
        path: "/no/such/server".into(),
        args: Vec::new(),
    };
    says(
        &InvokeServer::start(missing, SHORT).unwrap_err(),
        &["check the path"],
    );
}

/// The second job meets `fault`: it fails, the first is told, and the server is ended.
fn second_job_meets(fault: &str, why: &str) {
    let on_create =
        format!("if [ $id = 1 ]; then echo S; echo CREATE_NOTIFY 1 S $$ >&2; else {fault}; fi");
    let server = mock(VERSION_5, &on_create, SHORT).unwrap();
    let (job, events) = create(&server, &shell("", 1));
    refuses(&server, &shell("", 1), why);
    assert_lost(&rest(&events), why);
    assert!(!server.is_alive());
    says(&server.destroy_job(&job).unwrap_err(), &[why]);
    assert_ends(job);
}

#[test]
fn a_server_that_exits_or_closes_a_stream_is_lost() {
    second_job_meets("exit 3", "exited with status 3");
    second_job_meets("sleep 600 & exit 3", "exited with status 3");
    second_job_meets("exec sleep 600 2>&-", "closed its notification stream");
    second_job_meets("exec sleep 600 >&-", "closed its reply stream");
}

#[test]
fn a_server_that_does_not_reply_is_lost() {
    second_job_meets(
        "trap '' TERM; exec sleep 600",
        "did not answer JOB_CREATE within 3s",
    );
}

#[test]
fn a_server_that_does_not_confirm_a_job_is_lost() {
    second_job_meets("echo S", "sent no CREATE_NOTIFY within 3s");
}

#[test]
fn a_babbling_server_is_lost() {
    second_job_meets("yes >&2", "lines that are not notifications");
    second_job_meets("cat /dev/zero >&2", "notification longer than");
    let server = mock(r"printf 'F\nchatter\n'", ACCEPT, PATIENCE).unwrap();
    refuses(&server, &shell("", 1), "sent `chatter` out of turn");
}

#[test]
fn a_server_that_does_not_read_cannot_block_a_big_request() {
    let server = mock("echo F; exec sleep 600", ":", SHORT).unwrap();
    refuses(
        &server,
        &shell(&"x".repeat(500_000), 1),
        "did not answer JOB_CREATE",
    );
}

#[test]
fn a_server_that_ignores_exit_is_killed() {
    let on_create = "echo S; echo CREATE_NOTIFY 1 S $$ >&2; trap '' TERM; exec sleep 600";
    let server = mock(VERSION_5, on_create, SHORT).unwrap();
    let (job, events) = create(&server, &shell("", 1));
    drop(server);
    assert_lost(
        &events.try_iter().collect::<Vec<_>>(),
        "did not end after EXIT",
    );
    assert!(!exists(job));
}
