//! Prints the frames of a routine that has crashed. The client finds them in the error output.

use crate::os::{self, Crash};

/// The line before the frames. Each of those starts with two spaces.
pub(crate) const HEADING: &str = "ninf: backtrace of the crash";
/// The glue's function for an entry's body or `Calls` is named this, plus the entry's name.
const BODY: &str = "ninf_body_of_";
/// The most frames that are printed.
const SHOWN: usize = 24;
/// Names are cut to this many characters, since a C++ template's can fill a page.
const LONGEST_NAME: usize = 100;
/// Of several frames in these libraries, only the one that the routine called is of use.
const SYSTEM: [&str; 8] = [
    "libc.so",
    "libm.so",
    "libpthread.so",
    "libgcc_s.so",
    "libstdc++.so",
    "libgfortran.so",
    "libgomp.so",
    "linux-vdso.so",
];

struct Frame {
    address: usize,
    name: String,
    /// The file and the line.
    place: Option<String>,
    library: Option<String>,
}

/// MPI must have been started, since it installs its own handlers only where there are none.
pub(super) fn print_on_crash() {
    os::on_crash(|crash| crate::os::streams::write(true, describe(crash).as_bytes()));
}

fn describe(crash: &Crash) -> String {
    let mut frames = parse(&format!("{:#}", crash.backtrace));
    let first = frames.iter().position(|it| it.address == crash.first);
    frames.drain(..first.unwrap_or(frames.len()));
    let runtime = frames.iter().position(Frame::calls_routines);
    frames.truncate(runtime.unwrap_or(frames.len()));
    frames.retain(|frame| frame.address != 0);
    while frames.pop_if(|frame| frame.is_system()).is_some() {}

    let mut lines: Vec<(String, usize)> = Vec::new();
    for (at, frame) in frames.iter().enumerate() {
        let is_inner = frame.is_system() && frames.get(at + 1).is_some_and(Frame::is_system);
        if is_inner || frame.is_noise() {
            continue;
        }
        match (frame.show(), lines.last_mut()) {
            (line, Some((last, count))) if line == *last => *count += 1,
            (line, _) => lines.push((line, 1)),
        }
    }
    // Not every MPI launcher says which rank it was.
    let ending = ninf_invoke::Ending::Signalled(crash.signal);
    let rank = super::mpi::rank().map(|rank| format!("ninf: rank {rank} {ending}\n"));
    if lines.is_empty() {
        return rank.unwrap_or_default();
    }
    let cause = match crash.is_overflow {
        true => " (the stack overflowed; see `ulimit -s`)",
        false => "",
    };
    let mut text = format!("{}{HEADING}{cause}:\n", rank.unwrap_or_default());
    for (line, count) in lines.iter().take(SHOWN) {
        text += &match count {
            1 => format!("  {line}\n"),
            _ => format!("  {line} ({count} times)\n"),
        };
    }
    if lines.len() > SHOWN || (crash.is_cut && runtime.is_none()) {
        text += "  and more\n";
    }
    text
}

/// Stable Rust gives a backtrace only as text: `N: ADDRESS - NAME`, and then `at FILE:LINE:COLUMN`.
fn parse(text: &str) -> Vec<Frame> {
    let mut frames: Vec<Frame> = Vec::new();
    for line in text.lines().map(str::trim_start) {
        if let (Some(place), Some(frame)) = (line.strip_prefix("at "), frames.last_mut()) {
            let is_number = |text: &str| text.parse::<u32>().is_ok();
            let without_column = (place.rsplit_once(':').map(|(rest, _)| rest))
                .filter(|rest| rest.rsplit_once(':').is_some_and(|it| is_number(it.1)));
            frame.place = Some(without_column.unwrap_or(place).to_owned());
        } else if let Some((start, name)) = line.split_once(" - ") {
            let digits = start.rsplit("0x").next().unwrap_or_default();
            // A function that was inlined shares its caller's address, which may be left out.
            let address = (usize::from_str_radix(digits, 16).ok())
                .or(frames.last().map(|frame| frame.address))
                .unwrap_or_default();
            frames.push(Frame {
                address,
                name: name.to_owned(),
                place: None,
                library: os::library_at(address),
            });
        }
    }
    frames
}

impl Frame {
    fn is_system(&self) -> bool {
        let library = self.library.as_deref().unwrap_or_default();
        SYSTEM.iter().any(|name| library.starts_with(name))
    }

    /// Whether this is where the runtime called the routine. A callback also enters the runtime.
    fn calls_routines(&self) -> bool {
        self.name.contains("ninf_runtime") && !self.name.contains("native::callback")
    }

    /// Whether it is Rust's standard library, or glue that the user did not write.
    fn is_noise(&self) -> bool {
        let place = self.place.as_deref().unwrap_or_default();
        let is_glue = self.name.contains("ninf_") && !self.name.contains(BODY);
        is_glue || place.starts_with("/rustc/")
    }

    fn show(&self) -> String {
        let name = self.readable_name();
        let name = match name.char_indices().nth(LONGEST_NAME) {
            Some((end, _)) => format!("{}...", &name[..end]),
            None => name,
        };
        match (&self.place, &self.library) {
            (Some(place), _) if !self.is_system() => format!("{name} at {place}"),
            (_, Some(library)) => format!("{name} in {library}"),
            _ => name,
        }
    }

    fn readable_name(&self) -> String {
        let demangled = self
            .name
            .starts_with("_Z")
            .then(|| os::demangle(&self.name));
        let name = demangled.flatten().unwrap_or_else(|| self.name.clone());
        // The C library's debug information has its functions under internal names.
        if let Some(public) = name.strip_prefix("__GI_") {
            return public.trim_start_matches("__libc_").to_owned();
        }
        if let Some(entry) = name.strip_prefix(BODY) {
            return entry.split('(').next().unwrap_or(entry).to_owned();
        }
        let in_module = name
            .strip_prefix("__")
            .and_then(|it| it.split_once("_MOD_"));
        match in_module {
            Some((module, procedure)) => format!("{module}::{procedure}"),
            None if name == "<unknown>" => "a function".to_owned(),
            None => name,
        }
    }
}
