//! `#[ninf_test]`, and calls from a routine.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use ninf_plain_tests::pid;
use ninf_runtime::{Client, Result, ninf_remote, ninf_test};

static SETUPS: AtomicU32 = AtomicU32::new(0);

fn set_up() {
    SETUPS.fetch_add(1, SeqCst);
}

#[ninf_remote]
fn setups() -> u32 {
    SETUPS.load(SeqCst)
}

#[ninf_test(setup = set_up)]
fn a_setup_runs_once_in_each_process(client: Client) -> Result<()> {
    let handle = client.site("local")?.handle()?;
    assert_eq!((setups::remote(&handle).call()?, setups()), (1, 1));
    Ok(())
}

#[ninf_test(setup = set_up)]
#[tokio::test]
async fn also_in_an_async_test(client: Client) -> Result<()> {
    let handle = client.site("local")?.handle()?;
    assert_eq!((setups::remote(&handle).await?, setups()), (1, 1));
    Ok(())
}

#[ninf_remote]
fn descend(depth: u32) -> Result<Vec<u32>> {
    let worker = ninf_runtime::init()?.site("local")?.handle()?;
    let mut pids = match depth {
        0 => vec![pid::remote(&worker).call()?],
        _ => descend::remote(&worker, depth - 1).call()?,
    };
    pids.push(pid());
    Ok(pids)
}

#[ninf_test]
fn a_routine_starts_workers_of_its_own(client: Client) -> Result<()> {
    let handle = client.site("local")?.handle()?;
    let pids = descend::remote(&handle, 1).call()?;
    assert!(pids[0] != pids[1] && pids[1] != pids[2] && pids[0] != pids[2]);
    assert_eq!(pids[2], pid::remote(&handle).call()?);
    pids[..2].iter().for_each(support::assert_ends);
    Ok(())
}
