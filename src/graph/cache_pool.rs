//! Using a cache in main memory again once its sequence is done. Fresh memory costs more than filling it does.

use super::Cache;
use crate::error::Result;
use crate::kernels::CacheLayout;

/// An encoder's own one or two caches, and the one that it fills for the decoder.
const MOST_IDLE: usize = 3;

/// Caches that were handed out, oldest first. One that nothing else holds is idle.
#[derive(Default)]
pub struct CachePool(Vec<Cache>);

impl CachePool {
    /// A cache that may hold what an earlier sequence left, and may have more room than was asked for.
    pub fn take(&mut self, layout: CacheLayout) -> Result<Cache> {
        let fits = |own: CacheLayout| {
            own.capacity >= layout.capacity && own == CacheLayout { capacity: own.capacity, ..layout }
        };
        let idle = self.0.iter().position(|cache| fits(cache.layout) && cache.is_idle());
        let cache = idle.map_or_else(|| Cache::new(layout), |i| Ok(self.0.remove(i)))?;
        self.0.push(cache.clone());
        Ok(cache)
    }

    /// Frees all but the newest idle ones.
    pub fn trim(&mut self) {
        let mut surplus = 0..self.0.iter().filter(|cache| cache.is_idle()).count().saturating_sub(MOST_IDLE);
        self.0.retain(|cache| !cache.is_idle() || surplus.next().is_none());
    }
}
