//! What becomes of deferred calls and their errors at a close, a drop and the program's end.

use std::process::Command;

use ninf_runtime::{ErrorKind, Handle};

use crate::routines::{add, gated, logged, refuse};
use crate::{Folder, fails, ones, site};

/// A pool and a plain handle.
fn targets() -> [Handle; 2] {
    let site = site();
    [
        Handle::clone(&site.pool(2).unwrap()),
        site.handle().unwrap(),
    ]
}

#[test]
fn a_close_waits_for_deferred_calls() {
    for target in targets() {
        let (folder, mut x) = (Folder::new(), ones());
        for word in ["a", "b", "c"] {
            logged::remote(&target, &mut x, folder.path("log"), word)
                .defer()
                .unwrap();
        }
        target.close().unwrap();
        assert_eq!(folder.read("log"), "abc");
    }
}

#[test]
fn a_close_gives_an_error_that_nobody_collected_once() {
    for target in targets() {
        let (mut seen, mut unseen) = (
            ones(),
            ninf_runtime::DataHandle::new(vec![1u64; 7]).unwrap(),
        );
        refuse::remote(&target, &mut seen).defer().unwrap();
        fails(seen.wait(), ErrorKind::Routine, &["1000 is too many"]);
        refuse::remote(&target, &mut unseen).defer().unwrap();
        fails(target.close(), ErrorKind::Routine, &["7 is too many"]);
        target.close().unwrap();
    }
}

#[test]
fn an_error_counts_as_collected_from_a_dependant_or_a_wait() {
    for target in targets() {
        let (mut x, mut y) = (ones(), ones());
        refuse::remote(&target, &mut y).defer().unwrap();
        fails(target.wait_deferred(), ErrorKind::Routine, &[]);
        refuse::remote(&target, &mut x).defer().unwrap();
        add::remote(&target, &mut x, 1).defer().unwrap();
        fails(
            add::remote(&target, &mut x, 1).call(),
            ErrorKind::Routine,
            &[],
        );
        target.close().unwrap();
    }
}

#[test]
fn a_drop_and_an_exit_say_what_is_lost() {
    let targets = targets();
    if let Ok(folder) = std::env::var("ENDS_IN") {
        for target in &targets {
            let mut x = ones();
            refuse::remote(target, &mut x).defer().unwrap();
            crate::eventually(|| x.info().outcome.is_some());
            for _ in 0..2 {
                gated::remote(target, ones(), format!("{folder}/never"))
                    .defer()
                    .unwrap();
            }
        }
        if std::env::var("ENDS_BY").unwrap() == "exit" {
            std::process::exit(0);
        }
        return;
    }
    for (how, words) in [("drop", "ended early"), ("exit", "the program ended")] {
        let (folder, mut again) = (
            Folder::new(),
            Command::new(std::env::current_exe().unwrap()),
        );
        again.args(["--exact", std::thread::current().name().unwrap()]);
        let output = again
            .env("ENDS_IN", folder.path(""))
            .env("ENDS_BY", how)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{said}");
        for words in [
            words,
            "dropped 2 deferred calls",
            "gated",
            "1000 is too many",
        ] {
            assert_eq!(said.matches(words).count(), 2, "{words}: {said}");
        }
    }
}
