//! Where workers dial back to: one Unix socket, and a TCP port only if a site needs one.

mod acceptor;
mod port;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::task::AbortHandle;

use self::acceptor::Acceptor;
use self::port::Port;
use super::job::Job;
use super::supervisor;
use crate::config::{PathChoice, Settings};
use crate::transport::Secret;
use crate::worker::Contact;
use crate::{Error, Result, lock, os};

pub(super) struct Rendezvous {
    acceptor: Arc<Acceptor>,
    local_name: String,
    next_worker: AtomicU64,
    ports: Mutex<Vec<Port>>,
    _listening: Task,
}

/// A task that ends when this is dropped.
struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Rendezvous {
    pub fn open() -> Result<Self> {
        let runtime = supervisor::runtime()?;
        let _context = runtime.enter();
        let open = || {
            let local_name = format!("ninf-{}", os::random_hex(12)?);
            let socket = UnixListener::bind_addr(&os::local_address(&local_name)?)?;
            socket.set_nonblocking(true)?;
            let (socket, acceptor) = (
                tokio::net::UnixListener::from_std(socket)?,
                Arc::new(Acceptor::new()?),
            );
            let _listening = Task(
                runtime
                    .spawn(acceptor.clone().listen_locally(socket))
                    .abort_handle(),
            );
            let (next_worker, ports) = (AtomicU64::new(1), Mutex::default());
            std::io::Result::Ok(Self {
                acceptor,
                local_name,
                next_worker,
                ports,
                _listening,
            })
        };
        open().map_err(|error| Error::system("listen for workers", error))
    }

    pub fn local_name(&self) -> &str {
        &self.local_name
    }

    pub fn secret(&self) -> &Secret {
        &self.acceptor.secret
    }

    /// Numbers `count` workers. The first number also names their job.
    pub fn reserve(&self, count: usize) -> u64 {
        self.next_worker.fetch_add(count as u64, Ordering::Relaxed)
    }

    pub fn expect(&self, number: u64, job: &Arc<Job>) {
        self.acceptor.expect(number, job);
    }

    /// What a job's workers are told. This opens a port if the site needs one.
    pub fn contact(&self, job: u64, site: &Settings) -> Result<Contact> {
        let mut contact = Contact {
            job,
            ..Contact::default()
        };
        if site.is_local {
            return Ok(Contact {
                local: Some(self.local_name.clone()),
                ..contact
            });
        }
        (contact.key, contact.in_clear) = (Some(self.acceptor.identity.public()), !site.encrypt);
        if site.path == PathChoice::Relay {
            return Ok(contact);
        }
        contact.hosts = site.client_addresses.clone();
        let loopback = |host: &String| match host.as_str() {
            "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            _ => host.parse().ok().filter(IpAddr::is_loopback),
        };
        let only = contact
            .hosts
            .iter()
            .map(loopback)
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.last().copied());
        if contact.hosts.is_empty() {
            contact.hosts = crate::os::own_addresses()
                .iter()
                .map(ToString::to_string)
                .collect();
            let is_plain = |name: &String| {
                name.chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
            };
            contact.home = Some(os::host_name()).filter(is_plain);
        }
        let mut ports = lock(&self.ports);
        if let Some(port) = ports
            .iter()
            .find(|port| port.suits(only, site.ports.as_ref()))
        {
            return Ok(Contact {
                port: port.number,
                ..contact
            });
        }
        match Port::open(&self.acceptor, only, site.ports.clone()) {
            Ok(port) => {
                contact.port = port.number;
                ports.push(port);
            }
            // The relay needs no port.
            Err(_) if site.path == PathChoice::Auto && site.kind.ends_with("ssh") => {
                contact.home = None
            }
            Err(error) => return Err(error),
        }
        Ok(contact)
    }
}
