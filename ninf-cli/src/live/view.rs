//! The page's changing part. All text from a status goes through [`escape`].

use ninf_runtime::agent::{SiteStatus, Stage, Status, TaskStatus};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::board::{Board, Run};
use super::charts::{self, WORKERS};
use super::history::Total;
use crate::agents::status::time_left;
use crate::drawing::graph::Node;
use crate::drawing::text::{clip, count, counted, escape};
use crate::drawing::{self, bar, counted_figure, key, legend, table};

/// The page says so if its figures are older than this many seconds.
const STALE: f64 = 5.0;
/// The present throughput is the mean over this many seconds.
const RECENT: f64 = 10.0;

/// What the reader has chosen to see.
pub struct Choice {
    run: String,
    /// The width of the page in pixels, and the most seconds that the charts show.
    width: usize,
    span: f64,
}

impl Choice {
    pub fn of(query: &str) -> Self {
        let pairs = || query.split('&').filter_map(|it| it.split_once('='));
        let value = |name| pairs().find(|it| it.0 == name).map_or("", |it| it.1);
        Self {
            run: percent_decode_str(value("run")).decode_utf8_lossy().into(),
            width: value("width").parse().unwrap_or(1000).clamp(200, 2000),
            span: f64::from(value("span").parse().unwrap_or(u32::MAX)),
        }
    }
}

pub fn draw(board: &Board, choice: &Choice, now: f64) -> String {
    let Some(seen) = board.seen else {
        return "<p>Looking for runs…</p>".into();
    };
    let late = format!(
        "A site is slow to answer, so this is {:.0} s old.",
        now - seen
    );
    let notes = board
        .errors
        .iter()
        .chain((now - seen > STALE).then_some(&late));
    let mut html = section("notes", &String::from_iter(notes.map(|it| note(it))));
    let chosen = board.runs.iter().find(|it| it.status.id == choice.run);
    let Some(run) = chosen.or(board.runs.first()) else {
        return html
            + "<p>Nothing is running, and no results are kept. A pool shows here once it starts.</p>";
    };
    let status = &run.status;
    let parts = [
        ("runs", runs(&board.runs, run)),
        ("summary", summary(run)),
        ("charts", charts::draw(run, choice.width, choice.span)),
        ("graph", graph(&status.graph, choice.width)),
        ("failures", failures(status)),
        ("workers", workers(status)),
        ("output", output(status)),
    ];
    html.extend(parts.map(|(id, content)| section(id, &content)));
    html
}

/// A section stays even when it is empty, so that the script pairs each with its earlier self.
fn section(id: &str, content: &str) -> String {
    format!("<section id=\"{id}\">{content}</section>")
}

fn note(text: &str) -> String {
    format!("<p class=\"note\">{}</p>", escape(text))
}

fn state(run: &Run) -> String {
    match run.status.state {
        state if run.is_gone && !state.is_over() => "no answer".into(),
        _ if run.is_idle() => "idle".into(),
        state => state.to_string(),
    }
}

fn progress(status: &Status) -> String {
    let Some(all) = status.tasks.map(|it| it.max(1) as f64) else {
        return String::new();
    };
    let succeeded = status.done.saturating_sub(status.failed);
    let part = |class, number, name| {
        (
            class,
            number as f64 / all,
            format!("{} {name}", count(number)),
        )
    };
    bar([
        part("done", succeeded, "succeeded"),
        part("failed", status.failed, "failed"),
    ])
}

fn ended(status: &Status) -> String {
    let all = status.tasks.map(|it| format!(" of {}", count(it)));
    count(status.done) + &all.unwrap_or_default()
}

