//! Who moves a worker's bytes: its main thread, or a supervisor while that one computes.
//!
//! The main thread holds the lock at all times except inside a routine. The supervisor looks
//! every [`TICK`], and takes over when one routine has run for a whole tick. That is how heartbeats
//! flow, and a cancel or the client's death is noticed, in native code, at no cost to short calls.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use super::Catalog;
use super::join::Joined;
use super::machine::{Machine, Next, Surroundings};
use super::rejoin::Rejoin;
use crate::marshal::Scratch;
use crate::store::Window;
use crate::transport::{Link, Port};
use crate::{Error, ErrorKind, Result, lock, os};

const TICK: Duration = Duration::from_millis(5);
/// How long an idle worker keeps big buffers for the next call.
const KEEP_BUFFERS: Duration = Duration::from_secs(2);

pub(super) struct Driver {
    wire: Mutex<Wire>,
    pub cancelled: Arc<AtomicBool>,
    pub scratch: Arc<Scratch>,
    pub shelf: Window,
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
    pub machine: Machine,
    link: Box<dyn Link>,
    port: Port,
    rejoin: Rejoin,
    scratch: Arc<Scratch>,
    /// Whether the supervisor has stood in since the last call began.
    was_relieved: bool,
}

/// The connection, held by the main thread or by a thread that makes a callback.
pub(super) struct Held<'a> {
    // Dropped in this order: the lock is free before the supervisor is told.
    wire: MutexGuard<'a, Wire>,
    _turn: Turn<'a>,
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
        let (cancelled, scratch) = (Arc::new(AtomicBool::new(false)), Arc::new(scratch));
        let alarm = os::Alarm::new()
            .unwrap_or_else(|error| give_up(&scratch, &Error::system("make a timer", error)));
        let host = Surroundings {
            catalog,
            scratch: scratch.clone(),
            cancelled: cancelled.clone(),
            now: Instant::now,
            memory: os::resident_bytes,
        };
        let machine = Machine::new(host, rejoin.terms);
        Self {
            wire: Mutex::new(Wire {
                machine,
                port: link.port(),
                link,
                rejoin,
                scratch: scratch.clone(),
                was_relieved: false,
            }),
            cancelled,
            scratch,
            shelf: Window::default(),
            turns: AtomicU64::new(0),
            alarm,
            alarm_set: Mutex::default(),
            is_alarm_for_routine: AtomicBool::new(false),
            supervisor_parked: AtomicBool::new(false),
        }
    }

    pub fn hold(&self) -> Held<'_> {
        let wire = lock(&self.wire);
        if self.is_alarm_for_routine.load(SeqCst) {
            let _setting = lock(&self.alarm_set);
            if self.is_alarm_for_routine.swap(false, SeqCst) {
                self.alarm.set(Duration::ZERO);
            }
        }
        Held {
            wire,
            _turn: Turn(self),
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
            give_up(&self.scratch, &error);
        }
    }

    /// A routine starts while the supervisor is parked. If calls are rare, it stays so unless this
    /// one lasts a tick. If they are frequent, its ticking is cheaper than an alarm for each.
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
            // Also under short calls: the main thread reads only when its queue is empty.
            let mut waiting_on = self.exchange();
            while self.turns.load(SeqCst) == seen {
                let Some((port, write, limit)) = waiting_on else {
                    // The main thread is waiting for the client, and says when it stops.
                    self.supervisor_parked.store(true, SeqCst);
                    if self.turns.load(SeqCst) == seen {
                        self.alarm.wait();
                    }
                    self.supervisor_parked.store(false, SeqCst);
                    break;
                };
                port.wait(write, None, Some(limit));
                waiting_on = self.exchange();
            }
        }
    }

    /// Moves bytes unless another thread holds the connection, and says what to wait for.
    fn exchange(&self) -> Option<(Port, bool, Duration)> {
        let mut wire = match self.wire.try_lock() {
            Ok(wire) => wire,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        wire.was_relieved = true;
        wire.receive();
        let now = Instant::now();
        wire.beat(now);
        wire.send();
        while wire.machine.overtake(|chore| self.shelf.answer(chore)) {
            wire.send();
        }
        Some((wire.port.clone(), wire.wants_write(), wire.until_beat(now)))
    }
}

impl Wire {
    fn receive(&mut self) {
        let result = self.link.receive(&mut self.machine);
        self.recover(result);
    }

    fn send(&mut self) {
        let result = self.link.send(&mut self.machine);
        self.recover(result);
    }

    fn beat(&mut self, now: Instant) {
        if self.machine.next_beat() <= now {
            self.link.rest();
        }
        let result = self.machine.beat(now);
        self.recover(result);
    }

    fn wants_write(&self) -> bool {
        self.machine.has_output() || self.link.wants_turn()
    }

    fn until_beat(&self, now: Instant) -> Duration {
        self.machine.next_beat().saturating_duration_since(now)
    }

    /// After an error, blocks until there is a new connection, or ends the process.
    fn recover<T>(&mut self, result: Result<T>) {
        let Err(cause) = result else { return };
        let link = self
            .rejoin
            .link(cause)
            .unwrap_or_else(|error| give_up(&self.scratch, &error));
        self.port = link.port();
        std::mem::replace(&mut self.link, link).hang_up();
        self.machine.reconnect();
    }
}

/// Without its client a worker has no purpose, even in mid-call.
fn give_up(scratch: &Scratch, error: &Error) -> ! {
    if error.kind() != ErrorKind::WorkerLost {
        let _ = rustix::io::write(std::io::stderr(), format!("ninf: {error}\n").as_bytes());
    }
    scratch.remove();
    os::exit_at_once(1)
}

impl Held<'_> {
    /// Sends the last reply and waits for what comes next.
    pub fn next(&mut self) -> Next {
        // The next call may have been cancelled while it waited, since the supervisor last read.
        if std::mem::take(&mut self.wire.was_relieved) {
            self.wire.receive();
        }
        self.drive_until(Machine::next)
    }

    pub fn drive_until<T>(&mut self, mut ready: impl FnMut(&mut Machine) -> Option<T>) -> T {
        let (wire, mut waiting_since) = (&mut *self.wire, None);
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
            let mut limit = wire.until_beat(now);
            if !wire.machine.pool.is_empty() {
                match KEEP_BUFFERS.checked_sub(now - *waiting_since.get_or_insert(now)) {
                    Some(left) => limit = limit.min(left),
                    None => wire.machine.pool.clear(),
                }
            }
            if wire.port.wait(wire.wants_write(), None, Some(limit)) {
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
