//! Racing the ways to the client. The first peer to prove that it is the client wins.

use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::transport::{Link, Secret, Side, Socket, Tls};
use crate::wire::{Challenge, Greeting, Hello, Kind, Proof, Welcome};
use crate::{Error, ErrorKind, Result, os};

/// The next route is tried too after this much silence. A firewall may drop packets silently, and
/// this is more than a round trip on nearly any link.
const HEAD_START: Duration = Duration::from_millis(300);
/// The wait is longer once a peer has accepted, but has not shown that it is the client.
const ANSWERED_HEAD_START: Duration = Duration::from_secs(5);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// A client answers at once, unless thousands of workers arrive together.
const GREETING_LIMIT: Duration = Duration::from_secs(45);
/// Dialling is repeated, since a crowded client may hang up before the greeting ends.
const ROUNDS: u32 = 4;

#[derive(Clone, PartialEq)]
pub(super) enum Address {
    Local(String),
    Tcp(SocketAddr),
    /// A name, and why it has no address.
    Unresolved(String, String),
}

#[derive(Clone, PartialEq)]
pub(super) struct Candidate {
    pub address: Address,
    /// The address leads to the invoke server, which carries the connection over ssh.
    pub relayed: bool,
}

pub(super) struct Dialler {
    pub tiers: Vec<Vec<Candidate>>,
    pub secret: Secret,
    /// Direct TCP goes without TLS.
    pub in_clear: bool,
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub hello: Hello,
    /// The descriptor of the shared memory that is offered to a client on this host.
    pub memory: Option<OwnedFd>,
}

/// How long each step of an attempt may take, and until when all may go on.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub connect: Duration,
    pub greeting: Duration,
    pub until: Option<Instant>,
}

pub(super) type Connected = (Box<dyn Link>, Welcome, Candidate);

/// Why no way worked.
pub(super) struct Failure {
    pub error: Error,
    /// The ways at which nothing listens.
    pub refused: Vec<Candidate>,
    was_hung_up: bool,
}

struct Attempt<'a> {
    candidate: &'a Candidate,
    since: Instant,
    phase: Phase,
}

enum Phase {
    Connecting(Socket),
    /// The socket waits its turn, so that a client with several addresses gets one handshake.
    Connected(Socket),
    Greeting {
        link: Box<dyn Link>,
        greeting: Greeting,
        hello: Vec<u8>,
    },
    /// The error is `Closed` if nothing listens there, and `WorkerLost` if the peer hung up.
    Failed(Error),
}

impl Dialler {
    pub fn connect(&self) -> Result<Connected> {
        let (patience, mut round) = (
            Patience {
                connect: CONNECT_LIMIT,
                greeting: GREETING_LIMIT,
                until: None,
            },
            1,
        );
        loop {
            match self.try_once(patience) {
                Err(failure) if failure.was_hung_up && round < ROUNDS => {
                    std::thread::sleep(round * Duration::from_millis(50))
                }
                result => return result.map_err(|failure| failure.error),
            }
            round += 1;
        }
    }

    pub fn try_once(&self, patience: Patience) -> std::result::Result<Connected, Failure> {
        let mut attempts = Vec::new();
        self.race(&mut attempts, patience).ok_or_else(|| {
            let ended_by = |kind| attempts.iter().filter(move |attempt| matches!(&attempt.phase, Phase::Failed(why) if why.kind() == kind));
            let refused = ended_by(ErrorKind::Closed).map(|attempt| attempt.candidate.clone()).collect();
            Failure { error: self.explain(&attempts), refused, was_hung_up: ended_by(ErrorKind::WorkerLost).next().is_some() }
        })
    }

