//! The examples that need no Rust.

use support::*;

/// Runs the commands of the example's README, with `options` after the last.
fn solve_with_dgesv(options: &str) {
    let project = Project::copy_of("examples/dgesv");
    let readme = project.read("README.md");
    let script = readme
        .split("```sh\n")
        .nth(1)
        .unwrap()
        .split("\n```")
        .next()
        .unwrap();
    let printed = project.run(&format!("{script} {options}"));
    let results: serde_json::Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert_eq!(results["info"], 0);
    for (at, expected) in [2.0, 3.0, -1.0].into_iter().enumerate() {
        let found = results["b"][at][0].as_f64().unwrap();
        assert!((found - expected).abs() < 1e-12, "{results}");
    }
}

#[test]
#[ignore = "needs LAPACK"]
fn dgesv_solves_locally() {
    solve_with_dgesv("");
}

#[test]
#[ignore = "needs LAPACK and Slurm"]
fn dgesv_solves_on_slurm() {
    solve_with_dgesv("--on slurm");
}
