//! Size expressions: what their names refer to, and where their grouping surprises.

use ninf_model::{BinaryOp, Dim, Expr, Layout, MAX_EXPR_DEPTH, Mode, Param, Range, Shape, Type};

use super::Checker;
use crate::diagnostics::{Span, closest};
use crate::parse::ast::{self, ExprKind};
use crate::program::ParamCode;

/// The parameters that an expression can see.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub params: &'a [Param],
    pub code: &'a [ParamCode],
    /// Those that had errors; `None` for one whose very name is unknown.
    pub unsound: &'a [Option<&'a str>],
    /// Those of the enclosing callback, which are out of bounds.
    pub callback: &'a [Param],
}

impl Checker<'_> {
    pub(super) fn dim(
        &mut self,
        span: Span,
        size: &ast::Expr,
        range: &[ast::Expr],
        scope: &Scope,
    ) -> Option<Dim> {
        if let Some(extra) = range.get(3) {
            self.diagnostics
                .error(extra.span, "a range has at most three parts")
                .help("write `[size : start, end, step]`");
            return None;
        }
        let (length, size) =
            split_length(size, scope).map_or((None, size), |(at, it)| (Some(at), it));
        let parts: Vec<_> = [size]
            .into_iter()
            .chain(range)
            .map(|part| self.integer(part, scope))
            .collect();
        let parts: Vec<Expr> = parts.into_iter().collect::<Option<_>>()?;
        let section = |start: &Expr, end: &Expr, step: &Expr| Range {
            start: start.clone(),
            end: end.clone(),
            step: step.clone(),
        };
        let (zero, one) = (&Expr::Const(0), &Expr::Const(1));
        let range = match &parts[1..] {
            [end] => Some(section(zero, end, one)),
            [start, end] => Some(section(start, end, one)),
            [start, end, step] => Some(section(start, end, step)),
            _ => None,
        };
        let whole = Dim::new(parts[0].clone());
        let dim = Dim {
            range,
            length,
            ..whole.clone()
        };
        if let Some(problem) = constant_problem(&whole) {
            self.diagnostics
                .error(size.span, format!("no such array can exist: {problem}"));
        } else if let Some(problem) = constant_problem(&dim) {
            self.diagnostics
                .warning(span, format!("every call will fail: {problem}"))
                .help("a range is `start, end, step`, with 0 <= start <= end <= size");
        }
        Some(dim)
    }

    /// An expression over the integer IN scalars.
    pub(super) fn integer(&mut self, expr: &ast::Expr, scope: &Scope) -> Option<Expr> {
        self.expr(expr, &mut |checker, name, span| {
            checker.operand(name, span, scope)
        })
    }

    /// The estimate is only published, so one that cannot be is not worth refusing the file for.
    pub(super) fn calc_order(&mut self, cost: &ast::Expr, params: &[Param]) -> Option<Expr> {
        self.expr(cost, &mut |checker, name, span| {
            let found = params
                .iter()
                .position(|param| param.name == name && param.can_size());
            if found.is_none() {
                checker
                    .diagnostics
                    .warning(
                        span,
                        format!(
                            "`{name}` is not an integer IN scalar, so this `CalcOrder` is ignored"
                        ),
                    )
                    .help(usable(params));
            }
            found
        })
    }

    fn expr(
        &mut self,
        expr: &ast::Expr,
        resolve: &mut dyn FnMut(&mut Self, &str, Span) -> Option<usize>,
    ) -> Option<Expr> {
        self.warn_of_grouping(expr);
        // All operands are checked before any failure counts, so that every mistake is reported.
        let mut operand = |inner| self.expr(inner, resolve).map(Box::new);
        let (span, problem, help) = match &expr.kind {
            ExprKind::Const(value) => return Some(Expr::Const(*value)),
            ExprKind::Name(name) => return resolve(self, name, expr.span).map(Expr::Param),
            ExprKind::Neg(inner) => return operand(&**inner).map(Expr::Neg),
            ExprKind::Binary(op, operands) => {
                let [a, b] = operands.each_ref().map(operand);
                return Some(Expr::Binary(*op, a?, b?));
            }
            ExprKind::Select(operands) => {
                let [a, b, c] = operands.each_ref().map(operand);
                return Some(Expr::Select(a?, b?, c?));
            }
            ExprKind::Reported => return None,
            ExprKind::Foreign(span) => {
                let symbol = String::from_utf8_lossy(&self.text[span.range()]);
                let help = match &*symbol {
                    "<<" => "write `a * (2 ^ b)`",
                    ">>" => "write `a / (2 ^ b)`",
                    "*" => "a size can use only IN scalars; for a power write `a ^ b`",
                    _ => {
                        "the operators are unary `-`, `* / %`, `+ -`, comparisons, `^` (power) and `?:`"
                    }
                };
                (
                    *span,
                    format!("a size cannot use `{symbol}` this way"),
                    help,
                )
            }
            ExprKind::Postfix => (
                expr.span,
                "a size cannot index an array, or call a function other than `max` and `min`"
                    .to_owned(),
                "pass the value as an IN scalar",
            ),
            ExprKind::Real(_) => (
                expr.span,
                "a size cannot use a floating-point constant".to_owned(),
                "use integers, as in `n * 3 / 2`",
            ),
            ExprKind::Text(_) => (
                expr.span,
                "a size cannot use a string".to_owned(),
                "for one character's code write it in single quotes, as in `job == 'V'`",
            ),
            ExprKind::TooDeep => (
                expr.span,
                format!("this expression is over {MAX_EXPR_DEPTH} levels deep"),
                "pass the value as an IN scalar",
            ),
        };
        self.diagnostics.error(span, problem).help(help);
        None
    }

    fn operand(&mut self, name: &str, span: Span, scope: &Scope) -> Option<usize> {
        if let Some(at) = scope.params.iter().position(|param| param.name == name) {
            let param = &scope.params[at];
            let what = match param {
                _ if param.can_size() => return Some(at),
                Param {
                    ty: Type::Callback(_),
                    ..
                } => "a callback".to_owned(),
                Param {
                    mode: Mode::In,
                    shape: Shape::Scalar,
                    ty,
                    ..
                } => format!("a `{ty}`"),
                Param { mode: Mode::In, .. } => "an array".to_owned(),
                Param { mode, .. } => mode.to_string(),
            };
            let mut help = usable(scope.params);
            if param.can_give_length() {
                help +=
                    &format!("\nfor the length of an OUT array, state a bound: `{name} <= 1000`");
            }
            self.diagnostics
                .error(
                    span,
                    format!("a size can use only integer IN scalars, and `{name}` is {what}"),
                )
                .related(scope.code[at].span, "declared here")
                .help(help);
        } else if scope.callback.iter().any(|param| param.name == name) {
            self.diagnostics
                .error(span, format!("a callback's sizes use the method's parameters, and `{name}` is the callback's own"))
                .help(usable(scope.params));
        } else if !self.diagnostics.is_full()
            && !scope
                .unsound
                .iter()
                .any(|other| other.is_none_or(|other| other == name))
        {
            let error = self
                .diagnostics
                .error(span, format!("there is no parameter `{name}`"));
            match closest(name, scalars(scope.params)) {
                Some(similar) => error.fix(format!("did you mean `{similar}`?"), span, similar),
                None => error.help(usable(scope.params)),
            };
        }
        None
    }

    fn warn_of_grouping(&mut self, expr: &ast::Expr) {
        let is_comparison = |op: BinaryOp| op.precedence() == BinaryOp::Eq.precedence();
        let (message, operands) = match &expr.kind {
            ExprKind::Binary(BinaryOp::Pow, operands) => {
                let [base, exponent] = &**operands;
                let loose_base = matches!(base.kind, ExprKind::Binary(..) | ExprKind::Neg(_));
                let loose_exponent = matches!(exponent.kind, ExprKind::Binary(..));
                (
                    "`^` binds less tightly than arithmetic, and groups to the left",
                    [
                        loose_base.then_some(base),
                        loose_exponent.then_some(exponent),
                    ],
                )
            }
            ExprKind::Binary(op, operands) if is_comparison(*op) => {
                let is_chain =
                    matches!(operands[0].kind, ExprKind::Binary(inner, _) if is_comparison(inner));
                (
                    "all comparisons bind equally, and group to the left",
                    [is_chain.then_some(&operands[0]), None],
                )
            }
            ExprKind::Select(operands) => {
                let is_chain = matches!(operands[0].kind, ExprKind::Select(_));
                (
                    "unlike C's, `?:` groups to the left",
                    [is_chain.then_some(&operands[0]), None],
                )
            }
            _ => return,
        };
        let loose: Vec<_> = operands
            .into_iter()
            .flatten()
            .filter(|operand| !operand.is_bracketed)
            .collect();
        if !loose.is_empty() {
            let warning = self.diagnostics.warning(expr.span, message);
            for operand in loose {
                let help = "it is read like this; add brackets to say what you mean";
                warning
                    .fix(help, operand.span.before(), "(")
                    .fix(help, operand.span.after(), ")");
            }
        }
    }
}

