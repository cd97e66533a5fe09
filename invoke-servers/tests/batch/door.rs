//! The relay's TCP port. A local shell stands in for ssh, and the test for both client and worker.

use std::io::{Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use super::faults::{RUNS, site_with};
use super::*;

const HANDSHAKE: [u8; 1] = [22];
const ENCRYPTED: [u8; 6] = [23, 3, 3, 0, 1, 0];

fn is_closed(mut socket: &TcpStream) -> bool {
    match socket.read_to_end(&mut Vec::new()) {
        Ok(_) => true,
        Err(error) => error.kind() == std::io::ErrorKind::ConnectionReset,
    }
}

#[test]
fn strangers_neither_displace_workers_nor_keep_them_out() {
    let site = site_with(RUNS, "echo 7 N/A RUNNING 0 None", ":");
    let server = site.server(
        "slurm+ssh",
        &[("XDG_CACHE_HOME", site.path("cache").to_str().unwrap())],
    );
    let name = site.path("client").display().to_string();
    let client = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let options = [
        ("ssh_command", "/bin/sh"),
        ("ninf_ssh_argument", "-c"),
        (
            "ninf_ssh_argument",
            r#"for last; do :; done; exec /bin/sh -c "$last""#,
        ),
        ("ninf_setup", "export RUNS=x${RUNS-}"),
        ("ninf_relay", &name),
        ("ninf_relay_address", "127.0.0.1"),
    ];
    let events = run_job(
        &server,
        &site.job("printf %s $RUNS$NINF_RELAY", 1, &options),
    );
    let ways = stdout(&events, 0);
    assert!(
        ways.starts_with("xxlocal:"),
        "setup runs at the login and in the job: {events:?}"
    );
    let address = ways.split_once("+tcp:").unwrap().1;
    assert!(address.starts_with("127.0.0.1:"));

    let dial = |host: u8, first: &[u8]| {
        let socket = net::socket_with(
            AddressFamily::INET,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )
        .unwrap();
        net::bind(&socket, &SocketAddrV4::new([127, 0, 0, host].into(), 0)).unwrap();
        net::connect(&socket, &address.parse::<SocketAddrV4>().unwrap()).unwrap();
        let mut socket = TcpStream::from(socket);
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(first).unwrap();
        socket
    };
    let answered = |host: u8, records: usize| {
        let (mut caller, mut callee) = (dial(host, &HANDSHAKE), client.accept().unwrap().0);
        callee.set_read_timeout(Some(PATIENCE)).unwrap();
        callee.read_exact(&mut [0]).unwrap();
        callee.write_all(&ENCRYPTED.repeat(records)).unwrap();
        caller
            .read_exact(&mut vec![0; records * ENCRYPTED.len()])
            .unwrap();
        (caller, callee)
    };
    let early = answered(1, 3);
    assert!(is_closed(&dial(1, b"plain text")));
    let silent: Vec<_> = (0..260).map(|_| dial(1, b"")).collect();
    let strangers: Vec<_> = (0..130).map(|_| answered(1, 2)).collect();
    let late = answered(2, 3);
    assert!(is_closed(&silent[0]) && is_closed(&strangers[0].0));
    for (mut worker, mut client) in [early, late, answered(1, 3)] {
        worker.write_all(b"!").unwrap();
        let mut heard = [0];
        client.read_exact(&mut heard).unwrap();
        assert_eq!(&heard, b"!");
    }
}
