//! The objects that clients have made. Each has a worker of its own until it is closed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hyper::StatusCode;
use ninf_runtime::model::Role;
use ninf_runtime::{Handle, Routine};
use serde_json::json;

use super::Server;
use super::arguments::bind;
use super::body::Body;
use super::calls::Callee;
use super::catalog::{self, Class};
use super::limits::{OBJECTS, Share};
use super::results::reserve;
use crate::http::reply::{Failure, Reply};
use crate::lock;

#[derive(Default)]
pub struct Objects {
    open: Mutex<HashMap<u64, (Handle, &'static Class, Share)>>,
    last: AtomicU64,
}

impl Objects {
    /// `name` is `CLASS` or `CLASS.CONSTRUCTOR`.
    pub async fn make(
        &self,
        server: &'static Server,
        name: &str,
        mut body: Body,
    ) -> Result<Reply, Failure> {
        let (name, chosen) = name
            .split_once('.')
            .map_or((name, None), |it| (it.0, Some(it.1)));
        let class = server.catalog.class(name)?;
        let construction = match constructor(class, chosen)? {
            Some(routine) => Some((routine, bind(routine, &body.json, &mut body.arrays)?)),
            None if body.json == json!({}) => None,
            None => {
                let why = format_args!("`{name}` has no constructor, so give no arguments");
                return Err(Failure::argument(why));
            }
        };
        let (place, handle) = (OBJECTS.take(1)?, class.site.handle()?);
        if let Some((routine, bound)) = construction {
            let _share = reserve(bound.size)?;
            let started = Callee::Method(&handle, routine).start(server, bound.args)?;
            started.wait().await?;
        }
        let id = self.last.fetch_add(1, Relaxed) + 1;
        lock(&self.open).insert(id, (handle, class, place));
        Ok(Reply::json(StatusCode::CREATED, &json!({"id": id})))
    }

    /// `name` is `METHOD` or `CLASS.METHOD`.
    pub fn method(
        &self,
        server: &Server,
        id: &str,
        name: &str,
    ) -> Result<(Handle, &'static Routine), Failure> {
        let find = |id| lock(&self.open).get(&id).map(|it| (it.0.clone(), it.1));
        let (handle, class) = id.parse().ok().and_then(find).ok_or_else(|| unknown(id))?;
        let name = match name.split_once('.') {
            Some((own, name)) if std::ptr::eq(server.catalog.class(own)?, class) => name,
            _ => name,
        };
        Ok((handle, named(class, name, |it| it != Role::Constructor)?))
    }

    pub async fn close(&self, id: &str) -> Result<Reply, Failure> {
        let object = id.parse().ok().and_then(|id| lock(&self.open).remove(&id));
        let (handle, _, _place) = object.ok_or_else(|| unknown(id))?;
        handle.close_async().await?;
        Ok(Reply::json(StatusCode::OK, &json!({})))
    }
}

/// The one that was chosen, or else `new`, or else the only one. A class of the IDL has none.
fn constructor<'c>(class: &'c Class, chosen: Option<&str>) -> Result<Option<&'c Routine>, Failure> {
    let is_one = |role| role == Role::Constructor;
    let mut all = class.methods.iter().filter(|it| is_one(it.method().role));
    let name = match (chosen, all.next(), all.next()) {
        (Some(name), ..) => name,
        (_, None, _) => return Ok(None),
        (_, Some(only), None) => &only.method().name,
        _ => "new",
    };
    named(class, name, is_one).map(Some)
}

fn named<'c>(
    class: &'c Class,
    name: &str,
    fits: impl Fn(Role) -> bool,
) -> Result<&'c Routine, Failure> {
    let all = || class.methods.iter().filter(|it| fits(it.method().role));
    let found = all().find(|it| it.method().name == name).ok_or_else(|| {
        let names = Vec::from_iter(all().map(|it| &*it.method().name)).join(", ");
        Failure::not_found(format_args!("there is no `{name}`; choose among: {names}"))
    })?;
    let refuse = |why| Failure::not_found(format_args!("`{name}` is not served, since {why}"));
    catalog::check(found.method())
        .map(|()| found)
        .map_err(refuse)
}

fn unknown(id: &str) -> Failure {
    Failure::not_found(format_args!(
        "there is no object {id}; it may have been closed"
    ))
}
