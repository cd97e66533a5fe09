//! From declared dimensions and scalar values to the elements that exist and that travel.

use crate::{Dim, Expr, Order, Param};

/// An array's dimensions in one call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The size of each dimension, in the order of a caller's indices.
    pub shape: Vec<usize>,
    /// The indices that travel in each dimension, or `None` when all do.
    pub section: Option<Vec<Span>>,
    /// The order in which the elements travel, and lie in the routine's memory.
    pub order: Order,
}

/// The indices `start`, `start + step`, ...: `count` of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Span {
    pub start: usize,
    pub count: usize,
    pub step: usize,
}

/// Why dimensions describe no array. It reads as the end of a sentence about the parameter.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LayoutError(String);

impl Layout {
    /// The largest product of sizes, so that any element type's bytes fit an `isize`.
    const MAX_ELEMENTS: usize = isize::MAX as usize / 16;

    /// A whole array of this shape.
    pub fn whole(shape: Vec<usize>) -> Result<Self, LayoutError> {
        let product = shape
            .iter()
            .try_fold(1usize, |all, &size| all.checked_mul(size.max(1)));
        match product {
            Some(..=Self::MAX_ELEMENTS) => Ok(Self {
                shape,
                section: None,
                order: Order::RowMajor,
            }),
            _ => Err(LayoutError(format!(
                "its shape {shape:?} overflows 64-bit sizes"
            ))),
        }
    }

    /// The same array in this order.
    #[must_use]
    pub fn in_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    /// The same array, of which only so many indices travel from the start of each dimension.
    /// `None` if they are not all there.
    pub fn cut_to(&self, lengths: &[usize]) -> Option<Self> {
        let fits = lengths.len() == self.shape.len()
            && (lengths.iter().zip(&self.shape)).all(|(length, size)| length <= size);
        let span = |&count| Span {
            start: 0,
            count,
            step: 1,
        };
        fits.then(|| Self {
            section: (lengths != self.shape).then(|| lengths.iter().map(span).collect()),
            ..self.clone()
        })
    }

    /// How many indices travel in each dimension.
    pub fn lengths(&self) -> Vec<usize> {
        match &self.section {
            Some(spans) => spans.iter().map(|span| span.count).collect(),
            None => self.shape.clone(),
        }
    }

    /// Evaluates `dims` with the `scalars` of a method that has these `params`.
    ///
    /// Ranges are always checked, and select elements only under `shrink`.
    pub fn of(
        dims: &[Dim],
        shrink: bool,
        params: &[Param],
        scalars: &[Option<i64>],
    ) -> Result<Self, LayoutError> {
        let explain = |what: &str, expr: &Expr, problem: String| {
            let values = describe_operands(expr, params, scalars);
            LayoutError(format!(
                "its {what} `{}` {problem}{values}",
                expr.to_idl(params)
            ))
        };
        let eval = |what: &str, expr: &Expr| match expr.eval(scalars) {
            Ok(value) => usize::try_from(value)
                .map_err(|_| explain(what, expr, format!("must be 0 or more, but is {value}"))),
            Err(error) => Err(explain(what, expr, error.to_string())),
        };

        let sizes = dims.iter().map(|dim| eval("size", &dim.size));
        let mut layout = Self::whole(sizes.collect::<Result<_, _>>()?)?;
        if dims.iter().all(|dim| dim.range.is_none()) {
            return Ok(layout);
        }
        let mut spans = Vec::with_capacity(dims.len());
        for (dim, &size) in dims.iter().zip(&layout.shape) {
            let Some(range) = &dim.range else {
                spans.push(Span {
                    start: 0,
                    count: size,
                    step: 1,
                });
                continue;
            };
            let start = eval("section's start", &range.start)?;
            let step = eval("section's step", &range.step)?.max(1);
            let end = match eval("section's end", &range.end)? {
                0 => size,
                end => end,
            };
            if end > size {
                let problem = format!("must be at most the size, {size}, but is {end}");
                return Err(explain("section's end", &range.end, problem));
            }
            if start > end {
                let problem = format!("must be at most the end, {end}, but is {start}");
                return Err(explain("section's start", &range.start, problem));
            }
            let count = (end - start).div_ceil(step);
            spans.push(Span {
                start,
                count,
                step: if count > 1 { step } else { 1 },
            });
        }
        let partial = spans
            .iter()
            .zip(&layout.shape)
            .any(|(span, &size)| span.count != size);
        layout.section = (shrink && partial).then_some(spans);
        Ok(layout)
    }

    /// How many elements the array has.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// How many of them travel.
    pub fn selected(&self) -> usize {
        match &self.section {
            Some(spans) => spans.iter().map(|span| span.count).product(),
            None => self.elements(),
        }
    }
}

/// ` (n = 3, m = 4)`, or nothing for an expression that is a constant or one name.
fn describe_operands(expr: &Expr, params: &[Param], scalars: &[Option<i64>]) -> String {
    let mut known = Vec::new();
    expr.for_each_param(&mut |at| {
        if let (Some(param), Some(Some(value))) = (params.get(at), scalars.get(at)) {
            let text = format!("{} = {value}", param.name);
            if !known.contains(&text) {
                known.push(text);
            }
        }
    });
    match expr {
        Expr::Param(_) => String::new(),
        _ if known.is_empty() => String::new(),
        _ => format!(" ({})", known.join(", ")),
    }
}
