//! Reads what Grid Engine's commands print.

use super::super::super::scheduler::{End, Report, State, Submitted, Verdict};
use super::super::common::{is_number, seconds};
use crate::Ending;

/// Reads the id from `5` or `6.1-2:1`, among whatever a site's verifier prints.
pub fn job_id(output: &str) -> Option<String> {
    let mut starts = output.lines().filter_map(|l| l.trim().split('.').next());
    starts.rfind(|start| is_number(start)).map(str::to_owned)
}

/// `listing` is from `qstat -xml`, and `details` from `qstat -j`.
pub fn queue(listing: &str, details: &str, jobs: &[Submitted]) -> Result<Vec<Report>, String> {
    if !listing.trim_end().ends_with("</job_info>") {
        return Err("`qstat -xml` printed no complete list of jobs".into());
    }
    let details = records(details);
    let mut reports = Vec::new();
    for entry in listing.split("<job_list").skip(1) {
        let id = element(entry, "JB_job_number");
        let Some(job) = jobs.iter().find(|job| job.id == id) else {
            continue;
        };
        let record = details.iter().find(|r| field(r, "job_number") == id);
        let state = state(element(entry, "state"), record.map_or(&[], Vec::as_slice));
        let report = |task| Report {
            id: job.id.clone(),
            task,
            state: state.clone(),
        };
        match tasks(element(entry, "tasks"), job.tasks) {
            Some(tasks) => reports.extend(tasks.into_iter().map(Some).map(report)),
            None => reports.push(report(None)),
        }
    }
    Ok(reports)
}

/// The text of an element. Those that we read hold no markup and no entities.
fn element<'a>(entry: &'a str, name: &str) -> &'a str {
    let rest = entry.split_once(&format!("<{name}>")).map(|(_, rest)| rest);
    rest.and_then(|r| r.split('<').next()).unwrap_or("").trim()
}

/// Reads a list of tasks such as `1,3-9:2`, and counts them from 0.
fn tasks(list: &str, count: u32) -> Option<Vec<u32>> {
    let mut tasks = Vec::new();
    for range in list.split(',') {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let first = first.parse::<u32>().ok()?.checked_sub(1)?;
        let range = first..last.parse::<u32>().ok()?.min(count);
        tasks.extend(range.step_by(step.parse::<usize>().ok()?.max(1)));
    }
    Some(tasks)
}

fn state(letters: &str, record: &Record<'_>) -> State {
    let explained = |what: &str, key| match field(record, key) {
        "" => format!("{what} (state {letters})"),
        why => format!("{what} (state {letters}): {why}"),
    };
    if letters.contains('E') {
        State::Stuck(explained("in an error state", "error reason"))
    } else if !letters.contains('q') {
        State::Running
    } else if !letters.contains('h') {
        State::Pending(explained("waiting", "scheduling info"))
    } else if record.is_empty() || !field(record, "jid_predecessor_list").is_empty() {
        // Without the details, a hold cannot be told from a wait for another job.
        State::Pending(explained("on hold", "jid_predecessor_list"))
    } else {
        State::Stuck(explained("held", "scheduling info"))
    }
}

/// The lines between two rules of `=`.
type Record<'a> = [&'a str];

fn records(text: &str) -> Vec<Vec<&str>> {
    let lines: Vec<_> = text.lines().collect();
    let records = lines.split(|line| line.starts_with("====="));
    records.map(<[_]>::to_vec).collect()
}

/// The first line of a value. `qacct` writes `key value`, and `qstat` `key: value` or `key N: value`.
fn field<'a>(record: &Record<'a>, key: &str) -> &'a str {
    let mut rests = record.iter().filter_map(|line| line.strip_prefix(key));
    let rest = rests.find(|r| r.starts_with([' ', ':'])).unwrap_or("");
    match rest.split_once(':') {
        Some(("", value)) => value.trim(),
        Some((_, value)) if key == "error reason" => value.trim(),
        _ => rest.trim(),
    }
}

/// Reads the tasks' ends from `qacct -j`. `script` is what was submitted.
pub fn accounts(text: &str, script: &str) -> Vec<Report> {
    let report = |record: &Vec<&str>| {
        let status: i32 = field(record, "exit_status")
            .split(' ')
            .next()?
            .parse()
            .ok()?;
        let failed: Vec<_> = field(record, "failed").split_whitespace().collect();
        let failed = failed.join(" ").replace(" :", ":");
        let end = End {
            verdict: verdict(&failed, status, record, script),
            exit: Some(match status {
                129..=192 => Ending::Signalled(status - 128),
                _ => Ending::Exited(status),
            }),
            state: match failed.as_str() {
                "0" => "finished".into(),
                _ => format!("failed {failed}"),
            },
        };
        let task = field(record, "taskid").parse::<u32>().ok();
        Some(Report {
            id: field(record, "jobnumber").to_owned(),
            task: task.and_then(|task| task.checked_sub(1)),
            state: State::Ended(end),
        })
    };
    records(text).iter().filter_map(report).collect()
}

fn verdict(failed: &str, status: i32, record: &Record<'_>, script: &str) -> Option<Verdict> {
    // Grid Engine 9 prints no `category`, so the script's last request stands in for it.
    let limit = |name| {
        let asked = script.lines().rev().filter(|line| line.starts_with("#$"));
        let lists = [field(record, "category")].into_iter().chain(asked);
        let mut requests = lists.flat_map(|list| list.split([' ', ',']));
        requests.find_map(|request| request.strip_prefix(name))
    };
    // One code stands for several limits, so compare what was used with what was asked for.
    let out_of_time = || {
        let used = field(record, "ru_wallclock").split(['.', 's']).next()?;
        Some(seconds(used)?.saturating_add(1) >= seconds(limit("h_rt=")?)?)
    };
    let out_of_memory = || Some(bytes(field(record, "maxvmem"))? >= bytes(limit("h_vmem=")?)?);
    let time = failed.contains("h_rt");
    let memory = failed.contains("h_vmem") || failed.contains("h_rss");
    let killed = failed.starts_with("100") && status == 137;
    if (time && !memory) || ((time || killed) && out_of_time() == Some(true)) {
        Some(Verdict::TimeLimit)
    } else if memory && (!time || out_of_memory() == Some(true)) {
        Some(Verdict::Memory)
    } else {
        killed.then_some(Verdict::Cancelled)
    }
}

/// Reads a size such as `3.094MB` or `512M`.
fn bytes(size: &str) -> Option<f64> {
    let size = size.trim_end_matches('B');
    let digits = size.trim_end_matches(char::is_alphabetic);
    let unit = size[digits.len()..].to_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|u| *u == unit)?;
    Some(digits.parse::<f64>().ok()? * 1024f64.powi(power as i32))
}
