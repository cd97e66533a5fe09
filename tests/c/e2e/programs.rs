//! `ninf run`.

use std::process::Stdio;

use serde_json::{Value, json};
use support::*;

const RUN: &str = "ninf run --params in.csv --out out.jsonl";

fn rows(project: &Project) -> Vec<Value> {
    let table = project.read("out.jsonl");
    Vec::from_iter(table.lines().map(|it| serde_json::from_str(it).unwrap()))
}

fn column(project: &Project, name: &str) -> Value {
    rows(project).iter().map(|row| row[name].clone()).collect()
}

fn with_table(table: &str) -> Project {
    let project = Project::new();
    project.write("in.csv", table);
    project
}

#[test]
fn no_shell_reads_a_value() {
    let values = ["a b", "'\"", "$(touch x) `y`", "1\n2", "{v} * ~", "-n"];
    let cells = values.map(|it| format!("\"{}\"\n", it.replace('"', "\"\"")));
    let project = with_table(&format!("v\n{}", cells.concat()));
    project.write("deck", "<{v}> {{v}} {a b} {task}");
    project.run(&format!(
        "{RUN} --template deck -- sh -c 'printf \"[%s]\" \"$@\"; cat deck' sh {{v}}"
    ));
    let expected =
        (values.iter().enumerate()).map(|(at, v)| format!("[{v}]<{v}> {{v}} {{a b}} {at}"));
    assert_eq!(column(&project, "stdout"), Value::from_iter(expected));
    project.refuses(
        &format!("{RUN} -- sh -c 'echo {{v}}'"),
        &["row 2", "as code"],
    );
}

#[test]
fn the_table_has_statuses_output_and_printed_columns() {
    let project = with_table("k;note\n1,5;a\n0;b\n");
    project.script(
        "solve",
        r#"echo $1 >kept; echo log; echo '{"y": '$1', "big": 12345678901234567890, "v": [1, nan]}'
        [ $1 != 0 ] || { echo singular >&2; exit 3; }"#,
    );
    project.refuses(
        "ninf run --params in.csv --out out.csv --output '*.dat' -- ./solve {k}",
        &["row 3", "status 3", "singular"],
    );
    let table = project.read("out.csv");
    assert!(
        table.starts_with("k;note;status;stdout;folder;error;y;big;v\n1,5;a;0;\"log\n"),
        "{table}"
    );
    says(
        &table,
        &[
            ";out-files/task-0;;1,5;12345678901234567890;",
            "\n0;b;3;",
            "singular\";;;\n",
        ],
    );
    assert_eq!(project.names("out-files/task-0"), ["stderr", "stdout"]);
    assert_eq!(project.read("out-files/task-1/kept"), "0\n");
}

#[test]
fn without_a_table_it_runs_once_or_so_many_times() {
    let project = Project::new();
    let once = project.run("ninf run -- echo hi");
    assert_eq!(
        once,
        "task,status,stdout,folder,error\n0,0,hi,ninf-results/task-0,\n"
    );
    project.run("ninf run --count 3 --out out.jsonl -- sh -c 'echo {task} $(ls); touch mine'");
    assert_eq!(column(&project, "stdout"), json!(["0", "1", "2"]));
    project.run("ninf run --out out.jsonl -- seq 2000000");
    let shown = rows(&project)[0]["stdout"].as_str().unwrap().to_owned();
    assert!(shown.starts_with("...\n1999") && shown.ends_with("\n2000000") && shown.len() <= 4100);
    project.run("seq 2000000 | cmp - out-files/task-0/stdout");
    assert_eq!(project.names("out-files"), [".ninf-run", "task-0"]);
}

#[test]
fn every_run_gets_its_inputs_as_they_were() {
    let project = with_table("name\na\nb\na\n");
    project
        .write("data/deep/small", "s")
        .write("big", vec![b'x'; 2 << 20]);
    project.write("a.in", "A").write("b.in", "B");
    project.script(
        "spoil",
        "echo $(cat - data/deep/small) $(wc -c <big); echo >>big; echo >>data/deep/small",
    );
    project.run(&format!(
        "{RUN} -n 1 --input data --input big --stdin {{name}}.in -- ./spoil"
    ));
    let expected = ["As", "Bs", "As"].map(|it| format!("{it} 2097152"));
    assert_eq!(column(&project, "stdout"), json!(expected));
    assert_eq!(project.bytes("big").len(), 2 << 20);
    assert_eq!(project.read("out-files/task-2/data/deep/small"), "s\n");
}

