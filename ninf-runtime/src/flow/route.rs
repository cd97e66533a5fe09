//! Choosing how a datum gets to a worker, so that it crosses a slow link at most once.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::{Datum, Incoming, RemoteStore, Replica};
use crate::data::Buffer;
use crate::store::file::{self, FileSpec, Found};
use crate::store::request::{Reach, Read, SMALL};
use crate::store::{Form, Kind};
use crate::{Error, ErrorKind, Result};

/// Bytes that the client can send.
#[derive(Clone)]
pub(crate) enum Payload {
    Memory(Arc<Buffer>),
    File(Box<Found>),
}

pub(crate) enum DataRoute {
    /// The value travels inside the call.
    Small(Read),
    /// The worker has a copy, or will have before anything that is sent now.
    Here(Arc<Replica>),
    Bring(Incoming, Way),
    /// A copy is on its way to a nearby worker. The store is woken when that has arrived.
    Wait,
    /// The datum is not ready after all.
    Unready,
}

pub(crate) enum Way {
    Open(FileSpec),
    Put(Form, Payload),
    Pull(Form, Arc<Replica>),
    /// The client fetches the copy and sends it on.
    Relay(Form, Arc<Replica>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    Host,
    Site,
    Far,
}

impl Payload {
    pub fn of(buffer: Buffer) -> Self {
        Self::Memory(Arc::new(buffer))
    }

    /// Fails if the payload is a file that has changed.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Memory(_) => Ok(()),
            Self::File(found) => file::open(&found.path, Some(found.stamp)).map(drop),
        }
    }
}

impl RemoteStore {
    fn distance(&self, other: &Self) -> Distance {
        match (self.host == other.host, self.site == other.site) {
            (true, _) => Distance::Host,
            (false, true) => Distance::Site,
            (false, false) => Distance::Far,
        }
    }

    fn may_pull_from(&self, source: &Self) -> bool {
        self.reach != Reach::None
            && (source.reach == Reach::Network
                || (source.reach == Reach::Host && self.host == source.host))
    }

    /// Fails if a transfer through the client would exceed the site's limit on a call.
    pub fn check_size(&self, bytes: u64) -> Result<()> {
        crate::marshal::check_size(bytes, self.max_size)
    }
}

impl Datum {
    /// Chooses the route to `store`. `is_open` says whether a source is worth trying.
    pub fn route(
        self: &Arc<Self>,
        store: &Arc<RemoteStore>,
        is_open: impl Fn(&RemoteStore) -> bool,
    ) -> Result<DataRoute> {
        let mut state = self.lock();
        if let (Some(form), Some(Payload::Memory(buffer))) = (&state.form, &state.origin)
            && form.bytes <= SMALL
            && form.kind != Kind::File
        {
            let (form, bytes) = (form.clone(), buffer.bytes().to_vec());
            return Ok(DataRoute::Small(Read::Small { form, bytes }));
        }
        let replicas = || state.replicas.iter().filter(|it| !it.is_taken());
        if let Some(replica) = replicas().find(|it| it.is_on(store)) {
            return Ok(DataRoute::Here(replica.clone()));
        }
        if !matches!(state.outcome, Some(Ok(()))) {
            return Ok(DataRoute::Unready);
        }
        // The newest of the nearest copies is chosen, to spread the load over the sources.
        let nearest = |is_present: bool| {
            let is_prompt = |it: &Replica| is_present || !it.is_delayed.load(SeqCst);
            let is_reachable = |it: &Replica| store.may_pull_from(&it.store) && is_open(&it.store);
            let sources = replicas()
                .filter(|it| it.is_present() == is_present && is_prompt(it) && is_reachable(it));
            let sources = sources
                .rev()
                .map(|it| (store.distance(&it.store), it.clone()));
            sources.min_by_key(|it| it.0)
        };
        let (source, coming) = (nearest(true), nearest(false).map(|it| it.0));
        let distance = source.as_ref().map_or(Distance::Far, |it| it.0);
        let file = (state.file.as_ref()).filter(|it| it.site.name() == store.site);
        let way = match (file, state.form.clone(), source, &state.origin) {
            (Some(file), ..) => Some(Way::Open(file.spec.clone())),
            _ if coming.is_some_and(|it| it < distance) => None,
            (_, Some(form), Some((Distance::Host | Distance::Site, source)), _)
            | (_, Some(form), Some((_, source)), None) => Some(Way::Pull(form, source)),
            (_, Some(form), _, Some(origin)) => Some(Way::Put(form, origin.clone())),
            (_, form, ..) => match (form.zip(replicas().find(|it| it.is_present())), &state.file) {
                (Some((form, source)), _) => Some(Way::Relay(form, source.clone())),
                _ if replicas().next().is_some() => None,
                (None, None) => return Ok(DataRoute::Unready),
                (None, Some(file)) => {
                    let why = format!("the data is a file on the site `{}`", file.site.name());
                    return Err(Error::new(ErrorKind::DataLost, why));
                }
            },
        };
        Ok(match way {
            Some(way) => DataRoute::Bring(Incoming::within(&mut state, self, store), way),
            None => {
                state.wake_later(&store.waker);
                DataRoute::Wait
            }
        })
    }

    /// Estimates the seconds to bring the datum to a worker, which may have no store yet.
    pub fn delay(&self, store: Option<&Arc<RemoteStore>>, site: &str, host: &str) -> f64 {
        let state = self.lock();
        let bytes = state.form.as_ref().map_or(0, |form| form.bytes);
        let mut replicas = state.replicas.iter().filter(|it| !it.is_taken());
        if bytes <= SMALL || replicas.any(|it| store.is_some_and(|store| it.is_on(store))) {
            return 0.0;
        }
        let is_near =
            |near: &dyn Fn(&RemoteStore) -> bool| state.replicas.iter().any(|it| near(&it.store));
        let (latency, rate) = match () {
            () if is_near(&|it| it.host == host) => (1e-4, 2e9),
            () if is_near(&|it| it.site == site) => (2e-3, 5e8),
            () => (5e-3, 1e8),
        };
        latency + bytes as f64 / rate
    }
}
