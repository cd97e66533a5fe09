//! The calls that run on without a connection, until their client deletes them.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hyper::StatusCode;
use serde_json::json;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::calls::Pending;
use super::limits::{BYTES, Share};
use crate::http::reply::{Failure, Reply};
use crate::lock;

pub struct Submitted {
    runtime: Runtime,
    calls: Mutex<BTreeMap<u64, Kept>>,
    last: AtomicU64,
}

struct Kept {
    task: JoinHandle<()>,
    reply: watch::Receiver<Option<Reply>>,
    _place: Share,
}

impl Submitted {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            runtime: Builder::new_multi_thread().worker_threads(1).build()?,
            calls: Mutex::default(),
            last: AtomicU64::new(0),
        })
    }

    /// `place` is the call's share of the number of calls.
    pub fn add(&self, place: Share, call: Pending) -> Reply {
        let ((ended, reply), id) = (watch::channel(None), self.last.fetch_add(1, Relaxed) + 1);
        let task = self.runtime.spawn(async move {
            let Ok(reply) = tokio::task::spawn_blocking(call.wait().await).await else {
                return;
            };
            let _share = BYTES.take_regardless(reply.len() as u64);
            drop(ended.send(Some(reply)));
            // The reply counts until the call is deleted, which ends this task.
            std::future::pending().await
        });
        let kept = Kept {
            task,
            reply,
            _place: place,
        };
        lock(&self.calls).insert(id, kept);
        Reply::json(StatusCode::ACCEPTED, &json!({"id": id}))
    }

    pub fn list(&self) -> Reply {
        let show =
            |(id, it): (&u64, &Kept)| json!({"id": id, "ended": it.reply.borrow().is_some()});
        Reply::json(
            StatusCode::OK,
            &lock(&self.calls).iter().map(show).collect(),
        )
    }

    /// The call's reply if it has ended, or else once it has if the client `waits`.
    pub async fn get(&self, id: &str, waits: bool) -> Result<Reply, Failure> {
        let find = |id: u64| Some((id, lock(&self.calls).get(&id)?.reply.clone()));
        let (id, mut reply) = id.parse().ok().and_then(find).ok_or_else(|| unknown(id))?;
        let deleted = |_| Failure::new(StatusCode::CONFLICT, "Cancelled", "the call was cancelled");
        let reply = reply.wait_for(|it| it.is_some() || !waits).await;
        let running = || Reply::json(StatusCode::ACCEPTED, &json!({"id": id}));
        Ok(reply.map_err(deleted)?.clone().unwrap_or_else(running))
    }

    /// Cancels the call if it has not ended, and forgets it.
    pub fn delete(&self, id: &str) -> Result<Reply, Failure> {
        let kept = id.parse().ok().and_then(|id| lock(&self.calls).remove(&id));
        kept.ok_or_else(|| unknown(id))?.task.abort();
        Ok(Reply::json(StatusCode::OK, &json!({})))
    }
}

fn unknown(id: &str) -> Failure {
    Failure::not_found(format_args!(
        "there is no call {id}; it may have been deleted"
    ))
}
