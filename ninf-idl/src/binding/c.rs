//! Compares a call with the definition of a C or C++ function.

use ninf_model::{Expr, Number, Order, Param, Shape, Type};

use super::fortran_callback::assumed_arguments;
use super::{
    Binding, Guard, Linkage, Mismatch, Operand, Passing, Site, count_of, elements, fortran_dims,
    product,
};
use crate::declarations::c::{CType, Function, spelling};
use crate::declarations::fortran::FType;
use crate::emit_idl::{MODE_GAP, SIZE_GAP};
use crate::program::{Arg, Language, Lengths, ParamCode};

/// Whether bits of the type `given` mean the same as a `taken`. A sign matters on the way back.
fn is_same(given: &CType, taken: &CType, is_returned: bool) -> bool {
    use CType::*;
    match (given, taken) {
        (Signed(a), Unsigned(b)) | (Unsigned(a), Signed(b)) => a == b && !is_returned,
        (Complex(a), Pair(b)) | (Pair(a), Complex(b)) => a == b,
        (Pointer(_) | Reference(_), Pointer(_) | Reference(_)) => {
            match (given.target(), taken.target()) {
                (Some(Void), _) | (_, Some(Void)) => true,
                (Some(Real(a)), Some(Pair(b))) | (Some(Pair(a)), Some(Real(b))) => a == b,
                (Some(Function(_)), Some(Function(_))) => true,
                (Some(given), Some(taken)) => is_same(given, taken, is_returned),
                _ => false,
            }
        }
        _ => given == taken,
    }
}

/// Whether a prototype converts every `given` to a `taken` without loss.
fn widens(given: &CType, taken: &CType) -> bool {
    use CType::*;
    match (given, taken) {
        (Signed(a) | Unsigned(a) | Bool(a), Signed(b) | Unsigned(b) | Real(b))
        | (Real(a), Real(b)) => a < b,
        _ => false,
    }
}

/// The type in which a function without a prototype receives a scalar.
fn promoted(ty: &CType) -> CType {
    match ty {
        CType::Real(4) => CType::Real(8),
        CType::Signed(1 | 2) | CType::Unsigned(1 | 2) | CType::Bool(1) => CType::Signed(4),
        _ => ty.clone(),
    }
}

/// The type of a parameter in a body.
fn type_of(param: &Param, code: &ParamCode) -> CType {
    let element = match param.ty {
        Type::Number(number) => CType::of(number),
        _ if code.is_stream() => CType::Void.pointer(),
        _ => CType::Signed(1).pointer(),
    };
    if param.shape == Shape::Scalar {
        element
    } else {
        element.pointer()
    }
}

