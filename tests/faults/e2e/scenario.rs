//! Runs a test's client as a child, and checks what it leaves behind.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::{env, fs, thread};

use ninf_runtime::Site;
use support::*;

use crate::common::{Gate, stop_at};
use crate::native;

/// This variable holds the scenario's folder. Every process of the scenario has it.
const MARK: &str = "FAULTS_FOLDER";
/// A gate at which a worker stops before it connects.
pub const EARLY_GATE: &str = "FAULTS_EARLY_GATE";
/// What every worker prints first.
pub const LAST_WORDS: &str = "famous last words";

/// The lines of a site whose workers use the transport that `$FAULTS_TRANSPORT` names.
pub fn transport() -> String {
    let tcp = |more| tcp_site(&[env!("CARGO_BIN_EXE_faults-invoke-server")]) + more;
    match env::var("FAULTS_TRANSPORT").as_deref().unwrap_or("memory") {
        "memory" => "url = 'local'".to_owned(),
        "socket" => "url = 'local'\nshared_memory = false".to_owned(),
        "tcp" => tcp("encrypt = false"),
        "tls" => tcp(""),
        other => panic!("there is no transport {other}"),
    }
}

pub struct Bed(Folder);

impl Bed {
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.0.file(name, content)
    }

    /// The path of the gate at which the test outside the client waits.
    pub fn outside(&self) -> String {
        self.0.at("outside")
    }

    pub fn gate(&self, name: &str) -> Gate {
        Gate::new(self.0.at(name))
    }

    pub fn site(&self) -> Site {
        self.site_with(&transport())
    }

    /// The site `bed` of a new client, from these lines of configuration.
    pub fn site_with(&self, lines: &str) -> Site {
        let site = self.0.site("bed", lines).with_env(MARK, self.0.root());
        site.with_env(native::TRAPS, "1")
    }

    pub fn temporary_files(&self) -> Vec<String> {
        self.0.names("tmp")
    }

    fn processes(&self) -> Vec<Process> {
        let is_ours = |it: &Process| variable_of(it.pid, MARK).as_deref() == self.0.root().to_str();
        all_processes()
            .filter_map(Process::open)
            .filter(is_ours)
            .collect()
    }
}

/// The child, seen from outside.
pub struct Client {
    pub bed: Bed,
    pub process: Process,
    /// The gate named `outside`.
    pub gate: Gate,
    child: Child,
}

impl Client {
    pub fn status(&mut self) -> ExitStatus {
        assert!(self.process.ends(), "the client hangs");
        self.child.wait().unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.bed.0.bytes("log");
            println!("the client printed:\n{}", String::from_utf8_lossy(&log));
            for process in self.bed.processes() {
                println!("process {} was left", process.pid);
                process.try_signal(Signal::KILL);
            }
        }
    }
}

/// Runs `inside` as a client, which must succeed. Call it first in a test.
pub fn scenario(inside: impl FnOnce(&Bed)) {
    watched(inside, |client| assert!(client.status().success()));
}

/// Runs `inside` as a client, and `outside` beside it.
pub fn watched(inside: impl FnOnce(&Bed), outside: impl FnOnce(&mut Client)) {
    if env::var_os(native::TRAPS).is_some() {
        native::set_traps();
        eprintln!("{LAST_WORDS}");
        env::var(EARLY_GATE).iter().for_each(|gate| stop_at(gate));
    }
    if env::var_os(MARK).is_some() {
        set_limit(Resource::Core, 0);
        // A shell's background job starts with it ignored.
        native::set_default(libc::SIGINT);
        drop(client());
        return inside(&Bed(Folder::outer().unwrap()));
    }
    let folder = Folder::new();
    fs::create_dir(folder.path("tmp")).unwrap();
    let log = fs::File::create(folder.path("log")).unwrap();
    let mut command = folder.again(&[]);
    command.envs(["TMPDIR", "XDG_RUNTIME_DIR"].map(|name| (name, folder.path("tmp"))));
    command.env(MARK, folder.root()).process_group(0);
    command.stdout(log.try_clone().unwrap()).stderr(log);
    let bed = Bed(folder);
    let gate = bed.gate("outside");
    let child = Child::spawn(command.stdin(Stdio::null()));
    let mut client = Client {
        process: Process::new(child.id()),
        bed,
        gate,
        child,
    };
    outside(&mut client);
    eventually(|| client.bed.processes().is_empty());
    // A killed invoke server's guardian removes them, and it has no mark to be waited for by.
    eventually(|| client.bed.temporary_files().is_empty());
}
