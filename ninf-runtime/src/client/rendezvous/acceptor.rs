//! Checking that a connection comes from one of this run's workers, and handing it to its job.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use crate::client::Route;
use crate::client::job::Job;
use crate::transport::{
    FIRST_TLS_BYTE, Identity, Link, Memory, Secret, Side, Socket, Tls, accepting,
};
use crate::wire::{Challenge, Greeting, Hello, Kind, Proof, Welcome};
use crate::{Error, ErrorKind, Result, lock, os};

/// A worker speaks as soon as it has connected.
const GREETING_LIMIT: Duration = Duration::from_secs(60);

/// A verified link, its `Hello`, whether it has TLS, and any shared memory that it offers.
type Identified = (Box<dyn Link>, Hello, bool, Option<OwnedFd>);

pub(super) struct Acceptor {
    pub secret: Secret,
    pub identity: Identity,
    tls: OnceLock<Option<Arc<rustls::ServerConfig>>>,
    jobs: Mutex<HashMap<u64, Weak<Job>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Listener {
    /// The peer is a worker or the relay, run by this user on this host.
    Local,
    /// The peer has connected to this address of ours.
    Network(std::net::SocketAddr),
}

impl Acceptor {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            secret: Secret::new()?,
            identity: Identity::new()?,
            tls: OnceLock::new(),
            jobs: Mutex::default(),
        })
    }

    pub fn expect(&self, number: u64, job: &Arc<Job>) {
        let mut jobs = lock(&self.jobs);
        jobs.retain(|_, job| job.strong_count() > 0);
        jobs.insert(number, Arc::downgrade(job));
    }

    pub async fn listen_locally(self: Arc<Self>, socket: tokio::net::UnixListener) {
        loop {
            match socket
                .accept()
                .await
                .and_then(|(stream, _)| Socket::unix(stream.into_std()?))
            {
                Ok(link) if os::is_same_user(link.socket()) => {
                    drop(tokio::spawn(self.clone().admit(link, Listener::Local)))
                }
                Ok(_) => {}
                Err(error) => self.cannot_accept(error).await,
            }
        }
    }

    pub async fn cannot_accept(&self, error: io::Error) {
        // Any other error concerns one connection, which may be a stranger's.
        if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
            let error = Error::system("accept a worker's connection", error);
            let jobs: Vec<_> = lock(&self.jobs)
                .values()
                .filter_map(Weak::upgrade)
                .collect();
            jobs.iter().for_each(|job| job.fail_waiting(&error));
            // The connection stays in the backlog until a descriptor is free.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        tokio::task::yield_now().await;
    }

    /// A peer that fails here learns nothing, and its handle goes on waiting for a real worker.
    pub async fn admit(self: Arc<Self>, socket: Socket, listener: Listener) {
        let Ok(Some((mut link, hello, encrypted, file))) =
            tokio::time::timeout(GREETING_LIMIT, self.identify(socket)).await
        else {
            return;
        };
        let job = lock(&self.jobs).get(&hello.job).and_then(Weak::upgrade);
        match job {
            Some(job) if matches!(listener, Listener::Network(reached) if !encrypted && !job.admits_in_clear(hello.address, reached)) =>
                {}
            Some(job) => {
                let memory = file.as_ref().and_then(Memory::accept);
                job.seat(&hello, Route::new(&hello, encrypted), link, memory)
            }
            None => link.say(Kind::Welcome, &Welcome::NotNeeded),
        }
    }

    /// The link once its peer has proved that it knows the secret.
    pub async fn identify(&self, socket: Socket) -> Option<Identified> {
        let (first, file) = loop {
            match socket.peek() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    os::ready(socket.socket().clone(), false).await
                }
                first => break first.ok()?,
            }
        };
        let encrypted = first == FIRST_TLS_BYTE;
        let mut link: Box<dyn Link> = match encrypted {
            false => Box::new(socket),
            true => {
                let config = self.tls.get_or_init(|| {
                    accepting(&self.identity, self.secret.worker_identity().public()).ok()
                });
                Box::new(Tls::accept(socket, config.clone()?).ok()?)
            }
        };
        match self.challenge(&mut *link).await {
            Ok(hello) => Some((link, hello?, encrypted, file)),
            Err(error) => {
                // Any frame shows a worker of another release which version this is.
                if error.kind() == ErrorKind::Protocol {
                    link.say(Kind::Challenge, &());
                }
                None
            }
        }
    }

    async fn challenge(&self, link: &mut dyn Link) -> Result<Option<Hello>> {
        let mut greeting = Greeting::default();
        greeting.expect(Kind::Hello);
        hear(link, &mut greeting).await?;
        let (hello, said) = (greeting.heard::<Hello>()?, greeting.body().to_vec());
        let nonce = os::random_hex(16).map_err(|error| Error::system("make a challenge", error))?;
        greeting.say(
            Kind::Challenge,
            &Challenge {
                proof: self.secret.prove(Side::Client, &said, &nonce),
                nonce: nonce.clone(),
            },
        );
        greeting.expect(Kind::Proof);
        hear(link, &mut greeting).await?;
        let Proof(proof) = greeting.heard()?;
        Ok(self
            .secret
            .verify(Side::Worker, &said, &nonce, &proof)
            .then_some(hello))
    }
}

async fn hear(link: &mut dyn Link, greeting: &mut Greeting) -> Result<()> {
    while !link.exchange(greeting)? {
        os::ready(link.socket().clone(), link.wants_turn()).await;
    }
    Ok(())
}
