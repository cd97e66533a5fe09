//! A call whose callbacks are async.
//!
//! A thread of the library takes each callback, as for a submitted call. It hands the values to the
//! task that awaits the call, and waits for that task's answer.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::task::{Context, Poll};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::client::callback::{self, Running, answerer};
use crate::{Call, Error, ErrorKind, Result, Value};

/// A stub's loop takes each callback from here, and then the call's result.
pub struct AsyncCallbacks<'i, 'o, R, E> {
    call: Call<'i, 'o, R, E>,
    requests: UnboundedReceiver<(usize, Vec<Value>, Turn)>,
    result: Option<Result<R, E>>,
}

/// One run of a callback. Dropping it fails the call.
pub struct Turn {
    running: Option<Running>,
    reply: mpsc::Sender<(Vec<Value>, Result<()>)>,
}

impl Turn {
    /// Sends the callback's values back, or its error.
    pub fn reply(self, values: Vec<Value>, ran: Result<()>) {
        let _ = self.reply.send((values, ran));
    }
}

impl<'i, 'o, R, E> AsyncCallbacks<'i, 'o, R, E> {
    /// Nothing is sent until the first callback is awaited.
    pub fn new(mut call: Call<'i, 'o, R, E>) -> Self {
        let (sender, requests) = unbounded_channel();
        let hand_over = move |position, values: &mut [Value]| {
            let ((reply, replies), running) = (mpsc::channel(), callback::running().pop());
            let taken = values.iter_mut().map(std::mem::take).collect();
            let _ = sender.send((position, taken, Turn { running, reply }));
            let (mut answered, ran) = replies.recv().map_err(|_| ended())?;
            values.swap_with_slice(&mut answered);
            ran
        };
        if let super::Stage::Draft(_, draft) = &mut call.stage {
            draft.options.answerer = answerer(&draft.routine, hand_over);
        }
        Self {
            call,
            requests,
            result: None,
        }
    }

    fn has_ended(&mut self, context: &mut Context<'_>) -> bool {
        if self.result.is_none()
            && let Poll::Ready(result) = Pin::new(&mut self.call).poll(context)
        {
            self.result = Some(result);
        }
        self.result.is_some()
    }

    /// The next callback's position among the parameters and its values, or `None` at the end.
    pub async fn next(&mut self) -> Option<(usize, Vec<Value>, Turn)> {
        poll_fn(|context| match self.has_ended(context) {
            true => Poll::Ready(None),
            false => match self.requests.poll_recv(context) {
                Poll::Ready(None) => Poll::Pending,
                request => request,
            },
        })
        .await
    }

    /// Awaits a callback. It is dropped if the call ends first, as by a timeout.
    pub async fn attend(
        &mut self,
        turn: &Turn,
        answer: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let mut answer = pin!(answer);
        poll_fn(|context| match turn.running.clone() {
            _ if self.has_ended(context) => Poll::Ready(Err(ended())),
            Some(running) => running.during(|| answer.as_mut().poll(context)),
            None => answer.as_mut().poll(context),
        })
        .await
    }

    /// The call's result, once [`next`](Self::next) has given `None`.
    pub fn finish(self) -> Result<R, E> {
        self.result.expect("the stub's loop ends with the call")
    }
}

fn ended() -> Error {
    Error::new(ErrorKind::Cancelled, "the call has ended")
}
