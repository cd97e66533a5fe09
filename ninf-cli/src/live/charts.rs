//! A run's progress, throughput and workers over time.

use super::board::Run;
use super::history::Total;
use crate::drawing::chart::{self, AXIS, Axis};
use crate::drawing::text::count;
use crate::drawing::{key, legend};

const HEIGHT: usize = 72;
/// The room for the first tick's label.
const MARGIN: usize = 24;
/// A chart shows this many seconds at least.
const SHORTEST: f64 = 10.0;

/// Each has its total, its class and its name.
const TASKS: [(Total, &str, &str); 2] = [
    (Total::Succeeded, "done", "succeeded"),
    (Total::Failed, "failed", "failed"),
];
pub const WORKERS: [(Total, &str, &str); 3] = [
    (Total::Busy, "compute", "busy"),
    (Total::Idle, "waiting", "idle"),
    (Total::Waiting, "launch", "starting or queued"),
];

/// The charts are `width` pixels wide, and show the last `longest` seconds at most.
pub fn draw(run: &Run, width: usize, longest: f64) -> String {
    let (history, columns) = (&run.history, width - MARGIN - 30);
    let (first, last) = history.span();
    let is_live = run.is_live();
    let has_happened =
        |parts: &[(Total, &str, &str)]| (parts.iter()).any(|it| history.at(it.0, last) > 0.0);
    if first == last || !(has_happened(&TASKS) || has_happened(&WORKERS)) {
        return String::new();
    }
    let span = (last - first).min(longest).max(SHORTEST);
    let start = if is_live {
        last - span
    } else {
        first.max(last - span)
    };
    let edge = |column: usize| start + span * column as f64 / columns as f64;
    let axis = Axis {
        margin: MARGIN,
        columns,
        span: span * 1e6,
        ends_now: is_live,
    };
    let is_seen = |at: usize| (first..=last).contains(&edge(at));
    let level = |total, at| {
        if is_seen(at) {
            history.at(total, edge(at))
        } else {
            0.0
        }
    };
    let rate = |total, at| history.rate(total, edge(at), edge(at + 1));
    let losses = (0..columns).filter(|&at| rate(Total::Lost, at) > 0.0);
    let mut losses = Vec::from_iter(losses);
    // A second of many columns gets one mark.
    let apart = ((1.5 * columns as f64 / span) as usize).max(6);
    losses.dedup_by(|at, kept| *at < *kept + apart);

    let one = |title: &str,
               parts: &[(Total, &str, &str)],
               value: &dyn Fn(Total, usize) -> f64,
               (least, marks): (f64, &[usize])| {
        let values = |total| Vec::from_iter((0..columns).map(|at| value(total, at)));
        let layers = Vec::from_iter(parts.iter().map(|it| (it.1, values(it.0))));
        let sums = (0..columns).map(|at| layers.iter().map(|it| it.1[at]).sum());
        let top = sums.fold(least, f64::max);
        let svg = chart::stack(layers, top.max(1e-9), AXIS, HEIGHT)
            + &chart::marks(marks.iter().map(|&at| (at, AXIS + HEIGHT / 2)), 6);
        let keys = parts.iter().map(|it| key(it.1, it.2));
        let keys = keys.chain(marks.first().map(|_| key("diamond", "worker lost")));
        let scale = if top > 0.0 {
            format!("up to {}", rounded(top))
        } else {
            "none".into()
        };
        format!(
            "<div class=\"heading\"><h3>{title} <span class=\"aside\">{scale}</span></h3>{}</div>{}",
            legend(keys),
            axis.frame(&format!("{title} over time: {scale}"), &svg, AXIS + HEIGHT)
        )
    };
    let all = run.status.tasks.unwrap_or(0) as f64;
    one("Tasks ended", &TASKS, &level, (all, &[]))
        + &one("Tasks a second", &TASKS, &rate, (0.0, &[]))
        + &one("Workers", &WORKERS, &rate, (0.0, &losses))
}

/// A whole number, or two digits of a small one.
pub fn rounded(number: f64) -> String {
    match number {
        _ if number >= 10.0 || (number - number.round()).abs() < 1e-6 => {
            count(number.round() as u64)
        }
        _ => format!("{number:.*}", (1.0 - number.log10().floor()) as usize),
    }
}
