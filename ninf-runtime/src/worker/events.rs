//! Sends the worker's `log` and `tracing` events to its client.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing::{Event, Metadata, Subscriber};

use crate::wire::record::{Callsite, FieldValue, LEVELS, Record, level_number};
use crate::{lock, os};

/// A longer text is cut, so that an event always fits in one frame.
const MOST_TEXT: usize = 64 << 10;
const MOST_FIELDS: usize = 32;
/// The most bytes of events that wait while another thread holds the connection.
const MOST_WAITING: usize = 16 << 20;

static WAITING: Mutex<Waiting> = Mutex::new(Waiting::NONE);
static HAS_WAITING: AtomicBool = AtomicBool::new(false);

struct Waiting {
    records: Vec<Vec<u8>>,
    bytes: usize,
    dropped: u64,
}

impl Waiting {
    const NONE: Self = Self {
        records: Vec::new(),
        bytes: 0,
        dropped: 0,
    };
}

/// Forwards the events up to this level, unless the program has a subscriber or a logger of its own.
pub(super) fn forward(level: u8) {
    let level = level.min(LEVELS.len() as u8);
    if level == 0 {
        return;
    }
    let _ = tracing::subscriber::set_global_default(Forwarder(level));
    if log::set_logger(Box::leak(Box::new(Forwarder(level)))).is_ok() {
        let filter = log::LevelFilter::iter().nth(level.into());
        filter.into_iter().for_each(log::set_max_level);
    }
}

/// Takes the encoded events that have not been sent.
#[inline]
pub(super) fn take() -> Option<Vec<Vec<u8>>> {
    HAS_WAITING.load(Ordering::Acquire).then(take_waiting)
}

#[cold]
fn take_waiting() -> Vec<Vec<u8>> {
    let mut waiting = lock(&WAITING);
    HAS_WAITING.store(false, Ordering::Release);
    let mut taken = std::mem::replace(&mut *waiting, Waiting::NONE);
    if taken.dropped > 0 {
        let count = taken.dropped;
        let text = format_args!("{count} events came too fast to be sent, and were dropped");
        let mut warning = log::Record::builder();
        let warning = warning.level(log::Level::Warn).target("ninf_runtime");
        (taken.records).extend(encode(&of_log(&warning.args(text).build())));
    }
    taken.records
}

fn encode(record: &Record) -> Option<Vec<u8>> {
    postcard::to_allocvec(record).ok()
}

fn send(record: &Record) {
    // A forked child shares the connection, and must not write to it.
    let Some(bytes) = encode(record).filter(|_| !os::is_forked_child()) else {
        return;
    };
    let mut waiting = lock(&WAITING);
    if waiting.bytes < MOST_WAITING {
        waiting.bytes += bytes.len();
        waiting.records.push(bytes);
    } else {
        waiting.dropped += 1;
    }
    HAS_WAITING.store(true, Ordering::Release);
    drop(waiting);
    super::DRIVER.get().inspect(|driver| driver.send_events());
}

fn cut(text: impl ToString) -> String {
    let mut text = text.to_string();
    if text.len() > MOST_TEXT {
        text.truncate(text.floor_char_boundary(MOST_TEXT));
        text.push('…');
    }
    text
}

fn of_log(record: &log::Record<'_>) -> Record {
    Record {
        callsite: Callsite {
            level: record.level() as u8,
            target: cut(record.target()),
            module: record.module_path().map(cut),
            file: record.file().map(cut),
            line: record.line(),
            fields: vec!["message".to_owned()],
        },
        values: vec![FieldValue::Formatted(cut(record.args()))],
    }
}

struct Forwarder(u8);

impl log::Log for Forwarder {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() as u8 <= self.0
    }

    fn log(&self, record: &log::Record<'_>) {
        if log::Log::enabled(self, record.metadata()) {
            send(&of_log(record));
        }
    }

    fn flush(&self) {}
}

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && level_number(metadata.level()) <= self.0
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LEVELS[usize::from(self.0) - 1].into())
    }

    fn event(&self, event: &Event<'_>) {
        let metadata = event.metadata();
        let mut record = Record {
            callsite: Callsite {
                level: level_number(metadata.level()),
                target: cut(metadata.target()),
                module: metadata.module_path().map(cut),
                file: metadata.file().map(cut),
                line: metadata.line(),
                fields: Vec::new(),
            },
            values: Vec::new(),
        };
        event.record(&mut record);
        send(&record);
    }

    // No span is enabled, so these are never called.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &tracing::span::Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

impl Record {
    fn add(&mut self, field: &Field, value: FieldValue) {
        if self.values.len() < MOST_FIELDS {
            self.callsite.fields.push(field.name().to_owned());
            self.values.push(value);
        }
    }
}

impl Visit for Record {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, FieldValue::Signed(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, FieldValue::Unsigned(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, FieldValue::Float(value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, FieldValue::Bool(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, FieldValue::Text(cut(value)));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, FieldValue::Formatted(cut(format_args!("{value:?}"))));
    }
}
