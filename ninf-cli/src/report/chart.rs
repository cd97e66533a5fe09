//! The Gantt chart and the sites' use over time, as SVG whose size does not grow with the calls.

use super::layout::{Layout, Row};
use super::strip::{COLUMNS, Phase, Times};
use super::summary::{Outline, Summary};
use crate::drawing::chart::{self, AXIS, Axis};
use crate::drawing::text::{self, clip, escape};

/// The room for labels, left of time zero.
const MARGIN: usize = 130;
const HEADING: usize = 22;
/// The height of a site's use.
const USE: usize = 48;
/// A little more than the usual width of a label's character.
const LETTER: f64 = 6.8;

pub fn gantt(layout: &Layout, summary: &Summary) -> String {
    let height = (640 / layout.rows.len().max(1)).clamp(6, 22);
    let pitch = height + if height > 10 { 3 } else { 1 };
    let (mut svg, mut y, mut tops) = (String::new(), AXIS, Vec::new());
    for site in &layout.sites {
        let mut heading = text::counted(site.workers.len() as u64, "worker");
        if let Some(each @ 2..) = layout.rows[site.rows.clone()].first().map(|row| row.count) {
            heading += &format!(", {} to a row", text::count(each as u64));
        }
        svg += &format!(
            r#"<text x="-{MARGIN}" y="{}"><tspan class="site">{}</tspan> · {heading}</text>"#,
            y + HEADING - 6,
            escape(&clip(&site.name, 100))
        );
        y += HEADING;
        for (nth, at) in site.rows.clone().enumerate() {
            let (row, strip) = (&layout.rows[at], &summary.strips[at]);
            if nth % 13_usize.div_ceil(pitch) == 0 {
                let (short, long) = row_label(layout, row);
                svg += &label(&short, &long, y + height / 2);
            }
            svg += &stack(&strip.columns, strip.step * row.count as f64, y, height);
            tops.push(y);
            y += pitch;
        }
    }
    for call in &summary.outlines {
        let row = layout.workers[call.worker].row;
        if layout.rows[row].count == 1 {
            svg += &outline(call, layout.end, tops[row], height);
        }
    }
    let marks = summary.failures.marks.iter();
    let marks = marks.map(|&(row, column)| (column, tops[row] + height / 2));
    svg += &chart::marks(marks, (height / 3).clamp(5, 6));
    axis(layout).frame("What each worker did, over time", &svg, y)
}

/// For each site, how many of its workers were in each phase.
pub fn site_use(layout: &Layout, summary: &Summary) -> String {
    let (mut svg, mut y) = (String::new(), AXIS + 4);
    let step = layout.end / COLUMNS as f64;
    for site in &layout.sites {
        let mut columns = vec![Times::default(); COLUMNS];
        for strip in &summary.strips[site.rows.clone()] {
            let pairs = columns.iter_mut().zip(&strip.columns);
            pairs.for_each(|(sum, times)| sum.add(times));
        }
        let most = columns.iter().map(Times::total).fold(0.0, f64::max) / step;
        let most = (most - 0.01)
            .ceil()
            .clamp(1.0, site.workers.len().max(1) as f64);
        let peak = format!("peak {}", text::counted(most as u64, "worker"));
        svg += r#"<g class="site">"#;
        svg += &label(&site.name, &site.name, y + USE / 2 - 8);
        svg += "</g>";
        svg += &label(&peak, &peak, y + USE / 2 + 8);
        svg += &stack(&columns, step * most, y, USE);
        y += USE + 8;
    }
    axis(layout).frame("Each site's workers by phase, over time", &svg, y)
}

fn axis(layout: &Layout) -> Axis {
    Axis {
        margin: MARGIN,
        columns: COLUMNS,
        span: layout.end,
        ends_now: false,
    }
}

fn row_label(layout: &Layout, row: &Row) -> (String, String) {
    if row.count > 1 {
        let range = format!("{}–{}", row.offset + 1, row.offset + row.count);
        let long = format!("workers {range} of this site, in the order of their launch");
        return (range, long);
    }
    // `worker local:3 (process 12 on host)`, or `worker (not connected)`.
    let name = &layout.workers[row.first_worker].name;
    let short = name.strip_prefix("worker ").unwrap_or(name);
    let short = short.split_once(" (").map_or(short, |(label, _)| label);
    let number = short.rsplit_once(':').filter(|_| short.len() > 18);
    let short = number.map_or(short.to_owned(), |(_, number)| format!("…:{number}"));
    (short, name.clone())
}

fn label(short: &str, long: &str, middle: usize) -> String {
    let (short, long, y) = (escape(&clip(short, 18)), escape(long), middle + 4);
    format!(r#"<text class="row" x="-8" y="{y}">{short}<title>{long}</title></text>"#)
}

fn stack(columns: &[Times], full: f64, top: usize, height: usize) -> String {
    let layer = |phase: Phase| (phase.class(), columns.iter().map(|it| it[phase]).collect());
    chart::stack(Phase::ALL.map(layer), full, top, height)
}

fn outline(call: &Outline, end: f64, top: usize, height: usize) -> String {
    let Outline {
        span: (from, to),
        routine,
        details,
        ..
    } = call;
    let [x, width] = [*from, to - from].map(|time| time / end * COLUMNS as f64);
    // The edges of narrower calls would look like idle time.
    if width < 8.0 {
        return String::new();
    }
    let mut tip = format!(
        "{routine}: {}, from {}",
        text::time(to - from),
        text::time(*from)
    );
    if let Some(compute) = details.compute {
        tip += &format!(
            "\ncompute {}, callbacks {}\nsent {}, received {}",
            text::time(compute),
            text::time(details.callbacks),
            text::bytes(details.sent),
            text::bytes(details.received)
        );
    }
    if let Some(outcome) = &details.outcome {
        tip += &format!("\n{}", clip(outcome, 40));
    }
    let mut svg = format!(
        r#"<rect class="call" x="{x:.1}" y="{top}" width="{width:.1}" height="{height}"><title>{}</title></rect>"#,
        escape(&tip)
    );
    let name = routine.rsplit('/').next().unwrap_or(routine);
    if height >= 14 && name.chars().count() as f64 * LETTER + 12.0 < width {
        let (x, y, name) = (x + 5.0, top + height / 2 + 4, escape(name));
        svg += &format!(r#"<text class="name" x="{x:.0}" y="{y}">{name}</text>"#);
    }
    svg
}
