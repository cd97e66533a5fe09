//! What a client asks of a worker's store. Each request is a call with the tag `STORE`.

use std::ffi::OsString;
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Form;
use super::file::FileSpec;
use crate::marshal::Bound;
use crate::{Error, Result};

/// A key names one copy on one worker. Keys are never reused, so a late request does no harm.
pub(crate) type Key = u64;

/// Values up to this size travel with calls and replies.
pub(crate) const SMALL: u64 = 256;

#[derive(Serialize, Deserialize)]
pub(crate) enum StoreRequest {
    /// The call's arguments follow, without those that are read from the store.
    Call {
        fingerprint: u64,
        bindings: Vec<Binding>,
    },
    StoreOperation(StoreOperation),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Binding {
    pub position: usize,
    pub read: Option<Read>,
    pub keep: Option<Keep>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Read {
    /// With `is_last` the item is removed, so the routine may change it in place.
    Stored {
        key: Key,
        is_last: bool,
    },
    Small {
        form: Form,
        bytes: Vec<u8>,
    },
    /// As `Stored`, for an array in brackets that goes to Fortran, when the client does not know
    /// its shape yet. The worker refuses a matrix.
    Flat {
        key: Key,
        is_last: bool,
    },
}

/// An output to store. The reply has its [`Form`], and its bytes too if they are few enough.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Keep {
    pub key: Key,
    /// An output of up to this many bytes also comes back in the reply.
    pub shows: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum StoreOperation {
    /// Answered with an [`Address`].
    Hello {
        limit: u64,
        reach: Reach,
    },
    /// The bytes follow as bulk.
    Put {
        key: Key,
        form: Form,
        to_disk: bool,
    },
    /// Answered with [`Pulled`].
    Pull {
        key: Key,
        form: Form,
        from: Address,
        source: Key,
    },
    /// Answered with a [`Form`] and the file as it was found.
    Open {
        key: Key,
        file: FileSpec,
    },
    /// Answered with the bytes, even during a routine, or with none if a lost connection took them.
    Get {
        key: Key,
        offset: u64,
        len: u64,
    },
    /// Answered as `Open` is.
    Write {
        key: Key,
        path: OsString,
    },
    Free(Vec<Key>),
    /// Answered with the digest of the worker's code, for a journal.
    Identify,
    /// As `Write`, and makes the file's folder first.
    Save {
        key: Key,
        path: OsString,
    },
}

/// Which workers may fetch from this one.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reach {
    None,
    Host,
    Network,
}

/// Where a worker serves its data.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Address {
    /// The random name of the worker's Unix socket.
    pub name: String,
    pub hosts: Vec<IpAddr>,
    pub port: u16,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Pulled {
    /// Both workers now use the same memory or file.
    Shared,
    Copied,
    Missing,
    Unreachable(String),
}

impl Binding {
    pub fn bound(&self) -> Bound {
        Bound {
            position: self.position,
            is_read: self.read.is_some(),
            is_kept: self.keep.is_some(),
        }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(128))
        .expect("requests have no type that can fail")
}

/// Decodes a value, and returns the bytes that follow it too.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    postcard::take_from_bytes(bytes)
        .map_err(|_| Error::protocol("a message about stored data is malformed"))
}
