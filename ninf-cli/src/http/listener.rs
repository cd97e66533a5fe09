//! Connections. Each has a thread, so that reading a big request holds up no other.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::pin::pin;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioTimer;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Routes;
use super::admission::Token;
use super::quota::Quota;
use super::reply::{Failure, Reply};
use super::socket::Socket;

static CONNECTIONS: Quota = Quota::new(256, "256 connections are open; close some");
/// The connections beyond those, while their clients read the refusal.
static REFUSED: Quota = Quota::new(64, "");

/// How long a connection may take to show the token. Other users of this machine can connect too.
const TO_BE_ADMITTED: Duration = Duration::from_secs(5);
/// How long a connection stays open between requests.
const IDLE: Duration = Duration::from_secs(300);
/// How long a refused client may pause, or go on sending if it has not shown the token.
const LINGER: Duration = Duration::from_secs(2);

/// A port on loopback, and the token that lets a request in.
pub struct Listener {
    socket: TcpListener,
    port: u16,
    token: Token,
}

impl Listener {
    /// The port 0 stands for any free one.
    pub fn bind(port: u16) -> Result<Self, String> {
        let unheard = |error| {
            format!(
                "cannot listen on port {port}: {error}; choose another `--port`, or leave it out"
            )
        };
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(unheard)?;
        Ok(Self {
            port: socket.local_addr().map_err(unheard)?.port(),
            token: Token::new().map_err(|error| format!("cannot make a token: {error}"))?,
            socket,
        })
    }

    /// The path that all requests start with.
    pub fn base(&self) -> String {
        format!("/{}", self.token)
    }

    /// Prints the URL, and serves until the process ends.
    pub fn serve(self, routes: &'static impl Routes) -> ExitCode {
        let url = format!("http://127.0.0.1:{}{}\n", self.port, self.base());
        if crate::print(url.as_bytes()) != ExitCode::SUCCESS {
            return ExitCode::FAILURE;
        }
        // Each connection takes five descriptors, and the usual soft limit is 1,024.
        let limit = getrlimit(Resource::Nofile);
        let current = limit.maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
        let server = (&*Box::leak(Box::new(self.token)), routes);
        loop {
            if let Err(error) = self.socket.accept().and_then(|it| start(server, it.0)) {
                eprintln!("warning: cannot take a connection: {error}");
                std::thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

fn start(server: (&'static Token, &'static impl Routes), mut stream: TcpStream) -> io::Result<()> {
    let (share, is_refused) = match CONNECTIONS.take(1) {
        Ok(share) => (share, false),
        Err(failure) => {
            let (status, body) = (failure.status, failure.to_json().to_string());
            let head = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n", body.len());
            let _ = stream.write_all(format!("{head}connection: close\r\n\r\n{body}").as_bytes());
            let Ok(share) = REFUSED.take(1) else {
                return Ok(());
            };
            (share, true)
        }
    };
    let talk = move || {
        let is_admitted = Cell::new(false);
        // An error concerns only this client, which has broken off.
        if is_refused || converse(server, &stream, &is_admitted).is_ok() {
            let _ = linger(stream, if is_admitted.get() { IDLE } else { LINGER });
        }
        drop(share);
    };
    let thread = std::thread::Builder::new().name("ninf-http".to_owned());
    thread.spawn(talk).map(drop)
}

fn converse(
    (token, routes): (&Token, &'static impl Routes),
    stream: &TcpStream,
    is_admitted: &Cell<bool>,
) -> io::Result<()> {
    let respond = |request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let Some(path) = token.admit(head.uri.path(), &head.headers) else {
            let why = "use the whole URL that `ninf` printed, with 127.0.0.1 or localhost \
                       as its host, and from no other site's page";
            let refusal = Reply::from(Failure::new(StatusCode::FORBIDDEN, "Forbidden", why));
            let mut response = refusal.into_response();
            (response.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
            return Ok::<_, Infallible>(response);
        };
        is_admitted.set(true);
        let reply = routes.route((&head, path), body).await;
        Ok(reply.unwrap_or_else(Reply::from).into_response())
    };
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        let stream = Socket::new(tokio::net::TcpStream::from_std(stream.try_clone()?)?);
        // When its client goes away, this drops the request's future, and so cancels its call.
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE);
        let connection = http.serve_connection(stream, service_fn(respond));
        let mut connection = pin!(connection);
        let first = tokio::time::timeout(TO_BE_ADMITTED, &mut connection).await;
        match first {
            Ok(ended) => ended.map_err(io::Error::other),
            Err(_) if is_admitted.get() => connection.await.map_err(io::Error::other),
            Err(late) => Err(late.into()),
        }
    })
}

/// Reads what a refused client still sends, since closing sooner would lose it the refusal.
fn linger(mut stream: TcpStream, most: Duration) -> io::Result<()> {
    let _ = stream.shutdown(Shutdown::Write);
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(LINGER))?;
    let (start, mut unread) = (Instant::now(), [0; 16 << 10]);
    while start.elapsed() < most && stream.read(&mut unread)? > 0 {}
    Ok(())
}
