//! Decides how each argument of a `Calls` reaches its routine, or explains why it cannot.
//!
//! This is pure: the toolchain finds the routine's definition, and the emitters print the result.

mod c;
mod fortran;
mod fortran_callback;
mod unknown;

use ninf_model::{BinaryOp, Dim, Expr, Method, Number, Order, Param, Shape, Type};

pub(crate) use self::c::compare_prototypes;
pub(crate) use self::fortran_callback::assumed_arguments;
use crate::declarations::c::Function;
use crate::declarations::fortran::{Procedure, Variable};
use crate::program::{Arg, Call, MethodCode};

/// A `Calls`, with the method that it is the body of.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub method: &'a Method,
    pub code: &'a MethodCode,
    pub call: &'a Call,
    /// Whether the user's own C declares the routine.
    pub is_declared: bool,
}

/// What a build knows of the routine that a `Calls` names.
pub(crate) enum Definition {
    /// It is in a library, and is taken to be as the IDL says.
    Unknown { symbol: String },
    /// The same under `ng_gen`, where arguments are passed just as Ninf-G passed them.
    NinfG,
    /// A C function, or the overloads of a C++ one.
    C {
        functions: Vec<Function>,
        file: String,
    },
    /// A Fortran procedure, or those of a generic interface. An external one has a `symbol`.
    Fortran {
        procedures: Vec<Procedure>,
        is_generic: bool,
        symbol: Option<String>,
        file: String,
    },
    /// It is in a Fortran module that is already built, so only the compiler can compare the call.
    InModule,
}

pub(crate) struct Binding {
    pub route: Linkage,
    pub operands: Vec<Operand>,
    pub result: Option<Operand>,
    pub guards: Vec<Guard>,
}

pub(crate) enum Linkage {
    /// The glue calls this symbol by name, and declares it unless the user has.
    Named { symbol: String, is_declared: bool },
    /// The glue calls the symbol under a name of its own, so that no header's prototype interferes.
    Aliased {
        symbol: String,
        /// How many of the operands come before a `...`.
        fixed: Option<usize>,
    },
    /// A generated Fortran procedure makes the call.
    Shim {
        procedure: Procedure,
        /// The name to `use`, or `None` if the shim declares the procedure itself.
        used: Option<String>,
        /// Whether the call goes through the module's own interface, where the compiler compares it.
        is_compared: bool,
    },
}

