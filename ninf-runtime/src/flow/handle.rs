//! The data handle that users hold, and the ways to make one.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ninf_model::Type;

use super::datum::{SiteFile, Want};
use super::{Counters, Datum, Payload, Traffic};
use crate::data::{Data, HandleArg, Repr};
use crate::pool::Engine;
use crate::store::file::{FileSpec, reshape};
use crate::store::{Form, Kind};
use crate::{Arg, Element, Error, ErrorKind, Input, Result, Site, Value, lock};

/// An array or a file that stays where it is used. `T` is its element type, `PathBuf` for a file,
/// `String` for text, or [`Value`] if the type is known only at run time.
///
/// Pass `&handle` for an IN parameter and `&mut handle` for one that the routine writes. The
/// handle stands for the call's result from the moment that the call starts, so calls that are
/// [deferred](crate::Call::defer) give the results of program order.
///
/// A clone stands for the value that the handle has now, and copies no data. A value is freed on
/// all workers when its last handle goes. A handle to a result keeps its pool or worker open.
///
/// ```standalone_crate
/// use ninf_runtime::{DataHandle, ninf_remote};
///
/// #[ninf_remote]
/// fn double(x: &mut [f64]) {
///     x.iter_mut().for_each(|x| *x *= 2.0);
/// }
///
/// #[ninf_runtime::main]
/// fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
///     let pool = client.site("local")?.pool(2)?;
///     let mut x = DataHandle::new(vec![1.0; 1000])?;
///     for _ in 0..10 {
///         double::remote(&pool, &mut x).defer()?;
///     }
///     assert_eq!(x.fetch::<Vec<f64>>()?, [1024.0; 1000]);
///     assert_eq!(x.info().traffic.sent, 8000);
///     Ok(())
/// }
/// ```
pub struct DataHandle<T> {
    pub(super) cell: Arc<Mutex<Cell>>,
    element: PhantomData<fn() -> T>,
}

/// What becomes of a [`DataHandle`]'s data between calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataMode {
    /// No worker keeps it after a call has read it. A result can therefore be passed only once.
    Volatile,
    /// It stays on its worker: calls that change it run there, and others may get a copy.
    Sticky,
    /// Ninf moves and copies it as needed.
    #[default]
    Persistent,
}

/// What is known of a [`DataHandle`] at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataInfo {
    /// The type of its elements.
    pub ty: Option<Type>,
    /// Empty for all but arrays of numbers.
    pub shape: Option<Vec<usize>>,
    /// Its size in bytes.
    pub bytes: Option<u64>,
    /// Its mode.
    pub mode: DataMode,
    /// `None` while the call that makes it has not ended.
    pub outcome: Option<Result<()>>,
    /// The site of each worker that has a copy.
    pub copies: Vec<String>,
    /// The site and the path, if it is a file on a site.
    pub file: Option<(String, PathBuf)>,
    /// The bytes moved for all the values that this handle has had.
    pub traffic: Traffic,
}

/// What a [`DataHandle`] can be made of: the [`Element`] types, `PathBuf`, `String` and [`Value`].
pub trait DataType: sealed::Typed {}

mod sealed {
    pub trait Typed {
        const KIND: Option<crate::store::Kind>;
    }
}

impl<T: sealed::Typed> DataType for T {}

impl<T: Element> sealed::Typed for T {
    const KIND: Option<Kind> = Some(Kind::Number(T::NUMBER));
}

impl sealed::Typed for PathBuf {
    const KIND: Option<Kind> = Some(Kind::File);
}

impl sealed::Typed for String {
    const KIND: Option<Kind> = Some(Kind::Text);
}

impl sealed::Typed for Value {
    const KIND: Option<Kind> = None;
}

impl HandleArg {
    /// The data handle's cell, whose value is taken when the call starts.
    pub(super) fn cell(&self) -> Arc<Mutex<Cell>> {
        let cell = self.state.clone().downcast();
        cell.expect("only a data handle makes this argument")
    }

    pub(crate) fn to_handle(&self) -> DataHandle<Value> {
        DataHandle::sharing(self.cell())
    }
}

impl<T> DataHandle<T> {
    pub(crate) fn pass(&self, is_mutable: bool) -> Arg<'static, 'static> {
        let state = self.cell.clone();
        Arg::new(Data::Handle(HandleArg { state, is_mutable }))
    }
}

/// A keeper holds a pool or a worker open for as long as a result is there.
pub(crate) type Keeper = Arc<dyn Keeps>;

pub(crate) trait Keeps: Send + Sync {
    /// Returns the engine that schedules calls with data handles, once it has started.
    fn engine(&self) -> Option<&Arc<Engine>>;
}

#[derive(Clone, Default)]
pub(crate) struct Cell {
    /// This field is dropped before the keeper, which may end the workers.
    want: Option<Want>,
    pub(super) keeper: Option<Keeper>,
    pub(super) mode: DataMode,
    /// The kind of data that the handle may hold.
    pub(super) kind: Option<Kind>,
    is_spent: bool,
    counters: Option<Arc<Counters>>,
}

