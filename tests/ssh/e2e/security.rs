//! What others on the network and on the login node can see and do.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::process::{Command, Stdio};

use ninf_runtime::Handle;
use support::*;

use crate::common::{CLIENT, holds, noise, quoted, watched, worker};
use crate::routines::{echo, pid, variable};

const MARKER: &str = "the marker that only the two ends may read";

/// The run's secret, from the environment that a worker was started with.
fn secret_of(handle: &Handle) -> String {
    let pid = pid::remote(handle).call().unwrap();
    let secret = variable_of(pid, "NINF_SECRET").unwrap();
    assert!(secret.len() >= 32);
    secret
}

/// Whether a part of the secret is in there, as text or as the bytes that it spells.
fn leaks(bytes: &[u8], secret: &str) -> bool {
    let byte = |at: usize| u8::from_str_radix(&secret[2 * at..][..2], 16).unwrap();
    holds(bytes, &secret[..16]) || holds(bytes, (0..8).map(byte).collect::<Vec<_>>())
}

/// Captures one port of the link to `open` from before a worker starts until after it has echoed
/// the marker. Gives the packets and the secret.
fn eavesdrop(port: u16, encrypt: bool) -> (Vec<u8>, String) {
    const END: &str = "end of the capture";
    let bed = Bed::new();
    let mut tcpdump = Command::new("tcpdump");
    tcpdump.args("-i open -n -U --immediate-mode -B 32768 -Z root -w - port".split(' '));
    tcpdump.arg(port.to_string());
    tcpdump.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut tcpdump = Child::spawn(&mut tcpdump);
    let mut notes = BufReader::new(tcpdump.stderr.take().unwrap()).lines();
    assert!(notes.any(|line| line.unwrap().contains("listening on")));

    let lines = format!("path = 'direct'\nports = {port}\nencrypt = {encrypt}");
    let handle = worker(&bed.ssh("plain", &lines));
    assert_eq!(handle.route().unwrap().is_encrypted(), encrypt);
    let sent = MARKER.repeat(100).into_bytes();
    assert_eq!(echo::remote(&handle, &sent).call().unwrap(), sent);
    let socket = UdpSocket::bind((CLIENT, 0)).unwrap();
    socket
        .send_to(END.as_bytes(), ("198.18.1.2", port))
        .unwrap();

    let (mut packets, mut stream) = (Vec::new(), tcpdump.stdout.take().unwrap());
    while !holds(&packets, END) {
        let mut part = [0; 1 << 16];
        let length = stream.read(&mut part).unwrap();
        assert!(length > 0, "tcpdump ended");
        packets.extend(&part[..length]);
    }
    assert!(packets.len() > 2 * sent.len(), "the call was not captured");
    (packets, secret_of(&handle))
}

#[test]
#[ignore = "needs sshd"]
fn with_tls_the_wire_shows_neither_arguments_nor_the_secret() {
    let (packets, secret) = eavesdrop(20200, true);
    assert!(!holds(&packets, MARKER) && !leaks(&packets, &secret));
}

#[test]
#[ignore = "needs sshd"]
fn without_tls_the_wire_shows_arguments_but_not_the_secret() {
    let (packets, secret) = eavesdrop(20201, false);
    assert!(holds(&packets, MARKER) && !leaks(&packets, &secret));
}

/// A real worker with everything right but the secret comes first, while the place is free.
fn an_impostor_is_refused(lines: &str) {
    let bed = Bed::new();
    let script = format!(
        r#"if [ -n "$NINF_SECRET" ]; then
            wrong=$(echo "$NINF_SECRET" | tr 0-9a-f 1-9a-f0)
            IMPOSTOR=1 NINF_SECRET=$wrong {program} >'{report}' 2>&1
            echo "status $?" >>'{report}'
        fi
        exec {program}"#,
        program = again_in_shell(),
        report = bed.path("report").display(),
    );
    let script = quoted(bed.script("worker", &script));
    let handle = worker(&bed.ssh("plain", &format!("executable = {script}\n{lines}")));
    assert_eq!(variable::remote(&handle, "IMPOSTOR").call().unwrap(), None);
    let report = bed.read("report");
    says(&report, &["secret"]);
    assert!(!report.contains("status 0"), "{report}");
}

