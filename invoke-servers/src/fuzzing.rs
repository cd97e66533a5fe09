//! The entry points of the `invoke` and `mux` targets in `fuzz/`.

use crate::protocol::job_create::{self, Extensions, Job};
use crate::protocol::line::{Line, Splitter};
use crate::protocol::notification::Notification;
use crate::protocol::reply::{Reply, ReplyParser};
use crate::protocol::request::{Request, RequestParser};

/// Reads the bytes as a server reads requests, and as a client reads replies and notifications.
pub fn protocol(stream: &[u8]) {
    let lines = split(stream, usize::MAX);
    assert_eq!(lines, split(stream, 1 + stream.len() % 61));

    let mut replies = ReplyParser::default();
    for line in lines.iter().flatten() {
        if let Ok(Some(Reply::Success(text) | Reply::Failure(text))) = replies.feed(line) {
            assert!(!text.contains(char::is_control));
        }
        if let Some(notification) = Notification::parse(line) {
            let again = Notification::parse(&only_line(&notification.encode()));
            let again = again.expect("our own notification");
            // Text for people may be shortened on the way, and a worker's output may not.
            if matches!(notification, Notification::Output { .. }) {
                assert_eq!(again, notification);
            }
        }
    }
    for request in requests(lines) {
        match request {
            Ok(Request::Create { id, job }) => pass_on(id, &job),
            Ok(_) => {}
            Err(why) => assert!(only_line(&Reply::Failure(why).encode()).starts_with(b"F ")),
        }
    }
}

/// Reads the bytes as the multiplexer of an ssh login reads its link.
pub fn mux(link: &[u8]) {
    crate::carrier::mux::exercise(link);
}

/// A job that is sent on, as to the far end of an ssh site, arrives exactly or is refused.
fn pass_on(id: u64, job: &Job) {
    for escaping in [false, true] {
        let using = Extensions {
            escaping,
            worker_exit: job.worker_exit,
            secret: true,
        };
        let Ok(bytes) = job_create::encode(id, &job.request, &job.output, using) else {
            continue;
        };
        let [Ok(Request::Create { job: read, .. })] = &requests(split(&bytes, usize::MAX))[..]
        else {
            panic!("not one JOB_CREATE: {}", bytes.escape_ascii());
        };
        assert_eq!((&read.request, &read.output), (&job.request, &job.output));
    }
}

fn split(stream: &[u8], piece: usize) -> Vec<Line> {
    let mut splitter = Splitter::default();
    let pieces = stream.chunks(piece);
    pieces.flat_map(|bytes| splitter.feed(bytes)).collect()
}

fn only_line(bytes: &[u8]) -> Vec<u8> {
    let [line] = split(bytes, usize::MAX).try_into().expect("one line");
    line.expect("a line within the limit")
}

fn requests(lines: Vec<Line>) -> Vec<Result<Request, String>> {
    let mut parser = RequestParser::default();
    let lines = lines.into_iter();
    lines.filter_map(|line| parser.feed(line)).collect()
}
