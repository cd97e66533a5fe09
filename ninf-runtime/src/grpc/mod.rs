//! The GridRPC standard's functions, with Ninf-G's object handles and handle arrays.
//!
//! They share one process-wide state, and keep Ninf-G's session ids and error codes. A server is
//! one of Ninf-G's client configuration or a Ninf site, and a function or class is written `module/name`.
//!
//! ```no_run
//! use ninf_runtime::Arg;
//! use ninf_runtime::grpc::*;
//!
//! # fn main() -> Result<()> {
//! grpc_initialize(None)?; // In a worker, this serves calls and never returns.
//! // Define norm(IN int n, IN double x[n], OUT double *length)
//! let handle = grpc_function_handle_init("local", "linalg/norm")?;
//! let (x, mut length) = ([3.0, 4.0], 0.0);
//! grpc_call(handle, vec![Arg::input(2), Arg::input(&x), Arg::inout(&mut length)])?;
//!
//! let (id, results) = grpc_call_async(handle, vec![Arg::input(2), Arg::input(&x), Arg::none()])?;
//! grpc_wait(id)?;
//! assert_eq!(results.take()?.remove(2).get::<f64>()?, length);
//!
//! grpc_function_handle_destruct(handle)?;
//! grpc_finalize()
//! # }
//! ```

mod attributes;
pub mod binding;
mod calls;
mod control;
pub mod detached;
mod directory;
mod ended;
mod error;
mod handles;
mod info;
mod session;
mod state;
mod table;
mod wait;
mod worker;

use attributes::SessionAttributes;
pub use attributes::{HandleAttributes, Transfer};
pub use calls::{
    grpc_call, grpc_call_async, grpc_call_async_with, grpc_call_with, grpc_invoke,
    grpc_invoke_async, grpc_invoke_async_with, grpc_invoke_with,
};
pub use control::{
    grpc_cancel, grpc_cancel_all, grpc_get_error, grpc_get_failed_sessionid, grpc_probe,
    grpc_probe_or,
};
pub use error::{Error, ErrorCode, Result, grpc_error_string};
pub use handles::*;
pub use session::{Results, SessionId};
pub use state::{grpc_config_file_read, grpc_finalize, grpc_initialize, grpc_set_program};
pub use wait::{grpc_wait, grpc_wait_all, grpc_wait_and, grpc_wait_any, grpc_wait_or};
