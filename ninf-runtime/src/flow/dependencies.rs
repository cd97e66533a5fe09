//! The data that one call reads and makes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ninf_model::{Method, Mode, Order, Shape, Type};

use super::datum::Want;
use super::handle::Cell;
use super::lineage::{Chain, Charge};
use super::{DataMode, Datum, Keeper, Recipe};
use crate::data::Data;
use crate::marshal::{Bound, Signature};
use crate::store::{Kind, fit};
use crate::{Arg, Error, ErrorKind, Result, Routine, lock};

/// Dropping a call's dependencies fails the outputs that have not been made.
pub(crate) struct DataDependencies {
    pub serial: u64,
    pub made: Instant,
    pub reads: Vec<Input>,
    pub writes: Vec<Output>,
    /// These keep open the other pools and workers that hold inputs. Dropping one may close it.
    pub keepers: Vec<Keeper>,
    pub charge: Charge,
}

pub(crate) struct Input {
    pub position: usize,
    pub datum: Want,
    pub is_volatile: bool,
    /// The call must run on the worker that has this input.
    pub is_pinned: bool,
}

pub(crate) struct Output {
    pub position: usize,
    pub datum: Arc<Datum>,
    pub is_shown: bool,
}

/// A call's data handles while its arguments are checked. They change only when it is sure to start.
pub(crate) struct PendingDependencies {
    pub bound: Vec<Bound>,
    /// Each handle's cell comes with its current value, if the call reads that.
    cells: Vec<(Arc<Mutex<Cell>>, Option<Want>)>,
}

#[inline]
pub(crate) fn has_handles(args: &[Arg<'_, '_>]) -> bool {
    args.iter().any(|arg| matches!(arg.data, Data::Handle(_)))
}

/// Fails if a size names this parameter, which a data handle therefore cannot stand for.
pub(crate) fn refuse_size(method: &Method, position: usize) -> Result<()> {
    let own = method.params.iter();
    let inner = own.clone().flat_map(|param| match &param.ty {
        Type::Callback(params) => &params[..],
        _ => &[],
    });
    let dims = own.chain(inner).flat_map(|param| match &param.shape {
        Shape::Array(dims) => &dims[..],
        _ => &[],
    });
    let mut is_named = false;
    for dim in dims {
        let range = dim
            .range
            .iter()
            .flat_map(|it| [&it.start, &it.end, &it.step]);
        (range.chain([&dim.size]))
            .for_each(|it| it.for_each_param(&mut |at| is_named |= at == position));
    }
    let why = "it gives an array's size, so it cannot be a data handle; pass the number itself";
    (!is_named)
        .then_some(())
        .ok_or_else(|| Error::argument(why))
}

impl PendingDependencies {
    pub fn new(method: &Method, args: &[Arg<'_, '_>]) -> Result<Self> {
        let signature = Signature::of(method);
        let (mut bound, mut cells) = (Vec::new(), Vec::new());
        for (position, (param, arg)) in signature.params.iter().zip(args).enumerate() {
            let Data::Handle(passed) = &arg.data else {
                continue;
            };
            if param.can_size() {
                refuse_size(method, position).map_err(|it| signature.blame(param, it))?;
            }
            let (is_read, is_kept) = (param.mode.is_sent(), param.mode.is_returned());
            let want = match () {
                () if param.mode == Mode::Work => Err(Error::argument("it takes no argument")),
                () if is_kept && !passed.is_mutable => Err(Error::argument(
                    "the routine writes to it, so pass the data handle as `&mut`",
                )),
                () => is_read.then(|| lock(&passed.cell()).want()).transpose(),
            };
            cells.push((
                passed.cell(),
                want.map_err(|it| signature.blame(param, it))?,
            ));
            bound.push(Bound {
                position,
                is_read,
                is_kept,
            });
        }
        Ok(Self { bound, cells })
    }

    fn inputs(&self) -> impl Iterator<Item = &Want> {
        self.cells.iter().filter_map(|it| it.1.as_ref())
    }

    /// Whether [`choose_site`](Self::choose_site) may fetch data.
    pub fn may_fetch(&self, sites: &[String]) -> bool {
        let is_elsewhere = |site: String| sites.iter().any(|it| *it != site);
        (self.inputs()).any(|it| it.only_site().is_some_and(is_elsewhere))
    }

