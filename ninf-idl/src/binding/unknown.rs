//! Calls of routines whose source the build does not have. They are taken to be as the IDL says.

use ninf_model::{Expr, Mode, Number, Param, Shape, Type};

use super::fortran_callback::assumed_arguments;
use super::{Binding, Linkage, Mismatch, Operand, Passing, Site, TextLength, fortran_dims};
use crate::declarations::c::spelling;
use crate::declarations::fortran::{Callee, Dims, FType, Length, Procedure, Variable};
use crate::program::{Arg, Language, Lengths};

impl Site<'_> {
    /// With `is_ninfg`, strings, letters and callbacks are passed just as Ninf-G passed them.
    pub(super) fn bind_unknown(&self, symbol: &str, is_ninfg: bool) -> Result<Binding, Mismatch> {
        let call = self.call;
        let is_fortran = call.language == Language::Fortran;
        let needs_source = |what: &str| {
            Mismatch::new(
                format!("{what} needs the routine's declaration"),
                "name its Fortran source in `Required`, or its module as in `module::routine`, and build with `ninf build` or Cargo",
            )
        };
        if call.args.iter().any(|arg| arg.keyword.is_some()) {
            return Err(needs_source("a keyword"));
        } else if !call.scope.is_empty() && is_fortran {
            return Err(needs_source("a module procedure"));
        } else if self
            .method
            .params
            .iter()
            .any(|it| matches!(it.shape, Shape::Dynamic(_)))
        {
            return Err(needs_source("an array that the routine allocates"));
        }
        let is_converted = is_fortran && !is_ninfg;
        let operands = call
            .args
            .iter()
            .map(|arg| self.as_written(&arg.value, is_converted));
        let mut operands: Vec<_> = operands.collect();
        for operand in operands.iter_mut().filter(|_| is_fortran) {
            if let Some(Type::Callback(params)) = self.param(&operand.arg).map(|it| &it.ty)
                && (!is_ninfg
                    || self
                        .callback_code(&operand.arg)
                        .iter()
                        .any(|it| it.is_result))
            {
                operand.passing =
                    Passing::Callback(assumed_arguments(params, self.callback_code(&operand.arg)));
            }
        }
        let result = self.plain_result()?;
        if is_fortran
            && result
                .as_ref()
                .is_some_and(|it| it.passing == Passing::Plain)
        {
            return Err(needs_source("a string result"));
        }
        Ok(Binding {
            route: Linkage::Named {
                symbol: [&call.scope[..], &[symbol.to_owned()]].concat().join("::"),
                is_declared: self.is_declared || !call.scope.is_empty(),
            },
            operands,
            result,
            guards: Vec::new(),
        })
    }

    /// The result of a routine that C calls.
    pub(super) fn plain_result(&self) -> Result<Option<Operand>, Mismatch> {
        let Some(at) = self.call.result else {
            return Ok(None);
        };
        let param = &self.method.params[at];
        let passing = match param.ty {
            _ if !param.is_single() => {
                return Err(Mismatch::new(
                    format!(
                        "`{}` is an array, which only a Fortran function with its source can return",
                        param.name
                    ),
                    format!("declare `OUT {} *{}`", param.ty, param.name),
                ));
            }
            Type::Number(Number::Bool) if self.call.language == Language::Fortran => {
                Passing::Value("int")
            }
            Type::Number(_) => Passing::Value(self.code.params[at].c_type),
            _ => Passing::Plain,
        };
        Ok(Some(Operand::new(&Arg::Param(at), passing)))
    }

    /// An argument with the type that the IDL gives it. With `is_converted`, strings and truth
    /// values become Fortran's.
    pub(super) fn as_written(&self, arg: &Arg, is_converted: bool) -> Operand {
        let by_language = match self.call.language {
            Language::Fortran => Passing::Address,
            _ => Passing::Value,
        };
        let (mut range, mut has_length) = (None, false);
        let passing = match arg {
            Arg::Global(_) => Passing::Plain,
            Arg::Bool(_) => by_language("int"),
            Arg::Real(text) if text.ends_with('f') => by_language("float"),
            Arg::Real(_) => by_language("double"),
            Arg::Integer(expr) => {
                let number = *range.insert(self.integer_type(expr));
                // A small number in a `long` is right for routines of either width.
                by_language(if self.is_declared {
                    spelling(number)
                } else {
                    "long"
                })
            }
            Arg::Text(_) => {
                has_length = true;
                if is_converted {
                    Passing::Text(TextLength::Own)
                } else {
                    Passing::Plain
                }
            }
            &Arg::Param(at) => {
                let param = &self.method.params[at];
                let is_scalar = param.shape == Shape::Scalar;
                // The user's own prototype says where lengths go, and has none for letters.
                let is_converted = is_converted && (!self.is_declared || is_scalar);
                match param.ty {
                    Type::String | Type::File => {
                        has_length = is_scalar || is_converted;
                        let is_text = is_converted && !self.code.params[at].is_stream();
                        if is_text {
                            Passing::Text(TextLength::Own)
                        } else {
                            Passing::Plain
                        }
                    }
                    Type::Number(Number::Bool) if self.call.language == Language::Fortran => {
                        Passing::Logical(4)
                    }
                    Type::Number(number) => {
                        has_length = number == Number::I8
                            && is_converted
                            && !self.is_declared
                            && self.call.lengths == Lengths::Last;
                        if is_scalar {
                            by_language(self.code.params[at].c_type)
                        } else {
                            Passing::Plain
                        }
                    }
                    _ => Passing::Plain,
                }
            }
        };
        Operand {
            has_length: has_length && self.call.lengths != Lengths::Absent,
            range,
            ..Operand::new(arg, passing)
        }
    }

    /// `int`, unless a part of the expression is wider.
    fn integer_type(&self, expr: &Expr) -> Number {
        let mut is_wide = matches!(expr, Expr::Const(value) if i32::try_from(*value).is_err());
        expr.for_each_param(&mut |at| {
            is_wide |=
                matches!(self.method.params[at].ty, Type::Number(number) if number.size() > 4);
        });
        if is_wide { Number::I64 } else { Number::I32 }
    }

    /// Writes the shim from the IDL's types, so that the compiler compares them with the module's.
    pub(super) fn bind_in_module(&self) -> Result<Binding, Mismatch> {
        let args = self.call.args.iter().zip(1..).map(|(arg, number)| {
            let name = arg
                .keyword
                .clone()
                .unwrap_or_else(|| format!("{}{number}", Variable::UNNAMED));
            self.assumed_variable(&name, &arg.value)
        });
        let procedure = Procedure {
            name: self.call.name.to_ascii_lowercase(),
            module: self.call.scope.first().map(|it| it.to_ascii_lowercase()),
            label: None,
            args: args.collect(),
            result: self
                .call
                .result
                .map(|at| self.assumed_variable("result", &Arg::Param(at))),
        };
        self.bind_fortran(&procedure, true, "its module")
    }

    pub(super) fn assumed_variable(&self, name: &str, arg: &Arg) -> Variable {
        let ty = match arg {
            Arg::Param(at) => assumed_type(&self.method.params[*at]),
            Arg::Integer(expr) => FType::of(self.integer_type(expr)),
            Arg::Real(text) => FType::Real(if text.ends_with('f') { 4 } else { 8 }),
            Arg::Text(_) => FType::Character(Length::Assumed),
            Arg::Bool(_) => FType::Logical(4),
            Arg::Global(_) => FType::Other("a type that only its module knows".to_owned()),
        };
        let (rank, is_allocatable) = match self.param(arg) {
            Some(Param {
                shape: Shape::Dynamic(Some(rank)),
                ..
            }) => (*rank, true),
            Some(param) => (fortran_dims(param).len(), false),
            None => (0, false),
        };
        Variable {
            is_allocatable,
            intent: is_allocatable.then_some(Mode::Out),
            ..Variable::new(
                name,
                ty,
                if rank == 0 {
                    Dims::Scalar
                } else {
                    Dims::Open(rank)
                },
            )
        }
    }
}

/// The Fortran type that a parameter stands for when nothing else is known.
pub(super) fn assumed_type(param: &Param) -> FType {
    match param.ty {
        Type::Number(Number::I8) | Type::String | Type::File => FType::Character(Length::Assumed),
        Type::Number(number) => FType::of(number),
        _ => FType::Procedure(Callee::default().into()),
    }
}
