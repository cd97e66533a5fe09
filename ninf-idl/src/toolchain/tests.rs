//! The generated C, compiled and run. A C `main` stands in for the runtime, through the real ABI.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use support::succeed;
use tempfile::TempDir;

use super::{Compiled, Failure, Link, Toolchain};
use crate::{Build, Dialect, cargo};

/// Its callback doubles the `int` in its last argument, and `finish` prints the string in `watched`.
const RUNTIME: &str = r#"
#include <stdio.h>
#include "ninf_abi.h"
static char *watched;
static int callback(uint32_t param, void **args) {
    printf("callback %u(%d) ", param, *(int *)args[0]);
    *(int *)args[1] *= 2;
    return 1;
}
static int is_cancelled(void) { return 1; }
static void finish(void) { printf("finish(%s) ", watched); }
static const struct ninf_runtime runtime = {callback, is_cancelled, finish};
extern const struct ninf_module a, b;
#define CALL(module, number, ...) module.methods[number](&runtime, (void *[]){__VA_ARGS__})
"#;

pub(super) struct Project {
    pub folder: TempDir,
    tools: Toolchain,
    options: Build,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("odd $ \"name")
            .tempdir()
            .unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let target = format!("{}-unknown-linux-gnu", env::consts::ARCH);
        let mut cc = cc::Build::new();
        cc.target(&target)
            .host(&target)
            .opt_level(2)
            .debug(false)
            .cargo_metadata(false);
        Self {
            folder,
            tools: cargo::tools(cc).unwrap(),
            options: Build::new(),
        }
    }

    /// Compiles `<symbol>.idl`.
    pub fn compile(&self, symbol: &str) -> Result<Compiled, Failure> {
        let file = self.folder.path().join(format!("{symbol}.idl"));
        let analysis = self.options.analyze(&file, &self.tools.c.command);
        let program = analysis
            .program
            .unwrap_or_else(|| panic!("{}", self.options.check(&file)));
        super::compile(
            &program,
            &analysis.source,
            &self.options,
            &self.tools,
            symbol,
            &self.folder.path().join(symbol),
        )
    }

    /// What a program made of these modules and this `main` prints.
    pub fn run(&self, modules: &[&str], main: &str) -> String {
        let home = self.folder.path();
        fs::write(
            home.join("main.c"),
            format!("{RUNTIME}int main(void) {{ {main} return 0; }}"),
        )
        .unwrap();
        let mut link = Command::new(&self.tools.c.command[0]);
        link.current_dir(home)
            .args(["-Ia/include", "main.c", "-o", "main"]);
        for module in modules {
            let compiled = self
                .compile(module)
                .unwrap_or_else(|failure| panic!("{}\n{}", failure.output, failure.message));
            link.arg(compiled.object)
                .args(compiled.links.iter().map(Link::to_flag));
        }
        succeed(&mut link);
        succeed(Command::new(home.join("main")).current_dir(home))
    }
}

fn case(name: &str) -> String {
    fs::read_to_string(Path::new("tests/cases").join(name)).unwrap()
}

#[test]
fn every_case_compiles_without_warnings() {
    let names = [
        "awkward_names",
        "callbacks",
        "calls_c",
        "cancel",
        "class_state",
        "every_kind",
        "expressions",
        "files",
        "fortran",
        "fortran_upper",
        "preprocessor",
        "scalars",
        "sections",
        "spellings",
        "strings",
        "omnirpc/extra_types",
        "omnirpc/module_state",
    ];
    for name in names {
        let (idl, header) = (case(&format!("{name}.idl")), case("preprocessor_dims.h"));
        let mut files = vec![("a.idl", &*idl), ("preprocessor_dims.h", &header)];
        files.extend(["terrain.c", "pen.c", "paper.c", "kiln.c", "loom.c"].map(|name| (name, "")));
        let mut project = Project::new(&files);
        if name.starts_with("omnirpc") {
            project.options.dialect(Dialect::OmniRpc);
        }
        let compiled = project
            .compile("a")
            .unwrap_or_else(|failure| panic!("{name}: {}", failure.output));
        assert_eq!(compiled.warnings, "", "{name}");
    }
}

#[test]
fn an_error_in_a_body_points_at_the_idl_file() {
    for first_line in ["", "#define UNUSED 1"] {
        let idl = format!(
            "{first_line}\nModule m;\nDefine f(IN int n)\n{{\n    /* two\n lines */\n    n = missing;\n}}"
        );
        let failure = Project::new(&[("a.idl", &idl)]).compile("a").err().unwrap();
        assert!(
            failure.output.contains("a.idl:7:9: error"),
            "{}",
            failure.output
        );
    }
}

#[test]
fn strings_are_copied_once_while_the_body_s_variables_live() {
    let idl = r#"Module m; Define f(IN int how, OUT string *s) {
        char text[8]; sprintf(text, "%d", how); *s = text;
        if (how == 0) return; if (how == 1) return 0; if (how == 2) break; if (how == 3) goto end;
        strcat(text, "!");
        end: }"#;
    let main = "for (int how = 0; how < 5; how++) CALL(a, 0, &how, &watched);";
    assert_eq!(
        Project::new(&[("a.idl", idl)]).run(&["a"], main),
        "finish(0) finish(1) finish(2) finish(3) finish(4!) "
    );
}

