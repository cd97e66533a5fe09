//! Gathers a call's arguments, and works out the sizes that were left out.

use ninf_model::{Method, Mode, Param, Shape, Type};

use super::{convert, position};
use crate::data::{Data, Repr};
use crate::{Arg, DataHandle, Error, Result, Routine, Value};

/// The arguments of one call, which may be given in any order.
///
/// [`finish`](Self::finish) gives the list that [`Routine::remote`] takes. OUT and WORK parameters,
/// callbacks and optional parameters need no argument, and neither does a size that only one value fits.
#[derive(Debug)]
pub struct Arguments<'r, 'i, 'o> {
    routine: &'r Routine,
    /// One for each parameter. It is empty until it has been given.
    args: Vec<Arg<'i, 'o>>,
    /// The shapes that the arguments themselves do not show, by position.
    shapes: Vec<(usize, Vec<usize>)>,
    /// The data handles whose shapes may imply a size, by position.
    handles: Vec<(usize, DataHandle<Value>)>,
}

impl<'r, 'i, 'o> Arguments<'r, 'i, 'o> {
    /// No arguments yet.
    #[inline]
    pub fn new(routine: &'r Routine) -> Self {
        Self {
            routine,
            args: Vec::from_iter(routine.method().params.iter().map(|_| Arg::none())),
            shapes: Vec::new(),
            handles: Vec::new(),
        }
    }

    /// The arguments of a stub, which has one for each parameter.
    pub(crate) fn of(routine: &'r Routine, args: Vec<Arg<'i, 'o>>) -> Self {
        let handle = |(at, arg): (usize, &Arg<'_, '_>)| match &arg.data {
            Data::Handle(passed) => Some((at, passed.to_handle())),
            _ => None,
        };
        Self {
            routine,
            handles: args.iter().enumerate().filter_map(handle).collect(),
            args,
            shapes: Vec::new(),
        }
    }

