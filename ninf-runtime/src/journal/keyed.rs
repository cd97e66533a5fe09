//! A journal whose owner says what a task's inputs are, and when it has ended.

use std::collections::HashMap;

use super::{Code, Digest, Journal, JournalOptions, Key};
use crate::client::worker_call::Outcome;
use crate::{Result, Routine, Value};

/// A [journal](crate::Map::journal) for tasks whose arguments are not all of their inputs, or whose
/// results are not complete when their calls end.
pub struct KeyedJournal {
    journal: Journal,
    /// How many tasks have had each digest.
    seen: HashMap<Digest, u64>,
}

/// What a [`KeyedJournal`] knows one task by.
#[derive(Clone, Copy, Debug)]
pub struct TaskKey(Key);

impl TaskKey {
    /// A digest that no other task of the journal has.
    pub(crate) fn digest(self) -> Digest {
        self.0.inputs.then(Digest::of(&self.0.repeat.to_le_bytes()))
    }
}

impl KeyedJournal {
    /// Opens the journal of `routine`. `code` gives a digest for each program that makes results,
    /// and is asked only if the file can be used.
    pub fn open(
        options: &JournalOptions,
        routine: &Routine,
        code: impl FnOnce() -> Result<Vec<[u8; 16]>>,
    ) -> Result<Self> {
        let mut journal = Journal::open(options)?;
        journal.check(routine, options)?;
        let code = Code::of(code()?.into_iter().map(Digest).collect());
        journal.begin(routine, code, options)?;
        let seen = HashMap::new();
        Ok(Self { journal, seen })
    }

    /// The key of the next task, and its results if the journal had them when it was opened. Equal
    /// `inputs` are separate tasks: the second gets the second result.
    pub fn look_up(&mut self, inputs: &[u8]) -> Result<(TaskKey, Option<Vec<Value>>)> {
        let inputs = Digest::of(inputs);
        let seen = self.seen.entry(inputs).or_default();
        let repeat = std::mem::replace(seen, *seen + 1);
        let key = Key { inputs, repeat };
        let values = match self.journal.find(key, |_| true)?.map(|it| it.outcome) {
            Some(Outcome::Returned(values)) => Some(values),
            _ => None,
        };
        Ok((TaskKey(key), values))
    }

    /// Records a task's results, and gives them back. Killing the process then loses nothing.
    pub fn record(&self, key: TaskKey, values: Vec<Value>) -> Result<Vec<Value>> {
        let outcome = Outcome::Returned(values);
        self.journal.append(key.0, &[], &outcome)?;
        Ok(match outcome {
            Outcome::Returned(values) => values,
            Outcome::Bytes(..) => Vec::new(),
        })
    }
}
