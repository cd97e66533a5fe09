//! Real faults in real processes. Each test is a `scenario`: its client runs as a child, and the
//! test fails if that hangs, or leaves a process or a temporary file behind.

mod bounds;
mod clients;
mod common;
mod crashes;
mod events;
mod limits;
mod native;
mod partitions;
mod routines;
mod scenario;
mod slow_disk;
mod stalls;
mod subject;
mod transports;
