//! Detached runs on this machine.

use std::collections::BTreeSet;

use support::*;

use super::{project, runs, status_when};

/// A sweep of `f` over 0 to 19, whose rows from 10 on wait until the file `hold` is removed.
fn held(project: &Project, options: &str) -> String {
    let id = project.run(&format!(
        "(echo k; seq 0 19) >in.csv; ninf map ./m f --params in.csv --out serial.csv; touch hold
         RUNS=$PWD/runs HOLD=$PWD/hold HELD=10 ninf map ./m f --params in.csv -n 1 --detach {options}"
    ));
    id.trim().to_owned()
}

#[test]
fn each_command_gives_what_it_gives_attached_in_any_folder() {
    let project = project();
    let table = "\u{feff}a;b;word\n[[2,5],[0,7],[3,9]];[[1,2,3],[4,5,6]];é\n[[0,1]];[[1],[2]];x\n\
                 [[2,5],[0,7],[3,9]];[[1,2,3],[4,5,6]];é\n";
    project.write("in.csv", table).write("text", "ab\n");
    project.write(
        "files.csv",
        "from,times,to\ntext,2,out/small\ntext,2000000,out/large\n",
    );
    project.write("deck", "{k}\n").write("k.csv", "k\n3\n0\n");
    let commands = [
        (
            "map ./m mixed --params in.csv --retries 0",
            "",
            "--out table.csv",
            "",
        ),
        (
            "map ./m copy --params files.csv",
            "",
            "--out copies.jsonl",
            "",
        ),
        (
            "call ./m mixed a=[[2,5],[3,9]] b=[[1,2],[3,4]] word=w big=@out/big.npy",
            "",
            "",
            ">call.json",
        ),
        (
            "run --params k.csv --template deck --input text",
            "-- sh -c 'cat deck text >made; exit $0' {k}",
            "--out run.csv",
            "",
        ),
    ];
    let (mut attached, mut detached, mut collected) = (String::new(), String::new(), String::new());
    for (at, (command, program, out, redirection)) in commands.iter().enumerate() {
        attached +=
            &format!("ninf {command} {out} {program} {redirection} || echo {at} >>failed\n");
        detached += &format!("ninf {command} --detach {program} >id{at}\n");
        collected += &format!(
            "ninf collect $(cat ../id{at}) --wait {out} {redirection} || echo {at} >>failed\n"
        );
    }
    project.run(&format!(
        "mkdir out a b; {detached} {attached} mv out *.json* table.csv run.csv run-files failed a
         rm m text deck; cd b; {collected} rm failed; {collected}"
    ));
    let plain =
        "sed -i -E 's/worker [^ ]* \\(process[^)]*\\)//; s/0x[0-9a-f]+//g' a/table.csv b/table.csv";
    project.run(&format!("{plain}; diff -r -x '.*' a b"));
    assert_eq!(project.read("b/failed"), "0\n3\n");
    assert_eq!(project.read("b/run-files/task-0/made"), "3\nab\n");
    says(&project.read("b/table.csv"), &["[0, 2]", "éé"]);
    says(&project.run("ninf collect $(cat id1) 2>&1"), &["copied"]);
    project.run("ninf remove $(cat id?)");
    assert_eq!(project.names(".ninf/runs"), [""; 0]);
}

#[test]
fn a_killed_agent_goes_on_from_its_log() {
    let project = project();
    let id = held(&project, "");
    let status = status_when(&project, &id, |it| it["done"] == 10);
    says(
        &project.run("ninf status"),
        &[&id, "running", "10 of 20", "m/f"],
    );
    says(&project.run("ninf top"), &["busy"]);
    let (_, said) = exits(
        &mut project.shell(&format!("ninf collect {id} --out part.csv")),
        3,
    );
    says(&said, &["10 of 20 rows not finished"]);
    project.refuses(&format!("ninf remove {id}"), &["has not ended"]);
    kill(&status["pid"]);
    assert_ends(&status["pid"]);
    // Of several commands at once, one starts an agent.
    project.run("for i in 1 2 3 4; do ninf status & done; wait");
    project.run(&format!(
        "rm hold; ninf collect {id} --wait --out out.csv; cmp out.csv serial.csv"
    ));
    let folder = project.names(&format!(".ninf/runs/{id}"));
    assert!(
        folder.contains(&"2".into()) && !folder.contains(&"3".into()),
        "{folder:?}"
    );
    let runs = runs(&project);
    assert_eq!(runs.iter().filter(|it| it.0 < 10).count(), 10);
    runs.iter().for_each(|it| assert_ends(&it.1));
    assert_ends(&status_when(&project, &id, |it| it["state"] == "finished")["pid"]);
}

