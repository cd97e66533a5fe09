//! Runs what may block on a thread of its own, so that a future can wait for it on any executor.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use crate::{Error, ErrorKind, Result};

/// Dropping this does not stop the work. Its result is then dropped on its own thread.
pub(crate) struct Offloaded<T>(Result<oneshot::Receiver<Result<T>>>);

pub(crate) fn offload<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Offloaded<T> {
    let (sender, receiver) = oneshot::channel();
    let thread = std::thread::Builder::new().name("ninf-async".to_owned());
    Offloaded(match thread.spawn(|| drop(sender.send(work()))) {
        Ok(_) => Ok(receiver),
        Err(error) => Err(Error::system("start a thread", error)),
    })
}

impl<T> Future for Offloaded<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let receiver = self.0.as_mut().map_err(|error| error.clone())?;
        let panicked = |_| {
            Err(Error::new(
                ErrorKind::Panicked,
                "a thread of Ninf's panicked",
            ))
        };
        (Pin::new(receiver).poll(context)).map(|it| it.unwrap_or_else(panicked))
    }
}
