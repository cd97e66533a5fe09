//! The empty process whose start is the floor for a worker's.

fn main() {}
