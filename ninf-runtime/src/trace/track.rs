//! One worker's slices, which must nest, and so are opened and closed here alone.

use std::sync::{Arc, Mutex};

use serde_json::json;

use super::Trace;
use super::event::{Events, Place, clip};
use crate::{Error, ErrorKind, Routine, Stats, lock};

/// Nanoseconds between a track's events, so that no viewer's rounding or sorting changes their order.
const GAP: u64 = 4;
/// A shorter call has its phases only as numbers, which halves the trace of many small calls.
const DETAILED: u64 = 50_000;
/// A message's latency counts as this many bytes when transfer time is split by direction.
const LATENCY: f64 = 16_384.0;

/// A worker's status and its calls share one track.
#[derive(Clone)]
pub(crate) struct Track(Arc<Mutex<State>>);

struct State {
    trace: &'static Trace,
    events: Events,
    last: u64,
    is_launching: bool,
    is_queued: bool,
    call: Option<Running>,
    /// The call whose reply has just been recorded, so that its end is not recorded again.
    replied: Option<usize>,
}

struct Running {
    id: usize,
    since: u64,
    /// From the start of its first callback to the end of its last.
    callbacks: Option<(u64, u64)>,
    is_in_callback: bool,
}

impl Track {
    pub(super) fn new(trace: &'static Trace, place: Place) -> Self {
        let track = Self(Arc::new(Mutex::new(State {
            trace,
            events: Events::new(place),
            last: 0,
            is_launching: true,
            is_queued: false,
            call: None,
            replied: None,
        })));
        track.record(|state| {
            state.events.name("thread_name", "worker (not connected)");
            state.begin("launch", "launch");
        });
        track
    }

    fn record(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *lock(&self.0);
        change(state);
        state.trace.write(&mut state.events);
    }

    /// Records whether the worker's job is in a batch queue.
    pub fn queued(&self, is_queued: bool) {
        self.record(|state| state.set_queued(is_queued && state.is_launching));
    }

    pub fn connected(&self, name: &str) {
        self.record(|state| {
            state.end_launch();
            state.events.name("thread_name", name);
        });
    }

    pub fn reconnected(&self, fault: Option<&Error>) {
        let why = fault.map(|it| format!(" ({it})")).unwrap_or_default();
        let message = format!("the connection broke{why}, and the worker came back");
        self.record(|state| state.fail("Reconnected", None, &message));
    }

    /// The worker is gone, as asked or with a fault.
    pub fn ended(&self, fault: Option<&Error>) {
        self.record(|state| {
            state.end_launch();
            if let Some(fault) = fault {
                state.fail(&format!("{:?}", fault.kind()), None, &fault.to_string());
            }
            let (now, name) = (state.tick(), fault.map_or("stopped", |_| "lost"));
            state.events.instant(now, "end", name, json!({}));
        });
    }

    /// This call is now the oldest in flight, if it was not already.
    pub fn call_began(&self, id: usize, routine: &Routine) {
        self.record(|state| {
            if !state.is_running(id) {
                // A call that was withdrawn in mid-transfer has another turn later, or fails.
                state.end_call(None, Some("Withdrawn"));
                state.call = Some(Running {
                    id,
                    since: state.begin("call", &routine.to_string()),
                    callbacks: None,
                    is_in_callback: false,
                });
            }
        });
    }

    pub fn callback_began(&self, name: &str) {
        self.record(|state| {
            state.end_callback();
            if let Some(mut call) = state.call.take() {
                let now = state.begin("callback", name);
                call.callbacks.get_or_insert((now, now));
                call.is_in_callback = true;
                state.call = Some(call);
            }
        });
    }

    /// Records an instant event about data.
    pub fn note(&self, category: &str, name: &str, args: serde_json::Value) {
        self.record(|state| {
            let now = state.tick();
            state.events.instant(now, category, name, args);
        });
    }

    /// The trace's time at that instant, in microseconds.
    pub fn time_of(&self, instant: std::time::Instant) -> f64 {
        let since = instant.saturating_duration_since(lock(&self.0).trace.origin);
        since.as_nanos() as f64 / 1e3
    }

