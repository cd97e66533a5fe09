//! Charts over time, as SVG whose size depends on their pixels alone.

use super::text::{self, escape};

/// The height of the time axis, which is at the top.
pub const AXIS: usize = 22;

/// A chart's time axis.
pub struct Axis {
    /// The room left of the first column, in pixels.
    pub margin: usize,
    pub columns: usize,
    /// The time that all columns stand for, in microseconds.
    pub span: f64,
    /// The ticks count back from the right end, which is now.
    pub ends_now: bool,
}

/// Layers on top of each other, from the bottom, each with its class and a value for each column.
/// A column is full at `full`. Each layer is drawn as a skyline of itself and all below it, so a
/// column costs a few bytes, and none if it is like the last.
pub fn stack<C: AsRef<str>>(
    layers: impl IntoIterator<Item = (C, Vec<f64>)>,
    full: f64,
    top: usize,
    height: usize,
) -> String {
    let (mut sums, mut below, mut paths) = (Vec::new(), Vec::new(), Vec::new());
    for (class, values) in layers {
        sums.resize(values.len(), 0.0);
        below.resize(values.len(), 0);
        let levels = Vec::from_iter(sums.iter_mut().zip(values).map(|(sum, value)| {
            *sum += value;
            ((*sum / full).min(1.0) * height as f64).round() as i64
        }));
        if levels != below {
            let (mut path, mut level) = (format!("M0 {}", top + height), 0);
            for run in levels.chunk_by(|a, b| a == b) {
                path += &format!("v{}h{}", level - run[0], run.len());
                level = run[0];
            }
            let class = class.as_ref();
            paths.push(format!(r#"<path class="{class}" d="{path}v{level}z"/>"#));
        }
        below = levels;
    }
    paths.reverse();
    paths.concat()
}

/// Diamonds that mark failures, each at its column and height.
pub fn marks(places: impl IntoIterator<Item = (usize, usize)>, size: usize) -> String {
    let diamond = |(column, middle): (usize, usize)| {
        let top = middle - size;
        format!("M{column} {top}l{size} {size}-{size} {size}-{size}-{size}z")
    };
    let path = String::from_iter(places.into_iter().map(diamond));
    format!(r#"<path class="mark" d="{path}"/>"#)
}

impl Axis {
    /// Puts the axis behind `content`.
    pub fn frame(&self, title: &str, content: &str, height: usize) -> String {
        let (margin, width) = (self.margin, self.margin + self.columns + 30);
        let mut svg = format!(
            r#"<div class="chart"><svg role="img" aria-label="{}" width="{width}" viewBox="-{margin} 0 {width} {}">"#,
            escape(title),
            height + 4
        );
        let (unit, length) = text::time_unit(self.span);
        let (span, most) = (self.span / length, (self.columns / 70).clamp(2, 10) as u32);
        let power = 10_f64.powf((span / f64::from(most)).log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|it| it * power);
        let step = (steps.find(|step| span / step <= f64::from(most))).unwrap_or(10.0 * power);
        let digits = usize::from(step < 1.0);
        for value in (0..=most).map(|at| f64::from(at) * step) {
            let (share, tick) = match self.ends_now {
                true if value == 0.0 => (1.0, "now".to_owned()),
                true => (1.0 - value / span, format!("−{value:.digits$} {unit}")),
                false => (value / span, format!("{value:.digits$} {unit}")),
            };
            if value <= span {
                let x = (share * self.columns as f64).round() + 0.5;
                svg += &format!(
                    r#"<path class="grid" d="M{x} 16V{height}"/><text class="tick" x="{x}" y="11">{tick}</text>"#
                );
            }
        }
        svg + content + "</svg></div>\n"
    }
}
