//! Servers, which are the same program again, and the network that they run in.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

/// The network namespace beyond the slow link, if servers are to run there.
pub fn far_namespace() -> Option<String> {
    std::env::var("PEERS_FAR_NAMESPACE").ok()
}

/// The client's address as servers see it.
pub fn client_address() -> String {
    std::env::var("PEERS_CLIENT_ADDRESS").unwrap_or_else(|_| "127.0.0.1".into())
}

/// The address at which a server listens.
pub fn server_address() -> String {
    std::env::var("PEERS_SERVER_ADDRESS").unwrap_or_else(|_| "127.0.0.1".into())
}

/// The command that runs this program where servers belong.
pub fn server_command() -> Vec<OsString> {
    let mut words = match far_namespace() {
        Some(path) => vec!["nsenter".into(), format!("--net={path}").into()],
        None => Vec::new(),
    };
    words.push(std::env::current_exe().unwrap().into());
    words
}

/// [`server_command`], ready to run.
pub fn server() -> Command {
    let words = server_command();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// The variant to serve, if [`servers`] started this process. It then ends with its parent.
pub fn asked_to_serve() -> Option<String> {
    let mut args = std::env::args().skip(1);
    let variant = args.next().filter(|arg| arg == "serve").and(args.next())?;
    // SAFETY: this request takes one signal number.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    Some(variant)
}

/// Starts `count` servers at once, then connects to each by the line that it prints.
pub fn servers<C>(
    variant: &str,
    count: usize,
    connect: impl Fn(&str) -> C,
) -> (Vec<Child>, Vec<C>) {
    servers_by(server, variant, count, connect)
}

/// As [`servers`], each started by a command that `program` makes.
pub fn servers_by<C>(
    program: impl Fn() -> Command,
    variant: &str,
    count: usize,
    connect: impl Fn(&str) -> C,
) -> (Vec<Child>, Vec<C>) {
    let start = |_| Child::of(program().args(["serve", variant]));
    let mut children: Vec<_> = (0..count).map(start).collect();
    let links = children.iter_mut().map(|c| connect(&c.line())).collect();
    (children, links)
}

/// The processor time that all threads of a process have used.
pub fn cpu_time(pid: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec::default());
    // SAFETY: each call writes one value through its pointer.
    unsafe {
        assert_eq!(libc::clock_getcpuclockid(pid as i32, &mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &mut time), 0);
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The parent of a process that is running.
pub fn parent_of(pid: u32) -> Option<u32> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.next()?.parse().ok()
}

/// A process's resident memory.
pub fn resident_mib(pid: u32) -> f64 {
    mib(&format!("/proc/{pid}/smaps_rollup"), "Rss:")
}

/// The part of that which is neither a file's nor shared with another process.
pub fn anonymous_mib(pid: u32) -> f64 {
    mib(&format!("/proc/{pid}/smaps_rollup"), "Anonymous:")
}

/// Gives the system the memory that this process has freed, which glibc would keep.
pub fn trim() {
    // SAFETY: it only releases pages that hold no allocation.
    unsafe { libc::malloc_trim(0) };
}

/// The most resident memory that a process has had.
pub fn peak_mib(pid: u32) -> f64 {
    mib(&format!("/proc/{pid}/status"), "VmHWM:")
}

fn mib(file: &str, field: &str) -> f64 {
    let text = std::fs::read_to_string(file).unwrap();
    let size = text.lines().find_map(|line| line.strip_prefix(field));
    let kib: f64 = size.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    kib / 1024.0
}

/// A process that is killed when dropped.
pub struct Child(std::process::Child);

impl Child {
    fn of(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::piped()).spawn().unwrap())
    }

    pub(crate) fn again(args: &[&str]) -> Self {
        Self::of(Command::new(std::env::current_exe().unwrap()).args(args))
    }

    /// The first line that it prints.
    pub(crate) fn line(&mut self) -> String {
        let mut line = String::new();
        let mut output = BufReader::new(self.0.stdout.as_mut().unwrap());
        output.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "a child ended without answering");
        line.trim().to_owned()
    }

    pub(crate) fn wait(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
