//! Drives a worker's connection, on its main thread or on a supervisor during a routine.
//!
//! The main thread holds the lock at all times except while it runs a call. The supervisor looks
//! every [`TICK`], and takes over when one routine has run for a whole tick. That is how heartbeats
//! flow, and a cancel or the client's death is noticed, in native code, at no cost to short calls.
//!
//! Neither touches a file under the lock. The workspace's file queue does that, and rings a bell.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use ninf_model::Type;

use super::Catalog;
use super::join::Joined;
use super::machine::{Next, RunningCall, StateMachine, Surroundings, misused};
use super::rejoin::Rejoin;
use crate::marshal::{Signature, Workspace, caller};
use crate::os::Bell;
use crate::os::files::{FileQueue, Promise, Scratch};
use crate::store::Window;
use crate::transport::{Link, Port};
use crate::wire::Kind;
use crate::{Arg, Error, ErrorKind, Result, Value, lock, os};

const TICK: Duration = Duration::from_millis(5);
/// How long an idle worker keeps big buffers for the next call.
const KEEP_BUFFERS: Duration = Duration::from_secs(2);

pub(super) struct Driver {
    wire: Mutex<Wire>,
    pub cancelled: Arc<AtomicBool>,
    pub scratch: Arc<Scratch>,
    pub workspace: Arc<Workspace>,
    /// The file queue rings these after each step: for the lock's holder, and for the supervisor.
    bells: Arc<[Bell; 2]>,
    pub stored: Window,
    pub batch: super::batch::Progress,
    /// Counts the times that a routine got the thread back.
    turns: AtomicU64,
    /// Wakes the supervisor when it is parked.
    alarm: os::Alarm,
    supervisor_parked: AtomicBool,
    /// When the alarm was last set for a routine, and whether it is still to be called off.
    alarm_set: Mutex<Option<Instant>>,
    is_alarm_for_routine: AtomicBool,
}

pub(super) struct Wire {
    pub machine: StateMachine<Catalog>,
    link: Box<dyn Link>,
    port: Port,
    rejoin: Rejoin,
    /// The answer that is being read for the operation with this number, while a routine runs.
    fetch: Option<(u64, Promise<Result<Vec<u8>>>)>,
    /// Whether the supervisor has driven the connection since the last call began.
    was_relieved: bool,
    /// The number of connections that have been replaced.
    reconnections: u64,
}

/// The connection, held by the main thread or by a thread that makes a callback.
pub(super) struct Held<'a> {
    // The fields drop in this order, so the lock is free before the supervisor is told.
    wire: MutexGuard<'a, Wire>,
    turn: Turn<'a>,
}

struct Turn<'a>(&'a Driver);

impl Driver {
    pub fn new(
        Joined {
            link,
            scratch,
            rejoin,
            ..
        }: Joined,
        catalog: &'static Catalog,
    ) -> Self {
        let cancelled = Arc::new(AtomicBool::new(false));
        let mut workspace = Workspace {
            scratch,
            ..Workspace::default()
        };
        let alarm = os::Alarm::new()
            .unwrap_or_else(|error| give_up(&workspace, &Error::system("make a timer", error)));
        let bell = || Bell::new().unwrap_or_else(|error| give_up(&workspace, &error));
        let bells = Arc::new([bell(), bell()]);
        // Only shared memory needs a nudge, and it is never replaced by another link.
        let (rung, port) = (
            bells.clone(),
            Some(link.port()).filter(|it| !it.is_always_heard()),
        );
        workspace.files = FileQueue::new(move || {
            rung.iter().for_each(Bell::ring);
            port.iter().for_each(Port::nudge);
        });
        let workspace = Arc::new(workspace);
        let host = Surroundings {
            catalog,
            workspace: workspace.clone(),
            cancelled: cancelled.clone(),
            now: Instant::now,
            usage: || {
                Some((
                    os::resident_bytes()?,
                    crate::Machine::of_this_process().load,
                ))
            },
        };
        let machine = StateMachine::new(host, rejoin.terms);
        Self {
            wire: Mutex::new(Wire {
                machine,
                port: link.port(),
                link,
                rejoin,
                fetch: None,
                was_relieved: false,
                reconnections: 0,
            }),
            cancelled,
            scratch: workspace.scratch.clone().into(),
            workspace,
            bells,
            stored: Window::default(),
            batch: Default::default(),
            turns: AtomicU64::new(0),
            alarm,
            alarm_set: Mutex::default(),
            is_alarm_for_routine: AtomicBool::new(false),
            supervisor_parked: AtomicBool::new(false),
        }
    }