#[test]
#[ignore = "needs sshd"]
fn a_wrong_secret_is_refused_with_tls() {
    an_impostor_is_refused("path = 'direct'");
}

#[test]
#[ignore = "needs sshd"]
fn a_wrong_secret_is_refused_without_tls() {
    an_impostor_is_refused("path = 'direct'\nencrypt = false");
}

#[test]
#[ignore = "needs sshd"]
fn a_wrong_secret_is_refused_on_the_relay() {
    an_impostor_is_refused("path = 'relay'");
}

fn strangers_hold_up_nobody(port: u16, encrypt: bool) {
    let bed = Bed::new();
    let lines = format!("path = 'direct'\nports = {port}\nencrypt = {encrypt}");
    let site = bed.ssh("plain", &lines);
    let first = worker(&site);
    let stranger = |words: &[u8]| {
        let mut stream = TcpStream::connect((CLIENT, port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        let _ = stream.write_all(words); // It may be shown the door in mid-sentence.
        stream
    };
    // Silence, and the first bytes of a TLS record and of a frame.
    let beginnings: [&[u8]; 3] = [b"", b"\x16\x03\x01\x10\x00\x01", b"Nf\x01"];
    let _idle: Vec<_> = (0..180).map(|at| stranger(beginnings[at % 3])).collect();
    let request = b"GET / HTTP/1.1\r\n".repeat(9);
    let babbling = [request, noise(1 << 20), vec![0xff; 9999]].map(|words| stranger(&words));

    for handle in site.handles(4).unwrap().iter().chain([&first]) {
        assert_eq!(echo::remote(handle, &[1u8][..]).call().unwrap(), [1]);
    }
    for mut stream in babbling {
        let mut answer = Vec::new();
        if let Err(error) = stream.read_to_end(&mut answer) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }
        assert!(answer.len() < 200 && !leaks(&answer, &secret_of(&first)));
    }
}

#[test]
#[ignore = "needs sshd"]
fn idle_and_babbling_connections_hold_up_nobody_with_tls() {
    strangers_hold_up_nobody(20210, true);
}

#[test]
#[ignore = "needs sshd"]
fn idle_and_babbling_connections_hold_up_nobody_without_tls() {
    strangers_hold_up_nobody(20211, false);
}

#[test]
#[ignore = "needs sshd"]
fn no_command_line_status_log_or_file_holds_the_secret() {
    let bed = Bed::new();
    let (site, statuses) = watched(&bed.ssh("inner", ""));
    let mut seen = HashSet::new();
    let mut look = || {
        let command_line = |pid| fs::read(format!("/proc/{pid}/cmdline")).ok();
        seen.extend(all_processes().filter_map(command_line));
    };
    // Throughout the start, for the sake of commands that soon end.
    let handle = std::thread::scope(|scope| {
        let starting = scope.spawn(|| worker(&site));
        while !starting.is_finished() {
            look();
        }
        starting.join().unwrap()
    });
    look();
    assert!(seen.iter().any(|line| holds(line, "gateway")));
    seen.extend(statuses.try_iter().map(String::into_bytes));
    seen.insert(format!("{site:?} {handle:?} {:?}", handle.route()).into_bytes());

    let secret = secret_of(&handle);
    for text in seen {
        assert!(!leaks(&text, &secret), "{}", String::from_utf8_lossy(&text));
    }
    // The far side's home, with all that was staged, and the servers' logs.
    let files_with = |text: &str| {
        let mut grep = Command::new("grep");
        // Hosts with a root of their own mount the kernel's folders, whose files can be endless.
        grep.args(["--exclude-dir=proc", "--exclude-dir=dev"]);
        grep.args(["-rlsFf", "-"]).arg(bed.sshd());
        let grep = grep.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut grep = grep.unwrap();
        writeln!(grep.stdin.take().unwrap(), "{text}").unwrap();
        String::from_utf8_lossy(&grep.wait_with_output().unwrap().stdout).into_owned()
    };
    assert!(files_with("Accepted publickey").contains("inner.log"));
    assert_eq!(files_with(&secret), "");
}