impl Site<'_> {
    pub(super) fn bind_c(&self, function: &Function, file: &str) -> Result<Binding, Mismatch> {
        let call = self.call;
        // Only the compiler knows a header's default arguments and conversions.
        if self.is_declared && call.language == Language::Cpp {
            return self.bind_unknown(&call.name, false);
        }
        let routine = format!("`{}` in {file}", call.name);
        if call.args.iter().any(|arg| arg.keyword.is_some()) {
            return Err(Mismatch::new(
                format!("{routine} is not in Fortran, so it has no keywords"),
                "remove them",
            ));
        }
        let mut operands: Vec<_> = call
            .args
            .iter()
            .map(|arg| self.as_written(&arg.value, false))
            .collect();
        let mut result = self.plain_result()?;
        let mut guards = Vec::new();
        if self.code.is_checked {
            let params = self.params_for(&mut operands, function).ok_or_else(|| {
                let count = count_of(function.params.len(), "argument");
                let names: Vec<_> = function
                    .params
                    .iter()
                    .map(|(name, ty)| format!("{ty} {name}").replace("* ", "*"))
                    .collect();
                Mismatch::new(
                    format!("{routine} takes {count}, but is passed {}", call.args.len()),
                    format!("pass one for each of `({})`", names.join(", ")),
                )
            })?;
            let compared = operands
                .iter_mut()
                .zip(params)
                .map(|(operand, (name, taken))| {
                    guards.extend(self.c_guards(&operand.arg, taken, &routine));
                    self.refuse_unwritten(&operand.arg, function.read_only.contains(name))
                        .and_then(|()| self.fit(operand, taken, function.is_old_style))
                        .map_err(|fix| {
                            let given = self.show(&operand.arg);
                            Mismatch::new(
                                format!(
                                    "{routine} takes `{name}` as `{taken}`, but is passed `{given}`"
                                ),
                                fix,
                            )
                        })
                });
            let kept = self.fit_result(result.as_mut(), &function.result, &routine);
            Mismatch::collect(compared.chain([kept]))?;
        }
        Ok(Binding {
            route: Linkage::Aliased {
                symbol: function.symbol.clone(),
                fixed: function.is_variadic.then_some(function.params.len()),
            },
            operands,
            result,
            guards,
        })
    }

    /// An OUT array that the routine can only read would give it zeros, and come back as zeros.
    fn refuse_unwritten(&self, arg: &Arg, is_read_only: bool) -> Result<(), String> {
        let is_passed_once = self.call.args.iter().filter(|it| it.value == *arg).count() == 1;
        match self.param(arg) {
            Some(
                param @ Param {
                    mode: ninf_model::Mode::Out,
                    ty: Type::Number(_),
                    ..
                },
            ) if is_read_only && is_passed_once => {
                Err(format!("it is `const` there, so make `{}` IN", param.name))
            }
            _ => Ok(()),
        }
    }

    /// What must hold for an integer to keep its sign, and for a matrix to keep its rows.
    fn c_guards(&self, arg: &Arg, taken: &CType, routine: &str) -> Vec<Guard> {
        let &Arg::Param(at) = arg else {
            return Vec::new();
        };
        let param = &self.method.params[at];
        let own = self.declaration(param);
        let value = || (Expr::Param(at), format!("`{own}`"));
        let bound = |bound, word| {
            (
                Expr::Const(bound),
                format!("the {word} that {routine} can get from it as `{taken}`"),
            )
        };
        let at_least = |given, declared| Guard {
            given,
            declared,
            is_exact: false,
            elements: Expr::Const(1),
        };
        match (type_of(param, &self.code.params[at]), taken, &param.shape) {
            (CType::Signed(2..), CType::Unsigned(_), _)
            | (CType::Unsigned(8), CType::Signed(_), _) => {
                vec![at_least(value(), bound(0, "least"))]
            }
            (CType::Unsigned(2..), &CType::Signed(bytes @ ..8), _) => {
                vec![at_least(bound((1 << (8 * bytes - 1)) - 1, "most"), value())]
            }
            (_, CType::Pointer(row), Shape::Array(dims)) if dims.len() > 1 => match **row {
                CType::Array(_, Some(length)) => vec![Guard {
                    given: (
                        product(dims[1..].iter().map(|it| it.size.clone())),
                        format!("the length of a row of `{own}`"),
                    ),
                    declared: (
                        Expr::Const(length),
                        format!("the one that {routine} declares"),
                    ),
                    is_exact: true,
                    elements: elements(param),
                }],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    /// The function's parameter for each operand before a `...`. A C function that stands in for
    /// a Fortran routine may take the lengths of strings, or leave them out.
    fn params_for<'f>(
        &self,
        operands: &mut [Operand],
        function: &'f Function,
    ) -> Option<Vec<&'f (String, CType)>> {
        let (given, taken) = (operands.len(), function.params.len());
        if given == taken || (function.is_variadic && given > taken) {
            operands.iter_mut().for_each(|it| it.has_length = false);
        } else if given + operands.iter().filter(|it| it.has_length).count() != taken {
            return None;
        }
        let mut params = function.params.iter();
        let next = |operand: &Operand| {
            let param = params.next();
            if operand.has_length && self.call.lengths == Lengths::JustAfter {
                params.next();
            }
            param
        };
        Some(operands.iter().map_while(next).collect())
    }

    /// Makes the operand what the function takes, or gives the line to write instead.
    fn fit(&self, operand: &mut Operand, taken: &CType, is_old_style: bool) -> Result<(), String> {
        let is_by_address =
            self.call.language == Language::Fortran || matches!(taken, CType::Reference(_));
        let scalar = if is_by_address {
            taken.target()
        } else {
            Some(taken)
        };
        let as_taken = scalar.and_then(|ty| match is_by_address {
            true => Some(Passing::Address(spelling(ty.number()?))),
            false if is_old_style => Some(Passing::Value(spelling(promoted(ty).number()?))),
            false => Some(Passing::Value(spelling(ty.number()?))),
        });
        let own = match (&operand.arg, self.param(&operand.arg)) {
            (
                _,
                Some(Param {
                    ty: Type::Number(number),
                    ..
                }),
            ) => Some(*number),
            (arg, _) => self.assumed_variable("", arg).ty.number(),
        };
        operand.is_converted = own != taken.target().unwrap_or(taken).number();
        let fits = match (&operand.arg, scalar) {
            (&Arg::Param(at), _) => {
                return self.fit_param(operand, at, taken, is_by_address, as_taken);
            }
            (Arg::Text(_), _) if is_same(&CType::Signed(1).pointer(), taken, false) => {
                return Ok(());
            }
            (Arg::Text(text), Some(CType::Signed(1))) if text.len() == 1 => {
                operand.arg = Arg::Integer(Expr::Const(text.as_bytes()[0].into()));
                true
            }
            (Arg::Integer(_), Some(CType::Signed(_) | CType::Unsigned(_) | CType::Bool(_))) => {
                operand.range = scalar.and_then(CType::number);
                true
            }
            (Arg::Integer(Expr::Const(0)), _)
                if matches!(taken, CType::Pointer(_)) && !is_by_address =>
            {
                (operand.arg, operand.passing) = (Arg::Global("NULL".to_owned()), Passing::Plain);
                return Ok(());
            }
            (Arg::Integer(_) | Arg::Real(_), Some(CType::Real(_))) => true,
            (Arg::Bool(_), Some(CType::Bool(_) | CType::Signed(_) | CType::Unsigned(_))) => true,
            // The C compiler compares a global with the type that it is assigned to.
            (Arg::Global(_), _) => {
                let pointer = taken
                    .target()
                    .and_then(CType::number)
                    .map(|it| Passing::Pointer(spelling(it)));
                let is_reference = matches!(taken, CType::Reference(_));
                let as_taken = as_taken.filter(|_| is_reference || !is_by_address);
                operand.passing = as_taken.or(pointer).unwrap_or(Passing::Plain);
                return Ok(());
            }
            _ => false,
        };
        operand.passing = (as_taken.filter(|_| fits)).ok_or(format!(
            "pass a parameter or a constant that is a `{taken}`"
        ))?;
        Ok(())
    }

    fn fit_param(
        &self,
        operand: &mut Operand,
        at: usize,
        taken: &CType,
        is_by_address: bool,
        as_taken: Option<Passing>,
    ) -> Result<(), String> {
        let (param, code) = (&self.method.params[at], &self.code.params[at]);
        if let Type::Callback(params) = &param.ty {
            operand.passing = self.fit_callback(param, params, &code.inner, taken)?;
            return Ok(());
        }
        let given = type_of(param, code);
        let is_number = matches!(param.ty, Type::Number(_));
        if is_number && param.shape == Shape::Scalar {
            let fits = match is_by_address {
                true => is_same(&given.clone().pointer(), taken, false),
                false => {
                    is_same(&given, taken, false) || (self.is_declared && widens(&given, taken))
                }
            };
            if fits {
                operand.passing = as_taken.unwrap_or(match is_by_address {
                    true => Passing::Address(code.c_type),
                    false => Passing::Value("long double"),
                });
                return Ok(());
            }
        } else if is_same(&given, taken, param.mode.is_returned()) {
            let has_rows =
                matches!(taken, CType::Pointer(row) if matches!(**row, CType::Array(..)));
            if has_rows && param.order == Order::ColumnMajor && fortran_dims(param).len() > 1 {
                return Err("the function takes rows, so write each size in brackets".to_owned());
            }
            operand.passing = Passing::Plain;
            return Ok(());
        }
        let (name, element) = (&param.name, taken.target().unwrap_or(taken).number());
        Err(match (element, taken.target()) {
            (Some(_), None) if is_by_address => {
                "write `Calls \"C\"`, which passes scalars by value".to_owned()
            }
            (Some(number), None) if param.shape != Shape::Scalar || !is_number => {
                format!("declare `IN {number} {name}`")
            }
            (Some(number), Some(_)) if param.shape == Shape::Scalar && !is_by_address => {
                format!("declare `IN {number} *{name}`, or give it a size if it is an array")
            }
            _ => self.retype(param, element),
        })
    }

    /// How a callback is passed where the function takes the type `taken`.
    fn fit_callback(
        &self,
        callback: &Param,
        params: &[Param],
        code: &[ParamCode],
        taken: &CType,
    ) -> Result<Passing, String> {
        let expected = match taken.target() {
            Some(CType::Function(expected)) => expected,
            Some(CType::Void) => return Ok(Passing::Plain),
            _ => return Err("pass a parameter that is not a callback".to_owned()),
        };
        let has_result = code.last().is_some_and(|it| it.is_result);
        let result_fits = match params.last().map(|it| &it.ty) {
            Some(Type::Number(number)) if has_result => {
                is_same(&CType::of(*number), &expected.result, false)
            }
            _ => matches!(expected.result, CType::Void | CType::Signed(4)),
        };
        let count = params.len() - usize::from(has_result);
        let params_fit = |is_by_address: bool| {
            let given = params.iter().zip(code).take(count).map(|(param, code)| {
                match type_of(param, code) {
                    ty if is_by_address && ty.target().is_none() => ty.pointer(),
                    ty => ty,
                }
            });
            // A callback has no use for the pointer to the user's data that many libraries add.
            let mut rest = expected.params.iter().skip(count);
            expected.is_old_style
                || (expected.params.len() >= count
                    && rest.all(|(_, ty)| ty.target() == Some(&CType::Void))
                    && given
                        .zip(&expected.params)
                        .all(|(given, (_, taken))| is_same(&given, taken, false)))
        };
        if result_fits && params_fit(false) {
            return Ok(Passing::Plain);
        } else if result_fits
            && params_fit(true)
            && params.iter().all(|it| matches!(it.ty, Type::Number(_)))
        {
            let mut args = assumed_arguments(params, code);
            for arg in args
                .iter_mut()
                .filter(|it| matches!(it.ty, FType::Logical(_) | FType::Character(_)))
            {
                arg.ty = FType::Integer(1);
            }
            return Ok(Passing::Callback(args));
        }
        let formal = |(number, (_, ty)): (usize, &(String, CType))| match ty.target() {
            Some(CType::Void) => None,
            Some(target) => Some(format!("{MODE_GAP} {target} x{number}[{SIZE_GAP}]")),
            None => Some(format!("IN {ty} x{number}")),
        };
        let formals: Vec<_> = (1..).zip(&expected.params).filter_map(formal).collect();
        let result = expected.result.number().map(|it| format!("{it} "));
        Err(format!(
            "declare it like `{}{}({})`",
            result.unwrap_or_default(),
            callback.name,
            formals.join(", ")
        ))
    }

    fn fit_result(
        &self,
        operand: Option<&mut Operand>,
        returned: &CType,
        routine: &str,
    ) -> Result<(), Mismatch> {
        let problem = format!("{routine} returns `{returned}`");
        let Some(operand) = operand else {
            return match returned {
                CType::Array(..) | CType::Other(_) | CType::Real(9..) | CType::Complex(9..) => Err(
                    Mismatch::new(problem, "call it from a body `{ ... }` that declares it"),
                ),
                _ => Ok(()),
            };
        };
        let at = self.call.result.unwrap_or_default();
        let (param, code) = (&self.method.params[at], &self.code.params[at]);
        let kept = type_of(param, code);
        let is_truth =
            param.ty == Type::Number(Number::Bool) && matches!(returned, CType::Signed(_));
        if !is_truth
            && !kept
                .target()
                .is_some_and(|kept| is_same(kept, returned, true))
        {
            let fix = match returned {
                CType::Void => format!("remove `{} =`", param.name),
                _ if returned.target() == Some(&CType::Signed(1)) => {
                    format!("declare `OUT string *{}`", param.name)
                }
                _ => self.retype(param, returned.number()),
            };
            return Err(Mismatch::new(
                format!(
                    "{problem}, but its result is kept in `{}`",
                    self.declaration(param)
                ),
                fix,
            ));
        }
        operand.passing = returned
            .number()
            .map_or(Passing::Plain, |it| Passing::Value(spelling(it)));
        Ok(())
    }
}

