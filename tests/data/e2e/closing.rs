//! What becomes of deferred calls and their errors at a close, a drop and the program's end.

use ninf_runtime::ErrorKind::Routine;

use crate::routines::{add, held_at, logged, refuse};
use crate::*;

#[test]
fn a_close_waits_for_deferred_calls() {
    for target in targets(&site(), 2) {
        let (folder, mut x) = (Folder::new(), ones());
        for word in ["a", "b", "c"] {
            logged::remote(&target, &mut x, folder.at("log"), word)
                .defer()
                .unwrap();
        }
        target.close().unwrap();
        assert_eq!(folder.read("log"), "abc");
    }
}

#[test]
fn a_close_gives_an_error_that_nobody_collected_once() {
    for target in targets(&site(), 2) {
        let (mut seen, mut unseen) = (ones(), DataHandle::new(vec![1u64; 7]).unwrap());
        refuse::remote(&target, &mut seen).defer().unwrap();
        fails(seen.wait(), Routine, &["1000 is too many"]);
        refuse::remote(&target, &mut unseen).defer().unwrap();
        fails(target.close(), Routine, &["7 is too many"]);
        target.close().unwrap();
    }
}

#[test]
fn an_error_counts_as_collected_from_a_dependant_or_a_wait() {
    for target in targets(&site(), 2) {
        let (mut x, mut y) = (ones(), ones());
        refuse::remote(&target, &mut y).defer().unwrap();
        fails(target.wait_deferred(), Routine, &[]);
        refuse::remote(&target, &mut x).defer().unwrap();
        add::remote(&target, &mut x, 1).defer().unwrap();
        fails(add::remote(&target, &mut x, 1).call(), Routine, &[]);
        target.close().unwrap();
    }
}

#[test]
fn a_drop_and_an_exit_say_what_is_lost() {
    let targets = targets(&site(), 2);
    if let Some(folder) = Folder::outer() {
        for target in &targets {
            let mut x = ones();
            refuse::remote(target, &mut x).defer().unwrap();
            eventually(|| x.info().outcome.is_some());
            for _ in 0..2 {
                held_at(folder.at("never"), target);
            }
        }
        if std::env::var("ENDS_BY").unwrap() == "exit" {
            std::process::exit(0);
        }
        return;
    }
    for (how, words) in [("drop", "ended early"), ("exit", "the program ended")] {
        let (_, said) = exits(Folder::new().again(&[]).env("ENDS_BY", how), 0);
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
