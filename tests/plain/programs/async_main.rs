//! The body of `main` runs once, and its setup in each process.

use std::sync::OnceLock;

use ninf_runtime::{Client, ninf_remote};

static FACTOR: OnceLock<u32> = OnceLock::new();
static BODY: OnceLock<()> = OnceLock::new();

fn set_up() -> anyhow::Result<()> {
    FACTOR.get_or_init(|| 6);
    Ok(())
}

#[ninf_remote]
fn look() -> (u32, bool, bool) {
    let has_runtime = tokio::runtime::Handle::try_current().is_ok();
    (FACTOR.get().unwrap() * 7, BODY.get().is_some(), has_runtime)
}

#[ninf_runtime::main(setup = set_up)]
#[tokio::main]
async fn main(client: Client) -> anyhow::Result<()> {
    BODY.get_or_init(|| ());
    let handle = client.site("local")?.handle()?;
    assert_eq!(look::remote(&handle).await?, (42, false, false));
    assert_eq!(FACTOR.get(), Some(&6));
    Ok(())
}
