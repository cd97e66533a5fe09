//! The engine's rules, with stand-ins for Slurm's commands that misbehave on demand.

use super::*;

const QUEUED: &str = "echo 7";
pub const RUNS: &str = r#"sh "$2" >/dev/null 2>&1 & echo 7"#;

/// Each call is noted in the file `calls`.
pub fn site_with(sbatch: &str, squeue: &str, scancel: &str) -> Site {
    site_of(&[
        ("sbatch", sbatch),
        ("squeue", squeue),
        ("scancel", scancel),
        ("sacct", "exit 1"),
    ])
}

fn site_of(commands: &[(&str, &str)]) -> Site {
    let site = Site::new();
    for (name, script) in commands {
        let note = format!("echo {name} \"$@\" >>\"$SITE/calls\"");
        site.script(name, &format!("{note}\n{script}"));
    }
    site
}

fn stand_ins(sbatch: &str, squeue: &str, scancel: &str) -> (Site, InvokeServer) {
    let site = site_with(sbatch, squeue, scancel);
    let server = site.server("slurm", &[]);
    (site, server)
}

fn calls(site: &Site, start: &str) -> usize {
    let calls = fs::read_to_string(site.path("calls")).unwrap_or_default();
    calls.lines().filter(|line| line.starts_with(start)).count()
}

#[test]
fn two_hundred_pending_workers_cost_the_queries_of_one() {
    // Each answer differs, so each reaches the client, and the count does not depend on timing.
    let squeue = r#"echo 7 N/A PENDING 0 "answer$(grep -c ^squeue "$SITE/calls")""#;
    for count in [1, 200] {
        let (site, server) = stand_ins(QUEUED, squeue, ":");
        let (_, events) = create(
            &server,
            &site.job(":", count, &[("ninf_status_interval", "3600000")]),
        );
        until_status(&events, "job 7 is pending: answer1");
        drop(server);
        assert!(calls(&site, "squeue") <= 2, "only the early looks are due");
        assert_eq!(
            [calls(&site, "sbatch"), calls(&site, "scancel --quiet 7")],
            [1, 1]
        );
    }
}

