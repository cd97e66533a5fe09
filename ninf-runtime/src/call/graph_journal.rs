//! Lets a graph of deferred calls continue in a later process, from results that are saved on its site.
//!
//! A call is known by its routine, its arguments and the calls that made its inputs. Results are
//! saved in program order, so whatever a saved result came from is saved too.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use ninf_model::{Mode, Number, Param, Shape, Type};

use super::{Handle, Pool};
use crate::client::worker_call::Draft;
use crate::data::{Data, Repr};
use crate::flow::Saved;
use crate::journal::{Code, Digest, KeyedJournal, TaskKey, outcome};
use crate::pool::digest_of_setups;
use crate::{Arg, DataHandle, Error, JournalOptions, Result, Routine, Site, Value, lock, os};

pub(super) struct GraphJournal {
    site: Site,
    /// The number of the pool's setups, and their digest.
    setups: Mutex<(usize, Option<Digest>)>,
    file: Arc<Mutex<KeyedJournal>>,
    saver: Sender<Order>,
}

/// A call that the journal lacks.
pub(super) struct Unsaved {
    key: TaskKey,
    name: Digest,
    /// The handles that it writes, each with the extension of its file.
    results: Vec<(DataHandle<Value>, &'static str)>,
}

enum Order {
    Save(Unsaved),
    /// Answers once all earlier orders are done, with the error that has stopped the saving.
    Report(Sender<Result<()>>),
}

/// The one value of a record, so that a map's journal is refused as another routine's.
fn routine() -> Routine {
    let saved = Param::new(
        "saved",
        Mode::Out,
        Type::Number(Number::U8),
        Shape::Dynamic(Some(1)),
    );
    let method = ninf_model::Method::new(ninf_model::Method::DEFAULT, vec![saved]);
    let entry = ninf_model::Entry::new(
        "ninf",
        "deferred_calls",
        ninf_model::EntryKind::Function,
        vec![method],
    );
    Routine::new(&entry, &entry.methods[0])
}

impl<H> Pool<H> {
    /// Saves the results of the [deferred](crate::Call::defer) calls from now on, as files in `folder`
    /// on the pool's first site, and lists them in the `journal` here. A later run of the program
    /// then makes only the calls whose results are missing.
    pub fn journal_deferred(
        &self,
        journal: JournalOptions,
        folder: impl AsRef<Path>,
    ) -> Result<()> {
        let sites = self.engine().sites();
        let code = || {
            Ok(match &journal.version {
                Some(version) => Code::named(version),
                None => Code::of_sites(&sites)?,
            }
            .digests())
        };
        let file = Arc::new(Mutex::new(KeyedJournal::open(&journal, &routine(), code)?));
        let (site, (saver, orders)) = (sites[0].clone(), channel());
        let (there, folder, records) = (site.clone(), site.locate(folder.as_ref()), file.clone());
        let save_all = move || {
            let mut fault = Ok(());
            for order in orders {
                match order {
                    Order::Save(call) if fault.is_ok() => {
                        fault = call.save(&there, &folder, &records)
                    }
                    Order::Save(_) => {}
                    Order::Report(to) => drop(to.send(fault.clone())),
                }
            }
        };
        let thread = std::thread::Builder::new()
            .name("ninf-saver".to_owned())
            .spawn(save_all);
        thread.map_err(|error| Error::system("start a journal's thread", error))?;
        let journal = GraphJournal {
            site,
            setups: Mutex::default(),
            file,
            saver,
        };
        (self.handle.0.journal.set(journal))
            .map_err(|_| Error::argument("this pool's deferred calls have a journal already"))
    }
}

impl Unsaved {
    fn save(self, site: &Site, folder: &Path, journal: &Mutex<KeyedJournal>) -> Result<()> {
        // A call that has failed has nothing to save, and its error is reported elsewhere.
        if self.results.iter().any(|it| !it.0.will_exist()) {
            return Ok(());
        }
        let path = |at: usize, extension: &str| {
            PathBuf::from(format!("{}-{at}{extension}", os::hex(&self.name.0)))
        };
        let save = |(at, (handle, extension)): (usize, &(DataHandle<Value>, &str))| {
            handle.save_on(site, &folder.join(path(at, extension)))
        };
        let saved = self
            .results
            .iter()
            .enumerate()
            .map(save)
            .collect::<Result<Vec<_>>>();
        let saved = saved.map_err(|error| error.within("saving a result for the journal"))?;
        let text = serde_json::to_vec(&saved).map_err(Error::argument)?;
        lock(journal).record(self.key, vec![text.into()]).map(drop)
    }
}

pub(super) enum Found {
    /// Its handles have their values, so it need not run.
    Saved,
    Missing(Unsaved),
    /// It has an effect that no file on the site would keep, so it always runs.
    Unsavable,
}

impl GraphJournal {
    pub fn look_up(&self, pool: &Handle, draft: &mut Draft<'_, '_>) -> Result<Found> {
        let (routine, mut results) = (draft.routine.clone(), Vec::new());
        if routine.kind() == ninf_model::EntryKind::Class {
            let why = "a journal cannot skip a method, since its object would miss the call; defer \
                       functions, and pass their state as a data handle";
            return Err(Error::argument(why));
        }
        let params = routine.method().params.iter().zip(&draft.args);
        for (param, arg) in params.filter(|it| it.0.mode.is_returned()) {
            results.push(match (&arg.data, &param.ty) {
                (Data::Handle(_), Type::Number(Number::I128 | Number::U128)) => {
                    return Ok(Found::Unsavable);
                }
                (Data::Handle(handle), Type::Number(_) | Type::Any) => (handle.to_handle(), ".npy"),
                (Data::Handle(handle), Type::File) => (handle.to_handle(), ""),
                (Data::Value(value), _) if value.is_none() => continue,
                _ => return Ok(Found::Unsavable),
            });
        }
        if results.is_empty() || routine.has_callbacks() || draft.options.hints.is_setup {
            return Ok(Found::Unsavable);
        }
        let inputs = self.digest(pool, draft)?;
        let (key, record) = lock(&self.file).look_up(&inputs.0)?;
        let name = key.digest();
        let saved =
            record.and_then(|it| serde_json::from_slice::<Vec<Saved>>(it.first()?.as_bytes()).ok());
        let is_whole = |all: &Vec<Saved>| {
            all.len() == results.len() && all.iter().all(|it| it.is_intact(&self.site))
        };
        let Some(saved) = saved.filter(is_whole) else {
            return Ok(Found::Missing(Unsaved { key, name, results }));
        };
        pool.engine()?.skip(draft)?;
        for (at, ((handle, _), saved)) in results.iter().zip(saved).enumerate() {
            handle.resume(&self.site, saved, &pool.keeper())?;
            handle.set_lineage(name.then(Digest::of(&at.to_le_bytes())));
        }
        Ok(Found::Saved)
    }

