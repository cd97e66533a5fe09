//! How a routine's parameters appear in Python.

use ninf_runtime::dynamic::{is_implied_size, takes_value};
use ninf_runtime::model::{
    Entry, EntryKind, Interface, Isolation, Method, Mode, Param, Role, Shape, Type,
};
use ninf_runtime::{ErrorKind, Routine};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use crate::errors;

/// What a caller gave for each parameter.
pub type Given<'py> = Vec<Option<Bound<'py, PyAny>>>;

/// One function or method.
#[pyclass(frozen, module = "ninf._native")]
pub struct Signature {
    pub routine: Routine,
    /// It stands for any Python code, and its calls bring their own routines.
    pub is_pickled: bool,
    /// A call may leave something in its worker that later calls see.
    pub has_state: bool,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    is_constructor: bool,
    /// Each parameter's name in Python.
    #[pyo3(get)]
    names: Vec<Py<PyString>>,
    /// The parameters that must be given, in order.
    #[pyo3(get)]
    required: Vec<usize>,
    /// Those that may be given by name: sizes of inputs, and places for OUT arrays.
    #[pyo3(get)]
    optional: Vec<usize>,
    #[pyo3(get)]
    pub results: Vec<usize>,
    /// The class of a result with several values.
    pub tuple: Option<Py<PyAny>>,
}

/// Whether it is a NumPy array.
pub fn is_array(param: &Param) -> bool {
    matches!(param.ty, Type::Number(_)) && !param.is_single()
}

/// Whether its new value is a result. An INOUT array changes in place instead.
pub fn is_result(param: &Param) -> bool {
    let is_in_place = param.mode == Mode::InOut && is_array(param);
    param.mode.is_returned() && param.ty != Type::File && !is_in_place
}

/// The dimensions that its value has in Python, if they are fixed.
pub fn rank(param: &Param) -> Option<usize> {
    match &param.shape {
        _ if param.is_single() => Some(0),
        Shape::Array(dims) if is_array(param) => Some(dims.len()),
        Shape::Dynamic(rank) => *rank,
        _ => Some(1),
    }
}

impl Signature {
    fn new(py: Python<'_>, entry: &Entry, method: &Method) -> PyResult<Self> {
        Self::with_results(py, entry, method, is_result)
    }

    /// The signature by which a detached run's results are read. Nothing has changed its INOUT arrays
    /// in place, so they are results too.
    pub fn of_detached(py: Python<'_>, routine: Option<Routine>) -> PyResult<Self> {
        let is_python = |it: &Routine| it.method().params.iter().any(|it| it.ty == Type::Any);
        let entry = Entry::new("", "", EntryKind::Function, Vec::new());
        let routine = match routine {
            Some(routine) if is_python(&routine) => return Self::pickled(py),
            Some(routine) => routine,
            None => Routine::new(&entry, &Method::new(Method::DEFAULT, Vec::new())),
        };
        let is_given = |it: &Param| is_result(it) || (it.mode.is_returned() && is_array(it));
        Self::with_results(py, &entry, routine.method(), is_given).map(|it| Self { routine, ..it })
    }

    fn with_results(
        py: Python<'_>,
        entry: &Entry,
        method: &Method,
        is_result: fn(&Param) -> bool,
    ) -> PyResult<Self> {
        let params = &method.params;
        let is_size = |at| is_implied_size(method, at);
        let is_passed = |param: &Param| takes_value(param) || matches!(param.ty, Type::Callback(_));
        let those = |wanted: &dyn Fn(usize, &Param) -> bool| -> Vec<usize> {
            (0..params.len())
                .filter(|&at| wanted(at, &params[at]))
                .collect()
        };
        let naming = py.import("ninf._naming")?;
        let declared: Vec<_> = params.iter().map(|param| &param.name).collect();
        let names: Vec<Py<PyString>> =
            naming.call_method1("identifiers", (declared,))?.extract()?;
        let results = those(&|_, param| is_result(param));
        let fields: Vec<_> = results.iter().map(|&at| &names[at]).collect();
        Ok(Self {
            routine: Routine::new(entry, method),
            is_pickled: false,
            has_state: entry.isolation != Some(Isolation::Stateless),
            name: method.name.clone(),
            is_constructor: method.role == Role::Constructor,
            required: those(&|at, param| is_passed(param) && !is_size(at)),
            optional: those(&|at, param| {
                is_size(at) || (param.mode == Mode::Out && is_array(param))
            }),
            tuple: naming.call_method1("result_class", (fields,))?.extract()?,
            results,
            names,
        })
    }

    pub fn params(&self) -> &[Param] {
        &self.routine.method().params
    }

