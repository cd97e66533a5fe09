//! Reading a file ahead of its sender, and writing one behind its receiver, on a [`FileQueue`].
//!
//! Only [`IncomingFile::wait`] blocks, so the rest may be used under a connection's lock.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::{DropOnQueue, FileQueue, FileRange, Promise, file_error};
use crate::{Error, Result, lock};

const PIECE: usize = 256 << 10;
const PIECES_AHEAD: usize = 4;

/// Gives the pieces of a file in order, as they become ready.
pub(crate) struct FileReader {
    file: DropOnQueue<Arc<Mutex<Input>>>,
    pieces: VecDeque<Promise<Result<Vec<u8>>>>,
    /// The bytes that have been asked for, and the bytes in all.
    requested: usize,
    len: usize,
}

struct Input {
    range: FileRange,
    open: Option<File>,
}

/// A file that is being made and filled. `T` owns it, and deletes it when it is dropped.
pub(crate) struct IncomingFile<T: Send + 'static>(DropOnQueue<Arc<Mutex<Output<Option<T>>>>>);

/// Fills an [`IncomingFile`].
pub(crate) struct FileWriter {
    output: DropOnQueue<Arc<Mutex<Output<dyn Send>>>>,
    pub len: usize,
}

#[derive(Default)]
struct Output<T: ?Sized> {
    path: PathBuf,
    /// The file is open only while it is being filled, so that many files need one descriptor.
    open: Option<File>,
    fault: Option<Error>,
    owner: T,
}

impl FileReader {
    pub fn new(range: &FileRange, queue: &FileQueue) -> Self {
        let (len, range) = (range.len, range.clone());
        let mut reader = Self {
            file: DropOnQueue::new(Arc::new(Mutex::new(Input { range, open: None })), queue),
            pieces: VecDeque::new(),
            requested: 0,
            len,
        };
        reader.read_ahead();
        reader
    }

    pub fn is_ready(&self) -> bool {
        self.pieces.front().is_some_and(Promise::is_ready)
    }

    /// `None` until the next piece has been read.
    pub fn next_piece(&mut self) -> Option<Result<Vec<u8>>> {
        let piece = self.pieces.front()?.take()?;
        self.pieces.pop_front();
        self.read_ahead();
        Some(piece)
    }

    fn read_ahead(&mut self) {
        while self.pieces.len() < PIECES_AHEAD && self.requested < self.len {
            let (file, offset) = (self.file.get().clone(), self.requested);
            let len = PIECE.min(self.len - offset);
            self.requested += len;
            self.pieces.push_back(self.file.queue.spawn(move || {
                let (Input { range, open }, mut piece) = (&mut *lock(&file), vec![0; len]);
                range.read_from(open, offset, &mut piece).map(|()| piece)
            }));
        }
    }
}

impl<T: Send + 'static> IncomingFile<T> {
    /// Has the queue run `create`, which gives the file's path and its owner.
    pub fn create(
        queue: &FileQueue,
        create: impl FnOnce() -> Result<(PathBuf, T)> + Send + 'static,
    ) -> Self {
        let output = Arc::new(Mutex::new(Output::<Option<T>>::default()));
        let theirs = output.clone();
        queue.push(0, move || match (create(), &mut *lock(&theirs)) {
            (Ok((path, owner)), output) => (output.path, output.owner) = (path, Some(owner)),
            (Err(error), output) => output.fault = Some(error),
        });
        Self(DropOnQueue::new(output, queue))
    }

    /// A file in memory, which cannot stall and so is written at once.
    pub fn in_memory(file: File, owner: T) -> Self {
        let output = Arc::new(Mutex::new(Output {
            path: "shared memory".into(),
            open: Some(file),
            fault: None,
            owner: Some(owner),
        }));
        Self(DropOnQueue::new(output, &FileQueue::default()))
    }

    pub fn writer(&self, len: usize) -> FileWriter {
        let output: Arc<Mutex<Output<dyn Send>>> = self.0.get().clone();
        let output = DropOnQueue::new(output, self.queue());
        FileWriter { output, len }
    }

    pub fn queue(&self) -> &FileQueue {
        &self.0.queue
    }

    /// Blocks until all that was given to the file has been written.
    pub fn wait(self) -> Result<T> {
        self.queue().flush();
        self.into_written()
    }

    /// As `wait`, for a job that was queued after the file's last bytes.
    pub fn into_written(self) -> Result<T> {
        let output = self.0.into_inner();
        let output = &mut *lock(&output);
        let owner = output.owner.take();
        (output.fault.take()).map_or_else(|| Ok(owner.expect("the file has been made")), Err)
    }
}

impl FileWriter {
    /// Whether the disk has fallen so far behind that no more bytes should be received.
    pub fn is_full(&self) -> bool {
        self.output.queue.is_full()
    }

    /// The pieces must come in order. An error is reported by [`IncomingFile::wait`].
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let (output, queue) = (self.output.get().clone(), &self.output.queue);
        let is_last = offset + bytes.len() == self.len;
        if queue.is_inline() {
            return lock(&output).write(bytes, is_last);
        }
        let bytes = bytes.to_vec();
        queue.push(bytes.len(), move || lock(&output).write(&bytes, is_last));
    }
}

impl Output<dyn Send> {
    fn write(&mut self, bytes: &[u8], is_last: bool) {
        if self.fault.is_some() || bytes.is_empty() {
            return;
        }
        let file = (self.open.take()).map_or_else(|| File::create(&self.path), Ok);
        match file.and_then(|mut file| file.write_all(bytes).map(|()| file)) {
            Ok(file) => self.open = (!is_last).then_some(file),
            Err(error) => self.fault = Some(file_error("write", &self.path, &error)),
        }
    }
}
