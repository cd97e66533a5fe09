//! `ninf doctor`, `ninf exec` and `ninf.toml` as a user meets them, and a foreign invoke server.

mod batch;
mod doctor;
mod exec;
mod foreign;
mod graph;
mod lookup;
mod report;

use std::process::Command;

use support::*;

const NINF: &str = env!("CARGO_BIN_EXE_ninf");

/// A working directory with a `ninf.toml`, and a home folder inside it.
struct Project(Folder);

impl std::ops::Deref for Project {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Project {
    fn new(config: &str) -> Self {
        let folder = Folder::new();
        folder.file("ninf.toml", config);
        Self(folder)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.0.command(NINF);
        command.args(args).env("HOME", self.path("home"));
        command
    }

    /// Runs `ninf` with the words of `line`, and gives its standard output and error.
    #[track_caller]
    fn run(&self, line: &str, status: i32) -> (String, String) {
        exits(self.command(&[]).args(line.split_whitespace()), status)
    }

    /// Asserts that `ninf` exits with this status, and with these words on its standard error.
    #[track_caller]
    fn refuses(&self, line: &str, status: i32, words: &[&str]) {
        says(&self.run(line, status).1, words);
    }
}

/// The entry of a site whose workers dial the client over TCP.
fn tcp_site(name: &str, invoke_server: &[&str]) -> String {
    format!("[sites.{name}]\n{}", support::tcp_site(invoke_server))
}

fn our_tcp_site(name: &str) -> String {
    tcp_site(name, &[NINF, "invoke-server", "local"])
}
