//! The timeline that `NINF_TRACE` asks for, in Chrome's trace-event JSON. `docs/formats.md` has the
//! format.

mod event;
mod file;
mod stats;
mod track;

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Instant, SystemTime};

use serde_json::json;

pub(crate) use self::track::Track;
pub use stats::Stats;

use self::event::{Events, Place};
use self::file::TraceFile;
use crate::{lock, os};

const VARIABLE: &str = "NINF_TRACE";
const VERSION: u32 = 1;

static TRACE: OnceLock<Option<Trace>> = OnceLock::new();

struct Trace {
    path: PathBuf,
    /// The file is `None` once a write has failed.
    file: Mutex<Option<TraceFile>>,
    /// The process that opened the file. A fork of it must not write there too.
    owner: u32,
    origin: Instant,
    sites: Mutex<HashMap<String, u64>>,
    /// Sites and workers share one series, since viewers take a `tid` that is a `pid` for that process.
    last_id: AtomicU64,
}

/// Whether the user has asked for a trace.
pub(crate) fn is_wanted() -> bool {
    std::env::var_os(VARIABLE).is_some_and(|it| !it.is_empty())
}

/// A track for each of a site's new workers, or none if no trace is wanted.
///
/// The first launch opens the file, so a program that starts no worker leaves it alone.
pub(crate) fn launching(site: &str, count: usize, is_nested: bool) -> Vec<Track> {
    let open = || {
        let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty() && !is_nested)?;
        Trace::open(path.into())
    };
    let Some(trace) = TRACE.get_or_init(open).as_ref().filter(|it| it.is_ours()) else {
        return Vec::new();
    };
    let pid = trace.site(site);
    let track = |_| {
        let tid = trace.new_id();
        Track::new(trace, Place { pid, tid })
    };
    (0..count).map(track).collect()
}

impl Trace {
    fn open(path: PathBuf) -> Option<Self> {
        let program = std::env::args_os().next().unwrap_or_default();
        let header = json!({
            "version": VERSION,
            "program": program.to_string_lossy(),
            "host": os::host_name(),
            "started": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        });
        let file = TraceFile::create(&path, &header)
            .inspect_err(|why| warn(&path, "no trace is written", why))
            .ok()?;
        Some(Self {
            path,
            file: Mutex::new(Some(file)),
            owner: std::process::id(),
            origin: Instant::now(),
            sites: Mutex::default(),
            last_id: AtomicU64::new(0),
        })
    }

    fn is_ours(&self) -> bool {
        self.owner == std::process::id()
    }

    fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn site(&self, name: &str) -> u64 {
        *lock(&self.sites).entry(name.to_owned()).or_insert_with(|| {
            let pid = self.new_id();
            let mut events = Events::new(Place { pid, tid: pid });
            events.name("process_name", name);
            self.write(&mut events);
            pid
        })
    }

    /// Nanoseconds since the trace began.
    fn now(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }

    /// Moves the events to the file.
    fn write(&self, events: &mut Events) {
        let text = events.text();
        if !text.is_empty() && self.is_ours() {
            let mut file = lock(&self.file);
            if let Some(Err(why)) = file.as_mut().map(|file| file.append(text)) {
                warn(&self.path, "the trace ends here", &why);
                // Its lock must last as long as the program, to keep others from replacing it.
                std::mem::forget(file.take());
            }
        }
        text.clear();
    }
}

fn warn(path: &std::path::Path, outcome: &str, why: &std::io::Error) {
    let (path, advice) = (path.display(), crate::error::limit_advice(why));
    // Unlike `eprintln!`, this cannot panic.
    let _ = writeln!(
        std::io::stderr(),
        "ninf: warning: {VARIABLE}={path}: {outcome}: {why}{advice}"
    );
}
