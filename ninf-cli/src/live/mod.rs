//! The live page of `ninf serve` and `ninf top --web`.
//!
//! A thread puts each second's statuses on a [`board`]. The page's script asks for a [`view`] of
//! that, as HTML, and changes only what differs from the last one.

mod board;
mod charts;
mod history;
mod view;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::Method;
use hyper::body::{Bytes, Incoming};
use hyper::http::request::Parts;
use ninf_runtime::agent::Status;

use self::board::Board;
use self::view::Choice;
use crate::http::Routes;
use crate::http::reply::{Failure, HTML, Reply};
use crate::{drawing, lock};

const EVERY: Duration = Duration::from_secs(1);

pub struct Page {
    html: Bytes,
    board: Arc<Mutex<Board>>,
    start: Instant,
}

impl Page {
    /// `base` is the path of the page, and `form` is HTML for its top. `look` runs once a second.
    pub fn start(
        base: &str,
        title: &str,
        form: &str,
        mut look: impl FnMut() -> Vec<ninf_runtime::Result<Status>> + Send + 'static,
    ) -> io::Result<Self> {
        let (board, start) = (Arc::<Mutex<Board>>::default(), Instant::now());
        let shared = board.clone();
        let watch = move || loop {
            let (asked, found) = (Instant::now(), look());
            lock(&shared).update(found, start.elapsed().as_secs_f64());
            std::thread::sleep(EVERY.saturating_sub(asked.elapsed()));
        };
        let thread = std::thread::Builder::new().name("ninf-page".to_owned());
        thread.spawn(watch)?;
        let head = format!(
            "<meta name=\"referrer\" content=\"no-referrer\"><link rel=\"icon\" href=\"data:,\">\
             <script type=\"module\" src=\"{base}/page.js\"></script>"
        );
        let body = format!(
            "<style>{}</style><header><h1>{title}</h1><label>Charts of <select id=\"span\">\
             <option value=\"\">all the time</option><option value=\"3600\">the last hour</option>\
             <option value=\"120\">the last two minutes</option></select></label></header>\
             <noscript><p class=\"note\">This page needs JavaScript.</p></noscript>\
             <p id=\"offline\" class=\"note\" role=\"alert\" hidden>The command does not answer, \
             so this is what it showed last.</p><main>{form}<div id=\"view\"></div></main>",
            include_str!("page.css")
        );
        let html = drawing::document(title, &head, &body).into();
        Ok(Self { html, board, start })
    }

    /// The reply, if the request is for the page or one of its parts.
    pub fn answer(&self, head: &Parts, path: &str) -> Option<Reply> {
        Some(match (&head.method, path) {
            (&Method::GET, "") => Reply::new(HTML, self.html.clone()),
            (&Method::GET, "page.js") => Reply::new("text/javascript", include_str!("page.js")),
            (&Method::GET, "view") => {
                let choice = Choice::of(head.uri.query().unwrap_or_default());
                let now = self.start.elapsed().as_secs_f64();
                Reply::new(HTML, view::draw(&lock(&self.board), &choice, now))
            }
            _ => return None,
        })
    }
}

impl Routes for Page {
    async fn route(
        &'static self,
        (head, path): (&Parts, &str),
        _: Incoming,
    ) -> Result<Reply, Failure> {
        let unknown = || Failure::not_found("`ninf top --web` has only its page");
        self.answer(head, path).ok_or_else(unknown)
    }
}
