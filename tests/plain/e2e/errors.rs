//! The errors of routines and of callbacks.

use std::error::Error as _;
use std::{fmt, io};

use anyhow::Context;
use ninf_runtime::{ErrorKind, ninf_remote};
use serde::{Deserialize, Serialize};
use support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Diverged(u32);

/// It has no serde form, and cannot be made from Ninf's error.
#[derive(Debug)]
struct Opaque;

impl fmt::Display for Diverged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "diverged at step {}", self.0)
    }
}

impl std::error::Error for Diverged {}

#[ninf_remote]
fn load(path: &str) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path).context("no mesh");
    text.context("cannot set up")
}

#[ninf_remote]
fn parse(text: &str) -> Result<u8, Box<dyn std::error::Error>> {
    Ok(text.parse()?)
}

#[ninf_remote]
fn deny() -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::InvalidData, "no header"))
}

#[ninf_remote]
fn diverge() -> Result<f64, Diverged> {
    Err(Diverged(7))
}

#[ninf_remote]
fn misdial() -> ninf_runtime::Result<()> {
    ninf_runtime::init()?.site("nowhere").map(drop)
}

#[ninf_remote]
fn die() {
    std::process::abort();
}

#[test]
fn any_error_arrives_with_its_causes() -> ninf_runtime::Result<()> {
    let handle = handle();
    let error = load::remote(&handle, "/no/such").call().unwrap_err();
    let start = "plain::errors/load: the routine failed: cannot set up";
    assert_eq!(
        (error.kind(), error.to_string()),
        (ErrorKind::Routine, start.into())
    );
    let whole = format!("{start}: no mesh: No such file or directory (os error 2)");
    assert_eq!(format!("{error:#}"), whole);
    let error = anyhow::Error::from(error);
    let root = error.root_cause().downcast_ref::<io::Error>().unwrap();
    assert_eq!(
        (error.chain().count(), root.kind()),
        (4, io::ErrorKind::NotFound)
    );

    assert_eq!(parse::remote(&handle, "12").call()?, 12);
    fails(
        parse::remote(&handle, "300").call(),
        ErrorKind::Routine,
        &["too large"],
    );
    fails(
        misdial::remote(&handle).call(),
        ErrorKind::Routine,
        &["nowhere"],
    );
    let error = io::Error::from(deny::remote(&handle).call().unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);

    // A caller with no stub gets the whole chain as text.
    let args = vec![
        ninf_runtime::Arg::input::<String>("/no/such"),
        ninf_runtime::Arg::none(),
    ];
    let dynamic = handle.routine("plain::errors/load")?.remote(&handle, args);
    assert_eq!(dynamic.call().unwrap_err().to_string(), whole);
    Ok(())
}

#[test]
fn a_serialisable_error_keeps_its_type_through_anyhow() {
    let error = diverge::remote(&handle()).call().unwrap_err();
    assert_eq!(error.source().unwrap().downcast_ref(), Some(&Diverged(7)));
    let error = anyhow::Error::from(error).context("in the sweep");
    assert_eq!(error.root_cause().downcast_ref(), Some(&Diverged(7)));
}

#[test]
fn an_error_tells_its_site_host_and_entry() {
    let site = site();
    let (handle, pool) = (site.handle().unwrap(), site.pool(1).unwrap());
    handle.wait_ready().unwrap();
    let host = handle.route().unwrap().host().to_owned();
    for target in [&handle, &pool] {
        let raised = diverge::remote(target).call().unwrap_err().erase();
        let lost = die::remote(target).call().unwrap_err();
        for (error, entry) in [
            (raised, "plain::errors/diverge"),
            (lost, "plain::errors/die"),
        ] {
            let told = (error.site(), error.host(), error.entry());
            assert_eq!(told, (Some("local"), Some(&*host), Some(entry)), "{error}");
        }
    }
    let unborn = site.with_program("/no/such").handle();
    let error = unborn.and_then(|it| die::remote(&it).call()).unwrap_err();
    assert_eq!((error.site(), error.host()), (Some("local"), None));
}

#[ninf_remote]
fn retry(mut ask: impl FnMut(u32) -> Result<Vec<f64>, Diverged>) -> (u32, Vec<f64>) {
    let Diverged(step) = ask(0).unwrap_err();
    (step, ask(step).unwrap())
}

#[ninf_remote]
fn relay(mut ask: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<()> {
    ask().context("the objective failed")
}

#[ninf_remote]
fn classify(mut ask: impl FnMut() -> io::Result<u8>) -> String {
    format!("{:?}", ask().map_err(|it| it.kind()))
}

#[ninf_remote]
fn number(mut ask: impl FnMut() -> anyhow::Result<u8>) -> Option<i32> {
    ask().err()?.downcast_ref::<io::Error>()?.raw_os_error()
}

#[ninf_remote]
fn ignore(mut ask: impl FnMut() -> Result<u8, Opaque>) -> u8 {
    ask().unwrap_or(0)
}

#[test]
fn a_callbacks_error_reaches_the_routine() -> ninf_runtime::Result<()> {
    let handle = handle();
    let ask = |step: u32| {
        if step == 0 {
            Err(Diverged(3))
        } else {
            Ok(vec![step.into(); 500])
        }
    };
    assert_eq!(retry::remote(&handle, ask).call()?, (3, vec![3.0; 500]));
    assert_eq!(retry::remote(&handle, ask).submit()?.wait()?.0, 3);

    let long = "x".repeat(5000);
    let ask = || Err(anyhow::anyhow!(long.clone()).context("no value"));
    let error = relay::remote(&handle, ask).call().unwrap_err();
    assert!(format!("{error:#}").ends_with(&format!("the objective failed: no value: {long}")));
    let missing = || std::fs::read("/no/such").map(|it| it[0]);
    assert_eq!(classify::remote(&handle, missing).call()?, "Err(NotFound)");
    assert_eq!(number::remote(&handle, || Ok(missing()?)).call()?, Some(2));

    assert_eq!(ignore::remote(&handle, || Ok(4)).call()?, 4);
    fails(
        ignore::remote(&handle, || Err(Opaque)).call(),
        ErrorKind::Callback,
        &["Opaque"],
    );
    Ok(())
}
