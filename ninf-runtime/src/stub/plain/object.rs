//! Making, saving and restoring the object of a `#[ninf_remote]` block.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use ninf_model::{Method, Mode, Param, Shape, Type};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::{encode, from_bytes};
use crate::client::offload::offload;
use crate::data::Repr;
use crate::worker::{RESTORE, SAVE, Served, State};
use crate::{Call, Error, Handle, Result, Routine, Session, Site, Value, wait_all};

/// An object that can have checkpoints.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved in a checkpoint",
    label = "it needs `Serialize` and `Deserialize`",
    note = "write `#[derive(serde::Serialize, serde::Deserialize)]` on it, and `#[serde(skip)]` on any field that need not be kept"
)]
pub trait Saved: Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + 'static> Saved for T {}

/// The methods that [`save`] and [`restore`] serve.
pub fn checkpoint_methods() -> [Method; 2] {
    let state = |mode| vec![Param::new("state", mode, Type::Serde, Shape::Scalar)];
    [(SAVE, Mode::Out), (RESTORE, Mode::In)].map(|(name, mode)| Method::new(name, state(mode)))
}

/// The glue of `_save`.
pub fn save<T: Saved>(state: &mut State, values: &mut [Value]) -> Served {
    values[0] = encode(state.get::<T>()?)?;
    // A state that is nested too deeply to be read must fail now, and not after a loss.
    if let Repr::Encoded(buffer) = &values[0].0 {
        super::encoding::check_depth(buffer.bytes())?;
    }
    Ok(())
}

/// The glue of `_restore`.
pub fn restore<T: Saved>(state: &mut State, values: &mut [Value]) -> Served {
    let Repr::Encoded(buffer) = &values[0].0 else {
        return Err(values[0].mismatch(Type::Serde).into());
    };
    state.set(from_bytes::<T>(buffer.bytes())?);
    Ok(())
}

/// Starts a worker and runs a constructor on it.
pub fn construct<'i, 'o, E, C>(
    site: &Site,
    constructor: &Routine,
    call: impl FnOnce(&Handle) -> Call<'i, 'o, (), E, C>,
) -> Result<Handle, E> {
    let site = site.with_entry(constructor.entry());
    let handle = site.handle().map_err(Error::widen)?;
    call(&handle).call().map(|()| handle)
}

/// Starts one worker per item in one launch, and runs their constructors at the same time.
pub fn construct_each<'i, 'o, A, E, H>(
    site: &Site,
    constructor: &Routine,
    each: impl IntoIterator<Item = A>,
    mut call: impl FnMut(&Handle, A) -> Call<'i, 'o, (), E>,
    wrap: fn(Handle) -> H,
) -> Result<Vec<H>, E> {
    let each: Vec<A> = each.into_iter().collect();
    let site = site.with_entry(constructor.entry());
    let handles = site.handles(each.len()).map_err(Error::widen)?;
    let submit = |(handle, args): (&Handle, A)| {
        // Without this wait, a big argument would be copied for each starting worker.
        handle.wait_ready().map_err(Error::widen)?;
        call(handle, args).submit()
    };
    let sessions = handles.iter().zip(each).map(submit);
    let sessions: Vec<Session<'o, (), E>> = sessions.collect::<Result<_, E>>()?;
    let made: Result<(), E> = wait_all(sessions).into_iter().collect();
    made.map(|()| handles.into_iter().map(wrap).collect())
}

/// Starts `count` workers for objects of `entry`, for async code.
pub fn launch(
    site: &Site,
    entry: &str,
    count: usize,
) -> impl Future<Output = Result<Vec<Handle>>> + use<> {
    let site = site.with_entry(entry);
    offload(move || site.handles(count))
}

/// As [`construct_each`], for async code.
pub async fn construct_each_async<'i, 'o, A, E, C, H>(
    site: &Site,
    constructor: &Routine,
    each: impl IntoIterator<Item = A>,
    mut call: impl FnMut(&Handle, A) -> Call<'i, 'o, (), E, C>,
    wrap: fn(Handle) -> H,
) -> Result<Vec<H>, E> {
    let each: Vec<A> = each.into_iter().collect();
    let handles = launch(site, constructor.entry(), each.len()).await;
    let handles = handles.map_err(Error::widen)?;
    let mut calls = Vec::from_iter(
        handles
            .iter()
            .zip(each)
            .map(|(handle, args)| call(handle, args)),
    );
    let all = poll_fn(|context| {
        let mut failure = None;
        calls.retain_mut(|call| match Pin::new(call).poll(context) {
            Poll::Ready(result) => {
                failure = failure.take().or(result.err());
                false
            }
            Poll::Pending => true,
        });
        match failure {
            Some(error) => Poll::Ready(Err(error)),
            None if calls.is_empty() => Poll::Ready(Ok(())),
            None => Poll::Pending,
        }
    });
    all.await?;
    Ok(handles.into_iter().map(wrap).collect())
}

/// As [`construct`], for async code.
pub async fn construct_async<'i, 'o, E, C>(
    site: &Site,
    constructor: &Routine,
    call: impl FnOnce(&Handle) -> Call<'i, 'o, (), E, C>,
) -> Result<Handle, E> {
    let handles = launch(site, constructor.entry(), 1).await;
    let handle = handles.map_err(Error::widen)?.remove(0);
    call(&handle).await.map(|()| handle)
}
