//! Against a real Slurm, which `SLURM_CONF` names.

use super::*;

fn run(program: &str, arguments: &[&str]) -> String {
    succeed(Command::new(program).args(arguments))
        .trim()
        .to_owned()
}

#[track_caller]
fn assert_not_waiting(id: &str) {
    assert_eq!(
        run("squeue", &["-h", "-t", "PENDING,RUNNING", "-j", id]),
        ""
    );
}

#[test]
#[ignore = "needs Slurm"]
fn workers_get_their_index_text_and_share() {
    let site = Site::new();
    let server = site.server("slurm", &[]);
    let script = r#"printf '%s|' $NINF_WORKER_INDEX $NINF_SECRET "$0" "$ODD" $SET $OMP_NUM_THREADS \
        $MKL_NUM_THREADS $(((NINF_DEADLINE - $(date +%s) + 99) / 100)); mkdir "$NINF_SCRATCH""#;
    let options = [
        ("ninf_workers_per_job", "2"),
        ("ninf_cpus", "3"),
        ("ninf_walltime", "600"),
        ("ninf_setup", "export SET=up MKL_NUM_THREADS=7"),
    ];
    let odd = "it's $(a) \"b\",\n#SBATCH `c`";
    let mut job = site.job(script, 5, &options);
    job.staging = true;
    job.arguments.push(odd.into());
    job.environment.push(("ODD".into(), odd.into()));
    let events = run_job(&server, &job);
    for worker in 0..5 {
        let expected = format!("{worker}|open-sesame|{odd}|{odd}|up|3|7|6|");
        assert_eq!(stdout(&events, worker), expected, "{events:?}");
        assert_eq!(ending(&events, worker), "exited with status 0");
    }
    final_text(&events, JobState::Done);
    assert!(site.kept().is_empty());
}

#[test]
#[ignore = "needs Slurm"]
fn failures_are_named_and_their_files_kept() {
    let site = Site::new();
    let server = site.server("slurm", &[]);
    let start = |script, options| create(&server, &site.job(script, 1, options)).1;
    let [exit, setup, held, impossible, rejected] = [
        start("echo last words >&2; exit 99", &[]),
        start(":", &[("ninf_setup", "no-such-command")]),
        start(":", &[("ninf_directive", "--hold")]),
        start(":", &[("queue_name", "short"), ("ninf_walltime", "3600")]),
        start(":", &[("queue_name", "nowhere")]),
    ]
    .map(|events| rest(&events));
    says(&ending(&exit, 0), &["exited with status 99 in job "]);
    assert_eq!(stderr(&exit, 0), "last words\n");
    says(&ending(&setup, 0), &["exited with status 127"]);
    says(&stderr(&setup, 0), &["setup line failed"]);
    says(&ending(&held, 0), &["JobHeld"]);
    assert_not_waiting(ending(&held, 0).split(' ').nth(5).unwrap());
    says(&ending(&impossible, 0), &["reason Partition"]);
    says(
        &final_text(&rejected, JobState::Failed),
        &["invalid partition"],
    );
    assert_eq!(site.kept().len(), 5);
    exits(&mut site.shell("grep -rq open-sesame jobs"), 1);
}

#[test]
#[ignore = "needs Slurm"]
fn one_worker_is_killed_and_an_outside_cancel_is_named() {
    let site = Site::new();
    let server = site.server("slurm", &[]);
    let job = site.job(
        "echo up; exec sleep 600",
        2,
        &[("ninf_workers_per_job", "2")],
    );
    let (job, events) = create(&server, &job);
    let id = until_status(&events, "job ");
    (0..2).for_each(|_| drop(next_output(&events)));
    server.kill_worker(&job, 1).unwrap();
    let killed = events
        .iter()
        .find(|event| matches!(event, Event::WorkerExit { .. }));
    says(&ending(&[killed.unwrap()], 1), &["SIGKILL"]);
    run("scancel", &[&id]);
    says(&ending(&rest(&events), 0), &["cancelled from outside"]);
}

