//! The far end: an invoke server on the site, which lasts as long as the near end can reach it.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::{Signal, geteuid};

use super::mux::{Link, Mux, News, Side};
use super::reattach_point::ReattachPoint;
use super::resumable_stream::ResumableStream;
use super::{BORROWED, NOTIFICATIONS, RECONNECT, REQUESTS, SAVED, SHELL, VERSION, relay_listener};
use crate::drivers::{self, Driver};
use crate::error::explain;
use crate::options::{DRY_RUN, RELAY, RELAY_ADDRESS};
use crate::protocol::job_create::Job;
use crate::server::jobs::{JobKey, PendingJob};
use crate::{ENV_RELAY, JobRequest, lock, os, random, server, spawn_thread};

/// How long an ended server keeps the link, for its last notifications to cross.
const LINGER: Duration = Duration::from_secs(2);
/// The most sockets of the client that jobs may name. A client has one.
const MAX_RELAYS: usize = 256;

/// Serves as the far end. It first prints `token`, so that the near end can skip the login's output.
pub fn serve(kind: &str, token: &str, link: Link) -> io::Result<()> {
    let grace = std::env::var(RECONNECT)
        .ok()
        .and_then(|ms| ms.parse::<u32>().ok());
    let grace = Duration::from_millis(grace.unwrap_or(0).into());
    os::clear_variable(RECONNECT);
    return_borrowed_variables();
    // A C program does not ignore SIGPIPE, and we must outlive the link to clean up.
    os::on_signals(&[Signal::PIPE], || ())?;
    let inner = drivers::start(kind)?;
    let reattach_point = (!grace.is_zero()).then(ReattachPoint::new).transpose()?;
    let mut greeting = format!("\n{token} serving {VERSION}").into_bytes();
    if let Some(reattach_point) = &reattach_point {
        greeting.push(b' ');
        greeting.extend(reattach_point.address());
    }
    greeting.push(b'\n');
    rustix::io::write(&link.output, &greeting)?;

    let Some(reattach_point) = reattach_point else {
        let (mux, news) = Mux::start(link, Side::Far)?;
        return serve_on(mux, news, kind, inner);
    };
    let (resumable, lasting) = ResumableStream::new(Side::Far, grace)?;
    let (mux, news) = Mux::start(lasting, Side::Far)?;
    let carried = mux.clone();
    let holder = spawn_thread("ninf-resume", move || {
        reattach_point.hold(resumable, link, &carried, grace)
    })?;
    let served = serve_on(mux.clone(), news, kind, inner);
    mux.close();
    let _ = holder.join();
    served
}

fn serve_on(mux: Mux, news: Receiver<News>, kind: &str, inner: Arc<dyn Driver>) -> io::Result<()> {
    let (found, control) = mpsc::channel();
    let attacher = mux.clone();
    spawn_thread("ninf-streams", move || attach(&attacher, &news, &found))?;
    let (Ok(requests), Ok(notifications)) = (control.recv(), control.recv()) else {
        inner.shut_down();
        return Ok(());
    };
    let streams = [requests.try_clone()?, requests, notifications.try_clone()?];
    let driver = Arc::new(FarEndDriver {
        inner,
        mux,
        relays: Mutex::default(),
        relay_ports: drivers::is_batch(kind).then(Mutex::default),
    });
    server::run(|| Ok(driver), streams.map(OwnedFd::from))?;
    let _ = notifications.shutdown(Shutdown::Write);
    let _ = control.recv_timeout(LINGER);
    Ok(())
}

fn return_borrowed_variables() {
    let names = std::env::var(BORROWED).unwrap_or_default();
    for name in names.split_whitespace().filter(|name| !name.contains('=')) {
        let saved = format!("{SAVED}{name}");
        match std::env::var_os(&saved) {
            Some(value) => os::set_variable(name, &value),
            None => os::clear_variable(name),
        }
        os::clear_variable(&saved);
    }
    os::clear_variable(BORROWED);
}

/// Serves the streams that the near end opens. The first two go to `control`.
fn attach(mux: &Mux, news: &Receiver<News>, control: &Sender<UnixStream>) {
    while let Ok(News::Opened { stream, target }) = news.recv() {
        let socket = UnixStream::pair().ok().and_then(|(ours, carried)| {
            match &target[..] {
                REQUESTS | NOTIFICATIONS => control.send(ours).ok()?,
                SHELL => start_shell(ours.into()).ok()?,
                _ => return None,
            }
            Some(carried)
        });
        mux.attach(stream, socket);
    }
}

