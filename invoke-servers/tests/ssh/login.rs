//! Logging in, setup lines, and the end of a login.

use ninf_invoke::Ending;

use super::*;

#[test]
fn one_talkative_login_serves_all_jobs_and_text_stays_text() {
    let site = Site::new("head -c 1200000 /dev/zero; yes | head -c 200001 >&2");
    let odd = "a 'b' \"c\" $HOME `d` \\\n%0A";
    std::fs::create_dir(site.path(odd)).unwrap();
    let job = |count| {
        let script = r#"printf '%s|' "$0" "$ODD" "${PWD##*/}" "$SET" "$NINF_SECRET"; exit 3"#;
        let mut request = shell(script, count);
        request.arguments.push(odd.into());
        request.environment = vec![("ODD".into(), odd.into())];
        request.work_directory = Some(format!("~/{odd}").into());
        request.secret = Some("hush".into());
        let setup = ["cat; printf noise", "set -eu; export SET='x y'"];
        setup.iter().fold(request, |r, l| with(r, "ninf_setup", l))
    };
    let jobs = [1, 20].map(|count| (count, create(&site.server, &site.aim(job(count))).1));
    for (count, events) in jobs {
        let events = rest(&events);
        final_text(&events, JobState::Done);
        for index in 0..count {
            let expected = format!("{odd}|{odd}|{odd}|x y|hush|");
            assert_eq!(stdout(&events, index), expected);
            let ending = Ending::Exited(3);
            assert!(events.contains(&Event::WorkerExit { index, ending }));
        }
    }
    let [login] = &site.logins()[..] else {
        panic!("{:?}", site.logins())
    };
    assert!(login.ends_with(" -- localhost exec /bin/sh"));
}

#[test]
fn a_job_does_not_inherit_the_variables_of_the_job_that_brought_the_far_end() {
    ninf_invoke::serve_if_asked();
    if std::env::var_os("NINF_TEST_WORKER").is_some() {
        return;
    }
    let site = Site::new("export KEPT=login");
    let mut first = installed();
    let variables = [("KEPT", "it's\nthe job's"), ("not a name", "1")];
    first
        .environment
        .extend(variables.map(|(n, v)| (n.into(), v.into())));
    assert_eq!(
        progress(&site.run(first)),
        ["waiting", "logging", "starting"]
    );
    let script = "echo $KEPT; env | grep -e NINF_TEST -e NINF_SAVED -e NINF_INVOKE";
    assert_eq!(site.printed(shell(script, 1)), "login\n");
}

#[test]
fn a_failing_setup_line_is_named_with_its_output() {
    let site = Site::new("");
    for line in ["echo no such module; false", "echo no such module; exit 4"] {
        let job = with(with(installed(), "ninf_setup", "true"), "ninf_setup", line);
        let why = site.failure(job);
        says(
            &why,
            &[&format!("ssh to localhost: setup line 2 (`{line}`)")],
        );
        says(&why, &["Error output: no such module"]);
    }
}

#[test]
fn a_refused_login_is_not_repeated_and_comes_with_advice() {
    let site = Site::new("echo 'me@host: Permission denied (password).' >&2; exit 255");
    let why = site.failure(installed());
    says(&why, &["Permission denied (password)", "ssh-add"]);
    says(
        &site.failure(installed()),
        &["tried again only", "Permission denied"],
    );
    assert_eq!(site.logins().len(), 1);
}

#[test]
fn a_dropped_login_is_repeated() {
    let site = Site::new(
        "[ $(wc -l <logins) = 3 ] || { echo 'Connection reset by 127.0.0.1' >&2; exit 255; }",
    );
    assert_eq!(site.printed(shell("echo in", 1)), "in\n");
    assert_eq!(site.logins().len(), 3);
}

#[test]
fn a_hanging_login_times_out_and_can_be_cancelled() {
    let site = Site::new("printf 'last words'; exec sleep 600");
    let why = site.failure(with(installed(), "ninf_login_timeout", "0.2"));
    says(&why, &["the login timed out after 200ms"]);
    let (job, events) = create(&site.server, &site.aim(installed()));
    site.server.destroy_job(&job).unwrap();
    final_text(&rest(&events), JobState::Done);
}

#[test]
fn a_name_is_never_taken_for_an_option() {
    let site = Site::new("");
    let mut job = site.aim(installed());
    job.hostname = "-V".into();
    refuses(&site.server, &job, "cannot be a host name");
    let job = with(site.aim(installed()), "ssh_user", "a;b");
    refuses(&site.server, &job, "cannot be a user name");
}

