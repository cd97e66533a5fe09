//! Waiting for data, fetching it, and writing it to files. These run on the caller's thread.

use std::future::poll_fn;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use ninf_model::Order;

use super::datum::{SiteFile, Want};
use super::{
    DataHandle, Datum, Incoming, Keeper, Move, Payload, Readiness, RemoteStore, Replica,
    StoreGuard, Waiter,
};
use crate::client::Worker;
use crate::client::interrupt::{self, thread_waker};
use crate::client::offload::offload;
use crate::data::Buffer;
use crate::os::files::file_error;
use crate::pool::is_loss;
use crate::store::file::{self, Draft, FileSpec, Stamp};
use crate::store::request::{self, Key, StoreOperation};
use crate::store::{Form, Kind};
use crate::{Error, ErrorKind, FromValue, Result, Site, Value, lock};

/// The most that is fetched in one reply.
const PIECE: u64 = 32 << 20;

/// How often a piece is asked for again, after its connection broke.
const ATTEMPTS: usize = 8;

/// Receives a piece and its offset. It is called at least once, and pieces may be repeated.
type Take<'a> = &'a mut dyn FnMut(&Form, u64, &[u8]) -> Result<()>;

impl<T> DataHandle<T> {
    /// Waits until the data exists. If the call that makes it fails, or one that it depends on,
    /// this is the error of the first that did.
    pub fn wait(&self) -> Result<()> {
        self.settled().map(drop)
    }

    /// As [`wait`](Self::wait), for async code.
    pub async fn wait_async(&self) -> Result<()> {
        self.attended()?.0.ready().await
    }

    /// As [`fetch`](Self::fetch), for async code.
    pub async fn fetch_async<R: FromValue>(&self) -> Result<R> {
        let (want, keeper) = self.attended()?;
        want.ready().await?;
        let fetch = move || {
            let _keeper = keeper;
            want.fetch_value()
        };
        offload(fetch).await?.get()
    }

    /// Waits for the data, and gives a copy: a `Vec`, an ndarray array, one number, a `String` or
    /// a type of your own. A file gives its bytes.
    ///
    /// A result that is declared as `a(m, n)` comes column-major, as from an ordinary call. All
    /// other arrays come row-major.
    pub fn fetch<R: FromValue>(&self) -> Result<R> {
        let (want, _keeper) = self.settled()?;
        want.fetch_value()?.get()
    }

    /// Fetches the data into a local file. Numbers are written in the `.npy` format if the name
    /// ends so, and otherwise raw and row-major. What was at the path stays until all has arrived.
    pub fn fetch_to(&self, path: impl AsRef<Path>) -> Result<()> {
        let (want, _keeper) = self.settled()?;
        want.check_format(path.as_ref())?;
        let is_raw = !file::is_npy(path.as_ref());
        let (mut draft, mut columns): (Option<(Form, Draft)>, _) = (None, None);
        want.stream(&mut |form, offset, piece| {
            if is_raw && form.order == Order::ColumnMajor {
                return collect(&mut columns, form, offset, piece);
            }
            draft.take_if(|it| it.0 != *form);
            let (_, draft) = match &mut draft {
                Some(draft) => draft,
                none => none.insert((form.clone(), Draft::begin(path.as_ref(), form)?)),
            };
            draft.write(offset, piece)
        })?;
        if let Some((form, buffer)) = columns {
            let rows = form.reorder(&buffer, Order::RowMajor)?;
            let form = form.in_order(Order::RowMajor);
            let whole = Draft::begin(path.as_ref(), &form)?;
            whole.write(0, rows.bytes())?;
            draft = Some((form, whole));
        }
        draft.map_or(Ok(()), |it| it.1.commit().map(drop))
    }

    /// As [`fetch_to`](Self::fetch_to), into a file on a site. Gives a handle to that file, which
    /// can be [saved](Self::save). If no worker there has the data, one is started to write it.
    pub fn store(&self, site: &Site, path: impl AsRef<Path>) -> Result<Self> {
        let is_result = lock(&self.cell).want()?.is_result;
        let (form, spec) = self.write_on(site, path.as_ref(), false)?;
        let mut datum = Datum::on_site(SiteFile::new(site, spec), Some(form.checked()?));
        datum.is_result = is_result;
        Ok(Self::holding(datum))
    }

