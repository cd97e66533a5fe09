//! Programs that are built and run against an installed tree, as a user without Rust would.

mod api;
mod callbacks;
mod commands;
mod configuration;
mod examples;
mod map;
mod mpi;
mod ninfg_tools;
mod omnirpc;
mod support;
mod templates;