impl Cell {
    pub(super) fn want(&self) -> Result<Want> {
        self.want.clone().ok_or_else(|| match self.is_spent {
            true => Error::new(
                ErrorKind::DataLost,
                "the data handle is volatile, and has been used; give it another mode to use it twice",
            ),
            false => Error::argument("the data handle is empty; pass it for an OUT parameter first"),
        })
    }

    /// Empties a volatile handle once a call has taken its result as an input.
    pub(super) fn spend(&mut self, datum: &Datum) {
        if self.mode == DataMode::Volatile && datum.maker.is_some() {
            self.is_spent |= self.want.take_if(|it| it.id == datum.id).is_some();
        }
    }

    pub(super) fn rebind(&mut self, mut datum: Datum, keeper: &Keeper) -> Arc<Datum> {
        datum.counters = self
            .counters
            .get_or_insert_with(|| datum.counters.clone())
            .clone();
        let datum = Arc::new(datum);
        self.want
            .insert(Want::new(datum.clone()))
            .set_sticky(self.mode == DataMode::Sticky);
        if !(self.keeper.as_ref()).is_some_and(|it| Arc::ptr_eq(it, keeper)) {
            self.keeper = Some(keeper.clone());
        }
        datum
    }
}

impl<T: DataType> DataHandle<T> {
    /// Makes a handle to data in this process. An owned `Vec` or array is moved, and anything
    /// borrowed is copied. For a file, give its path.
    pub fn new<'i>(value: impl Input<'i, T>) -> Result<Self> {
        DataHandle::from_arg(Arg::input(value))?.cast()
    }

    /// Makes a handle to a local file, which is read when a worker needs it. Numbers are in the
    /// `.npy` format, or else raw and flat. It is an error if the file has changed by then.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_file(&FileSpec::new(path.as_ref(), T::KIND))
    }

    /// Makes a handle to a file on a site, which its workers read there. A relative path starts
    /// from their work directory, and `~` is the home folder.
    ///
    /// This waits until the file has been looked at, for which a site on another machine starts a
    /// worker. If that fails, using the handle gives the error.
    pub fn on_site(site: &Site, path: impl AsRef<Path>) -> Self {
        Self::of_site_file(site, FileSpec::new(path.as_ref(), T::KIND))
    }

    /// Makes a handle to pass for an OUT file, or to [`call_into`](crate::Call::call_into).
    pub fn empty() -> Self {
        Self::of(Cell {
            kind: T::KIND,
            ..Cell::default()
        })
    }
}

impl DataHandle<Value> {
    /// As [`new`](Self::new), for any argument of a dynamic call.
    pub fn from_arg(arg: Arg<'_, '_>) -> Result<Self> {
        let value = match arg.data {
            Data::Handle(passed) => return Ok(Self::of(lock(&passed.cell()).clone())),
            Data::Failed(error) => return Err(error),
            Data::Value(Value(Repr::Files(paths))) => {
                let [Some(path)] = &paths[..] else {
                    return Err(Error::argument("a data handle stands for exactly one file"));
                };
                return Self::of_file(&FileSpec::new(path, Some(Kind::File)));
            }
            Data::Value(value) => value,
            Data::View(..) => arg.into_value()?,
        };
        let (form, buffer) = Form::split(value)?;
        let form = form
            .checked()
            .map_err(|_| Error::argument("the array has too many dimensions"))?;
        Ok(Self::holding(Datum::at_client(form, Payload::of(buffer))))
    }

    /// As [`from_file`](Self::from_file), or with a site as [`on_site`](Self::on_site), for a type
    /// that is known only at run time.
    pub fn from_file_as(site: Option<&Site>, path: impl AsRef<Path>, ty: &Type) -> Result<Self> {
        let spec = FileSpec::new(path.as_ref(), Kind::of(ty));
        match site {
            Some(site) => {
                let handle = Self::of_site_file(site, spec);
                handle.wait().map(|()| handle)
            }
            None => Self::of_file(&spec),
        }
    }
}

impl<T> DataHandle<T> {
    pub(super) fn of(cell: Cell) -> Self {
        Self::sharing(Arc::new(Mutex::new(cell)))
    }

    pub(super) fn sharing(cell: Arc<Mutex<Cell>>) -> Self {
        let element = PhantomData;
        Self { cell, element }
    }

    /// Gives `handle` the type `T` without a check. `None` gives an empty handle.
    pub(crate) fn typed(handle: Option<DataHandle<Value>>) -> Self {
        handle.map_or_else(|| Self::of(Cell::default()), |it| Self::sharing(it.cell))
    }

    /// The same handle. Unlike a clone, it follows this one to its later values.
    #[must_use]
    pub fn alias(&self) -> Self {
        Self::sharing(self.cell.clone())
    }

    pub(super) fn holding(datum: Datum) -> Self {
        Self::of(Cell {
            kind: datum.kind,
            counters: Some(datum.counters.clone()),
            want: Some(Want::new(datum.into())),
            ..Cell::default()
        })
    }

