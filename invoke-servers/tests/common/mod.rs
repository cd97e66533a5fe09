//! Jobs and their events, for the tests of every kind of server.
#![allow(dead_code, reason = "each test program uses a part")]

use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use ninf_invoke::{Error, Event, InvokeServer, JobId, JobRequest, JobState, Launch, Stream};
pub use support::*;

/// Starts a built-in server. `command` runs this test again, as far as `serve_if_asked`.
pub fn built_in(command: Command, kind: &str, limit: Duration) -> Result<InvokeServer, Error> {
    ninf_invoke::serve_if_asked();
    let kind = kind.into();
    InvokeServer::start(Launch::BuiltIn { command, kind }, limit)
}

pub fn shell(script: &str, count: u32) -> JobRequest {
    let mut request = JobRequest::new("/bin/sh".into(), count);
    request.arguments = vec!["-c".into(), script.into()];
    request
}

pub fn create(server: &InvokeServer, request: &JobRequest) -> (JobId, Receiver<Event>) {
    let (sender, events) = mpsc::channel();
    let job = server.create_job(request, Box::new(move |event| drop(sender.send(event))));
    (job.unwrap(), events)
}

pub fn refusal(server: &InvokeServer, request: &JobRequest) -> String {
    server
        .create_job(request, Box::new(drop))
        .unwrap_err()
        .to_string()
}

#[track_caller]
pub fn refuses(server: &InvokeServer, request: &JobRequest, why: &str) {
    says(&refusal(server, request), &[why]);
}

/// All events up to the job's last, after which its handler is dropped.
pub fn rest(events: &Receiver<Event>) -> Vec<Event> {
    let next = || match events.recv_timeout(PATIENCE) {
        Err(RecvTimeoutError::Timeout) => panic!("the job did not end"),
        event => event.ok(),
    };
    std::iter::from_fn(next).collect()
}

/// Runs a job to its end, and gives its events.
pub fn run_job(server: &InvokeServer, request: &JobRequest) -> Vec<Event> {
    rest(&create(server, request).1)
}

/// Waits for the next piece of a job's output.
pub fn next_output(events: &Receiver<Event>) -> String {
    loop {
        match events.recv_timeout(PATIENCE).unwrap() {
            Event::Output { bytes, .. } => return String::from_utf8(bytes).unwrap(),
            Event::Status { state, text } => assert!(!state.is_final(), "{text}"),
            _ => {}
        }
    }
}

/// The same, as words.
pub fn next_words(events: &Receiver<Event>) -> Vec<String> {
    next_output(events)
        .split_whitespace()
        .map(Into::into)
        .collect()
}

/// Asserts that a job ended in this state, and gives the text of its last status.
#[track_caller]
pub fn final_text(events: &[Event], wanted: JobState) -> String {
    match events.last() {
        Some(Event::Status { state, text }) if *state == wanted => text.clone(),
        other => panic!("the last event is {other:?}"),
    }
}

pub fn stdout(events: &[Event], worker: u32) -> String {
    String::from_utf8(output(events, Some(worker), Stream::Stdout)).unwrap()
}

pub fn stderr(events: &[Event], worker: u32) -> String {
    String::from_utf8(output(events, Some(worker), Stream::Stderr)).unwrap()
}

pub fn output(events: &[Event], worker: Option<u32>, wanted: Stream) -> Vec<u8> {
    let pieces = events.iter().filter_map(|event| match event {
        Event::Output {
            index,
            stream,
            bytes,
        } if (*index, *stream) == (worker, wanted) => Some(&bytes[..]),
        _ => None,
    });
    pieces.collect::<Vec<_>>().concat()
}

#[track_caller]
pub fn assert_lost(events: &[Event], part: &str) {
    match events.last() {
        Some(Event::ServerLost { why }) => says(why, &[part]),
        other => panic!("the last event is {other:?}"),
    }
}