#[test]
fn a_task_that_must_not_repeat_fails_with_its_agent() {
    let project = project();
    let id = held(&project, "--retries 0");
    eventually(|| runs(&project).len() == 11);
    let status = status_when(&project, &id, |it| it["done"] == 10);
    kill(&status["pid"]);
    assert_ends(&runs(&project)[10].1);
    project.refuses(
        &format!("rm hold; ninf collect {id} --wait"),
        &["row 12", "not repeatable"],
    );
    let all = runs(&project);
    assert_eq!(all.len(), 20);
    assert_eq!(
        BTreeSet::from_iter(all.iter().map(|it| it.0)).len(),
        all.len()
    );
}

#[test]
fn a_cancelled_run_ends_and_keeps_its_results() {
    let project = project();
    let id = held(&project, "");
    let status = status_when(&project, &id, |it| it["done"] == 10);
    project.run(&format!("ninf cancel {id}"));
    assert_ends(&status["pid"]);
    runs(&project).iter().for_each(|it| assert_ends(&it.1));
    let (table, _) = exits(&mut project.shell(&format!("ninf collect {id} --wait")), 3);
    says(
        &table,
        &["9,3.33,", "10,,\"not finished, since the run was cancelled"],
    );
    assert!(
        status_when(&project, &id, |it| it["state"] == "cancelled")["bytes"].as_u64() > Some(0)
    );
}

#[test]
fn what_cannot_be_detached_or_found_is_refused() {
    let project = project();
    project.refuses(
        "ninf call ./m asks k=1 back=true --detach",
        &["callbacks", "may be gone"],
    );
    project.refuses(
        "ninf run --detach --on local --on ssh://host -- true",
        &["one site"],
    );
    let id = project.run("ninf call ./m f k=1 --detach");
    let id = id.trim();
    project.refuses(&format!("ninf collect {}", &id[1..]), &["mistyped"]);
    project.refuses(
        &format!("HOME=$PWD/other ninf collect {id}"),
        &["no run", "another user's"],
    );
    assert_eq!(project.names(".ninf/runs"), [id]);
    let later = format!(
        "ninf collect {id} --wait; sed -i 's/\"ninf_agent\":1/\"ninf_agent\":2/' .ninf/runs/{id}/plan.json"
    );
    project.refuses(&format!("{later}; ninf collect {id}"), &["version 2"]);
}

#[test]
fn an_absolute_out_file_stays_where_it_was_named() {
    let project = project();
    project.run(
        "echo a >text; mkdir b; id=$(ninf call ./m copy from=text times=1 to=$PWD/whole --detach)
         cd b; ninf collect $id --wait",
    );
    assert!(project.has("whole") && !project.has("b/whole"));
}

#[test]
fn an_inout_array_keeps_what_is_outside_its_section() {
    let (project, call) = (project(), "ninf call ./m odd v=[[1,2,3],[4,5,6]]");
    let expected = "{\"v\": [[1.0, 2.0, 3.0], [4.0, 105.0, 6.0]]}\n";
    assert_eq!(project.run(call), expected);
    assert_eq!(
        project.run(&format!("ninf collect $({call} --detach) --wait")),
        expected
    );
}

#[test]
fn collecting_replaces_no_input_and_no_later_work() {
    let project = project();
    project
        .write("in.csv", "text\nlog\n")
        .write("log", "first\n");
    let collect = format!(
        "ninf collect {} --wait",
        project
            .run("ninf map ./m append --params in.csv --detach")
            .trim()
    );
    for out in ["m", "in.csv", "./log"] {
        project.refuses(&format!("{collect} --out {out}"), &["choose another"]);
    }
    project.run(&format!("{collect}; {collect}; echo later >>log"));
    project.refuses(
        &collect,
        &["log is not the file that the task started from"],
    );
    assert_eq!(project.read("log"), "first\nmore\nlater\n");
}

