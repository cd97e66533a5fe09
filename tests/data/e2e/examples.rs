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
        (&args[..6], "lost: 0\ntiles: 55 in the matrix, 55 sent"),
        (&args, "lost: 1"),
    ] {
        let said = run("cholesky", args);
        says(&said, &[words, "agrees", " 0 fetched"]);
    }
}
