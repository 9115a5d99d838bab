//! The working memory that all queries share.

use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};

/// First come, first served, but large users stop short of the limit. In DataFusion's own pools one large sort takes
/// it all, and then its own merge fails, as does an alert's small query.
#[derive(Debug)]
pub struct SharedMemory {
    limit: usize,
    used: AtomicUsize,
}

impl SharedMemory {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: AtomicUsize::new(0) }
    }

    /// How full a user may leave the pool when it grows to `size`.
    fn ceiling(&self, size: usize, can_spill: bool) -> usize {
        match can_spill {
            _ if size <= self.limit / 16 => self.limit,
            true => self.limit / 2,
            false => self.limit / 8 * 7,
        }
    }
}

impl std::fmt::Display for SharedMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} bytes are in use", self.reserved(), self.limit)
    }
}

impl MemoryPool for SharedMemory {
    fn name(&self) -> &str {
        "shared"
    }

    fn grow(&self, _: &MemoryReservation, more: usize) {
        self.used.fetch_add(more, Ordering::Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, less: usize) {
        self.used.fetch_sub(less, Ordering::Relaxed);
    }

    fn try_grow(&self, held: &MemoryReservation, more: usize) -> Result<()> {
        // A sort's merge does not say that it can spill, but it takes what it can get and makes do with less.
        let can_spill = held.consumer().can_spill() || held.consumer().name().starts_with("ExternalSorterMerge");
        let ceiling = self.ceiling(held.size().saturating_add(more), can_spill);
        let grown = |used: usize| used.checked_add(more).filter(|used| more == 0 || *used <= ceiling);
        match self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown) {
            Ok(_) => Ok(()),
            Err(_) => resources_err!("{} wants {more} more bytes, and {self}", held.consumer().name()),
        }
    }

    fn reserved(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    #[test]
    fn large_users_leave_room_for_small_ones() {
        let pool: Arc<dyn MemoryPool> = Arc::new(SharedMemory::new(1600));
        let take_all = |can_spill| {
            let held = MemoryConsumer::new("user").with_can_spill(can_spill).register(&pool);
            while held.try_grow(50).is_ok() {}
            held
        };
        let users = [take_all(true), take_all(false), take_all(true), take_all(false), take_all(true)];
        assert_eq!(users.each_ref().map(MemoryReservation::size), [800, 600, 100, 100, 0]);
        drop(users);
        assert_eq!(pool.reserved(), 0);
    }
}
