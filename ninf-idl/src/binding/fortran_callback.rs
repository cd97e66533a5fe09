//! Compares a callback with the way in which a Fortran routine calls it.

use ninf_model::{Mode, Number, Param, Shape, Type};

use super::fortran::holds;
use super::unknown::assumed_type;
use super::{Passing, Site, fortran_dims, is_one};
use crate::declarations::fortran::{Callee, Dims, FType, Size, Variable};
use crate::emit_idl::{SIZE_GAP, TYPE_GAP};
use crate::program::{Arg, ParamCode};

/// A callback's parameters as Fortran would pass them, if nothing else is known.
pub(crate) fn assumed_arguments(params: &[Param], code: &[ParamCode]) -> Vec<Variable> {
    let variable = |(param, code): (&Param, &ParamCode)| {
        let rank = fortran_dims(param).len();
        let dims = if rank == 0 {
            Dims::Scalar
        } else {
            Dims::Explicit(vec![None; rank])
        };
        Variable {
            intent: Some(param.mode).filter(|&mode| mode != Mode::Work && !code.is_result),
            ..Variable::new(&param.name, assumed_type(param), dims)
        }
    };
    params.iter().zip(code).map(variable).collect()
}

fn fits(param: &Param, actual: &Variable) -> bool {
    let rank = fortran_dims(param).len();
    let type_fits = match (&param.ty, &actual.ty) {
        (Type::Number(_), FType::Unknown) => true,
        (&Type::Number(number), ty) => holds(ty, number, param.mode.is_sent()),
        (_, FType::Character(_) | FType::Unknown) => {
            param.mode == Mode::In && param.shape == Shape::Scalar
        }
        _ => false,
    };
    let shape_fits = match actual.dims {
        Dims::Scalar => param.is_single() || actual.is_text(),
        Dims::Explicit(_) => !is_one(param),
        Dims::Open(taken) => rank == taken && !actual.is_text(),
        Dims::AnyRank => true,
    };
    let is_input = actual.is_value || actual.intent == Some(Mode::In);
    let mode_fits = match param.mode {
        Mode::In => actual.intent != Some(Mode::Out),
        _ => !is_input,
    };
    type_fits && shape_fits && mode_fits && !actual.is_deferred() && !actual.is_optional
}

impl Site<'_> {
    pub(super) fn callback_code(&self, arg: &Arg) -> &[ParamCode] {
        match arg {
            Arg::Param(at) => &self.code.params[*at].inner,
            _ => &[],
        }
    }

    /// How the callback at `at` is passed, or else the line to write instead.
    pub(super) fn fit_fortran_callback(
        &self,
        at: usize,
        callee: &Callee,
    ) -> Result<Passing, String> {
        let (callback, code) = (&self.method.params[at], &self.code.params[at].inner);
        let Type::Callback(params) = &callback.ty else {
            return Ok(Passing::Plain);
        };
        let mut args = assumed_arguments(params, code);
        let kept = params
            .last()
            .filter(|_| code.last().is_some_and(|it| it.is_result));
        let count = params.len() - usize::from(kept.is_some());
        let result_fits = match (kept.map(|it| &it.ty), &callee.result) {
            (Some(&Type::Number(number)), Some(ty)) => {
                holds(ty, number, false) && !matches!(ty, FType::Character(_))
            }
            (Some(_), _) => !callee.is_subroutine,
            (None, result) => result.is_none(),
        };
        let is_wrong = |used: &&Vec<Variable>| {
            used.len() != count || !params.iter().zip(*used).all(|(a, b)| fits(a, b))
        };
        let wrong = callee.uses.iter().find(is_wrong);
        let is_text_returned = |it: &Param| {
            !matches!(it.ty, Type::Number(_)) && (it.mode != Mode::In || it.shape != Shape::Scalar)
        };
        if params.iter().any(is_text_returned) {
            return Err("a callback from Fortran takes a string only as an IN scalar; use an array of `char`".to_owned());
        } else if wrong.is_some() || !result_fits {
            return match self.code.is_checked {
                true => Err(self.suggest(
                    callback,
                    &params[..count],
                    wrong.or(callee.uses.first()),
                    callee,
                )),
                false => Ok(Passing::Callback(args)),
            };
        }
        for used in &callee.uses {
            for (arg, actual) in args
                .iter_mut()
                .zip(used)
                .filter(|it| it.1.ty != FType::Unknown)
            {
                (arg.ty, arg.is_value) = (actual.ty.clone(), actual.is_value);
                // Only an interface has sizes, and old code writes `x(1)` for any.
                let is_sized = matches!(&actual.dims, Dims::Explicit(extents)
                    if !extents.contains(&None) && extents.last() != Some(&Some(Size::Const(1))));
                if matches!(actual.dims, Dims::Open(_)) || (is_sized && !actual.is_text()) {
                    arg.dims = actual.dims.clone();
                }
                arg.name.clone_from(&actual.name);
            }
        }
        if let (Some(arg), Some(ty)) = (args.get_mut(count), &callee.result) {
            arg.ty = ty.clone();
        }
        Ok(Passing::Callback(args))
    }

    /// A declaration that fits the use, with the user's own parameters where those do.
    fn suggest(
        &self,
        callback: &Param,
        params: &[Param],
        used: Option<&Vec<Variable>>,
        callee: &Callee,
    ) -> String {
        let formal = |(at, actual): (usize, &Variable)| {
            let param = params.get(at);
            if let Some(param) = param.filter(|it| fits(it, actual)) {
                return self.declaration(param);
            }
            let name = param.map_or_else(|| format!("x{}", at + 1), |it| it.name.clone());
            let mode = actual
                .intent
                .or(param.map(|it| it.mode))
                .unwrap_or(Mode::In);
            let ty = match (actual.ty.number(), &actual.ty) {
                (Some(number), _) => Number::to_string(&number),
                (_, FType::Character(_)) => "string".to_owned(),
                _ => TYPE_GAP.to_owned(),
            };
            match actual.dims.rank().unwrap_or(0) {
                0 if mode == Mode::In || actual.is_value => format!("IN {ty} {name}"),
                0 => format!("{mode} {ty} *{name}"),
                rank => format!("{mode} {ty} {name}({})", vec![SIZE_GAP; rank].join(", ")),
            }
        };
        let formals: Vec<_> = match used {
            Some(used) => used.iter().enumerate().map(formal).collect(),
            None => params.iter().map(|it| self.declaration(it)).collect(),
        };
        let result = callee
            .result
            .as_ref()
            .and_then(FType::number)
            .map(|it| format!("{it} "));
        format!(
            "declare `{}{}({})`",
            result.unwrap_or_default(),
            callback.name,
            formals.join(", ")
        )
    }
}
