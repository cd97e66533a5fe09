//! What is known of one task and its workers, and what follows from it. No I/O.

use std::time::{Duration, Instant};

use super::scheduler::{End, State, Verdict};
use crate::Ending;

/// A file has this long to show here after the scheduler has said that its writer ended.
const LATE_FILES: Duration = Duration::from_secs(3);
/// The longest wait for the state of a job whose worker failed by itself.
const STATE_WAIT: Duration = Duration::from_millis(1800);
/// The longest wait for the verdict on a worker that the scheduler may have killed. Clients wait 10
/// s.
const VERDICT_WAIT: Duration = Duration::from_secs(7);
/// When the scheduler is asked during those waits. Early queries are few, and others need them.
const LOOKS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
/// The longest wait for the exit status of a worker that we ended ourselves.
const KILL_WAIT: Duration = Duration::from_secs(2);
/// A new job may be missing from a scheduler's list for a moment.
const ABSENCE: Duration = Duration::from_secs(5);
/// A task adds to its `beat` file every 2 s.
const SILENCE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Task {
    /// The state that the scheduler last reported.
    pub state: Option<State>,
    /// When the scheduler was first found to be finished with it.
    gone: Option<Instant>,
    /// The first and the latest of the successive answers that lacked it.
    absent: Option<(Instant, Instant)>,
    /// How long it may seem unable to run before that is believed, and since when it has.
    hold_timeout: Duration,
    stuck: Option<Instant>,
    was_listed: bool,
    pub started: bool,
    /// The length of its `beat` file, and when that last changed.
    beat: Option<(u64, Instant)>,
    /// The status of its body, and when that was seen.
    pub done: Option<(i32, Instant)>,
    pub verdict: Option<Verdict>,
    /// It is in the queue but will do nothing for us.
    pub useless: bool,
    pub cancelled: bool,
}

#[derive(Default)]
pub struct Worker {
    pub exit: Option<Exit>,
    /// When the client asked for its end.
    pub killed: Option<Instant>,
    pub reported: bool,
}

#[derive(Clone, Copy)]
pub struct Exit {
    pub status: i32,
    /// A signal reached its script.
    pub cut: bool,
    pub seen: Instant,
}

/// What to do about a worker that has not been reported.
#[derive(Debug, PartialEq, Eq)]
pub enum NextStep {
    Wait,
    /// Wait for a verdict, which may show in the log.
    Listen,
    /// Wait, and ask the scheduler soon.
    Ask,
    /// It ended well, or as ordered.
    Ended(Ending),
    Failed,
}

/// A shell gives 128 + N for signal N.
pub fn from_shell(status: i32) -> Ending {
    match status {
        129..=192 => Ending::Signalled(status - 128),
        _ => Ending::Exited(status),
    }
}

impl Task {
    pub fn new(hold_timeout: Duration) -> Self {
        Self {
            hold_timeout,
            ..Self::default()
        }
    }

    /// Takes the scheduler's answer; `None` if that lacked the task.
    pub fn hear(&mut self, state: Option<State>, now: Instant) {
        if self.gone.is_some() {
            return;
        }
        let was_made = self.started || self.was_listed;
        self.was_listed |= state.as_ref().is_some_and(|it| *it != State::Unmade);
        let Some(mut state) = state.filter(|it| !(was_made && *it == State::Unmade)) else {
            let first = self.absent.map_or(now, |(first, _)| first);
            self.absent = Some((first, now));
            // A task whose `beat` file still grows is alive, even if the scheduler does not list it.
            if now - first >= ABSENCE && self.beat.is_none_or(|(_, time)| now - time >= SILENCE) {
                (self.state, self.gone) = (None, Some(now));
            }
            return;
        };
        self.absent = None;
        // Its workers cannot join a second time.
        if self.started && self.state == Some(State::Running) && matches!(state, State::Pending(_))
        {
            self.useless = true;
            state = State::Ended(End {
                state: "queued again".to_owned(),
                exit: None,
                verdict: Some(Verdict::Preempted),
            });
        }
        // Schedulers give some final-sounding reasons in passing, and sites hold jobs to check them.
        match &state {
            // An answer may be older than the start, so a reason from before it keeps its time.
            State::Stuck(why) if !self.started || self.stuck.is_some() => {
                if now - *self.stuck.get_or_insert(now) < self.hold_timeout {
                    state = State::Pending(why.clone());
                }
            }
            State::Unmade => {
                self.stuck = None;
                state = State::Pending("its array's earlier tasks go first".to_owned());
            }
            _ => self.stuck = None,
        }
        self.useless |= matches!(state, State::Stuck(_));
        if let State::Ended(end) = &state {
            self.verdict = end.verdict.or(self.verdict);
        }
        if matches!(state, State::Stuck(_) | State::Ended(_)) {
            self.gone = Some(now);
        }
        self.state = Some(state);
    }

