//! ssh's questions, which go to the user's terminal or else end the login before any answer is sent.
//!
//! `BatchMode` would not do: a jump host's ssh does not get it, and it also turns off second factors
//! that ask nothing. Every ssh of a login inherits `SSH_ASKPASS`.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Access, MemfdFlags};
use rustix::process::{Pid, getppid};

use super::shell::Script;

/// What the error output says of a question that nobody could see.
pub const UNANSWERED: &str = "ssh asked, with no terminal to answer on";

/// Our askpass, which also stands in front of the user's own. It is in memory, since the temporary folder may be mounted `noexec`.
pub struct Prompts {
    askpass: File,
    /// The askpass adds a line for each question that it shows.
    asked: File,
}

impl Prompts {
    /// `None` where a file in memory cannot be run.
    pub fn new(terminal: Option<&Path>) -> Option<Self> {
        let file = || rustix::fs::memfd_create("ninf-askpass", MemfdFlags::CLOEXEC).map(File::from);
        let (mut askpass, asked) = (file().ok()?, file().ok()?);
        let mut script = Script::default();
        script.code("#!/bin/sh\nninf_terminal=");
        script.quoted(terminal.unwrap_or(Path::new("")));
        let theirs = std::env::var_os("SSH_ASKPASS").unwrap_or("ssh-askpass".into());
        let theirs = (terminal.is_none() && has_own_askpass(false)).then_some(theirs);
        script
            .code(" ninf_theirs=")
            .quoted(theirs.unwrap_or_default());
        script.code(&format!(" ninf_client={}", Pid::as_raw(getppid())));
        script.code(" ninf_asked=").quoted(path_of(&asked));
        script.code(" ninf_unanswered=").quoted(UNANSWERED);
        script.code("\n").code(include_str!("askpass.sh"));
        askpass.write_all(script.as_bytes()).ok()?;
        rustix::fs::access(path_of(&askpass), Access::EXEC_OK).ok()?;
        Some(Self { askpass, asked })
    }

    pub fn apply(&self, ssh: &mut Command) {
        ssh.env("SSH_ASKPASS", path_of(&self.askpass));
        ssh.env("SSH_ASKPASS_REQUIRE", "force");
        // Before 8.4, OpenSSH uses an askpass only if there is a display.
        if !is_set("DISPLAY") {
            ssh.env("DISPLAY", "none").arg("-x");
        }
    }

    pub fn were_shown(&self) -> bool {
        self.asked.metadata().is_ok_and(|it| it.len() > 0)
    }
}

fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}

/// Whether the user has named an askpass, and a plain ssh would use it.
pub fn has_own_askpass(has_terminal: bool) -> bool {
    let can_show = is_set("SSH_ASKPASS") && (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"));
    match std::env::var("SSH_ASKPASS_REQUIRE").as_deref() {
        Ok("force") => true,
        Ok("never") => false,
        Ok("prefer") => can_show,
        _ => can_show && !has_terminal,
    }
}

/// The terminal of our client, if that is in the foreground there.
pub fn terminal() -> Option<PathBuf> {
    let client = getppid()?.as_raw_pid();
    let status = std::fs::read_to_string(format!("/proc/{client}/stat")).ok()?;
    let fields = Vec::from_iter(status.rsplit(')').next()?.split_whitespace());
    let [_, _, group, _, device, foreground, ..] = fields[..] else {
        return None;
    };
    let device = device.parse().ok().filter(|_| group == foreground)?;
    let path = match (rustix::fs::major(device), rustix::fs::minor(device)) {
        (136, number) => format!("/dev/pts/{number}").into(),
        (major, minor) => {
            let known = std::fs::read_link(format!("/sys/dev/char/{major}:{minor}")).ok()?;
            Path::new("/dev").join(known.file_name()?)
        }
    };
    // After `su`, the terminal is another user's.
    let mut options = File::options();
    let options = options.read(true).write(true).custom_flags(libc::O_NOCTTY);
    options.open(&path).ok().map(|_| path)
}
