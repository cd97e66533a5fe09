//! Reads what HTCondor's commands print.

use super::super::super::scheduler::{End, Report, State, Verdict};
use super::super::common::is_number;
use super::OUT_OF_TIME;
use crate::Ending;

/// A line for each task, with its id and these attributes between tabs.
pub const COLUMNS: [&str; 9] = [
    "-af:jt",
    "JobStatus",
    "NumJobStarts",
    "ExitCode",
    "ExitSignal",
    "HoldReasonCode",
    "LastRejMatchReason",
    "RemoveReason",
    "HoldReason",
];

/// The `HoldReasonCode`s `JobOutOfResources`, `JobDurationExceeded` and `JobExecuteExceeded`.
const MEMORY_HOLD: &str = "34";
const TIME_HOLDS: [&str; 2] = ["46", "47"];

/// Reads the cluster's id from output such as `3.0 - 3.1`.
pub fn cluster(output: &str) -> Option<String> {
    let mut starts = output.lines().filter_map(|line| line.split_once(".0 - "));
    starts.find_map(|(id, _)| is_number(id).then(|| id.to_owned()))
}

#[derive(Debug, Default)]
pub struct Listing {
    pub reports: Vec<Report>,
    /// Tasks that have ended for us, but stay in the queue until they are removed.
    pub spent: Vec<String>,
}

pub fn listing(text: &str) -> Result<Listing, String> {
    let mut listing = Listing::default();
    for line in text.lines() {
        let defined = |value| if value == "undefined" { "" } else { value };
        let columns = line.splitn(COLUMNS.len(), '\t').map(str::trim).map(defined);
        let columns: Vec<_> = columns.collect();
        // A reason may go on for more lines.
        let [
            name,
            status,
            starts,
            code,
            signal,
            hold,
            unmatched,
            removed,
            held,
        ] = columns[..]
        else {
            continue;
        };
        let Some((id, Ok(task))) = name.split_once('.').map(|(id, task)| (id, task.parse())) else {
            continue;
        };
        let ended = |state, verdict| {
            let signalled = signal.parse().ok().map(Ending::Signalled);
            State::Ended(End {
                state,
                exit: signalled.or(code.parse().ok().map(Ending::Exited)),
                verdict,
            })
        };
        let started = !["", "0"].contains(&starts);
        let state = match status {
            "1" if started => ended("evicted".into(), Some(Verdict::Preempted)),
            "1" if unmatched.is_empty() => State::Pending("idle".into()),
            "1" => State::Pending(format!("idle: {unmatched}")),
            "3" => ended(format!("removed: {removed}"), why_removed(removed)),
            "4" => ended("completed".into(), None),
            "5" => match why_held(hold, held) {
                None => State::Stuck(format!("held: {held}")),
                verdict => ended(format!("held: {held}"), verdict),
            },
            _ => State::Running,
        };
        if matches!((status, &state), ("1" | "5", State::Ended(_))) {
            listing.spent.push(name.to_owned());
        }
        listing.reports.push(Report {
            id: id.to_owned(),
            task: Some(task),
            state,
        });
    }
    if listing.reports.is_empty() && !text.trim().is_empty() {
        let start: String = text.trim().chars().take(200).collect();
        return Err(format!("`condor_q` printed {start:?}, not a list of jobs"));
    }
    Ok(listing)
}

fn why_removed(reason: &str) -> Option<Verdict> {
    if reason.contains(OUT_OF_TIME) {
        Some(Verdict::TimeLimit)
    } else {
        reason.contains("condor_rm").then_some(Verdict::Cancelled)
    }
}

fn why_held(code: &str, reason: &str) -> Option<Verdict> {
    if code == MEMORY_HOLD && !reason.to_lowercase().contains("disk") {
        Some(Verdict::Memory)
    } else {
        TIME_HOLDS.contains(&code).then_some(Verdict::TimeLimit)
    }
}

/// `pool` has each machine's CPUs, mebibytes and GPUs. An empty pool may yet grow, so it passes.
pub fn check_fit(pool: &str, needs: [u64; 3]) -> Result<(), String> {
    let machine = |line: &str| {
        let mut sizes = line.split_whitespace().map(|n| n.parse::<f64>().ok());
        let sizes = [sizes.next()??, sizes.next()??, sizes.next()?.unwrap_or(0.0)];
        Some(sizes.map(|size| size as u64))
    };
    let machines: Vec<_> = pool.lines().filter_map(machine).collect();
    let fits = |has: &[u64; 3]| has.iter().zip(needs).all(|(has, needs)| *has >= needs);
    if machines.is_empty() || machines.iter().any(fits) {
        return Ok(());
    }
    let words =
        |[cpus, memory, gpus]: [u64; 3]| format!("{cpus} CPUs, {memory} MiB and {gpus} GPUs");
    let most = [0, 1, 2].map(|i| machines.iter().map(|has| has[i]).max().unwrap_or(0));
    Err(format!(
        "no machine in the HTCondor pool has {}: `condor_status` shows at most {}. Ask for less \
         or, if the pool grows on demand, put the `request_` commands in `directives`",
        words(needs),
        words(most)
    ))
}
