//! `ninf build`, `ninf describe` and `ninf call`.

use serde_json::{Value, json};
use support::*;

const KIT: &str = r#"Module kit;
Define rows(IN int r, IN int c, IN double m[r][c], OUT double sums[r], OUT int *count)
"Adds up \"rows\".\n" CalcOrder r * c
{
    printf("noise {\n");
    for (int i = 0; i < r; i++) {
        sums[i] = 0;
        for (int j = 0; j < c; j++) sums[i] += m[i * c + j];
    }
    *count = r * c;
}
Define keep(IN short n, INOUT int v[n * (n + 1) / 2], OUT int *side) { *side = n; }
Define halves(IN int n, IN float v[n / 2], OUT float *first) Shrink "yes" { *first = v[0]; }
Define same(IN int n, INOUT dcomplex z[n], INOUT double x[n]) { }
Define greet(IN string who, IN filename from, OUT filename to, OUT string *text, tick(IN int *k))
{
    static char line[99];
    FILE *in = fopen(from, "r"), *out = fopen(to, "w");
    int k = 7;
    fprintf(out, "%s %s", fgets(line, 99, in), who);
    fclose(in), fclose(out), tick(&k);
    *text = who;
}
Define crash() { abort(); }
DefClass counter "Counts." {
    DefState { int total; }
    DefMethod _initialize() { total = START; }
    DefMethod add(IN broadcast int k, OUT int *sum) { *sum = total += k; }
}
"#;

fn kit() -> Project {
    let project = Project::new();
    project.write("kit.idl", KIT);
    assert_eq!(
        project.run("ninf build kit.idl -o bin -D START=40"),
        "bin/kit\n"
    );
    project
}

#[track_caller]
pub fn call(project: &Project, words: &str) -> Value {
    project.json(&format!("ninf call {words}"))
}

#[test]
fn json_arguments_give_json_results() {
    let kit = kit();
    kit.write("in.txt", "hello")
        .write("m.json", "\u{feff}[[1, 2],\r\n [3, 4]]\r\n");
    for (words, expected) in [
        (
            "rows 'm=[[1,2,3],[4,5,6]]'",
            json!({"sums": [6.0, 15.0], "count": 6}),
        ),
        (
            "kit/rows c=2 m=[1,2,3,4]",
            json!({"sums": [3.0, 7.0], "count": 4}),
        ),
        ("rows m=@m.json", json!({"sums": [3.0, 7.0], "count": 4})),
        (
            "keep v=[1,2,3,4,5,6]",
            json!({"v": [1, 2, 3, 4, 5, 6], "side": 3}),
        ),
        ("keep v=[]", json!({"v": [], "side": 0})),
        ("halves n=3 v=0.1", json!({"first": 0.1})),
        (
            r#"same 'z=[{"re":1,"im":2},3]' x=[NaN,-Infinity]"#,
            json!({"z": [[1.0, 2.0], [3.0, 0.0]], "x": ["NaN", "-Infinity"]}),
        ),
        (
            "same z=[[1,2]] x=[2.2250738585072011e-308]",
            json!({"z": [[1.0, 2.0]], "x": [2.225073858507201e-308]}),
        ),
        (
            "greet 'who=a b=1' from=in.txt to=out.txt",
            json!({"to": "out.txt", "text": "a b=1"}),
        ),
        ("counter.add k=2", json!({"sum": 42})),
    ] {
        assert_eq!(call(&kit, &format!("bin/kit {words}")), expected, "{words}");
    }
    assert_eq!(kit.read("out.txt"), "hello a b=1");
    let shown = kit.run("ninf call bin/kit greet who=x from=in.txt to=out.txt 2>&1 >/dev/null");
    assert_eq!(shown, "tick: {\"k\": 7}\n");
    assert_eq!(
        kit.run("ninf call bin/kit rows m=[[1]] 2>&1 >/dev/null"),
        "noise {\n"
    );

    for (words, expected) in [
        ("row", "serves kit/counter._initialize"),
        ("rows m=[1,2,3,4]", "give a value for `r`, `c`"),
        ("rows m=[[1,2],[3]]", "`m`: its rows differ"),
        ("rows m=[[1]] x=1", "no parameter `x`"),
        ("rows m=[[1]] m=[[1]]", "`m` is given twice"),
        ("rows m=[[1]] count=1", "takes no value"),
        ("rows m=m.json", "write `@m.json`"),
        ("rows m=[[1]] --ranks 2", "leave out `--ranks`"),
        (
            "same z=[1,2,3] x=[1]",
            "`INOUT double x[n]` with n = 3 (from `z`)",
        ),
        ("keep v=[1,[2,0],3]", "element [1]: expected a number"),
        ("keep v=[1,2]", "`v` has the shape [2]"),
        ("keep v=[1.5]", "`v`: element [0]: 1.5 does not fit int"),
        ("halves v=[1]", "give a value for `n`"),
        ("halves n=2 v=[1e39]", "does not fit float"),
        ("crash", "SIGABRT"),
    ] {
        kit.refuses(&format!("ninf call bin/kit {words}"), &[expected]);
    }
}

