//! Compares a call with the declaration of a Fortran procedure.

use ninf_model::{Expr, Mode, Number, Order, Param, Shape, Type};

use super::{
    Binding, Guard, Linkage, Mismatch, Operand, Passing, Site, TextLength, count_of, elements,
    fortran_dims, is_one, is_unsigned, product,
};
use crate::declarations::c::spelling;
use crate::declarations::fortran::{Dims, FType, Length, Procedure, Size, Variable};
use crate::emit_idl::SIZE_GAP;
use crate::program::{Arg, Language};

/// The most dimensions of a Fortran array.
const MAX_RANK: usize = 15;

/// A call, with the argument that each dummy argument gets.
struct Matching<'a> {
    site: &'a Site<'a>,
    routine: String,
    actuals: Vec<(&'a Variable, &'a Arg)>,
}

/// Whether a routine that declares `ty` reads and writes the IDL's `number` rightly.
pub(super) fn holds(ty: &FType, number: Number, is_returned: bool) -> bool {
    match ty {
        FType::Logical(kind) => {
            number == Number::Bool || (number.is_integer() && number.size() == usize::from(*kind))
        }
        FType::Character(_) => matches!(number, Number::I8 | Number::U8),
        _ => *ty == FType::of(number) && !(is_returned && is_unsigned(number)),
    }
}

/// Advice for a size that depends on more than the call's arguments.
fn hidden(what: &str) -> String {
    format!(
        "only the routine knows {what}; make sure that yours is the same, and write `Check \"no\"`"
    )
}

impl Site<'_> {
    /// With `is_generic` the procedure is called by the name in the IDL, and the compiler chooses.
    pub(super) fn bind_fortran(
        &self,
        procedure: &Procedure,
        is_generic: bool,
        file: &str,
    ) -> Result<Binding, Mismatch> {
        let routine = format!("`{}` in {file}", procedure.name);
        let matching = Matching {
            site: self,
            actuals: self.actuals(procedure, &routine)?,
            routine,
        };
        let operands = matching
            .actuals
            .iter()
            .map(|&(dummy, arg)| matching.operand(dummy, arg, false));
        let result = match (self.call.result, &procedure.result) {
            (Some(at), Some(result)) => Some(matching.operand(result, &Arg::Param(at), true)),
            (Some(at), None) => Some(Err(Mismatch::new(
                format!("{} is a subroutine, so it has no result", matching.routine),
                format!("remove `{} =`", self.method.params[at].name),
            ))),
            (None, _) => None,
        };
        let has_result = result.is_some();
        let mut operands = Mismatch::collect(operands.chain(result))?;
        let result = operands.pop_if(|_| has_result);

        let has_callbacks = operands
            .iter()
            .any(|it| matches!(it.passing, Passing::Callback(_)));
        let is_used = is_generic || (procedure.module.is_some() && procedure.label.is_none());
        // No procedure that we make has all the attributes that an interface may ask of it.
        let is_compared = is_generic || (is_used && !has_callbacks);
        if let Some(result) = procedure
            .result
            .as_ref()
            .filter(|it| !can_declare(it, is_compared))
        {
            return Err(Mismatch::new(
                format!(
                    "{} returns `{result}`, for which no room can be made",
                    matching.routine
                ),
                "call a subroutine that has the result as an argument",
            ));
        }
        let guards = operands
            .iter()
            .filter(|_| self.code.is_checked)
            .flat_map(|it| matching.guards(it));
        Ok(Binding {
            guards: guards.collect(),
            route: Linkage::Shim {
                procedure: procedure.clone(),
                used: is_used.then(|| {
                    if is_generic {
                        self.call.name.clone()
                    } else {
                        procedure.name.clone()
                    }
                }),
                is_compared,
            },
            operands,
            result,
        })
    }

    fn actuals<'a>(
        &'a self,
        procedure: &'a Procedure,
        routine: &str,
    ) -> Result<Vec<(&'a Variable, &'a Arg)>, Mismatch> {
        let names: Vec<_> = procedure.args.iter().map(|it| &*it.name).collect();
        let advice = format!("pass one for each of `({})`", names.join(", "));
        let mut actuals: Vec<(&Variable, _)> = Vec::new();
        for (at, arg) in self.call.args.iter().enumerate() {
            let dummy = match &arg.keyword {
                Some(keyword) => procedure.args.iter().find(|it| it.name == *keyword),
                None => procedure.args.get(at),
            };
            let problem = match (dummy, &arg.keyword) {
                (Some(dummy), _) if actuals.iter().any(|it| it.0.name == dummy.name) => {
                    format!("is passed `{}` twice", dummy.name)
                }
                (Some(dummy), _) => {
                    actuals.push((dummy, &arg.value));
                    continue;
                }
                (None, Some(keyword)) => format!("has no argument `{keyword}`"),
                (None, None) => format!(
                    "takes {}, but is passed {}",
                    count_of(names.len(), "argument"),
                    self.call.args.len()
                ),
            };
            return Err(Mismatch::new(format!("{routine} {problem}"), advice));
        }
        let is_missing = |it: &&Variable| {
            !it.is_optional && !actuals.iter().any(|given| given.0.name == it.name)
        };
        let missing = procedure.args.iter().filter(is_missing);
        Mismatch::collect(missing.map(|it| {
            Err::<(), _>(Mismatch::new(
                format!("{routine} is passed nothing for `{it}`"),
                &advice,
            ))
        }))?;
        Ok(actuals)
    }
}

