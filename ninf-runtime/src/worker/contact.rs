//! Where a job's workers report, as text that needs no quoting in any shell or scheduler.

use std::fmt;

use crate::transport::PublicKey;

/// Holds a [`Contact`], and marks a process as a worker.
pub(crate) const CONTACT_VARIABLE: &str = "NINF_WORKER";

/// A contact holds nothing secret.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Contact {
    pub job: u64,
    /// The name of the client's Unix socket, for workers on its own host.
    pub local: Option<String>,
    /// Names and addresses at which the client may be listening, all on `port`.
    pub hosts: Vec<String>,
    pub port: u16,
    /// The client's host name. A worker that has the same tries loopback first.
    pub home: Option<String>,
    /// The client's public key, for TLS.
    pub key: Option<PublicKey>,
    /// Direct TCP goes without TLS. The way through a login node never does.
    pub in_clear: bool,
    /// The size of an MPI job.
    pub ranks: Option<u32>,
    /// The client wants a checksum of the worker's executable.
    pub asks_build: bool,
}

/// The value of `name:value` among fields joined by `+`. Unknown fields are ignored.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split('+')
        .find_map(|field| field.strip_prefix(name)?.strip_prefix(':'))
}

pub(super) fn list<'a>(text: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    field(text, name)
        .unwrap_or_default()
        .split(',')
        .filter(|item| !item.is_empty())
}

impl Contact {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let owned = |name| field(text, name).map(str::to_owned);
        Some(Self {
            job: field(text, "job")?.parse().ok()?,
            local: owned("local"),
            hosts: list(text, "hosts").map(str::to_owned).collect(),
            port: field(text, "port").unwrap_or("0").parse().ok()?,
            home: owned("home"),
            key: owned("key").map(PublicKey),
            in_clear: field(text, "clear").is_some(),
            ranks: field(text, "ranks").and_then(|ranks| ranks.parse().ok()),
            asks_build: field(text, "build").is_some(),
        })
    }
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job:{}", self.job)?;
        if self.port != 0 {
            write!(f, "+hosts:{}+port:{}", self.hosts.join(","), self.port)?;
        }
        if self.in_clear {
            f.write_str("+clear:1")?;
        }
        if self.asks_build {
            f.write_str("+build:1")?;
        }
        if let Some(ranks) = self.ranks {
            write!(f, "+ranks:{ranks}")?;
        }
        let optional = [
            ("local", self.local.as_ref()),
            ("home", self.home.as_ref()),
            ("key", self.key.as_ref().map(|key| &key.0)),
        ];
        optional
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .try_for_each(|(name, value)| write!(f, "+{name}:{value}"))
    }
}