    fn race<'a>(
        &'a self,
        attempts: &mut Vec<Attempt<'a>>,
        patience: Patience,
    ) -> Option<Connected> {
        let (mut tiers, mut tier_began) = (self.tiers.iter().peekable(), Instant::now());
        loop {
            for at in 0..attempts.len() {
                let is_fresh = |other: &Attempt<'_>| {
                    matches!(other.phase, Phase::Greeting { .. })
                        && other.since.elapsed() < HEAD_START
                };
                let may_greet = !attempts.iter().any(is_fresh);
                if let Some((link, welcome)) = self.advance(&mut attempts[at], may_greet, patience)
                {
                    return Some((link, welcome, attempts[at].candidate.clone()));
                }
            }
            let head_start = attempts.iter().filter_map(|attempt| match attempt.phase {
                Phase::Connecting(_) => Some(HEAD_START),
                Phase::Connected(_) | Phase::Greeting { .. } => Some(ANSWERED_HEAD_START),
                Phase::Failed(_) => None,
            });
            let head_start = head_start.max();
            if let Some(tier) =
                tiers.next_if(|_| head_start.is_none_or(|time| tier_began.elapsed() >= time))
            {
                tier_began = Instant::now();
                attempts.extend(tier.iter().map(|candidate| Attempt {
                    candidate,
                    since: tier_began,
                    phase: open(candidate),
                }));
                continue;
            }
            head_start.filter(|_| patience.until.is_none_or(|until| Instant::now() < until))?;
            let sockets: Vec<_> = attempts
                .iter()
                .filter_map(|attempt| match &attempt.phase {
                    Phase::Connecting(socket) => Some((socket.socket().as_fd(), true)),
                    Phase::Greeting { link, .. } => {
                        Some((link.socket().as_fd(), link.wants_turn()))
                    }
                    _ => None,
                })
                .collect();
            os::wait_for_any(&sockets, HEAD_START / 12);
        }
    }

    fn advance(
        &self,
        attempt: &mut Attempt<'_>,
        may_greet: bool,
        patience: Patience,
    ) -> Option<(Box<dyn Link>, Welcome)> {
        let mut joined = None;
        let step = |mut phase| -> Result<Phase> {
            if let Phase::Connecting(socket) = phase {
                phase = match socket.is_connected().map_err(unconnected)? {
                    true => Phase::Connected(socket),
                    false if attempt.since.elapsed() < patience.connect => {
                        return Ok(Phase::Connecting(socket));
                    }
                    false => {
                        return Err(refusal(format!(
                            "no answer in {:?}; a firewall may be dropping packets",
                            patience.connect
                        )));
                    }
                };
            }
            if let Phase::Connected(socket) = phase {
                if !may_greet {
                    return Ok(Phase::Connected(socket));
                }
                (phase, attempt.since) = (
                    self.begin_greeting(attempt.candidate, socket)?,
                    Instant::now(),
                );
            }
            let Phase::Greeting {
                mut link,
                mut greeting,
                hello,
            } = phase
            else {
                return Ok(phase);
            };
            if !link.exchange(&mut greeting)? {
                return match attempt.since.elapsed() < patience.greeting {
                    true => Ok(Phase::Greeting {
                        link,
                        greeting,
                        hello,
                    }),
                    false => Err(refusal(format!(
                        "it accepted the connection, but was silent for {:?}",
                        patience.greeting
                    ))),
                };
            }
            let welcome = self.claim(&mut *link, &greeting.heard()?, &hello, patience.greeting)?;
            joined = Some((link, welcome));
            Ok(Phase::Failed(refusal("")))
        };
        attempt.phase = { step }(std::mem::replace(
            &mut attempt.phase,
            Phase::Failed(refusal("")),
        ))
        .unwrap_or_else(Phase::Failed);
        joined
    }

    fn begin_greeting(&self, candidate: &Candidate, mut socket: Socket) -> Result<Phase> {
        if let Some(Ok(file)) = self.memory.as_ref().map(OwnedFd::try_clone) {
            socket.enclose(file);
        }
        let link: Box<dyn Link> = match (&candidate.address, &self.tls) {
            (Address::Tcp(_), Some(config)) if candidate.relayed || !self.in_clear => {
                Box::new(Tls::dial(socket, config.clone()).map_err(refusal)?)
            }
            _ => Box::new(socket),
        };
        let address = if let Address::Tcp(address) = candidate.address {
            Some(address)
        } else {
            None
        };
        let hello = Hello {
            nonce: os::random_hex(16).map_err(refusal)?,
            address,
            relayed: candidate.relayed,
            ..self.hello.clone()
        };
        let mut greeting = Greeting::default();
        let hello = greeting.say(Kind::Hello, &hello);
        greeting.expect(Kind::Challenge);
        Ok(Phase::Greeting {
            link,
            greeting,
            hello,
        })
    }

    /// Only the winning attempt gets here, so the client accepts this worker once.
    fn claim(
        &self,
        link: &mut dyn Link,
        challenge: &Challenge,
        hello: &[u8],
        limit: Duration,
    ) -> Result<Welcome> {
        if !self
            .secret
            .verify(Side::Client, hello, &challenge.nonce, &challenge.proof)
        {
            return Err(refusal("it does not share this worker's secret"));
        }
        let mut greeting = Greeting::default();
        greeting.say(
            Kind::Proof,
            &Proof(self.secret.prove(Side::Worker, hello, &challenge.nonce)),
        );
        greeting.expect(Kind::Welcome);
        link.greet(&mut greeting, Instant::now() + limit)?;
        greeting.heard()
    }

    fn explain(&self, attempts: &[Attempt<'_>]) -> Error {
        let mut message = String::new();
        for Attempt {
            candidate, phase, ..
        } in attempts
        {
            let Phase::Failed(why) = phase else {
                continue;
            };
            let place = match (&candidate.address, candidate.relayed) {
                (Address::Local(_), false) => "its Unix socket".to_owned(),
                (Address::Local(_), true) => "the relay".to_owned(),
                (Address::Tcp(address), true) => format!("the relay at {address}"),
                (Address::Tcp(address), false) => address.to_string(),
                (Address::Unresolved(name, _), _) => name.clone(),
            };
            message += &format!("\n  {place}: {why}");
        }
        let is_remote = attempts
            .iter()
            .any(|attempt| !matches!(attempt.candidate.address, Address::Local(_)));
        message += match is_remote || attempts.is_empty() {
            true => {
                "\nif the client is still running, set `client_addresses` and `ports` to what this host can reach, or use the ssh relay (`path = \"auto\"`)"
            }
            false => "\nthe client has probably ended",
        };
        refusal(message)
    }
}

fn open(candidate: &Candidate) -> Phase {
    let opened = match &candidate.address {
        Address::Local(name) => Socket::connect_local(name)
            .map(Phase::Connected)
            .map_err(unconnected),
        Address::Tcp(address) => Socket::start_connecting(*address)
            .map(Phase::Connecting)
            .map_err(unconnected),
        Address::Unresolved(_, why) => Err(refusal(why)),
    };
    opened.unwrap_or_else(Phase::Failed)
}

fn refusal(why: impl ToString) -> Error {
    Error::new(ErrorKind::Launch, why.to_string())
}

fn unconnected(error: std::io::Error) -> Error {
    let is_refused = error.kind() == std::io::ErrorKind::ConnectionRefused;
    Error::new(
        if is_refused {
            ErrorKind::Closed
        } else {
            ErrorKind::Launch
        },
        error.to_string(),
    )
}
