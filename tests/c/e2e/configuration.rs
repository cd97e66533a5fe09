//! Ninf-G's client configuration and information files.

mod servers;
mod sites;
mod strict;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use support::*;

/// The folder with `bin/client`, the stubs of `probe.idl`, and their records for the host `alpha`.
fn built() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("configuration");
        let project = Project::new();
        let mut script = project.shell(
            r#"rm -rf "$OUT"; mkdir -p "$OUT/bin"; cd "$OUT"; cp "$IN"/* .
            ng_gen probe.idl; make -f probe.mak; ng_cc -o bin/client client.c
            sed 's/:hostName>[^<]\+</:hostName>alpha</' probe.*.nrf >probe.alpha.nrf
            sed 's/Hostname: .*/Hostname: alpha/' probe.*.ngdef >probe.alpha.ngdef"#,
        );
        script.env("IN", repository().join("tests/c/configuration"));
        succeed(script.env("OUT", &folder));
        folder
    })
}

/// A project with this `client.conf`, in which `;` ends a line and `BUILT` is that folder.
fn configured(text: &str) -> Project {
    let project = Project::new();
    write(&project, "client.conf", text);
    std::os::unix::fs::symlink(built().join("bin/client"), project.path("client")).unwrap();
    project
}

fn write(project: &Project, name: &str, text: &str) {
    let text = text.replace("BUILT", built().to_str().unwrap());
    let text = text.replace("HERE", project.root().to_str().unwrap());
    project.write(name, text.replace(';', "\n"));
}

const NRF: &str =
    "<INFORMATION_SOURCE>;type NRF;tag t;source BUILT/probe.alpha.nrf;</INFORMATION_SOURCE>;";

fn server(host: &str, lines: &str) -> String {
    format!("<SERVER>;hostname {host};{lines};</SERVER>;")
}

fn function(host: &str, lines: &str) -> String {
    format!("<FUNCTION_INFO>;hostname {host};funcname probe/ask;{lines};</FUNCTION_INFO>;")
}

/// The lines in which the client gives a server's answer.
#[track_caller]
fn answers(project: &Project, script: &str) -> Vec<String> {
    let printed = project.run(script);
    let lines = printed.lines().filter(|line| line.contains(": "));
    lines.map(str::to_owned).collect()
}