#[test]
#[ignore = "needs Slurm"]
fn cancelling_the_waiting_tasks_spares_the_running_one() {
    let site = Site::new();
    let server = site.server("slurm", &[]);
    let options = [
        ("ninf_directive", "--begin=now+1hour"),
        ("ninf_status_interval", "100"),
    ];
    let script = r#"echo up; until [ -e "$SITE/go" ]; do sleep 0.1; done"#;
    let (_, events) = create(&server, &site.job(script, 4, &options));
    let id = until_status(&events, "is pending: BeginTime");
    run(
        "scontrol",
        &["update", &format!("JobId={id}_1"), "StartTime=now"],
    );
    next_output(&events);
    run("scancel", &["-t", "PD", &id]);
    let ends = events
        .iter()
        .filter(|event| matches!(event, Event::WorkerExit { .. }));
    let ends: Vec<_> = ends.take(3).collect();
    for worker in [0, 2, 3] {
        says(&ending(&ends, worker), &["cancelled from outside"]);
    }
    site.file("go", "");
    assert_eq!(ending(&rest(&events), 1), "exited with status 0");
}

#[test]
#[ignore = "needs Slurm"]
fn destroying_and_exiting_empty_the_queue() {
    let site = Site::new();
    let server = site.server("slurm", &[]);
    let later = site.job(":", 3, &[("ninf_directive", "--begin=now+1hour")]);
    let (job, events) = create(&server, &later);
    let id = until_status(&events, "is pending: BeginTime");
    server.destroy_job(&job).unwrap();
    final_text(&rest(&events), JobState::Done);
    assert_not_waiting(&id);

    let (_, queued) = create(&server, &later);
    let (_, running) = create(&server, &site.job("echo up; exec sleep 600", 2, &[]));
    let ids = [&queued, &running].map(|events| until_status(events, "job "));
    (0..2).for_each(|_| drop(next_output(&running)));
    drop(server);
    ids.iter().for_each(|id| assert_not_waiting(id));
    assert!(site.kept().is_empty());
}

#[test]
#[ignore = "needs Slurm"]
fn srun_starts_steps_in_an_allocation() {
    struct Allocation(String);
    impl Drop for Allocation {
        fn drop(&mut self) {
            run("scancel", &[&self.0]);
        }
    }
    let site = Site::new();
    let (_, granted) = exits(&mut site.shell("salloc --no-shell --ntasks=4"), 0);
    let id = granted
        .split("Granted job allocation ")
        .nth(1)
        .expect(&granted);
    let allocation = Allocation(id.lines().next().unwrap().to_owned());
    let server = site.server("srun", &[("SLURM_JOB_ID", &allocation.0)]);

    let (first, waiting) = create(&server, &site.job("echo up; exec sleep 600", 4, &[]));
    (0..4).for_each(|_| drop(next_output(&waiting)));
    let script = "echo $SLURM_JOB_ID $OMP_NUM_THREADS; exit $NINF_WORKER_INDEX";
    let events = run_job(&server, &site.job(script, 2, &[]));
    assert_eq!(stdout(&events, 0), format!("{} 2\n", allocation.0));
    assert_eq!(ending(&events, 0), "exited with status 0");
    says(&ending(&events, 1), &["exited with status 1 in job"]);
    let events = run_job(&server, &site.job(":", 5, &[]));
    says(&stderr(&events, 0), &["More processors requested"]);
    server.destroy_job(&first).unwrap();
    final_text(&rest(&waiting), JobState::Done);
}

