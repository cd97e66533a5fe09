//! The examples, as they are built for users.

use std::process::Command;

use support::*;

fn run(name: &'static str, args: &[&str]) -> String {
    succeed(Command::new(example(name)).args(args))
}

#[test]
fn sticky_moves_each_matrix_once() {
    let said = run("sticky", &[]);
    let counts = "80000 bytes\nA: 80000 sent, 0 fetched\nC: 80000 sent, 80000 fetched";
    says(&said, &["agrees", counts]);
}

#[test]
#[ignore = "needs LAPACK"]
fn cholesky_agrees_and_fetches_nothing_on_the_way_even_after_a_kill() {
    let args = [
        "--workers",
        "3",
        "--tiles",
        "10",
        "--tile-size",
        "32",
        "--kill",
    ];
    for (args, words) in [
        (
            &args[..6],
            "lost: 0, calls: 220\ntiles: 55 in the matrix, 55 sent",
        ),
        (&args, "lost: 1"),
    ] {
        let said = run("cholesky", args);
        says(&said, &[words, "agrees", " 0 fetched"]);
    }
}

#[test]
#[ignore = "needs LAPACK"]
fn cholesky_resumes_and_repeats_no_saved_tile() {
    let folder = Folder::new();
    let run = |more: &str| {
        let options = format!("--tiles 8 --tile-size 16 --journal saved {more}");
        folder
            .command(example("cholesky"))
            .args(options.split_whitespace())
            .output()
            .unwrap()
    };
    let calls = |more| {
        let said = String::from_utf8(run(more).stdout).unwrap();
        says(&said, &["it agrees with the local factor"]);
        said.split_once("calls: ")
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    assert_eq!(run("--die").status.code(), None);
    // Each of the 120 calls has one tile, and the last to be written may not be in the journal yet.
    let tiles = Vec::from_iter(
        folder
            .names("saved")
            .into_iter()
            .filter(|it| it.ends_with("-0.npy")),
    );
    assert!((85..=100).contains(&tiles.len()), "{}", tiles.len());
    let left = calls("");
    assert!(
        left == 120 - tiles.len() || left == 121 - tiles.len(),
        "{left}"
    );
    assert_eq!(calls("--workers 1"), 0);
    std::fs::remove_file(folder.path("saved").join(&tiles[0])).unwrap();
    assert!(calls("") > 0);
}
