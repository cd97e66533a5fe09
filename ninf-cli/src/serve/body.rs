//! A request's body: JSON, or a line of JSON and then `.npy` files.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body as _, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderMap};
use ninf_runtime::Value;
use ninf_runtime::dynamic::npy;
use serde_json::{Value as Json, json};

use super::limits::{ARRAY_BYTES, BYTES, JSON_BYTES, JSON_GROWTH, Share};
use crate::http::reply::{Failure, WITH_NPY};
use crate::values;

/// How long a client may be silent in the middle of a body.
const SILENCE: Duration = Duration::from_secs(60);

pub struct Body {
    pub json: Json,
    /// Each file's array, until an argument has taken it.
    pub arrays: Vec<Option<Value>>,
    pub share: Share,
}

impl Body {
    pub async fn read(headers: &HeaderMap, mut body: Incoming) -> Result<Self, Failure> {
        let media_type = headers.get(CONTENT_TYPE).map(|it| it.as_bytes());
        let has_files = media_type.is_some_and(|it| it.starts_with(WITH_NPY.as_bytes()));
        let most = if has_files { ARRAY_BYTES } else { JSON_BYTES };
        let length = body.size_hint().exact().unwrap_or(most);
        if length > most {
            return Err(too_large(has_files));
        }
        let mut share = BYTES.take(0)?;
        let (mut text, mut arrays, mut received) = (Vec::new(), Vec::new(), 0);
        let mut files: Option<npy::Incoming> = None;
        while let Some(piece) = next(&mut body).await? {
            received += piece.len() as u64;
            share.add(piece.len() as u64)?;
            let mut piece = &piece[..];
            if files.is_none() {
                let end = memchr::memchr(b'\n', piece).filter(|_| has_files);
                let line;
                (line, piece) = piece.split_at(end.map_or(piece.len(), |at| at + 1));
                text.extend_from_slice(line);
                files = end.map(|_| npy::Incoming::new(length));
            }
            if text.len() as u64 > JSON_BYTES || received > most {
                return Err(too_large(received > most && has_files));
            }
            while let Some(files) = files.as_mut().filter(|_| !piece.is_empty()) {
                let array = files.push(&mut piece).map_err(|it| in_file(&arrays, it))?;
                arrays.extend(array.map(Some));
            }
        }
        if files.is_some_and(|it| it.has_begun()) {
            return Err(in_file(&arrays, "it is cut short"));
        }
        share.add(JSON_GROWTH * text.len() as u64)?;
        let json = match str::from_utf8(&text).map(|it| it.trim_start_matches('\u{feff}').trim()) {
            Ok("") => Ok(json!({})),
            Ok(text) => values::json::parse(text),
            Err(error) => Err(format!("it is not UTF-8: {error}")),
        };
        Ok(Self {
            json: json.map_err(|why| Failure::argument(why).within("the body"))?,
            arrays,
            share,
        })
    }

    pub fn refuse_unused_files(&self) -> Result<(), Failure> {
        let unused = self.arrays.iter().position(Option::is_some);
        unused.map_or(Ok(()), |at| {
            Err(in_file(&self.arrays[..at], "no argument refers to it"))
        })
    }
}

async fn next(body: &mut Incoming) -> Result<Option<Bytes>, Failure> {
    let silent = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "Timeout", "the body stopped");
    let frame = tokio::time::timeout(SILENCE, body.frame()).await;
    let frame = frame.map_err(silent)?.transpose();
    let frame = frame.map_err(|error| Failure::argument(error).within("the body"))?;
    Ok(frame.map(|it| it.into_data().unwrap_or_default()))
}

fn in_file(earlier: &[Option<Value>], why: impl std::fmt::Display) -> Failure {
    Failure::argument(why).within(format_args!("the .npy file {}", earlier.len()))
}

fn too_large(has_files: bool) -> Failure {
    Failure::too_large(match has_files {
        true => format!("the body is over {} GiB", ARRAY_BYTES >> 30),
        false => format!(
            "the JSON is over {} MiB; send arrays as .npy files, in the media type {WITH_NPY}",
            JSON_BYTES >> 20
        ),
    })
}
