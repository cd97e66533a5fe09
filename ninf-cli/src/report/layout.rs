//! The first reading: how long the run was, and which row of the chart each worker gets.

use std::collections::HashMap;

use super::read::Trace;
use crate::drawing::text::clip;

/// Beyond this, neighbouring workers share a row.
const ROWS: usize = 96;
/// Further sites are shown as one.
const SITES: usize = 48;
const MOST_WORKERS: usize = 1 << 22;

#[derive(Default)]
pub struct Layout {
    /// The time of the last event.
    pub end: f64,
    pub calls: u64,
    pub has_tasks: bool,
    pub sites: Vec<Site>,
    pub rows: Vec<Row>,
    /// In the order of their launch.
    pub workers: Vec<Worker>,
    /// Positions in `workers`, by `tid`.
    pub by_id: HashMap<u64, usize>,
}

#[derive(Default)]
pub struct Site {
    pub name: String,
    pub workers: Vec<usize>,
    pub rows: std::ops::Range<usize>,
}

pub struct Row {
    pub first_worker: usize,
    /// Its place among its site's workers, from 0.
    pub offset: usize,
    pub count: usize,
}

pub struct Worker {
    pub name: String,
    pub site: usize,
    pub row: usize,
}

impl Layout {
    pub fn of(trace: &mut Trace) -> Result<Self, String> {
        let (mut layout, mut sites) = (Self::default(), HashMap::new());
        trace.read(|event| {
            layout.end = layout.end.max(event.ts + event.dur);
            match (event.ph, &*event.name) {
                ('M', "process_name") if sites.len() < SITES => {
                    sites.insert(event.pid, layout.add_site(&event.args.name));
                    // Or a trace that names one site again and again would add sites without end.
                    if layout.sites.len() > sites.len() {
                        return Err("a site is named twice, so the trace is damaged".into());
                    }
                }
                ('M', "thread_name") => {
                    let site = match sites.get(&event.pid) {
                        Some(&site) => site,
                        None if layout.sites.len() > SITES => SITES,
                        None if sites.len() == SITES => layout.add_site("other sites"),
                        None => return Err("a worker has no site, so the trace is damaged".into()),
                    };
                    layout.name_worker(event.tid, site, &event.args.name)?;
                }
                ('B', _) if event.cat == "call" => layout.calls += 1,
                ('i', _) if event.cat == "task" => layout.has_tasks = true,
                _ => {}
            }
            Ok(())
        })?;
        layout.end = layout.end.max(1.0);
        layout.assign_rows();
        Ok(layout)
    }

    fn add_site(&mut self, name: &str) -> usize {
        self.sites.push(Site {
            name: clip(name, 200).into_owned(),
            ..Site::default()
        });
        self.sites.len() - 1
    }

    /// A worker is named when it is launched, and again when it connects.
    fn name_worker(&mut self, id: u64, site: usize, name: &str) -> Result<(), String> {
        let name = clip(name, 200).into_owned();
        if let Some(&known) = self.by_id.get(&id) {
            self.workers[known].name = name;
            return Ok(());
        }
        if self.workers.len() == MOST_WORKERS {
            return Err(format!("the trace has more than {MOST_WORKERS} workers"));
        }
        self.by_id.insert(id, self.workers.len());
        self.sites[site].workers.push(self.workers.len());
        self.workers.push(Worker { name, site, row: 0 });
        Ok(())
    }

    /// Small sites keep a row per worker, and the others share what is left equally.
    fn assign_rows(&mut self) {
        let needed = |most: usize| -> usize {
            let rows = self.sites.iter().map(|site| site.workers.len().min(most));
            rows.sum()
        };
        let most = (1..=ROWS).rfind(|&most| needed(most) <= ROWS).unwrap_or(1);
        for site in &mut self.sites {
            let (first, each) = (self.rows.len(), site.workers.len().div_ceil(most).max(1));
            for (at, group) in site.workers.chunks(each).enumerate() {
                for &worker in group {
                    self.workers[worker].row = self.rows.len();
                }
                self.rows.push(Row {
                    first_worker: group[0],
                    offset: at * each,
                    count: group.len(),
                });
            }
            site.rows = first..self.rows.len();
        }
    }
}
