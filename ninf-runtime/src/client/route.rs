//! The way by which a worker has connected.

use std::fmt;
use std::net::SocketAddr;

use crate::wire::{Hello, Part};

/// How a worker reaches its client, from [`Handle::route`](crate::Handle::route).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// The worker's cores and memory.
    pub(super) hardware: (u32, u64),
    pub(crate) build: Vec<Part>,
    host: String,
    address: Option<SocketAddr>,
    relayed: bool,
    encrypted: bool,
    shared: bool,
}

impl Route {
    pub(super) fn new(hello: &Hello, encrypted: bool) -> Self {
        Self {
            hardware: (hello.machine.cores, hello.machine.memory),
            build: hello.build.clone(),
            host: hello.host.clone(),
            address: hello.address,
            relayed: hello.relayed,
            encrypted,
            shared: false,
        }
    }

    pub(super) fn through_memory(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// Whether calls go through memory that the worker shares with this process.
    pub fn is_shared_memory(&self) -> bool {
        self.shared
    }

    /// The name of the worker's host.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Whether it goes through the site's ssh connection.
    pub fn is_relayed(&self) -> bool {
        self.relayed
    }

    /// Whether it has TLS of its own. The relay is protected by ssh in any case.
    pub fn is_encrypted(&self) -> bool {
        self.encrypted
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protection = if self.encrypted {
            "with TLS"
        } else {
            "in clear"
        };
        match (self.address, self.relayed) {
            _ if self.shared => f.write_str("shared memory on this host"),
            (None, false) => f.write_str("a Unix socket on this host"),
            (None, true) => f.write_str("relayed over ssh"),
            (Some(address), false) => write!(f, "direct TCP to {address}, {protection}"),
            (Some(address), true) => write!(
                f,
                "TCP to the login node at {address}, {protection}, and relayed over ssh"
            ),
        }
    }
}
