//! Sole use of a buffer that is written through shared references.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Result, ensure};

/// Says whether a buffer is in use. Clones stand for the same buffer.
#[derive(Clone, Default)]
pub struct Claimable(Arc<AtomicBool>);

/// The sole use of a buffer, until it is dropped.
pub struct Claim(Claimable);

impl Claimable {
    pub fn claim(&self) -> Result<Claim> {
        let was_in_use = self.0.swap(true, Ordering::Acquire);
        ensure!(!was_in_use, Internal, "a KV cache is used by two computations at once");
        Ok(Claim(self.clone()))
    }
}

impl PartialEq for Claimable {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.0.store(false, Ordering::Release);
    }
}
