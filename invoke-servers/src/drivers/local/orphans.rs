//! Ends what a worker has started outside its process group.
//!
//! The server is a subreaper, so such a process becomes its child when its parent ends. It is known
//! by a variable that it has inherited, and is signalled only while it is an unreaped child.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal, WaitOptions};

/// Names the worker that a process descends from. `guardian.sh` and `worker.sh` read it too.
pub const ENV_FAMILY: &str = "NINF_FAMILY";
/// The family of a process that ends by itself once it has cleaned up, as an invoke server does.
pub const SPARED: &str = "spared";
/// How long one sweep waits for those that it has killed. The next one sees to the rest.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Orphans {
    /// The children that the process had before it served.
    earlier_children: HashSet<Pid>,
    /// How many workers had been started when each orphan was first seen.
    adopted: HashMap<Pid, u64>,
    /// The living workers' families, each with the number of workers that were started before it.
    families: HashMap<Vec<u8>, u64>,
    started: u64,
}

impl Orphans {
    pub fn adopt_from_now_on() -> Self {
        let earlier_children = children().collect();
        // Where this is refused, a worker's process group still ends with it.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        Self {
            earlier_children,
            adopted: HashMap::new(),
            families: HashMap::new(),
            started: 0,
        }
    }

    pub fn worker_started(&mut self, family: &Path) {
        let family = family.as_os_str().as_bytes().to_vec();
        self.families.insert(family, self.started);
        self.started += 1;
    }

    pub fn worker_ended(&mut self, family: &Path) {
        self.families.remove(family.as_os_str().as_bytes());
    }

    /// Reaps the orphans that have ended, and kills those whose workers have.
    pub fn sweep(&mut self) {
        let (deadline, mut killed) = (Instant::now() + PATIENCE, HashSet::new());
        loop {
            let mut has_reaped = false;
            for pid in children().filter(|pid| !self.earlier_children.contains(pid)) {
                let seen = *self.adopted.entry(pid).or_insert(self.started);
                if !matches!(process::waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)) {
                    self.adopted.remove(&pid);
                    killed.remove(&pid);
                    has_reaped = true;
                } else if !self.may_stay(pid, seen) && killed.insert(pid) {
                    let _ = process::kill_process(pid, Signal::KILL);
                }
            }
            // Each death hands us the next generation.
            if (killed.is_empty() && !has_reaped) || Instant::now() >= deadline {
                return;
            }
            if !has_reaped {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// An orphan without the variable stays for as long as any worker that could have started it.
    fn may_stay(&self, pid: Pid, seen: u64) -> bool {
        let variables = fs::read(format!("/proc/{}/environ", pid.as_raw_nonzero()));
        let variables = variables.unwrap_or_default();
        let family = (variables.split(|&byte| byte == 0))
            .find_map(|it| it.strip_prefix(ENV_FAMILY.as_bytes())?.strip_prefix(b"="));
        match family {
            Some(family) => family == SPARED.as_bytes() || self.families.contains_key(family),
            None => self.families.values().any(|&earlier| earlier < seen),
        }
    }
}

/// The main thread's children, among which the kernel puts orphans. Another thread starts workers.
fn children() -> impl Iterator<Item = Pid> {
    let list = fs::read_to_string(format!("/proc/self/task/{}/children", std::process::id()));
    let pids = |list: String| Vec::from_iter(list.split_whitespace().flat_map(str::parse));
    (list.map(pids).unwrap_or_default().into_iter()).filter_map(Pid::from_raw)
}
