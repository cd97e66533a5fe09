//! The task graph and the predictions of `ninf report`.

use ninf_runtime::{DataHandle, ninf_remote};
use serde_json::{Value, json};
use support::*;

use crate::Project;
use crate::report::Written;

const MB: u64 = 1_000_000;

/// A trace of one worker, whose tasks are all made at the start unless they say otherwise.
struct Tasks(Written, u64);

impl Tasks {
    fn new() -> Self {
        let mut trace = Written::new("s");
        trace.worker(2, "w");
        Self(trace, 0)
    }

    /// Values are an id and a size.
    fn add(&mut self, routine: &str, seconds: u64, reads: &[[u64; 2]], writes: &[[u64; 2]]) {
        let args = json!({"routine": routine, "compute_us": seconds * 1_000_000,
                          "reads": reads, "writes": writes, "repeatable": true});
        self.add_as(1e9, args);
    }

    fn add_as(&mut self, ended: f64, mut args: Value) {
        self.1 += 1;
        (args["id"], args["local"]) = (self.1.into(), true.into());
        let event = json!({"ph": "i", "ts": ended, "cat": "task", "name": "task", "args": args});
        self.0.add(2, event);
    }

    fn moved(&mut self, way: &str, [data, bytes]: [u64; 2], ended: f64, time: f64) {
        let args = json!({"data": data, "bytes": bytes, "time_us": time});
        let event = json!({"ph": "i", "ts": ended, "cat": "move", "name": way, "args": args});
        self.0.add(2, event);
    }

    fn project(&self) -> Project {
        let project = Project::new("");
        project.file("t.json", self.0.text());
        project
    }

    fn report(&self, options: &str) -> String {
        report(&self.project(), options)
    }

    /// The times in the last column.
    fn predict(&self, options: &str) -> Vec<String> {
        let text = self.report(options);
        let rows = text.lines().filter(|it| it.starts_with("predicted"));
        Vec::from_iter(rows.map(|row| {
            let words = Vec::from_iter(row.split(' '));
            words[words.len() - 2..].join(" ")
        }))
    }
}

/// With single spaces.
fn report(project: &Project, options: &str) -> String {
    let text = project.run(&format!("report t.json {options}"), 0).0;
    let lines = text
        .lines()
        .map(|it| Vec::from_iter(it.split_whitespace()).join(" ") + "\n");
    lines.collect()
}

#[ninf_remote]
fn double(x: &mut [f64]) {
    x.iter_mut().for_each(|x| *x *= 2.0);
}

#[ninf_remote]
fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

#[test]
fn a_real_run_gives_its_graph() -> ninf_runtime::Result<()> {
    let client = ninf_runtime::init()?;
    if Folder::outer().is_some() {
        let pool = client.site("local")?.pool(1)?;
        let mut x = DataHandle::new(vec![1.0; 1000])?;
        let y = DataHandle::new(vec![1.0; 1000])?;
        for _ in 0..3 {
            double::remote(&pool, &mut x).repeatable().defer()?;
        }
        assert_eq!(dot::remote(&pool, &x, &y).defer()?.fetch::<f64>()?, 8000.0);
        assert_eq!(x.fetch::<Vec<f64>>()?, [8.0; 1000]);
        return Ok(());
    }
    let project = Project::new("");
    succeed(project.again(&[]).env("NINF_TRACE", project.path("t.json")));
    let text = report(&project, "--latency 100s --dot t.dot");
    says(
        &text,
        &[
            "Graph: 4 tasks and 3 edges",
            "double × 3 → ",
            "Moved: 16.0 kB sent, 8.00 kB fetched, 0 B copied and 0 B shared",
            "\npredicted 1 100 s ",
            "\nt.dot\nt.html\n",
        ],
    );

    says(
        &project.read("t.html"),
        &["<h2>Task graph</h2>", "4 tasks and 3 edges"],
    );
    says(
        &project.read("t.dot"),
        &["3 -> 4 [label=\"8.00 kB\", color"],
    );
    Ok(())
}

#[test]
fn the_critical_path_is_the_longest_and_goes_first() {
    let mut tasks = Tasks::new();
    tasks.add("first", 1, &[], &[[1, 8]]);
    for at in 2..6 {
        tasks.add("short", 1, &[[1, 8]], &[[at, 8]]);
    }
    tasks.add("long", 4, &[[1, 8], [1, 8]], &[[6, 8]]);
    tasks.add("last", 1, &[[2, 8], [6, 8]], &[[7, 8]]);
    tasks.add("long", 4, &[[1, 8]], &[[6, 8]]);
    says(
        &tasks.report(""),
        &[
            "7 tasks and 7 edges",
            "with 10.0 s of compute",
            "6.00 s of compute in 3 tasks, so the parallelism is 1.7\nfirst → long → last\n",
            "\nshort 4 4.00 s 0 –\n",
            "1 task that ran again",
        ],
    );
    let times = tasks.predict("--workers 1,2,1000000");
    assert_eq!(times, ["10.0 s", "6.00 s", "6.00 s"]);
}

#[test]
fn a_source_crosses_the_link_once_and_workers_share_the_link() {
    let mut tasks = Tasks::new();
    tasks.moved("sent", [1, 10 * MB], 2e6, 2e6);
    tasks.moved("copied", [1, 10 * MB], 3e6, 1e6);
    (0..3).for_each(|_| tasks.add("f", 5, &[[1, 10 * MB]], &[]));
    says(
        &tasks.report("--workers 3 --bandwidth 8Mbit/s"),
        &[
            "as traced 1 – 5.00 MB/s 10.0 MB 0 B 17.0 s",
            "predicted 3 – 1.00 MB/s 10.0 MB 20.0 MB 16.0 s",
        ],
    );

    // The small source has half of the link until it is through, and the last is a file on the site.
    let mut tasks = Tasks::new();
    for (source, seconds) in [([1, 6 * MB], 1), ([2, MB], 7)] {
        tasks.moved("sent", source, 1.0, 1.0);
        tasks.add("f", seconds, &[source, [3, 99 * MB]], &[]);
    }
    let times = tasks.predict("--workers 2 --bandwidth 1MB/s --latency 10ms");
    assert_eq!(times, ["9.01 s"]);
}

