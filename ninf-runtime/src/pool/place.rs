//! A site's record in a pool, and backing off from one that fails.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::SiteSummary;
use crate::{Error, Machine, Site};

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
/// Calls fail once every site that could run them has failed so often in a row: about three
/// seconds if it has never worked, and seven minutes if it has.
const HOPELESS: [u32; 2] = [5, 12];

/// One of the pool's sites.
pub(super) struct Place {
    pub site: Site,
    pub tags: Vec<String>,
    pub is_local: bool,
    pub summary: SiteSummary,
    pub most: usize,
    /// Workers in requests that have not returned yet.
    pub requested: usize,
    /// In a row.
    pub failures: u32,
    /// Workers in a row that were lost in their first task, while other sites' worked.
    pub crashes: u32,
    pub not_before: Option<Instant>,
    /// The best that its workers have reported.
    pub machine: Option<Machine>,
    /// How long its last worker took to start.
    pub launch_time: Duration,
    /// The checksum of each file that its workers have loaded, by that of the file's path.
    pub build: HashMap<u32, u32>,
}

impl Place {
    pub fn new(site: Site, most: usize) -> Self {
        Self {
            tags: site.tags(),
            is_local: site.settings().is_local,
            summary: SiteSummary {
                name: site.name().to_owned(),
                ..SiteSummary::default()
            },
            site,
            most,
            requested: 0,
            failures: 0,
            crashes: 0,
            not_before: None,
            machine: None,
            launch_time: Duration::ZERO,
            build: HashMap::new(),
        }
    }

    pub fn succeeded(&mut self) {
        self.failures = 0;
        self.not_before.take_if(|_| self.crashes == 0);
    }

    pub fn answered(&mut self) {
        self.not_before
            .take_if(|_| self.failures == 0 && self.crashes > 0);
        self.crashes = 0;
    }

    pub fn back_off(&mut self, count: u32, error: &Error, now: Instant) {
        let pause = FIRST_BACKOFF.saturating_mul(1 << count.min(20));
        self.not_before = Some(now + pause.min(LONGEST_BACKOFF));
        tracing::warn!(site = self.summary.name, %error, ?pause, "backing off");
    }

    /// `refusals` is as it was at the launch, whose other workers may fail too.
    pub fn failed(&mut self, refusals: u64, error: Error, now: Instant) {
        // Waiting will not bring back the build that the pool started with.
        if crate::client::build::is_change(&error) {
            self.failures = self.failures.max(HOPELESS[1]);
            self.back_off(self.failures, &error, now);
        }
        if refusals == self.summary.refusals {
            self.back_off(self.failures, &error, now);
            self.failures += 1;
            self.summary.refusals += 1;
        }
        self.summary.last_error = Some(error);
    }

    pub fn is_open(&self, now: Instant) -> bool {
        self.not_before.is_none_or(|time| time <= now)
    }

    pub fn is_hopeless(&self) -> bool {
        self.failures >= HOPELESS[usize::from(self.summary.calls > 0)]
    }
}