    /// Waits as [`wait`](Self::wait) does, and leaves a failure to be reported by others.
    pub(crate) fn will_exist(&self) -> bool {
        let Ok((want, _keeper)) = self.attended() else {
            return false;
        };
        loop {
            match want.readiness() {
                (Readiness::Pending(_), seen) if want.sleep(seen).is_ok() => {}
                (readiness, _) => return matches!(readiness, Readiness::Ready(_)),
            }
        }
    }

    pub(super) fn write_on(
        &self,
        site: &Site,
        path: &Path,
        makes_folder: bool,
    ) -> Result<(Form, FileSpec)> {
        let (want, _keeper) = self.settled()?;
        want.check_format(path)?;
        let path = site.locate(path);
        let write = |store: &RemoteStore, key| {
            let path = path.clone().into();
            match makes_folder {
                true => store.ask(StoreOperation::Save { key, path }, None),
                false => store.ask(StoreOperation::Write { key, path }, None),
            }
        };
        let answer = loop {
            want.wait()?;
            let Some(replica) = want.replica(|it| it.site == site.name()) else {
                let temporary = TemporaryWorker::begin(site)?;
                break write(&temporary.store, temporary.put(&want)?)?;
            };
            if let Some(answer) = want.survive(&replica, write(&replica.store, replica.key))? {
                break answer;
            }
        };
        Ok(request::decode(answer.bytes())?.0)
    }

    /// As [`wait`](Self::wait), and gives its [`info`](Self::info) with the type and the shape.
    /// For a file on a site, that may start a worker.
    pub fn wait_for_info(&self) -> Result<crate::DataInfo> {
        let (want, _keeper) = self.settled()?;
        let state = want.lock();
        let unseen = state.file.clone().filter(|_| state.form.is_none());
        drop(state);
        unseen.map(|file| want.open(&file)).transpose()?;
        Ok(self.info())
    }

    fn settled(&self) -> Result<(Want, Option<Keeper>)> {
        let (want, keeper) = self.attended()?;
        want.wait().map(|()| (want, keeper))
    }

    /// Gives the present value, and has its pool get on with making that.
    fn attended(&self) -> Result<(Want, Option<Keeper>)> {
        let cell = lock(&self.cell);
        let (want, keeper) = (cell.want()?, cell.keeper.clone());
        drop(cell);
        let engine = keeper.as_ref().and_then(|it| it.engine());
        if let (Readiness::Pending(_), Some(engine)) = (want.readiness().0, engine) {
            engine.refuse_nesting()?;
            engine.attend();
        }
        Ok((want, keeper))
    }
}

impl Datum {
    async fn ready(&self) -> Result<()> {
        poll_fn(|context| match self.readiness() {
            (Readiness::Ready(_), _) => Poll::Ready(Ok(())),
            (Readiness::Failed(error), _) => Poll::Ready(Err(error.collected())),
            (Readiness::Pending(_), seen) => {
                self.watch(seen, Waiter::Wake(context.waker().clone()));
                Poll::Pending
            }
        })
        .await
    }

    fn fetch_value(self: &Arc<Self>) -> Result<Value> {
        let (form, buffer) = self.fetch()?;
        let order = match self.is_result {
            true => form.order,
            false => Order::RowMajor,
        };
        form.join(buffer)?.into_order(order)
    }

    fn wait(&self) -> Result<()> {
        loop {
            match self.readiness() {
                (Readiness::Ready(_), _) => return Ok(()),
                (Readiness::Failed(error), _) => return Err(error.collected()),
                (Readiness::Pending(_), seen) => self.sleep(seen)?,
            }
        }
    }

    fn sleep(&self, seen: u64) -> Result<()> {
        self.watch(seen, Waiter::Wake(thread_waker().1));
        interrupt::park()
    }

    /// Returns the site that has the datum as a file, unless the client has a copy too.
    pub(super) fn only_site(&self) -> Option<String> {
        let state = self.lock();
        let file = state.file.as_ref().filter(|_| state.origin.is_none());
        file.map(|it| it.site.name().to_owned())
    }

    /// Makes sure that the client has a copy.
    pub(super) fn bring_home(self: &Arc<Self>) -> Result<()> {
        if self.lock().origin.is_none() {
            let (_, buffer) = self.fetch()?;
            self.lock().origin = Some(Payload::of(buffer));
        }
        Ok(())
    }

