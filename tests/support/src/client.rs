//! A test as a client.
//!
//! Its workers are the test's own program again, which runs the same test as far as `init`.
//! So a test calls one of these before it does anything that a worker must not.

use std::pin::Pin;
use std::sync::mpsc::{Receiver, channel};
use std::task::{Context, Poll, Waker};

use ninf_runtime::{Client, ErrorKind, Handle, Pool, Result, Site};

use crate::{Folder, PATIENCE, eventually, says};

/// A new client.
pub fn client() -> Client {
    ninf_runtime::init().unwrap()
}

/// The site `local` of a new client.
pub fn site() -> Site {
    client().site("local").unwrap()
}

/// A worker on that site.
pub fn handle() -> Handle {
    site().handle().unwrap()
}

impl Folder {
    /// A new client with this `ninf.toml`, in which `$DIR` stands for the folder.
    pub fn client(&self, config: &str) -> Client {
        let config = config.replace("$DIR", self.root().to_str().unwrap());
        client().with_config(self.file("ninf.toml", config))
    }

    /// The site of a new client that has this name and these lines in `ninf.toml`.
    pub fn site(&self, name: &str, lines: &str) -> Site {
        let client = self.client(&format!("[sites.{name}]\n{lines}\n"));
        client.site(name).unwrap()
    }
}

/// The lines of a site on this host whose workers dial the client over TCP.
pub fn tcp_site(invoke_server: &[&str]) -> String {
    format!(
        "url = 'test://localhost'\ninvoke_server = {invoke_server:?}\n\
         client_addresses = ['127.0.0.1']\n"
    )
}

/// Waits until a pool's sites have so many workers.
#[track_caller]
pub fn has_workers<H>(pool: &Pool<H>, counts: &[usize]) {
    eventually(|| (pool.sites().iter().map(|site| &site.workers)).eq(counts));
}

/// Asserts that a call failed in this way, with all these words in its message.
#[track_caller]
pub fn fails<T, E>(result: Result<T, E>, kind: ErrorKind, words: &[&str]) {
    let error = result.err().expect("it did not fail");
    assert_eq!(error.kind(), kind, "{error}");
    says(&error, words);
}

/// Polls a future once, with no executor.
pub fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// What a site's workers print.
pub struct Printed(Receiver<(String, bool, String)>);

impl Printed {
    /// Gives the same site, whose output goes only here.
    pub fn by(site: &Site) -> (Site, Self) {
        let (sender, receiver) = channel();
        let site = site.with_output(move |output| {
            let text = String::from_utf8_lossy(output.bytes).into_owned();
            let _ = sender.send((output.worker.to_owned(), output.is_stderr, text));
        });
        (site, Self(receiver))
    }

    /// Waits for this text on stdout and stderr, all from one worker, and gives its label.
    #[track_caller]
    pub fn expect(&self, expected: [&str; 2]) -> String {
        // Under libtest a blank line may come first.
        self.until(|streams| streams.map(str::trim_start) == expected)
    }

    /// As [`expect`](Self::expect), for any test of the two streams so far.
    #[track_caller]
    pub fn until(&self, is_complete: impl Fn([&str; 2]) -> bool) -> String {
        let (mut label, mut streams) = (None, [String::new(), String::new()]);
        while !is_complete([&streams[0], &streams[1]]) {
            let Ok((worker, is_stderr, text)) = self.0.recv_timeout(PATIENCE) else {
                panic!("the worker printed only {streams:?}");
            };
            assert_eq!(*label.get_or_insert(worker.clone()), worker);
            streams[usize::from(is_stderr)] += &text;
        }
        label.unwrap()
    }
}