    /// Gives the parameter of this name its value, which is [converted](convert) to its type.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<&mut Self> {
        let at = position(self.routine, name)?;
        if self.is_given(at) {
            return Err(Error::argument(format!("`{name}` is given twice")));
        }
        let value = convert(value.into(), &self.params()[at]);
        self.put(at, value.map_err(|it| it.within(format_args!("`{name}`")))?);
        Ok(self)
    }

    /// Gives the parameter at this [`position`] its argument as it is, so that an array can be
    /// borrowed. It panics if there is no such parameter.
    #[inline]
    pub fn put(&mut self, position: usize, arg: impl Into<Arg<'i, 'o>>) {
        self.args[position] = arg.into();
    }

    /// As [`put`](Self::put), for an array whose value is flat, as strings always are. Sizes then
    /// follow from `shape`.
    pub fn put_with_shape(&mut self, position: usize, value: Value, shape: Vec<usize>) {
        self.put(position, value);
        self.shapes.push((position, shape));
    }

    /// As [`put`](Self::put), for a data handle. If the routine writes to the parameter, `handle`
    /// and its [aliases](DataHandle::alias) stand for the new value once the call has started.
    pub fn put_data(&mut self, position: usize, mut handle: DataHandle<Value>) -> Result<()> {
        let param = &self.params()[position];
        if param.can_size() {
            crate::flow::refuse_size(self.routine.method(), position)?;
        }
        self.args[position] = match param.mode.is_returned() {
            true => Arg::inout(&mut handle),
            false => Arg::input(&handle),
        };
        match param.ty {
            _ if !param.mode.is_sent() => {}
            Type::Number(_) => self.handles.push((position, handle)),
            Type::File => self.shapes.push((position, vec![1])),
            _ => {}
        }
        Ok(())
    }

    /// For each parameter, its value if it is an IN integer that has been given.
    #[inline]
    pub fn scalars(&self) -> Vec<Option<i64>> {
        let scalar = |(param, arg): (&Param, &Arg<'_, '_>)| match &arg.data {
            Data::Value(value) if param.can_size() => value.as_integer(),
            _ => None,
        };
        self.params().iter().zip(&self.args).map(scalar).collect()
    }

    /// Checks the arrays' shapes against the sizes that are known, and fills in each other size
    /// that only one value fits. It waits for a data handle's shape only if a size needs that.
    pub fn infer_sizes(&mut self) -> Result<()> {
        let (method, mut scalars) = (self.routine.method(), self.scalars());
        let mut shapes = Vec::from_iter((0..self.args.len()).map(|at| self.shape(at)));
        let infer = |shapes: &[Option<Vec<usize>>], scalars: &mut [Option<i64>]| {
            let shapes = Vec::from_iter(shapes.iter().map(Option::as_deref));
            (method.infer_sizes(&shapes, scalars)).map_err(Error::argument)
        };
        infer(&shapes, &mut scalars)?;
        for (at, handle) in &self.handles {
            let is_open =
                |size: usize| scalars[size].is_none() && is_sized_by(&method.params[*at], size);
            if shapes[*at].is_none() && (0..scalars.len()).any(is_open) {
                shapes[*at] = handle.wait_for_info()?.shape;
                infer(&shapes, &mut scalars)?;
            }
        }
        for (at, size) in scalars.into_iter().enumerate() {
            if let Some(size) = size.filter(|_| !self.is_given(at)) {
                let param = &method.params[at];
                let place = format_args!("`{}`, worked out from the arrays", param.name);
                let value = convert(size.into(), param).map_err(|error| error.within(place))?;
                self.put(at, value);
            }
        }
        Ok(())
    }

    /// One argument for each parameter. Sizes that were left out are
    /// [inferred](Self::infer_sizes), and it is an error if anything else is missing.
    #[inline]
    pub fn finish(mut self) -> Result<Vec<Arg<'i, 'o>>> {
        if self.missing().next().is_some() {
            self.infer_sizes()?;
            self.refuse_missing()?;
        }
        Ok(self.args)
    }

    fn refuse_missing(&self) -> Result<()> {
        let name = |at: usize| format!("`{}`", self.params()[at].name);
        let (names, routine) = (Vec::from_iter(self.missing().map(name)), self.routine);
        if names.is_empty() {
            return Ok(());
        }
        let mut why = format!("give a value for {} in {routine:?}", names.join(", "));
        if self
            .missing()
            .all(|at| is_implied_size(routine.method(), at))
        {
            why += "; a size that does not follow from the arrays' shapes must be given by name";
        }
        Err(Error::argument(why))
    }

    fn params(&self) -> &'r [Param] {
        &self.routine.method().params
    }

    fn is_given(&self, at: usize) -> bool {
        !matches!(&self.args[at].data, Data::Value(value) if value.is_none())
    }

    fn missing(&self) -> impl Iterator<Item = usize> {
        let is_needed = |param| takes_value(param) && !param.is_optional;
        (0..self.args.len()).filter(move |&at| !self.is_given(at) && is_needed(&self.params()[at]))
    }

    /// An argument's shape, if it is known without a wait.
    fn shape(&self, at: usize) -> Option<Vec<usize>> {
        if let Some((_, shape)) = self.shapes.iter().find(|it| it.0 == at) {
            return Some(shape.clone());
        }
        match &self.args[at].data {
            Data::View(view, ..) => Some(view.shape().to_vec()),
            Data::Value(Value(Repr::Strings(texts))) => Some(vec![texts.len()]),
            Data::Value(Value(Repr::Files(paths))) => Some(vec![paths.len()]),
            Data::Value(value) => value.number().map(|_| value.shape().to_vec()),
            _ => self.handles.iter().find(|it| it.0 == at)?.1.info().shape,
        }
    }
}

/// Whether a caller gives the parameter a value. A file is named whichever way it travels.
#[inline]
pub fn takes_value(param: &Param) -> bool {
    match param.ty {
        Type::Callback(_) => false,
        Type::File => param.mode != Mode::Work,
        _ => param.mode.is_sent(),
    }
}

/// Whether the parameter at `position` is in the size of an array that the caller gives, so that
/// it may follow from that array's shape.
pub fn is_implied_size(method: &Method, position: usize) -> bool {
    (method.params.iter()).any(|array| takes_value(array) && is_sized_by(array, position))
}

fn is_sized_by(array: &Param, position: usize) -> bool {
    let mut is_named = false;
    if let Shape::Array(dims) = &array.shape {
        (dims.iter()).for_each(|dim| {
            dim.size
                .for_each_param(&mut |at| is_named |= at == position)
        });
    }
    is_named
}
