//! The code that runs inside a task's own process.

use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};

use ninf_model::{Layout, Method, Order};

use super::channel::{Message, broken, read_values};
use crate::data::{Data, LoanToken};
use crate::marshal::Signature;
use crate::{Arg, Error, ErrorKind, Result, Value, lock, os};

static WORKER: OnceLock<Worker> = OnceLock::new();

/// The worker, as the process of its task sees it.
pub(in crate::worker) struct Worker {
    pub(super) channel: Mutex<UnixStream>,
    pub(super) method: &'static Method,
    pub(super) scalars: Vec<Option<i64>>,
    pub(super) cancelled: &'static AtomicU32,
}

/// `None` unless this process is a task's own.
#[inline]
pub(in crate::worker) fn worker() -> Option<&'static Worker> {
    WORKER.get()
}

impl Worker {
    /// Runs the routine, sends its results and ends the process.
    pub(super) fn serve(
        self,
        values: &mut [Value],
        routine: impl FnOnce(&mut [Value]) -> Result<()>,
    ) -> ! {
        let this = WORKER.get_or_init(|| self);
        let done = routine(values);
        if os::is_forked_child() {
            os::exit_at_once(0);
        }
        let (mut channel, params) = (lock(&this.channel), &this.method.params[..]);
        // A failed send is ignored, since the worker notices that no message has come.
        let _ = match done {
            Ok(()) => Message::send(&mut *channel, Message::Returned, (params, values), |it| {
                it.mode.is_returned()
            }),
            Err(error) => {
                let failure = |_| Message::failure(&error);
                Message::send(&mut *channel, failure, (&[], &mut []), |_| false)
            }
        };
        drop(channel);
        os::exit_as_c_does()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed) != 0
    }

    /// Has the worker make a callback. The arguments are numbers in the routine's memory, or text.
    pub fn call_back<'a>(
        &self,
        position: usize,
        args: impl FnOnce(Signature<'_>) -> Result<Vec<Arg<'a, 'a>>>,
    ) -> Result<Vec<Value>> {
        let signature = Signature::of_callback(self.method, position, &self.scalars)
            .filter(|_| !os::is_forked_child())
            .ok_or_else(|| Error::new(ErrorKind::Callback, "no call is running"))?;
        let (mut values, mut views) = (Vec::new(), Vec::new());
        let mut args = args(signature)?;
        let mut loan = LoanToken::issue(&mut args);
        for arg in args {
            values.push(match arg.data {
                Data::View(view, None) => {
                    let (copy, order) = (view.to_buffer(&loan, Order::RowMajor)?, Order::RowMajor);
                    let value = Value::array(view.number(), view.shape().to_vec(), order, copy);
                    views.extend(view.is_writable().then_some((values.len(), view)));
                    value
                }
                Data::View(..) => arg.into_value()?.into_order(Order::RowMajor)?,
                Data::Value(value) => value,
                Data::Handle(_) | Data::Failed(_) => Value::default(),
            });
        }
        let (channel, params) = (&mut *lock(&self.channel), signature.params);
        let ask = |forms| Message::Callback(position, forms);
        Message::send(channel, ask, (params, &mut values), |_| true).map_err(broken)?;
        match Message::receive(channel).map_err(broken)? {
            Message::Returned(forms) => read_values(channel, forms, (params, &mut values))?,
            Message::Failed(tag, text) => return Err(Message::error(tag, text)),
            Message::Callback(..) => return Err(broken(std::io::ErrorKind::InvalidData.into())),
        }
        for (at, view) in views {
            let whole = Layout::whole(view.shape().to_vec()).map_err(Error::argument)?;
            if let Some(region) = view.region(&whole) {
                region.scatter(&mut loan, 0, values[at].bytes_mut());
            }
        }
        Ok(values)
    }
}