/// The position of `count`, and the bound, if a size is written `count <= bound`.
fn split_length<'e>(size: &'e ast::Expr, scope: &Scope) -> Option<(usize, &'e ast::Expr)> {
    let ExprKind::Binary(BinaryOp::Le, operands) = &size.kind else {
        return None;
    };
    let is_it = |param: &Param| {
        param.can_give_length()
            && matches!(&operands[0].kind, ExprKind::Name(name) if *name == param.name)
    };
    let at = scope.params.iter().position(is_it)?;
    scope.callback.is_empty().then_some((at, &operands[1]))
}

/// Why a dimension that names no parameter is impossible.
fn constant_problem(dim: &Dim) -> Option<String> {
    let mut is_constant = true;
    dim.exprs()
        .for_each(|expr| expr.for_each_param(&mut |_| is_constant = false));
    let layout = is_constant.then(|| Layout::of(std::slice::from_ref(dim), false, &[], &[]))?;
    layout.err().map(|error| error.to_string())
}

fn scalars(params: &[Param]) -> impl Iterator<Item = &str> {
    params
        .iter()
        .filter(|param| param.can_size())
        .map(|param| &*param.name)
}

fn usable(params: &[Param]) -> String {
    let names: Vec<_> = scalars(params)
        .take(20)
        .map(|name| format!("`{name}`"))
        .collect();
    match names[..] {
        [] => "add a parameter such as `IN int n`, and use that".to_owned(),
        _ => format!("you can use {}", names.join(", ")),
    }
}
