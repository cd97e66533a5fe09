//! Frame headers and message envelopes. All numbers are little-endian.

use std::time::Duration;

use super::MAX_FRAME;
use crate::{Error, ErrorKind, Result};

/// The protocol's version, which every frame starts with.
pub(crate) const VERSION: u8 = 1;
pub(super) const HEADER: usize = 16;
const MAGIC: [u8; 2] = *b"Nf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The worker introduces itself.
    Hello = 1,
    /// The client proves that it knows the secret.
    Challenge,
    /// The worker proves that it knows the secret.
    Proof,
    /// The client accepts or refuses it.
    Welcome,
    /// A message to run a method; its tag is the method's fingerprint.
    Call,
    /// A message that ends a call; its tag is a [`Status`].
    Reply,
    /// A message to run a callback; its tag is the callback's position.
    Ask,
    /// A message that ends a callback; its tag is a [`Status`].
    Answer,
    /// The next bytes of the transfer under way.
    Data,
    /// The transfer under way stops here, and its message counts as never sent.
    Abandon,
    /// The call should end as soon as it can.
    Cancel,
    /// The client has every reply up to this number.
    Ack,
    /// The worker should finalise its object and exit.
    Close,
    /// A heartbeat, whose number the peer sends back in a `Pong`.
    Ping,
    Pong,
    /// The worker's resident bytes.
    Memory,
    /// The worker has all of this call.
    Received,
    /// Each end starts a new connection with this: the worker's last call, or the client's `Ack`.
    Resume,
    /// As `Cancel`, but only for a call that has not started.
    Recall,
    /// The load average of the worker's host, as the bits of an `f64`.
    Load,
    /// A message with one of the worker's `log` or `tracing` events. It belongs to no call.
    Log,
    /// A message in which an agent says how its workers are. It belongs to no call.
    Report,
    /// The number is an agent's [share](super::tree::pack_share) of its pool.
    Share,
    /// As `Cancel`, and the agent ends a worker whose routine outlasts the grace.
    Force,
    /// The client has this one reply of an agent.
    Taken,
    /// A message with the results so far of a batch that has met a long task, and ends with it.
    Part,
    /// Any kind from 128 up: a signal with no body that may be ignored. A later release can
    /// add one and still talk to this one.
    Optional = 128,
}

impl Kind {
    const ALL: [Self; 26] = {
        use Kind::*;
        [
            Hello, Challenge, Proof, Welcome, Call, Reply, Ask, Answer, Data, Abandon, Cancel, Ack,
            Close, Ping, Pong, Memory, Received, Resume, Recall, Load, Log, Report, Share, Force,
            Taken, Part,
        ]
    };

    pub(super) fn is_message(self) -> bool {
        matches!(
            self,
            Self::Call
                | Self::Reply
                | Self::Ask
                | Self::Answer
                | Self::Log
                | Self::Report
                | Self::Part
        )
    }
}

/// Magic (2), version (1), kind (1), body length (4), the call's sequence number (8).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub kind: Kind,
    pub len: usize,
    pub seq: u64,
}

impl Header {
    pub fn write(self, out: &mut Vec<u8>) {
        debug_assert!(self.len <= MAX_FRAME);
        out.extend_from_slice(&[MAGIC[0], MAGIC[1], VERSION, self.kind as u8]);
        out.extend_from_slice(&(self.len as u32).to_le_bytes());
        out.extend_from_slice(&self.seq.to_le_bytes());
    }

    pub fn parse(bytes: &[u8; HEADER]) -> Result<Self> {
        let [m0, m1, version, kind, l0, l1, l2, l3, seq @ ..] = *bytes;
        if [m0, m1] != MAGIC {
            return Err(Error::protocol("the peer does not speak Ninf's protocol"));
        }
        if version != VERSION {
            return Err(Error::protocol(format!(
                "the peer speaks version {version} of the protocol and this program version \
                 {VERSION}; build both with the same release of Ninf"
            )));
        }
        let kind = *Kind::ALL
            .get(usize::from(kind).wrapping_sub(1))
            .or((kind >= Kind::Optional as u8).then_some(&Kind::Optional))
            .ok_or_else(|| Error::protocol(format!("a frame has the unknown kind {kind}")))?;
        match u32::from_le_bytes([l0, l1, l2, l3]) as usize {
            len @ ..=MAX_FRAME => Ok(Self {
                kind,
                len,
                seq: u64::from_le_bytes(seq),
            }),
            len => Err(Error::protocol(format!(
                "a frame claims {len} bytes, over the limit of {MAX_FRAME}"
            ))),
        }
    }
}

