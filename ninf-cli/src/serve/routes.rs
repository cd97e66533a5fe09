//! What each path does.

use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::http::request::Parts;

use super::body::Body;
use super::calls::{self, Callee, Pending};
use super::limits::CALLS;
use super::results::Writer;
use super::{Server, form, openapi, umbridge};
use crate::http::Routes;
use crate::http::reply::{Failure, HTML, Reply};

const TEXT: &str = "text/plain; charset=utf-8";

impl Routes for Server {
    async fn route(
        &'static self,
        request: (&Parts, &str),
        body: Incoming,
    ) -> Result<Reply, Failure> {
        route(self, request, body).await
    }
}

async fn route(
    server: &'static Server,
    (head, path): (&Parts, &str),
    body: Incoming,
) -> Result<Reply, Failure> {
    if let Some(reply) = server.page.answer(head, path) {
        return Ok(reply);
    }
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let (first, rest) = path.split_once('/').unwrap_or((&path, ""));
    let Server {
        catalog,
        submitted,
        objects,
        ..
    } = server;
    match (head.method.as_str(), first, rest) {
        ("GET", "form", name) => Ok(Reply::new(HTML, form::fields(catalog, name)?)),
        ("GET", "Ninf.m", "") => Ok(Reply::new(TEXT, include_str!("../../clients/Ninf.m"))),
        ("GET", "ninf.R", "") => Ok(Reply::new(TEXT, include_str!("../../clients/ninf.R"))),
        ("GET", "Ninf.java", "") => Ok(Reply::new(TEXT, include_str!("../../clients/Ninf.java"))),
        ("GET", "openapi.json", "") => Ok(Reply::json(StatusCode::OK, &openapi::describe(server))),
        ("POST", "call" | "submit", name) => {
            let callee = Callee::Function(catalog.function(name)?);
            call(server, (first, &callee), head, body).await
        }
        ("POST", "sweep", name) => {
            let function = catalog.function(name)?;
            let body = Body::read(&head.headers, body).await?;
            calls::sweep(server, function, (body, Writer::new(&head.headers))).await
        }
        ("GET", "calls", "") => Ok(submitted.list()),
        ("GET", "calls", rest) => match rest.strip_suffix("/wait") {
            Some(id) => submitted.get(id, true).await,
            None => submitted.get(rest, false).await,
        },
        ("DELETE", "calls", id) => submitted.delete(id),
        ("POST", "new", name) => {
            let body = Body::read(&head.headers, body).await?;
            objects.make(server, name, body).await
        }
        ("POST", "objects", rest) => match Vec::from_iter(rest.splitn(3, '/'))[..] {
            [id, how @ ("call" | "submit"), name] => {
                let (handle, routine) = objects.method(server, id, name)?;
                call(server, (how, &Callee::Method(&handle, routine)), head, body).await
            }
            _ => Err(unknown(head, &path)),
        },
        ("DELETE", "objects", id) => objects.close(id).await,
        ("GET", "Info", "") => Ok(umbridge::info(catalog)),
        ("POST", endpoint, "") if umbridge::ENDPOINTS.contains(&endpoint) => {
            let body = Body::read(&head.headers, body).await;
            umbridge::answer(server, endpoint, body).await
        }
        _ => Err(unknown(head, &path)),
    }
}

/// `how` is `call` or `submit`.
async fn call(
    server: &Server,
    (how, callee): (&str, &Callee<'_>),
    head: &Parts,
    body: Incoming,
) -> Result<Reply, Failure> {
    let place = (how == "submit").then(|| CALLS.take(1)).transpose()?;
    let body = Body::read(&head.headers, body).await?;
    let call = Pending::new(server, callee, (body, Writer::new(&head.headers)))?;
    Ok(match place {
        Some(place) => server.submitted.add(place, call),
        None => (call.wait().await)(),
    })
}

fn unknown(head: &Parts, path: &str) -> Failure {
    Failure::not_found(format_args!(
        "there is no `{} {path}`; openapi.json lists the requests",
        head.method
    ))
}
