//! How a new worker learns where its client is, and joins it.

use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use ninf_invoke::{ENV_RELAY, ENV_SCRATCH, ENV_SECRET, ENV_WORKER_INDEX};

use super::contact::{CONTACT_VARIABLE, Contact, field, list};
use super::dial::{Address, Candidate, Dialler};
use super::rejoin::{Rejoin, under};
use crate::os::files::Scratch;
use crate::transport::{Link, Memory, Secret, dialling};
use crate::wire::{Hello, Welcome};
use crate::{Error, ErrorKind, Result, os};

/// A worker that cannot join prints this first. The client looks for it in the error output.
pub(crate) const UNREACHABLE: &str = "ninf: cannot reach the client";
/// When the worker's allocation ends, in seconds since the epoch.
const DEADLINE_VARIABLE: &str = "NINF_DEADLINE";

const LOOKUP_LIMIT: Duration = Duration::from_secs(20);
const LOOKUP_LIMIT_WITH_RELAY: Duration = Duration::from_secs(1);

pub(super) struct Joined {
    pub link: Box<dyn Link>,
    pub entry: Option<String>,
    pub scratch: Scratch,
    pub rejoin: Rejoin,
}

fn seconds_until(end: &str) -> Option<u64> {
    let now = std::time::UNIX_EPOCH.elapsed().ok()?;
    let end = std::time::Duration::from_secs(end.parse().ok()?);
    Some(end.saturating_sub(now).as_secs())
}

/// What a worker finds in its environment. Its routines see only its index and its scratch folder.
pub(super) struct Invitation {
    pub contact: Contact,
    secret: Option<String>,
    scratch: PathBuf,
    index: Option<String>,
    deadline: Option<String>,
    relay: Option<String>,
}

impl Invitation {
    pub fn take(contact: &OsStr) -> Result<Self> {
        let text = |name| os::take_variable(name).and_then(|value| value.into_string().ok());
        let contact = contact.to_str().and_then(Contact::parse);
        Ok(Self {
            contact: contact
                .ok_or_else(|| failed(format!("${CONTACT_VARIABLE} is malformed; unset it")))?,
            secret: text(ENV_SECRET),
            scratch: name_scratch()?,
            index: std::env::var(ENV_WORKER_INDEX).ok(),
            deadline: text(DEADLINE_VARIABLE),
            relay: text(ENV_RELAY),
        })
    }
}

/// Returns the scratch folder, or names one if a foreign invoke server has not.
fn name_scratch() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os(ENV_SCRATCH) {
        return Ok(folder.into());
    }
    let name = os::random_hex(12).map_err(|error| Error::system("name a folder", error))?;
    let folder = std::env::temp_dir().join(format!("ninf-{name}"));
    os::set_variable(ENV_SCRATCH, folder.as_os_str());
    Ok(folder)
}

fn failed(why: String) -> Error {
    Error::new(ErrorKind::Launch, why)
}

