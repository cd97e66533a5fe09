//! `ninf serve`, through bare sockets and through other people's programs.

mod browser;
mod clients;
mod page;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};
use support::*;

const WITH_NPY: &str = "application/x-json-npy";

struct Server {
    url: String,
    _child: Child,
    project: Project,
}

impl Server {
    fn of_kit(options: &str) -> Self {
        let project = Project::built("kit.idl", include_str!("kit.idl"), "ninf build kit.idl");
        Self::new(project, &format!("./kit {options}"))
    }

    fn new(project: Project, arguments: &str) -> Self {
        Self::start(project, &format!("serve {arguments}"))
    }

    fn start(project: Project, arguments: &str) -> Self {
        let mut command = project.shell(&format!("exec ninf {arguments}"));
        let mut child = Child::spawn(command.stdout(Stdio::piped()));
        let url = child.lines().next().unwrap();
        Self {
            url,
            _child: child,
            project,
        }
    }

    /// Its address, and its token.
    fn parts(&self) -> (&str, &str) {
        self.url["http://".len()..].split_once('/').unwrap()
    }

    fn send_raw(&self, head: &str, body: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(self.parts().0).unwrap();
        let request = [head.as_bytes(), b"\r\n", body].concat();
        stream.write_all(&request).unwrap();
        stream
    }

    /// `line` is a method and a path, as in `POST call/add`.
    fn send(&self, line: &str, headers: &str, body: &[u8]) -> TcpStream {
        let ((method, path), (host, token)) = (line.split_once(' ').unwrap(), self.parts());
        let length = body.len();
        let head = format!("{method} /{token}/{path} HTTP/1.1\r\nHost: {host}\r\n{headers}");
        self.send_raw(&format!("{head}Content-Length: {length}\r\n"), body)
    }

    fn ask(&self, line: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        receive_json(self.send(line, "", body.as_bytes()))
    }

    #[track_caller]
    fn gives(&self, line: &str, body: Value) -> Value {
        let (status, reply) = self.ask(line, body);
        assert!(status < 300, "{reply}");
        reply
    }

    #[track_caller]
    fn refuses(&self, line: &str, body: Value, status: u16, words: &[&str]) {
        is_refusal(self.ask(line, body), status, words);
    }

    /// The process that has begun to run `hold` with this gate.
    fn holder(&self, gate: &str) -> Process {
        Process::new(self.project.read(gate).trim())
    }
}

