//! `transcribe._native`: the library's handles, for the Python package beside it.
//!
//! Results cross as JSON, and the package makes its classes of that. No call holds the GIL while it waits, and
//! the workers never ask for it.

mod audio;
mod errors;
mod fork;
mod handles;
mod notices;
mod waiting;

#[pyo3::pymodule(name = "_native")]
mod native {
    use std::borrow::Cow;
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;
    use transcribe::hub::{self, Hub};
    use transcribe::{Error, Options, cli, output};

    #[pymodule_export]
    use crate::audio::Audio;
    use crate::errors::exception;
    #[pymodule_export]
    use crate::fork::after_fork;
    #[pymodule_export]
    use crate::handles::{Batch, Job, Session, Stream};
    use crate::waiting::interruptibly;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const SPEAKER_MODEL: &str = hub::SPEAKER_MODEL;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let executable: Option<OsString> = module.py().import("sys")?.getattr("executable")?.extract()?;
        // An embedded interpreter may have none.
        if let Some(python) = executable.filter(|python| !python.is_empty()) {
            hub::convert_with_python(python);
        }
        Ok(())
    }

    #[pyfunction]
    fn run_cli(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| cli::main(args))
    }

    #[pyfunction]
    fn recordings_in(py: Python<'_>, folder: PathBuf) -> PyResult<Vec<OsString>> {
        let list = move || cli::recordings_in(&folder).map_err(|error| Error::Audio(error.to_string()));
        Ok(interruptibly(py, list)?.into_iter().map(PathBuf::into_os_string).collect())
    }

    #[pyfunction]
    fn may_be_recording(path: &str) -> bool {
        cli::may_be_recording(path.as_ref())
    }

    #[pyfunction]
    fn decode_text(bytes: &[u8]) -> PyResult<Cow<'_, str>> {
        cli::decode_text(bytes).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    #[pyfunction]
    fn devices(py: Python<'_>) -> PyResult<Vec<String>> {
        interruptibly(py, transcribe::devices)
    }

    #[pyfunction]
    fn default_model() -> PyResult<&'static str> {
        hub::default_model(&Options::default()).map_err(exception)
    }

    #[pyfunction]
    fn resolve(
        py: Python<'_>,
        model: PathBuf,
        cache: Option<PathBuf>,
        token: Option<String>,
        offline: bool,
        progress: Py<PyAny>,
    ) -> PyResult<PathBuf> {
        let usual = Hub::from_env();
        let hub = Hub {
            cache: cache.unwrap_or(usual.cache),
            token: token.or(usual.token),
            offline: offline || usual.offline,
            endpoint: usual.endpoint,
        };
        // A bar that fails is no reason to stop a download.
        let report = move |done, total| drop(Python::try_attach(|py| progress.call1(py, (done, total))));
        interruptibly(py, move || hub.resolve(&model, report))
    }

    #[pyfunction]
    fn render(
        transcript: &str,
        format: &str,
        line_length: Option<usize>,
        line_count: Option<usize>,
        times: bool,
    ) -> PyResult<String> {
        let transcript =
            serde_json::from_str(transcript).map_err(|error| PyValueError::new_err(error.to_string()))?;
        output::render_with(&transcript, format, &output::Layout { line_length, line_count, times })
            .map_err(exception)
    }

    #[pyfunction]
    fn compression_ratio(text: &str) -> f32 {
        output::compression_ratio(text)
    }
}
