//! Workers over ssh, against the servers of `tests/testbed/run`. Workers are this binary again,
//! running the same test up to `init`, so every test starts with `Bed::new`.

mod addresses;
mod common;
mod data;
mod examples;
mod failures;
mod logins;
mod paths;
mod processes;
mod prompts;
mod reconnection;
mod routines;
mod security;
mod staging;
