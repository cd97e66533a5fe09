//! Timing loops. All results are seconds.

use std::time::{Duration, Instant};

/// Quicker calls are timed in batches of this length, so that reading the clock does not count.
const BATCH: f64 = 20e-6;
const FEWEST_SAMPLES: usize = 3;
/// After this long, fewer samples will do.
const LONG: Duration = Duration::from_millis(500);

/// The time to spend on one measurement.
pub fn budget() -> Duration {
    let seconds = std::env::var("PEERS_SECS").map_or(0.2, |text| {
        text.parse().expect("PEERS_SECS is not a number")
    });
    Duration::from_secs_f64(seconds)
}

/// Calls at least `fewest` times and for at least `limit`, and gives the mean.
fn repeat(call: &mut impl FnMut(), batch: usize, fewest: usize, limit: Duration) -> f64 {
    let (start, mut count) = (Instant::now(), 0);
    while count < fewest || start.elapsed() < limit {
        (0..batch).for_each(|_| call());
        count += batch;
    }
    start.elapsed().as_secs_f64() / count as f64
}

/// Warms up, and gives the number of calls in a batch.
fn warm_up(call: &mut impl FnMut(), limit: Duration) -> usize {
    call();
    (BATCH / repeat(call, 1, 1, limit / 4)).ceil() as usize
}

/// The median of what `sample` returns within the budget.
pub fn median_of(sample: impl FnMut() -> f64) -> f64 {
    median_sample(sample, budget())
}

fn median_sample(mut sample: impl FnMut() -> f64, limit: Duration) -> f64 {
    let (start, mut samples) = (Instant::now(), Vec::with_capacity(1 << 16));
    while samples.is_empty()
        || start.elapsed() < limit
        || (samples.len() < FEWEST_SAMPLES && start.elapsed() < LONG)
    {
        samples.push(sample());
    }
    quartiles(samples)[1]
}

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

/// The median time of a call within the budget.
pub fn median(call: impl FnMut()) -> f64 {
    median_within(budget(), call)
}

/// The median time of a call that is repeated for that long.
pub fn median_within(limit: Duration, mut call: impl FnMut()) -> f64 {
    let batch = warm_up(&mut call, limit);
    median_sample(|| repeat(&mut call, batch, 1, Duration::ZERO), limit)
}

/// The mean time of a call, for work whose rare long waits matter.
pub fn mean(mut call: impl FnMut()) -> f64 {
    let batch = warm_up(&mut call, budget());
    repeat(&mut call, batch, FEWEST_SAMPLES, budget())
}

/// The time of one of `count` steps, with its share of their preparation since `prepared_from`.
/// Steps that have not started within `limit` are left out.
pub fn per_step(
    prepared_from: Instant,
    count: usize,
    limit: Duration,
    mut step: impl FnMut(),
) -> f64 {
    let start = Instant::now();
    let due = (0..count).take_while(|_| start.elapsed() < limit);
    let done = due.inspect(|_| step()).count();
    (start - prepared_from).as_secs_f64() / count as f64
        + start.elapsed().as_secs_f64() / done as f64
}