    fn of_file(spec: &FileSpec) -> Result<Self> {
        let found = spec.find()?;
        let form = found.form.clone();
        let origin = (found.reordered()?).map_or_else(|| Payload::File(found.into()), Payload::of);
        Ok(Self::holding(Datum::at_client(form, origin)))
    }

    pub(super) fn of_site_file(site: &Site, spec: FileSpec) -> Self {
        let mut file = SiteFile::new(site, spec);
        if file.spec.stamp.is_none() {
            match super::transfer::stamp(&file) {
                Ok(stamp) => file.spec.stamp = stamp,
                Err(error) => {
                    let datum = Datum::new(file.spec.kind, None);
                    datum.fail(&error);
                    return Self::holding(datum);
                }
            }
        }
        Self::holding(Datum::on_site(file, None))
    }

    /// The same handle in this mode.
    #[must_use]
    pub fn with_mode(self, mode: DataMode) -> Self {
        let mut cell = lock(&self.cell);
        cell.mode = mode;
        if let Some(want) = &mut cell.want {
            want.set_sticky(mode == DataMode::Sticky);
        }
        drop(cell);
        self
    }

    /// The same numbers, in row-major order, with this shape. It is not for a call's result.
    pub fn with_shape(self, shape: &[usize]) -> Result<Self> {
        let cell = lock(&self.cell).clone();
        let want = cell.want()?;
        want.check()?;
        let state = want.lock();
        let (file, own, origin) = (state.file.clone(), state.form.clone(), state.origin.clone());
        drop(state);
        let mut form = own.clone();
        form.as_mut().map(|it| reshape(it, shape)).transpose()?;
        let datum = match (file, form, origin) {
            (Some(mut file), form, _) => {
                file.spec.shape = Some(shape.to_vec());
                Datum::on_site(*file, form)
            }
            (None, Some(form), Some(origin)) if want.maker.is_none() => {
                let origin = match own.filter(|own| own.order != form.order) {
                    Some(own) => Payload::of(own.reorder(&want.fetch()?.1, form.order)?),
                    None => origin,
                };
                Datum::at_client(form, origin)
            }
            _ => {
                return Err(Error::argument(
                    "a call's result has the shape that the call gives it",
                ));
            }
        };
        Ok(Self::holding(datum).with_mode(cell.mode))
    }

    /// The same handle without its type.
    pub fn erase(self) -> DataHandle<Value> {
        DataHandle::sharing(self.cell)
    }

    /// The same handle as another type. It is an error if the data is known not to have that.
    pub fn cast<U: DataType>(self) -> Result<DataHandle<U>> {
        let mut cell = lock(&self.cell);
        let actual = cell.want.as_ref().and_then(|it| it.kind).or(cell.kind);
        if let Some((actual, wanted)) = actual.zip(U::KIND).filter(|(a, b)| a != b) {
            let why = format!("expected {wanted}, but the data handle has {actual}");
            return Err(Error::argument(why));
        }
        cell.kind = U::KIND.or(cell.kind);
        drop(cell);
        Ok(DataHandle::sharing(self.cell))
    }

    /// What is known now, without waiting.
    pub fn info(&self) -> DataInfo {
        let cell = lock(&self.cell);
        let mut info = DataInfo {
            ty: cell.kind.map(Kind::to_type),
            shape: None,
            bytes: None,
            mode: cell.mode,
            outcome: None,
            copies: Vec::new(),
            file: None,
            traffic: (cell.counters.as_ref().map(|it| it.read())).unwrap_or_default(),
        };
        match cell.want() {
            Err(error) => info.outcome = Some(Err(error)),
            Ok(want) => {
                // `readiness` notices a loss. With a recipe it would also make the data again.
                if want.lock().recipe.is_none() {
                    want.readiness();
                }
                info.shape = want.known_shape();
                let state = want.lock();
                let present = state.replicas.iter().filter(|it| it.is_usable());
                info.copies = present.map(|it| it.store.site.clone()).collect();
                let kind = state.form.as_ref().map(|it| it.kind).or(want.kind);
                info.ty = kind.map(Kind::to_type);
                info.bytes = state.form.as_ref().map(|it| it.bytes);
                info.outcome.clone_from(&state.outcome);
                let file = state.file.as_ref();
                info.file = file.map(|it| (it.site.name().to_owned(), it.spec.path.clone().into()));
            }
        }
        info
    }
}

impl Datum {
    pub(super) fn known_shape(&self) -> Option<Vec<usize>> {
        let actual = || Some(self.lock().form.as_ref()?.shape.clone());
        self.shape.clone().or_else(actual)
    }
}

impl<T> Clone for DataHandle<T> {
    fn clone(&self) -> Self {
        Self::of(lock(&self.cell).clone())
    }
}

impl<T> std::fmt::Debug for DataHandle<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("DataHandle").field(&self.info()).finish()
    }
}