    /// Returns the site whose files the call reads. Files on other sites are fetched now.
    pub fn choose_site(&self, sites: &[String]) -> Result<Option<String>> {
        let mut chosen = None;
        for (want, site) in self.inputs().filter_map(|it| Some((it, it.only_site()?))) {
            if sites.contains(&site) && chosen.as_ref().is_none_or(|it| *it == site) {
                chosen = Some(site);
            } else {
                want.bring_home()?;
            }
        }
        Ok(chosen)
    }

    /// Fetches a setup's inputs to the client, since a worker may need them at any later time.
    pub fn secure(&self, sites: &[String]) -> Result<()> {
        if self.bound.iter().any(|it| it.is_kept) {
            let why = "a call that runs on every worker of a pool cannot write to a data handle";
            return Err(Error::argument(why));
        }
        let is_everywhere = |site: String| sites.iter().all(|it| *it == site);
        (self
            .inputs()
            .filter(|it| !it.only_site().is_some_and(is_everywhere)))
        .try_for_each(|want| want.bring_home())
    }

    /// Points the handles that the call writes to at its results. `recipe_size` is `None` for a
    /// call that cannot be made again.
    pub fn commit(
        self,
        routine: &Routine,
        scalars: &[Option<i64>],
        target: &Keeper,
        recipe_size: Option<u64>,
    ) -> Result<DataDependencies> {
        let shapes = self.check(Signature::of(routine.method()), scalars)?;
        let (mut dependencies, mut chain) = (DataDependencies::new(), Some(Chain::default()));
        let largest = self.inputs().map(|it| it.likely_bytes).max().unwrap_or(0);
        let likely_bytes = |position: usize, shape: &Option<Vec<usize>>| match (
            &routine.method().params[position].ty,
            shape,
        ) {
            (Type::Number(number), Some(shape)) => {
                (shape.iter().product::<usize>() * number.size()) as u64
            }
            _ => largest,
        };
        if let Some(size) = recipe_size.filter(|_| self.bound.iter().any(|it| it.is_kept)) {
            let sources: u64 = self.inputs().map(|it| it.unweighed.swap(0, Relaxed)).sum();
            let outputs = self.bound.iter().zip(&shapes).filter(|it| it.0.is_kept);
            let bytes = outputs
                .map(|(it, shape)| likely_bytes(it.position, shape))
                .fold(0, u64::saturating_add);
            dependencies.charge = Charge::new(size + sources);
            chain = Chain::after(
                self.inputs().map(|it| it.chain),
                &dependencies.charge,
                bytes,
            );
        }
        let is_shown = chain.is_none();
        for ((bound, (cell, want)), shape) in self.bound.iter().zip(self.cells).zip(shapes) {
            let (position, mut cell) = (bound.position, lock(&cell));
            if let Some(datum) = want {
                let keeper = cell.keeper.as_ref().filter(|it| !Arc::ptr_eq(it, target));
                dependencies.keepers.extend(keeper.cloned());
                cell.spend(&datum);
                dependencies.reads.push(Input {
                    position,
                    datum,
                    is_volatile: cell.mode == DataMode::Volatile,
                    is_pinned: cell.mode == DataMode::Sticky && bound.is_kept,
                });
            }
            if bound.is_kept {
                let bytes = likely_bytes(position, &shape);
                let mut datum = Datum::new(Kind::of(&routine.method().params[position].ty), shape);
                (datum.maker, datum.is_result) =
                    (Some((dependencies.serial, routine.clone())), true);
                (datum.chain, datum.likely_bytes) = (chain.unwrap_or_default(), bytes);
                let datum = cell.rebind(datum, target);
                dependencies.writes.push(Output {
                    position,
                    datum,
                    is_shown,
                });
            }
        }
        // An earlier parameter may take a handle that a later one uses too.
        let mut rest = &mut dependencies.reads[..];
        while let [read, later @ ..] = rest {
            read.is_volatile &= later.iter().all(|it| it.datum.id != read.datum.id);
            rest = later;
        }
        Ok(dependencies)
    }

