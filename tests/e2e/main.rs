//! End-to-end tests, in one binary because linking is slow.
//!
//! Workers are this binary again, running the same test up to `init`. So every test starts with
//! one of the helpers in `support` that call it.

mod arguments;
mod callbacks;
mod cases;
mod common;
mod cycles;
mod dynamic;
mod files;
mod futures;
mod languages;
mod libraries;
mod objects;
mod omnirpc;
mod processes;
mod routines;
mod sections;
mod sessions;
mod standalone;
mod stubs;
mod traces;
mod types;
mod views;
