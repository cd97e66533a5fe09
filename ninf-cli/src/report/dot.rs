//! The task graph in Graphviz's language.

use std::io::{Result, Write};

use super::graph::Graph;
use crate::drawing::text::{bytes, time};

const CRITICAL: &str = r##", color="#d1402f", penwidth=2"##;

/// Tasks are numbered from 1, in the program's order.
pub fn write(graph: &Graph, out: &mut dyn Write) -> Result<()> {
    let names = Vec::from_iter(graph.routines.iter().map(|it| escape(it)));
    // For each task of the critical path, the one before it.
    let (mut path, mut last) = (vec![None; graph.tasks.len()], None);
    for task in graph.critical_path() {
        path[task] = Some(last.replace(task));
    }
    let style = |is_critical| if is_critical { CRITICAL } else { "" };
    writeln!(out, "digraph tasks {{\n  node [shape=box];")?;
    for (at, task) in graph.tasks.iter().enumerate() {
        let (number, name, time) = (at + 1, &names[task.routine], time(task.compute));
        let look = style(path[at].is_some());
        writeln!(
            out,
            "  {number} [label=\"{number}: {name}\\n{time}\"{look}];"
        )?;
        for value in graph.reads(at).iter().map(|&it| &graph.values[it]) {
            let Some(maker) = value.maker else { continue };
            let (size, look) = (bytes(value.bytes), style(path[at] == Some(Some(maker))));
            writeln!(out, "  {} -> {number} [label=\"{size}\"{look}];", maker + 1)?;
        }
    }
    writeln!(out, "}}")
}

/// In a label, Graphviz expands both backslashes and HTML's entities.
fn escape(text: &str) -> String {
    (text.replace('\\', "\\\\").replace('"', "\\\"")).replace('&', "&amp;")
}
