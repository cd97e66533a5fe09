//! Named agents on this machine.

use support::*;

use super::{project, runs, status_when};

#[test]
fn calls_through_an_agent_give_what_they_give_directly() {
    let project = project();
    project.write("text", "ab\n");
    let row = "[[2,5],[0,7],[3,9]];[[1,2,3],[4,5,6]];é\n";
    project.write("in.csv", format!("a;b;word\n{row}{row}"));
    assert_eq!(project.run("ninf agent start a ./m -n 2"), "agent://a\n");
    for command in [
        "describe EXE",
        "call EXE mixed a=[[2,5],[3,9]] b=[[1,2],[3,4]] word=w",
        "call EXE asks k=4 back='echo {\\\"x\\\":[5,3]}'",
        "call EXE total.add x=2",
        "call EXE count",
        "call EXE count",
        "call EXE copy from=text times=3 to=out; cat out; rm out",
        "map EXE mixed --params in.csv --out out.csv; cat out.csv",
    ] {
        let said = ["./m", "agent://a"]
            .map(|it| project.run(&format!("ninf {}", command.replace("EXE", it))));
        assert_eq!(said[0], said[1], "{command}");
    }
    project.refuses(
        "ninf call agent://a mixed a=[[1,2]] b=[[1],[2]] word=w",
        &["SIGABRT"],
    );
    project.refuses("ninf run --on agent://a -- true", &["its own executables"]);
    let pid = &status_when(&project, "agent://a", |it| it["started"] == 2)["pid"];
    project.run("ninf agent stop a");
    assert_ends(pid);
    project.refuses("ninf call agent://a count", &["no agent `a`"]);
}

#[test]
fn its_status_counts_each_call_once() {
    let project = project();
    project.run("ninf agent start a ./m -n 1");
    project.write("in.csv", "a;b;word\n[[2,5],[3,9]];[[1,2],[3,4]];w\n");
    project.run("ninf map agent://a mixed --params in.csv --out out.csv");
    let status = status_when(&project, "agent://a", |it| it["done"] != 0);
    project.run("ninf agent stop a");
    assert_eq!([&status["done"], &status["failed"]], [1, 0]);
}

#[test]
fn programs_are_added_and_replaced_while_it_runs() {
    let project = Project::new();
    let build = |name: &str, value: u32| {
        project.write(
            &format!("{name}.idl"),
            format!("Module {name}; Define {name}(OUT int *y) {{ *y = {value}; }}"),
        );
        project.run(&format!("ninf build {name}.idl"));
    };
    let both = "ninf call agent://a p; ninf call agent://a q";
    build("p", 1);
    build("q", 2);
    project.run("ninf agent start a ./p -n 1; ninf agent start a ./q -n 1");
    assert_eq!(project.run(both), "{\"y\": 1}\n{\"y\": 2}\n");
    build("p", 3);
    project.refuses(
        "ninf call ./p p --on agent://a",
        &["another build of p", "ninf agent start a"],
    );
    project.run("ninf agent start a ./p -n 1; ninf call ./p p --on agent://a");
    assert_eq!(project.run(both), "{\"y\": 3}\n{\"y\": 2}\n");
    says(
        &project.run("ninf agent list; ninf agent stop a"),
        &["agent://a", "p, q"],
    );
}

#[test]
fn a_named_object_outlives_its_clients_and_a_kept_one_its_agent() {
    let project = project();
    project.run("ninf agent start a ./m -n 1 --idle 2s");
    let add = |object: &str| {
        project.json(&format!("ninf call 'agent://a/{object}' total.add x=1"))["now"].as_f64()
    };
    assert_eq!(
        [add("plain"), add("kept?keep"), add("plain"), add("kept")],
        [1.0, 1.0, 2.0, 2.0].map(Some)
    );
    assert_ends(&status_when(&project, "agent://a", |it| it["state"] == "idle")["pid"]);
    assert_eq!([add("kept"), add("plain")], [3.0, 1.0].map(Some));
    kill(&status_when(&project, "agent://a", |_| true)["pid"]);
    assert_eq!(add("kept"), Some(4.0));
    says(
        &project.run("ninf agent stop a 2>&1"),
        &["stays", "--remove"],
    );
    project.refuses("ninf call agent://a count", &["has been stopped"]);
    project.run("ninf agent start a ./m -n 1");
    assert_eq!(add("kept"), Some(5.0));
    project.run("ninf agent stop a --remove");
    assert_eq!(project.names(".ninf/agents"), [""; 0]);
}

#[test]
fn a_replacement_brings_its_code_folder_and_variables() {
    let project = project();
    let add = "ninf call 'agent://a/kept?keep' total.add x=1";
    let map = "ninf map agent://a f --params in.csv --out out.csv --journal j";
    project.run(&format!(
        "ninf agent start a ./m -n 1; {add}; (echo k; seq 2) >in.csv; {map}; {map}"
    ));
    project.write("b/m.idl", super::IDL.replace("sum += x", "sum += 100 * x"));
    project.run("cd b; ninf build m.idl; RUNS=runs ninf agent start a ./m -n 1");
    assert_eq!(project.json(add)["now"], 101.0);
    project.refuses(map, &["--old-results"]);
    project.run("ninf call agent://a f k=7; grep '^7 ' b/runs; ninf agent stop a --remove");
}

#[test]
fn a_client_with_one_worker_gets_as_much_as_one_with_eight() {
    let project = project();
    project.run(
        "RUNS=$PWD/runs NAP=10000 ninf agent start a ./m -n 1
         (echo k; seq 1000 9999) >many.csv; (echo k; seq 20) >few.csv",
    );
    let greedy = Child::spawn(
        &mut project.shell("exec ninf map agent://a f --params many.csv --out many.out -n 8"),
    );
    eventually(|| runs(&project).len() > 40);
    project.run("ninf map agent://a f --params few.csv --out few.out -n 1");
    let all = runs(&project);
    let [first, last] = [1, 20].map(|task| all.iter().position(|it| it.0 == task).unwrap());
    // In the order of arrival, eight of the other's tasks would come between each two.
    assert!(last - first < 20 * 4, "{all:?}");
    kill(greedy.id());
    project.run("ninf map agent://a f --params few.csv --out again.out; cmp few.out again.out; ninf agent stop a");
}

#[test]
fn short_tasks_that_turn_long_give_the_serial_results() {
    let project = project();
    project.run(
        "touch hold; RUNS=$PWD/runs HOLD=$PWD/hold HELD=3000 ninf agent start a ./m -n 2
         (echo k; seq 0 3999) >in.csv; ninf map ./m f --params in.csv --out serial.csv",
    );
    let mut long =
        Child::spawn(&mut project.shell("ninf map agent://a f --params in.csv --out out.csv -n 1"));
    eventually(|| runs(&project).iter().any(|it| it.0 >= 3000));
    project.run("rm hold");
    assert!(long.wait().unwrap().success());
    project.run("cmp out.csv serial.csv; ninf agent stop a");
}

#[test]
fn the_ramsey_searches_share_their_best_across_two_runs() {
    let (project, ramsey) = (Project::new(), example("ramsey"));
    let ramsey = ramsey.display();
    let run =
        format!("ninf agent start r {ramsey} -n 2; {ramsey} $seed agent://r; ninf agent stop r");
    says(
        &project.run(&format!("seed=1; {run}")),
        &["nothing is known yet", "R(4, 4) > 17"],
    );
    let second = project.run(&format!("seed=2; {run} --remove"));
    says(
        &second,
        &["the best so far has 0 one-coloured", "R(4, 4) > 17"],
    );
}
