//! The page. All text from the trace goes through [`escape`].

use super::chart;
use super::failures::Failures;
use super::graph::Graph;
use super::layout::Layout;
use super::read::Trace;
use super::strip::{Phase, Times};
use super::summary::{Summary, Tally};
use crate::drawing::graph::Node;
use crate::drawing::text::{bytes, clip, count, counted, escape, percent, time};
use crate::drawing::{self, counted_figure as number, table};

/// Even a mistake in escaping could then run nothing and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A graph with more tasks is not drawn.
const DRAWN: usize = 400;

/// `graph` comes with its digest.
pub fn render(
    trace: &Trace,
    layout: &Layout,
    summary: &Summary,
    graph: Option<(&Graph, &str)>,
) -> String {
    let mut times = Times::default();
    summary.sites.iter().for_each(|site| times.add(&site.times));
    let sum = |of: fn(&Tally) -> u64| summary.sites.iter().map(of).sum::<u64>();
    let header = &trace.header;
    let name = header.program.rsplit('/').next().unwrap_or_default();
    let [name, host, started] =
        [name, &header.host, &header.started].map(|it| escape(&clip(it, 200)));

    let mut page = format!(
        "<h1>{name}</h1><p class=\"aside\">Ninf report of a run on {host}, from {started}</p>\n"
    );
    let in_compute = percent(times[Phase::Compute], times.total());
    let figures = [
        format!("<b>{}</b> elapsed", time(layout.end)),
        number(layout.workers.len() as u64, "worker", ""),
        number(sum(|it| it.calls), "call", ""),
        format!("<b>{in_compute}</b> of workers' time in compute"),
        number(sum(|it| it.failed), "call", " failed"),
        number(sum(|it| it.lost_workers), "worker", " lost"),
    ];
    page += &drawing::figures(figures);
    if trace.is_cut {
        page += "<p class=\"note\">The trace is cut short. This is the run up to that point.</p>\n";
    }
    if let running @ 1.. = sum(|it| it.unfinished) {
        let calls = counted(running, "call");
        page += &format!("<p class=\"note\">The trace ends with {calls} still running.</p>\n");
    }

    page += "<h2>Timeline</h2>\n";
    page += &legend(&times, &summary.failures);
    page += &chart::gantt(layout, summary);
    page += "<h2>Sites</h2>\n";
    page += &chart::site_use(layout, summary);
    page += &sites(layout, summary);
    page += "<h2>Where the time went</h2>\n";
    page += &phases(&times);
    page += &routines(summary);
    if let Some((graph, digest)) = graph {
        page += &format!("<h2>Task graph</h2>\n<pre>{}</pre>\n", escape(digest));
        page += &task_graph(graph);
    }
    page += "<h2>Failures</h2>\n";
    page += &failures(layout, &summary.failures);
    let policy = format!("<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">");
    drawing::document(&format!("{name}: Ninf report"), &policy, &page)
}

fn task_graph(graph: &Graph) -> String {
    if graph.tasks.len() > DRAWN {
        return format!(
            "<p>A graph of over {DRAWN} tasks is drawn only with <code>--dot</code>.</p>\n"
        );
    }
    let kinds = [
        ("done", "off the critical path"),
        ("critical", "on the critical path"),
    ];
    let path = graph.critical_path();
    let nodes = Vec::from_iter(graph.tasks.iter().enumerate().map(|(at, task)| {
        let (class, meaning) = kinds[usize::from(path.contains(&at))];
        Node {
            routine: &graph.routines[task.routine],
            class,
            meaning,
            after: graph.makers(at).collect(),
        }
    }));
    drawing::legend(kinds.map(|it| drawing::key(it.0, it.1))) + &drawing::graph::draw(&nodes, 1160)
}

fn key(phase: Phase) -> String {
    drawing::key(&phase.class(), phase.words().0)
}

/// Rounding leaves crumbs in phases that never were.
fn present(times: &Times) -> impl Iterator<Item = Phase> {
    Phase::ALL
        .into_iter()
        .filter(|&phase| times[phase] >= 0.005)
}

fn legend(times: &Times, failures: &Failures) -> String {
    let mark = (!failures.marks.is_empty()).then(|| drawing::key("diamond", "failure"));
    drawing::legend(present(times).map(key).chain(mark))
}

/// The bar is full at `whole`.
fn bar(times: &Times, whole: f64) -> String {
    drawing::bar(present(times).map(|phase| {
        let tip = format!("{}: {}", phase.words().0, time(times[phase]));
        (phase.class(), times[phase] / whole, tip)
    }))
}

fn sites(layout: &Layout, summary: &Summary) -> String {
    let heads = [
        "Site",
        "Workers",
        "Lost",
        "Calls",
        "Failed",
        "Sent",
        "Received",
        "Workers' time",
        "In compute",
        "By phase",
    ];
    let rows = layout
        .sites
        .iter()
        .zip(&summary.sites)
        .map(|(site, tally)| {
            let total = tally.times.total();
            [
                escape(&site.name),
                count(site.workers.len() as u64),
                count(tally.lost_workers),
                count(tally.calls),
                count(tally.failed),
                bytes(tally.sent),
                bytes(tally.received),
                time(total),
                percent(tally.times[Phase::Compute], total),
                bar(&tally.times, total),
            ]
        });
    table("numbers", heads, rows)
}

fn phases(times: &Times) -> String {
    let rows = present(times).map(|phase| {
        let mut alone = Times::default();
        alone[phase] = times[phase];
        [
            format!(
                "{} <span class=\"aside\">{}</span>",
                key(phase),
                phase.words().1
            ),
            time(times[phase]),
            percent(times[phase], times.total()),
            bar(&alone, times.total()),
        ]
    });
    table("numbers", ["Phase", "Workers' time", "Share", ""], rows)
}

fn routines(summary: &Summary) -> String {
    let mut routines: Vec<_> = summary.routines.iter().collect();
    routines.sort_by(|(_, a), (_, b)| b.times.total().total_cmp(&a.times.total()));
    let Some(longest) = routines.first().map(|(_, tally)| tally.times.total()) else {
        return "<p>No call was made.</p>\n".into();
    };
    let heads = [
        "Routine",
        "Calls",
        "Failed",
        "Compute",
        "Callbacks",
        "Transfer",
        "Mean compute",
        "Mean wait for turn",
        "Sent",
        "Received",
        "By phase",
    ];
    let rows = routines.into_iter().map(|(name, tally)| {
        let mean = |total: f64| time(total / tally.replies.max(1) as f64);
        [
            escape(name),
            count(tally.calls),
            count(tally.failed),
            time(tally.times[Phase::Compute]),
            time(tally.times[Phase::Callbacks]),
            time(tally.times[Phase::Transfer]),
            mean(tally.times[Phase::Compute]),
            mean(tally.waited),
            bytes(tally.sent),
            bytes(tally.received),
            bar(&tally.times, longest),
        ]
    });
    table("numbers", heads, rows)
}

fn failures(layout: &Layout, failures: &Failures) -> String {
    if failures.listed.is_empty() {
        return "<p>None.</p>\n".into();
    }
    let rows = failures.listed.iter().map(|failure| {
        let (worker, routine) = (&layout.workers[failure.worker], escape(&failure.routine));
        let site = &layout.sites[worker.site].name;
        [
            time(failure.at),
            format!(
                "{}<br><span class=\"aside\">{}</span>",
                escape(site),
                escape(&worker.name)
            ),
            escape(&failure.kind),
            match failure.calls {
                0 | 1 => routine,
                calls => format!("{routine}, and {} more", count(calls - 1)),
            },
            escape(&failure.message),
        ]
    });
    let table = table(
        "failures",
        ["At", "Where", "Kind", "Calls", "Message"],
        rows,
    );
    if failures.unlisted == 0 {
        return table;
    }
    let kinds = failures.kinds.iter();
    let kinds = kinds.map(|(kind, number)| format!("{} {}", count(*number), escape(kind)));
    format!(
        "<p>Failures of calls and workers: {}. The first are listed, and {} more are in the trace.</p>\n{table}",
        kinds.collect::<Vec<_>>().join(", "),
        count(failures.unlisted)
    )
}
