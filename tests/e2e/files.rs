//! `filename` parameters, and the temporary files behind them.

use std::fs;
use std::path::{Path, PathBuf};

use ninf_runtime::ErrorKind::File;
use support::*;

use crate::common::NULL;
use crate::stubs::{archive, types};

#[test]
fn the_case() {
    let (h, folder) = (handle(), Folder::new());
    let (draft, journal) = (
        folder.file("draft", "hear ye"),
        folder.file("journal", "began\n"),
    );
    let poster = folder.file("poster", "an older and longer poster");
    archive::shout::remote(&h, &draft, &poster, &journal)
        .call()
        .unwrap();
    assert_eq!(folder.read("poster"), "HEAR YE");
    assert_eq!(folder.read("journal"), "began\nshouted\n");

    // The body never opens its OUT file, so ours is neither emptied nor made.
    for name in ["poster", "absent"] {
        archive::shout::remote(&h, NULL, folder.path(name), "")
            .call()
            .unwrap();
    }
    assert_eq!(folder.read("poster"), "HEAR YE");
    assert!(!folder.has("absent"));
    // This time it opens the file, and has nothing to write.
    archive::shout::remote(&h, folder.file("blank", ""), &poster, "")
        .call()
        .unwrap();
    assert_eq!(folder.read("poster"), "");

    let parcels = [draft, poster];
    let receipts = ["r0", "r1"].map(|name| folder.path(name));
    let ledgers = ["l0", "l1"].map(|name| folder.file(name, name));
    archive::weigh::remote(&h, 2, &parcels, &receipts, &ledgers)
        .call()
        .unwrap();
    let contents = ["r0", "r1", "l0", "l1"].map(|name| folder.read(name));
    assert_eq!(contents, ["7\n", "0\n", "l0", "l1"]);
}

#[test]
fn every_mode_with_null_and_empty_names_before_a_real_one() {
    let (h, folder) = (handle(), Folder::new());
    let content: Vec<u8> = (0..3_000_000_u32).map(|k| (k % 251) as u8).collect();
    let after_blanks = |path| [None, Some(PathBuf::new()), Some(path)];
    let input = after_blanks(folder.file("in", &content));
    let inout = after_blanks(folder.file("inout", "log"));
    let out = after_blanks(folder.path("out"));
    let (paths, work) = types::file_modes::remote(&h, 3, &input, &inout, &out)
        .call()
        .unwrap();
    assert!(folder.bytes("out") == content);
    assert_eq!(folder.read("inout"), "log+2");
    assert_eq!(paths[..3], [None, None, None]);
    assert_eq!(
        paths[3..6],
        [Some("".into()), Some("".into()), Some("".into())]
    );

    // The worker tidies up after replying, but before its next call.
    let none = &input[..0];
    let (nothing, _) = types::file_modes::remote(&h, 0, none, none, none)
        .call()
        .unwrap();
    assert_eq!(nothing, []);
    for path in paths[6..].iter().chain([&work]) {
        let path = Path::new(path.as_ref().unwrap());
        assert!(
            !path.starts_with(folder.root()) && !path.exists(),
            "{path:?}"
        );
    }
    assert_eq!(folder.names(""), ["in", "inout", "out"]);
}

#[test]
fn every_mode_in_a_callback() {
    let (h, folder) = (handle(), Folder::new());
    let (input, inout) = (
        folder.file("in", "question"),
        folder.file("inout", "before"),
    );
    let mut copies = Vec::new();
    let relay = types::file_relay::remote(&h, input, inout, folder.path("out"), |a, b, c| {
        copies = [a, b, c].map(Option::unwrap).into();
        let contents: Vec<_> = copies
            .iter()
            .map(|p| fs::read_to_string(p).unwrap())
            .collect();
        assert_eq!(contents, ["question", "before", ""]);
        fs::write(&copies[1], "after").unwrap();
        fs::write(&copies[2], "answer").unwrap();
    });
    relay.call().unwrap();
    assert_eq!(
        [folder.read("inout"), folder.read("out")],
        ["after", "answer"]
    );
    assert_eq!(
        copies.iter().map(|path| path.exists()).collect::<Vec<_>>(),
        [false; 3]
    );

    let mut seen = None;
    let blank = types::file_relay::remote(&h, NULL, "", NULL, |a, b, c| seen = Some([a, b, c]));
    blank.call().unwrap();
    assert_eq!(seen, Some([None, Some(PathBuf::new()), None]));
}

#[test]
fn a_file_that_cannot_travel_fails_only_its_call() {
    let (h, folder) = (handle(), Folder::new());
    let (draft, poster) = (folder.file("draft", "new"), folder.file("poster", "old"));
    let shout = |from: &Path, to: &Path| archive::shout::remote(&h, from, to, NULL).call();

    let missing = folder.path("missing");
    fails(
        shout(&missing, &poster),
        File,
        &["archive/shout", "draft", "missing"],
    );
    fails(
        shout(&draft, &missing.join("x")),
        File,
        &["poster", "missing/x"],
    );
    let deleted = types::file_delete::remote(&h, &poster).call();
    fails(deleted, File, &["types/file_delete", "out"]);
    assert_eq!(folder.read("poster"), "old");

    shout(&draft, &poster).unwrap();
    assert_eq!(folder.read("poster"), "NEW");
    assert_eq!(folder.names(""), ["draft", "poster"]);
}
