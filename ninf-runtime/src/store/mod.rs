//! The data that a worker keeps for data handles.
//!
//! The client decides what each worker holds, and says so in [`request`]s. The worker only chooses
//! how to hold it: see [`body`]. [`lend`] gives stored data to a routine, [`operations`] does all the
//! rest, and [`peer`] moves it between workers.

mod body;
pub(crate) mod file;
mod lend;
pub(crate) mod npy;
mod operations;
mod peer;
pub(crate) mod request;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

pub(crate) use crate::marshal::{Form, Kind, fit};
pub(crate) use lend::StoredArguments;
pub(crate) use operations::ReceivedOperation;
#[cfg(fuzzing)]
pub(crate) use peer::fuzzing::exercise as exercise_peers;

use self::body::{Body, Item};
use self::request::Key;
use crate::os::files::Scratch;
use crate::transport::Secret;
use crate::{Error, ErrorKind, Result, lock};

pub(crate) struct Store {
    stored: Arc<Mutex<Items>>,
    scratch: Arc<Scratch>,
    secret: Secret,
    limit: u64,
    server: Option<request::Address>,
    dialler: Option<peer::Dialler>,
}

/// Lets another thread read a store, so that a fetch need not wait for a long routine.
#[derive(Default)]
pub(crate) struct Window(Arc<Mutex<Items>>);

/// The stored items, which the threads that serve other workers share.
#[derive(Default)]
struct Items {
    /// Each item comes with the `clock` of its last use.
    items: HashMap<Key, (Arc<Item>, u64)>,
    clock: u64,
    in_memory: u64,
}

impl Items {
    fn get(&mut self, key: Key) -> Option<Arc<Item>> {
        self.clock += 1;
        let (item, used) = self.items.get_mut(&key)?;
        *used = self.clock;
        Some(item.clone())
    }

    fn insert(&mut self, key: Key, item: Arc<Item>) {
        self.remove(key);
        (self.clock, self.in_memory) = (self.clock + 1, self.in_memory + item.in_memory());
        self.items.insert(key, (item, self.clock));
    }

    fn remove(&mut self, key: Key) -> Option<Arc<Item>> {
        let (item, _) = self.items.remove(&key)?;
        self.in_memory -= item.in_memory();
        Some(item)
    }

    /// Gives an item a new body, unless it has been removed or replaced meanwhile.
    fn replace(&mut self, key: Key, old: &Arc<Item>, body: Body) -> Arc<Item> {
        let new = Item::new(old.form.clone(), body);
        if let Some((item, _)) = (self.items.get_mut(&key)).filter(|it| Arc::ptr_eq(&it.0, old)) {
            self.in_memory = self.in_memory - old.in_memory() + new.in_memory();
            *item = new.clone();
        }
        new
    }
}

/// Returns the item, after moving a big one into memory that other processes can map.
fn shareable(stored: &Mutex<Items>, key: Key) -> Result<Arc<Item>> {
    // Without this lock, workers that ask at the same time would each get their own block.
    static CONVERTING: Mutex<()> = Mutex::new(());
    let get = || lock(stored).get(key).ok_or_else(missing);
    let item = get()?;
    if !item.is_worth_sharing() {
        return Ok(item);
    }
    drop(item);
    let (_alone, item) = (lock(&CONVERTING), get()?);
    Ok(match item.to_shared() {
        Some(body) => lock(stored).replace(key, &item, body),
        None => item,
    })
}

fn missing() -> Error {
    Error::new(ErrorKind::DataLost, "the worker does not have the data")
}

impl Store {
    pub fn new(window: &Window, scratch: Arc<Scratch>, secret: Secret) -> Self {
        Self {
            stored: window.0.clone(),
            scratch,
            secret,
            limit: u64::MAX,
            server: None,
            dialler: None,
        }
    }

    fn get(&self, key: Key) -> Result<Arc<Item>> {
        lock(&self.stored).get(key).ok_or_else(missing)
    }

    /// Stores an item. It fails, and drops the item, if neither memory nor disk has room.
    fn insert(&self, key: Key, item: Arc<Item>) -> Result<()> {
        let mut stored = lock(&self.stored);
        stored.insert(key, item);
        if stored.in_memory <= self.limit {
            return Ok(());
        }
        drop(stored);
        self.spill().map_err(|error| {
            lock(&self.stored).remove(key);
            let place = "the worker's data is over its `data_memory`, and cannot go to its disk";
            error.with_kind(ErrorKind::Resource).within(place)
        })
    }

    /// Spills the least recently used items to disk, until an eighth of the limit is free.
    fn spill(&self) -> Result<()> {
        let mut order: Vec<(u64, Key)> = (lock(&self.stored).items.iter())
            .filter(|(_, (item, _))| item.in_memory() > 0)
            .map(|(&key, &(_, used))| (used, key))
            .collect();
        order.sort_unstable();
        for (_, key) in order {
            if lock(&self.stored).in_memory <= self.limit - self.limit / 8 {
                break;
            }
            let item = self.get(key)?;
            let body = item.to_disk(&self.scratch)?;
            lock(&self.stored).replace(key, &item, body);
        }
        Ok(())
    }
}