/// One argument, or the result.
pub(crate) struct Operand {
    pub arg: Arg,
    pub passing: Passing,
    /// Whether a hidden length goes with it, on a route other than a shim.
    pub has_length: bool,
    /// The type whose range an integer expression must be in.
    pub range: Option<Number>,
    /// The Fortran variable that receives it, and the shape that it has there.
    pub dummy: Variable,
    pub shape: Vec<Expr>,
    /// Whether the routine makes a value of its own, which is then copied to the parameter.
    pub is_made: bool,
    /// Whether the routine takes it only after a conversion, so that another overload may suit better.
    is_converted: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Passing {
    /// A number, as this C type.
    Value(&'static str),
    /// The address of a copy of this C type.
    Address(&'static str),
    /// A global that must point to this C type.
    Pointer(&'static str),
    /// An array, a C string, a global or a C callback, as the body has it.
    Plain,
    /// A copy as Fortran's logicals of this many bytes.
    Logical(u8),
    /// A copy that is padded with blanks.
    Text(TextLength),
    /// A function that takes these arguments as Fortran passes them.
    Callback(Vec<Variable>),
}

#[derive(Clone, PartialEq)]
pub(crate) enum TextLength {
    Fixed(Expr),
    /// That of the caller's text.
    Own,
    /// The same, with a NUL after the text.
    Terminated,
}

/// A comparison of sizes that is made before each call.
pub(crate) struct Guard {
    /// The IDL's size, and what it is the size of.
    pub given: (Expr, String),
    pub declared: (Expr, String),
    /// Whether they must be equal. Otherwise the IDL's may be greater.
    pub is_exact: bool,
    /// The guard applies unless this is 0.
    pub elements: Expr,
}

/// Why a call is refused, and what to write instead.
#[derive(Debug, Default)]
pub(crate) struct Mismatch {
    pub problems: Vec<String>,
    pub fixes: Vec<String>,
}

impl Mismatch {
    fn new(problem: String, fix: impl Into<String>) -> Self {
        Self {
            problems: vec![problem],
            fixes: vec![fix.into()],
        }
    }

    /// All the values, or else all the mismatches.
    fn collect<T>(results: impl IntoIterator<Item = Result<T, Self>>) -> Result<Vec<T>, Self> {
        let (mut values, mut all) = (Vec::new(), Self::default());
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(mismatch) => {
                    all.problems.extend(mismatch.problems);
                    all.fixes.extend(mismatch.fixes);
                }
            }
        }
        all.fixes.dedup();
        if all.problems.is_empty() {
            Ok(values)
        } else {
            Err(all)
        }
    }

    /// The candidate that fits best, or else what is wrong with the closest.
    fn best_fit(results: impl Iterator<Item = Result<Binding, Self>>) -> Result<Binding, Self> {
        let distance = |result: &Result<Binding, Self>| match result {
            Ok(binding) => (
                0,
                binding.operands.iter().filter(|it| it.is_converted).count(),
            ),
            Err(mismatch) => (mismatch.problems.len(), 0),
        };
        results
            .min_by_key(distance)
            .expect("a definition has a routine")
    }
}

impl Operand {
    fn new(arg: &Arg, passing: Passing) -> Self {
        Self {
            arg: arg.clone(),
            passing,
            has_length: false,
            range: None,
            dummy: Variable::default(),
            shape: Vec::new(),
            is_made: false,
            is_converted: false,
        }
    }
}

impl Site<'_> {
    pub fn bind(&self, definition: &Definition) -> Result<Binding, Mismatch> {
        if let Some(param) = self.call.unset(&self.method.params)
            && self.code.is_checked
            && !matches!(definition, Definition::NinfG)
        {
            let problem = format!("the caller would get zeros for `{}`", param.name);
            return Err(Mismatch::new(
                problem,
                crate::check::keep_result(self.call, param),
            ));
        }
        match definition {
            Definition::NinfG => {
                let symbol = self.call.formatted.as_ref().unwrap_or(&self.call.name);
                self.bind_unknown(symbol, true)
            }
            Definition::Unknown { symbol } => self.bind_unknown(symbol, false),
            Definition::C { functions, file } => {
                Mismatch::best_fit(functions.iter().map(|it| self.bind_c(it, file)))
            }
            Definition::Fortran {
                procedures,
                is_generic,
                symbol,
                file,
            } => {
                let bound = procedures
                    .iter()
                    .map(|it| self.bind_fortran(it, *is_generic, file));
                match (Mismatch::best_fit(bound), symbol) {
                    (Err(_), Some(symbol)) if !self.code.is_checked => {
                        self.bind_unknown(symbol, false)
                    }
                    (bound, _) => bound,
                }
            }
            Definition::InModule => self.bind_in_module(),
        }
    }

    fn param(&self, arg: &Arg) -> Option<&Param> {
        match arg {
            Arg::Param(at) => self.method.params.get(*at),
            _ => None,
        }
    }

    /// An argument as the IDL has it.
    fn show(&self, arg: &Arg) -> String {
        match arg {
            Arg::Param(at) => self.declaration(&self.method.params[*at]),
            Arg::Global(text) | Arg::Real(text) => text.clone(),
            Arg::Integer(expr) => expr.to_idl(&self.method.params),
            Arg::Text(text) => format!("{text:?}"),
            Arg::Bool(truth) => truth.to_string(),
        }
    }

    fn declaration(&self, param: &Param) -> String {
        declaration(param, &self.method.params)
    }

    /// Advice to give a parameter another type.
    fn retype(&self, param: &Param, number: Option<Number>) -> String {
        let Some(number) = number else {
            return "the IDL has no such type; call a wrapper that takes numbers and strings"
                .to_owned();
        };
        let mut right = param.clone();
        right.ty = Type::Number(number);
        format!("declare `{}`", self.declaration(&right))
    }
}

/// A parameter as users write it. Its sizes name the `outer` method's parameters.
pub(crate) fn declaration(param: &Param, outer: &[Param]) -> String {
    match &param.ty {
        Type::Callback(params) => {
            let is_result = |it: &&Param| it.name == param.name;
            let result = params
                .last()
                .filter(is_result)
                .map(|it| format!("{} ", it.ty));
            let inner = params.iter().filter(|it| !is_result(it));
            let inner: Vec<_> = inner.map(|it| declaration(it, outer)).collect();
            format!(
                "{}{}({})",
                result.unwrap_or_default(),
                param.name,
                inner.join(", ")
            )
        }
        ty if is_one(param) && param.shape != Shape::Scalar => {
            format!("{} {ty} *{}", param.mode, param.name)
        }
        _ => param.to_idl(outer),
    }
}

/// Whether it is one value, which Fortran's `x(1)` is not.
fn is_one(param: &Param) -> bool {
    param.is_single() && param.order != Order::ColumnMajor
}

/// An array's dimensions as Fortran counts them, with the one that varies fastest first.
pub(crate) fn fortran_dims(param: &Param) -> Vec<&Dim> {
    match &param.shape {
        _ if is_one(param) => Vec::new(),
        Shape::Array(dims) if param.order == Order::ColumnMajor => dims.iter().collect(),
        Shape::Array(dims) => dims.iter().rev().collect(),
        _ => Vec::new(),
    }
}

pub(crate) fn product(sizes: impl IntoIterator<Item = Expr>) -> Expr {
    let product = sizes
        .into_iter()
        .reduce(|a, b| Expr::binary(BinaryOp::Mul, a, b));
    product.unwrap_or(Expr::Const(1))
}

/// How many elements a parameter has.
pub(crate) fn elements(param: &Param) -> Expr {
    product(fortran_dims(param).into_iter().map(|dim| dim.size.clone()))
}

fn is_unsigned(number: Number) -> bool {
    matches!(number, Number::U8 | Number::U16 | Number::U32 | Number::U64)
}

fn count_of(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
