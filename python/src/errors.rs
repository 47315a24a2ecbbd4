//! The library's errors as the package's exceptions.

use pyo3::{PyErr, import_exception};

import_exception!(transcribe._errors, Error);
import_exception!(transcribe._errors, AudioError);
import_exception!(transcribe._errors, ModelError);
import_exception!(transcribe._errors, OutOfMemoryError);
import_exception!(transcribe._errors, UnsupportedError);

/// An incomplete transcript does not come this way: it crosses as a result that has gaps.
pub fn exception(error: transcribe::Error) -> PyErr {
    let message = error.to_string();
    match error {
        transcribe::Error::Audio(_) => AudioError::new_err(message),
        transcribe::Error::Model(_) => ModelError::new_err(message),
        transcribe::Error::OutOfMemory(_) => OutOfMemoryError::new_err(message),
        transcribe::Error::Unsupported(_) => UnsupportedError::new_err(message),
        _ => Error::new_err(message),
    }
}