    /// Matches a call's arguments to the parameters. Sizes may still be missing.
    pub fn bind<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Given<'py>> {
        let py = args.py();
        let mut given: Given<'py> = vec![None; self.names.len()];
        if args.len() > self.required.len() {
            let (most, count) = (self.required.len(), args.len());
            return Err(self.misuse(
                py,
                format!("it takes {most} arguments by position, but got {count}"),
            ));
        }
        for (&at, arg) in self.required.iter().zip(args) {
            given[at] = Some(arg);
        }
        for (name, arg) in kwargs.into_iter().flatten() {
            let known = || self.required.iter().chain(&self.optional).copied();
            // Names in source code are interned, as ours are.
            let found = (known().find(|&at| self.names[at].is(&name)))
                .or_else(|| known().find(|&at| name.eq(&self.names[at]).unwrap_or(false)));
            match found {
                None => return Err(self.misuse(py, format!("it has no argument `{name}`"))),
                Some(at) if given[at].is_some() => {
                    return Err(self.misuse(py, format!("`{name}` is given twice")));
                }
                Some(at) if arg.is_none() && self.optional.contains(&at) => {}
                Some(at) => given[at] = Some(arg),
            }
        }
        match self.required.iter().find(|&&at| given[at].is_none()) {
            Some(&at) => Err(self.misuse(py, format!("`{}` is missing", self.names[at]))),
            None => Ok(given),
        }
    }

    fn misuse(&self, py: Python<'_>, why: String) -> PyErr {
        let name = |&at: &usize| self.names[at].bind(py).to_string();
        let mut words: Vec<_> = self.required.iter().map(name).collect();
        words.extend((!self.optional.is_empty()).then(|| "*".to_owned()));
        words.extend(self.optional.iter().map(|at| name(at) + "=None"));
        let (routine, words) = (&self.routine, words.join(", "));
        errors::argument(format_args!(
            "{routine}: {why}; its arguments are ({words})"
        ))
    }

    /// Says which parameter was refused. It may be one of a callback's.
    pub fn blame(&self, py: Python<'_>, param: &Param, error: PyErr) -> PyErr {
        let (routine, param) = (&self.routine, param.to_idl(self.params()));
        errors::blame(py, format_args!("{routine}: parameter `{param}`"), error)
    }
}

#[pymethods]
impl Signature {
    /// The signature of calls of Python code.
    #[staticmethod]
    fn pickled(py: Python<'_>) -> PyResult<Self> {
        let method = Method::new(Method::DEFAULT, Vec::new());
        let entry = Entry::new("python", "function", EntryKind::Function, Vec::new());
        let is_pickled = true;
        Self::new(py, &entry, &method).map(|it| Self { is_pickled, ..it })
    }

    #[getter]
    fn description(&self) -> &str {
        &self.routine.method().description
    }

    /// Each parameter as IDL.
    #[getter]
    fn declarations(&self) -> Vec<String> {
        (self
            .params()
            .iter()
            .map(|param| param.to_idl(self.params())))
        .collect()
    }

    /// The dimensions of each parameter that is a NumPy array of fixed rank.
    #[getter]
    fn ranks(&self) -> Vec<Option<usize>> {
        (self
            .params()
            .iter()
            .map(|param| rank(param).filter(|_| is_array(param))))
        .collect()
    }

    /// The parameters that the routine writes to.
    #[getter]
    fn written(&self) -> Vec<usize> {
        (0..self.params().len())
            .filter(|&at| self.params()[at].mode.is_returned())
            .collect()
    }

    /// Each argument with its parameter's position, or an error if they do not match.
    fn positions<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
    ) -> PyResult<Vec<(usize, Bound<'py, PyAny>)>> {
        let given = self.bind(args, Some(kwargs))?.into_iter().enumerate();
        Ok(given.filter_map(|(at, arg)| Some((at, arg?))).collect())
    }

    fn __str__(&self) -> String {
        self.routine.to_string()
    }
}

/// A path, whether it is a class, a description, and the methods.
type Described = (String, bool, String, Vec<Signature>);

/// The entries in what `ninf describe --json` prints.
#[pyfunction]
pub fn read_interface(py: Python<'_>, description: &str) -> PyResult<Vec<Described>> {
    let interface = Interface::from_description(description)
        .map_err(|error| errors::of_kind(ErrorKind::SignatureMismatch, error))?;
    let describe = |entry: &Entry| {
        let methods = (entry.methods.iter()).map(|method| Signature::new(py, entry, method));
        let (is_class, text) = (entry.kind == EntryKind::Class, entry.description.clone());
        Ok((
            entry.path(),
            is_class,
            text,
            methods.collect::<PyResult<_>>()?,
        ))
    };
    interface.entries.iter().map(describe).collect()
}
