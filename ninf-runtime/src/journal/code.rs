//! Which code a pool runs: its executables, and the user's own libraries that they link.

use crate::client::worker_call::{Outcome, WorkerCall};
use crate::marshal::caller::Plan;
use crate::store::request::{self, StoreOperation, StoreRequest};
use crate::wire::{Digest, Outgoing, STORE};
use crate::worker::identity::{libraries, of_program};
use crate::{ErrorKind, Result, Routine, Site};

/// The sorted digests of the programs that made some results. Unknown code has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Code(pub(super) Vec<Digest>);

impl Code {
    pub fn named(version: &str) -> Self {
        Self(vec![Digest::of(version.as_bytes())])
    }

    pub fn of(mut programs: Vec<Digest>) -> Self {
        programs.sort_unstable();
        programs.dedup();
        Self(programs)
    }

    pub fn of_sites(sites: &[Site]) -> Result<Self> {
        let of_site = |site: &Site| {
            let doing = format_args!("finding out for the journal what `{}` runs", site.name());
            of_site(site).map_err(|error| error.within(doing))
        };
        let found: Option<Vec<_>> = sites.iter().map(of_site).collect::<Result<_>>()?;
        Ok(Self::of(found.unwrap_or_default()))
    }

    pub fn digests(&self) -> Vec<[u8; 16]> {
        self.0.iter().map(|it| it.0).collect()
    }

    pub(super) fn is_known(&self) -> bool {
        !self.0.is_empty()
    }

    /// Whether `present` has all these programs. Adding a site changes no old result.
    pub(super) fn is_part_of(&self, present: &Self) -> bool {
        self.is_known() && self.0.iter().all(|it| present.0.contains(it))
    }
}

fn of_site(site: &Site) -> Result<Option<Digest>> {
    if let Some(program) = site.program_here() {
        let listed = libraries(&program, &site.environment());
        // Another machine may use its own libraries in place of ours.
        if let Some(own) = listed.filter(|own| own.is_empty() || site.settings().shares_files()) {
            let digest = of_program(&program, &own);
            // The file may have been replaced while it was read.
            if site.program_here() == Some(program) {
                return digest.map(Some);
            }
        }
    }
    ask_a_worker(site)
}

/// Asks a new worker for its code's digest. An old release of Ninf gives `None`.
fn ask_a_worker(site: &Site) -> Result<Option<Digest>> {
    let worker = site.start_workers(1)?.remove(0);
    worker.wait_ready()?;
    let message = Outgoing {
        tag: STORE,
        head: request::encode(&StoreRequest::StoreOperation(StoreOperation::Identify)),
        ..Outgoing::default()
    };
    let routine = Routine::built_in("asking for the code", STORE);
    let call = (message, Plan::default(), Default::default());
    match WorkerCall::again(&worker.connection, &routine, call, None, None, None)?
        .wait(&mut |_, _| Ok(()))
    {
        Ok(Outcome::Bytes(answer, _)) => Ok(answer.bytes().try_into().ok().map(Digest)),
        Err(error) if error.kind() != ErrorKind::Protocol => Err(error),
        _ => Ok(None),
    }
}
