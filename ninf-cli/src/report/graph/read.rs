//! The third reading: tasks and moves.

use std::collections::{HashMap, HashSet};

use super::{Graph, Move, Task, Value, Way};
use crate::drawing::text::{clip, printable};
use crate::report::read::{Details, Event, Trace};

/// With these limits, a graph and its replay take at most a few gigabytes.
const MOST_TASKS: usize = 4_000_000;
const MOST_USES: usize = 4 * MOST_TASKS;
/// Further routines are counted as one.
const ROUTINES: usize = 200;

#[derive(Default)]
struct Reader {
    graph: Graph,
    /// Positions, by the trace's ids and names.
    values: HashMap<u64, usize>,
    routines: HashMap<String, usize>,
    workers: HashSet<u64>,
    first_call: Option<f64>,
}

impl Graph {
    /// For a trace that has a task.
    pub fn of(trace: &mut Trace) -> Result<Self, String> {
        let mut reader = Reader::default();
        trace.read(|event| {
            reader.take(event);
            Ok(())
        })?;
        let mut graph = reader.graph;
        let first = graph.tasks.iter().map(|it| it.made).min_by(f64::total_cmp);
        let first = first.ok_or("the trace changed while it was read; try again")?;
        graph.start = first.max(reader.first_call.unwrap_or(0.0));
        graph.workers = reader.workers.len();
        graph.moves.sort_by(|a, b| a.ended.total_cmp(&b.ended));
        drop(reader.values);
        graph.link()?;
        Ok(graph)
    }
}

impl Reader {
    fn take(&mut self, event: Event) {
        let graph = &mut self.graph;
        let is_full = graph.tasks.len() == MOST_TASKS
            || (!graph.tasks.is_empty() && graph.uses.len().max(graph.values.len()) >= MOST_USES);
        match (event.ph, &*event.cat) {
            ('B', "call") => _ = self.first_call.get_or_insert(event.ts),
            ('i', "task") if is_full => graph.left_out += 1,
            ('i', "task") => self.add_task(event),
            ('i', "move") if !is_full && graph.moves.len() < MOST_USES => self.add_move(&event),
            _ => {}
        }
    }

    fn add_task(&mut self, Event { tid, ts, args, .. }: Event) {
        let Details { reads, writes, .. } = &args;
        let (mut reads, mut writes) = (self.positions(reads), self.positions(writes));
        let (graph, is_writer) = (&mut self.graph, !writes.is_empty());
        // A value belongs to the first task that wrote it. `link` puts its final position here.
        writes.retain(|&it| graph.values[it].maker.replace(0).is_none());
        if is_writer && writes.is_empty() {
            graph.repeats += 1;
            return;
        }
        reads.sort_unstable();
        reads.dedup();
        let [reads, writes] = [reads, writes].map(|values| {
            let first = graph.uses.len();
            graph.uses.extend(values);
            first..graph.uses.len()
        });
        let routine = self.routine(args.routine.as_deref().unwrap_or_default());
        self.workers.insert(tid);
        self.graph.tasks.push(Task {
            id: args.id,
            routine,
            made: args.made,
            ended: ts,
            compute: args.compute_us,
            round_trip: args.round_trip_us,
            sent: args.sent,
            received: args.received,
            is_repeatable: args.repeatable,
            is_local: args.local,
            rank: 0.0,
            reads,
            writes,
        });
    }

    fn add_move(&mut self, event: &Event) {
        let way = match &*event.name {
            "sent" => Way::Sent,
            "fetched" => Way::Fetched,
            "copied" => Way::Copied,
            "shared" => Way::Shared,
            _ => return,
        };
        let value = self.position([event.args.data, event.args.bytes]);
        self.graph.values[value].was_sent |= way == Way::Sent;
        self.graph.moves.push(Move {
            way,
            bytes: event.args.bytes as f64,
            ended: event.ts,
            time: event.args.time_us,
        });
    }

    fn positions(&mut self, values: &[[u64; 2]]) -> Vec<usize> {
        values.iter().map(|&it| self.position(it)).collect()
    }

    fn position(&mut self, [id, bytes]: [u64; 2]) -> usize {
        let values = &mut self.graph.values;
        let at = *self.values.entry(id).or_insert_with(|| {
            values.push(Value::default());
            values.len() - 1
        });
        values[at].bytes = values[at].bytes.max(bytes as f64);
        at
    }

    fn routine(&mut self, name: &str) -> usize {
        let (name, names) = (clip(name, 200), &mut self.graph.routines);
        if let Some(&known) = self.routines.get(&*name) {
            return known;
        }
        if names.len() < ROUTINES {
            names.push(printable(&name));
            self.routines.insert(name.into_owned(), names.len() - 1);
        } else if names.len() == ROUTINES {
            names.push("(other routines)".into());
        }
        names.len() - 1
    }
}
