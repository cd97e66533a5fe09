//! Arguments and results as JSON.

mod print;

pub use ninf_runtime::dynamic::json::{self, Argument};

pub use self::print::write;