#[test]
fn npy_files_are_read_and_saved() {
    let kit = kit();
    let sums = json!({"sums": [6.0, -15.0], "count": 6});
    let by_rows = [1.0, 2.0, 3.0, -4.0, -5.0, -6.0]
        .map(f32::to_le_bytes)
        .concat();
    let by_columns = [1, -4, 2, -5, 3, -6].map(i16::to_be_bytes).concat();
    kit.write("c.npy", npy("<f4", false, "2, 3", &by_rows));
    kit.write("f.npy", npy(">i2", true, "2, 3", &by_columns));
    assert_eq!(call(&kit, "bin/kit rows m=@c.npy"), sums);
    assert_eq!(call(&kit, "bin/kit rows m=@f.npy"), sums);

    let saved = call(&kit, "bin/kit rows m=@c.npy --save out count=@n.npy");
    assert_eq!(saved, json!({"sums": "out/sums.npy", "count": "n.npy"}));
    let data = [6.0, -15.0].map(f64::to_le_bytes).concat();
    assert_eq!(kit.bytes("out/sums.npy"), npy("<f8", false, "2,", &data));
    assert_eq!(kit.bytes("n.npy"), npy("<i4", false, "", &[6, 0, 0, 0]));

    for (name, dtype, shape, data) in [
        ("v.npy", "<i8", "1,", &5_i64.to_le_bytes()[..]),
        ("big.npy", "<i8", "1,", &(1_i64 << 40).to_le_bytes()),
        ("tenth.npy", "<f8", "1,", &0.1_f64.to_le_bytes()),
        ("short.npy", "<f8", "99999999999, 99999999999", &[0; 8]),
        ("void.npy", "<f8", "99999999999, 0", &[]),
        ("text.npy", "<U1", "1,", &[0; 4]),
    ] {
        kit.write(name, npy(dtype, false, shape, data));
    }
    assert_eq!(call(&kit, "bin/kit keep v=@v.npy")["v"], json!([5]));
    for (words, expected) in [
        (
            "keep v=@big.npy",
            "`v`: big.npy: element [0]: 1099511627776 does not fit int",
        ),
        ("halves n=2 v=@tenth.npy", "0.1 does not fit float"),
        ("rows m=@short.npy", "does not match its shape"),
        ("rows m=@void.npy", "empty rows"),
        ("keep v=@text.npy", "its dtype is `<U1`"),
        ("keep v=@/dev/zero", "it is a device"),
        ("keep v=@v.npy --save .", "would replace the input"),
        ("keep v=@v.npy side=@none/x.npy", "cannot write none/x.npy"),
    ] {
        kit.refuses(&format!("ninf call bin/kit {words}"), &[expected]);
    }
}

#[test]
fn a_description_compiles_to_the_same_interface() {
    let kit = kit();
    kit.run("ninf describe bin/kit > again.idl; ninf build again.idl -o again");
    // Whether an entry is isolated or prints follows from its body, which a description leaves out.
    let bare = r#"sed -E 's/"isolation":("[a-z]*"|[{][^}]*[}]),|"prints":true,//g'"#;
    let describe = |folder| kit.run(&format!("ninf describe --json {folder}/kit | {bare}"));
    let [first, second] = ["bin", "again"].map(describe);
    assert_eq!(first, second);
    says(&first, &["broadcast", "calc_order"]);

    kit.script("script", "touch ran");
    kit.fifo("pipe");
    for program in ["script", "pipe", "bin", "/bin/cat"] {
        kit.refuses(
            &format!("ninf describe {program}"),
            &["is not a Ninf server executable"],
        );
    }
    assert!(!kit.has("ran"));
}

