//! Works out the integer scalars that follow from the shapes of a call's arrays.

use crate::{BinaryOp, EvalError, Expr, Method, Param, Shape};

/// Up to here every value of an unknown is tried. Beyond it, sizes are taken to grow with it.
const TRIED: i64 = 1024;

/// Why arrays and scalars do not agree.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SizeError(String);

/// That `size` must come to `actual`, for the sake of the array at `array`.
struct Equation {
    array: usize,
    size: Expr,
    actual: i64,
}

impl Method {
    /// Fills in those `scalars` that have only one value, not negative, which fits the `shapes`.
    ///
    /// Both have an element for each parameter, `None` where the caller gave nothing. An array may
    /// be flat although it is declared with several dimensions, or the reverse.
    ///
    /// ```
    /// # use ninf_model::*;
    /// # let n = || Expr::Param(0);
    /// # let size = Expr::binary(BinaryOp::Mul, n(), n());
    /// # let shape = Shape::Array(vec![Dim::new(size)]);
    /// # let method = Method::new("f", vec![
    /// #     Param::new("n", Mode::In, Type::Number(Number::I32), Shape::Scalar),
    /// #     Param::new("a", Mode::In, Type::Number(Number::F64), shape),
    /// # ]);
    /// // (IN int n, IN double a[n * n])
    /// let mut scalars = [None, None];
    /// method.infer_sizes(&[None, Some(&[3000, 3000])], &mut scalars)?;
    /// assert_eq!(scalars[0], Some(3000));
    /// # Ok::<(), SizeError>(())
    /// ```
    pub fn infer_sizes(
        &self,
        shapes: &[Option<&[usize]>],
        scalars: &mut [Option<i64>],
    ) -> Result<(), SizeError> {
        let arrays = self.params.iter().zip(shapes).enumerate();
        let equations: Vec<_> = arrays
            .flat_map(|(at, (param, shape))| equations(at, param, *shape))
            .collect();
        let mut sources = vec![None; scalars.len()];
        let mut has_progressed = true;
        while std::mem::take(&mut has_progressed) {
            for equation in &equations {
                let mut unknowns = equation.params();
                unknowns.retain(|&at| scalars.get(at) == Some(&None));
                let fits = match unknowns[..] {
                    [] => equation.size.eval(scalars) == Ok(equation.actual),
                    [at] => match equation.solve(at, scalars)[..] {
                        [] => false,
                        [value] => {
                            (scalars[at], sources[at]) = (Some(value), Some(equation.array));
                            has_progressed = true;
                            true
                        }
                        _ => true,
                    },
                    _ => true,
                };
                if !fits {
                    return Err(self.misfit(equation, shapes, scalars, &sources));
                }
            }
        }
        Ok(())
    }

    fn misfit(
        &self,
        equation: &Equation,
        shapes: &[Option<&[usize]>],
        scalars: &[Option<i64>],
        sources: &[Option<usize>],
    ) -> SizeError {
        let array = &self.params[equation.array];
        let known = equation.params().into_iter().filter_map(|at| {
            let (name, value) = (&self.params.get(at)?.name, (*scalars.get(at)?)?);
            let source = sources[at].map(|array| format!(" (from `{}`)", self.params[array].name));
            Some(format!("{name} = {value}{}", source.unwrap_or_default()))
        });
        let known = known.collect::<Vec<_>>().join(", ");
        SizeError(format!(
            "`{}` has the shape {:?}, which does not fit `{}`{}{known}",
            array.name,
            shapes[equation.array].unwrap_or_default(),
            array.to_idl(&self.params),
            if known.is_empty() { "" } else { " with " },
        ))
    }
}

fn equations(array: usize, param: &Param, shape: Option<&[usize]>) -> Vec<Equation> {
    let (Shape::Array(dims), Some(shape)) = (&param.shape, shape) else {
        return Vec::new();
    };
    let equation = |size, actual: usize| Equation {
        array,
        size,
        actual: actual.try_into().unwrap_or(i64::MAX),
    };
    let sizes = dims.iter().map(|dim| dim.size.clone());
    if dims.len() == shape.len() {
        return sizes
            .zip(shape)
            .map(|(size, &actual)| equation(size, actual))
            .collect();
    }
    let product = sizes.reduce(|a, b| Expr::binary(BinaryOp::Mul, a, b));
    let elements = shape
        .iter()
        .fold(1, |all: usize, &size| all.saturating_mul(size));
    Vec::from_iter(product.map(|size| equation(size, elements)))
}

/// Whether a `max` or a `min` could make the size both fall and rise as the `unknown` grows, as in
/// `max(n, 5000 - n)`.
fn may_turn(size: &Expr, unknown: usize) -> bool {
    match size {
        Expr::Binary(BinaryOp::Max | BinaryOp::Min, ..) => !never_falls(size, unknown),
        Expr::Binary(_, a, b) => may_turn(a, unknown) || may_turn(b, unknown),
        Expr::Neg(a) => may_turn(a, unknown),
        Expr::Select(a, b, c) => [a, b, c].iter().any(|it| may_turn(it, unknown)),
        Expr::Const(_) | Expr::Param(_) => false,
    }
}

/// As far as its form shows, given that factors are not negative.
fn never_falls(size: &Expr, unknown: usize) -> bool {
    let is_constant = |expr: &Expr| {
        let mut is_named = false;
        expr.for_each_param(&mut |at| is_named |= at == unknown);
        !is_named
    };
    use BinaryOp::{Add, Div, Max, Min, Mul, Pow, Sub};
    match size {
        Expr::Param(_) => true,
        Expr::Binary(Add | Mul | Pow | Max | Min, a, b) => {
            never_falls(a, unknown) && never_falls(b, unknown)
        }
        Expr::Binary(Sub | Div, a, b) => never_falls(a, unknown) && is_constant(b),
        _ => is_constant(size),
    }
}

impl Equation {
    fn params(&self) -> Vec<usize> {
        let mut params = Vec::new();
        self.size.for_each_param(&mut |at| params.push(at));
        params.sort_unstable();
        params.dedup();
        params
    }

    /// Values of the parameter at `unknown` that fit: none, the only one, or some of several.
    fn solve(&self, unknown: usize, scalars: &[Option<i64>]) -> Vec<i64> {
        if self.size == Expr::Param(unknown) {
            return vec![self.actual];
        }
        if may_turn(&self.size, unknown) {
            // A search could find one of two values, so none counts as the only one.
            return vec![0, 1];
        }
        let mut scalars = scalars.to_vec();
        let mut size = |value| {
            scalars[unknown] = Some(value);
            self.size.eval(&scalars)
        };
        let (mut low, mut high) = (TRIED, i64::MAX - 1);
        while low < high {
            let middle = low + (high - low) / 2;
            match size(middle) {
                Ok(size) if size >= self.actual => high = middle,
                Err(EvalError::Overflow) => high = middle,
                _ => low = middle + 1,
            }
        }
        let candidates = (0..TRIED).chain([low, low + 1]);
        candidates
            .filter(|&value| size(value) == Ok(self.actual))
            .take(2)
            .collect()
    }
}
