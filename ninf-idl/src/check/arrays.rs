//! Declarators: the dimensions of an array, in C's brackets or in Fortran's parentheses.

use ninf_model::{Backend, Dim, Distribution, Expr, MAX_RANK, Mode, Order, Param, Shape, Type};

use super::Checker;
use super::entry::Options;
use super::sizes::Scope;
use crate::diagnostics::{Span, Spanned};
use crate::parse::ast::{Declarator, Extent, Suffix, Text};

impl Checker<'_> {
    /// Gives an array its shape and its order.
    pub(super) fn shape(
        &mut self,
        param: &mut Param,
        declarator: &Declarator,
        scope: &Scope,
        options: &Options,
    ) {
        let (name, is_number) = (&declarator.name, matches!(param.ty, Type::Number(_)));
        let is_made_by_routine = param.mode == Mode::Out && is_number && scope.callback.is_empty();
        let dims = match &declarator.suffixes[..] {
            [
                Spanned {
                    value: Suffix::Fortran(extents),
                    span,
                },
            ] => {
                param.order = Order::ColumnMajor;
                if extents.len() > if is_number { MAX_RANK } else { 1 } {
                    self.diagnostics
                        .error(*span, format!("`{}` has too many dimensions", name.value))
                        .help(format!(
                            "numbers may have {MAX_RANK}, and strings or files one"
                        ));
                    return;
                }
                if is_made_by_routine && extents.iter().all(|it| matches!(it, Extent::Open)) {
                    param.shape = Shape::Dynamic(Some(extents.len()));
                    return;
                }
                (extents
                    .iter()
                    .filter_map(|it| self.extent(it, *span, scope)))
                .collect()
            }
            _ => self.dims(declarator, scope),
        };
        if dims.iter().any(|dim| dim.length.is_some())
            && (!is_made_by_routine || dims.iter().any(|dim| dim.range.is_some()))
        {
            self.diagnostics
                .error(name.span, "only an OUT array of numbers, with no range, can have its length in an OUT value")
                .help("give the bound alone as its size");
        }
        self.warn_of_array(param, &dims, name, scope.params, options);
        param.shape = Shape::Array(dims);
    }

    fn extent(&mut self, extent: &Extent, span: Span, scope: &Scope) -> Option<Dim> {
        match extent {
            Extent::Size(size) => return self.dim(span, size, &[], scope),
            Extent::Open => self
                .diagnostics
                .error(span, "`:` is only for all the dimensions of an OUT array that the routine allocates")
                .help("give the size, as in `IN int n, IN double x(n)`; an assumed-shape argument gets that shape"),
            Extent::Assumed(star) => self
                .diagnostics
                .error(*star, "Ninf must know how many elements to send")
                .help("give the size, as a constant or from IN scalars"),
            Extent::Bounds(lower, upper) => {
                let text = |span: Span| String::from_utf8_lossy(&self.text[span.range()]);
                let size = format!("({}) - ({}) + 1", text(upper.span), text(lower.span));
                let bounds = lower.span.to(upper.span);
                self.diagnostics
                    .error(bounds, "a dimension has a size, not bounds")
                    .fix("the routine keeps its own bounds", bounds, size)
            }
        };
        None
    }

    fn dims(&mut self, Declarator { name, suffixes }: &Declarator, scope: &Scope) -> Vec<Dim> {
        let mut dims = Vec::new();
        for (at, suffix) in suffixes.iter().enumerate() {
            let (problem, help) = match &suffix.value {
                _ if at == MAX_RANK => (
                    format!("`{}` has over {MAX_RANK} dimensions", name.value),
                    "merge some of them",
                ),
                Suffix::Fortran(_) => (
                    "Fortran's declarator stands alone".to_owned(),
                    "give all the sizes in one pair of parentheses, as in `a(m, n)`",
                ),
                Suffix::Pointer if at > 0 => (
                    format!(
                        "`{}` would be an array of pointers, which cannot travel",
                        name.value
                    ),
                    "declare one block, as in `x[rows][cols]`, or for text `string x[n]`",
                ),
                Suffix::Empty
                    if at + 1 < suffixes.len()
                        && !matches!(suffixes[at + 1].value, Suffix::Pointer) =>
                {
                    (
                        "only the rightmost size may be empty".to_owned(),
                        "give the size, as a constant or from IN scalars",
                    )
                }
                Suffix::Pointer | Suffix::Empty => {
                    dims.push(Dim::new(Expr::Const(1)));
                    continue;
                }
                Suffix::Sized(size, range) => {
                    dims.extend(self.dim(suffix.span, size, range, scope));
                    continue;
                }
            };
            self.diagnostics.error(suffix.span, problem).help(help);
            break;
        }
        dims
    }

    fn warn_of_array(
        &mut self,
        param: &Param,
        dims: &[Dim],
        name: &Text,
        outer: &[Param],
        options: &Options,
    ) {
        if options.shrink
            && !matches!(param.ty, Type::Number(_))
            && dims.iter().any(|dim| dim.range.is_some())
        {
            self.diagnostics
                .warning(
                    name.span,
                    format!(
                        "`Shrink` applies to numbers only, so all of `{}` travels",
                        name.value
                    ),
                )
                .help("remove the range");
        }
        if options.backend == Backend::Normal || param.distribution == Distribution::None {
            return;
        }
        let mut local = None;
        for dim in dims {
            dim.size.for_each_param(&mut |at| {
                local = local.or(outer
                    .get(at)
                    .filter(|scalar| scalar.distribution != Distribution::Broadcast));
            });
        }
        if let Some(scalar) = local {
            self.diagnostics
                .warning(
                    name.span,
                    format!(
                        "every rank has `{}`, but only the first has its size `{}`",
                        name.value, scalar.name
                    ),
                )
                .help(format!("declare `{}` as `IN broadcast`", scalar.name));
        }
    }
}
