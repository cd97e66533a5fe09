//! The second reading: totals by site and by routine, failures, and the chart's pixels.

use std::collections::BTreeMap;

use super::failures::Failures;
use super::layout::Layout;
use super::read::{Details, Event, Trace};
use super::strip::{Phase, Strip, Times};
use crate::drawing::text::clip;

/// Further routines are counted as one.
const ROUTINES: usize = 200;
/// With no more calls than this, each is outlined and has a tooltip.
const OUTLINED: u64 = 1500;
/// Ninf nests slices two deep.
const DEEPEST: usize = 8;

pub struct Summary {
    pub sites: Vec<Tally>,
    pub routines: BTreeMap<String, Tally>,
    /// One for each of the layout's rows.
    pub strips: Vec<Strip>,
    pub outlines: Vec<Outline>,
    pub failures: Failures,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub times: Times,
    /// Those that had their turn on a worker.
    pub calls: u64,
    pub replies: u64,
    pub unfinished: u64,
    pub failed: u64,
    pub lost_workers: u64,
    /// How long the calls with replies waited for their turn.
    pub waited: f64,
    pub sent: f64,
    pub received: f64,
}

pub struct Outline {
    pub worker: usize,
    pub span: (f64, f64),
    pub routine: String,
    pub details: Details,
}

#[derive(Default)]
struct Track {
    born: Option<f64>,
    ended: Option<f64>,
    open: Vec<Slice>,
    /// Where the open call's routine ran, if the trace says.
    routine: Option<(f64, f64)>,
    /// The open call's callbacks, as the client saw them.
    callbacks: f64,
}

struct Slice {
    /// `Transfer` for a call, and `None` for what a later release adds.
    phase: Option<Phase>,
    name: String,
    since: f64,
}

struct Reader<'a> {
    layout: &'a Layout,
    tracks: Vec<Track>,
    summary: Summary,
}

impl Summary {
    pub fn of(trace: &mut Trace, layout: &Layout) -> Result<Self, String> {
        let mut reader = Reader {
            layout,
            tracks: layout.workers.iter().map(|_| Track::default()).collect(),
            summary: Self {
                sites: vec![Tally::default(); layout.sites.len()],
                routines: BTreeMap::new(),
                strips: layout.rows.iter().map(|_| Strip::new(layout.end)).collect(),
                outlines: Vec::new(),
                failures: Failures::default(),
            },
        };
        trace.read(|event| reader.take(event))?;
        (0..layout.workers.len()).for_each(|worker| reader.finish(worker));
        let mut summary = reader.summary;
        summary.strips.iter_mut().for_each(Strip::settle);
        for tally in summary
            .sites
            .iter_mut()
            .chain(summary.routines.values_mut())
        {
            // Calls that were sent ahead may have run while another's reply was on its way.
            tally.times[Phase::Transfer] = tally.times[Phase::Transfer].max(0.0);
        }
        Ok(summary)
    }

    fn routine(&mut self, name: &str) -> &mut Tally {
        let has_room = self.routines.len() < ROUTINES || self.routines.contains_key(name);
        let name = if has_room { name } else { "(other routines)" };
        self.routines.entry(name.to_owned()).or_default()
    }
}