#[test]
fn mistakes_are_refused_before_any_launch() {
    let project = with_table("k,name\n1,a\n2,../b\n");
    project
        .write("deck", "fine\n{kk}\n")
        .write("mine/notes", "");
    project.write("fine", "{k}");
    for (words, said) in [
        ("-- echo {kk}", &["`{kk}`", "k, name, task"][..]),
        ("--template deck -- true", &["deck:2", "kk"]),
        ("-- echo {k:.3f}", &["has a format"]),
        (
            "--template $PWD/fine -- cat $PWD/fine",
            &["before it is filled in", "`fine`"],
        ),
        ("--input absent -- true", &["absent", "No such file"]),
        ("--input {name}.in -- true", &["row 2", "a.in"]),
        ("--output {name} -- true", &["row 3", "not inside"]),
        ("--output /etc/passwd -- true", &["not inside"]),
        ("-- ./deck", &["chmod +x"]),
        ("--input . -- true", &["overlap"]),
        ("--folder mine -- true", &["did not put there"]),
    ] {
        project.refuses(&format!("{RUN} --on ssh://unused.invalid {words}"), said);
    }
    assert_eq!(project.names("."), ["deck", "fine", "in.csv", "mine"]);
    project.refuses(
        &format!("{RUN} -- absent {{k}}"),
        &["has no program `absent`"],
    );
    project.refuses(
        &format!("{RUN} --output x -- true"),
        &["did not write the output `x`"],
    );
    project.refuses(
        &format!("{RUN} --output x -- ln -s /etc/passwd x"),
        &["leaves the run's directory"],
    );
}

#[test]
fn a_cell_that_a_program_would_misread_is_refused() {
    for (cells, said) in [
        ("2,2k", "decimal comma"),
        ("1;a\n1 234,5", "row 3"),
        ("#DIV/0!", "spreadsheet's error"),
        ("1,2;a\n1,2,3", "decimal comma"),
        ("10;a\n", "has no value"),
    ] {
        let project = with_table(&format!("k;note\n{cells};a\n"));
        project.refuses(&format!("{RUN} -- echo {{k}}"), &[said]);
    }
}

#[test]
fn a_rows_folder_that_the_user_has_changed_is_not_removed() {
    let project = Project::new();
    let run = "ninf run --count 2 --out out.csv -- true";
    // A file system's clock may be too coarse to tell the sweep's end from the next moment.
    project.run(&format!(
        "{run}; echo mine >out-files/task-1/stdout; touch -d 1sec out-files/task-1/stdout; {run}; {run}"
    ));
    assert_eq!(project.names("out-files/earlier"), ["task-1.1"]);
    assert_eq!(project.read("out-files/earlier/task-1.1/stdout"), "mine\n");
}

#[test]
fn a_journal_notices_a_changed_program_template_or_input() {
    let project = with_table("k\n1\n2\n");
    project.write("deck", "{k}").write("offset", "10");
    let solver = |more: &str| {
        let lines =
            format!("echo >>$HOME/runs; echo $(($(cat deck) + $(cat offset){more})) | tee sum");
        project.script("solve", &lines)
    };
    let command = format!("{RUN} --journal j --template deck --input offset");
    let sweep = |more: &str| {
        project.run(&format!(": >runs; {command} {more} -- ./solve"));
        let sums = project.run("cat out-files/task-*/sum | xargs");
        let shown = Value::from_iter(sums.split_whitespace());
        assert_eq!(column(&project, "stdout"), shown);
        format!("{} after {}", sums.trim(), project.read("runs").len())
    };
    solver("");
    assert_eq!(sweep(""), "11 12 after 2");
    project.write("in.csv", "k\n3\n2\n1\n");
    assert_eq!(sweep(""), "13 12 11 after 1");
    project.run("rm out-files/task-1/sum");
    assert_eq!(sweep(""), "13 12 11 after 1");
    project.write("offset", "20");
    assert_eq!(sweep(""), "23 22 21 after 3");
    project.write("deck", "2 * {k}");
    assert_eq!(sweep(""), "26 24 22 after 3");
    solver(" + 1");
    project.refuses(&format!("{command} -- ./solve"), &["--old-results"]);
    assert_eq!(sweep("--old-results rerun"), "27 25 23 after 3");
    for text in ["old", "new"] {
        project
            .write("named", text)
            .run("ninf run --journal k --out out.jsonl -- cat $PWD/named");
        assert_eq!(column(&project, "stdout"), json!([text]));
    }
}

