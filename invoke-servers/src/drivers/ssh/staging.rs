//! Brings files into the site's cache, through a shell that has `functions.sh`.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use super::files::{self, Source};
use super::shell::{Script, Shell, StepError, unexpected};
use crate::protocol::printable;

/// A file's check is allowed a second for so many bytes, which any disk exceeds.
const SLOWEST_CHECK: u64 = 1 << 20;
/// On a slow link, ssh has this long to send what it still holds after our last byte.
const DRAIN_TIME: Duration = Duration::from_secs(120);
const GZIP_CHECK: Duration = Duration::from_millis(2);

pub struct Stager<'a> {
    pub shell: &'a mut Shell,
    pub cache: &'a Path,
    pub timeout: Duration,
    pub progress: &'a dyn Fn(String),
}

/// Adds a command that succeeds if the cache holds `source`.
pub fn test_for<'a>(script: &'a mut Script, source: &Source) -> &'a mut Script {
    describe(script.code("ninf_has"), source)
}

fn describe<'a>(script: &'a mut Script, source: &Source) -> &'a mut Script {
    let size = source.size.to_string();
    script.word(&source.hash).word(&source.name).word(size)
}

/// The cache's entry for the folder that shows `sources`.
pub fn folder_of(sources: &[Source]) -> String {
    let mut listing = b"folder".to_vec();
    for source in sources {
        listing.extend([source.hash.as_bytes(), source.name.as_bytes(), b"/"].concat());
    }
    // Reading a slice cannot fail.
    files::hash(&listing[..]).unwrap_or_default()
}

impl Stager<'_> {
    /// Copies those of `sources` that the cache lacks. One round trip finds them all.
    pub fn provide(&mut self, sources: &[&Source]) -> Result<(), StepError> {
        let mut script = Script::default();
        for source in sources {
            test_for(&mut script, source).code(" && ninf_say present || ninf_missing\n");
        }
        self.shell.allow(self.timeout);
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
    pub fn clean(&mut self) -> Result<(), StepError> {
        self.shell.run(Script::default().code("ninf_clean"))
    }

    pub fn copy(&mut self, source: &Source, has_gzip: bool) -> Result<(), StepError> {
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
        self.expect("send", source)?;
        let mut buffer = vec![0; 64 << 10];
        while left > 0 {
            let piece = &mut buffer[..left.min(64 << 10) as usize];
            payload.read_exact(piece).map_err(unreadable)?;
            self.shell.allow(self.timeout);
            self.shell.send(piece)?;
            left -= piece.len() as u64;
        }
        let check = Duration::from_secs(source.size / SLOWEST_CHECK);
        self.shell.allow(self.timeout + DRAIN_TIME + check);
        self.expect("stored", source)
    }

    /// Makes the folder of [`folder_of`], whose files must be in the cache.
    pub fn link(&mut self, folder: &str, sources: &[Source]) -> Result<(), StepError> {
        let mut script = Script::default();
        script.code("ninf_use").word(folder);
        for source in sources {
            script.code(" &&\nninf_link").word(folder);
            script.word(&source.hash).word(&source.name);
        }
        self.shell.allow(self.timeout);
        self.shell
            .run(script.code(" && ninf_say linked || ninf_say failed"))?;
        sources
            .first()
            .map_or(Ok(()), |first| self.expect("linked", first))
    }

    fn expect(&mut self, wanted: &str, source: &Source) -> Result<(), StepError> {
        match self.shell.answer()?.0.as_str() {
            word if word == wanted => Ok(()),
            "failed" => {
                let said = self.shell.take_noise();
                Err(StepError::Other(format!(
                    "cannot store {} in {}: {}. The site said: {}",
                    source.path.display(),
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
