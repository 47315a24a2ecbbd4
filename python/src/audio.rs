//! Recordings from paths, file objects and arrays. The last two are read on a front end's thread, which takes
//! the GIL for each block.

use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyIterator};
use transcribe::{Error, Media, Result, TrackChoice};

use crate::errors::exception;
use crate::waiting::interruptibly;

/// A busy Python thread gives up the GIL only every 5 ms, so reads are large.
const READ_BYTES: usize = 256 << 10;

/// It can be used once.
#[pyclass(frozen)]
pub struct Audio(Mutex<Option<transcribe::Audio>>);

#[pymethods]
impl Audio {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, track: Option<String>) -> PyResult<Self> {
        interruptibly(py, move || {
            let audio = Media::open(&path).and_then(|media| Self::of_track(media, track));
            audio.map_err(|error| error.about_audio(&path))
        })
    }

    #[staticmethod]
    fn from_file(py: Python<'_>, file: Py<PyAny>, name: PathBuf, track: Option<String>) -> PyResult<Self> {
        let reader = BufReader::with_capacity(READ_BYTES, FileObject(file));
        interruptibly(py, move || Self::of_track(Media::from_reader(reader).named(&name), track))
    }

    /// `blocks` gives buffers of interleaved float32 samples.
    #[staticmethod]
    fn from_blocks(blocks: Py<PyIterator>, len: usize, rate: u32, channels: usize) -> PyResult<Self> {
        let next = move |py: Python<'_>| {
            let block = blocks.bind(py).clone().next();
            block.map(|block| PyBuffer::<f32>::get(&block?)?.to_vec(py)).transpose()
        };
        let blocks = std::iter::from_fn(move || with_gil(&next).map_err(Error::Audio).transpose());
        transcribe::Audio::from_blocks(blocks, len, rate, channels).map(Self::new).map_err(exception)
    }

    /// The float32 samples at 16 kHz: of each channel, or of their mix.
    fn decode<'py>(&self, py: Python<'py>, splits_channels: bool) -> PyResult<Vec<Bound<'py, PyByteArray>>> {
        let audio = self.take().map_err(exception)?;
        let channels: Vec<Vec<f32>> = interruptibly(py, move || {
            let channels = if splits_channels { audio.split_channels()? } else { vec![audio] };
            channels.into_iter().map(transcribe::Audio::into_samples).collect()
        })?;
        Ok(channels.iter().map(|samples| PyByteArray::new(py, bytemuck::cast_slice(samples))).collect())
    }

    /// As its header says.
    fn duration(&self) -> PyResult<Option<f64>> {
        Ok(self.take().map_err(exception)?.duration())
    }

    fn speech_duration(&self, py: Python<'_>) -> PyResult<f64> {
        let audio = self.take().map_err(exception)?;
        interruptibly(py, move || Ok(audio.into_speech_duration()))
    }
}

impl Audio {
    fn new(audio: transcribe::Audio) -> Self {
        Self(Mutex::new(Some(audio)))
    }

    fn of_track(media: Media, track: Option<String>) -> Result<Self> {
        let track = track.map_or(Ok(TrackChoice::Auto), |track| track.parse())?;
        transcribe::Audio::from_media(media, &track).map(Self::new)
    }

    pub fn take(&self) -> Result<transcribe::Audio> {
        let audio = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        audio.ok_or_else(|| Error::Internal("the audio has been used".into()))
    }
}

struct FileObject(Py<PyAny>);

impl Read for FileObject {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = |py: Python<'_>| {
            let bytes = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            PyBuffer::<u8>::get(&bytes)?.to_vec(py)
        };
        let bytes = with_gil(read).map_err(io::Error::other)?;
        let place = buffer.get_mut(..bytes.len()).ok_or_else(|| io::Error::other("read gave too much"))?;
        place.copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}

/// An exception becomes its text.
fn with_gil<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, String> {
    let result = Python::try_attach(|py| work(py).map_err(|error| error.to_string()));
    result.unwrap_or_else(|| Err("Python is shutting down".into()))
}
