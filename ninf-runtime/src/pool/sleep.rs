//! Tells the user when a pool has lost its workers because this machine was asleep.

use std::time::{Duration, SystemTime};

use crate::config::Settings;

/// A loss this soon after waking is put down to the sleep.
const SOON: Duration = Duration::from_secs(600);
/// A pool's thread looks each second at least, so a longer gap is no ordinary delay.
const SHORTEST: Duration = Duration::from_millis(1200);

/// The time of day is used, since the steady clock stops with the machine.
pub(super) struct Sleep {
    seen: SystemTime,
    /// When the machine last woke, and how long it had slept.
    last: Option<(SystemTime, Duration)>,
}

impl Sleep {
    pub fn new() -> Self {
        let (seen, last) = (SystemTime::now(), None);
        Self { seen, last }
    }

    pub fn look(&mut self) {
        let now = SystemTime::now();
        let gap = now.duration_since(std::mem::replace(&mut self.seen, now));
        self.last
            .take_if(|(woke, _)| woke.elapsed().is_ok_and(|it| it > SOON));
        if let Some(gap) = gap
            .ok()
            .filter(|gap| *gap > self.last.map_or(SHORTEST, |it| it.1))
        {
            self.last = Some((now, gap));
        }
    }

    /// What to say of a lost worker of this site, once for each sleep.
    pub fn explain(&mut self, site: &Settings) -> Option<String> {
        self.look();
        let is_cause =
            |it: &mut (_, Duration)| !site.is_local && it.1 >= site.timeouts.reconnect_limit();
        let slept = Duration::from_secs(self.last.take_if(is_cause)?.1.as_secs());
        Some(format!(
            "ninf: this machine was asleep or stopped for {}, so the workers on `{}` have given up. \
             To let a sweep go on without it, {}\n",
            humantime::format_duration(slept),
            site.name,
            crate::advice::detaching(),
        ))
    }
}