    pub fn note_beat(&mut self, length: u64, now: Instant) {
        if self.beat.is_none_or(|(known, _)| known != length) {
            self.beat = Some((length, now));
        }
    }

    /// One that has a node still waits until it has found its files.
    pub fn is_pending(&self) -> bool {
        !self.started && !self.cancelled && self.gone.is_none()
    }

    /// Whether it surely leaves the queue without our help. One that was evicted or held has
    /// ended for us, but may stay there.
    pub fn is_over(&self) -> bool {
        !self.useless && matches!(self.done, Some((0, _)))
    }

    /// Whether it may have ended without a word, since the query that ended at `asked`.
    fn is_suspect(&self, asked: Option<Instant>, now: Instant) -> bool {
        let silent = self.beat.map(|(_, time)| time + SILENCE);
        let missing = self.absent.map(|(first, _)| first + ABSENCE);
        let is_due = |time: Instant| time <= now && asked.is_none_or(|asked| asked < time);
        let held = self.stuck.map(|since| since + self.hold_timeout);
        silent.into_iter().chain(missing).chain(held).any(is_due)
    }

    /// Decides what to do about a worker. `alone` says that no other worker keeps the task running.
    pub fn next_step(
        &self,
        worker: &Worker,
        alone: bool,
        asked: Option<Instant>,
        now: Instant,
    ) -> NextStep {
        let answered = self.gone.is_some() || self.verdict.is_some() || self.absent.is_some();
        let after = |since: Instant, wait: Duration, meanwhile: NextStep| {
            let is_due = |look: &Duration| {
                since + *look <= now && asked.is_none_or(|asked| asked < since + *look)
            };
            if now - since >= wait {
                NextStep::Failed
            } else if meanwhile == NextStep::Ask && !LOOKS.iter().any(is_due) {
                NextStep::Listen
            } else {
                meanwhile
            }
        };
        match (worker.exit, worker.killed) {
            (
                Some(Exit {
                    status: 0,
                    cut: false,
                    ..
                }),
                _,
            ) => NextStep::Ended(Ending::Exited(0)),
            // A worker that failed before it was told to end has still failed.
            (Some(exit), Some(killed)) if killed <= exit.seen => {
                NextStep::Ended(from_shell(exit.status))
            }
            (Some(exit), _) => {
                let signals = [libc::SIGKILL, libc::SIGTERM, libc::SIGXCPU].map(Ending::Signalled);
                let from_outside = exit.cut || signals.contains(&from_shell(exit.status));
                if self.gone.is_some() || self.verdict.is_some() || worker.killed.is_some() {
                    NextStep::Failed
                } else if from_outside && (alone || exit.cut) {
                    after(exit.seen, VERDICT_WAIT, NextStep::Ask)
                } else if alone && !answered {
                    after(exit.seen, STATE_WAIT, NextStep::Ask)
                } else {
                    NextStep::Failed
                }
            }
            (None, Some(_)) if !self.started => {
                NextStep::Ended(Ending::NotStarted("it was cancelled first".to_owned()))
            }
            (None, Some(killed)) if now - killed >= KILL_WAIT || self.done.is_some() => {
                NextStep::Ended(Ending::Signalled(libc::SIGKILL))
            }
            (None, Some(_)) => NextStep::Wait,
            (None, None) => match (self.gone, self.done) {
                (Some(_), _) if self.useless || self.verdict.is_some() => NextStep::Failed,
                (Some(_), Some((1.., _))) => NextStep::Failed,
                (Some(gone), _) => after(gone, LATE_FILES, NextStep::Wait),
                (None, Some((0, seen))) => after(seen, LATE_FILES, NextStep::Ask),
                (None, Some(_)) if self.verdict.is_some() => NextStep::Failed,
                (None, Some((129.., seen))) => after(seen, VERDICT_WAIT, NextStep::Ask),
                (None, Some((_, seen))) => after(seen, STATE_WAIT, NextStep::Ask),
                (None, None) if self.is_suspect(asked, now) => NextStep::Ask,
                (None, None) => NextStep::Wait,
            },
        }
    }

