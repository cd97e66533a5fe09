//! Workers behind the testbed's sshd, beside bare rustls and bare ssh.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use bytemuck::cast_slice;
use harness::{array, ends};
use ninf_bench::bare::Bare;
use ninf_bench::tasks;
use ninf_runtime::{Client, Handle};

use crate::table::{ROUNDS, Table, Target};
use crate::{Result, bench};

const WORKERS: usize = 64;
const SITES: &str = "
sites.auto = { url = 'ssh://plain' }
sites.direct = { url = 'ssh://plain', path = 'direct' }
sites.relay = { url = 'ssh://plain', path = 'relay' }
sites.old = { url = 'ssh://old' }
sites.bare = { url = 'ssh://bare' }
";

pub fn run(_: &Client, table: &mut Table) -> Result {
    let testbed = std::env::var_os("TESTBED_SSH_DIR");
    let testbed = testbed.ok_or("run the suite `ssh` under tests/testbed/run")?;
    let config = Path::new(&testbed).join("bench.toml");
    std::fs::write(&config, SITES)?;
    // A new client each time, so that each logs in.
    let site = |name: &str| ninf_runtime::init()?.with_config(&config).site(name);

    let direct = site("direct")?.handle()?;
    bench::empty::remote(&direct).call()?; // Now the executable is staged.
    start(table, || site("auto")?.handles(WORKERS))?;
    brought(table, |name| site(name)?.handle())?;
    tls(table, &direct)?;
    let pool = |name| site(name)?.pool(2).map(|it| tasks::ready(it, 2));
    let local = pool("local")?;
    for (name, path) in [("direct", "TLS"), ("relay", "the relay")] {
        let far = pool(name)?;
        let round = |_| {
            [&far, &local]
                .map(|it| tasks::map(it, 500_000, true))
                .into()
        };
        let work = format!("a map of trivial tasks over {path}, beside a local one");
        table.report(
            &work,
            Target::Time(2.0),
            &Vec::from_iter((0..=ROUNDS).map(round))[1..],
        );
    }
    relay(table, &site("relay")?.handle()?)
}

fn start(table: &mut Table, launch: impl Fn() -> ninf_runtime::Result<Vec<Handle>>) -> Result {
    let ninf = || -> Result<f64> {
        let before = Instant::now();
        let handles = launch()?;
        crate::first_results(&handles)?;
        Ok(before.elapsed().as_secs_f64())
    };
    let bare = || -> Result<f64> {
        let before = Instant::now();
        let mut login = Command::new("ssh");
        login.args(["plain", "true"]).stdin(Stdio::null());
        assert!(login.status()?.success());
        let mut servers = Bare::start("tls", WORKERS, harness::process::server);
        // All at once, so that no handshake waits for another's round trips.
        std::thread::scope(|scope| {
            for server in &mut servers {
                scope.spawn(|| assert_eq!(server.put(&[1.0, 2.0]), 3.0));
            }
        });
        Ok(before.elapsed().as_secs_f64())
    };
    let rounds: Result<Vec<_>> = (0..ROUNDS).map(|_| Ok((ninf()?, bare()?))).collect();
    let work = "64 first results, beside `ssh true` and 64 bare rustls processes";
    table.report(work, Target::Time(1.3), &rounds?);
    Ok(())
}

/// The two hosts differ only in their libraries: `old` has glibc 2.17, and `bare` this machine's.
fn brought(table: &mut Table, launch: impl Fn(&str) -> ninf_runtime::Result<Handle>) -> Result {
    let start = |name| -> Result<f64> {
        let before = Instant::now();
        let handle = launch(name)?;
        bench::empty::remote(&handle).call()?;
        Ok(before.elapsed().as_secs_f64())
    };
    let rounds = (0..=ROUNDS).map(|_| Ok((start("old")?, start("bare")?)));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    let work = "a first result with brought libraries, beside one with the site's own";
    // The first round has staged them.
    table.report(work, Target::Time(1.1), &rounds[1..]);
    Ok(())
}

fn tls(table: &mut Table, handle: &Handle) -> Result {
    assert!(handle.route().is_some_and(|route| route.is_encrypted()));
    // On the worker's machine, so that both cross the same link.
    let program = std::env::current_exe()?;
    let there = || {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", "open"]).arg(&program);
        command.env("PEERS_SERVER_ADDRESS", "198.18.1.2");
        command
    };
    let mut bare = Bare::start("tls", 1, there).remove(0);
    crate::local::arrays(
        table,
        handle,
        &mut bare,
        0.9,
        " over TLS, beside bare rustls",
    );
    Ok(())
}

fn relay(table: &mut Table, handle: &Handle) -> Result {
    let bytes = 64 << 20;
    let a = array(bytes);
    let (n, sum) = (a.len() as i64, ends(&a));
    bench::empty::remote(handle).call()?;
    assert!(handle.route().is_some_and(|route| route.is_relayed()));
    let ninf = || -> Result<f64> {
        let before = Instant::now();
        for _ in 0..4 {
            assert_eq!(bench::put::remote(handle, n, &a).call()?, sum);
        }
        Ok(before.elapsed().as_secs_f64())
    };
    // The lines that it prints mark the end of the login and of the transfer.
    let cat = || -> Result<f64> {
        let mut ssh = Command::new("ssh");
        ssh.args(["plain", "echo; cat >/dev/null; echo"]);
        let mut ssh = ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut input = ssh.stdin.take().expect("it is piped");
        let mut output = ssh.stdout.take().expect("it is piped");
        output.read_exact(&mut [0])?;
        let before = Instant::now();
        (0..4).try_for_each(|_| input.write_all(cast_slice(&a)))?;
        drop(input);
        output.read_exact(&mut [0])?;
        let time = before.elapsed().as_secs_f64();
        assert!(ssh.wait()?.success());
        Ok(time)
    };
    let rounds: Result<Vec<_>> = (0..ROUNDS).map(|_| Ok((ninf()?, cat()?))).collect();
    let target = Target::Rate {
        bytes: 4 * bytes,
        share: 0.7,
    };
    let work = "64 MiB in over the relay, beside `ssh 'cat >/dev/null'`";
    table.report(work, target, &rounds?);
    Ok(())
}