    /// Gives the shape that each handle will have after the call, where that is known.
    fn check(
        &self,
        signature: Signature<'_>,
        scalars: &[Option<i64>],
    ) -> Result<Vec<Option<Vec<usize>>>> {
        let check = |(bound, (cell, want)): (&Bound, &(Arc<Mutex<Cell>>, Option<Want>))| {
            let param = &signature.params[bound.position];
            let checked = signature.layout(param, scalars).and_then(|layout| {
                let kind = want.as_ref().map_or_else(|| lock(cell).kind, |it| it.kind);
                let shape = want.as_ref().and_then(|it| it.known_shape());
                let is_partial = layout.as_ref().is_some_and(|it| it.section.is_some());
                if is_partial && !bound.is_read && lock(cell).want().is_ok() {
                    let why = "only a section of it is returned, so the data handle must be empty";
                    return Err(Error::argument(why));
                }
                fit(kind, shape.as_deref(), param, layout.as_ref())?;
                if shape.is_some() || !bound.is_read {
                    signature.check_order(param, shape.as_ref().map(Vec::len))?;
                }
                Ok(match (&param.ty, &param.shape, layout) {
                    _ if param.has_length() => None,
                    (Type::Number(_), _, Some(_)) if bound.is_read => shape,
                    (Type::Number(_), _, Some(layout)) => Some(layout.shape),
                    (Type::Number(_) | Type::Any, Shape::Dynamic(_), _) => None,
                    _ => Some(Vec::new()),
                })
            });
            checked.map_err(|error| signature.blame(param, error))
        };
        self.bound.iter().zip(&self.cells).map(check).collect()
    }
}

impl Input {
    /// Whether the input is a Fortran array declared in brackets whose shape was unknown when the
    /// call was made. Its order must then be checked later.
    pub fn may_be_transposed(&self, method: &Method) -> bool {
        let param = method.params.get(self.position);
        self.datum.shape.is_none() && param.is_some_and(|it| it.order == Order::Unstated)
    }
}

impl DataDependencies {
    fn new() -> Self {
        Self {
            serial: super::serial(),
            made: Instant::now(),
            reads: Vec::new(),
            writes: Vec::new(),
            keepers: Vec::new(),
            charge: Charge::default(),
        }
    }

    /// Makes the dependencies of a task that only reads.
    pub fn reading(reads: impl IntoIterator<Item = (usize, Arc<Datum>)>) -> Self {
        let mut dependencies = Self::new();
        dependencies
            .reads
            .extend(reads.into_iter().map(|(position, datum)| Input {
                position,
                datum: Want::new(datum),
                is_volatile: false,
                is_pinned: false,
            }));
        dependencies
    }

    /// Claims a recipe's lost outputs. Returns `None` if another task is making them already.
    pub fn repeating(recipe: &Recipe) -> Option<Self> {
        let claim = |it: &(usize, std::sync::Weak<Datum>)| it.1.upgrade().filter(|it| it.claim());
        let claimed: Vec<_> = recipe.writes.iter().map(claim).collect();
        claimed.iter().any(Option::is_some).then_some(())?;
        let mut dependencies = Self::reading(recipe.reads.iter().cloned());
        let outputs = recipe.writes.iter().zip(claimed).map(|(it, datum)| Output {
            position: it.0,
            datum: datum.unwrap_or_else(|| Datum::new(None, None).into()),
            is_shown: false,
        });
        dependencies.writes.extend(outputs);
        dependencies.charge = recipe.charge.again();
        Some(dependencies)
    }

    /// Copies the inputs for a setup. The client has them all, so the copy needs no keepers.
    pub fn for_good(&self) -> Self {
        Self::reading(
            self.reads
                .iter()
                .map(|it| (it.position, Arc::clone(&it.datum))),
        )
    }

    /// Refuses an input that has turned out to be a matrix which Fortran would see transposed.
    pub fn check_orders(&self, method: &Method) -> Result<()> {
        let signature = Signature::of(method);
        let mut doubtful = self.reads.iter().filter(|it| it.may_be_transposed(method));
        doubtful.try_for_each(|input| {
            let rank = input.datum.known_shape().map_or(0, |shape| shape.len());
            let param = &method.params[input.position];
            (signature.check_order(param, Some(rank)))
                .map_err(|error| signature.blame(param, error))
        })
    }

    pub fn fail(&mut self, error: &Error) {
        self.writes.drain(..).for_each(|it| it.datum.fail(error));
    }
}

impl Drop for DataDependencies {
    fn drop(&mut self) {
        if !self.writes.is_empty() {
            let why = "the call that was to make the data was cancelled";
            self.fail(&Error::new(ErrorKind::Cancelled, why));
        }
    }
}