#[test]
fn a_version_1_journal_of_a_program_opens() {
    let project = Project::copy_of("tests/c/e2e/run-version-1");
    project.run("ninf run --count 2 --out out.jsonl --journal journal --old-results keep -- od -An -N2 -tu2 /dev/urandom");
    let shown = rows(&project)
        .into_iter()
        .map(|it| it["stdout"].as_str().unwrap().trim().to_owned());
    assert_eq!(Vec::from_iter(shown), ["36592", "22313"]);
}

#[test]
fn no_process_outlives_a_timeout_or_its_client() {
    let project = Project::new();
    project.script("hang", "echo slow; sleep 600 & echo $! >$HOME/pid; wait");
    project.refuses("ninf run --timeout 1s -- ./hang", &["timed out after 1s"]);
    assert_eq!(project.read("ninf-results/task-0/stdout"), "slow\n");
    assert_ends(project.read("pid").trim());
    project.run("rm pid; ninf run --out out.csv -- echo old");
    let pids = project.fifo("pid");
    let mut client = Child::spawn(
        project
            .shell("exec ninf run --out out.csv -- ./hang")
            .stderr(Stdio::null()),
    );
    let pid = std::fs::read_to_string(pids).unwrap();
    client.kill().unwrap();
    assert_ends(pid.trim());
    assert!(!project.has("out.csv"));
    says(
        &project.run("cat out-files/earlier/table out-files/earlier/*/stdout"),
        &["0,0,old,", "\nold\n"],
    );
}

#[test]
fn what_a_program_prints_through_another_process_is_kept() {
    let project = Project::new();
    project.script(
        "log",
        r#"(sleep 0.1; echo '{"y": 1}') & sleep 600 & echo $! >$HOME/pid"#,
    );
    project.run("ninf run --out out.jsonl --timeout 900ms -- ./log");
    assert_eq!(column(&project, "y"), json!([1]));
    assert_ends(project.read("pid").trim());
}

#[test]
#[ignore = "needs sshd"]
fn a_program_its_library_and_its_inputs_reach_a_host_that_has_none_of_them() {
    let project = with_table("k\n1\n2\n3\n");
    project
        .write("tables/base", "40")
        .write("lib.c", "int add(int a, int b) { return a + b; }");
    project.write(
        "main.c",
        r#"#include <stdio.h>
        #include <stdlib.h>
        int add(int, int);
        int main(int count, char **words) {
            int base;
            if (fscanf(fopen("tables/base", "r"), "%d", &base) != 1) return 1;
            fprintf(fopen("sum", "w"), "%d ", add(base, atoi(words[1])));
        }"#,
    );
    project.script(
        "script",
        "cat tables/base; /lib64/libc.so.6 | grep -o 2.17 | head -1",
    );
    project.run(&format!(
        "cc -shared -fPIC lib.c -o libadd.so; cc main.c -L. -ladd -Wl,-rpath,$PWD -o solve
        {RUN} --on ssh://old --input tables -- ./solve {{k}}"
    ));
    assert_eq!(project.run("cat out-files/*/sum"), "41 42 43 ");
    project.run("ninf run --out out.jsonl --on ssh://old --input tables -- ./script");
    assert_eq!(column(&project, "stdout"), json!(["402.17"]));
}

#[test]
#[ignore = "needs Open MPI and Slurm"]
fn an_mpi_program_runs_on_its_ranks() {
    let project = with_table("k\n1\n10\n");
    project.write(
        "sum.c",
        r#"#include <mpi.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **words) {
            int rank, own = atoi(words[1]), sum;
            MPI_Init(&count, &words);
            MPI_Comm_rank(MPI_COMM_WORLD, &rank);
            MPI_Reduce(&own, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
            if (!rank) printf("{\"sum\": %d}\n", sum);
            return MPI_Finalize();
        }"#,
    );
    project.run("mpicc sum.c -o sum");
    for site in ["local", "slurm"] {
        project.run(&format!("{RUN} --on {site} -n 1 --ranks 3 -- ./sum {{k}}"));
        assert_eq!(column(&project, "sum"), json!([3, 30]));
    }
    assert!(!project.has("ninf-files"));
}