/// Compares the prototype by which a body calls a function with that function's definition.
pub(crate) fn compare_prototypes(
    declared: &Function,
    defined: &Function,
    file: &str,
) -> Result<(), Mismatch> {
    let received = |ty| {
        if defined.is_old_style {
            promoted(ty)
        } else {
            CType::clone(ty)
        }
    };
    let right = Function {
        params: (defined
            .params
            .iter()
            .map(|(name, ty)| (name.clone(), received(ty))))
        .collect(),
        ..defined.clone()
    };
    let (given, taken) = (declared.params.len(), right.params.len());
    let agree = |(given, taken): (&(String, CType), &(String, CType))| {
        // The declaration of a struct need not show its fields.
        let is_struct = |ty: &CType| matches!(ty.target(), Some(CType::Other(_)));
        is_same(&given.1, &taken.1, false) || (is_struct(&given.1) && taken.1.target().is_some())
    };
    let is_discarded = declared.result == CType::Void && right.result.number().is_some();
    if (taken - right.spare_lengths..=taken).contains(&given)
        && declared.params.iter().zip(&right.params).all(agree)
        && (is_discarded || is_same(&declared.result, &right.result, false))
    {
        return Ok(());
    }
    let name = &declared.name;
    let (wrong, right) = (
        declared.prototype(name).replace("(...)", "()"),
        right.prototype(name),
    );
    Err(Mismatch::new(
        format!("this entry's C declares `{wrong}`, but {file} defines `{right}`"),
        format!("declare `{right};`, or let `Calls` make the call"),
    ))
}