/// Joins the client, or returns `None` if the client no longer needs this worker.
pub(super) fn join(invitation: Invitation, is_of_a_pool: bool) -> Result<Option<Joined>> {
    let contact = invitation.contact;
    let mut build = Vec::from_iter(contact.asks_build.then(super::build::executable).flatten());
    if is_of_a_pool {
        build.extend(super::build::libraries());
    }
    let secret = invitation.secret.map(Secret::from_text);
    let secret =
        secret.ok_or_else(|| failed(format!("its invoke server did not pass on ${ENV_SECRET}")))?;
    let hello = Hello {
        job: contact.job,
        index: invitation.index.and_then(|index| index.parse().ok()),
        host: os::host_name(),
        pid: std::process::id(),
        machine: crate::Machine::of_this_process(),
        time_left: invitation.deadline.and_then(|end| seconds_until(&end)),
        build,
        ..Hello::default()
    };
    let tls = contact
        .key
        .clone()
        .map(|key| dialling(&secret.worker_identity(), key));
    let tls = tls
        .transpose()
        .map_err(|error| failed(format!("TLS cannot be set up: {error}")))?;
    let tiers = tiers(&contact, &hello.host, &invitation.relay.unwrap_or_default());

    let (memory, file) = contact.local.as_ref().and_then(|_| Memory::offer()).unzip();
    let mut dialler = Dialler {
        memory: file,
        tiers,
        secret,
        in_clear: contact.in_clear,
        tls,
        hello,
    };
    let (link, welcome, way) = dialler.connect()?;
    Ok(match welcome {
        Welcome::Accepted {
            worker,
            entry,
            terms,
        } => {
            (dialler.hello.resumes, dialler.memory) = (Some(worker), None);
            let link = match memory.filter(|_| terms.shared) {
                Some(memory) => Box::new(memory.for_worker(link.socket().clone())),
                None => under(terms, link),
            };
            // A failure shows when the folder is used, which most routines never do.
            let _ = (std::fs::DirBuilder::new().mode(0o700)).create(&invitation.scratch);
            Some(Joined {
                link,
                entry,
                scratch: Scratch::Private(invitation.scratch),
                rejoin: Rejoin {
                    dialler,
                    way,
                    terms,
                },
            })
        }
        Welcome::NotNeeded => None,
    })
}

/// The ways to the client, best first. Those in one tier are tried at the same time.
fn tiers(contact: &Contact, host: &str, relay: &str) -> Vec<Vec<Candidate>> {
    let local = |name: &str, relayed| Candidate {
        address: Address::Local(name.to_owned()),
        relayed,
    };
    let patience = if relay.is_empty() {
        LOOKUP_LIMIT
    } else {
        LOOKUP_LIMIT_WITH_RELAY
    };
    let tcp = |names: Vec<String>, relayed| {
        resolve(names, patience)
            .into_iter()
            .map(|address| Candidate { address, relayed })
            .collect()
    };
    let with_port = |host: &String| match host.contains(':') {
        true => format!("[{host}]:{}", contact.port),
        false => format!("{host}:{}", contact.port),
    };
    let loopback = Candidate {
        address: Address::Tcp((Ipv4Addr::LOCALHOST, contact.port).into()),
        relayed: false,
    };
    let mut tiers: Vec<Vec<Candidate>> = vec![
        contact
            .local
            .iter()
            .map(|name| local(name, false))
            .collect(),
        Some(loopback)
            .filter(|_| contact.home.as_deref() == Some(host))
            .into_iter()
            .collect(),
        tcp(contact.hosts.iter().map(with_port).collect(), false),
        field(relay, "local")
            .map(|name| local(name, true))
            .into_iter()
            .collect(),
        tcp(list(relay, "tcp").map(str::to_owned).collect(), true),
    ];
    tiers.retain(|tier| !tier.is_empty());
    tiers
}

/// Looks names up all at once. A firewall that drops lookups must not use up the start's time.
fn resolve(names: Vec<String>, patience: Duration) -> Vec<Address> {
    let look_up = |name: String| {
        let (sender, found) = channel();
        match name.parse::<SocketAddr>() {
            Ok(address) => drop(sender.send(Ok(vec![address]))),
            Err(_) => {
                let name = name.clone();
                let _ = std::thread::Builder::new()
                    .name("ninf-lookup".to_owned())
                    .spawn(move || sender.send(name.to_socket_addrs().map(Iterator::collect)));
            }
        }
        (name, found)
    };
    let (lookups, deadline) = (
        names.into_iter().map(look_up).collect::<Vec<_>>(),
        Instant::now() + patience,
    );
    let addresses = lookups.into_iter().flat_map(|(name, found)| {
        match found.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Ok(found)) => found.into_iter().map(Address::Tcp).collect(),
            Ok(Err(error)) => vec![Address::Unresolved(name, error.to_string())],
            Err(_) => vec![Address::Unresolved(
                name,
                format!("the name was not resolved in {patience:?}"),
            )],
        }
    });
    addresses.collect()
}
