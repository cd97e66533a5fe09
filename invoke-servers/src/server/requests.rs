//! Answers requests, one at a time.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use super::jobs::Jobs;
use crate::drivers::Driver;
use crate::protocol::line::Splitter;
use crate::protocol::notification::state_name;
use crate::protocol::reply::Reply;
use crate::protocol::request::{self, Request, RequestParser};
use crate::{FEATURE_ESCAPING, FEATURE_KILL_WORKER, JobId};

pub struct Session {
    pub driver: Arc<dyn Driver>,
    pub jobs: Arc<Jobs>,
}

impl Session {
    /// Returns after `EXIT`, or when the client is gone.
    pub fn run(&self, requests: File, mut replies: File) -> io::Result<()> {
        let mut lines = Splitter::default();
        let mut parser = RequestParser::default();
        let mut buffer = vec![0; 64 << 10];
        loop {
            let count = rustix::io::retry_on_intr(|| rustix::io::read(&requests, &mut buffer[..]))?;
            if count == 0 {
                return Ok(());
            }
            for request in lines
                .feed(&buffer[..count])
                .into_iter()
                .filter_map(|line| parser.feed(line))
            {
                let last = matches!(request, Ok(Request::Exit));
                let reply = request
                    .and_then(|request| self.answer(request))
                    .unwrap_or_else(Reply::Failure);
                replies.write_all(&reply.encode())?;
                if last {
                    return Ok(());
                }
            }
        }
    }

    fn answer(&self, request: Request) -> Result<Reply, String> {
        match request {
            Request::QueryFeatures => return Ok(self.features()),
            Request::Status(id) => {
                let state = self.jobs.state(self.jobs.key(&id)?);
                let state = state.ok_or_else(|| format!("job {id} is over and forgotten"))?;
                return Ok(Reply::Success(state_name(state).to_owned()));
            }
            Request::Create { id, job } => {
                let pending = self.jobs.admit(id, &job)?;
                self.driver.create(*job, pending);
            }
            Request::Destroy(id) => {
                let key = self.jobs.key(&id)?;
                if self.jobs.forget(key) {
                    self.driver.destroy(key);
                }
            }
            Request::KillWorker(id, index) => self.kill_worker(&id, index)?,
            Request::Exit => {}
        }
        Ok(Reply::Success(String::new()))
    }

    fn kill_worker(&self, id: &JobId, index: u32) -> Result<(), String> {
        if !self.can_kill_worker() {
            return Err(format!(
                "this server lacks the feature {FEATURE_KILL_WORKER}"
            ));
        }
        let key = self.jobs.key(id)?;
        match self.jobs.live_count(key) {
            Some(count) if index >= count => {
                return Err(format!("job {id} has only {count} workers"));
            }
            Some(_) => self.driver.kill_worker(key, index),
            None => {}
        }
        Ok(())
    }

    fn can_kill_worker(&self) -> bool {
        self.driver.features().contains(&FEATURE_KILL_WORKER)
    }

    /// Uses Ninf-G's three attribute names only: its client fails on any other.
    fn features(&self) -> Reply {
        let requests = request::NAMES
            .into_iter()
            .chain(self.can_kill_worker().then_some(request::KILL_WORKER));
        let features = self
            .driver
            .features()
            .iter()
            .copied()
            .chain([FEATURE_ESCAPING]);
        let lines = [("protocol_version", "2.0")]
            .into_iter()
            .chain(requests.map(|name| ("request", name)))
            .chain(features.map(|name| ("feature", name)));
        Reply::Block(
            lines
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }
}