fn runs(all: &[Run], shown: &Run) -> String {
    if all.len() == 1 {
        return String::new();
    }
    let rows = all.iter().map(|run| {
        let Status { id, work, .. } = &run.status;
        let link = utf8_percent_encode(id, NON_ALPHANUMERIC);
        let is_shown = std::ptr::eq(run, shown);
        let (id, work) = (escape(id), escape(&clip(work, 80)));
        [
            format!("<a href=\"#{link}\" aria-current=\"{is_shown}\">{id}</a> <span class=\"aside\">{work}</span>"),
            state(run),
            ended(&run.status),
            count(run.status.failed),
            count(run.status.started as u64),
            progress(&run.status),
        ]
    });
    let heads = ["Run", "State", "Ended", "Failed", "Workers", "Progress"];
    table("numbers", heads, rows)
}

fn summary(run: &Run) -> String {
    let (status, history) = (&run.status, &run.history);
    let [id, work, site] = [&status.id, &status.work, &status.site].map(|it| escape(it));
    // The script stays with a run that it has seen live, even when newer ones appear.
    let live = if run.is_live() { &id } else { "" };
    let mut html = format!(
        "<h2 data-live=\"{live}\">{id} <span class=\"state\">{}</span></h2>",
        state(run)
    );
    html += &match work.is_empty() {
        true => format!("<p class=\"aside\">On {site}</p>"),
        false => format!("<p class=\"aside\">{work} on {site}</p>"),
    };
    let is_live = run.is_live() && !run.is_idle();
    let (first, last) = history.span();
    let rate = |total| history.rate(total, first.max(last - RECENT), last);
    let rate = (is_live && first < last).then(|| rate(Total::Succeeded) + rate(Total::Failed));
    let left = time_left(status).filter(|_| is_live);
    let figures = [
        Some(format!("<b>{}</b> tasks ended", ended(status))),
        Some(format!("<b>{}</b> failed", count(status.failed))),
        (status.cancelled > 0).then(|| format!("<b>{}</b> cancelled", count(status.cancelled))),
        rate.map(|it| format!("<b>{}</b> a second, over {RECENT} s", charts::rounded(it))),
        left.map(|it| format!("<b>{it}</b> left, at the mean rate")),
        Some(counted_figure(status.started as u64, "worker", "")),
        Some(counted_figure(
            status.sites.iter().map(|it| it.lost).sum(),
            "worker",
            " lost",
        )),
    ];
    html += &(drawing::figures(figures.into_iter().flatten()) + &progress(status));
    if run.is_gone && !status.state.is_over() {
        html += &note("Its process has ended or does not answer. These are its last figures.");
    }
    if !status.reason.is_empty() {
        html += &note(&status.reason);
    }
    html
}

fn failures(status: &Status) -> String {
    let list = |heading: &str, all: &[String]| match all {
        [] => String::new(),
        _ => {
            let all = all
                .iter()
                .map(|it| format!("<pre class=\"error\">{}</pre>", escape(it)));
            format!("<h3>{heading}</h3>{}", String::from_iter(all))
        }
    };
    let heading = match status.failed > status.failures.len() as u64 {
        true => format!(
            "The first and the last of {} failed tasks",
            count(status.failed)
        ),
        false => "Failed tasks".into(),
    };
    list(&heading, &status.failures)
        + &list(
            "Lost workers and processes, and failed starts",
            &status.losses,
        )
}

fn graph(tasks: &[TaskStatus], width: usize) -> String {
    if tasks.is_empty() {
        return String::new();
    }
    let position = |id: &u64| tasks.binary_search_by_key(id, |it| it.id).ok();
    let nodes = Vec::from_iter(tasks.iter().map(|task| {
        let stage = match task.stage {
            Stage::Running => "running",
            Stage::Done => "done",
            Stage::Failed => "failed",
            _ => "waiting",
        };
        Node {
            routine: &task.routine,
            class: stage,
            meaning: stage,
            after: task.after.iter().filter_map(position).collect(),
        }
    }));
    let keys = ["done", "running", "waiting", "failed"]
        .into_iter()
        .filter_map(|stage| {
            let number = nodes.iter().filter(|it| it.class == stage).count();
            (number > 0).then(|| key(stage, &format!("{number} {stage}")))
        });
    format!(
        "<div class=\"heading\"><h3>Task graph <span class=\"aside\">the latest and the next tasks</span></h3>{}</div>{}",
        legend(keys),
        drawing::graph::draw(&nodes, width)
    )
}