    fn digest(
        &self,
        pool: &Handle,
        Draft { routine, args, .. }: &mut Draft<'_, '_>,
    ) -> Result<Digest> {
        let (engine, mut setups) = (pool.engine()?, lock(&self.setups));
        let made = engine
            .setups_made
            .load(std::sync::atomic::Ordering::Acquire);
        if setups.0 != made {
            *setups = (made, digest_of_setups(engine)?);
        }
        let mut digest =
            Digest::of(&routine.fingerprint().to_le_bytes()).then(setups.1.unwrap_or_default());
        for (param, arg) in routine.method().params.iter().zip(args) {
            if param.mode.is_sent() && matches!(arg.data, Data::View(..)) {
                *arg = std::mem::replace(arg, Arg::none()).into_value()?.into();
            }
            digest = digest.then(match &arg.data {
                _ if !param.mode.is_sent() => continue,
                Data::Handle(handle) => handle.to_handle().lineage()?,
                Data::Value(Value(Repr::Files(paths))) => {
                    let mut contents = paths.iter().flatten().map(|it| Digest::of_file(it));
                    contents.try_fold(Digest::default(), |all, next| next.map(|it| all.then(it)))?
                }
                Data::Value(value) => outcome::digest_of(value),
                Data::Failed(error) => return Err(error.clone()),
                Data::View(..) => continue,
            });
        }
        Ok(digest)
    }

    /// Has a call's results saved as they come. The call has just been deferred.
    pub fn save(&self, mut call: Unsaved) {
        for (at, (handle, _)) in call.results.iter_mut().enumerate() {
            // A clone keeps this value, whatever later calls do to the handle.
            *handle = handle.clone();
            handle.set_lineage(call.name.then(Digest::of(&at.to_le_bytes())));
        }
        let _ = self.saver.send(Order::Save(call));
    }

    /// Waits until the results so far have been saved.
    pub fn flush(&self) -> Result<()> {
        let (to, answer) = channel();
        let _ = self.saver.send(Order::Report(to));
        answer.recv().unwrap_or(Ok(()))
    }
}