/// The start of a message's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    /// The bytes that follow in `Data` frames.
    pub bulk: u64,
    /// For a call, as an `Ack` frame's number; for a reply, its [`WorkerTimes`]; for a callback
    /// and its answer, the worker's count of callbacks.
    pub mark: u64,
    /// The tag's meaning depends on the [`Kind`].
    pub tag: u64,
}

impl Envelope {
    pub const LEN: usize = 24;

    pub(super) fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(
            [self.bulk, self.mark, self.tag]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
    }

    pub(super) fn parse(body: &[u8], max_size: u64) -> Result<Self> {
        let ([bulk, mark, tag, ..], _) = body.as_chunks::<8>() else {
            return Err(Error::protocol("a message is cut short"));
        };
        match [*bulk, *mark, *tag].map(u64::from_le_bytes) {
            [bulk, mark, tag] if bulk <= max_size => Ok(Self { bulk, mark, tag }),
            [bulk, ..] => Err(Error::protocol(format!(
                "a message claims {bulk} bytes, over the limit of {max_size}"
            ))),
        }
    }
}

/// How long a routine ran.
#[derive(Clone, Copy, Default)]
pub(crate) struct WorkerTimes {
    pub compute: Duration,
    pub callbacks: Duration,
}

impl WorkerTimes {
    /// Packs the two times as seconds in two `f32`.
    pub fn to_mark(self) -> u64 {
        bytemuck::cast([self.compute.as_secs_f32(), self.callbacks.as_secs_f32()])
    }

    pub fn from_mark(mark: u64) -> Self {
        let time = |seconds: f32| {
            Duration::from_nanos((f64::from(seconds).clamp(0.0, 1e9) * 1e9).round() as u64)
        };
        let [compute, callbacks] = bytemuck::cast::<u64, [f32; 2]>(mark).map(time);
        Self { compute, callbacks }
    }
}

/// How a call or a callback ended. All but `Returned` carry one block of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    /// The message has the OUT and INOUT values.
    Returned,
    /// The message has the routine's own error, which serde has encoded.
    Raised,
    /// The fingerprint is unknown. The message has the worker's interface, to explain why.
    Unknown,
    /// The message has the error's text.
    Failed(ErrorKind),
}

impl Status {
    const ALL: [Self; 17] = [
        Self::Returned,
        Self::Raised,
        Self::Unknown,
        Self::Failed(ErrorKind::Argument),
        Self::Failed(ErrorKind::Cancelled),
        Self::Failed(ErrorKind::Panicked),
        Self::Failed(ErrorKind::Callback),
        Self::Failed(ErrorKind::File),
        Self::Failed(ErrorKind::Resource),
        Self::Failed(ErrorKind::UnknownEntry),
        Self::Failed(ErrorKind::DataLost),
        Self::Failed(ErrorKind::Stopped),
        Self::Failed(ErrorKind::Crashed),
        Self::Failed(ErrorKind::Spent),
        Self::Failed(ErrorKind::Timeout),
        Self::Failed(ErrorKind::Config),
        Self::Failed(ErrorKind::SignatureMismatch),
    ];

    /// Other kinds of failure go as `Argument`, since they must not say that the handle is lost.
    pub fn tag(self) -> u64 {
        Self::ALL
            .iter()
            .position(|&status| status == self)
            .unwrap_or(3) as u64
    }

    pub fn from_tag(tag: u64) -> Result<Self> {
        let status = Self::ALL.get(tag as usize).copied();
        status.ok_or_else(|| Error::protocol(format!("a reply has the unknown status {tag}")))
    }
}
