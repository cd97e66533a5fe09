//! The places where a stored item's bytes can be. They never change while it is stored.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ninf_model::Order;
use rustix::fs::{AtFlags, CWD, MemfdFlags, SealFlags};
use rustix::process::{Resource, getrlimit};
use tempfile::TempPath;

use super::file::{self, Stamp};
use super::{Form, Kind};
use crate::data::{Buffer, BufferHolder, Region};
use crate::os::files::{FileQueue, IncomingFile, Scratch, file_error};
use crate::wire::Sink;
use crate::{Error, Result, os};

/// Smaller items are faster to copy than to map.
const LEAST_MAPPED: u64 = 1 << 20;
/// Smaller items are not counted as memory, since a file would cost more than it saves.
const LEAST_SPILLED: u64 = 4 << 10;
pub(super) const PIECE: usize = 256 << 10;
const SEALS: SealFlags = (SealFlags::SHRINK.union(SealFlags::GROW)).union(SealFlags::WRITE);

static DESCRIPTORS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Item {
    pub form: Form,
    pub body: Body,
}

pub(super) enum Body {
    Heap(Buffer),
    Shared(Shared),
    /// The bytes are in a file in the worker's scratch folder.
    Own(TempPath),
    /// The bytes are in a user's file.
    Foreign {
        path: PathBuf,
        offset: u64,
        stamp: Stamp,
        /// A private copy, for routines that get slices. It holds `None` if the disk had no room
        /// for one.
        snapshot: OnceLock<Option<Arc<Item>>>,
    },
}

/// Memory with no name, which every worker on the host can map, and none can change.
pub(super) struct Shared(pub File);

impl Shared {
    /// Each block takes a descriptor, and three quarters of those are left to routines.
    pub fn is_affordable() -> bool {
        DESCRIPTORS.load(Relaxed) < getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4
    }

    fn new(file: OwnedFd) -> Self {
        DESCRIPTORS.fetch_add(1, Relaxed);
        Self(file.into())
    }

    fn create(bytes: u64) -> Option<Self> {
        (bytes >= LEAST_MAPPED && Self::is_affordable()).then_some(())?;
        os::check_file_size(bytes).ok()?;
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        (rustix::fs::memfd_create("ninf-data", flags).ok()).map(Self::new)
    }

    fn seal(&self) -> io::Result<()> {
        Ok(rustix::fs::fcntl_add_seals(&self.0, SEALS)?)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        DESCRIPTORS.fetch_sub(1, Relaxed);
    }
}

/// A body whose bytes are on their way.
pub(super) enum IncomingBody {
    Heap(Buffer),
    Shared(IncomingFile<Shared>),
    Own(IncomingFile<TempPath>),
}

impl IncomingBody {
    /// Makes room for the bytes, and says how to fill it. Only `files` touches a disk.
    pub fn new(
        form: &Form,
        to_disk: bool,
        scratch: &Scratch,
        files: &FileQueue,
    ) -> Result<(Self, Sink)> {
        let bytes = form.bytes;
        if to_disk || form.kind == Kind::File {
            let (scratch, extension) = (scratch.clone(), form.extension.clone());
            let file = IncomingFile::create(files, move || {
                let file = scratch.file(&extension)?;
                os::check_file_size(bytes).map_err(|error| file_error("write", &file, &error))?;
                Ok((file.to_path_buf(), file))
            });
            let sink = Sink::File(file.writer(bytes as usize));
            return Ok((Self::Own(file), sink));
        }
        if let Some(shared) = Shared::create(bytes)
            && let Ok(file) = shared.0.try_clone()
        {
            let file = IncomingFile::in_memory(file, shared);
            let sink = Sink::File(file.writer(bytes as usize));
            return Ok((Self::Shared(file), sink));
        }
        let buffer = form.buffer()?;
        let sink = Sink::Memory(Region::of_buffer(&buffer));
        Ok((Self::Heap(buffer), sink))
    }

    /// Gives a piece to the body's own `sink`.
    pub fn write(&mut self, sink: &Sink, offset: usize, piece: &[u8]) {
        sink.write(offset, piece, move |region| {
            self.find_buffer(region).expect("the sink is this body's")
        });
    }

