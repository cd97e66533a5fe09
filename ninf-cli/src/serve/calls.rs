//! Makes calls and sweeps. Dropping one of these futures cancels it.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;

use futures_core::Stream;
use ninf_runtime::embed::{poll_briefly, submit_at_once};
use ninf_runtime::{AsCompleted, Call, Handle, MapStream, Routine, Session, Target, Value};

use super::Server;
use super::arguments::{Size, bind};
use super::body::Body;
use super::catalog::Function;
use super::limits::{SWEEP_ROWS, Share};
use super::results::Writer;
use crate::call::results::show_callback;
use crate::http::reply::{Failure, Reply};

type Arguments = Vec<ninf_runtime::Arg<'static, 'static>>;
type DynamicCall<C> = Call<'static, 'static, Vec<Value>, Infallible, C>;
type Outcomes<I, F> = AsCompleted<'static, I, F, Vec<Value>, Infallible>;

/// Where a call runs.
pub enum Callee<'a> {
    Function(&'a Function),
    Method(&'a Handle, &'a Routine),
}

/// A call that has been made.
pub struct Started {
    session: Session<'static, Vec<Value>>,
    is_method: bool,
}

impl Callee<'_> {
    pub fn routine(&self) -> &Routine {
        match self {
            Self::Function(function) => &function.routine,
            Self::Method(_, routine) => routine,
        }
    }

    pub fn start(&self, server: &Server, args: Arguments) -> Result<Started, Failure> {
        // A wait for room would hide that the client has gone. The server's own limits bound the queue.
        let session = match self {
            Self::Function(it) => submit_at_once(remote(server, &it.routine, &it.pool, args))?,
            Self::Method(handle, routine) => {
                submit_at_once(remote(server, routine, *handle, args))?
            }
        };
        let is_method = matches!(self, Self::Method(..));
        Ok(Started { session, is_method })
    }
}

impl Started {
    pub async fn wait(mut self) -> Result<Vec<Value>, Failure> {
        poll_briefly(&self.session);
        Ok((&mut self.session).await?)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        // A routine that goes on would keep its worker from others, but an object's is its state.
        if !self.is_method {
            self.session.force_cancel();
        }
    }
}

fn remote<T: Target>(
    server: &Server,
    routine: &Routine,
    target: &T,
    args: Arguments,
) -> DynamicCall<impl FnMut(usize, &mut [Value]) -> ninf_runtime::Result<()> + Send + use<T>> {
    let own = routine.clone();
    let call = routine.remote_with(target, args, move |at, values| {
        show_callback(&own.method().params[at], values);
        Ok(())
    });
    match server.catalog.is_repeatable {
        true => call.repeatable(),
        false => call,
    }
}

/// A call that has been made, with all that its reply needs.
pub struct Pending {
    started: Started,
    routine: Routine,
    scalars: Vec<Option<i64>>,
    writer: Writer,
    shares: [Share; 2],
}

impl Pending {
    pub fn new(
        server: &Server,
        callee: &Callee<'_>,
        (mut body, writer): (Body, Writer),
    ) -> Result<Self, Failure> {
        let routine = callee.routine().clone();
        let bound = bind(&routine, &body.json, &mut body.arrays)?;
        body.refuse_unused_files()?;
        Ok(Self {
            shares: [body.share, writer.reserve(bound.size)?],
            started: callee.start(server, bound.args)?,
            scalars: bound.scalars,
            routine,
            writer,
        })
    }

    /// Waits for the call. The closure writes its reply, which takes long for a big one.
    pub async fn wait(mut self) -> impl FnOnce() -> Reply + Send {
        let values = self.started.wait().await;
        move || {
            let _shares = self.shares;
            let added = values.and_then(|it| self.writer.add((&self.routine, &self.scalars), it));
            (added.and_then(|()| self.writer.finish())).unwrap_or_else(Reply::from)
        }
    }
}

/// A map that ends its running tasks as it is dropped.
struct Sweep<I: Iterator, F>(Option<MapStream<Outcomes<I, F>>>);

impl<I: Iterator, F> Drop for Sweep<I, F> {
    fn drop(&mut self) {
        self.0
            .take()
            .into_iter()
            .for_each(|it| it.into_inner().force_cancel());
    }
}

/// Checks all the rows, runs them, and gives each one's results or error.
pub async fn sweep(
    server: &Server,
    Function { routine, pool }: &Function,
    (mut body, mut writer): (Body, Writer),
) -> Result<Reply, Failure> {
    let why = "expected a JSON list, with an object of arguments for each call";
    let rows = body.json.as_array().ok_or_else(|| Failure::argument(why))?;
    if rows.len() > SWEEP_ROWS {
        let why = format_args!("a sweep has at most {SWEEP_ROWS} rows; split it");
        return Err(Failure::too_large(why));
    }
    let (mut calls, mut scalars, mut size) = (Vec::new(), Vec::new(), Size::default());
    for (at, row) in rows.iter().enumerate() {
        let bound = bind(routine, row, &mut body.arrays);
        let bound = bound.map_err(|it| it.within(format_args!("row {}", at + 1)))?;
        size = size.plus(bound.size);
        calls.push(bound.args);
        scalars.push(bound.scalars);
    }
    body.refuse_unused_files()?;
    let _shares = [body.share, writer.reserve(size)?];
    drop(body.json);

    let mut outcomes = Vec::from_iter(calls.iter().map(|_| None));
    let map = pool.map(calls, |args| remote(server, routine, pool, args));
    let mut sweep = Sweep(Some(map.as_completed().into_stream()));
    while let Some(stream) = &mut sweep.0
        && let Some((at, outcome)) = poll_fn(|it| Pin::new(&mut *stream).poll_next(it)).await
    {
        match outcome {
            // The rows that have ended keep their results, and the others get this error.
            Err(error) if stream.get_ref().is_cut_short() => {
                let open = outcomes.iter_mut().filter(|it| it.is_none());
                open.for_each(|it| *it = Some(Err(error.clone())));
            }
            outcome => outcomes[at] = Some(outcome),
        }
    }

    writer.text.push(b'[');
    for (at, (outcome, scalars)) in outcomes.into_iter().flatten().zip(scalars).enumerate() {
        writer.text.extend(if at == 0 { "" } else { ", " }.bytes());
        let before = writer.text.len();
        writer.text.extend(b"{\"results\": ");
        match (outcome.map_err(Failure::from)).and_then(|it| writer.add((routine, &scalars), it)) {
            Ok(()) => writer.text.push(b'}'),
            Err(failure) => {
                writer.text.truncate(before);
                writer.text.extend(failure.to_json().to_string().bytes());
            }
        }
    }
    writer.text.push(b']');
    writer.finish()
}
