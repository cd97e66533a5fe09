//! The options of a pool.

use std::sync::Arc;
use std::time::Duration;

use ninf_scheduler::Config;

use super::Scheduler;
use crate::Site;
use crate::client::Worker;

/// The size of a [`Pool`](crate::Pool), its further sites, and how it deals with faults.
#[must_use]
pub struct PoolOptions {
    pub(super) config: Config,
    /// The most workers on the first site.
    pub(super) share: usize,
    pub(super) others: Vec<(Site, usize)>,
    /// A running worker of the first site, which the pool takes over.
    pub(super) adopted: Option<Arc<Worker>>,
    pub(super) scheduler: Option<Box<dyn Scheduler>>,
    /// Whether `ninf status` lists it as a program's own pool.
    pub(super) is_listed: bool,
    pub(super) sends_singly: bool,
    /// An agent's pool has the run of the pool above, and may share its host with other agents'.
    pub(super) run: Option<u64>,
    pub(super) pools_on_host: usize,
}

impl PoolOptions {
    /// A pool that keeps `size` workers.
    pub fn new(size: usize) -> Self {
        Self {
            config: Config {
                most: size,
                least: size,
                retries: 3,
                idle_timeout: 60.0,
                queue_patience: 600.0,
                ..Config::default()
            },
            share: usize::MAX,
            others: Vec::new(),
            adopted: None,
            scheduler: None,
            is_listed: true,
            sends_singly: false,
            run: None,
            pools_on_host: 1,
        }
    }

    /// Keeps only `least` workers, and grows up to its size while calls are waiting.
    pub fn least(mut self, least: usize) -> Self {
        self.config.least = least;
        self
    }

    /// Spreads the workers over this site too. It gets the first site's program, unless it has one.
    pub fn also(mut self, site: &Site) -> Self {
        self.others.push((site.clone(), usize::MAX));
        self
    }

    /// The site that was named last gets at most `count` of the workers.
    pub fn at_most(mut self, count: usize) -> Self {
        *self
            .others
            .last_mut()
            .map_or(&mut self.share, |it| &mut it.1) = count;
        self
    }

    /// How often a [repeatable](crate::Call::repeatable) call runs again after its worker is lost;
    /// by default three times.
    pub fn retries(mut self, retries: u32) -> Self {
        self.config.retries = retries;
        self
    }

    /// Once no call is waiting, idle workers run a second copy of repeatable calls that are late.
    /// The first result wins.
    pub fn speculate(mut self, speculates: bool) -> Self {
        self.config.speculates = speculates;
        self
    }

    /// How long a worker beyond the [least](Self::least) may be idle; by default a minute.
    pub fn idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.config.idle_timeout = idle_timeout.as_secs_f64();
        self
    }

    /// How long a job may wait in a queue before it moves to another site; by default ten minutes.
    pub fn queue_patience(mut self, queue_patience: Duration) -> Self {
        self.config.queue_patience = queue_patience.as_secs_f64();
        self
    }

    /// Starts with this worker of the first site, and launches only the rest.
    pub(crate) fn adopting(self, worker: Arc<Worker>) -> Self {
        let adopted = Some(worker);
        Self { adopted, ..self }
    }

    /// Chooses workers in place of [`Soonest`](crate::Soonest).
    pub fn scheduler(mut self, scheduler: impl Scheduler + 'static) -> Self {
        self.scheduler = Some(Box::new(scheduler));
        self.config.offers_all = true;
        self
    }
}

impl std::fmt::Debug for PoolOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("PoolOptions");
        fields.field("size", &(self.config.least..=self.config.most));
        fields.finish_non_exhaustive()
    }
}