fn workers(status: &Status) -> String {
    let number = |it: usize| count(it as u64);
    let site = |site: &SiteStatus| {
        let counts = [site.busy, site.idle, site.waiting];
        let all = counts.iter().sum::<usize>().max(1) as f64;
        let parts = WORKERS.iter().zip(counts);
        let parts =
            parts.map(|(it, count)| (it.1, count as f64 / all, format!("{count} {}", it.2)));
        let [busy, idle, waiting] = counts.map(number);
        [
            escape(&site.name),
            busy,
            idle,
            waiting,
            count(site.lost),
            bar(parts),
        ]
    };
    let sites = status.sites.iter().map(site);
    let jobs = status.jobs.iter().map(|job| {
        let left = job
            .minutes_left
            .map_or("–".into(), |it| format!("{} min", count(it)));
        [
            escape(&job.id),
            escape(&job.site),
            number(job.workers),
            left,
        ]
    });
    let waiting = status
        .waiting
        .iter()
        .map(|(why, count)| [escape(why), number(*count)]);
    let each = status
        .workers
        .iter()
        .map(|it| format!("<li>{}</li>", escape(it)));
    let heading = match (
        status.workers.len(),
        counted(status.started as u64, "worker"),
    ) {
        (listed, all) if listed < status.started => format!("Some of the {all}"),
        (_, all) => all,
    };
    let parts = [
        (
            sites.len(),
            table(
                "numbers",
                ["Site", "Busy", "Idle", "Waiting", "Lost", "Share"],
                sites,
            ),
        ),
        (
            waiting.len(),
            table("plain", ["What workers wait for", "Workers"], waiting),
        ),
        (
            jobs.len(),
            table("plain", ["Job", "Site", "Workers", "Walltime left"], jobs),
        ),
        (
            each.len(),
            format!(
                "<details><summary>{heading}</summary><ul>{}</ul></details>",
                String::from_iter(each)
            ),
        ),
    ];
    let part =
        |(rows, html): (usize, String)| format!("<div>{}</div>", if rows > 0 { &html } else { "" });
    parts.map(part).concat()
}

fn output(status: &Status) -> String {
    match status.output.is_empty() {
        true => String::new(),
        false => format!(
            "<h3>Recent output</h3><pre>{}</pre>",
            escape(&status.output.join("\n"))
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(fields: serde_json::Value) -> ninf_runtime::Result<Status> {
        Ok(serde_json::from_value(fields).unwrap())
    }

    #[test]
    fn every_text_of_a_status_stays_text() {
        let (mut board, text) = (Board::default(), "\"><img>");
        let marked = || {
            status(json!({
                "id": text, "reason": text, "work": text, "site": text, "workers": [text],
                "waiting": {text: 1}, "sites": [{"name": text}], "jobs": [{"site": text, "id": text}],
                "failures": [text], "losses": [text], "graph": [{"routine": text}], "output": [text],
            }))
        };
        let error = ninf_runtime::Error::new(ninf_runtime::ErrorKind::Launch, text);
        board.update(
            vec![marked(), status(json!({"id": "other"})), Err(error)],
            0.0,
        );
        let html = draw(&board, &Choice::of(""), 0.0);
        assert_eq!(
            (html.matches("&lt;img&gt;").count(), html.contains("<img")),
            (18, false)
        );
    }

    #[test]
    fn a_pool_that_stops_answering_keeps_its_figures_and_a_removed_run_goes() {
        let mut board = Board::default();
        let pool = status(json!({"id": "pid 7", "done": 3, "tasks": 9}));
        board.update(vec![pool, status(json!({"id": "3f9c"}))], 0.0);
        board.update(vec![status(json!({"id": "pid 7", "state": "paused"}))], 1.0);
        let html = draw(&board, &Choice::of("run=pid%207"), 1.0);
        assert!(
            html.contains("<b>3 of 9</b>") && html.contains("no answer") && !html.contains("3f9c")
        );
    }
}
