//! Preparing ggml: the processor check, and its log.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Once;

use super::sys;
use crate::error::Result;

/// Prepares ggml. It must succeed before anything else in the wrapper calls into C.
pub fn init() -> Result<()> {
    check_processor()?;
    static ONCE: Once = Once::new();
    // SAFETY: the processor can run ggml, and `log` has the signature that ggml expects.
    ONCE.call_once(|| unsafe { sys::ggml_log_set(Some(log), std::ptr::null_mut()) });
    Ok(())
}

/// Tests for the extensions that `build.rs` lets the C compiler use.
fn check_processor() -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    {
        let needed = [
            ("AVX2", is_x86_feature_detected!("avx2")),
            ("FMA", is_x86_feature_detected!("fma")),
            ("F16C", is_x86_feature_detected!("f16c")),
            ("BMI2", is_x86_feature_detected!("bmi2")),
        ];
        let missing: Vec<_> = needed.iter().filter(|(_, found)| !found).map(|(name, _)| *name).collect();
        crate::error::ensure!(
            missing.is_empty(),
            Runtime,
            "this processor is too old for this build: it lacks {}",
            missing.join(", ")
        );
    }
    Ok(())
}

unsafe extern "C" fn log(_: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    // SAFETY: ggml passes a terminated string that lives for the call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    tracing::debug!("ggml: {}", text.trim_end());
}
