//! A trace's events, which Ninf writes one to a line.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::Path;

use serde::Deserialize;

const VERSION: u64 = 1;
/// Far above the longest event that Ninf writes.
const LONGEST_LINE: u64 = 1 << 20;
/// Three centuries, in microseconds.
const LATEST: f64 = 1e16;
const NOT_A_TRACE: &str = "this is not a trace as Ninf writes it; make one by running a program \
                           with NINF_TRACE=FILE, and do not reformat or compress it";

pub struct Trace {
    file: File,
    pub header: Header,
    /// It has no closing bracket, so its end may be missing.
    pub is_cut: bool,
    /// How many lines the first reading took in. A running program may add more.
    lines: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub program: String,
    pub host: String,
    pub started: String,
}

/// Times are in microseconds. Unknown fields and categories are passed over, so they can be added.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event<'a> {
    pub ph: char,
    pub pid: u64,
    pub tid: u64,
    pub ts: f64,
    pub dur: f64,
    #[serde(borrow)]
    pub cat: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    pub args: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub name: String,
    pub outcome: Option<String>,
    pub routine: Option<String>,
    pub message: String,
    pub queue: f64,
    /// `None` for a call with no reply.
    pub compute: Option<f64>,
    pub callbacks: f64,
    pub sent: f64,
    pub received: f64,
    // Those of a task.
    pub id: u64,
    pub made: f64,
    pub compute_us: f64,
    pub round_trip_us: f64,
    pub repeatable: bool,
    pub local: bool,
    /// Each is a value's id and its bytes.
    pub reads: Vec<[u64; 2]>,
    pub writes: Vec<[u64; 2]>,
    // Those of a move.
    pub data: u64,
    pub bytes: u64,
    pub time_us: Option<f64>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, String> {
        if !path.metadata().map_err(unreadable)?.is_file() {
            return Err("this is not a regular file; name the one that NINF_TRACE named".into());
        }
        let file = File::open(path).map_err(unreadable)?;
        let mut line = Vec::new();
        read_line(&mut BufReader::new(&file), &mut line)?;
        let text = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line);
        let first = bare(text).strip_prefix(b"[").ok_or(NOT_A_TRACE)?;
        let first: serde_json::Value = serde_json::from_slice(first).or(Err(NOT_A_TRACE))?;
        let version = first["args"]["version"].as_u64();
        match version.filter(|_| first["name"] == "ninf_trace") {
            Some(VERSION) => Ok(Self {
                file,
                header: Header::deserialize(&first["args"]).unwrap_or_default(),
                is_cut: false,
                lines: None,
            }),
            Some(version) => Err(format!(
                "the trace's format has version {version}, and this `ninf` reads version \
                 {VERSION}; use the release that wrote it"
            )),
            None => Err(NOT_A_TRACE.into()),
        }
    }

    /// Goes through the same events each time.
    pub fn read(
        &mut self,
        mut take: impl FnMut(Event) -> Result<(), String>,
    ) -> Result<(), String> {
        self.file.rewind().map_err(unreadable)?;
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, &self.file), Vec::new());
        read_line(&mut reader, &mut line)?;
        let (mut count, mut is_closed) = (1, false);
        while Some(count) != self.lines && read_line(&mut reader, &mut line)? {
            match bare(&line) {
                b"" => {}
                b"]" => {
                    is_closed = true;
                    break;
                }
                text => match parse(text) {
                    Ok(event) => take(event)?,
                    // Only the last line can lack its end.
                    Err(_) if !line.ends_with(b"\n") && (line.len() as u64) < LONGEST_LINE => break,
                    Err(why) => {
                        return Err(format!(
                            "line {} is damaged: {why}; `head -n {count}` gives a trace of what \
                             came before it",
                            count + 1
                        ));
                    }
                },
            }
            count += 1;
        }
        if self.lines.replace(count).is_none() {
            self.is_cut = !is_closed;
        }
        Ok(())
    }
}

fn parse(text: &[u8]) -> Result<Event<'_>, String> {
    let event: Event = serde_json::from_slice(text).map_err(|error| {
        let why = error.to_string().replace("at line 1 column", "at column");
        crate::drawing::text::clip(&why, 200).into_owned()
    })?;
    let args = &event.args;
    let times = [
        event.ts,
        event.dur,
        args.queue,
        args.compute.unwrap_or(0.0),
        args.callbacks,
        args.made,
        args.compute_us,
        args.round_trip_us,
        args.time_us.unwrap_or(0.0),
    ];
    let sizes = [args.sent, args.received];
    if !times.iter().all(|time| (0.0..LATEST).contains(time)) {
        return Err("a time is out of range".into());
    }
    if !sizes.iter().all(|it| (0.0..=u64::MAX as f64).contains(it)) {
        return Err("a size is out of range".into());
    }
    Ok(event)
}

/// Returns whether there was a line. A longer one than the limit comes in pieces.
fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool, String> {
    line.clear();
    let count = reader.take(LONGEST_LINE).read_until(b'\n', line);
    Ok(count.map_err(unreadable)? > 0)
}

fn bare(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii();
    line.strip_suffix(b",").unwrap_or(line)
}

fn unreadable(error: std::io::Error) -> String {
    format!("cannot read it: {error}")
}
