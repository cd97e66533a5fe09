//! The `ssh` server, with a stand-in for ssh that runs the remote command in a local shell and can
//! inject faults. The package `tests/ssh` has the tests with OpenSSH.

#[path = "../common/mod.rs"]
mod common;
mod login;
mod reconnect;
mod relay;
mod staging;

use std::ffi::OsString;
use std::path::PathBuf;

use common::*;
use ninf_invoke::{Event, InvokeServer, JobRequest, JobState};

/// A server, and a folder that stands for the site. This test program is both ends.
struct Site {
    server: InvokeServer,
    folder: Folder,
    /// Shell lines that the stand-in runs before the remote command.
    before: String,
}

fn start_server() -> InvokeServer {
    // With the user's own askpass, each login is one run of the stand-in, even in a terminal.
    let mut command = again(&[]);
    command.env("SSH_ASKPASS_REQUIRE", "force");
    built_in(command, "ssh", PATIENCE).unwrap()
}

fn with(mut request: JobRequest, name: &str, value: impl Into<OsString>) -> JobRequest {
    request.options.push((name.into(), value.into()));
    request
}

impl Site {
    fn new(before: &str) -> Self {
        let server = start_server();
        let folder = Folder::new();
        std::fs::create_dir(folder.path("tmp")).unwrap();
        Self {
            server,
            folder,
            before: before.into(),
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path(name)
    }

    fn logins(&self) -> Vec<String> {
        self.folder.read("logins").lines().map(Into::into).collect()
    }

    fn aim(&self, request: JobRequest) -> JobRequest {
        let script = format!(
            "cd \"$0\"; export HOME=$0 TMPDIR=$0/tmp; unset XDG_CACHE_HOME; echo \"$*\" >>logins
             for command; do :; done; {}\nexec /bin/sh -c \"$command\"",
            self.before
        );
        let request = with(request, "ssh_command", "/bin/sh");
        ["-c".into(), script.into(), self.folder.root().into()]
            .into_iter()
            .fold(request, |request, word: OsString| {
                with(request, "ninf_ssh_argument", word)
            })
    }

    fn run(&self, request: JobRequest) -> Vec<Event> {
        run_job(&self.server, &self.aim(request))
    }

    /// What worker 0 of a job that must succeed prints.
    #[track_caller]
    fn printed(&self, request: JobRequest) -> String {
        let events = self.run(request);
        final_text(&events, JobState::Done);
        stdout(&events, 0)
    }

    #[track_caller]
    fn failure(&self, request: JobRequest) -> String {
        final_text(&self.run(request), JobState::Failed)
    }
}

/// A job whose executable, this test program, is on the site already and can be the far end.
/// `NINF_TEST_WORKER` tells a test that it runs as one of that job's processes.
fn installed() -> JobRequest {
    let mut request = JobRequest::new(std::env::current_exe().unwrap(), 1);
    request.arguments = again(&[]).get_args().map(Into::into).collect();
    request.environment = vec![("NINF_TEST_WORKER".into(), "1".into())];
    with(request, "ninf_serves", "true")
}

/// The first word of each PENDING status.
fn progress(events: &[Event]) -> Vec<&str> {
    let texts = events.iter().filter_map(|event| match event {
        Event::Status {
            state: JobState::Pending,
            text,
        } => text.split(' ').next(),
        _ => None,
    });
    texts.collect()
}
