//! The part of a pool's task graph that is being worked on.

use std::collections::{HashSet, VecDeque};

use ninf_scheduler::Purpose;
use serde::{Deserialize, Serialize};

use super::cut_to;
use crate::Routine;
use crate::flow::DataDependencies;
use crate::pool::state::State;

/// A status has this many tasks at most. Those that have ended get a third of that, or more.
const MOST_TASKS: usize = 240;
const MOST_EDGES: usize = 16;
const LONGEST_NAME: usize = 80;

/// A call with data handles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskStatus {
    /// A number that grows in the order in which the program makes its calls.
    pub id: u64,
    /// Its routine.
    pub routine: String,
    /// How far it has got.
    pub stage: Stage,
    /// The ids of the tasks that make its inputs.
    pub after: Vec<u64>,
}

/// How far a task has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// It waits for its inputs, or for a worker.
    #[default]
    Waiting,
    /// A worker is at it.
    Running,
    /// It has made its results.
    Done,
    /// It has ended with an error.
    Failed,
}

struct Node {
    id: u64,
    routine: Routine,
    stage: Stage,
    after: Vec<u64>,
}

/// The tasks that ended last, from the oldest.
#[derive(Default)]
pub(in crate::pool) struct EndedTasks(VecDeque<Node>);

impl Node {
    /// `after` is a vector to use again, so that a task's end allocates nothing.
    fn new(routine: &Routine, data: &DataDependencies, stage: Stage, mut after: Vec<u64>) -> Self {
        let makers = data.reads.iter().filter_map(|it| it.datum.maker.as_ref());
        after.clear();
        after.extend(makers.map(|it| it.0).take(MOST_EDGES));
        Self {
            id: data.serial,
            routine: routine.clone(),
            stage,
            after,
        }
    }

    fn status(&self) -> TaskStatus {
        TaskStatus {
            id: self.id,
            routine: cut_to(&self.routine.to_string(), LONGEST_NAME),
            stage: self.stage,
            after: self.after.clone(),
        }
    }
}

impl EndedTasks {
    pub fn add(&mut self, routine: &Routine, data: &DataDependencies, has_failed: bool) {
        let oldest = (self.0.len() == MOST_TASKS).then(|| self.0.pop_front());
        let spare = oldest.flatten().map(|it| it.after).unwrap_or_default();
        let stage = match has_failed {
            true => Stage::Failed,
            false => Stage::Done,
        };
        self.0.push_back(Node::new(routine, data, stage, spare));
    }
}

impl State {
    /// The tasks are in the order of their ids.
    pub(super) fn task_graph(&self) -> Vec<TaskStatus> {
        let at_work = self.members.values().flat_map(|member| {
            let attempts = member.flight.iter().take(member.workers());
            attempts.filter_map(|attempt| match attempt.purpose {
                Purpose::Task(task) => Some(task),
                _ => None,
            })
        });
        let at_work = HashSet::<_>::from_iter(at_work);
        let counted = self.tasks.iter().filter(|it| it.1.is_counted());
        let mut live = Vec::from_iter(counted.filter_map(|(id, task)| {
            let data = &task.flow.as_ref()?.dependencies;
            Some((!at_work.contains(&id), data, &task.marshalled.routine))
        }));
        let ended = &self.ended_tasks.0;
        let room = MOST_TASKS - ended.len().min(MOST_TASKS / 3);
        if live.len() > room {
            live.select_nth_unstable_by_key(room, |it| (it.0, it.1.serial));
            live.truncate(room);
        }
        let mut all = Vec::from_iter(live.into_iter().map(|(waits, data, routine)| {
            let stage = match waits {
                true => Stage::Waiting,
                false => Stage::Running,
            };
            Node::new(routine, data, stage, Vec::new()).status()
        }));
        let last = ended.iter().rev().take(MOST_TASKS - all.len());
        all.extend(last.map(Node::status));
        all.sort_by_key(|it| it.id);
        all
    }
}