    /// Blocks until all the bytes have been written.
    pub fn wait(self) -> Result<Body> {
        match self {
            Self::Heap(buffer) => Ok(Body::Heap(buffer)),
            Self::Shared(file) => file.wait().map(Body::Shared),
            Self::Own(file) => file.wait().map(Body::Own),
        }
    }
}

impl BufferHolder for IncomingBody {
    fn find_buffer(&mut self, region: &Region) -> Option<&mut Buffer> {
        match self {
            Self::Heap(buffer) => buffer.find_buffer(region),
            Self::Shared(_) | Self::Own(_) => None,
        }
    }
}

impl Body {
    /// Takes over the shared memory or the file of another worker on this host.
    pub fn adopt(form: &Form, file: OwnedFd, scratch: &Scratch) -> Result<Option<Self>> {
        if !rustix::fs::fstat(&file).is_ok_and(|it| it.st_size as u64 == form.bytes) {
            return Ok(None);
        }
        if rustix::fs::fcntl_get_seals(&file).is_ok_and(|it| it.contains(SEALS)) {
            return Ok((form.kind != Kind::File).then(|| Self::Shared(Shared::new(file))));
        }
        let theirs = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        Self::of_file(&theirs, &form.extension, true, scratch).map(Some)
    }

    /// Makes a body from the file at `path`: a hard link if `may_link` allows, or else a copy.
    pub fn of_file(
        path: &Path,
        extension: &str,
        may_link: bool,
        scratch: &Scratch,
    ) -> Result<Self> {
        let own = scratch.file(extension)?;
        let link = || rustix::fs::linkat(CWD, path, CWD, &*own, AtFlags::SYMLINK_FOLLOW);
        if !(may_link && fs::remove_file(&own).is_ok() && link().is_ok()) {
            let size = file::open(path, None)?.1.bytes;
            (os::check_file_size(size).and_then(|()| fs::copy(path, &own)))
                .map_err(|error| file_error("copy", path, &error))?;
        }
        Ok(Self::Own(own))
    }

    /// Guards a body that has been filled against change.
    pub fn freeze(&self) -> Result<()> {
        match self {
            Self::Shared(shared) => shared.seal(),
            Self::Own(path) => fs::set_permissions(path, Permissions::from_mode(0o400)),
            Self::Heap(_) | Self::Foreign { .. } => Ok(()),
        }
        .map_err(|error| Error::system("make stored data read-only", error))
    }
}

impl Item {
    pub fn new(form: Form, body: Body) -> Arc<Self> {
        Arc::new(Self { form, body })
    }

    pub fn in_memory(&self) -> u64 {
        match self.body {
            Body::Heap(_) | Body::Shared(_) if self.form.bytes >= LEAST_SPILLED => self.form.bytes,
            _ => 0,
        }
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.body {
            Body::Own(path) => Some(path),
            Body::Foreign { path, .. } => Some(path),
            Body::Heap(_) | Body::Shared(_) => None,
        }
    }

    /// Opens the item's file, and returns the offset at which its bytes start.
    pub fn open(&self) -> Result<(File, u64)> {
        match &self.body {
            Body::Shared(shared) => (shared.0.try_clone().map(|file| (file, 0)))
                .map_err(|error| Error::system("open stored data", error)),
            Body::Own(path) => Ok((file::open(path, None)?.0, 0)),
            Body::Foreign {
                path,
                offset,
                stamp,
                ..
            } => Ok((file::open(path, Some(*stamp))?.0, *offset)),
            Body::Heap(_) => Err(Error::argument("the data is in no file")),
        }
    }

    /// Fails if the item is a user's file that has changed, perhaps while it was being read.
    pub fn check(&self) -> Result<()> {
        match self.body {
            Body::Foreign { .. } => self.open().map(drop),
            _ => Ok(()),
        }
    }

