//! Reads what PBS's commands print.

use std::collections::HashMap;

use super::super::super::scheduler::{End, Report, State, Submitted, Verdict};
use super::super::common::{is_number, seconds};
use super::Dialect;
use crate::Ending;

/// Reads the dialect from `qstat --version`.
pub fn dialect(output: &str) -> Option<Dialect> {
    output.lines().find_map(|line| match line.to_lowercase() {
        line if line.starts_with("pbs_version") => Some(Dialect::OpenPbs),
        line if line.starts_with("version:") => Some(Dialect::Torque),
        _ => None,
    })
}

/// `12.server` or `12[].server`, among whatever a site's filter prints.
pub fn job_id(output: &str) -> Option<String> {
    let is_id = |line: &&str| !line.contains(' ') && is_number(split_id(line).0);
    let mut lines = output.lines().map(str::trim);
    lines.rfind(is_id).map(str::to_owned)
}

/// The sequence number, and what is in the brackets. The server's name is not always spelt alike.
fn split_id(id: &str) -> (&str, Option<&str>) {
    let local = id.split('.').next().unwrap_or(id);
    match local.split_once('[') {
        Some((number, index)) => (number, Some(index.trim_end_matches(']'))),
        None => (local, None),
    }
}

/// Attributes by their names in lower case, in which the dialects agree.
#[derive(Default)]
struct Record(HashMap<String, String>);

impl Record {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }
}

/// Reads the tasks' states from `qstat -f -t`.
pub fn listing(dialect: Dialect, text: &str, jobs: &[Submitted]) -> Vec<Report> {
    // Long values are folded.
    let text = format!("\n{text}").replace("\n\t", "");
    let mut reports = Vec::new();
    let mut arrays = HashMap::new();
    for entry in text.split("\nJob Id:").skip(1) {
        let (number, index) = split_id(entry.lines().next().unwrap_or("").trim());
        let Some(job) = jobs.iter().find(|job| split_id(&job.id).0 == number) else {
            continue;
        };
        let pairs = entry
            .lines()
            .filter_map(|line| line.trim().split_once(" = "));
        let record = Record(pairs.map(|(k, v)| (k.to_lowercase(), v.into())).collect());
        let Some(mut state) = state(dialect, &record) else {
            continue;
        };
        if index == Some("") {
            // An array's hold, and the scheduler's comment, are not repeated in its subjobs.
            if !matches!(state, State::Pending(_) | State::Stuck(_)) {
                continue;
            }
            arrays.insert(number, state.clone());
        } else if let (State::Pending(_), Some(array)) = (&state, arrays.get(number)) {
            state = array.clone();
        }
        reports.push(Report {
            id: job.id.clone(),
            task: index.and_then(|index| index.parse().ok()),
            state,
        });
    }
    reports
}

fn state(dialect: Dialect, record: &Record) -> Option<State> {
    let (letter, comment) = (record.get("job_state"), record.get("comment"));
    let explained = |what: &str| match comment {
        "" => format!("{what} (state {letter})"),
        _ => format!("{what} (state {letter}): {comment}"),
    };
    // Torque itself lifts the holds of a slot limit (`l`) and of an array that is being made (`a`).
    let holds = record.get("hold_types");
    let is_passing = !holds.is_empty() && holds.chars().all(|hold| "al".contains(hold));
    Some(match letter {
        "Q" if comment.starts_with("Can Never Run") => State::Stuck(explained("queued")),
        "H" if record.get("depend").is_empty() && !is_passing => State::Stuck(explained("held")),
        "Q" | "H" | "W" | "T" | "M" => State::Pending(explained("waiting")),
        "C" | "F" | "X" => {
            let status = record.get("exit_status").parse::<i32>().ok();
            // The history may know more about an expired subjob.
            if letter == "X" && status.is_none() {
                return None;
            }
            let mut state = letter.to_owned();
            if let Some(code @ ..0) = status {
                state += &format!(", PBS exit status {code}");
            }
            if !comment.is_empty() {
                state += &format!(": {comment}");
            }
            let exit = match status {
                Some(signal @ 257..) => Some(Ending::Signalled(signal - 256)),
                Some(code @ 0..) => Some(Ending::Exited(code)),
                _ => None,
            };
            let verdict = verdict(dialect, status, record);
            State::Ended(End {
                state,
                exit,
                verdict,
            })
        }
        _ => State::Running,
    })
}

fn verdict(dialect: Dialect, status: Option<i32>, record: &Record) -> Option<Verdict> {
    let walltime = |list: &str| seconds(record.get(&format!("{list}.walltime")));
    let times = walltime("resources_used").zip(walltime("resource_list"));
    match (dialect, status) {
        // The `JOB_EXEC_` codes.
        (Dialect::OpenPbs, Some(-29 | -28)) | (Dialect::Torque, Some(-11 | -12)) => {
            Some(Verdict::TimeLimit)
        }
        (Dialect::OpenPbs, Some(-27 | -26)) | (Dialect::Torque, Some(-10)) => Some(Verdict::Memory),
        // Older servers give only the signal.
        (_, Some(265 | 271)) if times.is_some_and(|(used, limit)| used >= limit) => {
            Some(Verdict::TimeLimit)
        }
        (_, Some(271)) => Some(Verdict::Cancelled),
        // OpenPBS's substate for a job that was deleted.
        _ => (record.get("substate") == "91").then_some(Verdict::Cancelled),
    }
}

/// Reads a task's end from a line such as `=>> PBS: job killed: walltime 70 exceeded limit 60`,
/// or from our own script's complaint.
pub fn last_words(output: &str) -> Option<End> {
    let killed = output.rsplit_once("PBS: job killed: ");
    let (_, rest) = killed.or(output.rsplit_once("ninf: "))?;
    let words = rest.lines().next()?;
    let verdict = match words.split(' ').next().filter(|_| killed.is_some()) {
        Some("walltime" | "cput") => Some(Verdict::TimeLimit),
        Some("mem" | "vmem" | "pmem" | "pvmem") => Some(Verdict::Memory),
        Some("node") => Some(Verdict::NodeFailure),
        _ => None,
    };
    Some(End {
        state: format!("ended: {words}"),
        exit: None,
        verdict,
    })
}
