//! Waits for a debugger to attach, before any of the user's code runs.

use std::time::Duration;

use rustix::process::{PTracer, Pid, set_ptracer};

use crate::os;

/// This holds the client's process id. The debugger is that process's child.
pub(crate) const VARIABLE: &str = "NINF_DEBUGGED_BY";
/// A waiting worker prints this, and then its process id, as a line of its error output.
pub(crate) const WAITING: &str = "ninf: waiting for a debugger in process ";
const PAUSE: Duration = Duration::from_millis(10);

/// In a worker of a debugged site, this returns once a debugger has attached and let it go on.
pub(super) fn wait_if_asked() {
    let client = os::take_variable(VARIABLE);
    let Some(client) = client.and_then(|text| Pid::from_raw(text.to_str()?.parse().ok()?)) else {
        return;
    };
    // Under Yama only ancestors may attach unless we name another. Without Yama this fails.
    let _ = set_ptracer(PTracer::ProcessID(client));
    let line = format!("{WAITING}{}\n", std::process::id());
    os::streams::write(true, line.as_bytes());
    let is_alone = |status: String| status.contains("\nTracerPid:\t0\n");
    while std::fs::read_to_string("/proc/self/status").is_ok_and(is_alone) {
        std::thread::sleep(PAUSE);
    }
}
