//! `ninf report`, on a real run's trace and on written ones whose totals are known.

use serde_json::{Value, json};
use support::*;

use crate::Project;

const HEADER: &str = r#"[{"ph":"M","name":"ninf_trace","args":{"version":1,"program":"p"}}"#;

/// A trace's text, with one site.
pub struct Written(String);

impl Written {
    pub fn new(site: &str) -> Self {
        let mut trace = Self(HEADER.into());
        trace.add(
            1,
            json!({"ph": "M", "name": "process_name", "args": {"name": site}}),
        );
        trace
    }

    pub fn add(&mut self, tid: u64, mut event: Value) {
        (event["pid"], event["tid"]) = (1.into(), tid.into());
        self.0 += &format!(",\n{event}");
    }

    /// It connects at 1 ms.
    pub fn worker(&mut self, tid: u64, name: &str) {
        self.add(
            tid,
            json!({"ph": "M", "name": "thread_name", "args": {"name": name}}),
        );
        self.slice(tid, "launch", "launch", [0, 1000], json!({}));
    }

    fn slice(&mut self, tid: u64, category: &str, name: &str, [from, to]: [u64; 2], args: Value) {
        self.add(
            tid,
            json!({"ph": "B", "ts": from, "cat": category, "name": name}),
        );
        self.add(tid, json!({"ph": "E", "ts": to, "args": args}));
    }

    pub fn text(&self) -> String {
        format!("{}\n]\n", self.0)
    }
}

fn page(trace: &str) -> String {
    let project = Project::new("");
    project.file("t.json", trace);
    assert_eq!(project.run("report t.json", 0).0, "t.html\n");
    project.read("t.html")
}

fn cells(cells: &[&str]) -> String {
    cells.join("</td><td>")
}

#[test]
fn a_run_of_the_command_is_traced_and_reported() {
    let project = Project::new("");
    let traced =
        |args: &[&str], status| exits(project.command(args).env("NINF_TRACE", "t.json"), status);
    let mut exec = project.command(&["exec", "local", "--", "sh", "-c", "kill -KILL $PPID"]);
    fail(exec.env("NINF_TRACE", "t.json"));
    traced(&["report", "t.json", "-o", "lost.html"], 0);
    let page = project.read("lost.html");
    says(&page, &["<b>1</b> worker lost", "ninf/execute", "SIGKILL"]);

    // A client that a worker starts inherits the variable.
    let line = "exec local -- NINF exec local -- echo hello".split(' ');
    let nested = Vec::from_iter(line.map(|it| if it == "NINF" { crate::NINF } else { it }));
    says(&traced(&nested, 0).0, &["hello"]);
    traced(&["report", "t.json"], 0);
    let page = project.read("t.html");
    says(
        &page,
        &["<b>1</b> worker<", "<b>0</b> workers lost", "key callbacks"],
    );
    assert!(!page.contains("<script") && !page.contains("http:") && !page.contains("https:"));
}

#[test]
fn phases_add_up_to_the_workers_time() {
    let mut trace = Written::new("s");
    trace.worker(2, "w");
    let times = json!({"queue": 500, "compute": 4000, "callbacks": 1000, "sent": 2500});
    trace.slice(2, "call", "m/f", [1000, 7000], times);
    trace.slice(
        2,
        "call",
        "m/g",
        [7500, 9500],
        json!({"outcome": "WorkerLost"}),
    );
    trace.add(
        2,
        json!({"ph": "i", "ts": 10_000, "cat": "end", "name": "lost"}),
    );
    let page = page(&trace.text());
    for (phase, time, share) in [
        ("In a routine", "4.00 ms", "40.0%"),
        ("callback", "1.00 ms", "10.0%"),
        ("on their way", "1.00 ms", "10.0%"),
        ("given up", "2.00 ms", "20.0%"),
        ("connecting", "1.00 ms", "10.0%"),
        ("no call", "1.00 ms", "10.0%"),
    ] {
        says(&page, &[&cells(&[&format!("{phase}</span>"), time, share])]);
    }
    let routine = [
        "m/f", "1", "0", "4.00 ms", "1.00 ms", "1.00 ms", "4.00 ms", "500 µs", "2.50 kB",
    ];
    says(
        &page,
        &[&cells(&routine), &cells(&["s", "1", "1", "2", "0"])],
    );
}

#[test]
fn text_stays_text() {
    let text = "<x y=\"z\">&";
    let mut trace = Written::new(text);
    trace.0 = trace.0.replace(r#""p""#, &json!(text).to_string());
    trace.worker(2, text);
    trace.slice(2, "call", text, [1000, 9000], json!({"outcome": text}));
    let args = json!({"routine": text, "message": text});
    trace.add(
        2,
        json!({"ph": "i", "ts": 9000, "cat": "failure", "name": text, "args": args}),
    );
    let page = page(&trace.text());
    says(&page, &["&lt;x y=&quot;z&quot;&gt;&amp;"]);
    assert!(!page.contains("<x") && !page.contains("\"z\""));
}

#[test]
fn a_big_run_gives_a_small_page() {
    let mut trace = Written::new("s");
    for tid in 2..1002 {
        trace.worker(tid, "w");
        for at in 1..=10 {
            let span = [1000 * at + tid % 100, 1000 * at + 900];
            trace.slice(tid, "call", "m/f", span, json!({"compute": 500}));
        }
        let args = json!({"message": "gone"});
        trace.add(
            tid,
            json!({"ph": "i", "ts": 11_000, "cat": "failure", "name": "WorkerLost", "args": args}),
        );
    }
    let page = page(&trace.text());
    says(
        &page,
        &[
            "<b>10,000</b> calls",
            "11 to a row",
            "1,000 WorkerLost",
            "950 more",
        ],
    );
    assert!(page.len() < 200_000, "{}", page.len());
}

#[test]
fn a_cut_or_resaved_trace_is_read() {
    let mut trace = Written::new("s");
    trace.worker(2, "w");
    trace.slice(2, "call", "m/f", [1000, 2000], json!({"compute": 1}));
    trace.slice(2, "call", "m/f", [2000, 3000], json!({"compute": 1}));
    let whole = page(&trace.text());
    assert!(!whole.contains("cut short"));
    let resaved = format!("\u{feff}{}", trace.text().replace('\n', "\r\n\r\n"));
    assert_eq!(page(&resaved), whole);
    let cut = page(&trace.0[..trace.0.len() - 9]);
    says(
        &cut,
        &["cut short", "<b>2</b> calls", "1 call still running"],
    );
    says(&page(HEADER), &["No call was made"]);
}

#[test]
fn other_files_are_refused_and_nothing_is_written() {
    let project = Project::new("");
    for (text, why) in [
        (String::new(), "not a trace"),
        ("a,b\n1,2\n".into(), "not a trace"),
        (r#"[{"ph":"B","name":"x","ts":1}]"#.into(), "not a trace"),
        (HEADER.replace(":1", ":2"), "version 2"),
        (format!("{HEADER},\n{{\"ph\n]\n"), "line 2 is damaged"),
        (format!("{HEADER},\n{{\"ts\":1e300}}\n]\n"), "out of range"),
    ] {
        project.file("t.json", &text);
        project.refuses("report t.json", 1, &["t.json", why]);
    }
    assert!(!project.has("t.html"));
    project.refuses("report gone", 1, &["gone", "No such file"]);
    project.file("t.html", HEADER);
    project.refuses("report t.html", 1, &["would replace the trace"]);
}
