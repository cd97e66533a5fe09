//! Lets a debugger attach to a local worker before that runs any of the user's code.

use std::time::Duration;

use rustix::process::{PTracer, Pid, set_ptracer};

use crate::{Site, Timeouts, os};

/// Holds the client's process id. The debugger is that process's child.
const VARIABLE: &str = "NINF_DEBUGGED_BY";
/// A waiting worker prints this, and then its process id, as a line of its error output.
const WAITING: &str = "ninf: waiting for a debugger in process ";
const PAUSE: Duration = Duration::from_millis(10);

/// The same site, whose workers wait for a debugger and may be stopped for any time.
/// It is `None` unless Ninf starts the site's workers on this machine.
pub fn debugged(site: &Site) -> Option<Site> {
    let never = Duration::MAX;
    let limits = Timeouts::new().start(never).execution(never).stop(never);
    let debugged = (site.with_env(VARIABLE, std::process::id().to_string()))
        .with_timeouts(limits.heartbeat(never).transfer(never));
    (site.settings().is_local && site.settings().invoke_server.is_none()).then_some(debugged)
}

/// The process id of the worker that printed `output`, if that says that it waits.
pub fn waiting_process(output: &[u8]) -> Option<u32> {
    let text = String::from_utf8_lossy(output);
    let (_, rest) = text.split_once(WAITING)?;
    rest.split_once('\n')?.0.parse().ok()
}

/// In a worker of a [`debugged`] site, returns once a debugger has attached and let it go on.
pub(crate) fn wait_if_asked() {
    let client = os::take_variable(VARIABLE);
    let Some(client) = client.and_then(|text| Pid::from_raw(text.to_str()?.parse().ok()?)) else {
        return;
    };
    // Under Yama only ancestors may attach unless we name another. Without Yama this fails.
    let _ = set_ptracer(PTracer::ProcessID(client));
    let line = format!("{WAITING}{}\n", std::process::id());
    crate::os::streams::write(true, line.as_bytes());
    let is_alone = |status: String| status.contains("\nTracerPid:\t0\n");
    while std::fs::read_to_string("/proc/self/status").is_ok_and(is_alone) {
        std::thread::sleep(PAUSE);
    }
}
