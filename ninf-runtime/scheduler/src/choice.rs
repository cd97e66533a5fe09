//! The default rule by which a task's worker is chosen.

use crate::WorkerId;

/// A worker that suits a task.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offer {
    /// Which worker it is.
    pub worker: WorkerId,
    /// Whether it can be given the task now.
    pub has_room: bool,
    /// The predicted time until it has done the calls that it has.
    pub backlog: f64,
    /// The task's predicted time there. It is `None` until the host has run such a task.
    pub predicted: Option<f64>,
    /// The predicted time to bring the task's data there.
    pub staging: f64,
}

/// The answer of [`Context::choose`](crate::Context::choose).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    /// The offer at this position gets the task, if it has room.
    Offer(usize),
    /// The task is offered again later. If all the workers are idle, the first gets it.
    Wait,
    /// The task fails.
    Fail,
}

/// The position of the offer with room where the task is predicted to end first.
///
/// A slow worker gets the task only if the others could not end all that is waiting before it would.
pub fn soonest(
    cost: f64,
    others: Option<f64>,
    offers: impl Iterator<Item = Offer> + Clone,
) -> Option<usize> {
    // An untried host comes first, so that it gets measured.
    let end = |it: &Offer| it.backlog + it.staging + it.predicted.unwrap_or(0.0);
    let free = offers.clone().enumerate().filter(|(_, it)| it.has_room);
    let (at, best) = (free.map(|(at, it)| (at, end(&it)))).min_by(|a, b| a.1.total_cmp(&b.1))?;
    let Some(others) = others else {
        return Some(at);
    };
    // The work is counted in tasks like this one, and so is the rate at which all would do it.
    let (mut work, mut rate, mut soonest) = (1.0 + others / cost, 0.0, best);
    for offer in offers {
        if let Some(time) = offer.predicted.filter(|&time| time > 0.0) {
            work += offer.backlog / time;
            rate += 1.0 / time;
            soonest = soonest.min(end(&offer));
        }
    }
    (best <= soonest || best <= work / rate).then_some(at)
}
