//! `ninf map`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use support::*;

const SWEEP: &str = r#"Module sweep;
Globals {
#include <unistd.h>
}
Define scale(IN int k, IN double x, IN string who, OUT double *y, OUT string *echo)
{
    *y = k * x;
    *echo = who;
}
Define total(IN int n, INOUT double v[n], OUT double *sum)
{
    *sum = 0;
    for (int i = 0; i < n; i++) *sum += v[i]++;
}
Define kinds(IN bool on, IN double x, IN dcomplex z, OUT double *y, OUT double *im)
{
    *y = on ? x : -x;
    *im = ((double *)&z)[1];
}
Define copy(IN filename from, OUT filename to)
{
    FILE *in = fopen(from, "r"), *out = fopen(to, "w");
    fprintf(out, "%c+", getc(in));
    fclose(in);
    fclose(out);
}
Define step(IN int k, OUT int *square)
{
    FILE *log = fopen(getenv("RUNS"), "a");
    fprintf(log, "%d\n", k);
    fclose(log);
    if (k < 0) abort();
    if (getenv("HOLD") && k == atoi(getenv("HOLD"))) {
        fprintf(stderr, "holding\n");
        for (;;) pause();
    }
    *square = k * k;
}
"#;

const MAP: &str = "ninf map bin/sweep --params in.csv --out out.csv";

fn sweep() -> Project {
    Project::built("sweep.idl", SWEEP, "ninf build sweep.idl -o bin")
}

#[track_caller]
fn mapped(project: &Project, words: &str, input: impl AsRef<[u8]>) -> String {
    project
        .write("in.csv", input)
        .run(&format!("{MAP} {words}"));
    project.read("out.csv")
}

fn runs(project: &Project, k: i32) -> usize {
    let log = project.read("runs");
    log.lines().filter(|line| line.parse() == Ok(k)).count()
}

#[test]
fn tables_are_read_as_spreadsheets_save_them() {
    let project = sweep();
    let commas = "k,x,who,y,echo,error\n2,-1.5,Zoë,-3.0,Zoë,\n";
    let semicolons = "k;x;who;y;echo;error\n2;-1,5;Zoë;-3,0;Zoë;\n";
    let utf16 = "\u{feff}k\tx\twho\r\n2\t-1.5\tZoë\r\n".encode_utf16();
    let utf16 = Vec::from_iter(utf16.flat_map(u16::to_le_bytes));
    for (input, expected) in [
        ("k,x,who\n2,-1.5,Zoë".as_bytes(), commas.to_owned()),
        (
            "Runs, May\r\rk, x, who\r,,\r2, -1.5, Zoë\r\r".as_bytes(),
            commas.to_owned(),
        ),
        (
            "\u{feff}k;x;who\r\n2;-1,5;Zoë\r\n".as_bytes(),
            format!("\u{feff}{semicolons}"),
        ),
        (
            "k, x, who\n2, -1.5, \"Zoë\"\n".as_bytes(),
            commas.to_owned(),
        ),
        (
            "# k,x,who\n2,-1.5,Zoë\n# end\n".as_bytes(),
            commas.to_owned(),
        ),
        (
            "# k of x by who\n#  k   x  who\n   2 -1.5 \"Zoë\"\n".as_bytes(),
            commas.to_owned(),
        ),
        (" k  x who\n 2\t-1.5  Zoë  \n".as_bytes(), commas.to_owned()),
        (
            b"#,k,x,who\n#1,2,1,a\n",
            "#,k,x,who,y,echo,error\n#1,2,1,a,2.0,a,\n".to_owned(),
        ),
        (
            "sep=;\nk;x;who\n2;-1,5;Zoë\n".as_bytes(),
            format!("sep=;\n{semicolons}"),
        ),
        (&utf16, format!("\u{feff}{}", commas.replace(',', "\t"))),
        (
            b"WHO ,X,k\nnull,.5,+02\n",
            "WHO,X,k,y,echo,error\nnull,.5,+02,1.0,null,\n".to_owned(),
        ),
        (
            b"k,x,who,=note\n1,-2,=1+1,-2+3\n",
            "k,x,who,'=note,y,echo,error\n1,-2,'=1+1,'-2+3,-2.0,'=1+1,\n".to_owned(),
        ),
        (b"k,x,who\n", "k,x,who,y,echo,error\n".to_owned()),
    ] {
        assert_eq!(mapped(&project, "scale", input), expected);
    }
    let output = mapped(&project, "scale --decimal point", "k;x;who\n2;1.250;a\n");
    assert!(output.ends_with("2;1.250;a;2.5;a;\n"), "{output}");
    project.write("in.csv", "who,k,x\na,1,2\nTotal,1,2\n");
    let notes = project.run(&format!("{MAP} scale 2>&1"));
    says(&notes, &["row 3 looks like a row of totals"]);
}

