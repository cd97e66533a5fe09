//! Getting back to the client after the connection has been lost.

use std::time::{Duration, Instant};

use super::dial::{Candidate, Dialler, Patience};
use crate::transport::{Compressed, Link};
use crate::wire::{Terms, Welcome};
use crate::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Fresh attempts find a healed network sooner than the kernel's ever slower retries.
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const GREETING_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Rejoin {
    /// The dialler's `Hello` names the worker that is coming back.
    pub dialler: Dialler,
    /// The way that worked last.
    pub way: Candidate,
    pub terms: Terms,
}

impl Rejoin {
    /// A new link in place of the one that failed with `cause`.
    pub fn link(&mut self, cause: Error) -> Result<Box<dyn Link>> {
        let Some(grace) = self
            .terms
            .reconnect
            .filter(|_| cause.kind() != ErrorKind::Protocol)
        else {
            return Err(cause);
        };
        let patience = Patience {
            connect: CONNECT_LIMIT,
            greeting: GREETING_LIMIT,
            until: Instant::now().checked_add(grace),
        };
        // Without a pause, a link that fails as soon as it is made would be dialled nonstop.
        let mut pause = FIRST_PAUSE;
        std::thread::sleep(pause / 10);
        loop {
            let failure = match self.dialler.try_once(patience) {
                Ok((link, Welcome::Accepted { .. }, way)) => {
                    self.way = way;
                    return Ok(under(self.terms, link));
                }
                Ok((_, Welcome::NotNeeded, _)) => {
                    return Err(cause.with_kind(ErrorKind::WorkerLost));
                }
                Err(failure) => failure,
            };
            // Nothing listens where the client was, and there is no relay left to wait for.
            let is_gone = |way: &Candidate| failure.refused.contains(way);
            let mut relays = self
                .dialler
                .tiers
                .iter()
                .flatten()
                .filter(|way| way.relayed)
                .peekable();
            if is_gone(&self.way)
                && (self.way.relayed || relays.peek().is_none() || relays.any(is_gone))
            {
                return Err(cause.with_kind(ErrorKind::WorkerLost));
            }
            if patience
                .until
                .is_some_and(|until| Instant::now() + pause >= until)
            {
                return Err(failure.error.within(format_args!(
                    "{cause}, and it could not be reached again in {grace:?}"
                )));
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

/// Wraps the link in compression if the client's terms ask for it.
pub(super) fn under(terms: Terms, link: Box<dyn Link>) -> Box<dyn Link> {
    if terms.compress {
        Box::new(Compressed::new(link))
    } else {
        link
    }
}
