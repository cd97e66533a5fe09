//! Calls and objects that outlast their login.

use ninf_runtime::{ErrorKind, ninf_remote};
use support::*;

use crate::common::{noise, quoted, worker};
use crate::processes::{all_end, family, login_of};
use crate::routines::{hang, pid};

struct Tally(u32);

#[ninf_remote]
impl Tally {
    fn new() -> Self {
        Self(0)
    }

    fn count(&mut self, steps: u32, mut each: impl FnMut(u32) -> Vec<u8>) -> u32 {
        for _ in 0..steps {
            self.0 += 1;
            assert_eq!(each(self.0).len(), 1 << 20);
        }
        self.0
    }
}

/// Lines for a site whose ssh leaves its number in a file, and fails once `down` exists.
pub fn noted_ssh(bed: &Bed) -> String {
    let (down, note) = (quoted(bed.path("down")), quoted(bed.path("pid")));
    let lines = format!("[ ! -e {down} ] || exit 255\necho $$ >{note}\nexec ssh \"$@\"");
    format!("ssh_command = {}", quoted(bed.script("noted", &lines)))
}

pub fn kill_ssh(bed: &Bed) {
    let ssh = Process::new(bed.read("pid"));
    ssh.signal(Signal::KILL);
    assert!(ssh.ends());
}

fn a_call_outlasts_ssh(host: &str, path: &str) {
    let bed = Bed::new();
    let setup = format!("echo ran >>{}", bed.path("setup").display());
    let lines = format!(
        "{}\npath = '{path}'\nsetup = [{}]",
        noted_ssh(&bed),
        quoted(setup)
    );
    let site = bed.ssh(host, &lines);
    let tally = TallyHandle::new(&site).unwrap();
    let (mut seen, bytes) = (Vec::new(), noise(1 << 20));
    let each = |step| {
        seen.push(step);
        if step % 4 == 2 {
            kill_ssh(&bed);
            // This needs the control stream, and so a new login, whatever the call's route.
            assert_eq!(worker(&site).route().unwrap().is_relayed(), path == "relay");
        }
        bytes.clone()
    };
    assert_eq!(tally.count(8, each).call().unwrap(), 8);
    assert_eq!(seen, [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(tally.count(1, |_| bytes.clone()).call().unwrap(), 9);
    assert_eq!(bed.read("setup"), "ran\n");
}

#[test]
#[ignore = "needs sshd"]
fn a_relayed_call_outlasts_ssh() {
    a_call_outlasts_ssh("walled", "relay");
}

#[test]
#[ignore = "needs sshd"]
fn a_direct_call_outlasts_ssh() {
    a_call_outlasts_ssh("plain", "direct");
}

#[test]
#[ignore = "needs sshd"]
fn a_far_end_whose_client_never_returns_goes_away() {
    let bed = Bed::new();
    let lines = format!("{}\nreconnect_timeout = '3s'", noted_ssh(&bed));
    let handle = worker(&bed.ssh("walled", &lines));
    let login = login_of(pid::remote(&handle).call().unwrap());
    let mut far = Vec::new();
    let cut = |_| {
        far = family(login);
        bed.file("down", "");
        kill_ssh(&bed);
    };
    let result = hang::remote(&handle, cut).call();
    fails(
        result,
        ErrorKind::WorkerLost,
        &["no new login", "reconnect_timeout"],
    );
    all_end(far);
}