impl Reader<'_> {
    fn take(&mut self, event: Event) -> Result<(), String> {
        let Some(&worker) = self.layout.by_id.get(&event.tid) else {
            return Ok(());
        };
        let (track, site) = (&mut self.tracks[worker], self.layout.workers[worker].site);
        match (event.ph, &*event.cat) {
            ('B', _) if track.open.len() == DEEPEST => {
                return Err("slices begin and never end, so the trace is damaged".into());
            }
            ('B', category) => {
                track.born.get_or_insert(event.ts);
                track.open.push(Slice {
                    phase: match category {
                        "launch" => Some(Phase::Launch),
                        "queue" => Some(Phase::Queue),
                        "call" => Some(Phase::Transfer),
                        "callback" => Some(Phase::Callbacks),
                        _ => None,
                    },
                    name: clip(&event.name, 200).into_owned(),
                    since: event.ts,
                });
            }
            ('E', _) => self.close(worker, event.ts, Some(event.args)),
            ('X', "phase") if event.name == "compute" => {
                track.routine = Some((event.ts, event.ts + event.dur));
            }
            ('i', "end") => {
                track.ended = Some(event.ts);
                self.summary.sites[site].lost_workers += u64::from(event.name == "lost");
            }
            ('i', "failure") => {
                if let Some(routine) = &event.args.routine {
                    self.summary.routine(&clip(routine, 200)).failed += 1;
                    self.summary.sites[site].failed += 1;
                }
                let row = self.layout.workers[worker].row;
                let column = self.summary.strips[row].column(event.ts);
                self.summary.failures.add(worker, (row, column), event);
            }
            _ => {}
        }
        Ok(())
    }

    /// Closes what the trace left open. All of a worker's life that no slice took is idle.
    fn finish(&mut self, worker: usize) {
        let end = self.tracks[worker].ended.unwrap_or(self.layout.end);
        while !self.tracks[worker].open.is_empty() {
            self.close(worker, end, None);
        }
        let born = self.tracks[worker].born.unwrap_or(end).min(end);
        self.spend(worker, (born, end), end - born, |times, time| {
            times[Phase::Idle] += time
        });
    }

    fn spend(&mut self, worker: usize, span: (f64, f64), time: f64, add: impl Fn(&mut Times, f64)) {
        let place = &self.layout.workers[worker];
        add(&mut self.summary.sites[place.site].times, time);
        self.summary.strips[place.row].spread(span, time, add);
    }

    fn shift(&mut self, worker: usize, span: (f64, f64), time: f64, from: Phase, to: Phase) {
        self.spend(worker, span, time, |times, time| {
            times.shift(from, to, time)
        });
    }

    /// Ends the innermost slice, with no `details` if the trace ended first.
    fn close(&mut self, worker: usize, now: f64, details: Option<Details>) {
        let Some(Slice { phase, name, since }) = self.tracks[worker].open.pop() else {
            return;
        };
        let (span, time) = ((since, now.max(since)), (now - since).max(0.0));
        match phase {
            Some(Phase::Launch) => self.shift(worker, span, time, Phase::Idle, Phase::Launch),
            Some(Phase::Queue) => self.shift(worker, span, time, Phase::Launch, Phase::Queue),
            Some(Phase::Callbacks) => {
                self.tracks[worker].callbacks += time;
                self.shift(worker, span, time, Phase::Compute, Phase::Callbacks);
            }
            Some(_) => self.close_call(worker, span, name, details),
            None => {}
        }
    }

    fn close_call(
        &mut self,
        worker: usize,
        span: (f64, f64),
        routine: String,
        details: Option<Details>,
    ) {
        let (track, time) = (&mut self.tracks[worker], span.1 - span.0);
        let (ran, seen) = (
            track.routine.take().unwrap_or(span),
            std::mem::take(&mut track.callbacks),
        );
        let (is_finished, details) = (details.is_some(), details.unwrap_or_default());
        let site = self.layout.workers[worker].site;
        let mut times = Times::default();
        if let Some(compute) = details.compute {
            let work = compute + details.callbacks;
            times[Phase::Compute] = compute;
            times[Phase::Callbacks] = details.callbacks;
            times[Phase::Transfer] = time - work;
            self.shift(worker, span, time, Phase::Idle, Phase::Transfer);
            self.shift(worker, ran, work, Phase::Transfer, Phase::Compute);
            // The worker also waited while its callbacks were on their way.
            let unseen = details.callbacks - seen;
            self.shift(worker, ran, unseen, Phase::Compute, Phase::Callbacks);
        } else {
            let phase = if is_finished {
                Phase::NoReply
            } else {
                Phase::Unfinished
            };
            (times[phase], times[Phase::Callbacks]) = (time - seen, seen);
            self.shift(worker, span, time, Phase::Idle, phase);
            self.summary.sites[site]
                .times
                .shift(phase, Phase::Compute, seen);
        }
        let count = |tally: &mut Tally| {
            // A withdrawn call is counted when it has its turn again.
            tally.calls += u64::from(details.outcome.as_deref() != Some("Withdrawn"));
            tally.replies += u64::from(details.compute.is_some());
            tally.unfinished += u64::from(!is_finished);
            tally.waited += details.queue;
            tally.sent += details.sent;
            tally.received += details.received;
        };
        count(&mut self.summary.sites[site]);
        let tally = self.summary.routine(&routine);
        count(tally);
        tally.times.add(&times);
        if self.layout.calls <= OUTLINED {
            self.summary.outlines.push(Outline {
                worker,
                span,
                routine,
                details,
            });
        }
    }
}