#[test]
fn numbers_are_read_as_fortran_and_numpy_write_them() {
    let project = sweep();
    let table = "# on x z\nT 1.0D-3 (1.5,-2.d0)\n.false. -2.d0 (1e+00-2.5e-01j)\nF 0.25-100 2j\n";
    let output = mapped(&project, "kinds", table);
    let expected = [
        r#"T,1.0D-3,"(1.5,-2.d0)",0.001,-2.0,"#,
        ".false.,-2.d0,(1e+00-2.5e-01j),2.0,-0.25,",
        "F,0.25-100,2j,-2.5e-101,2.0,",
    ];
    assert_eq!(Vec::from_iter(output.lines().skip(1)), expected);
}

#[test]
fn no_encoding_is_guessed() {
    let project = sweep();
    project.write("in.csv", b"k,x,who,\xe8\xec\xff\n2,1,a,\x93\xfa\x96\x7b\n");
    project.run(&format!("{MAP} scale"));
    let expected = b"k,x,who,\xe8\xec\xff,y,echo,error\n2,1,a,\x93\xfa\x96\x7b,2.0,a,\n";
    assert_eq!(project.bytes("out.csv"), expected);
    project.refuses(
        "ninf map bin/sweep scale --params in.csv --out out.jsonl",
        &["--encoding"],
    );

    project.write("in.csv", b"k,x,who\n2,1,\xe8\xec\xff\n");
    for (option, expected) in [
        (
            "",
            "row 2, column `who`: it is not UTF-8; name the table's encoding",
        ),
        ("--encoding shift_jis", "row 2 is not Shift_JIS"),
    ] {
        project.refuses(&format!("{MAP} scale {option}"), &[expected]);
    }
    project.run(&format!("{MAP} scale --encoding windows-1251"));
    assert!(project.read("out.csv").ends_with("2,1,имя,2.0,имя,\n"));
}

#[test]
fn files_that_would_collide_are_refused_before_anything_runs() {
    let project = sweep();
    project.write("a", "A").write("b", "B");
    project.run("ln a hard && ln -s a soft && ln -s new dangling && ln -s . here");
    for (rows, expected) in [
        (
            "a,new\na,./new",
            "row 3 would replace new (also named ./new), which row 2 uses too",
        ),
        ("a,new\na,here/new", "row 2 uses too"),
        ("a,dangling\na,new", "row 2 uses too"),
        ("b,a\nb,hard", "row 2 uses too"),
        ("a,new\nb,soft", "row 3 would replace a"),
        ("b,hard\na,new", "row 2 would replace hard"),
        ("a,a\na,new", "row 2 would replace a, which row 3"),
        ("a,new\na,a", "row 3 would replace a, which row 2"),
        ("a,here/in.csv", "which is the table"),
        ("a,out.csv", "which is the output"),
        ("a,./j", "which is the journal"),
        ("a,bin/sweep", "which is the executable"),
    ] {
        project.write("in.csv", format!("from,to\n{rows}\n"));
        let error = project.refuse(&format!("{MAP} copy --journal j"));
        assert!(error.contains(expected), "{rows}: {error}");
    }
    assert!(["new", "j", "out.csv"].iter().all(|it| !project.has(it)));
    mapped(
        &project,
        "copy",
        "from,to\na,/dev/null\nsoft,/dev/null\nb,b\n",
    );
    assert_eq!([project.read("a"), project.read("b")], ["A", "B+"]);
}

