//! The files beside this one are from Grid Engine 8.1.9, less some lines that nothing reads.

use super::super::super::resources::Resources;
use super::super::super::scheduler::Verdict;
use super::super::common::fixtures::{assert_lines, job, sized, spec, state_of, verdict_of};
use super::*;

#[test]
fn resources_become_options() {
    let text = GridEngine.submission(&spec(4, &sized())).unwrap().text;
    let lines = [
        "#$ -t 1-4",
        "#$ -q short",
        "#$ -A lab",
        "#$ -l h_rt=25:01:01",
        "#$ -pe smp 6",
        "#$ -l h_vmem=1024M",
    ];
    assert_lines(&text, &lines);
}

#[test]
fn a_directive_names_the_parallel_environment() {
    let directives = vec!["#$ -pe threads 6".into()];
    let resources = Resources {
        directives,
        ..sized()
    };
    let text = GridEngine.submission(&spec(1, &resources)).unwrap().text;
    assert_lines(&text, &["#$ -pe threads 6"]);
    assert!(!text.contains("smp"));
}

#[test]
fn gpus_are_refused() {
    let resources = Resources {
        gpus: Some(1),
        ..sized()
    };
    let error = GridEngine.submission(&spec(1, &resources)).unwrap_err();
    assert!(error.contains("`gpus`") && error.contains("`directives`"));
}

#[test]
fn the_id_is_found_among_other_lines() {
    assert_eq!(parse::job_id("verified\n6.1-2:1\n").unwrap(), "6");
    assert_eq!(parse::job_id("Exiting.\n"), None);
}

#[test]
fn waiting_tasks_have_reasons() {
    let jobs = ["17", "18", "19", "20", "21"].map(|id| job(id, 5));
    let (listing, details) = (include_str!("qstat.xml"), include_str!("qstat-j.txt"));
    let reports = parse::queue(listing, details, &jobs).unwrap();
    let state = |id, task| state_of(&reports, id, task);
    assert_eq!(state("17", 0), Some(&State::Running));
    assert!(matches!(state("17", 2), Some(State::Pending(_))));
    assert_eq!(state("17", 3), None);
    assert!(matches!(state("18", 1), Some(State::Stuck(why)) if why.starts_with("held")));
    assert!(
        matches!(state("19", 0), Some(State::Stuck(why)) if why.contains("\"/nonexist/x\": No such"))
    );
    assert!(matches!(state("20", 4), Some(State::Pending(why)) if why.contains("PE \"smp\"")));
    assert!(matches!(state("21", 0), Some(State::Pending(why)) if why.starts_with("on hold")));
    assert!(parse::queue(&listing[..listing.len() / 2], details, &jobs).is_err());
}

#[test]
fn the_accounts_tell_limits_from_a_cancel() {
    let lines = include_str!("qacct.txt").lines();
    let of_version_9 = Vec::from_iter(lines.filter(|it| !it.starts_with("category"))).join("\n");
    let reports = parse::accounts(&of_version_9, "#$ -l h_rt=9:00:00\n#$ -l h_rt=0:00:01\n");
    assert_eq!(verdict_of(&reports, "5", 0), Some(Verdict::TimeLimit));
    let reports = parse::accounts(&of_version_9, "#$ -l h_rt=9:00:00\n");
    assert_eq!(verdict_of(&reports, "2", 1), Some(Verdict::Cancelled));

    let reports = parse::accounts(include_str!("qacct.txt"), "");
    assert_eq!(verdict_of(&reports, "5", 0), Some(Verdict::TimeLimit));
    assert_eq!(verdict_of(&reports, "2", 1), Some(Verdict::Cancelled));
    assert_eq!(verdict_of(&reports, "8", 0), None);
    assert_eq!(verdict_of(&reports, "22", 0), Some(Verdict::Memory));
}
