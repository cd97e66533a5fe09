//! Predicting a call's time on one host from the calls that it has run.

use alloc::collections::BTreeMap;

/// Each new observation scales the older ones by this, so the fit follows a changing host.
const MEMORY: f64 = 0.98;
/// A transfer of fewer bytes shows the link's delay, and one of more its bandwidth.
const LARGE: u64 = 64 << 10;

/// What one call took.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timing {
    /// The time in the routine, with its callbacks.
    pub compute: f64,
    /// The time that its arguments and results were on their way.
    pub transfer: f64,
    /// The bytes that went to the worker.
    pub sent: u64,
    /// The bytes that came back.
    pub received: u64,
}

/// The next value of a series, by whichever of four simple predictors has erred least.
#[derive(Default)]
struct Series {
    recent: [f64; 5],
    count: usize,
    /// The last value, the mean, an exponential average, and the median of the last five.
    guesses: [f64; 4],
    errors: [f64; 4],
    best: usize,
}

impl Series {
    fn observe(&mut self, value: f64) {
        for (error, guess) in self.errors.iter_mut().zip(self.guesses) {
            *error = MEMORY * *error + (guess - value).abs();
        }
        if self.count == 0 {
            self.recent = [value; 5];
        }
        self.recent[self.count % 5] = value;
        self.count += 1;
        let [_, mean, smooth, _] = self.guesses;
        let share = 1.0 / self.count as f64;
        self.guesses = [
            value,
            mean + (value - mean) * share,
            smooth + (value - smooth) * share.max(0.25),
            median(self.recent),
        ];
        let least = (0..4).min_by(|&a, &b| self.errors[a].total_cmp(&self.errors[b]));
        self.best = least.unwrap_or(0);
    }

    /// Predicts the next value, which is zero before any has been seen.
    fn next(&self) -> f64 {
        self.guesses[self.best]
    }
}

/// Every reply comes by here, and sorting would cost it mispredicted branches.
fn median([a, b, c, d, e]: [f64; 5]) -> f64 {
    // The least and the greatest of the first four cannot be the median.
    let (f, g) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
    e.min(f.max(g)).max(f.min(g))
}

/// Seconds as `base + slope * cost`, by least squares.
#[derive(Default)]
struct Fit {
    weight: f64,
    mean_cost: f64,
    mean_time: f64,
    variance: f64,
    covariance: f64,
    base: f64,
    slope: f64,
    /// The ratio of real times to fitted ones, which follows the host's load.
    pace: Series,
    reply_bytes: u64,
}

impl Fit {
    fn observe(&mut self, cost: f64, time: f64) {
        self.weight = MEMORY * self.weight + 1.0;
        let step = cost - self.mean_cost;
        self.mean_cost += step / self.weight;
        self.mean_time += (time - self.mean_time) / self.weight;
        self.variance = MEMORY * self.variance + step * (cost - self.mean_cost);
        self.covariance = MEMORY * self.covariance + step * (time - self.mean_time);
        // With one cost only, or a line that would start below zero, it goes through the origin.
        let through_origin = self.mean_time / self.mean_cost;
        let has_spread = self.variance > 1e-6 * self.weight * self.mean_cost * self.mean_cost;
        self.slope = match has_spread {
            true => (self.covariance / self.variance)
                .max(0.0)
                .min(through_origin),
            false => through_origin,
        };
        self.base = self.mean_time - self.slope * self.mean_cost;
        self.pace.observe((time / self.line(cost)).min(100.0));
    }

    fn line(&self, cost: f64) -> f64 {
        (self.base + self.slope * cost).max(1e-9)
    }
}

#[derive(Default)]
pub(crate) struct Host {
    /// The key is the routine's number.
    routines: BTreeMap<u64, Fit>,
    round_trip: Series,
    seconds_per_byte: Series,
}

impl Host {
    pub fn observe_compute(&mut self, routine: u64, cost: f64, timing: &Timing) {
        let fit = self.routines.entry(routine).or_default();
        fit.observe(cost, timing.compute);
        fit.reply_bytes = timing.received;
    }

    /// The call must have had the link to itself.
    pub fn observe_transfer(&mut self, timing: &Timing) {
        let time = timing.transfer;
        match timing.sent + timing.received {
            ..LARGE => self.round_trip.observe(time),
            bytes => {
                let moving = (time - self.round_trip()).max(0.0);
                self.seconds_per_byte.observe(moving / bytes as f64);
            }
        }
    }

    pub fn round_trip(&self) -> f64 {
        self.round_trip.next()
    }

    /// The seconds for which a call keeps a worker and its link busy, without the round trip.
    pub fn predict(&self, routine: u64, cost: f64, bytes: u64) -> Option<f64> {
        let fit = self.routines.get(&routine)?;
        let moving = (bytes + fit.reply_bytes) as f64 * self.seconds_per_byte.next();
        Some((fit.line(cost) * fit.pace.next() + moving).min(1e9))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_near(actual: f64, expected: f64) -> bool {
        (actual / expected - 1.0).abs() < 0.05
    }

    fn after(values: impl IntoIterator<Item = f64>) -> f64 {
        let mut series = Series::default();
        values.into_iter().for_each(|value| series.observe(value));
        series.next()
    }

    #[test]
    fn the_median_is_the_middle_value() {
        for digits in 0..5u32.pow(5) {
            let mut values = [0, 1, 2, 3, 4].map(|at| f64::from(digits / 5u32.pow(at) % 5));
            let found = median(values);
            values.sort_by(f64::total_cmp);
            assert_eq!(found, values[2]);
        }
    }

    #[test]
    fn the_predictor_that_suits_the_series_wins() {
        let spikes = (1..=100).map(|at| if at % 10 == 0 { 50.0 } else { 1.0 });
        assert_eq!(after(spikes), 1.0);
        assert_eq!(after((1..=100).map(f64::from)), 100.0);
        let mut random = fastrand::Rng::with_seed(1);
        assert!(is_near(
            after((0..2000).map(|_| 1.0 + 2.0 * random.f64())),
            2.0
        ));
    }

    #[test]
    fn a_time_is_fitted_to_the_cost_and_the_link() {
        let mut host = Host::default();
        let call = |compute, transfer, sent| Timing {
            compute,
            transfer,
            sent,
            received: 0,
        };
        assert_eq!(host.predict(7, 1.0, 0), None);
        host.observe_compute(7, 1e3, &call(0.6, 0.0, 0));
        assert!(is_near(host.predict(7, 2e3, 0).unwrap(), 1.2));
        for n in [20.0f64, 5.0, 15.0, 30.0] {
            host.observe_compute(7, n.powi(3), &call(0.5 + 1e-4 * n.powi(3), 0.0, 0));
        }
        assert!(is_near(host.predict(7, 1e6, 0).unwrap(), 100.5));
        assert!(is_near(host.predict(7, 1.0, 0).unwrap(), 0.5));

        host.observe_transfer(&call(0.0, 0.05, 100));
        host.observe_transfer(&call(0.0, 1.05, 1_000_000));
        assert!(is_near(host.round_trip(), 0.05));
        assert!(is_near(host.predict(7, 1.0, 3_000_000).unwrap(), 3.5));
    }
}
