//! A client with only a `log` logger gets workers' events of both kinds.

use std::sync::Mutex;

use ninf_runtime::{Client, ninf_remote};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        let line = format!("{} {} {}", record.level(), record.target(), record.args());
        let _output = std::io::stdout().lock();
        LINES.lock().unwrap().push(line);
    }

    fn flush(&self) {}
}

#[ninf_remote]
fn talk() {
    log::warn!(target: "mesh", "{} cells", 3);
    log::debug!("unwanted");
    tracing::info!(target: "solver", residual = 0.5, "done");
}

#[ninf_runtime::main]
fn main(client: Client) -> anyhow::Result<()> {
    log::set_logger(&Logger).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    let handle = client.site("local")?.handle()?;
    talk::remote(&handle).call()?;
    let expected = ["WARN mesh [local:1] 3 cells", "INFO solver [local:1] done residual=0.5"];
    assert_eq!(*LINES.lock().unwrap(), expected);

    // The logger then waits for a lock that the caller holds.
    let _output = std::io::stdout().lock();
    (0..1000).try_for_each(|_| talk::remote(&handle).call())?;
    Ok(())
}
