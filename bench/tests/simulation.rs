//! Small runs of the simulation that the suite `simulation` runs at full size.

use ninf_bench::simulation::{Costs, DAY, Plan, run};

const COSTS: Costs = Costs {
    exchange: 50e-6,
    task: 5e-6,
};
const PLAN: Plan = Plan {
    workers: 600,
    sites: 3,
    workers_per_agent: 100,
    task: 1.0,
    spread: 0.1,
    round_trip: 0.1,
    client: COSTS,
    agent: COSTS,
    queue: 1.0,
    walltime: None,
    faults: None,
    upkeep: 0.1,
    span: (8.0, 20.0),
};

#[test]
fn agents_are_sent_tasks_ahead_so_that_the_round_trip_costs_their_workers_nothing() {
    let figures = run(PLAN, 1, drop);
    assert_eq!(figures.right, figures.tasks);
    // Without that they could be busy for only ten elevenths of the time.
    assert!((0.97..=1.0).contains(&figures.busy), "{figures:?}");
}

#[test]
fn no_task_is_lost_with_a_site_a_queue_or_a_worker() {
    let plan = Plan {
        workers: 48,
        sites: 4,
        workers_per_agent: 6,
        task: 1800.0,
        spread: 0.5,
        queue: 300.0,
        walltime: Some(DAY / 4.0),
        faults: Some(DAY / 6.0),
        upkeep: 300.0,
        span: (0.0, 4.0 * DAY),
        ..PLAN
    };
    for seed in 0..8 {
        let figures = run(plan, seed, drop);
        assert_eq!(figures.right, figures.tasks, "seed {seed}");
        assert!(
            figures.runs > figures.tasks && (0.8..=1.0).contains(&figures.busy),
            "seed {seed}: {figures:?}"
        );
    }
}
