//! Proof that the memory behind a [`View`](super::View) or a [`Region`](super::Region) may be used.
//!
//! Views and regions have no lifetimes, because any thread that holds a connection may move their
//! bytes. Each names its [`Owner`], and reads or writes only when it is shown the matching
//! [`Access`]: the [`Buffer`] that it lies in, or the [`LoanToken`] for a caller's arrays.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Arg, Buffer, Data, Region};

/// Whose memory a view or a region is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Owner {
    Buffer {
        address: usize,
        len: usize,
    },
    Caller {
        /// The token's number, once one has been issued.
        loan: Option<NonZeroU64>,
        is_writable: bool,
    },
}

/// A value that keeps some memory valid while it is borrowed, and unshared while it is borrowed
/// mutably. Only `data` can name an [`Owner`], so nothing else can implement this.
pub(crate) trait Access {
    fn covers(&self, owner: Owner) -> bool;
}

/// A value that owns the buffers that a message's bytes are received into.
pub(crate) trait BufferHolder {
    /// The buffer that `region` lies in, if it is one of these.
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer>;
}

/// Proves that one call's arrays are lent: those that it only reads for `'i`, and the rest for
/// `'o`. The default token proves nothing.
#[derive(Default)]
pub(crate) struct LoanToken<'i, 'o> {
    number: Option<NonZeroU64>,
    covers_inputs: bool,
    borrows: PhantomData<(&'i [u8], &'o mut [u8])>,
}

/// No two loans have the same number.
pub(crate) type LoanNumber = NonZeroU64;

/// A token that a connection keeps, from [`LoanToken::extend`].
pub(crate) type ExtendedToken = LoanToken<'static, 'static>;

impl ExtendedToken {
    /// The token for a message that borrows no memory.
    pub const NONE: &'static Self = &Self::new(None, false);
}

impl<'i, 'o> LoanToken<'i, 'o> {
    const fn new(number: Option<NonZeroU64>, covers_inputs: bool) -> Self {
        Self {
            number,
            covers_inputs,
            borrows: PhantomData,
        }
    }

    /// The only token that there will be for the arrays that `args` borrow.
    #[inline]
    pub fn issue(args: &mut [Arg<'i, 'o>]) -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(1);
        let mut number = None;
        for arg in args {
            if let Data::View(view, _) = &mut arg.data
                && let Owner::Caller {
                    loan: loan @ None, ..
                } = &mut view.owner
            {
                number = number.or_else(|| NonZeroU64::new(ISSUED.fetch_add(1, Relaxed)));
                *loan = number;
            }
        }
        Self::new(number, true)
    }

    /// A token that covers no array has no number.
    pub fn number(&self) -> Option<LoanNumber> {
        self.number
    }

    /// Ends the loan of the arrays that the call only reads.
    pub fn into_outputs(self) -> LoanToken<'static, 'o> {
        LoanToken::new(self.number, false)
    }

    /// A copy that a connection can keep.
    ///
    /// # Safety
    /// The copy must not be used for an input after `'i`, nor for anything after `'o`, nor while
    /// this token is being used.
    pub unsafe fn extend(&self) -> ExtendedToken {
        LoanToken::new(self.number, self.covers_inputs)
    }
}

impl Access for LoanToken<'_, '_> {
    fn covers(&self, owner: Owner) -> bool {
        matches!(owner, Owner::Caller { loan: loan @ Some(_), is_writable }
            if loan == self.number && (is_writable || self.covers_inputs))
    }
}

impl Owner {
    pub(super) fn of(buffer: &Buffer) -> Self {
        let (address, len) = (buffer.start().addr(), buffer.len());
        Self::Buffer { address, len }
    }

    pub(super) fn is_writable(self) -> bool {
        match self {
            Self::Buffer { .. } => true,
            Self::Caller { is_writable, .. } => is_writable,
        }
    }
}

impl Access for Buffer {
    fn covers(&self, owner: Owner) -> bool {
        owner == Owner::of(self)
    }
}

impl BufferHolder for Buffer {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        self.covers(region.owner).then_some(self)
    }
}

impl<T: BufferHolder> BufferHolder for Vec<T> {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        self.iter_mut().find_map(|it| it.find_buffer(region))
    }
}
