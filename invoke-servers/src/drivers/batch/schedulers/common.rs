//! Small pieces that several systems' scripts and parsers share.

use super::super::runner::Finished;
use super::super::scheduler::{Spec, TaskIndex};

/// The index of a submission that works it out itself, and exports it under this name.
pub const OWN_INDEX: TaskIndex = TaskIndex::Variable {
    name: "NINF_TASK",
    base: 0,
};

/// `H:MM:SS`, with any number of hours.
pub fn clock(seconds: u64) -> String {
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{hours}:{minutes:02}:{:02}", seconds % 60)
}

/// Reads `[[H:]M:]S`.
pub fn seconds(clock: &str) -> Option<u64> {
    (clock.split(':')).try_fold(0u64, |sum, part| {
        sum.checked_mul(60)?.checked_add(part.parse().ok()?)
    })
}

/// What a task needs, if each of its workers needs `each`.
pub fn per_task(spec: &Spec<'_>, each: impl Into<u64>) -> u64 {
    (each.into()).saturating_mul(spec.resources.workers_per_job.into())
}

pub fn mebibytes(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}

/// The user's directives, without the prefix that a line pasted from a job script has.
pub fn directives<'a>(spec: &Spec<'a>, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = spec.resources.directives.iter().map(|line| line.trim());
    lines.map(move |line| line.strip_prefix(prefix).unwrap_or(line).trim_start())
}

/// [`Spec::run_body`] for `sh -c`, where an argument cannot hold a line break.
pub fn run_body_in_one_line(spec: &Spec<'_>) -> String {
    let mut joined = String::new();
    for line in spec.run_body().lines().map(str::trim) {
        let opens = line.ends_with("; do") || line.ends_with("; then");
        joined.extend([line, if opens { " " } else { "; " }]);
    }
    joined.trim_end_matches("; ").to_owned()
}

/// Forgives a failed command if it complained, and only in lines that hold one of `harmless`.
pub fn forgive(finished: &Finished, complaints: &str, harmless: &[&str]) -> Result<(), String> {
    let mut lines = complaints.lines().filter(|line| !line.trim().is_empty());
    let is_harmless = |line: &str| harmless.iter().any(|words| line.contains(words));
    if finished.succeeded() || (lines.next().is_some_and(is_harmless) && lines.all(is_harmless)) {
        Ok(())
    } else {
        Err(finished.complaint())
    }
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn no_id(program: &str, output: &str) -> String {
    let start: String = output.trim().chars().take(500).collect();
    format!("`{program}` printed {start:?} and no job id; look in the queue for a job left behind")
}

#[cfg(test)]
pub mod fixtures {
    use std::path::Path;

    use super::super::super::resources::Resources;
    use super::super::super::scheduler::{Report, Spec, State, Submitted, Verdict};

    pub fn spec(tasks: u32, resources: &Resources) -> Spec<'_> {
        Spec {
            name: "ninf-x",
            tasks,
            resources,
            directory: Path::new("/jobs/x"),
            body: Path::new("/jobs/x/body"),
        }
    }

    /// Two workers in each task, each with 3 CPUs and 3 GiB.
    pub fn sized() -> Resources {
        Resources {
            queue: Some("short".into()),
            account: Some("lab".into()),
            walltime: Some(90_061),
            cpus: Some(3),
            memory: Some(3 << 30),
            workers_per_job: 2,
            ..Resources::default()
        }
    }

    pub fn job(id: &str, tasks: u32) -> Submitted {
        Submitted {
            id: id.into(),
            tasks,
            directory: "/jobs/x".into(),
        }
    }

    pub fn state_of<'a>(reports: &'a [Report], id: &str, task: u32) -> Option<&'a State> {
        let covers = |r: &&Report| r.id == id && r.task.is_none_or(|t| t == task);
        reports.iter().rfind(covers).map(|report| &report.state)
    }

    pub fn verdict_of(reports: &[Report], id: &str, task: u32) -> Option<Verdict> {
        match state_of(reports, id, task) {
            Some(State::Ended(end)) => end.verdict,
            other => panic!("{id}.{task} has not ended: {other:?}"),
        }
    }

    #[track_caller]
    pub fn assert_lines(text: &str, lines: &[&str]) {
        for line in lines {
            assert!(text.lines().any(|l| l == *line), "no {line:?} in\n{text}");
        }
    }
}
