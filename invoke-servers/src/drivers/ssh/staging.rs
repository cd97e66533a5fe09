//! Brings files into the site's cache, through a shell that has `functions.sh`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files::{self, Source};
use super::shell::{Script, Shell, StepError, unexpected};
use crate::protocol::printable;

/// A file's check is allowed a second for so many bytes, which any disk exceeds.
const SLOWEST_CHECK: u64 = 1 << 20;
/// On a slow link, ssh has this long to send what it still holds after our last byte.
const DRAIN_TIME: Duration = Duration::from_secs(120);
/// The time allowed for the site's commands on each of many files.
const TIME_PER_FILE: Duration = Duration::from_millis(200);
/// A command's further lines are dropped.
const MOST_LINES: usize = 10_000;
const GZIP_CHECK: Duration = Duration::from_millis(2);

pub struct Stager<'a> {
    pub shell: &'a mut Shell,
    pub cache: &'a Path,
    pub timeout: Duration,
    pub progress: &'a dyn Fn(String),
    /// Passes text on as the job's error output.
    pub print: &'a dyn Fn(&[u8]),
}

/// Adds a command that succeeds if the cache holds `source`.
pub fn test_for<'a>(script: &'a mut Script, source: &Source) -> &'a mut Script {
    describe(script.code("ninf_has"), source)
}

fn describe<'a>(script: &'a mut Script, source: &Source) -> &'a mut Script {
    let size = source.size.to_string();
    script.word(&source.hash).word(&source.name).word(size)
}

/// Makes the command so far say whether it has succeeded, for [`Stager::succeed`].
pub fn reported(script: &mut Script) -> &mut Script {
    script.code(" 2>&1 && ninf_say done || ninf_say failed")
}

/// How long the site may take to hash so many bytes.
pub fn check_time(bytes: u64) -> Duration {
    Duration::from_secs(bytes / SLOWEST_CHECK)
}

/// The cache's entry for the folder that shows `sources`.
pub fn folder_of(sources: &[Source]) -> String {
    let listing = Vec::from_iter(sources.iter().map(|it| (&it.hash, &it.shown)));
    files::hash_text(&format!("folder {listing:?}"))
}