#[test]
fn one_query_and_one_cancel_cover_all_jobs() {
    let squeue = r#"case $* in *--user=*) for id in 1 2 3; do echo $id N/A PENDING 0 Priority; done;; *) exit 1; esac"#;
    let (site, server) = stand_ins(r#"grep -c ^sbatch "$SITE/calls""#, squeue, ":");
    let job = site.job(":", 1, &[("ninf_status_interval", "50")]);
    for (_, events) in [(); 3].map(|()| create(&server, &job)) {
        until_status(&events, "Priority");
    }
    drop(server);
    assert_eq!(
        [
            calls(&site, "scancel"),
            calls(&site, "scancel --quiet 1 2 3")
        ],
        [1, 1]
    );
}

#[test]
fn a_failing_status_command_means_unknown() {
    let squeue = r#"[ -e "$SITE/well" ] || { echo controller down >&2; exit 1; }; echo 7 N/A PENDING 0 Priority"#;
    let (site, server) = stand_ins(QUEUED, squeue, ":");
    let (_, events) = create(
        &server,
        &site.job(":", 1, &[("ninf_status_interval", "20")]),
    );
    until_status(&events, "controller down");
    site.file("well", "");
    until_status(&events, "job 7 is pending: Priority");
}

#[test]
fn a_job_that_stays_absent_is_an_error() {
    let (site, server) = stand_ins(QUEUED, "echo Invalid job id specified >&2; exit 1", ":");
    let events = run_job(&server, &site.job(":", 1, &[]));
    says(
        &ending(&events, 0),
        &["job 7 ended (the scheduler no longer lists it)"],
    );
    final_text(&events, JobState::Failed);
    assert_eq!(calls(&site, "scancel"), 1);
}

#[test]
fn verdicts_are_named() {
    for (state, words) in [("TIMEOUT", "time limit"), ("OUT_OF_MEMORY", "memory limit")] {
        let (site, server) = stand_ins(RUNS, &format!("echo 7 N/A {state} 0 None"), ":");
        let events = run_job(&server, &site.job("kill -9 $$", 1, &[]));
        says(&ending(&events, 0), &[words]);
    }
}

#[test]
fn a_cancel_that_keeps_failing_is_reported() {
    let (site, server) = stand_ins(
        QUEUED,
        "echo 7 N/A PENDING 0 Priority",
        "echo denied >&2; exit 1",
    );
    let (job, events) = create(&server, &site.job(":", 1, &[]));
    until_status(&events, "job 7");
    server.destroy_job(&job).unwrap();
    says(
        &final_text(&rest(&events), JobState::Failed),
        &["job 7 could not be cancelled"],
    );
    assert_eq!(calls(&site, "scancel"), 3);

    // It starts after all, and leaves at once.
    let kept = &site.kept()[0];
    succeed(Command::new("sh").arg(kept.join("body")));
    assert!(!kept.join("out.0").exists() && !kept.join("private").exists());
}

#[test]
fn a_job_that_is_being_submitted_at_the_exit_is_cancelled() {
    let (site, server) = stand_ins(r#"echo >"$SITE/pipe"; sleep 0.3; echo 7"#, ":", ":");
    site.fifo("pipe");
    let _job = create(&server, &site.job(":", 1, &[]));
    site.bytes("pipe");
    drop(server);
    assert_eq!(calls(&site, "scancel --quiet 7"), 1);
    assert!(site.kept().is_empty());
}

#[test]
fn late_files_are_awaited_and_statuses_that_requeue_are_hidden() {
    let sbatch = r#"cd "${2%/*}"; mv body late; head -c 1500 late >body; mv private whole; head -c 22 whole >private
        (sh "$2"; echo $? >"$SITE/pipe") >/dev/null 2>&1 &
        (sleep 0.2; mv late body; sleep 1.2; mv whole private) >/dev/null 2>&1 & echo 7"#;
    let (site, server) = stand_ins(sbatch, "echo 7 N/A RUNNING 0 None", ":");
    site.fifo("pipe");
    let events = run_job(&server, &site.job("echo $NINF_SECRET; exit 99", 1, &[]));
    assert_eq!(site.read("pipe"), "1\n");
    assert_eq!(stdout(&events, 0), "open-sesame\n");
    says(&ending(&events, 0), &["exited with status 99"]);
}

#[test]
fn a_dry_run_and_bad_requests_submit_nothing() {
    let (site, server) = stand_ins(QUEUED, ":", ":");
    let events = run_job(&server, &site.job(":", 16, &[("ninf_dry_run", "true")]));
    let script = stdout(&events, 0);
    says(&script, &["#SBATCH --array=0-15\n"]);
    assert!(!script.contains("sesame"));
    for (option, words) in [
        (("queue_name", "a\n#SBATCH -x"), "`queue`"),
        (("ninf_directive", "--qos=a\nrm x"), "one line"),
        (("ninf_directive", "--array=1-9"), "could not follow"),
        (("ninf_cpus", "-1"), "whole number"),
        (("ninf_nodes", "2"), "idle"),
    ] {
        refuses(&server, &site.job(":", 1, &[option]), words);
    }
    assert_eq!((calls(&site, ""), site.kept().len()), (0, 0));
}

/// A pool that runs the job, and never lists it.
fn condor() -> Site {
    site_of(&[
        (
            "condor_submit",
            r#"sh "${2%/*}/body" >/dev/null 2>&1 & echo 7.0 - 7.0"#,
        ),
        ("condor_status", "echo 64 65536 8"),
        ("condor_q", ":"),
        ("condor_history", ":"),
        ("condor_rm", ":"),
    ])
}

#[test]
fn a_job_whose_task_was_cut_off_is_cancelled() {
    let site = condor();
    let server = site.server("condor", &[]);
    let evicted = site.job(":", 1, &[("ninf_setup", "kill $$")]);
    says(&ending(&run_job(&server, &evicted), 0), &["SIGTERM"]);
    assert_eq!(calls(&site, "condor_rm 7"), 1);
}

#[test]
fn the_workers_of_a_task_get_their_own_gpus() {
    let site = condor();
    let server = site.server("condor", &[("CUDA_VISIBLE_DEVICES", "a,b,c,d")]);
    let options = [("ninf_gpus", "2"), ("ninf_workers_per_job", "2")];
    let events = run_job(
        &server,
        &site.job("echo $CUDA_VISIBLE_DEVICES", 2, &options),
    );
    assert_eq!(
        [0, 1].map(|worker| stdout(&events, worker)),
        ["a,b\n", "c,d\n"]
    );
}

#[test]
fn the_workers_of_a_task_get_their_own_gpus_under_rocm() {
    let site = condor();
    let lists = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"].map(|name| (name, "0,1,2,3"));
    let options = [("ninf_gpus", "2"), ("ninf_workers_per_job", "2")];
    let job = site.job(
        "echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES",
        2,
        &options,
    );
    let server = site.server("condor", &lists);
    let events = run_job(&server, &job);
    assert_eq!(
        [0, 1].map(|worker| stdout(&events, worker)),
        ["0,1 0,1\n", "2,3 0,1\n"]
    );
}

#[test]
fn done_from_globus_does_not_end_a_worker_that_lives() {
    let globusrun = r#"case $1 in -status) echo DONE;; -kill) ;;
        *) sh "${6%/*}/body" >/dev/null 2>&1 & echo https://127.0.0.1/7;; esac"#;
    let site = site_of(&[("globusrun", globusrun)]);
    let server = site.server("globus", &[]);
    // It outlasts the wait for the files of a task that has ended.
    let mut job = site.job("sleep 4", 1, &[("ninf_status_interval", "100")]);
    job.hostname = "127.0.0.1".into();
    assert_eq!(ending(&run_job(&server, &job), 0), "exited with status 0");
}

#[test]
fn the_users_settings_and_the_scripts_keep_apart() {
    let sbatch = format!(r#"[ -z "$SBATCH_WAIT" ] || exit 1; {RUNS}"#);
    let site = site_with(&sbatch, "echo 7 N/A RUNNING 0 None", ":");
    let server = site.server("slurm", &[("SBATCH_WAIT", "1")]);
    site.file("activate", "export GOT=$#");
    let setup = [("ninf_setup", r#". "$SITE/activate""#)];
    let mut job = site.job("echo $GOT $PATH", 1, &setup);
    job.executable = "/bin/sh".into();
    job.environment.push(("PATH".into(), "/nowhere".into()));
    let events = run_job(&server, &job);
    assert_eq!(stdout(&events, 0), "0 /nowhere\n", "{events:?}");
}

#[test]
fn a_job_is_barred_before_its_submission_returns() {
    let sbatch = r#"echo >"$SITE/pipe"; cd "${2%/*}"
        for try in $(seq 200); do [ -e cancel ] && [ ! -e private ] && break; sleep 0.1; done
        ls >"$SITE/files"; echo 7"#;
    let (site, server) = stand_ins(sbatch, ":", ":");
    site.fifo("pipe");
    let (job, events) = create(&server, &site.job(":", 1, &[]));
    site.bytes("pipe");
    server.destroy_job(&job).unwrap();
    final_text(&rest(&events), JobState::Done);
    let files = site.read("files");
    assert!(
        files.contains("cancel") && !files.contains("private"),
        "{files}"
    );
}

#[test]
fn other_nodes_wait_for_the_workers_script() {
    let sbatch = format!(r#"mv "${{2%/*}}/worker" "$SITE/late"; {RUNS}"#);
    let srun = r#"while [ "$1" != /bin/sh ]; do shift; done
        SLURM_PROCID=0 "$@" & SLURM_PROCID=1 "$@" &
        sleep 0.3; mv "$SITE/late" "$SITE"/jobs/*/ && cd "$SITE"/jobs/* && mv late worker; wait"#;
    let site = site_of(&[
        ("sbatch", &sbatch),
        ("srun", srun),
        ("squeue", "echo 7 N/A RUNNING 0 None"),
        ("scancel", ":"),
    ]);
    let server = site.server("slurm", &[]);
    let options = [("ninf_nodes", "2"), ("ninf_workers_per_job", "2")];
    let events = run_job(&server, &site.job("echo $NINF_WORKER_INDEX", 2, &options));
    assert_eq!([0, 1].map(|at| stdout(&events, at)), ["0\n", "1\n"]);
}

#[test]
fn a_reason_that_passes_does_not_end_the_job() {
    let squeue = r#"echo 7 N/A PENDING 0 InvalidAccount
        [ $(grep -c ^squeue "$SITE/calls") != 9 ] || { sh "$SITE"/jobs/*/body >/dev/null 2>&1 & }"#;
    let (site, server) = stand_ins(QUEUED, squeue, ":");
    let options = [
        ("ninf_status_interval", "20"),
        ("ninf_hold_timeout", "60000"),
    ];
    // The worker outlasts some answers, which still give the old reason.
    let events = run_job(&server, &site.job("sleep 1; echo ran", 1, &options));
    assert_eq!(stdout(&events, 0), "ran\n", "{events:?}");
}

#[test]
fn a_job_whose_node_does_not_see_its_folder_is_pending_and_then_says_so() {
    let squeue =
        r#"[ -e "$SITE/over" ] && echo 7 N/A FAILED 256 None || echo 7 N/A RUNNING 0 None"#;
    let (site, server) = stand_ins(QUEUED, squeue, ":");
    let (_, events) = create(
        &server,
        &site.job(":", 1, &[("ninf_status_interval", "20")]),
    );
    until_status(&events, "job 7 is pending: it has a node");
    site.file("over", "");
    says(&ending(&rest(&events), 0), &["nodes see `job_directory`"]);
}

/// Torque and HTCondor list only the first task, for longer than a missing task is waited for.
#[test]
fn tasks_that_are_held_back_or_yet_to_be_made_are_waited_for() {
    let later = r#"(sleep 10; NINF_TASK=0 sh "$SITE"/jobs/*/body; NINF_TASK=1 sh "$SITE"/jobs/*/body) >/dev/null 2>&1 &"#;
    let qstat = r#"[ "$1" != --version ] || exec echo Version: 6.1.3
        printf 'Job Id: 7[0].h\n    job_state = H\n    Hold_Types = l\n'"#;
    let idle =
        r"printf '7.0\t1\t0\tundefined\tundefined\tundefined\tundefined\tundefined\tundefined\n'";
    let torque = site_of(&[
        ("qsub", &format!("{later} echo '7[].h'")),
        ("qstat", qstat),
        ("qdel", ":"),
    ]);
    let submit = format!("{later} echo 7.0 - 7.1");
    let condor = site_of(&[
        ("condor_submit", &submit),
        ("condor_q", idle),
        ("condor_history", ":"),
        ("condor_rm", ":"),
    ]);
    let runs = [(torque, "pbs"), (condor, "condor")].map(|(site, kind)| {
        let server = site.server(kind, &[]);
        let job = site.job(
            "echo $NINF_WORKER_INDEX",
            2,
            &[("ninf_status_interval", "200")],
        );
        (create(&server, &job).1, server, site)
    });
    for (events, _server, _site) in runs {
        let events = rest(&events);
        assert_eq!(
            [0, 1].map(|at| stdout(&events, at)),
            ["0\n", "1\n"],
            "{events:?}"
        );
    }
}

#[test]
fn if_a_later_array_is_refused_the_earlier_ones_are_cancelled() {
    let sbatch =
        r#"[ $(grep -c ^sbatch "$SITE/calls") = 1 ] && echo 7 || { echo over quota >&2; exit 1; }"#;
    let (site, server) = stand_ins(sbatch, ":", ":");
    let events = run_job(&server, &site.job(":", 3, &[("ninf_max_array_size", "2")]));
    says(&final_text(&events, JobState::Failed), &["over quota"]);
    assert_eq!(calls(&site, "scancel --quiet 7"), 1);
}
