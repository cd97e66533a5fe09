//! What a run has printed and written, as the tar archive that a worker sends back.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use ninf_runtime::service::{Ending, LastLine, json_fields};
use tempfile::SpooledTempFile;

use super::inputs::Stamp;
use super::plan::Ended;

/// The names of the two streams' files.
const STREAMS: [&str; 2] = ["stdout", "stderr"];
/// The most of the standard output that the table shows, and of standard error in a message.
const SHOWN: [usize; 2] = [4096, 500];
/// A stream stays in memory up to this size.
const IN_MEMORY: usize = 1 << 20;
/// An archive of more than this comes in pieces, so that no memory grows with a run's files.
const PIECE: usize = 8 << 20;

/// A run's standard output and standard error.
pub struct Streams {
    whole: [SpooledTempFile; 2],
    /// The last bytes of each: one more than is shown, if there were so many.
    ends: [Vec<u8>; 2],
    last: LastLine,
}

impl Streams {
    pub fn new(folder: &Path) -> Self {
        Self {
            whole: [0; 2].map(|_| tempfile::spooled_tempfile_in(IN_MEMORY, folder)),
            ends: Default::default(),
            last: LastLine::default(),
        }
    }

    pub fn push(&mut self, is_stderr: bool, bytes: &[u8]) -> io::Result<()> {
        let at = usize::from(is_stderr);
        if !is_stderr {
            self.last.push(bytes);
        }
        let end = &mut self.ends[at];
        end.extend(bytes);
        end.drain(..end.len().saturating_sub(SHOWN[at] + 1));
        self.whole[at].write_all(bytes)
    }

    /// A cut is marked, and falls between lines, so that no part of a number passes for all of it.
    fn end(&self, at: usize) -> String {
        let text = String::from_utf8_lossy(&self.ends[at]);
        let text = text.trim_end_matches(['\n', '\r']);
        match self.ends[at].len() > SHOWN[at] {
            true => format!("...{}", &text[text.find('\n').unwrap_or(0)..]),
            false => text.to_owned(),
        }
    }

    pub fn ended(&self, ending: &Ending) -> Ended {
        let status = match ending {
            Ending::Exited(status) => Some(*status),
            Ending::Signalled(signal) => Some(128 + signal),
            _ => None,
        };
        let object = self.last.object().and_then(|object| {
            let fields = object.as_deref().map(json_fields).transpose();
            fields.map(|_| object.unwrap_or_default())
        });
        let error = match (status, self.end(1)) {
            (Some(0), _) => object.as_ref().err().map(ToString::to_string),
            (_, said) if said.is_empty() => Some(format!("the program {ending}")),
            (_, said) => Some(format!(
                "the program {ending}; its error output ends: {said}"
            )),
        };
        Ended {
            status,
            stdout: self.end(0),
            // A failed run's numbers must not pass for results.
            object: object.ok().filter(|_| error.is_none()).unwrap_or_default(),
            error,
        }
    }
}

/// The files to send back: those that the patterns name, or else all but the unchanged inputs.
/// It gives a run an `error` if an output is missing or leads elsewhere.
pub fn choose(
    directory: &Path,
    placed: &HashMap<PathBuf, Stamp>,
    patterns: &[(Pattern, bool)],
    error: &mut Option<String>,
) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let (mut made, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = pending.pop() {
        for entry in directory.join(&folder).read_dir()? {
            let entry = entry?;
            let (name, about) = (folder.join(entry.file_name()), entry.metadata()?);
            pending.extend(about.is_dir().then(|| name.clone()));
            let is_input =
                (placed.get(&name)).is_some_and(|it| about.is_dir() || *it == Stamp::of(&about));
            if !is_input && (about.is_file() || about.is_dir() || about.is_symlink()) {
                made.push((name, about));
            }
        }
    }
    made.sort_by(|a, b| a.0.cmp(&b.0));
    let mut options = MatchOptions::new();
    options.require_literal_separator = true;
    let matches = |pattern: &Pattern, name: &Path| {
        let mut names = name.ancestors().filter(|it| !it.as_os_str().is_empty());
        names.any(|it| pattern.matches_with(&it.to_string_lossy(), options))
    };
    let is_wanted = |name: &Path| patterns.iter().any(|it| matches(&it.0, name));
    for (pattern, _) in patterns.iter().filter(|it| it.1) {
        if !made.iter().any(|it| matches(pattern, &it.0)) {
            error.get_or_insert(format!("the program did not write the output `{pattern}`"));
        }
    }
    for (name, about) in made.iter_mut().filter(|it| it.1.is_symlink()) {
        // The directory will be gone, so a link comes back as what it leads to.
        let target = directory.join(&name).canonicalize().ok();
        match target.filter(|it| it.starts_with(directory)) {
            Some(target) if target.is_file() => *about = target.metadata()?,
            None if is_wanted(name) => {
                let name = name.display();
                error.get_or_insert(format!(
                    "the output `{name}` is a link that leaves the run's directory; have the \
                     program copy the file"
                ));
            }
            _ => {}
        }
    }
    made.retain(|it| patterns.is_empty() || error.is_some() || is_wanted(&it.0));
    Ok(made)
}

/// Writes the archive. A file of the program's keeps its name, so a stream's may get a `_` after it.
pub fn pack(
    out: &mut impl Write,
    streams: Streams,
    directory: &Path,
    files: Vec<(PathBuf, Metadata)>,
) -> io::Result<()> {
    let mut archive = tar::Builder::new(out);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    for (name, mut stream) in STREAMS.into_iter().zip(streams.whole) {
        let (mut name, mut header) = (name.to_owned(), tar::Header::new_gnu());
        while files.iter().any(|it| it.0.starts_with(&name)) {
            name.push('_');
        }
        header.set_size(stream.stream_position()?);
        header.set_mode(0o666);
        header.set_mtime(now.as_secs());
        stream.rewind()?;
        archive.append_data(&mut header, name, stream)?;
    }
    for (name, about) in files {
        let (path, mut header) = (directory.join(&name), tar::Header::new_gnu());
        header.set_metadata(&about);
        if about.is_symlink() {
            archive.append_link(&mut header, name, path.read_link()?)?;
        } else if about.is_dir() {
            archive.append_data(&mut header, name, io::empty())?;
        } else {
            archive.append_data(&mut header, name, File::open(path)?.take(about.len()))?;
        }
    }
    archive.finish()
}

/// Hands a long stream over in pieces, each with its offset, and keeps the rest for the reply.
pub struct Pieces<F> {
    send: F,
    offset: u64,
    rest: Vec<u8>,
}

impl<F: FnMut(u64, Vec<u8>) -> io::Result<()>> Pieces<F> {
    pub fn new(send: F) -> Self {
        let (offset, rest) = (0, Vec::new());
        Self { send, offset, rest }
    }

    /// How many bytes have been handed over, and those that follow them.
    pub fn finish(self) -> (u64, Vec<u8>) {
        (self.offset, self.rest)
    }
}

impl<F: FnMut(u64, Vec<u8>) -> io::Result<()>> Write for Pieces<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.rest.len() >= PIECE {
            let (offset, piece) = (self.offset, std::mem::take(&mut self.rest));
            self.offset += piece.len() as u64;
            (self.send)(offset, piece)?;
        }
        self.rest.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
