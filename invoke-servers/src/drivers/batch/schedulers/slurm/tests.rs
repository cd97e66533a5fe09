use super::*;

fn state(line: &str) -> State {
    parse_queued(line).unwrap().2
}

#[test]
fn a_range_covers_only_its_own_tasks() {
    let lines = [
        "7 0 RUNNING 0 None",
        "7 1,3-5:2,8-4000000000%2 CANCELLED 0 None",
        "7 2,4... CANCELLED 0 None",
    ];
    let jobs = [super::super::common::fixtures::job("7", 10)];
    let found = reports(lines.into_iter().filter_map(parse_queued), &jobs);
    let tasks: Vec<_> = found.iter().map(|report| report.task).collect();
    assert_eq!(tasks, [0, 1, 3, 5, 8, 9, 2].map(Some));
    assert_eq!(expand("[2-3]", 9).collect::<Vec<_>>(), [2, 3]);
}

#[test]
fn a_job_that_may_yet_run_is_left_to_wait() {
    let is_stuck = |reason: &str, partitions: &str| {
        let start = format!("7 1 PENDING 0 {reason}");
        matches!(
            state(&format!("{start:PARTITION_COLUMN$}{partitions}")),
            State::Stuck(_)
        )
    };
    assert!(is_stuck("PartitionTimeLimit", "a") && is_stuck("JobHeldUser", "a,b"));
    assert!(!is_stuck("PartitionTimeLimit", "a,b") && !is_stuck("PartitionNodeLimit", "a"));
}

#[test]
fn every_word_of_a_directive_is_checked() {
    for line in ["--qos=a --array=1", "-p a\t-a1", "--arr 1"] {
        assert!(directive(line).is_err(), "{line}");
    }
    for line in [
        "--comment='a -a1'",
        "--wait-all-nodes=1",
        "--cluster-constraint=a",
    ] {
        assert!(directive(line).is_ok(), "{line}");
    }
}

#[test]
fn resources_become_options() {
    let resources = Resources {
        queue: Some("short".into()),
        account: Some("lab".into()),
        walltime: Some(61),
        cpus: Some(4),
        memory: Some(1 << 30),
        gpus: Some(1),
        nodes: Some(2),
        workers_per_job: 6,
        directives: vec!["#SBATCH --qos=long".into()],
        ..Resources::default()
    };
    let (directory, body) = ("/j".as_ref(), "/j/body".as_ref());
    let spec = Spec {
        name: "n",
        tasks: 3,
        resources: &resources,
        directory,
        body,
    };
    assert_eq!(
        options(&spec).unwrap().join(" "),
        "--job-name=n --output=/j/log.%a --no-requeue --array=0-2 --nodes=2 --ntasks=6 \
             --ntasks-per-node=3 --exclusive --partition=short --account=lab --time=2 \
             --cpus-per-task=4 --mem=3072M --gpus-per-task=1 --qos=long"
    );
    assert!(Slurm.spread(&resources).is_some() && Slurm.spread(&Resources::default()).is_none());
}

#[test]
fn ids_are_found_among_other_lines() {
    assert_eq!(
        parse_id("Welcome\n13;cluster\nCharged to lab\n").unwrap(),
        "13@cluster"
    );
    assert!(
        parse_id("quota exceeded")
            .unwrap_err()
            .contains("quota exceeded")
    );
}

#[test]
fn states_are_read() {
    let waiting = "ReqNodeNotAvail, Reserved for maintenance";
    assert_eq!(
        state(&format!("7 1 PENDING 0 {waiting}")),
        State::Pending(waiting.into())
    );
    assert!(matches!(
        state("7 1 PENDING 0 QOSMaxCpuPerJobLimit"),
        State::Stuck(_)
    ));
    assert!(matches!(
        state("7 1 PENDING 0 QOSMaxCpuPerUserLimit"),
        State::Pending(_)
    ));
    assert_eq!(state("7 N/A COMPLETING 0 None"), State::Running);
    for exit in ["768", "3:0"] {
        let end = End {
            state: "FAILED".into(),
            exit: Some(Ending::Exited(3)),
            verdict: None,
        };
        assert_eq!(
            state(&format!("7 1 FAILED {exit} NonZeroExitCode")),
            State::Ended(end)
        );
    }
    let (id, tasks, ended) = parse_account("7_2|CANCELLED by 1000|0:15").unwrap();
    assert_eq!((id, tasks), ("7", "2"));
    assert!(matches!(
        ended,
        State::Ended(End {
            verdict: Some(Verdict::Cancelled),
            ..
        })
    ));
    assert_eq!(parse_account("7|RUNNING|0:0"), None);
}

#[test]
fn the_log_gives_the_cause_before_the_cancel() {
    let line = "slurmstepd: error: *** JOB 5 ON n1 CANCELLED AT 2026-01-01T00:00:00";
    assert_eq!(
        verdict_in_log(&format!("{line} ***")),
        Some(Verdict::Cancelled)
    );
    assert_eq!(
        verdict_in_log(&format!("{line} DUE TO TIME LIMIT ***")),
        Some(Verdict::TimeLimit)
    );
}