    /// Fetches data that is about to be lost, if it is still wanted and cannot be made again.
    pub fn rescue(self: Arc<Self>) {
        let want = Want::new(self);
        let state = want.lock();
        let is_needed = state.wants > 1 && state.recipe.is_none();
        drop(state);
        if is_needed && let Err(error) = want.bring_home() {
            tracing::warn!(%error, "data could not be saved before its allocation's end");
        }
    }

    pub(super) fn fetch(self: &Arc<Self>) -> Result<(Form, Buffer)> {
        let mut whole = None;
        self.stream(&mut |form, offset, piece| collect(&mut whole, form, offset, piece))?;
        Ok(whole.expect("there is at least one piece"))
    }

    /// Refuses a raw file for a column-major result. Some readers would expect it row by row and
    /// others as the routine has it, and the file could not tell them.
    fn check_format(&self, path: &Path) -> Result<()> {
        let order = self.lock().form.as_ref().map(|it| it.order);
        if self.is_result && order == Some(Order::ColumnMajor) && !file::is_npy(path) {
            let why = "a raw file cannot say that the matrix is column-major; name a `.npy` file";
            return Err(Error::argument(why).within(path.display()));
        }
        Ok(())
    }

    fn replica(&self, is_wanted: impl Fn(&RemoteStore) -> bool) -> Option<Arc<Replica>> {
        let is_good = |it: &&Arc<Replica>| it.is_usable() && is_wanted(&it.store);
        self.lock().replicas.iter().find(is_good).cloned()
    }

    /// Passes `result` on, or records that the replica is gone and returns `None`.
    fn survive<T>(&self, replica: &Arc<Replica>, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if is_loss(&error) => replica.store.mark_lost(&error),
            Err(error) if error.kind() == ErrorKind::DataLost => self.forget(replica),
            result => return result.map(Some),
        }
        Ok(None)
    }

    fn stream(self: &Arc<Self>, take: Take<'_>) -> Result<()> {
        loop {
            self.wait()?;
            let (_, seen) = self.readiness();
            let state = self.lock();
            let (form, origin, file) =
                (state.form.clone(), state.origin.clone(), state.file.clone());
            drop(state);
            match (form, origin, self.replica(|_| true), file) {
                (Some(form), Some(origin), ..) => return origin.stream(&form, take),
                (Some(form), _, Some(replica), _) => {
                    if self
                        .survive(&replica, self.get(&replica, &form, take))?
                        .is_some()
                    {
                        return Ok(());
                    }
                }
                (.., Some(file)) => {
                    let (_temporary, replica, form) = self.open(&file)?;
                    return self.get(&replica, &form, take);
                }
                _ if self.lock().replicas.is_empty() => {}
                _ => self.sleep(seen)?,
            }
        }
    }

    fn get(&self, replica: &Replica, form: &Form, take: Take<'_>) -> Result<()> {
        let (key, store) = (replica.key, &replica.store);
        let most = PIECE.min(store.max_size / 2).max(1);
        let start = Instant::now();
        for offset in (0..form.bytes.max(1)).step_by(most as usize) {
            let len = most.min(form.bytes - offset);
            let ask = || store.ask(StoreOperation::Get { key, offset, len }, None);
            let mut piece = ask()?;
            for _ in 0..ATTEMPTS {
                if len > 0 && piece.bytes().is_empty() {
                    piece = ask()?;
                }
            }
            if piece.bytes().len() as u64 != len {
                return Err(Error::protocol("the worker sent other data"));
            }
            take(form, offset, piece.bytes())?;
        }
        store.record(self, Move::Fetched, form.bytes, Some(start.elapsed()));
        Ok(())
    }

    /// Starts a temporary worker, and has it open the datum's file.
    pub(super) fn open(
        self: &Arc<Self>,
        file: &SiteFile,
    ) -> Result<(TemporaryWorker, Arc<Replica>, Form)> {
        let temporary = TemporaryWorker::begin(&file.site)?;
        // A twin gets the replica, so that no task counts on a worker that is about to end.
        let twin = Arc::new(Self::on_site(file.clone(), None));
        let incoming = Incoming::new(&twin, &temporary.store);
        let (replica, file) = (incoming.replica.clone(), file.spec.clone());
        let key = replica.key;
        incoming.open(
            temporary
                .store
                .ask(StoreOperation::Open { key, file }, None)?
                .bytes(),
        )?;
        let (found, mut state) = (twin.lock(), self.lock());
        if state.form.is_none() {
            (state.form, state.file) = (found.form.clone(), found.file.clone());
        }
        Ok((
            temporary,
            replica,
            found.form.clone().expect("it has just been opened"),
        ))
    }
}