    pub fn callback_ended(&self) {
        self.record(State::end_callback);
    }

    /// Records a call's end. One with a reply comes with `stats`, and then once more without.
    pub fn call_ended(
        &self,
        id: usize,
        routine: &Routine,
        stats: Option<&Stats>,
        error: Option<&Error>,
    ) {
        self.record(|state| {
            if std::mem::replace(&mut state.replied, stats.map(|_| id)) == Some(id) {
                return;
            }
            let outcome = error.map(|error| format!("{:?}", error.kind()));
            if state.is_running(id) {
                state.end_call(stats, outcome.as_deref());
            }
            let is_wanted =
                |it: &Error| matches!(it.kind(), ErrorKind::Cancelled | ErrorKind::Closed);
            if let Some((error, kind)) = error.filter(|it| !is_wanted(it)).zip(outcome) {
                state.fail(&kind, Some(routine), &error.to_string());
            }
        });
    }
}

impl State {
    /// The time, with room since the last event for the edges of a call's phases.
    fn tick(&mut self) -> u64 {
        self.last = self.trace.now().max(self.last + 4 * GAP);
        self.last
    }

    fn is_running(&self, id: usize) -> bool {
        self.call.as_ref().is_some_and(|call| call.id == id)
    }

    fn begin(&mut self, category: &str, name: &str) -> u64 {
        let now = self.tick();
        self.events.begin(now, category, name);
        now
    }

    fn end(&mut self) {
        let now = self.tick();
        self.events.end(now);
    }

    fn fail(&mut self, kind: &str, routine: Option<&Routine>, message: &str) {
        let mut args = json!({ "message": clip(message) });
        if let Some(routine) = routine {
            args["routine"] = clip(&routine.to_string()).into();
        }
        let now = self.tick();
        self.events.instant(now, "failure", kind, args);
    }

    fn set_queued(&mut self, is_queued: bool) {
        match (std::mem::replace(&mut self.is_queued, is_queued), is_queued) {
            (false, true) => _ = self.begin("queue", "queue"),
            (true, false) => self.end(),
            _ => {}
        }
    }

    fn end_launch(&mut self) {
        self.set_queued(false);
        if std::mem::take(&mut self.is_launching) {
            self.end();
        }
    }

    fn end_callback(&mut self) {
        if let Some(mut call) = self.call.take_if(|call| call.is_in_callback) {
            self.end();
            call.callbacks = call.callbacks.map(|(first, _)| (first, self.last));
            call.is_in_callback = false;
            self.call = Some(call);
        }
    }

    fn end_call(&mut self, stats: Option<&Stats>, outcome: Option<&str>) {
        self.end_callback();
        let Some(call) = self.call.take() else { return };
        let now = self.tick();
        if let Some(stats) = stats.filter(|_| now - call.since >= DETAILED) {
            let (first, last) = (call.since + GAP, now - GAP);
            let (from, to) = place_routine(first, last, stats, call.callbacks);
            self.events.phase("transfer", first, from - GAP);
            self.events.phase("compute", from, to);
            self.events.phase("transfer", to + GAP, last);
        }
        self.events.end_call(now, stats, outcome);
    }
}

/// When the routine ran, between `first` and `last`. The worker says only for how long, so the rest
/// is split by the bytes that went each way, as far as its callbacks allow.
fn place_routine(
    first: u64,
    last: u64,
    stats: &Stats,
    callbacks: Option<(u64, u64)>,
) -> (u64, u64) {
    let length = ((stats.compute + stats.callbacks).as_nanos() as u64).min(last - first);
    let [sent, received] = [stats.bytes_sent, stats.bytes_received].map(|it| it as f64 + LATENCY);
    let spare = last - first - length;
    let from = first + ((spare as f64 * sent / (sent + received)) as u64).min(spare);
    let Some((asked, answered)) = callbacks else {
        return (from, from + length);
    };
    let from = from
        .max((answered + GAP).saturating_sub(length))
        .min(asked - GAP);
    (from, (from + length).max(answered + GAP))
}
