//! What each page needs, and which of its commands are left out.

use std::fs;

use support::*;

use crate::markdown::{self, Page};
use crate::reader::{Reader, commands};

/// Their commands build or measure the checkout, or need the wheel. Only the syntax is checked.
const NOT_FOLLOWED: [&str; 3] = [
    "docs/install.md",
    "docs/developing.md",
    "docs/performance.md",
];

const LINALG: &str = r#"cp "$REPOSITORY"/tests/docs/given/linalg.idl ."#;

const SERVE_WHILE_HOME_LASTS: &str = r#"
    (ninf serve ./lapack >url & while [ -d ~ ]; do sleep 0.1; done; kill $!) >/dev/null 2>&1 &
    timeout 60 sh -c 'until [ -s url ]; do sleep 0.1; done'"#;

macro_rules! pages {
    ($($(#[$needs:meta])? $test:ident: $path:literal $(, $step:ident($with:expr))*;)*) => {
        const FOLLOWED: &[&str] = &[$($path),*];
        $(
            #[test]
            $(#[$needs])?
            fn $test() {
                let page = Page::read(&repository().join($path));
                let outcome = Reader::new()$(.$step($with))*.follow(&page);
                outcome.unwrap_or_else(|why| panic!("{}:{why}", $path));
            }
        )*
    };
}

pages! {
    #[ignore = "needs gfortran"]
    readme: "README.md",
        given(r#"cp -R "$REPOSITORY"/examples/matmul/* ."#),
        leaving_out(&["pip install", "python3", "scripts/install.sh", "cargo "]);
    #[ignore = "needs gfortran, sshd and Slurm"]
    tutorial: "docs/tutorial.md", beside(&["sshd", "slurm"]);
    command_line: "docs/command-line.md";
    #[ignore = "needs Slurm"]
    tables: "docs/tables.md", beside(&["slurm"]),
        given(r#"mkdir demo && (cd demo && "$REPOSITORY"/tests/docs/given/tables.sh)"#);
    #[ignore = "needs gfortran and Slurm"]
    c_api: "docs/c-api.md", beside(&["slurm"]), given(LINALG);
    agents: "docs/agents.md";
    idl: "docs/idl.md";
    programs: "docs/programs.md";
    python_functions: "docs/python-functions.md";
    #[ignore = "needs gfortran"]
    fortran: "docs/fortran.md";
    #[ignore = "needs gfortran"]
    old_code: "docs/old-code.md";
    #[ignore = "needs Open MPI and Slurm"]
    mpi: "docs/mpi.md", beside(&["openmpi", "slurm"]);
    #[ignore = "needs sshd"]
    sites: "docs/sites.md", beside(&["sshd"]);
    #[ignore = "needs sshd"]
    ssh: "docs/ssh.md", beside(&["sshd"]);
    #[ignore = "needs sshd and Slurm"]
    batch: "docs/batch.md", beside(&["sshd", "slurm"]);
    #[ignore = "needs Python"]
    invoke_servers: "docs/invoke-servers.md",
        given(r#"mkdir examples && cp -R "$REPOSITORY"/examples/invoke-server examples"#),
        leaving_out(&["cargo run"]);
    #[ignore = "needs make"]
    coming_from_ninf_g: "docs/coming-from-ninf-g.md",
        given(r#"cp "$REPOSITORY"/examples/classic/* ."#),
        leaving_out(&["scripts/install.sh"]);
    #[ignore = "needs curl, Octave, R, a JDK and LAPACK"]
    serve: "docs/serve.md",
        given(r#"cp "$REPOSITORY"/examples/dgesv/lapack.idl . && ninf build lapack.idl"#),
        given(SERVE_WHILE_HOME_LASTS),
        leaving_out(&["ninf serve", "ssh -N"]);
    traces: "docs/traces.md";
    rust: "docs/rust.md", leaving_out(&["cargo add"]);
    objects: "docs/objects.md";
    pools: "docs/pools.md";
    journal: "docs/journal.md";
    failures: "docs/failures.md";
    schedulers: "docs/schedulers.md";
    watching: "docs/watching.md";
}

#[test]
fn no_block_is_forgotten() {
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let doctests = read("tests/plain/src/lib.rs") + &read("tests/docs/rust/src/lib.rs");
    let excerpts = read("tests/docs/rust/src/excerpts.rs");
    let python = Page::read(&repository().join("docs/python.md")).blocks;
    let mut files = markdown::files(&repository().join("docs"), "md");
    files.push(repository().join("README.md"));
    for file in files {
        let path = file.strip_prefix(repository()).unwrap().to_str().unwrap();
        let name = path.trim_start_matches("docs/");
        for block in Page::read(&file).blocks {
            let is_known = match block.language.as_str() {
                "text" => true,
                // The Python package's tests run those of all pages. The README may only repeat one.
                "python" => path != "README.md" || python.iter().any(|it| it.text == block.text),
                "rust" if block.words.iter().any(|it| it == "ignore") => {
                    block.words.len() == 1 && excerpts.contains(&format!("excerpts!({name:?})"))
                }
                "rust" => doctests.contains(&format!("../{path}\"")),
                "sh" if NOT_FOLLOWED.contains(&path) => {
                    commands(&block.text).unwrap_or_else(|why| panic!("{path}: {why}"));
                    true
                }
                _ => FOLLOWED.contains(&path) || NOT_FOLLOWED.contains(&path),
            };
            let line = block.line;
            assert!(
                is_known,
                "{path}:{line}: no test has this block; see tests/docs/README.md"
            );
        }
    }
}
