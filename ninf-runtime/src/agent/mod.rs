//! Agents: pools that outlast the program that started them.
//!
//! A map or a call is [detached](crate::Map::detach) to an agent on its site, which keeps the
//! results. Any later program [attaches](crate::Client::attach) to that [`Run`] by its id.
//!
//! ```no_run
//! # #[ninf_runtime::ninf_remote]
//! # fn square(x: u64) -> u64 { x * x }
//! # fn main() -> ninf_runtime::Result<()> {
//! let client = ninf_runtime::init()?;
//! let pool = client.site("cluster")?.pool(64)?;
//! let run = pool.map(0..10_000, |x| square::remote(&pool, x).repeatable()).detach()?;
//! let id = run.id();
//! // This may be another program, on another day.
//! let squares = client.attach(&id)?.results()?.values::<u64>();
//! # Ok(())
//! # }
//! ```
//!
//! A [`Named`] agent keeps warm workers for any of the user's programs, as the site `agent://NAME`.

// The client's side.
mod handover;
mod id;
mod listing;
mod named;
mod results;
mod run;

// Both sides, and what is stored.
mod gate;
mod log;
mod plan;
mod tasks;

// The site's side.
mod adopt;
mod folder;
mod life;
mod link;
mod member;
mod objects;
mod proxy;
mod session;
mod shared;
mod sweep;
mod turns;
mod values;

pub use self::handover::Handover;
pub(crate) use self::handover::detach_one;
pub use self::listing::Overview;
pub use self::named::Named;
pub use self::results::Results;
pub use self::run::Run;
use crate::client::{MemberTerms, ProxyTerms};
use crate::config::agents::ROLE_VARIABLE;
pub use crate::pool::status::{JobStatus, SiteStatus, Stage, State, Status, TaskStatus};
use crate::{Error, ErrorKind, os};

/// Plays a part of an agent and never returns, if this process was started for that.
/// [`init`](crate::init) does this too.
pub fn serve_if_asked() {
    let Some(role) = os::take_variable(ROLE_VARIABLE) else {
        return;
    };
    let role = role.to_string_lossy();
    let played = if role == gate::ROLE {
        gate::serve()
    } else if let Some(terms) = role.strip_prefix(ProxyTerms::PREFIX) {
        proxy::serve(terms)
    } else if let Some(terms) = role.strip_prefix(MemberTerms::PREFIX) {
        member::serve(terms)
    } else {
        life::play(&role)
    };
    if let Err(error) = &played {
        eprintln!("ninf: {error}");
    }
    std::process::exit(played.is_err().into())
}

fn malformed(what: &str, why: impl std::fmt::Display) -> Error {
    let why = format!("{what} is damaged, or comes from a later release of Ninf ({why})");
    Error::new(ErrorKind::File, why)
}
