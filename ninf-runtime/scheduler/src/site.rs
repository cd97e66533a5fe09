//! A site's record, and backing off from one that fails.

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use crate::worker::RoomKey;
use crate::{Hardware, TaskSpec, WorkerId};

const FIRST_BACKOFF: f64 = 0.2;
const LONGEST_BACKOFF: f64 = 600.0;
/// Tasks fail once every site that could run them has failed this often in a row: about three
/// seconds if it has never worked, and seven minutes if it has.
const HOPELESS: [u32; 2] = [5, 12];

/// A place where workers can be started.
#[derive(Clone, Debug, Default)]
pub struct SiteSpec {
    /// The name by which a task may [ask](TaskSpec::site) for it.
    pub name: String,
    /// The words that a task's needs may name.
    pub tags: Vec<String>,
    /// Its workers are on the driver's host, where no reply is lost on its way.
    pub is_local: bool,
    /// The most workers that it may have.
    pub most: usize,
}

#[derive(Default)]
pub(crate) struct Site {
    pub spec: SiteSpec,
    /// Its workers that could take some task, the most promising first.
    pub with_room: BTreeMap<RoomKey, WorkerId>,
    /// The workers in launches that have not returned yet.
    pub requested: usize,
    /// The quotas of the agents in such launches.
    pub promised: usize,
    /// The launches that have failed, in all and in a row.
    pub refusals: u64,
    pub failures: u32,
    /// The workers in a row that were lost in their first task, while other sites' worked.
    crashes: u32,
    /// The launches in a row whose jobs were moved to another site.
    moves: u32,
    not_before: Option<f64>,
    has_worked: bool,
    /// The best that its workers have reported.
    pub hardware: Option<Hardware>,
    /// How long its last worker took to start.
    pub launch_time: f64,
}

impl Site {
    pub fn new(spec: SiteSpec) -> Self {
        Self {
            spec,
            ..Self::default()
        }
    }

    /// Whether a worker here could run the task. `hardware` is `None` while it is not known.
    pub fn admits(&self, task: &TaskSpec, hardware: Option<&Hardware>) -> bool {
        task.site.as_ref().is_none_or(|it| *it == self.spec.name)
            && (task.needs.as_ref()).is_none_or(|it| it.may_be_met(&self.spec.tags, hardware))
    }

    pub fn started(&mut self, hardware: Hardware, launch_time: f64) {
        let best = self.hardware.get_or_insert(hardware);
        best.cores = best.cores.max(hardware.cores);
        best.memory = best.memory.max(hardware.memory);
        (self.launch_time, self.moves) = (launch_time, 0);
    }

    /// A worker has got through the setups.
    pub fn succeeded(&mut self) {
        self.failures = 0;
        self.not_before.take_if(|_| self.crashes == 0);
    }

    /// A worker has done a task, which may be its first.
    pub fn answered(&mut self, is_first: bool, is_built_in: bool) {
        self.has_worked |= !is_built_in;
        if is_first {
            (self.not_before).take_if(|_| self.failures == 0 && self.crashes > 0);
            self.crashes = 0;
        }
    }

    pub fn crashed(&mut self, now: f64) {
        self.back_off(self.crashes, now);
        self.crashes += 1;
    }

    /// Records a failed launch. `refusals` is the count at its start, so it counts only once.
    pub fn failed(&mut self, refusals: u64, is_for_good: bool, now: f64) {
        if is_for_good {
            self.failures = self.failures.max(HOPELESS[1]);
            self.back_off(self.failures, now);
        }
        if refusals == self.refusals {
            self.back_off(self.failures, now);
            (self.failures, self.refusals) = (self.failures + 1, self.refusals + 1);
        }
    }

    /// A job has left its queue for another site, and the next must not go straight back.
    pub fn avoid(&mut self, refusals: u64, until: f64) {
        if refusals == self.refusals {
            (self.moves, self.refusals) = (self.moves + 1, self.refusals + 1);
        }
        self.failures = 0;
        self.not_before = Some(self.not_before.map_or(until, |it| it.max(until)));
    }

    /// The patience doubles with each move, or jobs would go back and forth between two slow queues
    /// for ever. `refusals` is as it was at the job's launch.
    pub fn patience(&self, first: f64, refusals: u64) -> f64 {
        let earlier = u64::from(self.moves).saturating_sub(self.refusals - refusals);
        first * f64::from(1 << earlier.min(20))
    }

    fn back_off(&mut self, count: u32, now: f64) {
        let pause = FIRST_BACKOFF * f64::from(1 << count.min(20));
        self.not_before = Some(now + pause.min(LONGEST_BACKOFF));
    }

    pub fn is_open(&self, now: f64) -> bool {
        self.not_before.is_none_or(|time| time <= now)
    }

    pub fn is_crashing(&self, now: f64) -> bool {
        self.crashes > 0 && !self.is_open(now)
    }

    pub fn is_hopeless(&self) -> bool {
        self.failures >= HOPELESS[usize::from(self.has_worked)]
    }
}
