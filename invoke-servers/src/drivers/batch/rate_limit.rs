//! When the scheduler may be asked. Nothing here depends on the number of jobs or workers.

use std::time::{Duration, Instant};

/// The most queries that may be made early. The allowance grows by one with each interval.
const SPARE: u32 = 8;
/// The least time between early queries.
const GAP: Duration = Duration::from_secs(1);

pub struct RateLimit {
    /// The end of the last query, so that a slow scheduler is asked less.
    last: Instant,
    spare: u32,
    earned: Instant,
}

impl RateLimit {
    pub fn new(now: Instant) -> Self {
        Self {
            last: now,
            spare: SPARE,
            earned: now,
        }
    }

    /// Notes that a query has ended, or that there is nothing to ask about.
    pub fn rest(&mut self, now: Instant) {
        self.last = now;
    }

    /// Whether to ask now. `eager` says that some job is waiting for the answer.
    pub fn allows(&mut self, now: Instant, interval: Duration, eager: bool) -> bool {
        let earned = (now - self.earned).as_millis() / interval.as_millis().max(1);
        if earned > 0 {
            self.spare = (u128::from(self.spare) + earned).min(SPARE.into()) as u32;
            self.earned = now;
        }
        let waited = now - self.last;
        let early = waited < interval && eager && waited >= GAP && self.spare > 0;
        self.spare -= u32::from(early);
        early || waited >= interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queries_in_an_hour(eager: bool) -> u32 {
        let start = Instant::now();
        let mut rate_limit = RateLimit::new(start);
        let times = (1..=36_000).map(|tick| start + Duration::from_millis(100) * tick);
        let asks = |now: &Instant| {
            let allowed = rate_limit.allows(*now, Duration::from_secs(30), eager);
            if allowed {
                rate_limit.rest(*now);
            }
            allowed
        };
        times.filter(asks).count() as u32
    }

    #[test]
    fn endless_urgency_at_most_doubles_the_rate() {
        assert_eq!(queries_in_an_hour(false), 120);
        assert!((121..=240 + SPARE).contains(&queries_in_an_hour(true)));
    }
}
