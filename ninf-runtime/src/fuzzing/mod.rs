//! The entry points of the runtime's targets in `fuzz/`.

mod machines;
mod routines;

use std::path::PathBuf;
use std::sync::LazyLock;

use ninf_invoke::JobRequest;
use ninf_model::Interface;

use crate::ErrorKind;
use crate::dynamic::npy;
use crate::marshal::Signature;
use crate::os::files::Scratch;
use crate::store::file::{self, FileSpec};
use crate::wire::{Challenge, Endpoint, Greeting, Hello, Kind, Proof, Welcome};

/// A folder of this process's own. `fuzz/run` sets `TMPDIR`, and removes it.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| tempfile::tempdir().unwrap().keep());

/// A greeting, an interface description or else a script for the two machines.
pub fn frames(data: &[u8]) {
    match data {
        [b'N', ..] => greeting(data),
        [b'{', ..] => description(&String::from_utf8_lossy(data)),
        _ => machines::play(data),
    }
}

/// The bytes are a `ninf.toml` and each of Ninf-G's files, and their first line is also a site's
/// name or URL.
pub fn config(data: &[u8]) {
    crate::config::ninfg::exercise(data);
    let path = FOLDER.join("ninf.toml");
    let text = String::from_utf8_lossy(data);
    let first = text.lines().next().unwrap_or_default();
    let heading = text.split("[sites.").nth(1).unwrap_or("local");
    let site = heading.split([']', '.']).next().unwrap_or_default();
    for (content, name) in [(data, site), (b"", first)] {
        std::fs::write(&path, content).unwrap();
        match crate::config::lookup_in(&path, name) {
            Ok(settings) => {
                let mut request = JobRequest::new("worker".into(), 1);
                settings.apply(&mut request);
                assert!(!request.hostname.starts_with('-'), "an option of ssh");
                assert!(!request.hostname.contains(char::is_whitespace));
                assert!(settings.describe().contains(name));
                assert!(settings.invoke_server.is_none_or(|words| !words.is_empty()));
            }
            Err(error) => assert_eq!(error.kind(), ErrorKind::Config),
        }
    }
}

/// The bytes are a sweep's journal.
pub fn journal(data: &[u8]) {
    crate::journal::fuzzing::exercise(data, &FOLDER.join("journal"));
}

/// The bytes are a `.npy` file, which is read as an argument and as a data handle's file.
pub fn npy(data: &[u8]) {
    let path = FOLDER.join("array.npy");
    std::fs::write(&path, data).unwrap();
    let mut spec = FileSpec::new(&path, None);
    // Without a stamp, `find` would wait for the clock to tick.
    spec.stamp = Some(file::open(&path, None).unwrap().1);
    let found = spec.find();
    let Ok(value) = npy::read(data) else {
        // Only an argument is refused for having very many empty rows.
        return assert!(!found.is_ok_and(|found| found.form.bytes > 0));
    };
    if let Ok(found) = found {
        assert_eq!(
            (&*found.form.shape, found.form.order),
            (value.shape(), value.order())
        );
        assert_eq!(data[found.offset as usize..].len(), value.as_bytes().len());
        found.reordered().unwrap();
    }
    let mut written = Vec::new();
    npy::write(&mut written, &value).unwrap();
    let again = npy::read(&written).unwrap();
    assert_eq!(
        (again.number(), again.shape()),
        (value.number(), value.shape())
    );
    assert_eq!(
        (again.order(), again.as_bytes()),
        (value.order(), value.as_bytes())
    );
}

/// The bytes are what one worker sends to another, to ask for stored data or to give it.
pub fn peer(data: &[u8]) {
    crate::store::exercise_peers(data, &Scratch::Private(FOLDER.clone()));
}

fn greeting(data: &[u8]) {
    for kind in [Kind::Hello, Kind::Challenge, Kind::Proof, Kind::Welcome] {
        let (mut greeting, mut rest) = (Greeting::default(), data);
        greeting.expect(kind);
        while let Ok(count @ 1..) = feed(&mut greeting, rest) {
            rest = &rest[count..];
        }
        if greeting.is_done() {
            let _ = (greeting.heard::<Hello>(), greeting.heard::<Challenge>());
            let _ = greeting.heard::<Proof>();
            if let Ok(Welcome::Accepted { terms, .. }) = greeting.heard() {
                machines::obey(terms);
            }
        }
    }
}

/// Does with a description what a client does with a worker's.
fn description(text: &str) {
    let Ok(interface) = Interface::from_description(text) else {
        return;
    };
    let ours = routines::MODULE.routine(0).method();
    for entry in &interface.entries {
        for method in &entry.methods {
            entry.fingerprint(method);
            method.params_to_idl();
            ours.difference("here", method, "there");
            method.difference("there", ours, "here");
            for value in [0, 3, -1, i64::MAX, i64::MIN] {
                let scalars = vec![Some(value); method.params.len()];
                let callbacks = (0..method.params.len())
                    .filter_map(|at| Signature::of_callback(method, at, &scalars));
                for signature in callbacks.chain([Signature::of(method)]) {
                    for param in signature.params {
                        let _ = signature.layout(param, &scalars);
                    }
                }
            }
        }
    }
}

/// One read from a transport: gives `to` as many of the bytes as it has room for.
fn feed(to: &mut impl Endpoint, mut bytes: &[u8]) -> crate::Result<usize> {
    let places = to.input().into_iter();
    let count = places
        .map(|place| std::io::Read::read(&mut bytes, place).unwrap())
        .sum();
    if count > 0 {
        to.received(count)?;
    }
    Ok(count)
}
