//! The C and Fortran projects of `ninf new`, run by the commands that it and `--help` print.

use support::*;

const RESULTS: &str = "norm = 5.0\npi = 3.141592654\n";

/// Makes and runs a project. Also gives the start of a script that works in it.
fn start(language: &str) -> (Project, &'static str) {
    let project = Project::new();
    let printed = project.run(&format!("ninf new \"it's new\" --lang {language}"));
    let next = printed.split("Next:\n").nth(1).unwrap();
    let next = next.split("\n\n").next().unwrap();
    let printed = project.run(&format!("unset NG_DIR; exec 2>&1\n{next}"));
    assert!(printed.ends_with(RESULTS), "{printed}");
    assert!(!printed.to_lowercase().contains("warning"), "{printed}");
    (project, "unset NG_DIR; cd \"it's new\";")
}

fn works_and_checks_itself(language: &str, source: &str) {
    let (project, inside) = start(language);
    project.refuses(
        &format!("{inside} NINF_SITE=nowhere make run"),
        &["nowhere"],
    );
    let readme = project.read("it's new/README.md");
    let call = readme.lines().find(|line| line.starts_with("ninf call"));
    let printed = project.run(&format!("{inside} {}", call.unwrap()));
    assert_eq!(printed, "{\"length\": 5.0}\n");
    project.refuses(
        &format!("{inside} sed -i 's|4 / (|3 / (|' {source}; make run"),
        &["a result is wrong"],
    );
}

#[test]
fn the_c_project_works() {
    works_and_checks_itself("c", "routines.c");
}

/// The shell lines that end a command's `--help`, with `local` for every other site.
fn examples(project: &Project, command: &str) -> String {
    let help = project.run(&format!("ninf {command} --help"));
    let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
    let for_bash = |line: &&str| !line.contains("zsh") && !line.contains("fish");
    let lines: Vec<_> = lines.skip(1).filter(for_bash).collect();
    assert!(!lines.is_empty(), "{help}");
    let script = lines.join("\n").replace("ssh://host", "local");
    assert!(!script.contains("ssh://"), "{script}");
    script.replace("--on slurm", "--on local")
}

#[test]
fn the_examples_in_help_work_in_the_project_that_the_first_one_makes() {
    let project = Project::new();
    let run = |command: &str, folder: &str| {
        let mut bash = project.command("bash");
        bash.args(["-e", "-o", "pipefail", "-c", &examples(&project, command)]);
        succeed(bash.current_dir(project.path(folder)))
    };
    assert!(run("", ".").ends_with("{\"length\": 5.0}\n"));
    let help = project.run("ninf --help");
    let commands = help.split("Commands:\n").nth(1).unwrap().lines();
    let names = commands.map_while(|line| line.split_whitespace().next());
    // The example of `bind` needs gfortran, and has a test of its own. That of `serve` does not end.
    for name in names.filter(|name| !["help", "bind", "serve"].contains(name)) {
        run(name, "demo");
    }
    for made in ["bin/routines", "results/area.npy", "run.html"] {
        assert!(project.path("demo").join(made).is_file(), "{made}");
    }
    assert!(project.read("demo/results.csv").contains("0,0.5,1.8545"));
}

#[test]
#[ignore = "needs gfortran"]
fn the_example_of_bind_works() {
    let project = Project::new();
    let printed = project.run(&examples(&project, "bind"));
    says(&printed, &["Calls \"Fortran\""]);
}

#[test]
#[ignore = "needs gfortran"]
fn the_fortran_project_works() {
    works_and_checks_itself("fortran", "routines.f90");
}

#[test]
#[ignore = "needs gfortran and Slurm"]
fn the_projects_run_on_slurm() {
    for language in ["c", "fortran"] {
        let (project, inside) = start(language);
        let printed = project.run(&format!("{inside} NINF_SITE=slurm make -s run"));
        assert_eq!(printed, RESULTS);
    }
}
