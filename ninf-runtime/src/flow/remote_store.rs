//! The client's record of what one worker's store holds, and the operations sent to it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

use ninf_scheduler::WorkerId;
use serde_json::json;

use super::{Counters, Datum, Move, Payload};
use crate::client::Worker;
use crate::client::connection::Connection;
use crate::client::interrupt::{self, thread_waker};
use crate::client::worker_call::{Outcome, WorkerCall};
use crate::data::Buffer;
use crate::marshal::caller::Plan;
use crate::os::files::FileRange;
use crate::store::request::{self, Address, Key, Reach, SMALL, StoreOperation, StoreRequest};
use crate::trace::Track;
use crate::wire::{Outgoing, STORE, Source};
use crate::{Error, ErrorKind, Result, Routine, Site, Timeouts, lock};

/// Frees are batched until they reach this many bytes or keys.
const BATCH_BYTES: u64 = 64 << 10;
const BATCH_KEYS: usize = 1024;
/// A trace shows store operations under this name.
const NAME: &str = "moving data";

pub(crate) struct RemoteStore {
    pub id: u64,
    pub site: String,
    pub host: String,
    pub reach: Reach,
    /// The address is known once the worker has answered its first store operation.
    pub address: OnceLock<Address>,
    /// The counters of the worker's pool also identify that pool. `member` is its id there.
    pub pool: Arc<Counters>,
    pub member: WorkerId,
    pub track: Option<Track>,
    pub max_size: u64,
    limit: u64,
    /// This is `None` once the worker has gone. It does not keep the worker open.
    connection: Mutex<Option<Arc<Connection>>>,
    fault: OnceLock<Error>,
    /// The pool is moving this worker's data away, so its copies are no reason to drop others.
    pub is_leaving: AtomicBool,
    /// Waking this makes the pool check the worker.
    pub waker: Waker,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// Keys only grow, so the oldest copy comes first.
    holdings: BTreeMap<Key, Weak<Datum>>,
    bytes: u64,
    /// The bytes that were left after the last search for copies to evict.
    unevictable: u64,
    freed: Vec<Key>,
    freed_bytes: u64,
}

/// Dropping this guard marks the store's worker as gone.
pub(crate) struct StoreGuard(Arc<RemoteStore>);

impl StoreGuard {
    /// The worker must have connected.
    pub fn new(
        site: &Site,
        worker: &Worker,
        pool: Arc<Counters>,
        member: WorkerId,
        waker: Waker,
    ) -> Self {
        let (settings, machine) = (site.settings(), worker.machine().unwrap_or_default());
        let share = machine.memory / u64::from(machine.cores.max(2));
        let track = worker.connection.lock().machine.trace.clone();
        Self(Arc::new(RemoteStore {
            id: super::serial(),
            site: site.name().to_owned(),
            host: (worker.route().map(|it| it.host().to_owned())).unwrap_or_default(),
            reach: match (settings.peer_transfers, settings.is_local) {
                (false, _) => Reach::None,
                (true, true) => Reach::Host,
                (true, false) => Reach::Network,
            },
            address: OnceLock::new(),
            pool,
            member,
            track,
            max_size: worker.connection.max_size,
            limit: settings.data_memory.unwrap_or(share.max(64 << 20)),
            connection: Mutex::new(Some(worker.connection.clone())),
            fault: OnceLock::new(),
            is_leaving: AtomicBool::new(false),
            waker,
            ledger: Mutex::default(),
        }))
    }
}

impl Deref for StoreGuard {
    type Target = Arc<RemoteStore>;

    fn deref(&self) -> &Arc<RemoteStore> {
        &self.0
    }
}

impl Drop for StoreGuard {
    fn drop(&mut self) {
        self.mark_lost(&Error::new(ErrorKind::Closed, "it was closed"));
    }
}

impl RemoteStore {
    #[inline]
    pub fn fault(&self) -> Option<Error> {
        self.fault.get().cloned()
    }

    pub fn mark_lost(&self, cause: &Error) {
        self.fault.get_or_init(|| cause.clone());
        lock(&self.connection).take();
        *lock(&self.ledger) = Ledger::default();
    }

    pub fn hello(&self) -> StoreOperation {
        let (limit, reach) = (self.limit, self.reach);
        StoreOperation::Hello { limit, reach }
    }

    /// Whether a value of this size should go straight to the worker's disk.
    pub fn is_too_big(&self, bytes: u64) -> bool {
        bytes > self.limit
    }

