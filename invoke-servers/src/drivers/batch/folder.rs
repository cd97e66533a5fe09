//! A job's directory on shared storage: our scripts go in, and the tasks' news comes out.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::explain;
use crate::private_dir::remove_tree;
use crate::protocol::number;

/// An error quotes this many bytes from the end of a log.
const TAIL: u64 = 2048;

pub struct Folder {
    path: PathBuf,
    kept: AtomicBool,
}

/// News in the name of a file, which is never seen half-written.
#[derive(Debug, PartialEq, Eq)]
pub enum Mark {
    Started {
        task: usize,
    },
    Done {
        task: usize,
        status: i32,
    },
    /// A worker has ended. `cut` says that a signal reached its script.
    Exit {
        worker: usize,
        status: i32,
        cut: bool,
    },
}

impl Mark {
    fn parse(name: &str) -> Option<Self> {
        let mut parts = name.split('.');
        let (kind, index) = (parts.next()?, number(parts.next()?.as_bytes())?);
        let status = parts.next().and_then(|text| number(text.as_bytes()));
        match kind {
            "started" => Some(Self::Started { task: index }),
            "done" => Some(Self::Done {
                task: index,
                status: status?,
            }),
            "exit" | "cut" => Some(Self::Exit {
                worker: index,
                status: status?,
                cut: kind == "cut",
            }),
            _ => None,
        }
    }
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            kept: AtomicBool::new(false),
        }
    }

    pub fn create(&self) -> Result<(), String> {
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.path);
        made.map_err(|error| self.cannot_write(&error))
    }

    fn cannot_write(&self, error: &io::Error) -> String {
        format!(
            "cannot write in {}: {}; set `job_directory` to a writable directory that the nodes see",
            self.path.display(),
            explain(error)
        )
    }

    /// The file has its mode from the start, and its name only once it is whole.
    pub fn write(&self, name: &str, contents: &[u8], mode: u32) -> Result<(), String> {
        let draft = self.path.join(format!("draft-{name}"));
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&draft);
        let written = file
            .and_then(|mut file| file.write_all(contents))
            .and_then(|()| fs::rename(&draft, self.path.join(name)));
        written.map_err(|error| {
            let _ = fs::remove_file(&draft);
            self.cannot_write(&error)
        })
    }

    /// Leaves an order for the tasks. The scheduler gets it too, so a failure is not fatal.
    pub fn order(&self, name: &str) {
        let _ = File::create(self.path.join(name));
    }

    /// Keeps the program as it is now, even if it is rebuilt while the job waits.
    pub fn stage(&self, program: &Path) -> Result<PathBuf, String> {
        let folder = self.path.join("program");
        let real = fs::canonicalize(program).unwrap_or_else(|_| program.to_owned());
        let known = crate::job::known_as(&real);
        let staged = folder.join(known.file_name().unwrap_or("worker".as_ref()));
        let copy = || {
            let metadata = program.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a file"));
            }
            fs::create_dir(&folder)?;
            if real.is_symlink() || fs::hard_link(&real, &staged).is_err() {
                fs::copy(program, &staged)?;
            }
            Ok(())
        };
        copy().map_err(|error| {
            let (from, to) = (known.display(), folder.display());
            format!(
                "cannot copy the program {from} to {to}: {}",
                explain(&error)
            )
        })?;
        Ok(staged)
    }

    /// Storage that fails now may work later, and meanwhile has no news.
    pub fn marks(&self) -> impl Iterator<Item = Mark> + use<> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        entries.filter_map(|entry| Mark::parse(entry.file_name().to_str()?))
    }

    /// Opens a file, and gives its length too. Opening it anew makes NFS look at the server.
    pub fn open(&self, name: impl AsRef<Path>) -> Option<(File, u64)> {
        let mut options = File::options();
        let file = options
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(self.path.join(name))
            .ok()?;
        let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((file, metadata.len()))
    }

    pub fn tail(&self, name: impl AsRef<Path>) -> String {
        let mut bytes = Vec::new();
        if let Some((mut file, length)) = self.open(name) {
            let _ = file.seek(SeekFrom::Start(length.saturating_sub(TAIL)));
            let _ = file.take(TAIL).read_to_end(&mut bytes);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Marks the job as failed, and says where to look.
    pub fn keep(&self) -> String {
        self.kept.store(true, Ordering::Release);
        format!("its scripts and logs are kept in {}", self.path.display())
    }

    pub fn remove_secrets(&self) {
        for name in ["private", "auth_number"] {
            let _ = fs::remove_file(self.path.join(name));
        }
    }

    /// Removes everything or, after a failure, all but the scripts and logs.
    pub fn close(&self) {
        self.remove_secrets();
        let _ = fs::remove_file(self.path.join(super::unattended::SUBMITTED));
        if self.kept.load(Ordering::Acquire) {
            return remove_tree(&self.path.join("program"));
        }
        // A task that is ending may add a file meanwhile.
        for _ in 0..3 {
            remove_tree(&self.path);
        }
    }
}