#[test]
#[ignore = "needs Slurm"]
fn a_job_that_is_cancelled_as_it_starts_leaves_no_folder_and_prints_nothing() {
    let site = Site::new();
    // It stays between making the folder and naming it until the cancellation has come.
    let slow = r#"made=$(/bin/mktemp "$@"); : >"$SITE/made"
        until squeue -h -j "$SLURM_JOB_ID" -t COMPLETING | grep -q .; do sleep 0.1; done
        sleep 1; echo "$made""#;
    site.script("mktemp", slow);
    let temporary = site.path("tmp");
    fs::create_dir(&temporary).unwrap();

    let server = site.server("slurm", &[]);
    let mut job = site.job("exec sleep 600", 1, &[]);
    job.environment
        .push(("TMPDIR".into(), temporary.clone().into()));
    let (job, events) = create(&server, &job);
    eventually(|| site.has("made"));
    assert_eq!(temporary.read_dir().unwrap().count(), 1);
    server.destroy_job(&job).unwrap();
    assert_eq!(stderr(&rest(&events), 0), "");
    eventually(|| temporary.read_dir().unwrap().count() == 0);
}

/// A server for the first of the testbed's two clusters that keep accounts.
fn on_alpha(site: &Site, variables: &[(&str, &str)]) -> InvokeServer {
    let config = std::env::var("TESTBED_ALPHA_SLURM_CONF").unwrap();
    site.server("slurm", &[&[("SLURM_CONF", &*config)], variables].concat())
}

#[test]
#[ignore = "needs Slurm with slurmdbd"]
fn a_request_beyond_the_largest_array_is_split() {
    let site = Site::new();
    let script = "echo $NINF_WORKER_INDEX $SLURM_JOB_NAME; [ $NINF_WORKER_INDEX != 9 ]";
    let job = site.job(script, 10, &[("ninf_job_name", "2d::heat")]);
    let events = run_job(&on_alpha(&site, &[]), &job);
    for worker in 0..10 {
        says(
            &stdout(&events, worker),
            &[&format!("{worker} d__heat-ninf-")],
        );
    }
    says(&ending(&events, 9), &["exited with status 1 in job"]);
}

#[test]
#[ignore = "needs Slurm with slurmdbd"]
fn jobs_on_another_cluster_are_followed_and_cancelled() {
    let site = Site::new();
    let server = on_alpha(&site, &[("SBATCH_CLUSTERS", "beta")]);
    for (directive, cluster) in [("--comment=a", "beta"), ("--clusters=alpha", "alpha")] {
        let job = site.job("echo $SLURMD_NODENAME", 1, &[("ninf_directive", directive)]);
        assert_eq!(stdout(&run_job(&server, &job), 0), format!("{cluster}\n"));
    }
    let later = site.job(":", 6, &[("ninf_directive", "--begin=now+1hour")]);
    let (job, events) = create(&server, &later);
    says(&until_status(&events, "is pending: BeginTime"), &["@beta"]);
    let waiting =
        || site.run("SLURM_CONF=$TESTBED_ALPHA_SLURM_CONF squeue -M beta -h -r -t PD -o %T");
    assert_eq!(waiting().matches("PENDING").count(), 6);
    server.destroy_job(&job).unwrap();
    final_text(&rest(&events), JobState::Done);
    assert!(!waiting().contains("PENDING"));
}

#[test]
#[ignore = "needs Slurm with slurmdbd"]
fn the_accounts_give_the_end_of_a_job_that_the_queue_has_forgotten() {
    let site = Site::new();
    site.script("squeue", ":");
    let options = [
        ("ninf_directive", "--begin=now+1hour"),
        ("ninf_status_interval", "200"),
    ];
    let server = on_alpha(&site, &[]);
    let (_, events) = create(&server, &site.job(":", 1, &options));
    let id = until_status(&events, "job ");
    site.run(&format!(
        "SLURM_CONF=$TESTBED_ALPHA_SLURM_CONF scancel {id}"
    ));
    says(&ending(&rest(&events), 0), &["cancelled from outside"]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_step_in_a_job_gets_the_jobs_cpus_for_each_task() {
    let site = Site::new();
    let script = "srun --exact -n 1 printenv SLURM_CPUS_ON_NODE";
    let job = site.job(script, 1, &[("ninf_cpus", "3")]);
    assert_eq!(stdout(&run_job(&site.server("slurm", &[]), &job), 0), "3\n");
}
