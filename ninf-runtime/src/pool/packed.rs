//! A pool's call in a form that another process can run, as an agent does.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use ninf_model::Number;
use serde::{Deserialize, Serialize};

use super::{Engine, MarshalledCall};
use crate::data::{Buffer, ExtendedToken};
use crate::marshal::Signature;
use crate::marshal::caller::{Outline, Plan};
use crate::wire::{Label, Outgoing, Source};
use crate::{Result, Routine, Timeouts};

/// All of a call but its routine and its large values, which are kept beside it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Packed {
    head: Vec<u8>,
    unselected: u64,
    pub scalars: Vec<Option<i64>>,
    results: Vec<Outline>,
    /// If the call changes a file, the digest of each of its [files](Self::files) as it was.
    pub originals: Vec<[u8; 16]>,
    pub label: Option<Label>,
    pub is_repeatable: bool,
    pub is_setup: bool,
    cost: f64,
    timeouts: Option<Timeouts>,
}

/// A file that a call writes, as its caller knows it.
#[derive(Serialize, Deserialize)]
pub(crate) struct OutFile {
    pub name: OsString,
    /// The digest of the content that the call has started from, if it changes a file.
    pub original: Option<[u8; 16]>,
}

impl Packed {
    /// Packs a call whose message owns its bytes, and gives its large values too.
    pub fn new(message: &Outgoing, plan: &Plan) -> Result<(Self, Vec<Arc<Buffer>>)> {
        let whole = |source: &Source| match (source, source.contiguous()) {
            (Source::Owned(buffer, _), Some(all)) if all.len() == buffer.bytes().len() => {
                Ok(buffer.clone())
            }
            _ => {
                let mut buffer = Buffer::zeroed(Number::U8, source.len())?;
                source.read(ExtendedToken::NONE, 0, buffer.bytes_mut())?;
                Ok(buffer.into())
            }
        };
        let packed = Self {
            head: message.head.clone(),
            unselected: message.unselected,
            scalars: plan.scalars.clone(),
            results: plan.outline(),
            originals: Vec::new(),
            label: None,
            is_repeatable: false,
            is_setup: false,
            cost: message.size() as f64,
            timeouts: None,
        };
        Ok((
            packed,
            message.sources.iter().map(whole).collect::<Result<_>>()?,
        ))
    }

    pub fn of(call: &MarshalledCall) -> Result<(Self, Vec<Arc<Buffer>>)> {
        let (mut this, values) = Self::new(&call.message, &call.plan)?;
        (this.label, this.cost) = (call.label, call.cost);
        (this.is_repeatable, this.is_setup) = (call.hints.is_repeatable, call.hints.is_setup);
        this.timeouts = call.timeouts.as_deref().copied();
        Ok((this, values))
    }

    /// The names of the files that the call may write, which can be changed.
    pub fn files(&mut self) -> impl Iterator<Item = &mut OsString> {
        let lists = self.results.iter_mut().flat_map(|it| &mut it.files);
        lists.flatten().flatten().filter(|it| !it.is_empty())
    }

    /// Has the files written to the paths that `place` gives for their positions. Returns each one as
    /// its caller knows it, with its new path.
    pub fn redirect(&mut self, place: impl Fn(usize) -> PathBuf) -> Vec<(OutFile, PathBuf)> {
        let originals = std::mem::take(&mut self.originals);
        let redirect = |(at, name): (usize, &mut OsString)| {
            let (path, original) = (place(at), originals.get(at).copied());
            let name = std::mem::replace(name, path.clone().into());
            (OutFile { name, original }, path)
        };
        self.files().enumerate().map(redirect).collect()
    }

    pub fn unpack(
        self,
        routine: &Routine,
        values: Vec<Arc<Buffer>>,
        engine: &Engine,
    ) -> Result<MarshalledCall> {
        let mut call = MarshalledCall::probe();
        call.plan = Plan::of_outline(Signature::of(routine.method()), self.scalars, self.results)?;
        call.message = Outgoing {
            tag: routine.fingerprint(),
            head: self.head,
            sources: values.into_iter().map(Source::of_buffer).collect(),
            unselected: self.unselected,
            temporaries: None,
        };
        (call.routine, call.label) = (routine.clone(), self.label);
        (call.size, call.cost) = (call.message.size(), self.cost);
        (call.hints.is_repeatable, call.hints.is_setup) = (self.is_repeatable, self.is_setup);
        call.setups = engine.setups_made.load(Acquire);
        call.timeouts = self.timeouts.map(Box::new);
        Ok(call)
    }
}
