//! Arguments and results as JSON.

pub mod json;
mod print;

use ninf_runtime::Value;
use ninf_runtime::dynamic;
use ninf_runtime::model::Param;

pub use self::print::write;

/// An argument, with the shape that sizes are worked out from.
pub struct Argument {
    pub value: Value,
    pub shape: Vec<usize>,
}

impl Argument {
    /// Converts numbers to the parameter's type.
    pub fn numbers(param: &Param, value: Value) -> Result<Self, String> {
        let shape = value.shape().to_vec();
        let value = dynamic::convert(value, param).map_err(|error| error.to_string())?;
        Ok(Self { value, shape })
    }
}