/// Whether a shim can receive a function's result. Without the module's interface it must know its size.
fn can_declare(result: &Variable, has_interface: bool) -> bool {
    let is_sized = !matches!(&result.dims, Dims::Explicit(extents) if extents.contains(&None))
        && !matches!(
            result.ty,
            FType::Character(Length::Assumed | Length::Unknown)
        );
    !matches!(result.ty, FType::Other(_) | FType::Unknown) && (has_interface || is_sized)
}

impl Matching<'_> {
    fn operand(&self, dummy: &Variable, arg: &Arg, is_result: bool) -> Result<Operand, Mismatch> {
        let mut operand = Operand::new(arg, Passing::Plain);
        operand.dummy = dummy.clone();
        let assumed = self.site.assumed_variable("", arg);
        operand.is_converted =
            assumed.ty.number() != dummy.ty.number() || assumed.dims.rank() != dummy.dims.rank();
        let fitted = match arg {
            &Arg::Param(at) => self.fit_param(&mut operand, at, is_result),
            _ => self.fit_constant(&mut operand),
        };
        fitted.map(|()| operand).map_err(|fix| {
            let (routine, given) = (&self.routine, self.site.show(arg));
            let problem = match &dummy.ty {
                _ if is_result => {
                    format!("{routine} returns `{dummy}`, but its result is kept in `{given}`")
                }
                FType::Procedure(_) => {
                    format!("{routine} calls `{}`, but not as `{given}`", dummy.name)
                }
                _ => format!("{routine} declares `{dummy}`, but is passed `{given}`"),
            };
            Mismatch::new(problem, fix)
        })
    }

    fn fit_constant(&self, operand: &mut Operand) -> Result<(), String> {
        let dummy = &operand.dummy;
        let is_scalar = matches!(dummy.dims, Dims::Scalar | Dims::AnyRank) && !dummy.is_deferred();
        let real = |kind| Passing::Address(if kind == 4 { "float" } else { "double" });
        operand.passing = match (&operand.arg, &dummy.ty, dummy.ty.number()) {
            (Arg::Text(_), FType::Character(length), _) => self.text(dummy, length, true)?,
            // The C compiler compares a global with the type that it is assigned to.
            (Arg::Global(_), ty, _) if !dummy.needs_descriptor() && ty.storage().is_some() => {
                Passing::Pointer(ty.storage().map_or("void", spelling))
            }
            (Arg::Integer(_), FType::Integer(_), Some(number)) if is_scalar => {
                operand.range = Some(number);
                Passing::Address(spelling(number))
            }
            (Arg::Integer(_) | Arg::Real(_), FType::Real(kind) | FType::Complex(kind), Some(_))
                if is_scalar =>
            {
                real(*kind)
            }
            (Arg::Bool(_), FType::Logical(_), _) if is_scalar => Passing::Address("long"),
            _ => return Err(format!("pass a parameter of its type for `{}`", dummy.name)),
        };
        if let Dims::Explicit(extents) = &dummy.dims {
            operand.shape = vec![Expr::Const(1); extents.len()];
        }
        if matches!(operand.passing, Passing::Text(_)) {
            operand.shape.clear();
        }
        Ok(())
    }

    fn fit_param(&self, operand: &mut Operand, at: usize, is_result: bool) -> Result<(), String> {
        let site = self.site;
        let (param, code, dummy) = (
            &site.method.params[at],
            &site.code.params[at],
            &operand.dummy,
        );
        let is_lax = !site.code.is_checked && !is_result && !dummy.is_deferred();
        let redeclare = || match &dummy.ty {
            FType::Procedure(_) => {
                format!("declare a callback, such as `{}(IN double x)`", param.name)
            }
            FType::Character(_) if param.mode == Mode::In => {
                format!("declare `IN string {}`", param.name)
            }
            FType::Character(_) => format!("declare `{} string *{}`", param.mode, param.name),
            ty if matches!(param.ty, Type::Callback(_)) => format!("pass a `{ty}`"),
            ty => site.retype(param, ty.number()),
        };
        operand.passing = match (&param.ty, &dummy.ty) {
            (Type::Callback(_), FType::Procedure(callee)) => {
                operand.passing = site.fit_fortran_callback(at, callee)?;
                return Ok(());
            }
            (Type::String | Type::File, FType::Character(length)) if !code.is_stream() => {
                self.text(dummy, length, is_one(param))?
            }
            (&Type::Number(number), ty) if holds(ty, number, param.mode.is_returned()) => {
                match ty {
                    FType::Logical(kind) => Passing::Logical(*kind),
                    FType::Character(_) if is_result || dummy.is_deferred() => {
                        return Err(redeclare());
                    }
                    FType::Character(Length::Fixed(Size::Const(2..)))
                        if is_one(param) || dummy.dims != Dims::Scalar =>
                    {
                        return Err(redeclare());
                    }
                    _ if param.shape == Shape::Scalar => Passing::Address(code.c_type),
                    _ => Passing::Plain,
                }
            }
            (Type::Number(_), ty) if is_lax && ty.number().is_some() => match param.shape {
                Shape::Scalar => Passing::Address(code.c_type),
                _ => Passing::Plain,
            },
            _ => return Err(redeclare()),
        };
        let is_length_hidden = match &dummy.ty {
            FType::Character(Length::Fixed(size)) => self.evaluate(size).is_none(),
            ty => *ty == FType::Character(Length::Unknown),
        };
        if is_length_hidden && !is_result && !is_lax {
            return Err(hidden("its length"));
        } else if dummy.intent == Some(Mode::Out) && param.mode == Mode::In && !is_lax {
            return Err(format!(
                "the routine only writes it, so make `{}` OUT or WORK",
                param.name
            ));
        }
        let is_read = dummy.intent == Some(Mode::InOut) && !dummy.is_deferred();
        if is_read && param.mode == Mode::Out && param.ty != Type::File && !is_lax {
            return Err(format!(
                "the routine may read it too, and would find zeros, so make `{}` INOUT",
                param.name
            ));
        }
        let is_input = dummy.intent == Some(Mode::In) || dummy.is_value;
        if is_input && !param.mode.is_sent() && param.ty != Type::File && !is_lax {
            let mut right = param.clone();
            right.mode = Mode::In;
            right.shape = if is_one(param) {
                Shape::Scalar
            } else {
                right.shape
            };
            return Err(format!(
                "the routine only reads it, so declare `{}`",
                site.declaration(&right)
            ));
        }
        operand.is_made = is_result
            || (dummy.is_deferred() && param.mode.is_returned() && param.ty != Type::File);
        self.fit_shape(operand, at, is_lax)
    }

    fn fit_shape(&self, operand: &mut Operand, at: usize, is_lax: bool) -> Result<(), String> {
        let (param, dummy) = (&self.site.method.params[at], &operand.dummy);
        let dims = fortran_dims(param);
        let rank = match param.shape {
            Shape::Dynamic(rank) => rank.unwrap_or_default(),
            _ => dims.len(),
        };
        let taken = dummy.dims.rank().unwrap_or(rank);
        let is_letters = dummy.is_text() && matches!(param.ty, Type::Number(_)) && taken == 0;
        let is_c_string = operand.passing == Passing::Text(TextLength::Terminated);
        let is_sequence = matches!(dummy.dims, Dims::Explicit(_)) && !operand.is_made;
        // Fortran takes any array for one of explicit shape, but a matrix must keep its indices.
        let is_reshaped =
            param.order == Order::ColumnMajor && rank > 1 && taken > 1 && rank != taken;
        let fits = match () {
            () if matches!(param.shape, Shape::Dynamic(_)) => operand.is_made && rank == taken,
            () if is_letters || is_c_string || (is_lax && !dummy.needs_descriptor()) => true,
            () if is_sequence => rank > 0 && !is_reshaped,
            () => rank == taken || (param.is_single() && taken == 0),
        };
        if !fits || taken > MAX_RANK {
            return Err(format!("declare `{}`", self.as_declared(param, dummy)));
        }
        let is_unmarked =
            self.site.call.language != Language::Fortran && !self.site.code.params[at].is_row_major;
        if is_unmarked
            && taken > 1
            && param.order == Order::RowMajor
            && param.mode != Mode::Work
            && !is_lax
        {
            let right = self.as_declared(param, dummy);
            return Err(format!(
                "the routine would see it transposed; declare `{right}`, or put `rowmajor` before its type"
            ));
        }
        if let Dims::Explicit(extents) = &dummy.dims
            && is_sequence
            && !is_lax
            && self.keeps_indices(at, taken)
            && param.mode != Mode::Work
            && (extents[..taken - 1].iter())
                .any(|it| it.as_ref().and_then(|it| self.evaluate(it)).is_none())
        {
            return Err(hidden("its leading dimension"));
        }
        operand.shape = match () {
            () if taken == 0 || is_c_string => Vec::new(),
            () if is_sequence => (0..taken)
                .map(|at| {
                    if at == 0 {
                        elements(param)
                    } else {
                        Expr::Const(1)
                    }
                })
                .collect(),
            () if dims.is_empty() => vec![Expr::Const(0); taken],
            () => dims.iter().map(|dim| dim.size.clone()).collect(),
        };
        Ok(())
    }

    /// Whether the parameter at `at` is a matrix whose indices must be those of a dummy of this rank.
    fn keeps_indices(&self, at: usize, rank: usize) -> bool {
        let param = &self.site.method.params[at];
        let is_marked = param.order == Order::ColumnMajor || self.site.code.params[at].is_row_major;
        is_marked && rank > 1 && fortran_dims(param).len() == rank
    }

    /// The parameter with the dummy argument's shape, as far as that is known.
    fn as_declared(&self, param: &Param, dummy: &Variable) -> String {
        let Param { name, mode, ty, .. } = param;
        let size = |extent: &Option<Size>| {
            let expr = extent.as_ref().and_then(|it| self.evaluate(it));
            expr.map_or(SIZE_GAP.to_owned(), |it| {
                it.to_idl(&self.site.method.params)
            })
        };
        let sizes = match &dummy.dims {
            Dims::Explicit(extents) => extents.iter().map(size).collect(),
            Dims::Open(rank) if dummy.is_deferred() && *mode == Mode::Out => {
                vec![":".to_owned(); *rank]
            }
            Dims::Open(rank) => vec![SIZE_GAP.to_owned(); *rank],
            _ if *mode == Mode::In => return format!("IN {ty} {name}"),
            _ => return format!("{mode} {ty} *{name}"),
        };
        format!("{mode} {ty} {name}({})", sizes.join(", "))
    }

    fn text(&self, dummy: &Variable, length: &Length, is_one: bool) -> Result<Passing, String> {
        let is_c_string =
            *length == Length::Fixed(Size::Const(1)) && dummy.dims == Dims::Explicit(vec![None]);
        Ok(Passing::Text(match length {
            _ if is_c_string && is_one => TextLength::Terminated,
            _ if is_one && !matches!(dummy.dims, Dims::Scalar | Dims::AnyRank) => {
                return Err(format!(
                    "declare an array, such as `string {}[n]`, or of `char`",
                    dummy.name
                ));
            }
            Length::Fixed(size) => self
                .evaluate(size)
                .map_or(TextLength::Own, TextLength::Fixed),
            _ => TextLength::Own,
        }))
    }

    /// One of the routine's sizes, in terms of the method's parameters.
    fn evaluate(&self, size: &Size) -> Option<Expr> {
        let actual = |name: &str| Some(self.actuals.iter().find(|it| it.0.name == name)?.1);
        size.to_expr(&|leaf| match leaf {
            Size::Value(name) => match actual(name)? {
                Arg::Integer(expr) => Some(expr.clone()),
                &Arg::Param(at) => {
                    let param = &self.site.method.params[at];
                    let is_integer =
                        matches!(param.ty, Type::Number(number) if number.is_integer());
                    (is_integer && param.is_single() && param.mode.is_sent())
                        .then_some(Expr::Param(at))
                }
                _ => None,
            },
            Size::Extent(name, dim) => {
                let (dummy, arg) = self.actuals.iter().find(|it| it.0.name == *name)?;
                let param = self
                    .site
                    .param(arg)
                    .filter(|it| matches!(it.shape, Shape::Array(_)))?;
                match (&dummy.dims, dim) {
                    (Dims::Explicit(extents), Some(dim)) => {
                        self.evaluate(extents.get(*dim)?.as_ref()?)
                    }
                    (Dims::Explicit(extents), None) => {
                        let sizes = extents.iter().map(|it| self.evaluate(it.as_ref()?));
                        sizes.collect::<Option<Vec<_>>>().map(product)
                    }
                    (Dims::Open(_), None) => Some(elements(param)),
                    (Dims::Open(_), Some(dim)) => Some(fortran_dims(param).get(*dim)?.size.clone()),
                    _ => None,
                }
            }
            _ => None,
        })
    }

    /// What must hold for the routine to stay inside an array, and to find its rows and columns.
    fn guards(&self, operand: &Operand) -> Vec<Guard> {
        let (Some(param), dummy) = (self.site.param(&operand.arg), &operand.dummy) else {
            return Vec::new();
        };
        let guard = |what: &str, given: &Expr, declared: Expr, is_exact| {
            (*given != declared).then(|| Guard {
                given: (
                    given.clone(),
                    format!("{what} of `{}`", self.site.declaration(param)),
                ),
                declared: (
                    declared,
                    format!("that of `{dummy}`, which {} declares,", self.routine),
                ),
                is_exact,
                elements: if is_exact {
                    elements(param)
                } else {
                    Expr::Const(1)
                },
            })
        };
        let extents = match (&dummy.dims, &dummy.ty) {
            (Dims::Scalar, FType::Character(Length::Fixed(length)))
                if matches!(param.ty, Type::Number(_)) =>
            {
                let length = self.evaluate(length);
                return Vec::from_iter(
                    length.and_then(|it| guard("the length", &elements(param), it, true)),
                );
            }
            (Dims::Explicit(extents), _) if !operand.shape.is_empty() => extents,
            _ => return Vec::new(),
        };
        let at_least_zero = |it| Expr::binary(ninf_model::BinaryOp::Max, it, Expr::Const(0));
        let extents: Vec<_> = extents
            .iter()
            .map(|it| self.evaluate(it.as_ref()?))
            .collect();
        let dims = fortran_dims(param);
        let mut guards = Vec::new();
        if matches!(operand.arg, Arg::Param(at) if self.keeps_indices(at, extents.len())) {
            for (at, (dim, extent)) in dims.iter().zip(&extents).take(dims.len() - 1).enumerate() {
                guards.extend(
                    extent.clone().and_then(|it| {
                        guard(&format!("dimension {}", at + 1), &dim.size, it, true)
                    }),
                );
            }
        }
        let total = extents.into_iter().collect::<Option<Vec<_>>>();
        if let Some(extents) = total.filter(|it| product(it.clone()) != elements(param)) {
            guards.extend(guard(
                "the size",
                &elements(param),
                product(extents.into_iter().map(at_least_zero)),
                false,
            ));
        }
        guards
    }
}
