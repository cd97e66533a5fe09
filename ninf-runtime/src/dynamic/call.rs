//! A call with one untyped argument for each parameter.

use crate::{Arg, Call, Result, Routine, Target, Value};

impl Routine {
    /// A call with one argument per declared parameter.
    ///
    /// The result has one value per parameter too. Those are empty, but for the OUT and INOUT
    /// values that were not given a place to be written to.
    pub fn remote<'i, 'o>(
        &self,
        target: &impl Target,
        args: Vec<Arg<'i, 'o>>,
    ) -> Call<'i, 'o, Vec<Value>> {
        Call::new(target, self, args, |values| {
            Ok(values.iter_mut().map(std::mem::take).collect())
        })
    }

    /// As [`remote`](Self::remote), for a routine that makes callbacks.
    ///
    /// `callback` gets the position of the callback among the parameters, and a value for each of
    /// the callback's own. It changes or replaces those that are OUT or INOUT.
    pub fn remote_with<'i, 'o, F>(
        &self,
        target: &impl Target,
        args: Vec<Arg<'i, 'o>>,
        callback: F,
    ) -> Call<'i, 'o, Vec<Value>, std::convert::Infallible, F>
    where
        F: FnMut(usize, &mut [Value]) -> Result<()>,
    {
        self.remote(target, args)
            .with_callbacks(callback, |callback, position, values| {
                callback(position, values)
            })
    }
}