    pub fn hold(&self) -> Held<'_> {
        self.holding(lock(&self.wire))
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, Wire>> {
        match self.wire.try_lock() {
            Ok(wire) => Some(wire),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Sends the waiting events now, so that a crash does not lose them. If another thread holds
    /// the connection, they leave with its next message or heartbeat.
    pub fn send_events(&self) {
        if let Some(wire) = self.try_lock() {
            (self.holding(wire)).drive_until(|machine| (!machine.is_backed_up()).then_some(()));
        }
    }

    #[inline]
    fn holding<'a>(&'a self, mut wire: MutexGuard<'a, Wire>) -> Held<'a> {
        wire.queue_events();
        if self.is_alarm_for_routine.load(SeqCst) {
            let _setting = lock(&self.alarm_set);
            if self.is_alarm_for_routine.swap(false, SeqCst) {
                self.alarm.set(Duration::ZERO);
            }
        }
        Held {
            wire,
            turn: Turn(self),
        }
    }

    pub fn start_supervisor(&'static self) {
        let supervise = || {
            os::leave_signals_to_other_threads();
            self.supervise();
        };
        let thread = thread::Builder::new().name("ninf-supervisor".to_owned());
        if let Err(error) = thread.spawn(supervise) {
            let error = Error::system("start a thread (see `ulimit -u`)", error);
            give_up(&self.workspace, &error);
        }
    }

    /// Wakes the parked supervisor for a new routine. For rare calls it only sets an alarm, in case
    /// this one lasts a tick. For frequent calls, ticking is cheaper than an alarm for each.
    #[cold]
    fn summon(&self) {
        let (mut last, now) = (lock(&self.alarm_set), Instant::now());
        if !self.supervisor_parked.load(SeqCst) {
            return;
        }
        let is_rare = last.replace(now).is_none_or(|last| now - last > TICK);
        self.supervisor_parked.fetch_and(is_rare, SeqCst);
        self.is_alarm_for_routine.store(is_rare, SeqCst);
        self.alarm.set(TICK);
    }

    fn supervise(&self) {
        loop {
            let seen = self.turns.load(SeqCst);
            thread::sleep(TICK);
            // This runs under short calls too, as the main thread reads only when it has none.
            let mut waiting_on = self.exchange();
            while self.turns.load(SeqCst) == seen {
                let Some((port, wait)) = waiting_on else {
                    // The main thread is waiting for the client, and says when it stops.
                    self.supervisor_parked.store(true, SeqCst);
                    if self.turns.load(SeqCst) == seen {
                        self.alarm.wait();
                    }
                    self.supervisor_parked.store(false, SeqCst);
                    break;
                };
                wait.on(&port, Some(&self.bells[1]));
                waiting_on = self.exchange();
            }
        }
    }

    /// Moves bytes unless another thread holds the connection, and says what to wait for.
    fn exchange(&self) -> Option<(Port, Wait)> {
        self.try_lock().map(|wire| self.exchange_on(wire))
    }

    fn exchange_on(&self, mut wire: MutexGuard<'_, Wire>) -> (Port, Wait) {
        wire.was_relieved = true;
        wire.receive();
        let now = Instant::now();
        wire.beat(now);
        if let Some((seq, rows)) = self.batch.cut(now, wire.reconnections) {
            wire.machine.tell(Kind::Part, seq, rows);
        }
        wire.send();
        while wire.overtake(&self.stored).is_some() {
            wire.send();
        }
        let mut wait = wire.wait(now);
        if self.batch.is_whole() {
            wait.limit = wait.limit.min(TICK);
        }
        (wire.port.clone(), wait)
    }

    /// Drives an agent's connection for good, and tells it of each exchange.
    pub fn attend(&self, mut tell: impl FnMut()) -> ! {
        loop {
            let (port, wait) = self.exchange_on(lock(&self.wire));
            tell();
            wait.on(&port, Some(&self.bells[1]));
        }
    }

    /// Changes an agent's machine on any thread, and sends what follows from that.
    pub fn change<T>(&self, change: impl FnOnce(&mut StateMachine<Catalog>) -> T) -> T {
        let mut wire = lock(&self.wire);
        let changed = change(&mut wire.machine);
        wire.send();
        // The thread that attends the connection must now wait for room.
        if wire.machine.has_output() || wire.link.wants_turn() {
            self.bells[1].ring();
            wire.port.nudge();
        }
        changed
    }

    /// Runs the client's callback at `position` of the running call.
    pub fn call_back<'a>(
        &self,
        position: usize,
        args: impl FnOnce(Signature<'_>) -> Result<Vec<Arg<'a, 'a>>>,
    ) -> Result<Vec<Value>> {
        let mut held = self.hold();
        let RunningCall {
            seq,
            method,
            scalars,
        } = held.machine.caller()?;
        let params = Signature::of_callback(method, position, &[])
            .ok_or_else(misused)?
            .params;
        let max_size = held.machine.terms.max_size;
        let marshal = |scalars: &[Option<i64>]| {
            let signature =
                Signature::of_callback(method, position, scalars).ok_or_else(misused)?;
            caller::request(signature, position as u64, args(signature)?, max_size)
        };
        let request = if params.iter().any(|param| param.ty == Type::File) {
            let scalars = scalars.to_vec();
            drop(held);
            let request = marshal(&scalars);
            held = self.hold();
            request
        } else {
            marshal(scalars)
        };
        let name = &method.params[position].name;
        let request = request.map_err(|error| error.within(format_args!("callback `{name}`")))?;
        #[allow(unsafe_code)]
        // SAFETY: the machine drops the token as it gives the answer, which this function waits
        // for before it uses `stores` or returns.
        let loan = unsafe { request.loan.extend() };
        let (message, plan, stores) = request.into_parts();
        held.machine.ask((seq, position), message, plan, loan)?;
        let results = held.drive_until(StateMachine::take_answer);
        // Heartbeats must go on while files are stored, and while decoding runs the user's code.
        drop(held);
        let mut results = results?;
        if results.has_files() {
            self.workspace.files.flush();
            results.poll_files().transpose()?;
        }
        results.deliver(stores)
    }

    /// Deletes the worker's temporary files, as it ends.
    pub fn clean_up(&self) {
        clean_up(&self.workspace);
    }
}

/// What a thread that drives the connection sleeps until.
struct Wait {
    /// Input is of no interest while the machine waits for a file.
    read: bool,
    write: bool,
    limit: Duration,
}

impl Wait {
    /// Returns `false` only when the time is up.
    #[inline]
    fn on(self, port: &Port, bell: Option<&Bell>) -> bool {
        match self {
            Self { read: true, .. } => port.wait(self.write, bell, Some(self.limit)),
            Self { write: true, .. } => os::sleep(None, bell, Some(self.limit.min(TICK))),
            Self { limit, .. } => os::sleep(None, bell, Some(limit)),
        }
    }
}

impl Wire {
    fn receive(&mut self) {
        let result = self.link.receive(&mut self.machine);
        self.recover(result);
    }

    #[inline]
    fn queue_events(&mut self) {
        if let Some(records) = super::events::take() {
            records.into_iter().for_each(|it| self.machine.log(it));
        }
    }

    fn send(&mut self) {
        if !self.machine.is_backed_up() {
            self.queue_events();
        }
        let result = self.link.send(&mut self.machine);
        self.recover(result);
        os::set_holding(false);
    }

    fn beat(&mut self, now: Instant) {
        if self.machine.next_beat() <= now {
            self.link.rest();
        }
        let result = self.machine.beat(now);
        self.recover(result);
    }

    #[inline]
    fn wait(&self, now: Instant) -> Wait {
        Wait {
            read: !self.machine.waits_for_file(),
            write: self.machine.has_output() || self.link.wants_turn(),
            limit: self.machine.next_beat().saturating_duration_since(now),
        }
    }

    /// Answers the first request for stored bytes that waits behind a routine, once the file queue
    /// has read them. If the routine ends first, the request is answered in its turn.
    fn overtake(&mut self, stored: &Window) -> Option<()> {
        let (seq, job) = (self.machine.waiting_operations())
            .find_map(|(seq, operation)| Some((seq, stored.job(operation)?)))?;
        self.fetch.take_if(|(other, _)| *other != seq);
        let files = &self.machine.host.workspace.files;
        let (_, answer) = self.fetch.get_or_insert_with(|| (seq, files.spawn(job)));
        let answer = answer.take()?;
        self.fetch = None;
        self.machine.overtake(seq, answer);
        Some(())
    }

    /// After an error, blocks until there is a new connection, or ends the process.
    fn recover<T>(&mut self, result: Result<T>) {
        let Err(cause) = result else { return };
        let link = self
            .rejoin
            .link(cause)
            .unwrap_or_else(|error| give_up(&self.machine.host.workspace, &error));
        self.port = link.port();
        std::mem::replace(&mut self.link, link).hang_up();
        self.machine.reconnect();
        self.reconnections += 1;
    }
}

/// Ends the process, even in mid-call, since a worker has no purpose without its client.
fn give_up(workspace: &Workspace, error: &Error) -> ! {
    if error.kind() != ErrorKind::WorkerLost {
        let _ = rustix::io::write(std::io::stderr(), format!("ninf: {error}\n").as_bytes());
    }
    clean_up(workspace);
    os::exit_at_once(1)
}

fn clean_up(workspace: &Workspace) {
    // The queue closes first, since work left in it could make the folder again.
    workspace.files.close();
    workspace.scratch.remove();
}

impl Held<'_> {
    /// Sends the last reply and waits for what comes next.
    pub fn next(&mut self) -> Next<Catalog> {
        // The next call may have been cancelled while it waited, since the supervisor last read.
        if std::mem::take(&mut self.wire.was_relieved) {
            self.wire.fetch = None;
            self.wire.receive();
            // The supervisor may be asleep until the next heartbeat, and must watch the next call.
            if self.wire.machine.had_long_call() {
                self.turn.0.bells[1].ring();
                self.wire.port.nudge();
            }
        }
        // The supervisor sends what is held back if the next routine is not brief after all.
        if self.wire.machine.may_hold_replies() && !self.wire.link.wants_turn() {
            os::set_holding(true);
            if let Some(next) = self.wire.machine.take_next() {
                return next;
            }
        }
        self.drive_until(StateMachine::next)
    }

    pub fn drive_until<T>(
        &mut self,
        mut ready: impl FnMut(&mut StateMachine<Catalog>) -> Option<T>,
    ) -> T {
        let (wire, mut waiting_since) = (&mut *self.wire, None);
        let (cache, bell) = (&self.turn.0.workspace.cache, &self.turn.0.bells[0]);
        loop {
            wire.send();
            // The supervisor watches only the socket, so nothing may be left in the link.
            if !wire.link.wants_turn()
                && let Some(value) = ready(&mut wire.machine)
            {
                return value;
            }
            let now = Instant::now();
            wire.beat(now);
            let mut wait = wire.wait(now);
            if !cache.is_empty() {
                match KEEP_BUFFERS.checked_sub(now - *waiting_since.get_or_insert(now)) {
                    Some(left) => wait.limit = wait.limit.min(left),
                    None => cache.clear(),
                }
            }
            if wait.on(&wire.port, wire.machine.is_transferring().then_some(bell)) {
                wire.receive();
            }
        }
    }
}

impl std::ops::Deref for Held<'_> {
    type Target = Wire;

    fn deref(&self) -> &Wire {
        &self.wire
    }
}

impl std::ops::DerefMut for Held<'_> {
    fn deref_mut(&mut self) -> &mut Wire {
        &mut self.wire
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.turns.fetch_add(1, SeqCst);
        if self.0.supervisor_parked.load(SeqCst) {
            self.0.summon();
        }
    }
}
