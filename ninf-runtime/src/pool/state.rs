//! What a pool's lock guards, and one step of its work: take in the news, and do what the schedule says.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread::Thread;
use std::time::{Duration, Instant};

use ninf_scheduler::{Action, Launch, Schedule, TaskId, WorkerId};
use slab::Slab;
use slotmap::SecondaryMap;

use super::PoolOptions;
use super::context::Facts;
use super::engine::Signal;
use super::fleet::PoolSite;
use super::graph::Graph;
use super::handover::SendHook;
use super::labels::Labels;
use super::marshalled::MarshalledCall;
use super::member::Member;
use super::pacing::Pacing;
use super::setup::Setup;
use super::sleep::Sleep;
use super::status::{EndedTasks, Status};
use super::sweep::Sweep;
use super::task::Task;
use crate::{Error, Site, Timeouts};

/// Each step checks every polled worker, so their number is limited.
const MOST_POLLED: usize = 32;

/// The schedule makes every decision. The other fields are the things that its ids stand for.
pub(super) struct State {
    pub schedule: Schedule,
    /// The schedule's times count from `epoch`, and `now` is that of the present step.
    epoch: Instant,
    pub now: f64,
    pub options: PoolOptions,
    pub timeouts: Timeouts,
    pub places: Vec<PoolSite>,
    pub members: SecondaryMap<WorkerId, Member>,
    pub last_member: u64,
    pub tasks: SecondaryMap<TaskId, Task>,
    pub setups: Vec<Setup>,
    pub setups_made: Arc<AtomicUsize>,
    pub sweeps: Slab<Sweep>,
    pub probe: Arc<MarshalledCall>,
    pub labels: Arc<Mutex<Labels>>,
    pub graph: Graph,
    /// The counts of the user's tasks that have ended, and the time at which the first worker came.
    pub tally: Status,
    pub first_worker: Option<f64>,
    /// When it last had no task, and how many had ended by then.
    pub last_empty: (f64, u64),
    pub ended_tasks: EndedTasks,
    /// What its status is listed as. It is chosen when someone first asks.
    pub name: Option<String>,
    pub sleep: Sleep,
    pub on_send: Option<SendHook>,
    /// Why the user's scheduler has just failed.
    pub panic: Option<Error>,
    pub is_closed: bool,
    pub is_traced: bool,

    pub signal: Arc<Signal>,
    pub pacing: Pacing,
    /// The members that this step has looked at or sent to, or that have no waker set.
    pub touched: Vec<WorkerId>,
    /// When the pool's thread will next look.
    pub manager_due: Instant,
    pub waiting_for_room: usize,
    /// The threads that sleep in a `map`, and whether one has results.
    pub sleepers: Vec<Thread>,
    pub has_results: bool,
    /// The caller of the last call polled for its result.
    pub is_polled: bool,

    /// These three are handled after unlocking. `to_drop` holds users' closures and other pools.
    pub wakers: Vec<Waker>,
    pub launches: Vec<(Launch, Site)>,
    pub to_drop: Vec<Box<dyn Send>>,
}

