//! Lets a debugger attach to a local worker before that runs any of the user's code.

use std::time::Duration;

use crate::worker::debugger::{VARIABLE, WAITING};
use crate::{Site, Timeouts};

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
