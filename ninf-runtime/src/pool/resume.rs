//! Looks up a map's tasks in its journal, and checks that the stored results still hold.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::engine::Engine;
use super::marshalled::MarshalledCall;
use crate::client::worker_call::Outcome;
use crate::journal::{Code, Digest, Journal, JournalOptions, Key};
use crate::marshal::caller::Drafts;
use crate::os::files::Replacement;
use crate::{Error, ErrorKind, Result, Routine, Site};

pub(crate) struct Resume {
    options: JournalOptions,
    journal: Journal,
    /// The pool's sites, whose programs make the results.
    sites: Vec<Site>,
    has_begun: bool,
    /// File names are taken relative to this folder, so that a sweep's folder can be moved.
    folder: PathBuf,
    /// The digest of the pool's setups, which are inputs of every task.
    shared: Option<Digest>,
    /// How many tasks have had each digest.
    seen: HashMap<Digest, u64>,
}

pub(crate) enum Resumed {
    Ended(Result<Outcome>),
    /// The task must run, and the pool records it as it ends.
    Runs(Key),
    /// The task must run, and the map's thread hashes its files before it records the task.
    Writes(Unrecorded),
}

pub(crate) struct Unrecorded {
    key: Key,
    files: Vec<PathBuf>,
    drafts: Option<Drafts>,
}

impl Resume {
    pub fn open(engine: &Engine, sweep: usize, options: JournalOptions) -> Result<Self> {
        let shared = digest_of_setups(engine)?;
        let journal = Journal::open(&options)?;
        let mut state = engine.lock();
        state.sweeps[sweep].journal = journal.appender();
        Ok(Self {
            options,
            journal,
            sites: state.places.iter().map(|it| it.site.clone()).collect(),
            has_begun: false,
            folder: std::env::current_dir().unwrap_or_default(),
            shared,
            seen: HashMap::new(),
        })
    }

    /// Looks up the map's task number `index`. Tasks must come in order.
    pub fn look_up(&mut self, index: usize, marshalled: &mut MarshalledCall) -> Result<Resumed> {
        if !self.has_begun {
            self.begin(&marshalled.routine)?;
        }
        let files = Vec::from_iter(marshalled.plan.files().map(Path::to_owned));
        // A file that the task changes counts by its name, and its content is checked below.
        let own = Digest::of_message(&marshalled.message, &marshalled.plan.rewritten)?;
        let unnamed = self.shared.map_or(own, |shared| shared.then(own));
        let inputs = files.iter().fold(unnamed, |digest, path| {
            let name = path.strip_prefix(&self.folder).unwrap_or(path);
            digest.then(Digest::of(name.as_os_str().as_bytes()))
        });
        let seen = self.seen.entry(inputs).or_default();
        let repeat = std::mem::replace(seen, *seen + 1);
        let key = Key { inputs, repeat };
        marshalled
            .label
            .iter_mut()
            .for_each(|it| super::labels::tie_to_journal(it, repeat));

        let fits = |outcome: &Outcome| match outcome {
            Outcome::Returned(values) => marshalled.plan.fits(marshalled.routine.method(), values),
            Outcome::Bytes(..) => true,
        };
        self.journal.check(&marshalled.routine, &self.options)?;
        let (stored, is_indexed) = match self.journal.find(key, fits)? {
            None if self.journal.has_indexed() => {
                // Version 1 stores no file names, so a task with files must match by index.
                let index = (!files.is_empty()).then_some(index as u64);
                let key = Key {
                    inputs: unnamed,
                    repeat,
                };
                (self.journal.find_indexed(key, index, fits)?, true)
            }
            stored => (stored, false),
        };
        if let Some(stored) = stored
            && match stored.outcome {
                Outcome::Bytes(..) => true,
                Outcome::Returned(_) if is_indexed => files.iter().all(|path| path.exists()),
                Outcome::Returned(_) => digests(&files)? == stored.files,
            }
        {
            return Ok(Resumed::Ended(Ok(stored.outcome)));
        }
        Ok(match () {
            () if self.options.is_partial => {
                Resumed::Ended(Err(Error::new(ErrorKind::Cancelled, "not finished")))
            }
            () if files.is_empty() => Resumed::Runs(key),
            () => {
                marshalled.plan.drafts =
                    (!marshalled.plan.rewritten.is_empty()).then(Drafts::default);
                let drafts = marshalled.plan.drafts.clone();
                Resumed::Writes(Unrecorded { key, files, drafts })
            }
        })
    }

    /// Writes the records that the pool has queued, and gives the `ended` tasks their big outcomes
    /// back. Call it before those tasks' results are used, and not under the pool's lock.
    pub fn flush(&self, ended: &mut [super::Ended]) -> Result<()> {
        let flushed = self.journal.flush();
        for (slot, result, _) in ended {
            if let Some(outcome) = self.journal.take_back(*slot) {
                *result = Ok(outcome);
            }
        }
        flushed
    }

    /// Records a task that wrote files, before its caller can change them. An INOUT file is
    /// replaced only after that, or a resume after a kill could change it a second time.
    pub fn record(&self, task: Unrecorded, outcome: &Outcome) -> Result<()> {
        let drafts = (task.drafts).map_or_else(Vec::new, |it| crate::lock(&it).split_off(0));
        let new: HashMap<_, _> = drafts.iter().map(|it| (it.target(), it.path())).collect();
        let content = |path: PathBuf| {
            let path = path.canonicalize().unwrap_or(path);
            new.get(&*path).cloned().unwrap_or(path)
        };
        let files = digests(&Vec::from_iter(task.files.into_iter().map(content)))?;
        self.journal.append(task.key, &files, outcome)?;
        drafts.into_iter().try_for_each(Replacement::commit)
    }

    fn begin(&mut self, routine: &Routine) -> Result<()> {
        // Finding the code may need a worker, so the quick refusals come first.
        self.journal.check(routine, &self.options)?;
        let code = match &self.options.version {
            Some(version) => Code::named(version),
            None => Code::of_sites(&self.sites)?,
        };
        self.journal.begin(routine, code, &self.options)?;
        self.has_begun = true;
        Ok(())
    }
}

/// The digest of the constructor and the `on_every_worker` calls.
pub(crate) fn digest_of_setups(engine: &Engine) -> Result<Option<Digest>> {
    let state = engine.lock();
    if state.setups.iter().any(|it| it.dependencies.is_some()) {
        let why = "a journal cannot tell whether a data handle is the same as before, and this \
                   pool was set up with one";
        return Err(Error::argument(why));
    }
    let marshalled_calls = state.setup_calls();
    drop(state);
    let digests =
        (marshalled_calls.iter()).map(|marshalled| Digest::of_message(&marshalled.message, &[]));
    Ok((digests.collect::<Result<Vec<_>>>()?.into_iter()).reduce(Digest::then))
}

fn digests(files: &[PathBuf]) -> Result<Vec<Digest>> {
    files.iter().map(|path| Digest::of_file(path)).collect()
}
