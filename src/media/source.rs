//! The bytes of a file or a pipe, which several readers can try in turn, each from the start.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use symphonia::core::io::MediaSource;
use tempfile::SpooledTempFile;

use crate::error::{Error, Result, catch_panic};

/// Enough to tell the format.
const START: u64 = 1024;
/// More of a pipe than this is kept on disk.
const KEPT_IN_MEMORY: usize = 16 << 20;

/// Clones share the bytes, and each has its own position.
#[derive(Clone)]
pub struct Source {
    store: Arc<Mutex<Store>>,
    /// Whether what is read of a pipe is kept. It is outside the lock, which a waiting reader holds.
    is_keeping: Arc<AtomicBool>,
    /// Why a pipe broke off. Demuxers and ffmpeg can take that for its end.
    failure: Arc<OnceLock<String>>,
    position: u64,
}

enum Store {
    File(File),
    /// `len` counts all that was read, and `kept_len` its start.
    Pipe {
        pipe: Box<dyn Read + Send>,
        len: u64,
        kept: SpooledTempFile,
        kept_len: u64,
    },
}

/// A failure of our own, such as a full temporary disk, stays what it is.
pub fn read_failure(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => error,
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            Error::Audio("the file is cut short in its header".into())
        }
        Err(error) => Error::Audio(error.to_string()),
    }
}

fn temporary_failure(error: io::Error) -> io::Error {
    io::Error::other(Error::in_temporary_file(error))
}

impl Source {
    pub fn from_file(file: File) -> Self {
        match file.metadata() {
            Ok(metadata) if metadata.is_file() => Self::new(Store::File(file)),
            _ => Self::from_pipe(file),
        }
    }

    pub fn from_pipe(pipe: impl Read + Send + 'static) -> Self {
        let kept = SpooledTempFile::new(KEPT_IN_MEMORY);
        Self::new(Store::Pipe { pipe: Box::new(pipe), len: 0, kept, kept_len: 0 })
    }

    fn new(store: Store) -> Self {
        Self {
            store: Arc::new(Mutex::new(store)),
            is_keeping: Arc::new(true.into()),
            failure: Arc::default(),
            position: 0,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    fn read_pipe(&self, pipe: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
        let read = catch_panic(|| Ok(pipe.read(buffer))).unwrap_or_else(|panic| Err(io::Error::other(panic)));
        if let Err(error) = &read
            && error.kind() != ErrorKind::Interrupted
        {
            self.failure.get_or_init(|| error.to_string());
        }
        read
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(&self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        Self { position: 0, ..self.clone() }.take(START).read_to_end(&mut start).map_err(read_failure)?;
        Ok(start)
    }

    /// Of a pipe, how much has been read.
    pub fn len(&self) -> u64 {
        match &*self.store() {
            Store::File(file) => file.metadata().map_or(0, |metadata| metadata.len()),
            Store::Pipe { len, .. } => *len,
        }
    }

    /// Reads a pipe to its end, and makes a file of it. Gives the length.
    pub fn spool(&self) -> Result<u64> {
        if let Some(len) = self.byte_len() {
            return Ok(len);
        }
        let len = io::copy(&mut self.clone(), &mut io::sink()).map_err(read_failure)?;
        let store = &mut *self.store();
        if let Store::Pipe { kept, .. } = store {
            let kept = std::mem::replace(kept, SpooledTempFile::new(0));
            *store = Store::File(kept.into_file().map_err(Error::in_temporary_file)?);
        }
        Ok(len)
    }

    /// Only one reader goes on from here, so no more of a pipe has to be kept.
    pub fn stop_keeping(&self) {
        self.is_keeping.store(false, Relaxed);
    }

    /// The file, at its start; `None` for a pipe.
    pub fn file(&self) -> Result<Option<File>> {
        match &mut *self.store() {
            Store::File(file) => {
                file.rewind().and_then(|()| file.try_clone()).map(Some).map_err(read_failure)
            }
            Store::Pipe { .. } => Ok(None),
        }
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.position;
        let count = match &mut *self.store() {
            Store::File(file) => {
                file.seek(SeekFrom::Start(position))?;
                file.read(buffer)?
            }
            Store::Pipe { kept, kept_len, .. } if position < *kept_len => {
                kept.seek(SeekFrom::Start(position))?;
                kept.read(buffer)?
            }
            Store::Pipe { pipe, len, kept, kept_len } => {
                let count = self.read_pipe(pipe, buffer)?;
                *len += count as u64;
                if self.is_keeping.load(Relaxed) {
                    kept.seek(SeekFrom::End(0))?;
                    kept.write_all(&buffer[..count]).map_err(temporary_failure)?;
                    *kept_len += count as u64;
                }
                count
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Source {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let len = self.byte_len().ok_or(ErrorKind::NotSeekable)?;
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => len.checked_add_signed(offset),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl MediaSource for Source {
    fn is_seekable(&self) -> bool {
        matches!(*self.store(), Store::File(_))
    }

    fn byte_len(&self) -> Option<u64> {
        self.is_seekable().then(|| self.len())
    }
}

/// The `N` bytes at `at`, if there are so many.
pub fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Where `pattern` last ends in `bytes`.
pub fn end_of(pattern: &[u8], bytes: &[u8]) -> Option<usize> {
    Some(bytes.windows(pattern.len().max(1)).rposition(|window| window == pattern)? + pattern.len())
}

/// Gives the blocks that `next` makes, and never two in one read. So the demuxer that reads them is
/// at the place of any damage that `next` reports. An empty block is the end.
pub struct Blocks<F> {
    next: F,
    block: io::Cursor<Vec<u8>>,
}

impl<F: FnMut() -> io::Result<Vec<u8>>> Blocks<F> {
    pub fn new(next: F) -> Self {
        Self { next, block: io::Cursor::default() }
    }
}

impl<F: FnMut() -> io::Result<Vec<u8>>> Read for Blocks<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            self.block = io::Cursor::new((self.next)()?);
        }
        self.block.read(buffer)
    }
}
