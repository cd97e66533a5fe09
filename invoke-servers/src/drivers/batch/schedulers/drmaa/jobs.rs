//! What is known of a session's jobs. DRMAA tells of each end once, and of states one at a time.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use super::super::super::scheduler::{End, Report, State};
use super::library::Session;

const UNDETERMINED: i32 = 0x00;
const QUEUED: i32 = 0x10;
/// A job has this state also while it waits for its start time, or for another job.
const SYSTEM_HOLD: i32 = 0x11;
const USER_HOLDS: [i32; 2] = [0x12, 0x13];
const DONE: i32 = 0x30;
const FAILED: i32 = 0x40;

#[derive(Default)]
pub struct Jobs {
    session: Option<(PathBuf, Session)>,
    /// The ids of each job's tasks, of which the first names the job. The next to be asked about
    /// is in front.
    jobs: VecDeque<Vec<String>>,
    /// Each task's state, by its id.
    states: HashMap<String, State>,
}

impl Jobs {
    pub fn submit(
        &mut self,
        library: &Path,
        attributes: &[(&str, String)],
        count: u32,
    ) -> Result<String, String> {
        let (loaded, session) = match &mut self.session {
            Some(open) => open,
            none => none.insert((library.to_owned(), Session::open(library)?)),
        };
        if loaded != library {
            return Err(format!(
                "cannot use the DRMAA library {} beside {}: a process has only one session",
                library.display(),
                loaded.display()
            ));
        }
        let ids = if session.is_grid_engine() {
            session.run(&super::for_grid_engine(attributes), count)?
        } else {
            session.run(attributes, count)?
        };
        let name = ids
            .first()
            .ok_or("the DRMAA library gave no job id")?
            .clone();
        let queued = |id: &String| (id.clone(), State::Pending("queued".into()));
        self.states.extend(ids.iter().map(queued));
        self.jobs.push_front(ids);
        Ok(name)
    }

    pub fn status(&mut self, names: &[String]) -> Result<Vec<Report>, String> {
        self.refresh()?;
        let mut reports = Vec::new();
        self.jobs.retain(|ids| {
            if names.contains(&ids[0]) {
                reports.extend((0..).zip(ids).filter_map(|(task, id)| {
                    let (name, state) = (ids[0].clone(), self.states.get(id)?.clone());
                    Some(Report {
                        id: name,
                        task: Some(task),
                        state,
                    })
                }));
                return true;
            }
            let over = |id| matches!(self.states.get(id), Some(State::Ended(_)));
            // A job that has only just been submitted is not asked about yet.
            if !ids.iter().all(over) {
                return true;
            }
            ids.iter().for_each(|id| drop(self.states.remove(id)));
            false
        });
        Ok(reports)
    }

    /// Asks about waiting tasks until one still waits. So a long queue costs one question a round.
    fn refresh(&mut self) -> Result<(), String> {
        let Some((_, session)) = &self.session else {
            return Ok(());
        };
        let ended = |state, exit| {
            State::Ended(End {
                state,
                exit,
                verdict: None,
            })
        };
        while let Some((id, words, exit)) = session.reap(None, 0)? {
            match self.states.get_mut(&id) {
                Some(state) => *state = ended(words, exit),
                None => break,
            }
        }
        for _ in 0..self.jobs.len() {
            self.jobs.rotate_left(1);
            for id in self.jobs.back().into_iter().flatten() {
                let Some(state @ State::Pending(_)) = self.states.get_mut(id) else {
                    continue;
                };
                *state = match session.state(id)? {
                    Some(QUEUED | UNDETERMINED) => return Ok(()),
                    Some(SYSTEM_HOLD) => {
                        *state = State::Pending("on hold by the system".into());
                        return Ok(());
                    }
                    Some(hold) if USER_HOLDS.contains(&hold) => State::Stuck("held".into()),
                    code @ (None | Some(DONE | FAILED)) => match session.reap(Some(id), 0)? {
                        Some((_, words, exit)) => ended(words, exit),
                        None if code == Some(FAILED) => State::Stuck(
                            "in an error state, for which DRMAA gives no reason".into(),
                        ),
                        None => ended("gone".into(), None),
                    },
                    Some(_) => State::Running,
                };
            }
        }
        Ok(())
    }

    /// Ends some tasks of a job, or all. One failure does not spare the others.
    pub fn cancel(&self, name: &str, tasks: Option<&[u32]>) -> Result<(), String> {
        let job = self.jobs.iter().find(|ids| ids[0] == name);
        let (Some((_, session)), Some(ids)) = (&self.session, job) else {
            return Ok(());
        };
        let mut result = Ok(());
        // Tasks are ended from the last, so that no waiting task takes the place of one just ended.
        for (task, id) in ids.iter().enumerate().rev() {
            if tasks.is_none_or(|tasks| tasks.contains(&(task as u32)))
                && !matches!(self.states.get(id), Some(State::Ended(_)))
                && let Err(words) = session.terminate(id)
                && !matches!(session.state(id), Ok(None | Some(DONE | FAILED)))
            {
                result = Err(words);
            }
        }
        result
    }
}
