//! Gives workers' `log` and `tracing` events to the client's subscriber, or else to its logger.
//!
//! The thread that reads an event only queues it, since the subscriber may block.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::{Duration, Instant};

use tracing::field::{FieldSet, Value, display};
use tracing::level_filters::LevelFilter;
use tracing::metadata::Kind;
use tracing::subscriber::Interest;
use tracing::{Event, Metadata};

use super::supervisor;
use crate::lock;
use crate::wire::record::{Callsite, FieldValue, LEVELS, Record, level_number};

/// The most bytes of events that wait for a slow subscriber.
const MOST_WAITING: usize = 64 << 20;
/// A callsite is never freed, so events from callsites beyond this many lose their targets and fields.
const MOST_CALLSITES: usize = 10_000;
/// A caller waits this long for another thread to deliver one event. The subscriber may be waiting
/// for a lock that the caller holds, such as that of the standard output.
const PATIENCE: Duration = Duration::from_millis(250);
const LOOK: Duration = Duration::from_micros(50);

static WAITING: Mutex<Waiting> = Mutex::new(Waiting {
    records: VecDeque::new(),
    bytes: 0,
    dropped: 0,
});
/// This is set from when an event is queued until all have been delivered.
static IS_PENDING: AtomicBool = AtomicBool::new(false);
/// The thread that delivers holds this lock, which keeps the events in order.
static CALLSITES: Mutex<Option<Callsites>> = Mutex::new(None);
/// The number of events that have been delivered, and what it was when a caller last gave up.
static DELIVERED: AtomicU64 = AtomicU64::new(0);
static STALLED_AT: AtomicU64 = AtomicU64::new(u64::MAX);

thread_local!(static IS_DELIVERING: Cell<bool> = const { Cell::new(false) });

type Callsites = HashMap<Callsite, &'static Metadata<'static>>;

struct Waiting {
    /// Each encoded event comes with its worker's label.
    records: VecDeque<(Arc<str>, Vec<u8>)>,
    bytes: usize,
    dropped: u64,
}

/// The most verbose level that anything in this process listens to, or 0.
pub(super) fn wanted_level() -> u8 {
    let level = LevelFilter::current().into_level();
    level.map_or(log::max_level() as u8, |it| level_number(&it))
}

/// Queues a worker's events, and has a thread of the library deliver them.
pub(super) fn post(worker: &Arc<str>, records: Vec<Vec<u8>>) {
    let mut waiting = lock(&WAITING);
    for record in records {
        if waiting.bytes < MOST_WAITING {
            waiting.bytes += record.len();
            waiting.records.push_back((worker.clone(), record));
        } else {
            waiting.dropped += 1;
        }
    }
    if !IS_PENDING.swap(true, Ordering::AcqRel) {
        supervisor::run_callback(|| deliver_waiting(lock(&CALLSITES)));
    }
}

/// Returns once the queued events have been delivered, so that a call's come before its result.
#[inline]
pub(crate) fn deliver() {
    if IS_PENDING.load(Ordering::Acquire) && !supervisor::is_library_thread() {
        take_turn().into_iter().for_each(deliver_waiting);
    }
}

/// Waits for the thread that is delivering, for as long as that makes headway.
#[cold]
fn take_turn() -> Option<MutexGuard<'static, Option<Callsites>>> {
    let mut last = (DELIVERED.load(Ordering::Relaxed), Instant::now());
    // The subscriber may itself make a call.
    while !IS_DELIVERING.get() {
        match CALLSITES.try_lock() {
            Ok(turn) => return Some(turn),
            Err(TryLockError::Poisoned(turn)) => return Some(turn.into_inner()),
            Err(TryLockError::WouldBlock) => {}
        }
        match DELIVERED.load(Ordering::Relaxed) {
            count if count != last.0 => last = (count, Instant::now()),
            count if count == STALLED_AT.load(Ordering::Relaxed) => break,
            count if last.1.elapsed() > PATIENCE => STALLED_AT.store(count, Ordering::Relaxed),
            _ => std::thread::sleep(LOOK),
        }
    }
    None
}

fn deliver_waiting(mut callsites: MutexGuard<'_, Option<Callsites>>) {
    IS_DELIVERING.set(true);
    let mut waiting = lock(&WAITING);
    let (records, dropped) = (
        std::mem::take(&mut waiting.records),
        std::mem::take(&mut waiting.dropped),
    );
    waiting.bytes = 0;
    drop(waiting);
    for (worker, bytes) in records {
        let record = postcard::from_bytes::<Record>(&bytes).ok();
        if let Some(record) = record.filter(is_sound) {
            supervisor::run_hook(|| emit(callsites.get_or_insert_default(), &worker, &record));
        }
        DELIVERED.fetch_add(1, Ordering::Relaxed);
    }
    if dropped > 0 {
        let why = format!("{dropped} of the workers' events came too fast, and were dropped");
        match LevelFilter::current() {
            LevelFilter::OFF => supervisor::run_hook(|| log::warn!("{why}")),
            _ => supervisor::run_hook(|| tracing::warn!("{why}")),
        }
    }
    // Later events are left to the library, so that a busy worker cannot keep a caller here.
    let waiting = lock(&WAITING);
    match waiting.records.is_empty() {
        true => IS_PENDING.store(false, Ordering::Release),
        false => supervisor::run_callback(|| deliver_waiting(lock(&CALLSITES))),
    }
    IS_DELIVERING.set(false);
}

