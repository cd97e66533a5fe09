//! Runs calls on a worker's machine with no driver, for tests and fuzzing.

use super::{Dispatch, Next, StateMachine, Task, misused};
use crate::data::ExtendedToken;
use crate::marshal::{Signature, caller};
use crate::{Arg, Result};

impl<D: Dispatch> StateMachine<D> {
    /// As [`next`](Self::next), with a task's values prepared.
    pub fn next_prepared(&mut self) -> Option<Next<D>> {
        let mut next = self.next()?;
        if let Next::Run(task) = &mut next
            && let Err(error) = task.prepare(&self.host.workspace)
        {
            self.finish(Err(error));
            return None;
        }
        Some(next)
    }

    /// Replies as if the task's routine had returned.
    pub fn finish_task(&mut self, task: Task<D>) {
        self.finish(task.into_reply(&self.host.workspace));
    }

    /// Starts a callback whose arguments borrow nothing.
    pub fn ask_with(
        &mut self,
        position: usize,
        args: impl FnOnce(Signature<'_>) -> Vec<Arg<'static, 'static>>,
    ) -> Result<()> {
        let call = self.caller()?;
        let signature = Signature::of_callback(call.method, position, call.scalars);
        let signature = signature.ok_or_else(misused)?;
        let request = caller::request(
            signature,
            position as u64,
            args(signature),
            self.terms.max_size,
        )?;
        let (message, plan, _) = request.into_parts();
        self.ask(
            (call.seq, position),
            message,
            plan,
            ExtendedToken::default(),
        )
    }
}