/// The shell ends with its input.
fn start_shell(socket: OwnedFd) -> io::Result<()> {
    let mut shell = Command::new("/bin/sh")
        .stdin(socket.try_clone()?)
        .stdout(socket.try_clone()?)
        .stderr(socket)
        .spawn()?;
    spawn_thread("ninf-shell", move || drop(shell.wait())).map(drop)
}

/// Any driver, with what only the far end can add to a job.
struct FarEndDriver {
    inner: Arc<dyn Driver>,
    mux: Mux,
    /// For each socket of the client, the name of ours that leads to it.
    relays: Mutex<HashMap<OsString, String>>,
    /// For each socket of the client and list of hosts, the TCP addresses that lead to it. `None`
    /// if workers run on this host, and so need no port.
    relay_ports: Option<Mutex<HashMap<Way, String>>>,
}

type Way = (OsString, Vec<String>);

impl FarEndDriver {
    /// The value of [`ENV_RELAY`].
    fn ways_to(&self, target: &OsString, request: &JobRequest) -> io::Result<String> {
        let local = format!("local:{}", self.relay_to(target)?);
        let is_dry = DRY_RUN.last(&request.options) == Ok(Some(true));
        let Some(relay_ports) = self.relay_ports.as_ref().filter(|_| !is_dry) else {
            return Ok(local);
        };
        let hosts = RELAY_ADDRESS
            .all(&request.options)
            .map_err(io::Error::other)?;
        let hosts = hosts.iter().map(|host| host.to_string_lossy().into());
        let way: Way = (target.clone(), hosts.collect());
        let plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
        if let Some(host) = way
            .1
            .iter()
            .find(|host| host.is_empty() || !host.chars().all(plain))
        {
            let why = format!("{host:?} in `relay_addresses` is not a host name or an address");
            return Err(io::Error::other(why));
        }
        let mut relay_ports = lock(relay_ports);
        if !relay_ports.contains_key(&way) {
            if relay_ports.len() == MAX_RELAYS {
                let why = format!("jobs may name {MAX_RELAYS} lists of addresses at most");
                return Err(io::Error::other(why));
            }
            relay_ports.insert(
                way.clone(),
                relay_listener::open(&self.mux, target.as_bytes(), &way.1)?,
            );
        }
        Ok(format!("{local}+tcp:{}", relay_ports[&way]))
    }

    fn relay_to(&self, target: &OsString) -> io::Result<String> {
        let mut relays = lock(&self.relays);
        if let Some(name) = relays.get(target) {
            return Ok(name.clone());
        }
        if relays.len() == MAX_RELAYS {
            let why = format!("jobs may name {MAX_RELAYS} sockets at most");
            return Err(io::Error::other(why));
        }
        let name = format!("ninf-relay-{:016x}", random());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        let (mux, leads_to) = (self.mux.clone(), target.clone());
        spawn_thread("ninf-accept", move || {
            for socket in listener.incoming() {
                match socket {
                    // An abstract socket has no file mode to keep other users out.
                    Ok(socket) if socket_peercred(&socket).is_ok_and(|c| c.uid == geteuid()) => {
                        mux.open(leads_to.as_bytes(), socket);
                    }
                    Ok(_) => {}
                    // The process is out of descriptors until some worker ends.
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        })?;
        relays.insert(target.clone(), name.clone());
        Ok(name)
    }
}

fn expand_home(path: &mut PathBuf) {
    if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), std::env::home_dir()) {
        *path = home.join(rest);
    }
}

impl Driver for FarEndDriver {
    fn features(&self) -> &'static [&'static str] {
        self.inner.features()
    }

    fn create(&self, mut job: Job, pending: PendingJob) {
        let request = &mut job.request;
        expand_home(&mut request.executable);
        request.work_directory.iter_mut().for_each(expand_home);
        if let Ok(Some(target)) = RELAY.last(&request.options) {
            let value = match self.ways_to(&target, request) {
                Ok(ways) => ways,
                Err(error) => {
                    return pending.refuse(format!("cannot start the relay: {}", explain(&error)));
                }
            };
            request.environment.push((ENV_RELAY.into(), value.into()));
        }
        self.inner.create(job, pending);
    }

    fn destroy(&self, job: JobKey) {
        self.inner.destroy(job);
    }

    fn kill_worker(&self, job: JobKey, index: u32) {
        self.inner.kill_worker(job, index);
    }

    fn shut_down(&self) {
        self.inner.shut_down();
    }
}