fn is_sound(Record { callsite, values }: &Record) -> bool {
    (1..=LEVELS.len()).contains(&callsite.level.into()) && callsite.fields.len() == values.len()
}

fn emit(callsites: &mut Callsites, worker: &str, record: &Record) {
    let Record { callsite, values } = record;
    if LevelFilter::current() == LevelFilter::OFF {
        return emit_to_logger(worker, record);
    }
    if !callsites.contains_key(callsite) && callsites.len() >= MOST_CALLSITES {
        let plain = Callsite {
            target: "ninf_runtime".to_owned(),
            fields: vec!["message".to_owned()],
            level: callsite.level,
            module: None,
            file: None,
            line: None,
        };
        let metadata = *callsites.entry(plain).or_insert_with_key(register);
        return emit_to_subscriber(metadata, worker, &[FieldValue::Formatted(text(record))]);
    }
    let metadata = callsites.entry(callsite.clone());
    emit_to_subscriber(metadata.or_insert_with_key(register), worker, values);
}

fn emit_to_subscriber(metadata: &'static Metadata<'static>, worker: &str, values: &[FieldValue]) {
    fn boxed(value: &FieldValue) -> Box<dyn Value + '_> {
        match value {
            FieldValue::Signed(it) => Box::new(it),
            FieldValue::Unsigned(it) => Box::new(it),
            FieldValue::Float(it) => Box::new(it),
            FieldValue::Bool(it) => Box::new(it),
            FieldValue::Text(it) => Box::new(it.as_str()),
            FieldValue::Formatted(it) => Box::new(display(it)),
        }
    }

    let mut values = Vec::from_iter(values.iter().map(boxed));
    values.push(Box::new(display(worker)));
    let values = Vec::from_iter(values.iter().map(|it| Some(&**it)));
    let values = metadata.fields().value_set_all(&values);
    tracing::dispatcher::get_default(|subscriber| {
        if subscriber.enabled(metadata) {
            subscriber.event(&Event::new(metadata, &values));
        }
    });
}

fn emit_to_logger(worker: &str, record: &Record) {
    let callsite = &record.callsite;
    let level = log::Level::iter().nth(usize::from(callsite.level) - 1);
    if let Some(level) = level.filter(|it| *it <= log::max_level()) {
        log::logger().log(
            &log::Record::builder()
                .level(level)
                .target(&callsite.target)
                .module_path(callsite.module.as_deref())
                .file(callsite.file.as_deref())
                .line(callsite.line)
                .args(format_args!("[{worker}] {}", text(record)))
                .build(),
        );
    }
}

/// The message, and the other fields as `name=value`.
fn text(Record { callsite, values }: &Record) -> String {
    let mut text = String::new();
    for (name, value) in callsite.fields.iter().zip(values) {
        text += if text.is_empty() { "" } else { " " };
        if name != "message" {
            text += &format!("{name}=");
        }
        let _ = match value {
            FieldValue::Signed(it) => write!(text, "{it}"),
            FieldValue::Unsigned(it) => write!(text, "{it}"),
            FieldValue::Float(it) => write!(text, "{it:?}"),
            FieldValue::Bool(it) => write!(text, "{it}"),
            FieldValue::Text(it) => write!(text, "{it:?}"),
            FieldValue::Formatted(it) => write!(text, "{it}"),
        };
    }
    text
}

/// Makes the lasting description that `tracing` needs of a worker's statement.
fn register(callsite: &Callsite) -> &'static Metadata<'static> {
    #[derive(Default)]
    struct Registered(OnceLock<Metadata<'static>>);
    impl tracing::Callsite for Registered {
        fn set_interest(&self, _: Interest) {}

        fn metadata(&self) -> &Metadata<'_> {
            self.0.wait()
        }
    }

    let callsite: &'static Callsite = Box::leak(callsite.clone().into());
    let registered: &'static Registered = Box::leak(Box::default());
    let names = callsite.fields.iter().map(String::as_str).chain(["worker"]);
    let names = Vec::from_iter(names).leak();
    let metadata = registered.0.get_or_init(|| {
        Metadata::new(
            "a worker's event",
            &callsite.target,
            LEVELS[usize::from(callsite.level) - 1],
            callsite.file.as_deref(),
            callsite.line,
            callsite.module.as_deref(),
            FieldSet::new(names, tracing_core::identify_callsite!(registered)),
            Kind::EVENT,
        )
    });
    tracing::callsite::register(registered);
    metadata
}
