//! Programs that are built and run against an installed tree, as a user without Rust would.

mod advice;
mod agents;
mod api;
mod bindings;
mod builds;
mod callbacks;
mod clusters;
mod commands;
mod configuration;
mod crashes;
mod debugger;
mod examples;
mod isolation;
mod journals;
mod map;
mod matrices;
mod mpi;
mod ninfg_programs;
mod ninfg_tools;
mod omnirpc;
mod programs;
mod runs;
mod serve;
mod templates;