impl Stager<'_> {
    /// Runs a test that checks about `size` bytes, and gives its `$ninf_program` if it succeeds.
    pub fn find_program(&mut self, test: &Script, size: u64) -> Result<Option<PathBuf>, StepError> {
        let mut script = Script::default();
        script.append(test);
        script.code(" && ninf_say found \"$ninf_program\" || ninf_say absent");
        self.shell.allow(self.timeout + check_time(size));
        self.shell.run(&script)?;
        match self.shell.answer()? {
            (word, path) if word == "found" => Ok(Some(OsString::from_vec(path).into())),
            (word, _) if word == "absent" => Ok(None),
            (word, _) => Err(unexpected(&word)),
        }
    }

    /// What a function that ends in `ninf_tell` prints.
    pub fn lines(&mut self, script: &Script) -> Result<Vec<OsString>, StepError> {
        self.lines_within(script, self.timeout)
    }

    pub fn lines_within(
        &mut self,
        script: &Script,
        limit: Duration,
    ) -> Result<Vec<OsString>, StepError> {
        self.shell.allow(limit);
        self.shell.run(script)?;
        let mut lines = Vec::new();
        loop {
            match self.shell.answer()? {
                (word, _) if word == "end" => return Ok(lines),
                (word, _) if word != "line" => return Err(unexpected(&word)),
                (_, line) => {
                    lines.extend((lines.len() < MOST_LINES).then(|| OsString::from_vec(line)))
                }
            }
        }
    }

    /// Runs a [`reported`] command, which stores something for the file `about`.
    pub fn succeed(&mut self, script: &Script, about: &Path) -> Result<(), StepError> {
        self.shell.take_noise();
        self.shell.allow(self.timeout + DRAIN_TIME);
        self.shell.run(script)?;
        self.expect("done", about)
    }

    /// Copies those of `sources` that the cache lacks. One round trip finds them all.
    pub fn provide(&mut self, sources: &[&Source]) -> Result<(), StepError> {
        let mut seen = HashSet::new();
        let sources = Vec::from_iter(sources.iter().filter(|it| seen.insert(it.place())));
        let mut script = Script::default();
        for source in &sources {
            test_for(&mut script, source).code(" && ninf_say present || ninf_missing\n");
        }
        let checks = check_time(sources.iter().map(|it| it.size).sum());
        self.shell
            .allow(self.timeout + checks + TIME_PER_FILE * sources.len() as u32);
        self.shell.run(&script)?;
        let mut missing = Vec::new();
        for source in sources {
            match self.shell.answer()? {
                (word, _) if word == "present" => {}
                (word, filter) if word == "missing" => missing.push((source, filter == b"gzip")),
                (word, _) => return Err(unexpected(&word)),
            }
        }
        if !missing.is_empty() {
            self.clean()?;
        }
        missing
            .into_iter()
            .try_for_each(|(source, has_gzip)| self.copy(source, has_gzip))
    }

    /// Removes old files. Only a copy needs the room, so a start without any skips this.
    fn clean(&mut self) -> Result<(), StepError> {
        self.shell.run(Script::default().code("ninf_clean"))
    }

    fn copy(&mut self, source: &Source, has_gzip: bool) -> Result<(), StepError> {
        let unreadable = |error| format!("cannot read {}: {error}", source.path.display());
        let megabytes = source.size as f64 / 1e6;
        let name = source.name.display();
        (self.progress)(format!("copying {name} ({megabytes:.1} MB)"));
        let (mut payload, filter) = match has_gzip.then(|| compressed(source, self.shell)).flatten()
        {
            Some(file) => (file, "gzip -d"),
            None => (source.contents().map_err(unreadable)?, "cat"),
        };
        let mut left = payload.metadata().map_err(unreadable)?.len();
        let mut script = Script::default();
        describe(script.code("ninf_receive"), source);
        self.shell.take_noise();
        self.shell.allow(self.timeout);
        self.shell.run(script.word(left.to_string()).word(filter))?;
        self.expect("send", &source.path)?;
        let mut buffer = vec![0; 64 << 10];
        while left > 0 {
            let piece = &mut buffer[..left.min(64 << 10) as usize];
            payload.read_exact(piece).map_err(unreadable)?;
            self.shell.allow(self.timeout);
            self.shell.send(piece)?;
            left -= piece.len() as u64;
        }
        self.shell
            .allow(self.timeout + DRAIN_TIME + check_time(source.size));
        self.expect("stored", &source.path)
    }

    /// Shows files that are in the cache below another of its entries.
    pub fn link(&mut self, entry: &str, sources: &[Source]) -> Result<(), StepError> {
        let links = sources.iter().map(|it| (it.place(), it.shown.clone()));
        self.link_places(entry, &Vec::from_iter(links))
    }

    /// As `link`, for pairs of a path in the cache and a path below the entry.
    pub fn link_places(
        &mut self,
        entry: &str,
        links: &[(PathBuf, PathBuf)],
    ) -> Result<(), StepError> {
        // A shell may run out of stack on one long list of commands.
        for links in links.chunks(100) {
            let mut script = Script::default();
            script.code("{ ninf_use").word(entry);
            for (place, shown) in links {
                script.code(" &&\nninf_link").word(entry);
                script.word(place).word(shown);
            }
            self.succeed(reported(script.code("; }")), &links[0].1)?;
        }
        Ok(())
    }

    fn expect(&mut self, wanted: &str, about: &Path) -> Result<(), StepError> {
        match self.shell.answer()?.0.as_str() {
            word if word == wanted => Ok(()),
            "failed" => {
                let said = self.shell.take_noise();
                Err(StepError::Other(format!(
                    "cannot store {} in {}: {}. The site said: {}",
                    about.display(),
                    self.cache.display(),
                    super::advice::for_copy(&said),
                    printable(said.as_bytes())
                )))
            }
            word => Err(unexpected(word)),
        }
    }
}

/// Compresses into an unnamed file. `None` if there is no gzip or no room, or nothing is gained,
/// or the job is cancelled, as all are at a shutdown.
fn compressed(source: &Source, shell: &Shell) -> Option<File> {
    let path = std::env::temp_dir().join(format!("ninf-{:016x}.gz", crate::random()));
    let mut options = File::options();
    options.read(true).write(true).create_new(true).mode(0o600);
    let mut file = options.open(&path).ok()?;
    std::fs::remove_file(&path).ok()?;
    let mut gzip = source.compress(&file).ok()?;
    while matches!(gzip.try_wait(), Ok(None)) {
        if shell.check_wanted().is_err() {
            let _ = gzip.kill();
        }
        std::thread::sleep(GZIP_CHECK);
    }
    let complete = gzip.wait().ok()?.success();
    file.rewind().ok()?;
    (complete && file.metadata().ok()?.len() < source.size).then_some(file)
}
