//! Data handles across real links and firewalls.

use std::fs;
use std::process::Command;

use ninf_runtime::{DataHandle, Handle, Site, ninf_remote};
use support::*;

use crate::common::{noise, worker};
use crate::reconnection::{kill_ssh, noted_ssh};
use crate::routines::{echo, until_cancelled};

fn number_after(word: &str, text: &str) -> u64 {
    let rest = text.split_once(word).map_or("0", |it| it.1.trim_start());
    let digits = rest.split(|it: char| !it.is_ascii_digit()).next();
    digits.unwrap().parse().unwrap()
}

/// Reads every page. While all `count` workers have done so, it asks the kernel for its share of
/// the memory, and for the bytes that it has had over TCP.
#[ninf_remote]
fn inspect(x: &[u8], folder: String, count: usize) -> (u64, u64, u64) {
    let (sum, pid) = (
        x.iter().step_by(4096).map(|&it| u64::from(it)).sum(),
        std::process::id(),
    );
    let meet = |round: &str| {
        fs::create_dir_all(format!("{folder}/{round}/{pid}")).unwrap();
        eventually(|| fs::read_dir(format!("{folder}/{round}")).unwrap().count() == count);
    };
    meet("read");
    let memory = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let memory = number_after("Pss_Anon:", &memory) + number_after("Pss_Shmem:", &memory);
    meet("measured");
    let sockets = succeed(Command::new("ss").arg("-HOtinp"));
    let own = sockets
        .lines()
        .filter(|it| it.contains(&format!("pid={pid},")));
    (
        sum,
        memory << 10,
        own.map(|it| number_after("bytes_received:", it)).sum(),
    )
}

#[test]
#[ignore = "needs sshd"]
fn an_input_of_16_workers_crosses_the_link_once_and_is_in_memory_once() {
    const SIZE: u64 = 256 << 20;
    let bed = Bed::new();
    let pool = bed
        .ssh("plain", "path = 'direct'\ndata_memory = '1G'")
        .pool(16)
        .unwrap();
    eventually(|| pool.sites()[0].workers == 16);
    let (x, folder) = (
        DataHandle::new(vec![3u8; SIZE as usize]).unwrap(),
        bed.path(""),
    );
    let (mut memory, mut received) = (0, 0);
    for result in pool.map(0..16, |_| {
        inspect::remote(&pool, &x, folder.to_str().unwrap(), 16)
    }) {
        let result = result.unwrap();
        assert_eq!(result.0, 3 * SIZE / 4096);
        (memory, received) = (memory + result.1, received + result.2);
    }
    println!("{received} bytes crossed the link, and the workers have {memory} in memory");
    assert_eq!(
        (pool.traffic().sent, pool.traffic().shared),
        (SIZE, 15 * SIZE)
    );
    assert!(
        (SIZE - SIZE / 50..SIZE + SIZE / 2).contains(&memory),
        "{memory}"
    );
    assert!((SIZE..SIZE + SIZE / 50).contains(&received), "{received}");
}

/// `open` and `inner` reach each other, and neither reaches `walled`.
fn sites(bed: &Bed) -> [Site; 3] {
    let config = bed.ssh_config(
        "plain",
        "[sites.inner]\nurl = 'ssh://inner'\n[sites.walled]\nurl = 'ssh://walled'",
    );
    let client = ninf_runtime::init().unwrap().with_config(config);
    ["far", "inner", "walled"].map(|name| client.site(name).unwrap())
}

/// Passes a result from one worker to another. Gives the copies of it that went directly, and
/// those that went through the client.
fn pass(from: &Handle, to: &Handle) -> (u64, u64) {
    let bytes = noise(3 << 20);
    let x = echo::remote(from, &bytes).defer().unwrap();
    assert!(echo::remote(to, &x).call().unwrap() == bytes);
    let traffic = x.info().traffic;
    assert_eq!((traffic.shared, traffic.sent), (0, traffic.fetched));
    (traffic.copied / (3 << 20), traffic.fetched / (3 << 20))
}

#[test]
#[ignore = "needs sshd"]
fn workers_fetch_from_each_other_where_they_can_and_through_the_client_elsewhere() {
    let bed = Bed::new();
    let [open, inner, walled] = sites(&bed).each_ref().map(worker);
    assert_eq!(pass(&open, &inner), (1, 0));
    assert_eq!(pass(&inner, &open), (1, 0));
    assert_eq!(pass(&walled, &inner), (0, 1));
    // A worker of another run has another key.
    assert_eq!(pass(&open, &worker(&sites(&bed)[1])), (0, 1));
}

#[test]
#[ignore = "needs sshd"]
fn a_file_is_written_and_read_on_its_site() {
    let (bed, bytes) = (Bed::new(), noise(2 << 20));
    let site = bed.ssh("walled", "");
    let x = echo::remote(&worker(&site), &bytes).defer().unwrap();
    let stored = x.store(&site, "~/kept.npy").unwrap();
    assert_eq!(
        stored.info().file.unwrap().1,
        bed.sshd().join("home/kept.npy")
    );
    let reader = worker(&site);
    assert!(echo::remote(&reader, &stored).call().unwrap() == bytes);
    assert_eq!(
        [x.info().traffic, reader.traffic()],
        [Default::default(); 2]
    );
}

#[test]
#[ignore = "needs sshd"]
fn fetches_from_a_busy_worker_outlast_their_login() {
    let (bed, bytes) = (Bed::new(), noise(4 << 20));
    let site = bed.ssh("plain", &format!("{}\npath = 'relay'", noted_ssh(&bed)));
    let (handle, (running, is_running)) = (worker(&site), std::sync::mpsc::channel());
    let x = echo::remote(&handle, &bytes).defer().unwrap();
    x.wait().unwrap();
    let busy = until_cancelled::remote(&handle, move || running.send(()).unwrap());
    let busy = busy.submit().unwrap();
    is_running.recv().unwrap();
    let (fetched, has_fetched) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        let (x, bytes) = (&x, &bytes);
        scope.spawn(move || {
            while fetched
                .send(x.fetch::<Vec<u8>>().unwrap() == *bytes)
                .is_ok()
            {}
        });
        for (count, is_right) in has_fetched.into_iter().take(9).enumerate() {
            assert!(is_right);
            if count % 4 == 0 && count < 8 {
                kill_ssh(&bed);
            }
        }
    });
    assert!(!busy.probe());
}
