//! Connections. Each has a thread, so that reading a big request holds up no other.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::pin::pin;
use std::time::{Duration, Instant};

use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;

use super::limits::CONNECTIONS;
use super::reply::{Failure, Reply};
use super::{Server, routes};

/// How long a connection may take to show the token. Other users of this machine can connect too.
const TO_BE_ADMITTED: Duration = Duration::from_secs(5);
/// How long a refused client may go on sending. Closing sooner would lose it the refusal.
const LINGER: Duration = Duration::from_secs(2);

pub fn serve(server: &'static Server, listener: &TcpListener) -> ! {
    loop {
        if let Err(error) = listener.accept().and_then(|it| start(server, it.0)) {
            eprintln!("warning: cannot take a connection: {error}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

fn start(server: &'static Server, mut stream: TcpStream) -> io::Result<()> {
    let share = match CONNECTIONS.take(1) {
        Ok(share) => share,
        Err(failure) => {
            let (status, body) = (failure.status, failure.to_json().to_string());
            let head = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n", body.len());
            let _ = stream.write_all(format!("{head}connection: close\r\n\r\n{body}").as_bytes());
            return Ok(());
        }
    };
    let talk = move || {
        // An error concerns only this client, which has broken off.
        let _ = converse(server, &stream).and_then(|()| linger(stream));
        drop(share);
    };
    let thread = std::thread::Builder::new().name("ninf-http".to_owned());
    thread.spawn(talk).map(drop)
}

fn converse(server: &'static Server, stream: &TcpStream) -> io::Result<()> {
    let is_admitted = &Cell::new(false);
    let respond = |request: Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let Some(path) = server.token.admit(head.uri.path(), &head.headers) else {
            let why = "use the whole URL that `ninf serve` printed, with 127.0.0.1 or localhost \
                       as its host, and from no other site's page";
            let refusal = Reply::from(Failure::new(StatusCode::FORBIDDEN, "Forbidden", why));
            let mut response = refusal.into_response();
            (response.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
            return Ok::<_, Infallible>(response);
        };
        is_admitted.set(true);
        let reply = routes::route(server, (&head, path), body).await;
        Ok(reply.unwrap_or_else(Reply::from).into_response())
    };
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        let stream = TokioIo::new(tokio::net::TcpStream::from_std(stream.try_clone()?)?);
        // When its client goes away, this drops the request's future, and so cancels its call.
        let connection = http1::Builder::new().serve_connection(stream, service_fn(respond));
        let mut connection = pin!(connection);
        let first = tokio::time::timeout(TO_BE_ADMITTED, &mut connection).await;
        match first {
            Ok(ended) => ended.map_err(io::Error::other),
            Err(_) if is_admitted.get() => connection.await.map_err(io::Error::other),
            Err(late) => Err(late.into()),
        }
    })
}

fn linger(mut stream: TcpStream) -> io::Result<()> {
    let _ = stream.shutdown(Shutdown::Write);
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(LINGER))?;
    let (start, mut unread) = (Instant::now(), [0; 16 << 10]);
    while start.elapsed() < LINGER && stream.read(&mut unread)? > 0 {}
    Ok(())
}
