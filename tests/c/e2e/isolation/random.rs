//! Seeded sweeps with kills, resumes and edited rows, against single calls.

use std::collections::HashMap;
use std::fs;
use std::process::{Child, Stdio};

use support::*;

use super::project;

const ROUTINE: &str = "
subroutine f(k, y)
  integer :: k, y, offset
  integer, save :: first = 0
  if (first == 0) first = k
  open (11, file='offset.dat', status='old')
  read (11, *) offset
  open (10, position='append')
  write (10, *) first * k + offset
  rewind (10)
  call execute_command_line('sleep 0.01')
  read (10, *) y
  if (mod(k * 7919, 5) == 0) stop 'no convergence'
end subroutine
";

/// What a call of its own gives in a new folder. `None` is a `STOP`.
fn alone(project: &Project, k: u32) -> Option<String> {
    let printed = project.run(&format!(
        "mkdir alone; cp offset.dat alone; cd alone
         ninf call ../m f k={k} 2>error || grep -q 'no convergence' error; cd ..; rm -r alone"
    ));
    Some(
        printed
            .split_once(": ")?
            .1
            .trim_end_matches(['}', '\n'])
            .to_owned(),
    )
}

/// The processes that descend from `pid`, by generation.
fn below(pid: &str, generations: usize) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten();
    let lists = threads
        .flatten()
        .map(|it| fs::read_to_string(it.path().join("children")));
    let children = String::from_iter(lists.flatten());
    let children = children.split_whitespace();
    match generations {
        1 => children.map(str::to_owned).collect(),
        _ => children.flat_map(|it| below(it, generations - 1)).collect(),
    }
}

/// Waits until the sweep has written to its journal, or has ended.
fn await_progress(project: &Project, sweep: &mut Child) -> bool {
    let size = || fs::metadata(project.path("journal")).map_or(0, |it| it.len());
    let before = size();
    while sweep.try_wait().unwrap().is_none() {
        if size() > before {
            return true;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    false
}

#[test]
#[ignore = "needs a Fortran compiler"]
fn each_row_equals_a_single_call() {
    let idl = r#"Define f(IN int k, OUT int *y) Required "f.o" Calls "Fortran" f(k, y);"#;
    let project = project(idl);
    project.write("f.f90", ROUTINE).write("offset.dat", "100\n");
    project.run("ninf build m.idl");
    let expected: HashMap<_, _> = (1..=24).map(|k| (k, alone(&project, k))).collect();
    assert_eq!((&expected[&2], &expected[&5]), (&Some("104".into()), &None));

    for workers in 1..=8 {
        let mut random = fastrand::Rng::with_seed(workers);
        let mut rows = Vec::from_iter((0..30).map(|_| random.u32(1..=24)));
        let _ = fs::remove_file(project.path("journal"));
        for round in 0..3 {
            random.shuffle(&mut rows);
            rows.truncate(rows.len() - random.usize(..8));
            rows.extend((0..12).map(|_| random.u32(1..=24)));
            let table = String::from_iter(rows.iter().map(|k| format!("{k}\n")));
            project.write("in.csv", format!("k\n{table}"));
            let mut command = project.shell(&format!(
                "exec ninf map ./m f --params in.csv --out out.jsonl --journal journal -n {workers}"
            ));
            let mut sweep = command.stderr(Stdio::null()).spawn().unwrap();
            if await_progress(&project, &mut sweep) {
                // The first round loses its client, and the others a worker or a task's process.
                let is_ours = |pid: &String| {
                    fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it == "m\n")
                };
                let mut victims = below(&sweep.id().to_string(), 2 + random.usize(..2));
                victims.retain(is_ours);
                match random.choice(victims) {
                    _ if round == 0 => sweep.kill().unwrap(),
                    Some(pid) => _ = project.run(&format!("kill -9 {pid} || true")),
                    None => {}
                }
            }
            sweep.wait().unwrap();
            if round == 0 {
                continue;
            }
            let out = project.read("out.jsonl");
            assert_eq!(out.lines().count(), rows.len());
            for (line, k) in out.lines().zip(&rows) {
                let row: serde_json::Value = serde_json::from_str(line).unwrap();
                match &expected[k] {
                    Some(y) => assert_eq!(row["y"].to_string(), *y, "{workers} workers: {line}"),
                    None => assert!(
                        row["error"].to_string().contains("no convergence"),
                        "{line}"
                    ),
                }
            }
        }
    }
}