/// Puts a piece into the `whole` of its data.
fn collect(
    whole: &mut Option<(Form, Buffer)>,
    form: &Form,
    offset: u64,
    piece: &[u8],
) -> Result<()> {
    // Data that has been made again need not have the same size.
    whole.take_if(|it| it.0 != *form);
    let (_, buffer) = match whole {
        Some(whole) => whole,
        none => none.insert((form.clone(), form.buffer()?)),
    };
    buffer.bytes_mut()[offset as usize..][..piece.len()].copy_from_slice(piece);
    Ok(())
}

impl Payload {
    fn stream(&self, form: &Form, take: Take<'_>) -> Result<()> {
        let found = match self {
            Self::Memory(buffer) => return take(form, 0, buffer.bytes()),
            Self::File(found) => found,
        };
        let (file, _) = file::open(&found.path, Some(found.stamp))?;
        let mut piece = vec![0; PIECE.min(form.bytes) as usize];
        for offset in (0..form.bytes.max(1)).step_by(PIECE as usize) {
            let piece = &mut piece[..PIECE.min(form.bytes - offset) as usize];
            (file.read_exact_at(piece, found.offset + offset))
                .map_err(|error| file_error("read", &found.path, &error))?;
            self.check()?;
            take(form, offset, piece)?;
        }
        Ok(())
    }
}

/// Returns the size and time of a file on a site. This host or the login node is tried first, so
/// that no job has to wait in a queue.
pub(super) fn stamp(SiteFile { site, spec }: &SiteFile) -> Result<Option<Stamp>> {
    let whole = |path: &Path| FileSpec::new(path, Some(Kind::File));
    let look_from = |site: &Site| {
        let (key, file) = (super::serial(), whole(spec.path.as_ref()));
        let answer = TemporaryWorker::begin(site)?
            .store
            .ask(StoreOperation::Open { key, file }, None)?;
        let ((_, found), _): ((Form, FileSpec), _) = request::decode(answer.bytes())?;
        Ok(found.stamp)
    };
    let near = match site.path_here(spec.path.as_ref()) {
        Some(path) => Some(whole(&path).find().map(|it| Some(it.stamp))),
        None => site.login_node().as_ref().map(look_from),
    };
    match near {
        Some(Ok(stamp)) => Ok(stamp),
        Some(Err(error)) if site.settings().is_local || error.kind() == ErrorKind::Cancelled => {
            Err(error)
        }
        // The file may be on a disk that only the nodes have.
        _ => look_from(site),
    }
}

/// A worker that is started only to reach a site's disk.
pub(super) struct TemporaryWorker {
    store: StoreGuard,
    _worker: Worker,
}

impl TemporaryWorker {
    fn begin(site: &Site) -> Result<Self> {
        let worker = site.start_workers(1)?.remove(0);
        worker.wait_ready()?;
        Ok(Self {
            store: StoreGuard::new(
                site,
                &worker,
                Arc::default(),
                Default::default(),
                Waker::noop().clone(),
            ),
            _worker: worker,
        })
    }

    fn put(&self, datum: &Arc<Datum>) -> Result<Key> {
        let state = datum.lock();
        let (own, file) = (
            state.form.clone().zip(state.origin.clone()),
            state.file.clone(),
        );
        drop(state);
        if let Some(file) = file.filter(|it| it.site.name() == self.store.site) {
            let (key, file) = (super::serial(), file.spec);
            return self
                .store
                .ask(StoreOperation::Open { key, file }, None)
                .map(|_| key);
        }
        let fetched = || datum.fetch().map(|(form, it)| (form, Payload::of(it)));
        let ((form, payload), key) = (own.map_or_else(fetched, Ok)?, super::serial());
        let (bytes, to_disk) = (form.bytes, self.store.is_too_big(form.bytes));
        payload
            .check()
            .and_then(|()| self.store.check_size(bytes))?;
        (self.store).ask(StoreOperation::Put { key, form, to_disk }, Some(&payload))?;
        payload.check()?;
        self.store.record(datum, Move::Sent, bytes, None);
        Ok(key)
    }
}
