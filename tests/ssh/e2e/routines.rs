//! What the workers do.

use std::os::unix::ffi::OsStringExt;
use std::{env, fs};

use ninf_runtime::{InFile, InOutFile, OutFile, ninf_remote};

#[ninf_remote]
pub fn pid() -> u32 {
    std::process::id()
}

#[ninf_remote]
pub fn machine() -> String {
    let name = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    name.trim().to_owned()
}

#[ninf_remote]
pub fn variable(name: &str) -> Option<Vec<u8>> {
    env::var_os(name).map(OsStringExt::into_vec)
}

#[ninf_remote]
pub fn directory() -> Vec<u8> {
    env::current_dir().unwrap().into_os_string().into_vec()
}

#[ninf_remote]
pub fn executable() -> String {
    env::current_exe().unwrap().to_str().unwrap().to_owned()
}

#[ninf_remote]
pub fn staged(name: &str) -> String {
    let folder = std::path::PathBuf::from(env::var_os("NINF_STAGED").unwrap());
    fs::read_to_string(folder.join(name)).unwrap()
}

#[ninf_remote]
pub fn echo(bytes: &[u8]) -> Vec<u8> {
    bytes.to_vec()
}

#[ninf_remote]
pub fn twice(bytes: Vec<u8>, mut step: impl FnMut(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let once = step(bytes);
    step(once)
}

#[ninf_remote]
pub fn copy(from: InFile, to: OutFile, log: InOutFile) {
    fs::copy(&from, &to).unwrap();
    fs::write(&log, fs::read_to_string(&log).unwrap() + " and after").unwrap();
}

#[ninf_remote]
pub fn print(out: &str, err: &str) {
    print!("{out}");
    eprint!("{err}");
}

#[ninf_remote]
pub fn die(last_words: &str) {
    eprintln!("{last_words}");
    std::process::exit(9);
}

/// Starts a child in a session of its own, reports, and never returns.
#[ninf_remote]
pub fn hang(mut running: impl FnMut(u32)) {
    let child = std::process::Command::new("setsid")
        .args(["sleep", "infinity"])
        .spawn();
    running(std::process::id());
    child.unwrap().wait().unwrap();
}

#[ninf_remote]
pub fn until_cancelled(mut running: impl FnMut()) {
    running();
    while !ninf_runtime::is_cancelled() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}