#[test]
fn a_connection_starts_slowly() {
    // Windows of 14,480 bytes, and then twice as many each round trip.
    for (bytes, time) in [(14_000, "1.00 s"), (15_000, "2.00 s"), (MB, "7.00 s")] {
        let mut tasks = Tasks::new();
        tasks.moved("sent", [1, bytes], 1.0, 1.0);
        tasks.add("f", 0, &[[1, bytes]], &[]);
        assert_eq!(tasks.predict("--latency 1s --bandwidth 1GB/s"), [time]);
    }
}

#[test]
fn only_repeatable_calls_are_sent_ahead_over_a_link() {
    // The first call of a routine always goes alone.
    for (is_repeatable, time) in [(true, "2.00 s"), (false, "100 s")] {
        let mut tasks = Tasks::new();
        for at in 0..100 {
            let args =
                json!({"reads": [[at, 8]], "writes": [[at + 1, 8]], "repeatable": is_repeatable});
            tasks.add_as(1e9, args);
        }
        assert_eq!(tasks.predict("--workers 4 --latency 1000ms"), [time]);
    }
}

#[test]
fn a_program_that_waited_waits_again() {
    // Twice: four tasks of 1 s, a fetch that took 1 s, and 2 s of the program's own.
    let mut tasks = Tasks::new();
    for start in [0.0, 7e6] {
        for at in 1..=4 {
            let args = json!({"made": start, "compute_us": 1e6});
            tasks.add_as(start + f64::from(at) * 1e6, args);
        }
        tasks.moved("fetched", [9, 5 * MB], start + 5e6, 1e6);
    }
    says(
        &tasks.report("--workers 1"),
        &["waited for a result 1 time."],
    );
    let times = tasks.predict("--workers 1,4 --bandwidth 1MB");
    assert_eq!(times, ["15.0 s", "9.00 s"]);
}

#[test]
fn names_stay_text() {
    let mut tasks = Tasks::new();
    tasks.add("\\N\"]; x [&lt;<b>\n\u{1b}[2J\\", 1, &[], &[]);
    let project = tasks.project();
    says(
        &report(&project, ""),
        &["\\N\"]; x [&lt;<b>\u{fffd}\u{fffd}[2J\\ 1"],
    );
    let page = project.read("t.html");
    says(&page, &["[&amp;lt;&lt;b&gt;"]);
    let graph = report(&project, "--dot /dev/stdout");
    says(
        &graph,
        &[r#"1 [label="1: \\N\"]; x [&amp;lt;<b>��[2J\\\n1.00 s","#],
    );
    assert!(graph.starts_with("digraph") && graph.ends_with("}\n"));
}

#[test]
fn what_cannot_be_answered_is_refused() {
    let refuses = |tasks: &Tasks, option: &str, status, why| {
        let project = tasks.project();
        project.refuses(&format!("report t.json {option}"), status, &[why]);
        assert!(!project.has("t.html"));
    };
    let mut tasks = Tasks::new();
    refuses(&tasks, "--workers=2", 1, "no task graph");
    tasks.add("f", 1, &[[2, 8]], &[[1, 8]]);
    refuses(&tasks, "--workers=0", 2, "1..=1000000");
    for time in ["50", "-1ms", "NaNs", "infs"] {
        refuses(&tasks, &format!("--latency={time}"), 2, "such as 50ms");
    }
    for rate in ["10", "0MB/s", "10Mb/s", "1e99GB/s"] {
        refuses(&tasks, &format!("--bandwidth={rate}"), 2, "such as 10MB/s");
    }
    refuses(&tasks, "--dot=t.json", 1, "would replace");
    refuses(&tasks, "--dot=t.html", 1, "would replace");
    tasks.add("f", 1, &[[1, 8]], &[[2, 8]]);
    refuses(&tasks, "", 1, "in a circle");
    tasks.add_as(1.0, json!({"sent": -1}));
    refuses(&tasks, "", 1, "out of range");
}

/// A debug build also checks that a replay ends every task.
#[test]
fn any_graph_without_a_circle_is_replayed_to_its_end() {
    let mut state = 1u64;
    let mut below = |bound: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 33) % bound
    };
    for _ in 0..20 {
        let (times, sizes) = ([0.0, 1e-300, 3.0, 5e3, 9e15], [0, 8, MB, u64::MAX]);
        let (mut tasks, mut order) = (Tasks::new(), Vec::from_iter(0..200));
        // Not even the program's order can be relied on.
        (0..below(50)).for_each(|_| order.swap(below(200) as usize, below(200) as usize));
        for at in order {
            let [made, ended, compute, trip] = [(); 4].map(|()| times[below(5) as usize]);
            let reads = [(); 3].map(|()| [below(at + 20), sizes[below(4) as usize]]);
            tasks.moved(
                ["sent", "fetched", "copied"][below(3) as usize],
                reads[0],
                made,
                trip,
            );
            let args = json!({"made": made, "compute_us": compute, "round_trip_us": trip,
                              "reads": reads, "writes": [[at + 20, 8]], "sent": reads[1][1],
                              "routine": below(300).to_string(), "repeatable": below(4) > 0});
            tasks.add_as(ended, args);
        }
        let text = tasks.report("--workers 1,3,50 --latency 1ms");
        assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
    }
}