#[test]
fn a_run_of_version_1_is_collected() {
    let project = Project::new();
    let sample = repository().join("tests/c/e2e/agents/version-1");
    project.run(&format!(
        "mkdir .ninf; cp -r {} .ninf/runs",
        sample.display()
    ));
    let id = &project.names(".ninf/runs")[0];
    project.refuses(
        &format!("ninf collect {id} --out out.csv"),
        &["1 of 3 rows failed"],
    );
    assert_eq!(
        project.read("out.csv"),
        std::fs::read_to_string(sample.with_extension("csv")).unwrap()
    );
    assert_eq!(project.read("note-2"), "row 2\n");
}

#[test]
fn c_detaches_a_call_and_another_program_collects_it() {
    let project = project();
    project.write("c.c", include_str!("../../api/detached.c"));
    assert_eq!(
        project.run("ng_cc -o c c.c >&2; ./c $(./c)"),
        "6 2 10 4 1 0 ww\n6 2 10 4 1 0 rr\n"
    );
}

#[test]
fn an_attached_sweep_shows_in_the_status() {
    let project = project();
    let script = "(echo k; seq 0 19) >in.csv; touch hold
        HOLD=$PWD/hold HELD=10 exec ninf map ./m f --params in.csv -n 1 --out out.csv";
    let client = Child::spawn(&mut project.shell(script));
    let is_ours =
        |it: &serde_json::Value| it["pid"] == client.id() && it["done"] == 10 && it["tasks"] == 20;
    eventually(|| {
        project
            .json("ninf status --json")
            .as_array()
            .unwrap()
            .iter()
            .any(is_ours)
    });
    Process::new(client.id()).signal(Signal::KILL);
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_pauses_the_run() {
    let project = project();
    project.write(
        "full.sh",
        r#"mkdir .ninf; mount -t tmpfs -o size=100m disk .ninf
        (echo k; seq 0 1999) >in.csv; ninf map ./m f --params in.csv --out serial.csv; touch hold
        id=$(HOLD=$PWD/hold HELD=10 ninf map ./m f --params in.csv -n 1 --detach)
        cat /dev/zero >.ninf/filler || rm hold
        for i in $(seq 900); do ninf status >said; ! grep -q paused said || break; sleep 0.1; done
        rm .ninf/filler; ninf collect $id --wait --out out.csv; cmp out.csv serial.csv"#,
    );
    project.run("unshare --mount sh -e full.sh");
    says(
        &project.read("said"),
        &["paused", "No space left", "goes on by itself"],
    );
}

#[test]
fn a_program_that_fails_counts_as_failed_in_the_status() {
    let project = Project::new();
    let id = project.run("ninf run --count 3 --detach -- sh -c 'echo why >&2; exit $1' sh {task}");
    let status = status_when(&project, id.trim(), |it| it["state"] == "finished");
    assert_eq!([&status["done"], &status["failed"]], [3, 2]);
    says(&status["failures"], &["task 2: sh: the program", "why"]);
}

#[test]
fn a_program_that_fails_counts_as_failed_in_the_progress() {
    let run = "ninf run --count 3 -- sh -c 'exit $1' sh {task}";
    Project::new().refuses(run, &["3 of 3 done, 2 failed"]);
}

#[test]
fn a_program_that_is_stopped_is_still_listed() {
    let project = Project::new();
    let client = Child::spawn(&mut project.shell("exec ninf run -n 1 -- sleep 1000"));
    let id = format!("pid {} ", client.id());
    let line = || {
        (project
            .run("ninf status")
            .lines()
            .find(|it| it.starts_with(&id)))
        .map(str::to_owned)
    };
    eventually(|| line().is_some_and(|it| it.contains("running") && it.ends_with("sleep")));
    Process::new(client.id()).stop();
    says(&line().unwrap(), &["paused"]);
}
