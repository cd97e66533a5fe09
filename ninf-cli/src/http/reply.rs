//! Responses, and the statuses of errors.

use std::fmt::Display;

use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{Response, StatusCode, header};
use ninf_runtime::{Error, ErrorKind};
use serde_json::{Value as Json, json};

pub const JSON: &str = "application/json";
pub const HTML: &str = "text/html; charset=utf-8";
/// A line of JSON, and then the `.npy` files that it refers to.
pub const WITH_NPY: &str = "application/x-json-npy";

/// Even a mistake in escaping could then run nothing, and fetch nothing from elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; \
    style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub struct Reply {
    pub status: StatusCode,
    media_type: &'static str,
    body: Bytes,
}

/// Why a request has no results. UM-Bridge's errors have the same two fields.
pub struct Failure {
    pub status: StatusCode,
    pub kind: String,
    pub message: String,
}

impl Reply {
    pub fn new(media_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self {
            status: StatusCode::OK,
            media_type,
            body: body.into(),
        }
    }

    pub fn json(status: StatusCode, json: &Json) -> Self {
        let reply = Self::new(JSON, format!("{json}\n"));
        Self { status, ..reply }
    }

    pub fn len(&self) -> usize {
        self.body.len()
    }

    pub fn into_response(self) -> Response<Full<Bytes>> {
        let mut response = Response::new(Full::new(self.body));
        *response.status_mut() = self.status;
        let headers = [
            (header::CONTENT_TYPE, self.media_type),
            (header::CACHE_CONTROL, "no-store"),
            // A browser must not take a routine's text for a page.
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        let policy = (self.media_type == HTML).then_some((header::CONTENT_SECURITY_POLICY, POLICY));
        let headers = headers.into_iter().chain(policy);
        let headers = headers.map(|(name, text)| (name, header::HeaderValue::from_static(text)));
        response.headers_mut().extend(headers);
        response
    }
}

impl Failure {
    pub fn new(status: StatusCode, kind: &str, message: impl Display) -> Self {
        Self {
            status,
            kind: kind.to_owned(),
            message: message.to_string(),
        }
    }

    pub fn argument(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "Argument", message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NotFound", message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "TooLarge", message)
    }

    pub fn within(self, place: impl Display) -> Self {
        let message = format!("{place}: {}", self.message);
        Self { message, ..self }
    }

    pub fn to_json(&self) -> Json {
        json!({"error": {"type": self.kind, "message": self.message}})
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let status = match error.kind() {
            Argument => StatusCode::BAD_REQUEST,
            Cancelled | Closed => StatusCode::CONFLICT,
            Routine | Panicked | Stopped | Timeout => StatusCode::UNPROCESSABLE_ENTITY,
            Config | Launch | StartTimeout => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, &format!("{:?}", error.kind()), error)
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Self {
        Self::json(failure.status, &failure.to_json())
    }
}
