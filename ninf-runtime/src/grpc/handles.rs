//! Function handles and object handles, which both stand for a [`worker`].

use super::worker::{self, HandleId, HandleKind};
use super::{HandleAttributes, Result, SessionId};
use crate::{Routine, Timeouts};

/// Names one worker and the function that it is called for.
///
/// Copies name the same worker, which lives until a destruct or [`grpc_finalize`](super::grpc_finalize).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionHandle(pub(super) HandleId);

/// Names one worker and the object that it keeps.
///
/// Copies name the same worker, which lives until a destruct or [`grpc_finalize`](super::grpc_finalize).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectHandle(pub(super) HandleId);

impl FunctionHandle {
    /// The function's signature. If the worker is another program, the first use waits to ask it.
    pub fn routine(self) -> Result<Routine> {
        worker::find(self.0)?.routine(None, None)
    }

    /// Lays these time limits over the handle's own, as [`Handle::set_timeouts`](crate::Handle::set_timeouts) does.
    pub fn set_timeouts(self, timeouts: Timeouts) -> Result<()> {
        worker::find(self.0).map(|it| it.set_timeouts(timeouts))
    }
}

impl ObjectHandle {
    /// A method's signature. If the worker is another program, the first use waits to ask it.
    pub fn routine(self, method: &str) -> Result<Routine> {
        worker::find(self.0)?.routine(Some(method), None)
    }

    /// Lays these time limits over the handle's own, as [`Handle::set_timeouts`](crate::Handle::set_timeouts) does.
    pub fn set_timeouts(self, timeouts: Timeouts) -> Result<()> {
        worker::find(self.0).map(|it| it.set_timeouts(timeouts))
    }
}

/// Starts a worker on the site `server` for `function`, written `module/name`.
///
/// It does not wait for the worker. If that cannot start, the first call says why.
pub fn grpc_function_handle_init(server: &str, function: &str) -> Result<FunctionHandle> {
    grpc_function_handle_array_init(1, server, function).map(|handles| handles[0])
}

/// As [`grpc_function_handle_init`], on the first server that has it.
pub fn grpc_function_handle_default(function: &str) -> Result<FunctionHandle> {
    grpc_function_handle_array_default(1, function).map(|handles| handles[0])
}

/// Ends the worker and waits until it has gone. If the handle has live sessions, they are
/// cancelled and can no longer be waited for, and this returns at once.
pub fn grpc_function_handle_destruct(handle: FunctionHandle) -> Result<()> {
    HandleId::destruct([handle.0])
}

/// Starts `count` workers with one request to the invoke server. The handles are independent.
pub fn grpc_function_handle_array_init(
    count: usize,
    server: &str,
    function: &str,
) -> Result<Vec<FunctionHandle>> {
    grpc_function_handle_array_init_with_attr(count, &asking(Some(server), function))
}

/// As [`grpc_function_handle_array_init`], with attributes that come before the configuration.
pub fn grpc_function_handle_array_init_with_attr(
    count: usize,
    attributes: &HandleAttributes,
) -> Result<Vec<FunctionHandle>> {
    let keys = HandleId::launch(HandleKind::Function, count, attributes)?;
    Ok(keys.into_iter().map(FunctionHandle).collect())
}

/// As [`grpc_function_handle_array_init`], on the first server that has it.
pub fn grpc_function_handle_array_default(
    count: usize,
    function: &str,
) -> Result<Vec<FunctionHandle>> {
    grpc_function_handle_array_init_with_attr(count, &asking(None, function))
}

/// Destructs the handles, stopping at the first that is invalid.
pub fn grpc_function_handle_array_destruct(handles: &[FunctionHandle]) -> Result<()> {
    HandleId::destruct(handles.iter().map(|handle| handle.0))
}

/// `Ok` if the worker has connected and is alive, even if busy; else
/// [`InvalidFunctionHandle`](super::ErrorCode::InvalidFunctionHandle).
pub fn grpc_function_handle_is_ready(handle: FunctionHandle) -> Result<()> {
    handle.0.check_ready()
}

/// The function handle of a live or retired session.
pub fn grpc_get_handle(id: SessionId) -> Result<FunctionHandle> {
    HandleId::of_session_as(HandleKind::Function, id).map(FunctionHandle)
}

/// Ninf-G's name for [`grpc_get_handle`].
pub fn grpc_function_handle_get_from_session(id: SessionId) -> Result<FunctionHandle> {
    grpc_get_handle(id)
}

/// Starts a worker on the site `server` that keeps one object of `class`, written `module/name`.
/// A function is a class with the one method `__default__`.
///
/// It does not wait for the worker. If that cannot start, the first call says why.
pub fn grpc_object_handle_init(server: &str, class: &str) -> Result<ObjectHandle> {
    grpc_object_handle_array_init(1, server, class).map(|handles| handles[0])
}

/// As [`grpc_object_handle_init`], on the first server that has it.
pub fn grpc_object_handle_default(class: &str) -> Result<ObjectHandle> {
    grpc_object_handle_array_default(1, class).map(|handles| handles[0])
}

/// As [`grpc_function_handle_destruct`]. The object is finalised first.
pub fn grpc_object_handle_destruct(handle: ObjectHandle) -> Result<()> {
    HandleId::destruct([handle.0])
}

/// Starts `count` objects with one request to the invoke server. The handles are independent.
pub fn grpc_object_handle_array_init(
    count: usize,
    server: &str,
    class: &str,
) -> Result<Vec<ObjectHandle>> {
    grpc_object_handle_array_init_with_attr(count, &asking(Some(server), class))
}

/// As [`grpc_object_handle_array_init`], with attributes that come before the configuration.
pub fn grpc_object_handle_array_init_with_attr(
    count: usize,
    attributes: &HandleAttributes,
) -> Result<Vec<ObjectHandle>> {
    let keys = HandleId::launch(HandleKind::Object, count, attributes)?;
    Ok(keys.into_iter().map(ObjectHandle).collect())
}

/// As [`grpc_object_handle_array_init`], on the first server that has it.
pub fn grpc_object_handle_array_default(count: usize, class: &str) -> Result<Vec<ObjectHandle>> {
    grpc_object_handle_array_init_with_attr(count, &asking(None, class))
}

/// Destructs the handles, stopping at the first that is invalid.
pub fn grpc_object_handle_array_destruct(handles: &[ObjectHandle]) -> Result<()> {
    HandleId::destruct(handles.iter().map(|handle| handle.0))
}

/// `Ok` if the worker has connected and is alive, even if busy; else
/// [`InvalidObjectHandle`](super::ErrorCode::InvalidObjectHandle).
pub fn grpc_object_handle_is_ready(handle: ObjectHandle) -> Result<()> {
    handle.0.check_ready()
}

/// The object handle of a live or retired session.
pub fn grpc_object_handle_get_from_session(id: SessionId) -> Result<ObjectHandle> {
    HandleId::of_session_as(HandleKind::Object, id).map(ObjectHandle)
}

fn asking(server: Option<&str>, function: &str) -> HandleAttributes {
    HandleAttributes {
        server: server.map(str::to_owned),
        function: Some(function.to_owned()),
        ..HandleAttributes::default()
    }
}
