//! What goes wrong with sites, queues and workers.

use std::collections::BTreeMap;

use ninf_scheduler::WorkerId;

use super::agent::Agent;
use super::{Event, Up, World};

/// A silent agent is given up after this long.
const SILENCE: f64 = 120.0;

/// Until when a site has each kind of fault.
#[derive(Default)]
pub(super) struct Site {
    pub down_until: f64,
    /// Its queue starts no job.
    pub stalled_until: f64,
    /// Its queue takes no job.
    pub refuses_until: f64,
}

/// Makes one fault, which lasts up to the mean time between two, and plans the next.
pub(super) fn strike(agents: &mut BTreeMap<WorkerId, Agent>, world: &mut World) {
    let (now, mean) = (world.now, world.plan.faults.unwrap_or_default());
    let (site, kind) = (
        world.random.usize(..world.sites.len()),
        world.random.usize(..3),
    );
    let end = now + mean * world.random.f64();
    world.figures.faults[kind] += 1;
    match kind {
        0 => {
            world.sites[site].down_until = end;
            for (id, agent) in agents.extract_if(.., |_, it| it.site == site) {
                agent.end(world);
                world.at(now + SILENCE, Event::ToClient(id, Up::Lost));
            }
        }
        1 if world.random.bool() => world.sites[site].stalled_until = end,
        1 => world.sites[site].refuses_until = end,
        _ => {
            let count = world.random.usize(1..=world.plan.workers_per_agent);
            (agents.values_mut().filter(|it| it.site == site)).for_each(|it| it.kill(count, world));
        }
    }
    let next = now + 2.0 * mean * world.random.f64();
    if next < world.plan.span.1 {
        world.at(next, Event::Fault);
    }
}