    /// Sends a store operation. An error means that the worker is gone.
    pub fn start(
        &self,
        operation: StoreOperation,
        payload: Option<&Payload>,
    ) -> Result<WorkerCall<'static>> {
        static ROUTINE: LazyLock<Routine> = LazyLock::new(|| Routine::built_in(NAME, STORE));
        let is_get = matches!(operation, StoreOperation::Get { .. });
        let mut message = Outgoing {
            tag: STORE,
            head: request::encode(&StoreRequest::StoreOperation(operation)),
            ..Outgoing::default()
        };
        let source = payload.map(|payload| match payload {
            Payload::Memory(buffer) => Source::of_buffer(buffer.clone()),
            Payload::File(file) => Source::File(FileRange {
                path: file.path.clone(),
                start: file.offset,
                len: file.form.bytes as usize,
            }),
        });
        message.sources.extend(source.filter(|it| it.len() > 0));
        let connection = lock(&self.connection).clone();
        let connection = connection.ok_or_else(|| self.fault().expect("the fault is set first"))?;
        // The execution timeout is meant for routines, so it is lifted here.
        let timeouts = Some(Timeouts::new().execution(Duration::MAX).into());
        WorkerCall::again(
            &connection,
            &ROUTINE,
            (message, Plan::default(), Default::default()),
            None,
            timeouts,
            None,
        )
        .inspect(|worker_call| {
            if is_get {
                worker_call.hurry()
            }
        })
    }

    /// Takes the answer out of a store operation's outcome.
    pub fn answer(outcome: Result<Outcome>) -> Result<Buffer> {
        match outcome? {
            Outcome::Bytes(bytes, _) => Ok(bytes),
            Outcome::Returned(_) => Err(Error::protocol("a store operation has no answer")),
        }
    }

    /// Sends a store operation, and waits for its answer.
    pub(super) fn ask(
        &self,
        operation: StoreOperation,
        payload: Option<&Payload>,
    ) -> Result<Buffer> {
        let is_write = matches!(operation, StoreOperation::Write { .. });
        let mut worker_call = self.start(operation, payload)?;
        // An interrupted `wait` cancels by force, and a slow disk would then cost the worker.
        while is_write
            && !worker_call.is_nested()
            && worker_call.probe(Some(&thread_waker().1)).is_none()
        {
            interrupt::park()?;
        }
        Self::answer(worker_call.wait(&mut |_, _| Ok(())))
    }

    pub fn record(&self, datum: &Datum, how: Move, bytes: u64, time: Option<Duration>) {
        if bytes <= SMALL {
            return;
        }
        datum.counters.add(how, bytes);
        self.pool.add(how, bytes);
        if let Some(track) = &self.track {
            let time = time.map(|time| time.as_nanos() as f64 / 1e3);
            let args = json!({ "data": datum.id, "bytes": bytes, "time_us": time });
            track.note("move", how.name(), args);
        }
    }

    pub(super) fn hold(&self, key: Key, datum: &Arc<Datum>, bytes: u64) {
        let mut ledger = lock(&self.ledger);
        ledger.holdings.insert(key, Arc::downgrade(datum));
        ledger.bytes += bytes;
    }

    /// `bytes` is 0 for a replica that was never held.
    pub(super) fn release(&self, key: Key, bytes: u64, is_consumed: bool) {
        if self.fault.get().is_some() || (is_consumed && bytes == 0) {
            return;
        }
        let mut ledger = lock(&self.ledger);
        if bytes > 0 && ledger.holdings.remove(&key).is_some() {
            ledger.bytes -= bytes;
            ledger.unevictable = ledger.unevictable.min(ledger.bytes);
        }
        if !is_consumed {
            let was_due = ledger.is_due();
            ledger.freed.push(key);
            ledger.freed_bytes += bytes;
            if ledger.is_due() && !was_due {
                self.waker.wake_by_ref();
            }
        }
    }

    /// The store operation that frees what has been released, if that is due or `is_forced`.
    pub fn take_freed(&self, is_forced: bool) -> Option<StoreOperation> {
        let mut ledger = lock(&self.ledger);
        (ledger.is_due() || (is_forced && !ledger.freed.is_empty())).then(|| {
            let rest = ledger.freed.len().saturating_sub(64 * BATCH_KEYS);
            ledger.freed_bytes = 0;
            StoreOperation::Free(ledger.freed.split_off(rest))
        })
    }

    fn holdings(&self) -> Vec<Weak<Datum>> {
        lock(&self.ledger).holdings.values().cloned().collect()
    }

    /// Evicts copies, oldest first, so that the worker need not spill to fit `extra` bytes more.
    pub fn make_room(self: &Arc<Self>, extra: u64) {
        let (spare, used) = (self.limit / 8, || {
            lock(&self.ledger).bytes.saturating_add(extra)
        });
        let unevictable = lock(&self.ledger).unevictable;
        if used() <= self.limit.max(unevictable.saturating_add(spare)) {
            return;
        }
        let datums = self.holdings().into_iter().filter_map(|it| it.upgrade());
        (datums.take_while(|_| used() > self.limit - spare)).for_each(|datum| datum.evict(self));
        let mut ledger = lock(&self.ledger);
        ledger.unevictable = ledger.bytes;
    }

    /// Returns the data that would be lost with this worker.
    pub fn only_copies(self: &Arc<Self>) -> impl Iterator<Item = Arc<Datum>> {
        let datums = self.holdings().into_iter().filter_map(|it| it.upgrade());
        datums.filter(|datum| datum.is_only_on(self))
    }

    pub fn bytes(&self) -> u64 {
        lock(&self.ledger).bytes
    }
}

impl Ledger {
    fn is_due(&self) -> bool {
        self.freed_bytes >= BATCH_BYTES || self.freed.len() >= BATCH_KEYS
    }
}