#[test]
fn arrays_and_json_lines() {
    let project = sweep();
    project.write("v.json", "[10, 20, 30]");
    assert_eq!(
        mapped(&project, "total", "v,n\n\"[1,2]\",\n@v.json,3\n"),
        "v,n,v_out,sum,error\n\"[1,2]\",,\"[2.0, 3.0]\",3.0,\n'@v.json,3,\"[11.0, 21.0, 31.0]\",60.0,\n"
    );
    let lines = "{\"id\": 123456789012345678901234, \"v\": [1]}\n\n{\"v\": \"@v.json\"}\n";
    project.write("in.jsonl", lines);
    project.run("cat in.jsonl | ninf map bin/sweep total --params /dev/stdin --out out.jsonl");
    assert_eq!(
        project.read("out.jsonl"),
        r#"{"id": 123456789012345678901234, "v": [1], "v_out": [2.0], "sum": 1.0, "error": null}
{"v": "@v.json", "v_out": [11.0, 21.0, 31.0], "sum": 60.0, "error": null}
"#
    );
}

#[test]
fn bad_tables_are_refused_before_anything_runs() {
    let project = sweep();
    project.write("out.csv", "earlier");
    for (words, input, expected) in [
        (
            "step",
            "k\r\n1\r\n\r\nten\r\n",
            "row 4, column `k`: expected a number",
        ),
        (
            "step",
            "k,a\n1,\"x\ny\"\n2.5,\n",
            "row 3, column `k`: 2.5 does not fit",
        ),
        (
            "step",
            "k,a\n1,b\n,c\n",
            "row 3, column `k`: it has no value",
        ),
        ("step", "k,a\n1,b\n2,\"c\n3,d\n", "row 3 opens a quote"),
        (
            "step",
            "k,a\n1,\"5 inch\n2,b\n3,\"6 inch\n",
            "row 2 opens a quote that a later row",
        ),
        (
            "step",
            "k,a\n1,\"5\" pipe\n",
            "row 2 has text after a closing quote",
        ),
        ("step", "sep=,\n\"A\ntitle\"\nk\nten\n", "row 3, column `k`"),
        (
            "step",
            "j k l\n1 2\n",
            "row 2 has 2 cells, but the header has 3",
        ),
        (
            "step",
            "#\tk\tl\n1\t2\n",
            "row 2 has 2 cells, but the header has 3",
        ),
        ("scale", "k,x,who\n1,1.5-3,a\n", "not a plain number"),
        (
            "step",
            "a,k\nb,1\nTotal,1\n",
            "row 3 looks like a row of totals; delete",
        ),
        ("step", "k\n1,5\n", "row 2 has 2 cells"),
        ("step", "k;a\n1.000;b\n", "may group thousands"),
        (
            "scale",
            "k;x;who\n1;1.250;a\n1;2,5;a\n",
            "row 2, column `x`: the mark",
        ),
        ("scale", "k,x,who\n1,\"1,250\",a\n", "other decimal mark"),
        ("step", "j,l\n1,2\n", "no column for `k`"),
        ("step", "k,k\n1,2\n", "more than one column"),
        ("step", "", "empty"),
        ("step", "k\n1\n2\0\n", "row 3 has a NUL"),
        ("step", "PK\u{3}\u{4}\0", "save a workbook as CSV"),
        (
            "step",
            "{\"k\": 1}\n{\"k\": 2,\n",
            "line 2 is not JSON Lines",
        ),
        (
            "step",
            "{\"k\": 1}\n{\"j\": 2}\n",
            "line 2, key `k`: it has no value",
        ),
        (
            "total",
            "n,v\n3,[1]\n",
            "row 2, column `v` has the shape [1]",
        ),
        ("total", "v\n@none.npy\n", "row 2, column `v`: none.npy"),
        ("step --journal ./out.csv", "k\n1\n", "would replace"),
        ("step --journal in.csv", "k\n1\n", "which is the table"),
        ("step --journal sweep.idl", "k\n1\n", "other kind of file"),
    ] {
        project.write("in.csv", input);
        let error = project.refuse(&format!("RUNS=$PWD/runs {MAP} {words}"));
        assert!(error.contains(expected), "{input:?}: {error}");
        assert_eq!(project.read("in.csv"), input);
    }
    project.refuses(
        "ninf map bin/sweep step --params in.csv --out ./in.csv",
        &["would replace in.csv"],
    );
    project.refuses(
        "ninf map bin/sweep step --params in.csv --out out.XLSX",
        &["name a .csv file"],
    );
    assert_eq!(project.read("out.csv"), "earlier");
    assert!(!project.has("runs"));
}

