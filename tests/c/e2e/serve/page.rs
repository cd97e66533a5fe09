//! The live page, in Chromium.

use super::browser::{Browser, ENTER, TAB};
use super::*;

const LAST_WORDS: &str = "no root: </pre><img src=x onerror=alert(1)>";

fn project() -> Project {
    Project::built("page.idl", include_str!("page.idl"), "ninf build page.idl")
}

/// Watches 20 tasks of `square` on two workers, one of which it kills halfway.
fn watch_sweep(browser: &Browser, project: &Project) {
    browser.sees(
        "#summary",
        &[
            "running",
            "10 of 20 tasks ended",
            "2 workers 0 workers lost",
        ],
    );
    browser.tab_to("#workers summary");
    browser.press(ENTER);
    let worker = browser.sees("#workers li", &["(process ", "busy"]);
    let pid = worker.split("(process ").nth(1).unwrap().split(' ').next();
    kill(pid.unwrap());
    browser.sees("#summary", &["1 worker lost"]);
    browser.sees(
        "#failures",
        &["Lost workers", &format!("process {}", pid.unwrap())],
    );
    let is_undisturbed = "document.activeElement.matches('details[open] summary')";
    assert_eq!(browser.get(is_undisturbed), true);

    project.write("gate", "");
    browser.sees(
        "#summary",
        &["20 of 20 tasks ended", "1 failed", "1 worker lost"],
    );
    browser.sees("#failures", &["Failed tasks", LAST_WORDS]);
    let drawn =
        "['.done', '.compute'].map(it => document.querySelector(`#charts path${it}`) !== null)";
    assert_eq!(browser.get(drawn), json!([true, true]));
    browser.sees("#charts", &["Tasks ended up to 20", "worker lost"]);
    assert_eq!(browser.get("document.images.length"), 0);
    assert_eq!(browser.get("document.documentElement.scrollWidth"), 360);
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
#[ignore = "needs Chromium and Slurm"]
fn a_served_sweep_is_watched_through_a_killed_worker_to_its_end() {
    let server = Server::new(project(), "./page -n 2 --on slurm");
    let browser = Browser::open(&server.url, 360);
    browser.sees("#summary", &["./page idle", "0 workers"]);
    let gate = server.project.at("gate");
    let rows = Value::from_iter((0..20).map(|k| json!({"gate": gate, "k": k})));
    let sweep = server.send("POST sweep/square", "", rows.to_string().as_bytes());
    browser.sees("#workers", &["slurm 2 0 0 0", "Job Site Workers"]);
    watch_sweep(&browser, &server.project);
    assert_eq!(receive_json(sweep).1[19], json!({"results": {"y": 361}}));

    drop(server);
    browser.sees("header ~ .note", &["does not answer"]);
}

#[test]
#[ignore = "needs Chromium"]
fn top_shows_a_programs_sweep_and_a_detached_one_to_their_ends() {
    let server = Server::start(project(), "top --web");
    let (project, browser) = (&server.project, Browser::open(&server.url, 360));
    let rows = (0..20).map(|k| format!("{},{k}\n", project.at("gate")));
    project.write("runs.csv", format!("gate,k\n{}", String::from_iter(rows)));
    let map = "exec ninf map ./page square --params runs.csv -n 2";

    let attached = Child::spawn(&mut project.shell(&format!("{map} --out results.csv")));
    browser.go(&format!("{}#pid%20{}", server.url, attached.id()));
    browser.sees("#summary", &[&format!("pid {} ", attached.id())]);
    watch_sweep(&browser, project);
    browser.sees("#summary", &["finished"]);

    project.run("rm gate");
    let id = project.run(&format!("{map} --detach"));
    browser.sees("#runs", &[id.trim()]);
    browser.tab_to(&format!("a[href='#{}']", id.trim()));
    browser.press(ENTER);
    browser.sees("#summary", &[id.trim()]);
    watch_sweep(&browser, project);
    browser.sees("#summary", &["finished", "1 worker lost"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_routine_is_called_from_the_form_by_keyboard() {
    let server = Server::new(project(), "./page -n 1");
    let browser = Browser::open(&server.url, 360);
    browser.tab_to("summary");
    browser.press(&format!("{ENTER}{TAB}m"));
    browser.sees(
        "#fields",
        &["Gives <b>a corner</b> & more.", "IN double a[n][n]"],
    );
    let fields = ["", "", "[[1, 2], [3, 4]]", "1.5", r#"<i>"a", 1"#];
    browser.press(&(fields.join(TAB) + ENTER));
    browser.sees("#result.error", &["`big`", "1.5"]);
    // Tab selects a field's text, so the new one replaces it.
    browser.tab_to("[data-name=big]");
    browser.press(&format!("9007199254740994{ENTER}"));
    let results = r#"{"text": "<i>\"a\", 1", "corner": 2.0, "next": 9007199254740995}"#;
    browser.sees("#result", &[results]);

    browser.tab_to("#routine");
    browser.press("s");
    browser.sees("#fields", &["IN int k"]);
    browser.press(&format!("{TAB}no gate{TAB}10{ENTER}"));
    browser.sees("#summary", &["1 of 2 tasks ended"]);
    browser.tab_to("#cancel");
    browser.press(ENTER);
    browser.sees("#summary", &["idle", "0 failed 1 cancelled"]);

    browser.tab_to("#routine");
    browser.press("c");
    browser.sees("#fields", &["IN char c"]);
    browser.press(&format!("{TAB}1{ENTER}"));
    browser.sees("#result", &[r#"{"y": "1"}"#]);

    let fetched = browser.get("performance.getEntriesByType('resource').map(it => it.name)");
    let is_own = |it: &Value| it.as_str().unwrap().starts_with(&server.url);
    assert!(fetched[0].is_string() && fetched.as_array().unwrap().iter().all(is_own));
    assert_eq!(browser.get("document.documentElement.scrollWidth"), 360);
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn the_page_of_top_needs_the_token_too() {
    let server = Server::start(Project::new(), "top --web");
    assert_eq!(receive(server.send("GET view", "", b"")).0, 200);
    let foreign = "Origin: http://example.org\r\n";
    assert_eq!(receive(server.send("GET view", foreign, b"")).0, 403);
    let bare = "GET /view HTTP/1.1\r\nHost: localhost\r\n";
    assert_eq!(receive(server.send_raw(bare, b"")).0, 403);
}
