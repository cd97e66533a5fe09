//! A run's figures over time, in a bounded space.

use ninf_runtime::agent::{SiteStatus, Status};

/// Beyond this many samples, the older half loses every other one.
const MOST: usize = 8192;

/// A quantity that only grows, so that a sample can be dropped without changing any total.
#[derive(Clone, Copy)]
pub enum Total {
    Succeeded,
    Failed,
    Lost,
    /// These three are in seconds, summed over the workers.
    Busy,
    Idle,
    Waiting,
}

#[derive(Clone, Copy)]
struct Sample {
    time: f64,
    totals: [f64; 6],
}

/// It has at least one sample. Times are in seconds.
pub struct History(Vec<Sample>);

fn counts(status: &Status) -> [f64; 3] {
    let lost = status.sites.iter().map(|it| it.lost).sum();
    [
        status.done.saturating_sub(status.failed),
        status.failed,
        lost,
    ]
    .map(|it| it as f64)
}

impl History {
    pub fn new(status: &Status, time: f64) -> Self {
        let [succeeded, failed, lost] = counts(status);
        let totals = [succeeded, failed, lost, 0.0, 0.0, 0.0];
        Self(vec![Sample { time, totals }])
    }

    pub fn add(&mut self, before: &Status, status: &Status, time: f64) {
        let mut sample = self.0[self.0.len() - 1];
        let workers = |of: fn(&SiteStatus) -> usize| {
            status.sites.iter().map(of).sum::<usize>() as f64 * (time - sample.time)
        };
        let spent = [
            workers(|it| it.busy),
            workers(|it| it.idle),
            workers(|it| it.waiting),
        ];
        // A count falls when an agent starts again.
        let pairs = counts(status).into_iter().zip(counts(before));
        let gains = pairs.map(|(new, old)| (new - old).max(0.0)).chain(spent);
        (sample.totals.iter_mut().zip(gains)).for_each(|(total, gain)| *total += gain);
        sample.time = time;
        if self.0.len() == MOST {
            let mut keeps = (0..).map(|at| at % 2 == 0 || at >= MOST / 2);
            self.0.retain(|_| keeps.next() == Some(true));
        }
        self.0.push(sample);
    }

    /// The times of its first and last samples.
    pub fn span(&self) -> (f64, f64) {
        (self.0[0].time, self.0[self.0.len() - 1].time)
    }

    /// The total at any time, on a straight line between the samples around it.
    pub fn at(&self, total: Total, time: f64) -> f64 {
        let next = self.0.partition_point(|it| it.time <= time);
        let [a, b] = [next.max(1) - 1, next.min(self.0.len() - 1)].map(|at| self.0[at]);
        let (from, to) = (a.totals[total as usize], b.totals[total as usize]);
        match b.time > a.time {
            true => from + (to - from) * (time - a.time) / (b.time - a.time),
            false => from,
        }
    }

    /// The total's mean growth per second, between two times.
    pub fn rate(&self, total: Total, from: f64, to: f64) -> f64 {
        (self.at(total, to) - self.at(total, from)) / (to - from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_week_of_seconds_keeps_its_totals_and_its_last_hour() {
        let (mut status, week) = (Status::default(), 7 * 24 * 3600);
        status.sites.push(SiteStatus::default());
        status.sites[0].busy = 10_000;
        let mut history = History::new(&status, 0.0);
        for second in 1..=week {
            let before = status.clone();
            status.done += second % 2 * 6;
            history.add(&before, &status, second as f64);
        }
        let end = week as f64;
        assert!(history.0.len() <= MOST);
        assert_eq!(history.rate(Total::Succeeded, 0.0, end), 3.0);
        assert_eq!(history.rate(Total::Busy, 0.0, end), 10_000.0);
        let second = |ago: f64| history.rate(Total::Succeeded, end - ago - 1.0, end - ago);
        assert_eq!([second(3600.0), second(3601.0)], [0.0, 6.0]);
    }
}