#[test]
fn a_row_that_crashes_its_worker_fails_alone() {
    let project = sweep();
    let ks = || (1..=300).map(|k| if k == 150 { -1 } else { k });
    let rows = String::from_iter(ks().map(|k| format!("{k}\n")));
    project.write("in.csv", format!("k\n{rows}"));
    for retries in [0, 2] {
        project.write("runs", "");
        let error = project.refuse(&format!(
            "RUNS=$PWD/runs {MAP} step -n 2 --retries {retries}"
        ));
        says(&error, &["row 151: ", "\nlocal "]);
        let output = project.read("out.csv");
        assert_eq!(output.lines().count(), 301);
        assert_eq!(runs(&project, -1), retries + 1, "{error}");
        for (k, line) in ks().zip(output.lines().skip(1)) {
            match k {
                -1 => assert!(
                    line.starts_with("-1,,") && line.contains("SIGABRT"),
                    "{line}"
                ),
                _ => assert_eq!(line, format!("{k},{},", k * k)),
            }
        }
    }
}

#[test]
fn a_killed_sweep_resumes_from_its_journal() {
    let project = sweep();
    let table =
        |last: i32| "k\n".to_owned() + &String::from_iter((1..=last).map(|k| format!("{k}\n")));
    let command = format!("RUNS=$PWD/runs exec {MAP} step -n 1 --journal j");
    let journalled = || fs::metadata(project.path("j")).unwrap().len();
    project.write("in.csv", table(10)).run(&command);
    let (earlier, before) = (project.read("out.csv"), journalled());

    project.write("in.csv", table(5000));
    let mut held = project.shell(&format!("HOLD=4000 {command}"));
    let mut held = Child::spawn(held.stderr(Stdio::piped()));
    let mut lines = BufReader::new(held.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("holding")));
    let second = project.refuse(&command);
    let so_far = project
        .run("ninf map bin/sweep step --params in.csv --out part.csv --journal j --partial 2>&1");
    drop(held);
    lines.for_each(drop);
    says(&second, &["in use"]);
    assert_eq!(project.read("out.csv"), earlier);

    says(&so_far, &["of 5000 rows not finished"]);
    assert!(!so_far.contains("failed"), "{so_far}");
    let part = project.read("part.csv");
    says(&part, &["\n10,100,\n", "\n4000,,not finished\n"]);

    // A task has a head, and a body with nothing for `k` and an array of one `int`.
    let kept = 10 + (journalled() - before) as usize / (40 + 2 + 30);
    assert!(kept > 10);
    project.write("runs", "").run(&command);
    assert_eq!(project.read("runs").lines().count(), 5000 - kept);
    let rows = String::from_iter((1..=5000).map(|k| format!("{k},{},\n", k * k)));
    let expected = format!("k,square,error\n{rows}");
    assert_eq!(project.read("out.csv"), expected);
}