impl State {
    pub fn new(options: PoolOptions) -> Self {
        let (signal, epoch) = (Arc::<Signal>::default(), Instant::now());
        Self {
            schedule: Schedule::new(options.config, []),
            epoch,
            now: 0.0,
            labels: Arc::new(Mutex::new(Labels::new(options.run))),
            options,
            timeouts: Timeouts::new(),
            places: Vec::new(),
            members: SecondaryMap::new(),
            last_member: 0,
            tasks: SecondaryMap::new(),
            setups: Vec::new(),
            setups_made: Arc::default(),
            sweeps: Slab::new(),
            probe: Arc::new(MarshalledCall::probe()),
            graph: Graph::new(&signal),
            tally: Status::default(),
            first_worker: None,
            last_empty: (0.0, 0),
            ended_tasks: EndedTasks::default(),
            name: None,
            sleep: Sleep::new(),
            on_send: None,
            panic: None,
            is_closed: false,
            is_traced: crate::trace::is_wanted(),
            signal,
            pacing: Pacing::default(),
            touched: Vec::new(),
            manager_due: epoch,
            waiting_for_room: 0,
            sleepers: Vec::new(),
            has_results: false,
            is_polled: false,
            wakers: Vec::new(),
            launches: Vec::new(),
            to_drop: Vec::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        !self.is_closed && self.schedule.is_full()
    }

    pub fn seconds(&self, time: Instant) -> f64 {
        time.saturating_duration_since(self.epoch).as_secs_f64()
    }

    pub fn instant(&self, seconds: f64) -> Instant {
        self.epoch + Duration::from_nanos((seconds * 1e9) as u64)
    }

    /// Does all that is due, and returns the time of the next step. Members with over `brisk` calls
    /// get no waker, so step again soon or use [`Guard::sleep`](super::engine::Guard::sleep).
    pub fn step(&mut self, brisk: usize) -> Instant {
        let start = Instant::now();
        self.now = self.seconds(start);
        self.graph.inbox.attend(true);
        let is_tick = self.schedule.is_tick_due(self.now);
        self.gather_news();
        if is_tick {
            // A worker that seems late may have replies that woke nobody.
            for (id, member) in &mut self.members {
                if member.flight.len() > 1 && self.schedule.is_late(id, self.now) {
                    member.touch(&mut self.touched);
                }
            }
        }
        for at in 0..self.touched.len() {
            self.look_at(self.touched[at]);
        }
        if is_tick {
            self.note_delays();
        }
        if self.schedule.is_upkeep_due(self.now) {
            self.inspect();
        }
        loop {
            self.read_notes();
            let (now, (schedule, mut facts)) = (self.now, Facts::of(self));
            match schedule.poll(now, &mut facts) {
                Some(action) => self.perform(action),
                None if schedule.advance(now, &facts) => {}
                None => break,
            }
        }
        self.graph.inbox.attend(false);
        let has_more =
            self.watch(brisk) || !self.launches.is_empty() || self.graph.inbox.has_notes();
        match has_more {
            true => start,
            false => self.instant(self.schedule.next_wake()),
        }
    }

    fn gather_news(&mut self) {
        self.signal.take_news(|id| {
            let member = self.members.get_mut(id).filter(|it| it.has_news());
            member
                .into_iter()
                .for_each(|it| it.touch(&mut self.touched));
        });
    }

    /// Sets wakers on the touched members. Returns whether one has news already.
    pub fn watch(&mut self, brisk: usize) -> bool {
        self.gather_news();
        let (mut has_news, mut polled) = (false, 0);
        self.touched.retain(|&id| {
            let Some(member) = self.members.get_mut(id) else {
                return false;
            };
            let is_polled = member.flight.len() > brisk && polled < MOST_POLLED;
            let position = self.schedule.wake_position(id);
            let has_own = member.watch(position.filter(|_| !is_polled));
            (has_news, polled) = (has_news || has_own, polled + usize::from(is_polled));
            member.is_touched = is_polled || has_own;
            member.is_touched
        });
        has_news
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Send(id, purpose) => {
                (self.send(id, purpose)).unwrap_or_else(|error| self.lose(id, error));
            }
            Action::Stage(id, purpose) => {
                (self.begin_staging(id, purpose)).unwrap_or_else(|error| self.lose(id, error));
            }
            Action::Unstage(id) => self.members[id].staging = None,
            Action::Recall(id, task) if self.members[id].lent == Some(task) => {}
            Action::Recall(id, task) => self.interrupt(id, task, |it| it.recall()),
            Action::Cancel(id, task, is_forced) => {
                self.interrupt(id, task, |it| {
                    if is_forced {
                        it.force_cancel()
                    } else {
                        it.cancel()
                    }
                });
                // A call that had not started has ended by now, and no waker tells of that.
                self.look_at(id);
            }
            Action::Place(task) => self.place(task),
            Action::Fail(task, failure) => self.fail(task, failure),
            Action::Launch(launch) => self.launch(launch),
            Action::Retire(id) => self.retire(id),
            Action::Keep(id) => self.members[id].keep(),
            Action::Rescue(id) => self.members[id].rescue(),
            Action::Abandon(id) => self.abandon(id),
            Action::Resize(id, share) => self.send_share(id, share),
        }
    }

    pub fn wake_sleepers(&mut self) {
        if std::mem::take(&mut self.has_results) {
            self.sleepers.iter().for_each(Thread::unpark);
            let streams = self.sweeps.iter_mut().filter_map(|it| it.1.waker.take());
            self.wakers.extend(streams);
        }
    }
}
