//! The numbers and the seeds of a pool's tasks.
//!
//! A seed comes from a task's inputs, and from how many tasks had the same inputs before it. So it
//! depends neither on the workers nor on the other rows, and equal rows get different ones.

use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use ninf_model::{Interface, Isolation};

use crate::Routine;
use crate::marshal::caller::Plan;
use crate::wire::{Label, Outgoing, Role, Source};

pub(super) struct Labels {
    run: u64,
    submitted: u64,
    /// How many tasks have had inputs with each checksum.
    occurrences: HashMap<u32, u32>,
    /// What workers have said of each method, sorted by fingerprint. The list is short.
    methods: Vec<(u64, Known)>,
    /// The sites whose workers have described themselves.
    described: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
struct Known {
    is_isolated: bool,
    /// The build has shown that nothing could tell that it ran twice.
    is_pure: bool,
    has_crashed: bool,
}

impl Labels {
    pub fn new(run: Option<u64>) -> Self {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            run: run.unwrap_or(now.as_secs() << 16 | u64::from(now.subsec_micros() as u16)),
            submitted: 0,
            occurrences: HashMap::new(),
            methods: Vec::new(),
            described: Vec::new(),
        }
    }

    pub fn setup(&self) -> Label {
        Label {
            role: Role::Setup,
            run: self.run,
            ..Label::default()
        }
    }

    /// The label of the next task. `message` must own its bytes.
    #[inline]
    pub fn task(&mut self, routine: &Routine, message: &Outgoing, plan: &Plan) -> Label {
        let (number, known) = (self.submitted, self.find(message.tag).map(|it| *it));
        self.submitted += 1;
        // A method that is not isolated gets no seed, and its tasks may be too many to count.
        let seed = match known {
            Some(known) if !known.is_isolated => number,
            None if routine.declines_isolation() => number,
            _ => self.seed(message, plan),
        };
        Label {
            role: match known.is_some_and(|it| it.has_crashed) {
                true => Role::Suspect,
                false => Role::Task,
            },
            run: self.run,
            number,
            seed,
        }
    }

    fn seed(&mut self, message: &Outgoing, plan: &Plan) -> u64 {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&message.tag.to_le_bytes());
        checksum.update(&message.head);
        (message.sources.iter().filter_map(Source::contiguous)).for_each(|it| checksum.update(it));
        // A journal tells replicates apart by these names, so the seeds must too.
        if plan.writes_files() {
            let folder = std::env::current_dir().unwrap_or_default();
            let names = (plan.files()).map(|path| path.strip_prefix(&folder).unwrap_or(path));
            names.for_each(|name| checksum.update(name.as_os_str().as_encoded_bytes()));
        }
        let checksum = checksum.finalize();
        let count = self.occurrences.entry(checksum).or_default();
        *count = count.wrapping_add(1);
        u64::from(checksum) << 32 | u64::from(*count)
    }

    /// Takes in what the first worker of a site has said that it serves.
    pub fn learn(&mut self, site: usize, description: &[u8]) {
        if self.described.contains(&site) {
            return;
        }
        self.described.push(site);
        let interface = Interface::from_description(&String::from_utf8_lossy(description));
        for entry in interface.unwrap_or_default().entries {
            for fingerprint in entry.methods.iter().map(|it| entry.fingerprint(it)) {
                if let Err(at) = self.methods.binary_search_by_key(&fingerprint, |it| it.0) {
                    self.methods.insert(at, (fingerprint, Known::default()));
                }
                if let Some(known) = self.find(fingerprint) {
                    known.is_isolated |= matches!(entry.isolation, Some(Isolation::Isolated(_)));
                    known.is_pure = entry.isolation == Some(Isolation::Stateless) && !entry.prints;
                }
            }
        }
    }

    /// Whether tasks of this method need no process and no seed of their own, and may run twice.
    pub fn may_batch(&mut self, fingerprint: u64, is_repeatable: bool) -> bool {
        (self.find(fingerprint))
            .is_some_and(|it| !it.is_isolated && !it.has_crashed && (is_repeatable || it.is_pure))
    }

    /// Counts tasks that have no label of their own.
    pub fn skip(&mut self, tasks: usize) {
        self.submitted += tasks as u64;
    }

    /// From now on the method's tasks get processes of their own, so that a crash costs no worker.
    pub fn note_crash(&mut self, fingerprint: u64) {
        if let Some(known) = self.find(fingerprint) {
            known.has_crashed = true;
        }
    }

    fn find(&mut self, fingerprint: u64) -> Option<&mut Known> {
        let at = self.methods.binary_search_by_key(&fingerprint, |it| it.0);
        Some(&mut self.methods[at.ok()?].1)
    }
}

/// A journal counts equal tasks within its map, and a seed within the pool. Where the two differ,
/// the seed depends on both, or a resume on a new pool could give it to another of the map's tasks.
pub(super) fn tie_to_journal(label: &mut Label, repeat: u64) {
    if u64::from(label.seed as u32) != repeat + 1 {
        label.seed ^= (repeat + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
}

#[cfg(test)]
mod tests {
    use ninf_model::{Entry, EntryKind, Method};

    use super::*;

    #[test]
    fn a_stateless_routine_that_prints_must_be_repeatable_for_a_batch() {
        for prints in [false, true] {
            let method = Method::new(Method::DEFAULT, Vec::new());
            let mut entry = Entry::new("m", "f", EntryKind::Function, vec![method.clone()]);
            (entry.isolation, entry.prints) = (Some(Isolation::Stateless), prints);
            let (fingerprint, mut interface) = (entry.fingerprint(&method), Interface::default());
            interface.entries.push(entry);
            let mut labels = Labels::new(None);
            labels.learn(0, interface.to_description().as_bytes());
            assert_eq!(labels.may_batch(fingerprint, false), !prints);
            assert!(labels.may_batch(fingerprint, true));
        }
    }
}
