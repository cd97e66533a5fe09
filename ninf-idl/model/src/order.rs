//! Refuses the matrices that a Fortran routine would see transposed.

use crate::{Method, Mode, Order, Param, Shape, Type};

/// Why a matrix cannot be passed, with the declarations that would take it. It reads as the end
/// of a sentence about the parameter.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OrderError(String);

impl Param {
    /// Fails if its order is [`Order::Unstated`] and the caller would give or get a matrix.
    ///
    /// `rank` is that of the caller's array. Without one, the caller gets the declared shape, as
    /// a callback always does. Sizes take their names from the `outer` method's parameters.
    pub fn check_order(&self, rank: Option<usize>, outer: &[Param]) -> Result<(), OrderError> {
        let dims = match (&self.ty, &self.shape) {
            (Type::Callback(params), _) => {
                return params.iter().try_for_each(|inner| {
                    (inner.check_order(None, outer))
                        .map_err(|why| OrderError(format!("`{}`: {why}", inner.name)))
                });
            }
            (_, Shape::Array(dims)) if self.order == Order::Unstated => dims,
            _ => return Ok(()),
        };
        let declared = (self.mode != Mode::Work).then_some(dims.len());
        if rank.or(declared) < Some(2) {
            return Ok(());
        }
        let columns = Self {
            order: Order::ColumnMajor,
            ..self.clone()
        };
        let (columns, rows) = (columns.to_idl(outer), self.to_idl(outer));
        let rows = rows.replacen(' ', " rowmajor ", 1);
        Err(OrderError(format!(
            "it is in brackets and goes to Fortran, which would see a matrix transposed. Declare \
             `{columns}`, so that the routine has the caller's rows and columns, or `{rows}`, so \
             that it has their transpose"
        )))
    }
}

impl Method {
    /// Whether [`Param::check_order`] can fail for any of its parameters.
    pub fn has_unstated_order(&self) -> bool {
        fn is_unstated(param: &Param) -> bool {
            match &param.ty {
                Type::Callback(params) => params.iter().any(is_unstated),
                _ => param.order == Order::Unstated,
            }
        }
        self.params.iter().any(is_unstated)
    }

    /// The same method for a caller that has only flat memory, as one in C or Fortran does.
    #[must_use]
    pub fn for_flat_memory(mut self) -> Self {
        fn state(param: &mut Param) {
            match &mut param.ty {
                Type::Callback(params) => params.iter_mut().for_each(state),
                _ if param.order == Order::Unstated => param.order = Order::RowMajor,
                _ => {}
            }
        }
        self.params.iter_mut().for_each(state);
        self
    }
}