    /// Passes `len` bytes from `start` to `take` in pieces, each with its offset from `start`.
    pub fn read(
        &self,
        start: u64,
        len: u64,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        if start.checked_add(len).is_none_or(|it| it > self.form.bytes) {
            return Err(Error::argument("the bytes are beyond the data's end"));
        }
        if let Body::Heap(buffer) = &self.body {
            let mut pieces = buffer.bytes()[start as usize..][..len as usize].chunks(PIECE);
            return (0..)
                .step_by(PIECE)
                .zip(&mut pieces)
                .try_for_each(|(at, piece)| take(at, piece));
        }
        let ((file, offset), mut piece) = (self.open()?, vec![0; PIECE.min(len as usize)]);
        for done in (0..len).step_by(PIECE) {
            let piece = &mut piece[..PIECE.min((len - done) as usize)];
            let path = self.path().unwrap_or(Path::new("shared memory"));
            (file.read_exact_at(piece, offset + start + done))
                .map_err(|error| file_error("read", path, &error))?;
            if done + piece.len() as u64 == len {
                self.check()?;
            }
            take(done, piece)?;
        }
        Ok(())
    }

    pub fn copy(&self) -> Result<Buffer> {
        let mut buffer = self.form.buffer()?;
        self.read(0, self.form.bytes, |at, piece| {
            buffer.bytes_mut()[at as usize..][..piece.len()].copy_from_slice(piece);
            Ok(())
        })?;
        Ok(buffer)
    }

    /// As `copy`, but a page takes memory of its own only once it is written to. Routines in C
    /// and Fortran do write to their IN arrays. A user's file is copied to `scratch` first, once.
    pub fn view(&self, scratch: &Scratch) -> Result<Buffer> {
        match &self.body {
            Body::Foreign { snapshot, .. } if self.form.bytes >= LEAST_MAPPED => {
                self.check()?;
                let take = || {
                    let body = self
                        .to_disk(scratch)
                        .ok()
                        .filter(|it| it.freeze().is_ok())?;
                    Some(Self::new(self.form.clone(), body))
                };
                (snapshot.get_or_init(take).as_ref())
                    .map_or_else(|| self.copy(), |it| it.view(scratch))
            }
            #[allow(unsafe_code)]
            // SAFETY: a small file is copied. Any other body is sealed memory, or a file in a
            // worker's private folder that is not written while it is stored.
            _ => unsafe { self.view_in_place() },
        }
    }

    /// As `view`, but a user's file is mapped itself, so that a host has it once.
    ///
    /// # Safety
    /// Others may change a user's file, so its bytes may be read only through raw pointers.
    #[allow(unsafe_code)]
    pub unsafe fn view_in_place(&self) -> Result<Buffer> {
        if matches!(self.body, Body::Heap(_)) || self.form.bytes < LEAST_MAPPED {
            return self.copy();
        }
        let (file, offset) = self.open()?;
        // SAFETY: only a user's file can change, and the caller reads that through no slice.
        unsafe { Buffer::mapped(&file, offset, self.form.bytes as usize) }.or_else(|_| self.copy())
    }

    /// Returns the item itself if its elements are in this `order`, or else a reordered copy.
    pub fn in_order(self: Arc<Self>, order: Order) -> Result<Arc<Self>> {
        let form = self.form.clone().in_order(order);
        let buffer = match &self.body {
            _ if form.order == self.form.order => return Ok(self),
            Body::Heap(buffer) => self.form.reorder(buffer, order)?,
            _ => {
                #[allow(unsafe_code)]
                // SAFETY: `reorder` copies through a region, which uses raw pointers.
                let whole = unsafe { self.view_in_place() }?;
                self.form.reorder(&whole, order)?
            }
        };
        Ok(Self::new(form, Body::Heap(buffer)))
    }

    pub fn is_worth_sharing(&self) -> bool {
        matches!(self.body, Body::Heap(_)) && self.form.bytes >= LEAST_MAPPED
    }

    pub fn to_shared(&self) -> Option<Body> {
        let Body::Heap(buffer) = &self.body else {
            return None;
        };
        let mut shared = Shared::create(self.form.bytes)?;
        shared.0.write_all(buffer.bytes()).ok()?;
        shared.seal().ok().map(|()| Body::Shared(shared))
    }

    pub fn to_disk(&self, scratch: &Scratch) -> Result<Body> {
        let (mut body, sink) = IncomingBody::new(&self.form, true, scratch, &FileQueue::default())?;
        self.read(0, self.form.bytes, |at, piece| {
            body.write(&sink, at as usize, piece);
            Ok(())
        })?;
        body.wait()
    }
}
