//! An HTTP server on loopback for whoever has its token. `ninf serve` and `ninf top --web` use it.

mod admission;
mod listener;
pub mod quota;
pub mod reply;
mod socket;

use hyper::body::Incoming;
use hyper::http::request::Parts;

pub use self::listener::Listener;
use self::reply::{Failure, Reply};

/// What a server does with the requests that it has let in.
pub trait Routes: Sync {
    /// The request's head comes with the part of its path that follows the token.
    async fn route(
        &'static self,
        request: (&Parts, &str),
        body: Incoming,
    ) -> Result<Reply, Failure>;
}
