//! An invoke server that is driven line by line, as Ninf-G's client drives it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use crate::PATIENCE;

/// A running invoke server, whose lines must end with CR LF.
pub struct Dialogue {
    /// The server's process.
    pub child: Child,
    replies: Receiver<String>,
    /// The notifications that have not been read.
    pub notifications: Receiver<String>,
}

impl Dialogue {
    /// Starts the server.
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        Self {
            replies: lines(child.stdout.take().unwrap()),
            notifications: lines(child.stderr.take().unwrap()),
            child,
        }
    }

    /// Sends a request, and gives the first line of its reply.
    pub fn ask(&self, request: &str) -> String {
        write!(self.child.stdin.as_ref().unwrap(), "{request}\r\n").unwrap();
        next(&self.replies)
    }

    /// The lines of its answer to `QUERY_FEATURES`.
    pub fn features(&self) -> Vec<String> {
        assert_eq!(self.ask("QUERY_FEATURES"), "SM");
        let lines = std::iter::repeat_with(|| next(&self.replies));
        lines.take_while(|line| line != "REPLY_END").collect()
    }

    /// Waits for the next notification.
    pub fn notification(&self) -> String {
        next(&self.notifications)
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        // This closes the server's input first, which ends it.
        let _ = self.child.wait();
    }
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        for line in BufReader::new(stream).split(b'\n') {
            let _ = sender.send(String::from_utf8(line.unwrap()).unwrap());
        }
    });
    lines
}

fn next(lines: &Receiver<String>) -> String {
    let line = lines.recv_timeout(PATIENCE).unwrap();
    line.strip_suffix('\r').expect("no CR LF").to_owned()
}
