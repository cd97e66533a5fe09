//! Becomes the site's Python, for a worker that runs a client's Python functions.
//!
//! This command is what a site is sent and starts, since it runs anywhere and can be the far end.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ninf_runtime::service::brought_path;

/// The Python package gives this argument, then its bundle's folder, and then the Pythons to try.
const FLAG: &str = "--serve-python";

pub fn start_if_asked() {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let [flag, bundle, pythons @ ..] = &arguments[..] else {
        return;
    };
    if flag != FLAG {
        return;
    }
    let boot = brought_path(bundle.as_ref()).join("boot.py");
    let fail = |python: &OsString| {
        let mut command = Command::new(in_home(python.as_ref()));
        command.arg(&boot).arg(crate::remote::own_program());
        format!("{}: {}", python.display(), command.exec())
    };
    eprintln!(
        "ninf: the site's Python cannot be started ({}); name it in the site's key `python`, or \
         load it in `setup`",
        Vec::from_iter(pythons.iter().map(fail)).join("; ")
    );
    std::process::exit(1)
}

fn in_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}