#[test]
fn callbacks_and_cancellation_reach_required_code() {
    let idl = r#"Module m; DefClass c Required "solve.o" {
        DefMethod solve(IN float x, ask(IN int k, INOUT int *v)) Calls "C" solve(ask, x);
        DefMethod other() { int v; printf("%d %d", ask(1, &v), grpc_is_canceled_np(&error)); } }"#;
    let solve = r#"#include "grpc_executable.h"
        void solve(int (*ask)(int, int *), float x) {
            int v = x; ask(7, &v); printf("%d %d ", v, grpc_is_canceled_np(NULL)); }"#;
    let main = "float x = 21; CALL(a, 0, &x, NULL); CALL(a, 1, NULL);";
    assert_eq!(
        Project::new(&[("a.idl", idl), ("solve.c", solve)]).run(&["a"], main),
        "callback 1(7) 42 1 0 1"
    );
}

#[test]
fn a_routine_that_a_header_declares_keeps_its_prototype() {
    let idl = "Module m;\nGlobals {\n#include <math.h>\n#include \"show.h\"\n}\nLibrary \"-lm\";
        Define f(IN int n) Calls show(n);";
    let header = "#include <stdio.h>\nstatic int show(double x) { return printf(\"%.2f\", sqrt(x) * M_PI); }";
    let project = Project::new(&[("a.idl", idl), ("show.h", header)]);
    assert_eq!(project.run(&["a"], "int n = 4; CALL(a, 0, &n);"), "6.28");
}

#[test]
fn string_lengths_go_where_the_convention_says() {
    for (convention, formals) in [
        ("last", "char *s, int *n, size_t len"),
        ("justAfter", "char *s, size_t len, int *n"),
    ] {
        let idl = format!(
            r#"Module m; FortranFormat "_%l_"; FortranStringConvention {convention};
            Define f(IN string s, IN int n) Required "f.o" Calls "Fortran" show(s, n);"#
        );
        let show = format!(
            "#include <stdio.h>\nvoid _SHOW_({formals}) {{ printf(\"%s %d %zu\", s, *n, len); }}"
        );
        let main = "char *s = \"wool\"; int n = 9; CALL(a, 0, &s, &n);";
        assert_eq!(
            Project::new(&[("a.idl", &idl), ("f.c", &show)]).run(&["a"], main),
            "wool 9 4"
        );
    }
}

#[test]
fn omnirpc_entries_share_globals_and_see_files_as_streams() {
    let idl = case("omnirpc/extra_types.idl")
        + "Globals { int shared; void decode_() { } }
        Define set(IN int n, INOUT filepointer logs[n ^ 2 - 0]) { shared = n; fputc('X', logs[0]); fclose(logs[0]); }
        Define get(OUT int *n) { *n = shared; }";
    let mut project = Project::new(&[("a.idl", &idl), ("one", "dot "), ("two", "dash")]);
    project.options.dialect(Dialect::OmniRpc);
    let main = r#"char *in[] = {"one", "two"}, *out[] = {"both"}; int n = 1, m = 0;
        CALL(a, 1, in, out); CALL(a, 4, &n, out); CALL(a, 5, &m); printf("%d", m);"#;
    assert_eq!(project.run(&["a"], main), "1");
    assert_eq!(
        fs::read_to_string(project.folder.path().join("both")).unwrap(),
        "Xot dash"
    );
}

#[test]
fn an_archive_may_call_back_into_its_entry() {
    let idl = r#"Module m; Library "-L . -lsolver"; Globals { int model(void) { return 6; } }
        Define f(OUT int *n) Calls solve(n);"#;
    let project = Project::new(&[
        ("a.idl", idl),
        (
            "s.c",
            "int model(void); void solve(int *n) { *n = 7 * model(); }",
        ),
    ]);
    let home = project.folder.path();
    succeed(
        Command::new(&project.tools.c.command[0])
            .args(["-c", "s.c"])
            .current_dir(home),
    );
    succeed(
        Command::new("ar")
            .args(["rcs", "libsolver.a", "s.o"])
            .current_dir(home),
    );
    assert_eq!(
        project.run(&["a"], "int n; CALL(a, 0, &n); printf(\"%d\", n);"),
        "42"
    );
}

#[test]
fn of_the_user_s_files_only_those_that_are_read_are_inputs() {
    let idl = r#"Module m; Globals { #include "g.h" } Define f() Required "r.o" { }"#;
    let project = Project::new(&[
        ("a.idl", idl),
        ("g.h", ""),
        ("r.c", "#include \"r.h\""),
        ("r.h", ""),
        ("other.h", ""),
    ]);
    let mut inputs = project.compile("a").unwrap().inputs;
    inputs.retain(|input| input.starts_with(project.folder.path()) && input.exists());
    assert_eq!(
        inputs
            .iter()
            .map(|input| input.file_name().unwrap())
            .collect::<Vec<_>>(),
        ["a.idl", "g.h", "r.c", "r.h"]
    );
}

#[test]
fn what_cannot_be_built_is_explained() {
    let cases = [
        (
            "Define f() Required \"gone.o\" { }",
            "`gone.o` does not exist",
        ),
        (
            "Library \"`touch x`\";",
            "commands in this text are not run",
        ),
        (
            "CompileOptions \"$(shell touch x)\";",
            "commands in this text are not run",
        ),
        (
            "Compiler \"./no-such-cc\"; Define f() { }",
            "cannot run `./no-such-cc`",
        ),
        (
            "Compiler \"./mpicc\"; Define f() Backend \"MPI\" { }",
            "this needs MPI, but cannot run `./mpicc`",
        ),
    ];
    for (text, reason) in cases {
        let failure = Project::new(&[("a.idl", &format!("Module m; {text}"))])
            .compile("a")
            .err()
            .unwrap();
        assert!(
            failure.message.contains(reason) && failure.span.is_some(),
            "{failure:?}"
        );
    }
}
