//! The batch systems, one file or folder each.

mod common;
mod condor;
mod drmaa;
mod globus;
mod pbs;
mod sge;
mod slurm;
mod srun;

use std::sync::Arc;

use super::scheduler::Scheduler;

type Make = fn() -> Arc<dyn Scheduler>;

/// The schedulers, by kind of site. Making one must not fail or take long: its first job may.
pub const SCHEDULERS: &[(&str, Make)] = &[
    ("slurm", || Arc::new(slurm::Slurm)),
    ("srun", || Arc::new(srun::Srun::default())),
    ("sge", || Arc::new(sge::GridEngine)),
    ("condor", || Arc::new(condor::Condor)),
    ("pbs", || Arc::new(pbs::Pbs::default())),
    ("drmaa", || Arc::new(drmaa::Drmaa::default())),
    ("globus", || Arc::new(globus::Globus::default())),
];