    /// The ending of a worker that failed. `ran` says that its own script began; `job` is like
    /// "job 7 on node1".
    pub fn describe(&self, worker: &Worker, ran: bool, job: &str, kept: &str) -> Ending {
        let (state, reported) = match &self.state {
            Some(State::Ended(end)) => (format!(" (state {})", end.state), end.exit.clone()),
            Some(State::Stuck(why)) if ran => (format!(" (stuck: {why})"), None),
            Some(State::Stuck(why)) => {
                return Ending::NotStarted(format!(
                    "{job} cannot run ({why}), so it was cancelled; check the site's resources \
                     and directives or, if this passes by itself, raise `hold_timeout`; {kept}"
                ));
            }
            None if self.gone.is_some() => (" (the scheduler no longer lists it)".to_owned(), None),
            _ => (String::new(), None),
        };
        let status = worker
            .exit
            .map(|exit| exit.status)
            .or(self.done.map(|(status, _)| status));
        let exit = status.map(from_shell).or(reported);
        let cause = match (self.verdict, &exit) {
            (Some(Verdict::TimeLimit), _) => ": the job reached its time limit; raise `walltime`",
            (Some(Verdict::Memory), _) => ": the job passed its memory limit; raise `memory`",
            (Some(Verdict::Cancelled), _) => ": the job was cancelled from outside",
            (Some(Verdict::Preempted), _) => ": the job was preempted",
            (Some(Verdict::NodeFailure), _) => ": its node failed",
            (None, Some(Ending::Signalled(libc::SIGKILL))) => {
                ": the scheduler gave no cause; a memory or time limit or a cancel is a guess"
            }
            (None, Some(Ending::Signalled(libc::SIGILL))) => {
                ": it may have been built for a newer processor than the node's"
            }
            (None, Some(Ending::Signalled(libc::SIGSEGV | libc::SIGBUS))) => {
                ": a bad memory access; compare the routine's types and array sizes with its \
                 declaration"
            }
            (None, Some(Ending::Exited(126 | 127))) if ran => {
                ": check that the program and its libraries are on the node, and fit it"
            }
            (None, _) if !self.started => {
                ": check that the nodes see `job_directory`, and can write to it"
            }
            _ => "",
        };
        let how = exit.map_or("ended".to_owned(), |exit| exit.to_string());
        if ran {
            Ending::Described(format!("{how} in {job}{state}{cause}; {kept}"))
        } else {
            Ending::NotStarted(format!("{job} {how}{state}{cause}; {kept}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn running(now: Instant) -> Task {
        let mut task = Task {
            started: true,
            ..Task::default()
        };
        task.note_beat(0, now);
        task.hear(Some(State::Running), now);
        task
    }

    #[test]
    fn silence_earns_one_early_query() {
        let start = Instant::now();
        let (task, worker) = (running(start), Worker::default());
        let next_step = |asked, now| {
            task.next_step(
                &worker,
                false,
                Some(start + SECOND * asked),
                start + SECOND * now,
            )
        };
        assert_eq!(
            [next_step(1, 3), next_step(1, 5), next_step(6, 60)],
            [NextStep::Wait, NextStep::Ask, NextStep::Wait]
        );
    }

    #[test]
    fn a_signalled_worker_earns_two_early_queries() {
        let seen = Instant::now();
        let task = running(seen);
        let worker = Worker {
            exit: Some(Exit {
                status: 137,
                cut: false,
                seen,
            }),
            ..Worker::default()
        };
        let (mut asked, mut seconds) = (None, Vec::new());
        for second in 0..7 {
            let now = seen + SECOND * second;
            if task.next_step(&worker, true, asked, now) == NextStep::Ask {
                asked = Some(now);
                seconds.push(second);
            }
        }
        assert_eq!(seconds, [1, 5]);
    }

    #[test]
    fn an_unlisted_task_lives_as_long_as_it_shows_life() {
        let start = Instant::now();
        let (mut task, worker) = (running(start), Worker::default());
        for second in 1..60 {
            let now = start + SECOND * second;
            task.note_beat(second.into(), now);
            task.hear(None, now);
            assert_ne!(
                task.next_step(&worker, false, Some(now), now),
                NextStep::Failed
            );
        }
        let now = start + SECOND * 70;
        task.hear(None, now);
        assert_eq!(
            task.next_step(&worker, false, Some(now), now),
            NextStep::Wait
        );
        assert_eq!(
            task.next_step(&worker, false, Some(now), now + LATE_FILES),
            NextStep::Failed
        );
    }

    #[test]
    fn a_reason_is_final_only_once_it_has_lasted() {
        let (start, worker) = (Instant::now(), Worker::default());
        let (mut task, stuck) = (Task::new(SECOND * 90), State::Stuck("held".into()));
        let mut hear = |state: &State, second| {
            let now = start + SECOND * second;
            let before = task.next_step(&worker, true, Some(now - SECOND), now);
            task.hear(Some(state.clone()), now);
            (before, task.next_step(&worker, true, Some(now), now))
        };
        let waits = (NextStep::Wait, NextStep::Wait);
        assert_eq!(hear(&stuck, 1), waits);
        assert_eq!(hear(&stuck, 90), waits);
        hear(&State::Pending("Priority".into()), 95);
        assert_eq!(hear(&stuck, 100), waits);
        assert_eq!(hear(&stuck, 190), (NextStep::Ask, NextStep::Failed));
    }

    #[test]
    fn a_task_that_is_queued_again_is_given_up() {
        let now = Instant::now();
        let (mut task, worker) = (running(now), Worker::default());
        task.hear(Some(State::Pending("evicted".into())), now);
        assert_eq!(task.next_step(&worker, false, None, now), NextStep::Failed);
        assert!(!task.is_over(), "it has yet to be cancelled");
        assert!(
            task.describe(&worker, true, "job 7", "")
                .to_string()
                .contains("preempted")
        );
    }
}