fn receive(stream: TcpStream) -> (u16, Vec<u8>) {
    let mut stream = BufReader::new(stream);
    let lines = (&mut stream).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
    let mut headers = head.iter().filter_map(|it| it.split_once(':'));
    let length = headers.find(|it| it.0.eq_ignore_ascii_case("content-length"));
    let mut body = vec![0; length.unwrap().1.trim().parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    (head[0][9..12].parse().unwrap(), body)
}

fn receive_json(stream: TcpStream) -> (u16, Value) {
    let (status, body) = receive(stream);
    (status, serde_json::from_slice(&body).unwrap())
}

#[track_caller]
fn is_refusal((status, reply): (u16, Value), expected: u16, words: &[&str]) {
    assert_eq!(status, expected, "{reply}");
    says(reply["error"]["message"].as_str().unwrap(), words);
}

fn doubles(all: &[f64]) -> Vec<u8> {
    all.iter().flat_map(|it| it.to_le_bytes()).collect()
}

#[test]
fn calls_and_sweeps_give_results_or_name_the_fault() {
    let server = Server::of_kit("-n 2");
    assert_eq!(
        server.gives("POST call/add", json!({"a": 40, "b": 2})),
        json!({"sum": 42})
    );
    for name in ["POST call/rows", "POST call/kit/columns"] {
        let reply = server.gives(name, json!({"a": [[1, 2, 3], [4, 5, 6]]}));
        assert_eq!(reply, json!({"b": [[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]}));
    }
    server.refuses(
        "POST call/add",
        json!({"a": 1.5, "b": 2}),
        400,
        &["`a`", "1.5"],
    );
    server.refuses("POST call/add", json!({"a": 1}), 400, &["`b`"]);
    server.refuses(
        "POST call/add",
        json!({"a": 1, "b": 2, "c": 3}),
        400,
        &["`c`"],
    );
    server.refuses("POST call/iota", json!({"n": -1}), 400, &["`v`", "-1"]);
    server.refuses("POST call/picky", json!({"k": 2}), 422, &["picky", "3"]);
    server.refuses("POST call/ad", json!({}), 404, &["`ad`", "add"]);
    server.refuses(
        "POST call/size",
        json!({"f": "kit.idl"}),
        404,
        &["`f` is a file"],
    );

    let rows = server.gives("POST sweep/picky", json!([{"k": 1}, {"k": 2}, {"k": 3}]));
    assert_eq!(
        [&rows[0], &rows[2]],
        [
            &json!({"results": {"y": 10}}),
            &json!({"results": {"y": 30}})
        ]
    );
    assert_eq!(rows[1]["error"]["type"], "Stopped");
    server.refuses(
        "POST sweep/picky",
        json!([{"k": 1}, {"k": "x"}]),
        400,
        &["row 2", "`k`"],
    );
    let rows = server.gives(
        "POST sweep/add",
        (0..5000).map(|a| json!({"a": a, "b": 1})).collect(),
    );
    assert_eq!(
        rows,
        Value::from_iter((1..=5000).map(|it| json!({"results": {"sum": it}})))
    );
}

#[test]
fn arrays_travel_as_npy_in_either_order() {
    let server = Server::of_kit("-n 1");
    let by_rows = npy("<f8", false, "2, 3", &doubles(&[1., 2., 3., 4., 5., 6.]));
    let by_columns = npy("<f8", true, "2, 3", &doubles(&[1., 4., 2., 5., 3., 6.]));
    let line = &b"{\"a\": {\"@npy\": 0}}\n"[..];
    let sent = format!("Content-Type: {WITH_NPY}\r\n");
    for name in ["POST call/rows", "POST call/columns"] {
        for file in [&by_rows, &by_columns] {
            let reply = receive_json(server.send(name, &sent, &[line, file].concat())).1;
            assert_eq!(reply["b"], json!([[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]));
        }
    }
    let (both, body) = (
        format!("{sent}Accept: {WITH_NPY}\r\n"),
        [line, &by_rows].concat(),
    );
    let reply = receive(server.send("POST call/rows", &both, &body)).1;
    assert!(reply.starts_with(b"{\"b\": {\"@npy\": 0}}\n\x93NUMPY"));
    assert!(reply.ends_with(&doubles(&[1., 4., 2., 5., 3., 6.])));
    for (body, words) in [
        (&body[..body.len() - 1], ["file 0", "cut short"]),
        (line, ["`a`", "file 0"]),
    ] {
        is_refusal(
            receive_json(server.send("POST call/rows", &sent, body)),
            400,
            &words,
        );
    }
}

#[test]
fn nan_needs_no_quotes_and_a_text_keeps_it() {
    let server = Server::of_kit("-n 1");
    let ask = |line, body: &str| receive_json(server.send(line, "", body.as_bytes())).1;
    assert_eq!(
        ask("POST call/same", r#"{"x": -Infinity}"#),
        json!({"y": "-Infinity"})
    );
    let texts = ask("POST call/echoes", r#"{"texts": ["a \" NaN \\", NaN]}"#);
    assert_eq!(texts, json!({"texts": ["a \" NaN \\", "NaN"]}));
}

#[test]
fn big_calls_that_wait_for_a_worker_hold_up_no_request() {
    let server = Server::of_kit("-n 1");
    server.gives(
        "POST submit/hold",
        json!({"gate": server.project.fifo("gate")}),
    );
    server.holder("gate");
    let matrix = npy("<f8", false, "3000, 3000", &vec![0; 72_000_000]);
    let body = [&b"{\"a\": {\"@npy\": 0}}\n"[..], &matrix].concat();
    for _ in 0..3 {
        let sent = server.send(
            "POST submit/rows",
            &format!("Content-Type: {WITH_NPY}\r\n"),
            &body,
        );
        assert_eq!(receive(sent).0, 202);
    }
}

#[test]
fn a_submitted_call_is_polled_and_cancelled() {
    let server = Server::of_kit("-n 1");
    let hold = json!({"gate": server.project.fifo("gate")});
    let held = server.gives("POST submit/hold", hold)["id"].clone();
    let behind = server.gives("POST submit/add", json!({"a": 1, "b": 2}))["id"].clone();
    let holder = server.holder("gate");
    assert_eq!(
        server.ask(&format!("GET calls/{behind}"), Value::Null).0,
        202
    );
    server.gives(&format!("DELETE calls/{held}"), Value::Null);
    assert!(holder.ends());
    for path in [
        format!("GET calls/{behind}/wait"),
        format!("GET calls/{behind}"),
    ] {
        assert_eq!(server.ask(&path, Value::Null), (200, json!({"sum": 3})));
    }
    assert_eq!(
        server.gives("GET calls", Value::Null),
        json!([{"id": behind, "ended": true}])
    );
    server.refuses(&format!("GET calls/{held}"), Value::Null, 404, &["deleted"]);
}

#[test]
fn a_client_that_goes_away_cancels_its_call_or_sweep() {
    let server = Server::of_kit("-n 1");
    let hold = json!({"gate": server.project.fifo("gate")});
    for (line, body) in [("POST sweep/hold", json!([hold])), ("POST call/hold", hold)] {
        let stream = server.send(line, "", body.to_string().as_bytes());
        let holder = server.holder("gate");
        drop(stream);
        assert!(holder.ends());
    }
    assert_eq!(
        server.gives("POST call/same", json!({"x": "NaN"}))["y"],
        "NaN"
    );
}

#[test]
fn each_object_keeps_its_own_state_until_it_is_closed() {
    let server = Server::of_kit("-n 1");
    let ids = [(); 2].map(|()| server.gives("POST new/counter", json!({}))["id"].clone());
    let path = |at: usize| format!("POST objects/{}/call/add", ids[at]);
    let sums = [0, 0, 1].map(|at| server.gives(&path(at), json!({"k": 5}))["sum"].clone());
    assert_eq!(sums, [5, 10, 5]);
    let submit =
        |k| server.gives(&path(1).replace("call", "submit"), json!({"k": k}))["id"].clone();
    let [_, last] = [1, 2].map(submit);
    assert_eq!(
        server.gives(&format!("GET calls/{last}/wait"), Value::Null)["sum"],
        8
    );
    server.gives(&format!("DELETE objects/{}", ids[0]), Value::Null);
    server.refuses(&path(0), json!({"k": 1}), 404, &["closed"]);
    server.refuses("POST call/counter", json!({}), 404, &["new/counter"]);
}

#[test]
fn a_request_without_the_token_or_from_another_site_gets_nothing() {
    let server = Server::of_kit("");
    let (host, token) = server.parts();
    assert!(host.starts_with("127.0.0.1:") && token.len() == 32);
    let get = |path: &str, headers: &str| {
        let (status, body) =
            receive(server.send_raw(&format!("GET {path} HTTP/1.1\r\n{headers}"), b""));
        assert_eq!(
            status == 200,
            String::from_utf8_lossy(&body).contains("iota")
        );
        status
    };
    let (path, own) = (
        format!("/{token}/openapi.json"),
        format!("Host: {host}\r\n"),
    );
    for wrong in [
        "/openapi.json",
        "//openapi.json",
        &path.replacen(token, &token[1..], 1),
    ] {
        assert_eq!(get(wrong, &own), 403);
    }
    for (headers, status) in [
        (own.clone(), 200),
        (
            "Host: localhost:9\r\nOrigin: http://localhost:9\r\n".to_owned(),
            200,
        ),
        (String::new(), 403),
        ("Host: example.org\r\n".to_owned(), 403),
        ("Host: localhost.example.org:9\r\n".to_owned(), 403),
        (format!("{own}Origin: http://example.org\r\n"), 403),
        (format!("{own}Origin: http://127.0.0.1:1\r\n"), 403),
        (format!("{own}Origin: null\r\n"), 403),
        (format!("{own}Sec-Fetch-Site: cross-site\r\n"), 403),
    ] {
        assert_eq!(get(&path, &headers), status, "{headers}");
    }
}

#[test]
fn what_is_past_a_limit_is_refused_at_once() {
    let server = Server::of_kit("");
    let (host, token) = server.parts();
    let start = format!("POST /{token}/call/add HTTP/1.1\r\nHost: {host}\r\n");
    for (media_type, length, limit) in [
        ("", (64 << 20) + 1u64, "64 MiB"),
        (WITH_NPY, 5 << 30, "4 GiB"),
    ] {
        let head = format!("{start}Content-Type: {media_type}\r\nContent-Length: {length}\r\n");
        is_refusal(receive_json(server.send_raw(&head, b"{")), 413, &[limit]);
    }
    let chunk = [b"100000\r\n", &[b' '; 1 << 20][..], b"\r\n"].concat();
    let endless = server.send_raw(
        &format!("{start}Transfer-Encoding: chunked\r\n"),
        &chunk.repeat(65),
    );
    is_refusal(receive_json(endless), 413, &["64 MiB"]);
    server.refuses("POST call/iota", json!({"n": 1 << 25}), 413, &[WITH_NPY]);
    server.refuses("POST call/iota", json!({"n": 1u64 << 40}), 413, &["4 GiB"]);

    // A connection that has been answered stays open, while its clone does.
    let answered = |stream: &TcpStream| receive(stream.try_clone().unwrap()).0 == 200;
    let mut open = Vec::new();
    eventually(|| {
        open.extend(Some(server.send("GET Info", "", b"")).filter(answered));
        open.len() == 256
    });
    server.refuses("GET Info", Value::Null, 429, &["256 connections"]);
    drop(open);
    eventually(|| answered(&server.send("GET Info", "", b"")));
}

#[test]
fn um_bridge_has_matrices_row_by_row_and_its_own_errors() {
    let server = Server::of_kit("-n 1");
    let config = json!({"m": 2, "n": 3});
    for name in ["rows", "columns"] {
        let body = json!({"name": name, "config": config, "input": [[1, 2, 3, 4, 5, 6]]});
        assert_eq!(
            server.gives("POST InputSizes", body.clone()),
            json!({"inputSizes": [6]})
        );
        assert_eq!(
            server.gives("POST Evaluate", body)["output"],
            json!([[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]])
        );
    }
    let config_with_a = json!({"m": 2, "n": 3, "a": [1, 2, 3, 4, 5, 6]});
    let fixed = json!({"name": "columns", "config": config_with_a, "input": []});
    assert_eq!(
        server.gives("POST Evaluate", fixed)["output"],
        json!([[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]])
    );
    for (endpoint, body, kind, word) in [
        (
            "Evaluate",
            json!({"name": "rows", "input": [[1]]}),
            "InvalidInput",
            "`m`",
        ),
        (
            "Evaluate",
            json!({"name": "rows", "config": config, "input": [[1]]}),
            "InvalidInput",
            "`a`",
        ),
        (
            "ModelInfo",
            json!({"name": "echo"}),
            "ModelNotFound",
            "`echo`",
        ),
        (
            "Gradient",
            json!({"name": "same"}),
            "UnsupportedFeature",
            "derivatives",
        ),
    ] {
        let reply = server.ask(&format!("POST {endpoint}"), body);
        assert_eq!(reply.1["error"]["type"], kind);
        is_refusal(reply, 400, &[word]);
    }
}