#[test]
fn an_idl_file_is_a_program_only_for_a_site_that_builds() {
    let project = Project::new();
    project.write("m.idl", "Module m; Define f(OUT int *r) { *r = 1; }");
    says(&project.run("ninf describe m.idl"), &["Define f(OUT int"]);
    project.refuses("ninf call m.idl f", &["`ninf build", r#"build = "site""#]);
}

#[test]
fn rust_executables_are_described_and_called() {
    let project = Project::new();
    // The `ninf` command is itself a Rust program with routines.
    let listing = project.run("ninf describe $NG_DIR/bin/ninf");
    says(&listing, &["Define echo(IN unsigned long number"]);
    for (words, expected) in [
        (
            "echo number=18446744073709551615",
            json!({"result": u64::MAX}),
        ),
        ("length bytes=[1,2,3]", json!({"result": 3})),
        // `true`, as a `Vec<Vec<u8>>`, which travels through serde.
        (
            "execute words=[[116,114,117,101]]",
            json!({"result0": 0, "result1": "exited with status 0"}),
        ),
    ] {
        assert_eq!(
            call(&project, &format!("$NG_DIR/bin/ninf {words}")),
            expected
        );
    }
}

#[test]
fn a_failed_build_says_why_and_keeps_the_old_executable() {
    let project = Project::new();
    project.write("bin/m", "old");
    for (entry, expected) in [
        ("Define f(OUT int n) { }", "m.idl:2:"),
        ("Define f() { nonsense; }", "m.idl:2:"),
        ("Define f() Calls absent();", "could not link"),
        (
            "Define f() Calls \"Rust\" f();",
            "build the file with Cargo",
        ),
    ] {
        project.write("m.idl", format!("Module m;\n{entry}\n"));
        project.refuses("ninf build m.idl -o bin", &[expected]);
    }
    assert_eq!(project.read("bin/m"), "old");
}

#[test]
fn the_tree_works_after_a_move() {
    let project = Project::new();
    project.run(r#"cp -a "$NG_DIR" 'new place'"#);
    project.write("m.idl", "Module m; Define f(OUT int *r) { *r = 5; }");
    let printed = project.run(
        r#"unset NG_DIR; PATH="$PWD/new place/bin:/usr/bin:/bin"
        ninf build m.idl >&2; ng_gen m.idl; make -f m.mak >log
        mv "new place" moved; PATH="$PWD/moved/bin:$PATH"; hash -r
        cc -o shared -Imoved/include _stub_f.c -Lmoved/lib -lninf -Wl,-rpath,"$PWD/moved/lib"
        for program in m _stub_f shared; do ninf call $program f; done"#,
    );
    assert_eq!(printed, "{\"r\": 5}\n".repeat(3));
    assert!(project.read("log").contains("new place/lib"));
}

#[test]
#[ignore = "needs pkg-config"]
fn pkg_config_finds_the_library() {
    let project = Project::new();
    project.write("m.idl", "Module m; Define f(OUT int *r) { *r = 5; }");
    project.run(
        "export PKG_CONFIG_PATH=$NG_DIR/lib/pkgconfig
        ng_gen m.idl; cc -o m _stub_f.c $(pkg-config --cflags --libs ninf)",
    );
    assert_eq!(call(&project, "m f"), json!({"r": 5}));
}

#[test]
fn each_invoke_server_is_installed() {
    let project = Project::new();
    for kind in "Local SSH Slurm Srun SGE Condor PBS DRMAA GT2c".split(' ') {
        let script =
            format!("printf 'QUERY_FEATURES\\r\\nEXIT\\r\\n' | ng_invoke_server.{kind} -l log");
        let replies = project.run(&script);
        assert!(replies.contains("protocol_version"), "{kind}: {replies}");
    }
}
