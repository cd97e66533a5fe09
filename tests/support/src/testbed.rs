//! The servers of `tests/testbed/run`.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};

use ninf_runtime::Site;

use crate::{Folder, PATIENCE, client, this_test};

/// A test's folder in the testbed. It also ends the whole program if the test hangs.
pub struct Bed {
    folder: Folder,
    _watchdog: Sender<()>,
}

impl Bed {
    /// Makes one. A worker of the test gets no further than this.
    #[expect(clippy::new_without_default, reason = "it changes the file system")]
    pub fn new() -> Self {
        drop(client());
        let testbed = Path::new("/run/testbed");
        assert!(testbed.is_dir(), "run this under tests/testbed/run");
        let ((_watchdog, finished), test) = (channel(), this_test());
        std::thread::spawn(move || {
            if finished.recv_timeout(PATIENCE * 5) == Err(RecvTimeoutError::Timeout) {
                // libtest would keep the text of `eprintln` to itself.
                let _ = std::fs::write("/dev/stderr", format!("{test} hangs\n"));
                std::process::exit(1);
            }
        });
        // There the folder goes with the testbed, even if the test is killed.
        let folder = Folder::within(testbed);
        Self { folder, _watchdog }
    }

    /// Writes a configuration whose site `far` is that ssh host, with further lines.
    pub fn ssh_config(&self, host: &str, lines: &str) -> PathBuf {
        self.file(
            "ninf.toml",
            format!("[sites.far]\nurl = 'ssh://{host}'\n{lines}\n"),
        )
    }

    /// Such a site, of a new client.
    pub fn ssh(&self, host: &str, lines: &str) -> Site {
        let client = client().with_config(self.ssh_config(host, lines));
        client.site("far").unwrap()
    }

    /// The folder of the ssh servers' settings, logs and homes.
    pub fn sshd(&self) -> PathBuf {
        std::env::var_os("TESTBED_SSH_DIR")
            .expect("the testbed has no sshd")
            .into()
    }

    /// How often a host's sshd has logged these words.
    pub fn logged(&self, host: &str, words: &str) -> usize {
        let log = std::fs::read_to_string(self.sshd().join(format!("{host}.log")));
        log.unwrap().matches(words).count()
    }
}

impl std::ops::Deref for Bed {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}
