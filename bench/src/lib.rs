//! What `ninf-bench` shares with the programs that `bench/peers/run` starts.

pub mod bare;
pub mod simulation;
pub mod tasks;
