//! Calls without stubs, whose arguments are given by name.
//!
//! The `ninf` command, Python and C make their calls by these rules.
//!
//! ```standalone_crate
//! use ninf_runtime::dynamic::{self, Arguments};
//! use ninf_runtime::{Routine, ninf_remote};
//!
//! #[ninf_remote]
//! fn norm(n: u32, #[shape(n)] x: &[f64]) -> f64 {
//!     x[..n as usize].iter().map(|x| x * x).sum::<f64>().sqrt()
//! }
//!
//! #[ninf_runtime::main]
//! fn main(client: ninf_runtime::Client) -> ninf_runtime::Result<()> {
//!     let handle = client.site("local")?.handle()?;
//!     let (entry, method) = dynamic::find(handle.interface()?, "norm")?;
//!     let routine = Routine::new(entry, method);
//!
//!     let mut arguments = Arguments::new(&routine);
//!     // The integers become doubles, and `n` follows from their number.
//!     arguments.set("x", vec![3, 4])?;
//!     let mut results = routine.remote(&handle, arguments.finish()?).call()?;
//!
//!     let result = results.swap_remove(dynamic::position(&routine, "result")?);
//!     assert_eq!(result.get::<f64>()?, 5.0);
//!     Ok(())
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Look a routine up | [`find`] |
//! | Bind arguments, and infer sizes | [`Arguments`] |
//! | Convert without loss | [`convert`], [`Value::convert`](crate::Value::convert), [`Value::from_numbers`](crate::Value::from_numbers) |
//! | Read a value from JSON | [`json`] |
//! | Read and write NumPy's files | [`npy`] |

mod arguments;
mod call;
mod lookup;
pub mod npy;
mod values;

pub use arguments::{Arguments, is_implied_size, takes_value};
pub(crate) use lookup::method_position;
pub use lookup::{find, position};

pub use crate::data::{AnyNumber, convert, json};

/// Refuses a serde value that JSON's layout would change, as it makes `None` of `Some(None)`.
pub fn check_fits_json(value: &crate::Value) -> crate::Result<()> {
    let why = "it holds `Some(None)` or `Some(())`, which only Rust can tell from `None`; have the \
               routine use an enum";
    match crate::stub::plain::nested::may_have_tag(value.serde_bytes()) {
        true => Err(crate::Error::argument(why)),
        false => Ok(()),
    }
}
