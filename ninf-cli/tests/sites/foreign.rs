//! Real calls through the example invoke server, which has none of our extensions.

use ninf_runtime::{Client, ErrorKind, Site, ninf_remote};
use support::*;

use crate::{Project, tcp_site};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/invoke-server");
const VARIANT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sites/variant.py");

#[ninf_remote]
fn total(x: &[f64], mut scale: impl FnMut() -> f64) -> (f64, u32, String) {
    let note = std::env::var("NOTE").unwrap_or_default();
    (x.iter().sum::<f64>() * scale(), std::process::id(), note)
}

#[ninf_remote]
fn quit() {
    std::process::exit(7)
}

fn project(habits: &[&str]) -> Project {
    let server = [&["python3", VARIANT, EXAMPLE], habits].concat();
    Project::new(&(tcp_site("py", &server) + "environment.NOTE = ' a=b $c %41 '"))
}

fn site(client: Client, project: &Project) -> Site {
    client
        .with_config(project.path("ninf.toml"))
        .site("py")
        .unwrap()
}

fn calls_work(habits: &[&str]) {
    let client = ninf_runtime::init().unwrap();
    let project = project(habits);
    let site = site(client, &project);
    let mut processes = Vec::new();
    for handle in site.handles(3).unwrap() {
        let x = vec![0.5; 100_000];
        let (sum, process, note) = total::remote(&handle, &x, || 2.0).call().unwrap();
        assert_eq!((sum, note.as_str()), (100_000.0, " a=b $c %41 "));
        assert!(handle.route().unwrap().is_encrypted());
        assert!(!processes.contains(&process));
        processes.push(process);
    }
    fails(
        quit::remote(&site.handle().unwrap()).call(),
        ErrorKind::WorkerLost,
        &[],
    );
    drop(site);
    for process in processes {
        assert!(!exists(process));
    }
}

#[test]
#[ignore = "needs python3"]
fn calls_work_through_a_5_0_server() {
    calls_work(&[]);
}

#[test]
#[ignore = "needs python3"]
fn calls_work_through_a_4_x_server() {
    calls_work(&["version-4"]);
}

#[test]
#[ignore = "needs python3"]
fn a_test_as_worker_ignores_added_arguments() {
    calls_work(&["adds-arguments"]);
}

#[test]
#[ignore = "needs python3"]
fn a_program_as_worker_ignores_added_arguments() {
    for habits in [&["adds-arguments"][..], &["adds-arguments", "version-4"]] {
        let (out, _) = project(habits).run("exec py -- echo hi", 0);
        assert_eq!(out, "[py] hi\n");
    }
}

#[test]
#[ignore = "needs python3"]
fn the_example_works_as_its_page_says() {
    let mut command = std::process::Command::new(crate::NINF);
    command
        .args(["doctor", "python"])
        .env("NINF_CONFIG", format!("{EXAMPLE}/ninf.toml"));
    says(
        &exits(&mut command, 0).0,
        &["direct TCP to 127.0.0.1:", "MB/s"],
    );
}

#[test]
#[ignore = "needs python3"]
fn a_job_that_it_cannot_start_fails_with_its_words() {
    let client = ninf_runtime::init().unwrap();
    let project = project(&[]);
    let site = site(client, &project).with_program(project.path("absent"));
    let result = site.handle().and_then(|h| h.wait_ready());
    fails(result, ErrorKind::Launch, &["FileNotFoundError", "absent"]);
}

#[test]
#[ignore = "needs python3"]
fn a_wait_in_its_queue_is_traced() {
    let server = ["python3", VARIANT, EXAMPLE, "stays-queued"];
    let project = Project::new(&(tcp_site("py", &server) + "queue_timeout = '100ms'"));
    let mut exec = project.command(&["exec", "py", "--", "true"]);
    exits(exec.env("NINF_TRACE", "t.json"), 255);
    project.run("report t.json", 0);
    let page = project.read("t.html");
    says(&page, &["key queue", "StartTimeout", "still pending"]);
}
