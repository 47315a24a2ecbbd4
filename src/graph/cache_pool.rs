//! Using a cache again once its sequence is done. Fresh memory costs more than filling it does.

use std::sync::Arc;

use super::Cache;
use crate::error::Result;
use crate::kernels::CacheLayout;

/// For each sequence: an encoder's own one or two caches, and the one that it fills for the decoder.
const MOST_IDLE: usize = 3;

/// Caches that were handed out, oldest first. One that nothing else holds is idle.
#[derive(Default)]
pub struct CachePool(Vec<Cache>);

fn is_idle(cache: &Cache) -> bool {
    Arc::strong_count(&cache.buffer) == 1
}

impl CachePool {
    /// A cache that may hold what an earlier sequence left, and may have more room than was asked for.
    pub fn take(&mut self, layout: CacheLayout) -> Result<Cache> {
        let fits = |own: CacheLayout| {
            own.capacity >= layout.capacity && own == CacheLayout { capacity: own.capacity, ..layout }
        };
        let idle = self.0.iter().position(|cache| fits(cache.layout) && is_idle(cache));
        let cache = idle.map_or_else(|| Cache::new(layout), |i| Ok(self.0.remove(i)))?;
        self.0.push(cache.clone());
        Ok(cache)
    }

    /// Frees all but the newest idle ones, for so many sequences at once.
    pub fn trim(&mut self, sequences: usize) {
        let mut surplus =
            0..self.0.iter().filter(|cache| is_idle(cache)).count().saturating_sub(MOST_IDLE * sequences);
        self.0.retain(|cache| !is_idle(cache) || surplus.next().is_none());
    }
}
