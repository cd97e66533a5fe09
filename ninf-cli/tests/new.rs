//! `ninf new` and `ninf completions`, and a `ninf` that Cargo installed alone.
//! The projects themselves are run by tests/c and tests/outside.sh.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use support::*;

const NINF: &str = env!("CARGO_BIN_EXE_ninf");

/// What it printed, on either stream.
#[track_caller]
fn run(program: impl AsRef<Path>, folder: &Path, args: &[&str], status: i32) -> String {
    let mut command = Folder::new().command(program.as_ref());
    command.current_dir(folder).env("XDG_CONFIG_HOME", folder);
    let (out, err) = exits(command.args(args), status);
    out + &err
}

/// The project's package, as Cargo reads it.
fn package(project: &Path) -> Value {
    let args = [
        "metadata",
        "-q",
        "--no-deps",
        "--offline",
        "--format-version=1",
    ];
    let metadata: Value = serde_json::from_str(&run(env!("CARGO"), project, &args, 0)).unwrap();
    metadata["packages"][0].clone()
}

fn count(folder: &Path) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn any_name_gives_a_package_and_a_cd_that_leads_there() {
    let long = "x".repeat(255);
    for (name, expected, title) in [
        ("my-app", "my-app", "my-app"),
        ("Heat Flow 2.0", "heat-flow-2-0", "Heat Flow 2.0"),
        ("a/b/c_d/", "c_d", r"c\_d"),
        ("fn", "fn", "fn"),
        ("build", "my-build", "build"),
        ("ninf-runtime", "my-ninf-runtime", "ninf-runtime"),
        ("3d", "my-3d", "3d"),
        ("-", "project", "-"),
        ("~", "project", r"\~"),
        ("計算", "project", "計算"),
        ("{{dependency}}", "dependency", "{{dependency}}"),
        ("a\"'$(b)<i>", "a-b-i", r#"a"'\$(b)\<i\>"#),
        (&long, &long[..64], &long),
    ] {
        let home = Folder::new();
        let printed = run(NINF, home.root(), &["new", "--", name], 0);
        let project = home.path(name);
        assert_eq!(package(&project)["name"], expected);
        let cd = printed.lines().find(|line| line.starts_with("  cd "));
        let script = format!("{} && head -n 1 README.md", cd.unwrap());
        let heading = run("sh", home.root(), &["-c", &script], 0);
        assert_eq!(heading, format!("# {title}\n"));
    }
}

#[test]
fn a_dot_means_this_folder() {
    let home = Folder::new();
    let project = home.path("here");
    fs::create_dir(&project).unwrap();
    let printed = run(NINF, &project, &["new", "."], 0);
    says(&printed, &["Next:\n  cargo run\n"]);
    assert_eq!(package(&project)["name"], "here");
}

#[test]
fn a_refusal_leaves_everything_as_it_was() {
    let home = Folder::new();
    let home = home.root();
    fs::write(home.join("README.md"), "mine").unwrap();
    fs::write(home.join("src"), "").unwrap();
    std::os::unix::fs::symlink("nowhere", home.join("Makefile")).unwrap();
    let too_long = format!("a/b/{}", "x".repeat(256));
    for (args, status, expected) in [
        (&[".", "--lang", "c"][..], 1, "has Makefile, README.md, so"),
        (&["README.md"], 1, "Not a directory"),
        (&[&too_long], 1, "too long"),
        (&[""], 2, "blank"),
        (&["a\nb"], 2, "control characters"),
        (&["a", "--ninf", "."], 2, "top of Ninf's checkout"),
        (&["a", "--ninf", "git@host:ninf"], 2, "ssh://git@host"),
        (&["a", "--ninf=file:///n", "--lang=c"], 1, "only for Rust"),
    ] {
        let printed = run(NINF, home, &[&["new"], args].concat(), status);
        says(&printed, &[expected]);
        assert_eq!(count(home), 3, "{args:?}");
    }
    assert_eq!(fs::read_to_string(home.join("README.md")).unwrap(), "mine");
    // Cargo.toml is written before the file named `src` gets in the way.
    fs::remove_file(home.join("README.md")).unwrap();
    assert!(run(NINF, home, &["new", "."], 1).contains("src/main.rs"));
    assert_eq!(count(home), 2);
}

#[test]
fn a_rust_project_depends_on_the_source_that_is_named_or_else_on_ours() {
    let home = Folder::new();
    let home = home.root().canonicalize().unwrap();
    let dependency = |args: &[&str]| {
        run(NINF, &home, &[&["new"], args].concat(), 0);
        package(&home.join(args[0]))["dependencies"][0].clone()
    };
    let ours = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("ninf-runtime");
    assert_eq!(
        dependency(&["a"])["path"].as_str(),
        ours.canonicalize().unwrap().to_str()
    );
    let by_git = dependency(&["b", "--ninf", "file:///ninf#0f3"]);
    assert_eq!(by_git["source"], "git+file:///ninf?rev=0f3");

    let odd = home.join("a \"b\"\t{{package}}/ninf-runtime");
    fs::create_dir_all(odd.join("src")).unwrap();
    fs::write(odd.join("src/lib.rs"), "").unwrap();
    fs::write(odd.join("Cargo.toml"), "package.name = 'ninf-runtime'").unwrap();
    let by_path = dependency(&["c", "--ninf", "a \"b\"\t{{package}}"]);
    assert_eq!(by_path["path"].as_str(), odd.to_str());
}

#[test]
fn the_site_in_the_readme_is_valid() {
    let home = Folder::new();
    run(NINF, home.root(), &["new", ".", "--lang", "python"], 0);
    let readme = fs::read_to_string(home.path("README.md")).unwrap();
    let sites = readme.split("```").find_map(|it| it.strip_prefix("toml"));
    fs::write(home.path("ninf.toml"), sites.unwrap()).unwrap();
    let printed = run(NINF, home.root(), &["doctor", "clustre"], 1);
    says(&printed, &["`cluster`"]);
    run(NINF, home.root(), &["exec", "local", "--", "true"], 0);
}

/// A folder with nothing but `bin/ninf`.
fn alone() -> (Folder, PathBuf) {
    let root = Folder::within(env!("CARGO_TARGET_TMPDIR"));
    let ninf = root.path("bin/ninf");
    fs::create_dir(root.path("bin")).unwrap();
    fs::hard_link(NINF, &ninf).unwrap();
    (root, ninf)
}

#[test]
fn source_in_the_installed_tree_comes_before_the_folder_of_the_build() {
    let (root, ninf) = alone();
    root.file("share/ninf/source/ninf-runtime/Cargo.toml", "");
    let printed = run(&ninf, root.root(), &["new", "a"], 0);
    says(&printed, &["/source/ninf-runtime\" }"]);
}

#[test]
fn installed_by_cargo_every_command_works_or_says_what_to_add() {
    let (root, ninf) = alone();
    let (root, version) = (root.root(), env!("CARGO_PKG_VERSION"));
    let record = format!("[v1]\n\"ninf-cli {version} (git+file:///n#0f3)\" = [\"ninf\"]\n");
    fs::write(root.join(".crates.toml"), record).unwrap();

    let advice = "git clone file:///n ninf-source\n  git -C ninf-source checkout 0f3\n  \
                  ninf-source/scripts/install.sh ~/ninf\n";
    fs::write(root.join("runs.csv"), "number\n7\n").unwrap();
    // `ninf` is a server executable too.
    let cases = [
        ("new a --lang fortran", 0, advice),
        ("new b", 0, r#"{ git = "file:///n", rev = "0f3" }"#),
        ("new c --lang python", 0, "git+file:///n@0f3#subdirectory="),
        ("check a/routines.idl", 0, "ok, 2 entries"),
        ("build a/routines.idl", 1, advice),
        ("bind a/routines.idl", 1, "its name must end"),
        ("prefix", 1, advice),
        ("describe bin/ninf", 0, "Define echo("),
        ("call bin/ninf echo number=7", 0, r#"{"result": 7}"#),
        ("report call.json", 0, "call.html"),
        (
            "map bin/ninf echo --params runs.csv --out out.csv",
            0,
            "local",
        ),
        ("run --params runs.csv -- echo {number}", 0, "7,0,7,"),
        ("serve runs.csv", 1, "not a Ninf server executable"),
        ("status", 0, ""),
        ("top --help", 0, "live"),
        ("collect nonsense", 1, "nonsense"),
        ("cancel nonsense", 1, "nonsense"),
        ("remove nonsense", 1, "nonsense"),
        ("agent list", 0, ""),
        ("doctor local", 0, "bandwidth"),
        ("exec local -- cat out.csv", 0, "7,7,"),
        ("script slurm", 0, "#SBATCH"),
        ("completions bash", 0, "complete -F"),
        ("invoke-server local", 0, ""),
    ];
    for (line, status, expected) in cases {
        let words: Vec<_> = line.split(' ').collect();
        let trace = format!("NINF_TRACE={}.json", words[0]);
        let start = [&trace, ninf.to_str().unwrap()];
        let printed = run("env", root, &[&start, &words[..]].concat(), status);
        assert!(printed.contains(expected), "{line}: {printed}");
    }
    let help = run(&ninf, root, &["--help"], 0);
    let commands = help.split("Commands:\n").nth(1).unwrap().lines();
    for name in commands.map_while(|line| line.split_whitespace().next()) {
        let is_tried = cases.iter().any(|(line, ..)| line.starts_with(name));
        assert!(is_tried || name == "help", "`{name}` is not tried");
    }
}

#[test]
fn bash_completes_commands_options_and_values() {
    let home = Folder::new();
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(ninf "$@") COMP_CWORD=$#
        _ninf ninf "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[*]}""#;
    for (typed, expected) in [
        ("d", "describe doctor\n"),
        ("map --j", "--journal\n"),
        ("invoke-server --h", "--help\n"),
        ("new a --lang f", "fortran\n"),
    ] {
        let args: Vec<_> = ["-c", script, NINF]
            .into_iter()
            .chain(typed.split(' '))
            .collect();
        assert_eq!(run("bash", home.root(), &args, 0), expected);
    }
    for (shell, expected) in [("zsh", "#compdef ninf"), ("fish", "complete -c ninf")] {
        assert!(run(NINF, home.root(), &["completions", shell], 0).contains(expected));
    }
}
