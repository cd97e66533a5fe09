//! The output here follows the manuals. None of it is from a real server.

use super::super::super::resources::Resources;
use super::super::super::scheduler::Verdict;
use super::super::common::fixtures::{assert_lines, job, sized, spec, state_of, verdict_of};
use super::*;

#[test]
fn each_dialect_has_its_own_options() {
    let resources = Resources {
        gpus: Some(1),
        nodes: Some(1),
        ..sized()
    };
    let text = script(Dialect::OpenPbs, &spec(4, &resources)).unwrap();
    let select = "#PBS -l select=1:ncpus=6:mem=6144mb:ngpus=2";
    assert_lines(
        &text,
        &["#PBS -J 0-3", "#PBS -r y", select, "#PBS -l place=exclhost"],
    );
    assert_lines(
        &text,
        &["#PBS -q short", "#PBS -A lab", "#PBS -l walltime=25:01:01"],
    );
    let text = script(Dialect::Torque, &spec(4, &resources)).unwrap();
    assert_lines(
        &text,
        &[
            "#PBS -t 0-3",
            "#PBS -l nodes=1:ppn=6:gpus=2",
            "#PBS -l mem=6144mb",
            "#PBS -n",
        ],
    );
    let text = script(Dialect::OpenPbs, &spec(1, &Resources::default())).unwrap();
    assert!(!text.contains("#PBS -J") && !text.contains("#PBS -l"));
    let resources = Resources {
        nodes: Some(2),
        ..sized()
    };
    assert!(
        script(Dialect::Torque, &spec(1, &resources))
            .unwrap_err()
            .contains("`directives`")
    );
}

#[test]
fn versions_and_ids_are_recognised() {
    assert_eq!(
        parse::dialect("pbs_version = 23.06.06\n"),
        Some(Dialect::OpenPbs)
    );
    assert_eq!(
        parse::dialect("Version: 6.1.3\nCommit: 0\n"),
        Some(Dialect::Torque)
    );
    assert_eq!(parse::dialect("SGE 8.1.9\nusage: qstat [options]\n"), None);
    assert_eq!(
        parse::job_id("12[].head.org\n1.5 hours left\n").unwrap(),
        "12[].head.org"
    );
    assert_eq!(parse::job_id("refused\n"), None);
}

#[test]
fn subjobs_take_the_reason_of_their_array() {
    let text = "Job Id: 7[].head.org\n    job_state = Q\n    comment = Can Never Run: Insufficient \
                amo\n\tunt of resource: ncpus\n\nJob Id: 7[1].head.org\n    job_state = Q\n\n\
                Job Id: 8[].head.org\n    job_state = B\n\nJob Id: 8[0].head.org\n    job_state = X\n\n\
                Job Id: 8[1].head.org\n    job_state = R\n\n\
                Job Id: 9.head.org\n    job_state = H\n    depend = afterok:8\n";
    let jobs = [job("7[].head", 2), job("8[].head", 2), job("9.head", 1)];
    let reports = parse::listing(Dialect::OpenPbs, text, &jobs);
    let state = |id, task| state_of(&reports, id, task);
    assert!(
        matches!(state("7[].head", 1), Some(State::Stuck(why)) if why.ends_with("amount of resource: ncpus"))
    );
    assert_eq!(state("8[].head", 0), None);
    assert_eq!(state("8[].head", 1), Some(&State::Running));
    assert!(matches!(state("9.head", 0), Some(State::Pending(_))));
}

#[test]
fn ends_are_told_apart() {
    let verdict = |dialect, status: i32, used| {
        let text = format!(
            "Job Id: 1.h\n    job_state = C\n    exit_status = {status}\n    \
             resources_used.walltime = {used}\n    Resource_List.walltime = 00:01:00\n"
        );
        verdict_of(&parse::listing(dialect, &text, &[job("1.h", 1)]), "1.h", 0)
    };
    assert_eq!(
        verdict(Dialect::Torque, -11, "00:01:09"),
        Some(Verdict::TimeLimit)
    );
    assert_eq!(
        verdict(Dialect::Torque, -10, "00:00:09"),
        Some(Verdict::Memory)
    );
    assert_eq!(verdict(Dialect::OpenPbs, -10, "00:00:09"), None);
    assert_eq!(
        verdict(Dialect::OpenPbs, -27, "00:00:09"),
        Some(Verdict::Memory)
    );
    assert_eq!(
        verdict(Dialect::OpenPbs, 271, "00:01:09"),
        Some(Verdict::TimeLimit)
    );
    assert_eq!(
        verdict(Dialect::OpenPbs, 271, "00:00:09"),
        Some(Verdict::Cancelled)
    );
    let end = parse::last_words("=>> PBS: job killed: mem 9kb exceeded limit 8kb\n");
    assert_eq!(end.unwrap().verdict, Some(Verdict::Memory));
    assert_eq!(parse::last_words("Terminated\n"), None);
}

#[test]
fn the_users_way_of_asking_for_cpus_replaces_ours() {
    let sizes = |dialect, directive: &str, resources: Resources| {
        let directives = vec![directive.to_owned()];
        let resources = Resources {
            directives,
            ..resources
        };
        sizes(dialect, &spec(1, &resources)).map(|it| it.join(" "))
    };
    let mpi = Resources {
        is_mpi: true,
        ..sized()
    };
    let chunk = "-l select=1:ncpus=6:mpiprocs=2:mem=6144mb";
    assert_eq!(sizes(Dialect::OpenPbs, "-l storage=a", mpi).unwrap(), chunk);
    for (dialect, directive) in [
        (Dialect::OpenPbs, "#PBS -l jobfs=1gb,ncpus=48"),
        (Dialect::OpenPbs, "-lnodes=1:ppn=8"),
        (Dialect::Torque, "-l procs=8"),
    ] {
        assert_eq!(sizes(dialect, directive, sized()).unwrap(), "-l mem=6144mb");
    }
    let (select, without_memory) = (
        "-l select=2:ncpus=4",
        Resources {
            memory: None,
            ..sized()
        },
    );
    assert_eq!(sizes(Dialect::OpenPbs, select, without_memory).unwrap(), "");
    assert!(
        sizes(Dialect::OpenPbs, select, sized())
            .unwrap_err()
            .contains("`memory`")
    );
}
