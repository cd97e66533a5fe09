//! Timing two things in alternation, and the table of results.

use std::ops::RangeInclusive;
use std::time::Duration;

use harness::time::{median_within, quartiles};

pub const ROUNDS: usize = 11;
const ROUND: Duration = Duration::from_millis(100);

/// What a ratio is of, and the bound on it.
#[derive(Clone, Copy)]
pub enum Target {
    /// Ninf's time is at most this many times the other's.
    Time(f64),
    /// Ninf moves `bytes` at no less than this share of the other's rate.
    Rate { bytes: usize, share: f64 },
}

#[derive(Default)]
pub struct Table {
    rows: usize,
    missed: usize,
}

impl Table {
    /// Runs both in alternating rounds, so that both meet the same noise, and prints the medians.
    pub fn compare(
        &mut self,
        work: &str,
        target: Target,
        mut ninf: impl FnMut(),
        mut other: impl FnMut(),
    ) {
        let time = |round: usize| match round % 2 {
            0 => (
                median_within(ROUND, &mut ninf),
                median_within(ROUND, &mut other),
            ),
            _ => {
                let theirs = median_within(ROUND, &mut other);
                (median_within(ROUND, &mut ninf), theirs)
            }
        };
        self.report(work, target, &(0..ROUNDS).map(time).collect::<Vec<_>>());
    }

    /// Prints one row from pairs of times in seconds: Ninf's, then the other's.
    pub fn report(&mut self, work: &str, target: Target, rounds: &[(f64, f64)]) {
        let ratio = |&(ours, theirs): &(f64, f64)| match target {
            Target::Time(_) => ours / theirs,
            Target::Rate { .. } => theirs / ours,
        };
        let show = |times: Vec<f64>| match (target, quartiles(times)[1]) {
            (Target::Time(_), time) if time < 1e-6 => format!("{:.2} µs", time * 1e6),
            (Target::Time(_), time) if time < 1e-3 => format!("{:.1} µs", time * 1e6),
            (Target::Time(_), time) => format!("{:.0} ms", time * 1e3),
            (Target::Rate { bytes, .. }, time) => format!("{:.2} GB/s", bytes as f64 / time / 1e9),
        };
        let [low, middle, high] = quartiles(rounds.iter().map(ratio).collect());
        let (bound, met) = match target {
            Target::Time(most) => (format!("≤ {most}"), middle <= most),
            Target::Rate { share, .. } => (format!("≥ {share}"), middle >= share),
        };
        let (ours, theirs) = rounds.iter().copied().unzip();
        let ratio = format!("{middle:.2} ({low:.2}–{high:.2})");
        self.row([work, &show(ours), &show(theirs), &ratio, &bound], met);
    }

    /// Prints a row of memory in MiB, of which Ninf may use `allowed` more than the other figure.
    pub fn memory(&mut self, work: &str, ours: f64, other: f64, allowed: f64) {
        let [used, beside] = [ours, other].map(|it| format!("{it:.1} MiB"));
        let (extra, bound) = (
            format!("{:+.1} MiB", ours - other),
            format!("≤ +{allowed} MiB"),
        );
        self.row(
            [work, &used, &beside, &extra, &bound],
            ours - other <= allowed,
        );
    }

    /// Prints a row with a count that must be in a range.
    pub fn count(&mut self, what: &str, count: usize, range: RangeInclusive<usize>) {
        let target = match (*range.start(), *range.end()) {
            (least, most) if least == most => most.to_string(),
            (0, most) => format!("≤ {most}"),
            (least, usize::MAX) => format!("≥ {least}"),
            (least, most) => format!("{least} to {most}"),
        };
        self.row(
            [what, &count.to_string(), "", "", &target],
            range.contains(&count),
        );
    }

    pub fn row(&mut self, cells: [&str; 5], met: bool) {
        if self.rows == 0 {
            println!(
                "| Work | Ninf | Beside | Ratio (quartiles) | Target |\n|---|---|---|---|---|"
            );
        }
        println!(
            "| {}{} |",
            cells.join(" | "),
            if met { "" } else { ", missed" }
        );
        self.rows += 1;
        self.missed += usize::from(!met);
    }

    pub fn all_met(&self) -> bool {
        self.missed == 0
    }
}
