//! What a task requires of its worker.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

/// What a worker has reported of its machine.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hardware {
    /// The cores that it may use.
    pub cores: u32,
    /// The bytes of memory that it may use.
    pub memory: u64,
    /// Its host's load average.
    pub load: f64,
}

/// What a call requires of the worker that a pool gives it to.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Needs {
    tags: Vec<String>,
    cores: u32,
    memory: u64,
    load: Option<f64>,
}

impl Needs {
    /// Any worker meets these needs.
    pub fn new() -> Self {
        Self::default()
    }

    /// The worker's site has this tag.
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.tags.push(tag.into());
        self
    }

    /// The worker may use at least so many cores.
    pub fn cores(self, cores: u32) -> Self {
        Self { cores, ..self }
    }

    /// The worker may use at least so many bytes of memory.
    pub fn memory(self, memory: u64) -> Self {
        Self { memory, ..self }
    }

    /// The worker's host's load average is at most this. The call waits until that is so.
    pub fn load(self, most: f64) -> Self {
        let load = Some(most);
        Self { load, ..self }
    }

    /// The cores, the memory and the load that it asks for, which an agent is told.
    #[doc(hidden)]
    pub fn of_hardware(&self) -> (u32, u64, Option<f64>) {
        (self.cores, self.memory, self.load)
    }

    /// Whether waiting could help. `hardware` is `None` while it is not known.
    pub(crate) fn may_be_met(&self, tags: &[String], hardware: Option<&Hardware>) -> bool {
        self.tags.iter().all(|tag| tags.contains(tag))
            && hardware.is_none_or(|it| it.cores >= self.cores && it.memory >= self.memory)
    }

    pub(crate) fn are_met(&self, tags: &[String], hardware: &Hardware) -> bool {
        self.may_be_met(tags, Some(hardware)) && self.load.is_none_or(|most| hardware.load <= most)
    }
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = (self.tags.iter().map(|tag| format!("the tag `{tag}`"))).collect();
        parts.extend((self.cores > 0).then(|| format!("{} cores", self.cores)));
        parts.extend((self.memory > 0).then(|| format!("{} MiB of memory", self.memory >> 20)));
        parts.extend(self.load.map(|most| format!("a load of at most {most}")));
        f.write_str(&parts.join(" and "))
    }
}
