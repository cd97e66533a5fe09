//! Lets a dying worker send the replies that it has held back, so that they show which call was running.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The supervisor's thread sends them at its next tick, unless the damage has reached it too.
const PATIENCE: Duration = Duration::from_millis(500);

static IS_HOLDING: AtomicBool = AtomicBool::new(false);

/// Says whether replies are held back.
#[inline]
pub(crate) fn set_holding(is_holding: bool) {
    static HOOK: Once = Once::new();
    if is_holding {
        HOOK.call_once(|| super::at_exit(await_held));
    }
    IS_HOLDING.store(is_holding, Relaxed);
}

/// This takes no lock and allocates nothing, so a signal's handler may call it.
pub(super) extern "C" fn await_held() {
    let start = Instant::now();
    while IS_HOLDING.load(Relaxed) && !super::is_forked_child() && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}