#[test]
fn a_lost_login_ends_its_workers_and_the_next_job_logs_in_again() {
    // As with ssh, the process that we started is not the one that runs on the site.
    let site = Site::new(
        "mkfifo in.$$ out.$$; sh -c \"$command\" <in.$$ >out.$$ &
        cat out.$$ & echo $$ >ssh.pid; exec cat >in.$$",
    );
    let job = site.aim(shell("echo $$ $PPID; exec sleep 600", 1));
    let (_, events) = create(&site.server, &job);
    let processes = next_words(&events);
    kill(site.folder.read("ssh.pid"));
    let why = final_text(&rest(&events), JobState::Failed);
    says(&why, &["the login was lost: ssh was killed by signal 9"]);
    processes.into_iter().for_each(assert_ends);
    assert_eq!(site.path("tmp").read_dir().unwrap().count(), 0);
    assert_eq!(site.printed(shell("echo again", 1)), "again\n");
    assert_eq!(site.logins().len(), 2);
}

#[test]
fn workers_are_killed_singly_and_end_with_the_server() {
    let site = Site::new("");
    let job = site.aim(shell("echo $$ $PPID; exec sleep 600", 2));
    let (job, events) = create(&site.server, &job);
    let processes = [next_words(&events), next_words(&events)].concat();
    site.server.kill_worker(&job, 1).unwrap();
    let exit = |index, signal| Event::WorkerExit {
        index,
        ending: Ending::Signalled(signal),
    };
    while events.recv_timeout(PATIENCE).unwrap() != exit(1, 9) {}
    drop(site.server);
    assert!(rest(&events).contains(&exit(0, 15)));
    processes.into_iter().for_each(assert_ends);
}

#[test]
fn a_failed_login_gets_the_advice_that_fits() {
    let mut site = Site::new("");
    let changed = "Host key for h has changed and you have requested strict checking.";
    let unverified = "Host key verification failed.";
    for (first, last, cause, wanted, unwanted) in [
        (
            "banner",
            "Permission denied (publickey).",
            "Permission",
            "user name",
            "prompt",
        ),
        (
            changed,
            unverified,
            "Host key for",
            "ssh-keygen -R",
            "unknown",
        ),
        ("", unverified, "Host key ver", "is unknown", "changed"),
        ("banner", "odd", "odd", "`ssh localhost ", "HOST"),
    ] {
        site.before = format!("printf '%s\\n' '{first}' '{last}' >&2; exit 255");
        let why = site.failure(installed());
        says(&why, &[&format!("cannot log in: {cause}"), wanted]);
        assert!(!why.contains(unwanted), "{why}");
    }
    let failure = |name, value| {
        let job = with(site.aim(installed()), name, value);
        final_text(&run_job(&site.server, &job), JobState::Failed)
    };
    says(
        &failure("ninf_ssh_argument", "-J gateway"),
        &["one word each"],
    );
    says(&failure("ssh_command", "ssh -v"), &["go in `ssh_options`"]);
}

#[test]
fn setup_lines_have_module_and_source() {
    let site = Site::new("export MODULESHOME=$HOME");
    let init = "echo noise $UNSET; cd /; PATH=/bin; module() { export LOADED=$2; }; false";
    site.folder.file("init/sh", init);
    site.folder.file("mine", "export MINE=$1");
    let setup = [
        "set -eu; PATH=/kept:$PATH; wait",
        "module load blas",
        "source mine x",
    ];
    let job = shell("echo $LOADED $MINE ${PATH%%:*}", 1);
    let job = setup.iter().fold(job, |r, l| with(r, "ninf_setup", l));
    assert_eq!(site.printed(job), "blas x /kept\n");
}

#[test]
fn a_stuck_setup_line_ends_with_the_login() {
    // As with sshd, the site has a session of its own, which no signal of ours reaches.
    let site = Site::new("exec setsid -fw /bin/sh -c \"$command\"");
    site.folder.fifo("pids");
    let line = "sh -c 'echo $$ $PPID >pids; exec sleep 321'";
    let _job = create(
        &site.server,
        &site.aim(with(installed(), "ninf_setup", line)),
    );
    let processes = site.folder.read("pids");
    drop(site.server);
    processes.split_whitespace().for_each(assert_ends);
}

#[test]
fn a_job_fails_if_the_far_end_is_silent() {
    let site = Site::new("");
    let far_end = Process::new(site.printed(shell("echo $PPID", 1)));
    far_end.signal(Signal::STOP);
    let events = site.run(with(shell("true", 1), "ninf_login_timeout", "0.2"));
    far_end.signal(Signal::CONT);
    let why = final_text(&events, JobState::Failed);
    says(&why, &["starting the workers timed out after 200ms"]);
    assert_eq!(site.printed(shell("echo again", 1)), "again\n");
}

#[test]
fn a_missing_work_directory_is_shown_in_full() {
    let site = Site::new("");
    let mut job = shell("true", 1);
    job.work_directory = Some("$HOME/runs".into());
    let why = site.failure(job);
    says(&why, &["/$HOME/runs is not", "write `~/`"]);
}
