//! A pool's map as a stream.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::map::MaybeCall;
use crate::{AsCompleted, Call, Map, Result};

/// The results of a [`Map`] or an [`AsCompleted`], as a [`Stream`] for any executor.
#[must_use = "a map does nothing until it is polled"]
pub struct MapStream<M>(M);

impl<I: Iterator, F, R, E> Map<'_, I, F, R, E> {
    /// Gives the same results as a [`Stream`].
    pub fn into_stream(self) -> MapStream<Self> {
        MapStream(self)
    }
}

impl<I: Iterator, F, R, E> AsCompleted<'_, I, F, R, E> {
    /// Gives the same results as a [`Stream`].
    pub fn into_stream(self) -> MapStream<Self> {
        MapStream(self)
    }
}

impl<M> MapStream<M> {
    /// The map whose results it gives.
    pub fn get_ref(&self) -> &M {
        &self.0
    }

    /// Gives that map back.
    pub fn into_inner(self) -> M {
        self.0
    }
}

// Nothing in a map is ever pinned.
impl<M> Unpin for MapStream<M> {}

impl<'i, 'o, I, F, M, R, E, C> Stream for MapStream<Map<'o, I, F, R, E>>
where
    I: Iterator,
    F: FnMut(I::Item) -> M,
    M: MaybeCall<Call = Call<'i, 'o, R, E, C>>,
    C: Send + 'static,
{
    type Item = Result<R, E>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = self.get_mut().0.poll_advance(Some(context.waker()));
        next.map(|it| it.map(|(_, result)| result))
    }
}

impl<'i, 'o, I, F, M, R, E, C> Stream for MapStream<AsCompleted<'o, I, F, R, E>>
where
    I: Iterator,
    F: FnMut(I::Item) -> M,
    M: MaybeCall<Call = Call<'i, 'o, R, E, C>>,
    C: Send + 'static,
{
    type Item = (usize, Result<R, E>);

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().0.0.poll_advance(Some(context.waker()))
    }
}
