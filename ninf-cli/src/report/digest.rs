//! The task graph and the predictions as plain text, for the terminal and the page.

use super::graph::{Graph, Way};
use super::replay::{self, Program, Question, Setting};
use crate::drawing::text::{bytes, count, counted, time};

/// The most runs of one routine that the critical path is spelt out to.
const STEPS: usize = 8;

pub fn of(graph: &Graph, question: &Question) -> String {
    let path = graph.critical_path();
    let mut parts = vec![figures(graph, &path), routines(graph, &path)];
    parts.extend(question.is_asked().then(|| predictions(graph, question)));
    parts.join("\n")
}

fn figures(graph: &Graph, path: &[usize]) -> String {
    let tasks = graph.tasks.len();
    let edges: usize = (0..tasks).map(|it| graph.makers(it).count()).sum();
    let work: f64 = graph.tasks.iter().map(|it| it.compute).sum();
    let longest = graph.tasks[path[0]].rank;
    let mut text = format!(
        "Graph:          {} and {}\n\
         Took:           {} on {}, with {} of compute\n\
         Critical path:  {} of compute in {}",
        counted(tasks as u64, "task"),
        counted(edges as u64, "edge"),
        time(graph.span()),
        counted(graph.workers as u64, "worker"),
        time(work),
        time(longest),
        counted(path.len() as u64, "task"),
    );
    if longest > 0.0 {
        text += &format!(", so the parallelism is {:.1}", work / longest);
    }
    let [sent, fetched, copied, shared] =
        [Way::Sent, Way::Fetched, Way::Copied, Way::Shared].map(|way| {
            let moves = graph.moves.iter().filter(|it| it.way == way);
            size(moves.map(|it| it.bytes).sum())
        });
    text += &format!(
        "\n                {}\n\
         Moved:          {sent} sent, {fetched} fetched, {copied} copied and {shared} shared \
         between workers\n",
        steps(graph, path)
    );
    if graph.repeats > 0 {
        let repeats = counted(graph.repeats, "task");
        text += &format!("Not counted:    {repeats} that ran again to make lost data\n");
    }
    if graph.left_out > 0 {
        let rest = counted(graph.left_out, "task");
        text += &format!("Not counted:    the last {rest}, as the graph is too big\n");
    }
    text
}

fn steps(graph: &Graph, path: &[usize]) -> String {
    let routine = |task: usize| graph.tasks[task].routine;
    let runs = path.chunk_by(|&a, &b| routine(a) == routine(b));
    let steps = runs.take(STEPS + 1).enumerate().map(|(at, run)| {
        let name = &graph.routines[routine(run[0])];
        match (at, run.len()) {
            (STEPS, _) => "…".into(),
            (_, 1) => name.clone(),
            (_, times) => format!("{name} × {}", count(times as u64)),
        }
    });
    Vec::from_iter(steps).join(" → ")
}

fn routines(graph: &Graph, path: &[usize]) -> String {
    let tally = |tasks: &mut dyn Iterator<Item = usize>| {
        let mut totals = vec![(0, 0.0); graph.routines.len()];
        for task in tasks.map(|it| &graph.tasks[it]) {
            let (number, work) = &mut totals[task.routine];
            (*number, *work) = (*number + 1, *work + task.compute);
        }
        totals
    };
    let all = tally(&mut (0..graph.tasks.len()));
    let critical = tally(&mut path.iter().copied());
    let mut order = Vec::from_iter(0..all.len());
    order.sort_by(|&a, &b| all[b].1.total_cmp(&all[a].1));
    let rows = order.into_iter().map(|it| {
        [
            graph.routines[it].clone(),
            count(all[it].0),
            time(all[it].1),
            count(critical[it].0),
            time(critical[it].1),
        ]
    });
    let heads = ["Routine", "Tasks", "Compute", "On the path", "Compute"];
    table(heads, rows)
}

fn predictions(graph: &Graph, question: &Question) -> String {
    let (traced, program) = (Setting::traced(graph), Program::of(graph));
    let asked = question.settings(traced).map(|it| ("predicted", it));
    let rows = [("as traced", traced)].into_iter().chain(asked);
    let rows = rows.map(|(name, setting)| {
        let outcome = replay::run(graph, &program, setting);
        [
            name.into(),
            count(setting.workers as u64),
            time(setting.round_trip),
            format!("{}/s", bytes(setting.bandwidth * 1e6)),
            size(outcome.sent),
            size(outcome.passed),
            time(outcome.time),
        ]
    });
    let heads = [
        "Replay",
        "Workers",
        "Latency",
        "Bandwidth",
        "Sent",
        "Between workers",
        "Time",
    ];
    let mut text = table(heads, rows);
    if let waits @ 1.. = program.waits() {
        let waits = counted(waits as u64, "time");
        text += &format!("The program is taken to have waited for a result {waits}.\n");
    }
    text
}

fn size(number: f64) -> String {
    if number > 0.0 {
        bytes(number)
    } else {
        "0 B".into()
    }
}

/// The first column is set to the left, and the others to the right.
fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = Vec::from_iter([heads.map(String::from)].into_iter().chain(rows));
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|at| width(at).unwrap_or(0));
    let mut text = String::new();
    for row in &rows {
        for (at, (cell, width)) in row.iter().zip(widths).enumerate() {
            text += &match at {
                0 => format!("{cell:width$}"),
                _ => format!("  {cell:>width$}"),
            };
        }
        text.push('\n');
    }
    text
}
