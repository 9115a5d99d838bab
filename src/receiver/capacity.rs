//! Whether there is room for another request: in memory, in the engine's backlog, and on the disk.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use super::Refusal;
use crate::config::server::LimitsConfig;
use crate::health::{Health, REFUSING_SPANS};
use crate::log::{self, Sink};

/// How long a sender is held back before it is told to retry. PHP workers run no job meanwhile.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(1);
const BACKLOG_POLL: Duration = Duration::from_millis(20);

/// Requests up to this size have memory of their own, so that a few large ones cannot shut them out.
const SMALL_REQUEST: usize = 1 << 20;
const SMALL_REQUESTS_RESERVE: usize = 32 << 20;

const DEFAULT_MIN_FREE_DISK: u64 = 256 << 20;

pub struct Capacity {
    log: Arc<dyn Sink>,
    data_dir: PathBuf,
    limits: LimitsConfig,
    health: Health,
    in_flight: AtomicUsize,
    disk_is_full: AtomicBool,
}

impl Capacity {
    pub fn new(log: Arc<dyn Sink>, data_dir: PathBuf, limits: LimitsConfig, health: Health) -> Self {
        let capacity = Self { log, data_dir, limits, health, in_flight: 0.into(), disk_is_full: false.into() };
        capacity.review_disk();
        capacity
    }

    /// Measures the free space, on which requests are accepted or refused until the next call.
    pub fn review_disk(&self) {
        let disk = match fs4::statvfs(&self.data_dir) {
            Ok(disk) => disk,
            Err(error) => return self.health.report("disk", format!("cannot measure its free space: {error}")),
        };
        let reserve =
            self.limits.min_free_disk.map_or(DEFAULT_MIN_FREE_DISK.min(disk.total_space() / 10), |size| size.0);
        let (is_full, warn_below) = (disk.available_space() < reserve, reserve.saturating_mul(2));
        self.disk_is_full.store(is_full, Relaxed);
        let under = |bytes: u64| format!("under {} MiB are free in {}", bytes >> 20, self.data_dir.display());
        if is_full {
            self.health.report("disk", format!("{}, so {REFUSING_SPANS}", under(reserve)));
        } else if disk.available_space() < warn_below {
            self.health.report("disk", format!("{}; ingest stops at half of that", under(warn_below)));
        } else {
            self.health.clear("disk");
        }
    }

    pub fn can_write(&self) -> bool {
        !self.disk_is_full.load(Relaxed) && !self.health.problems().contains_key(log::COMPONENT)
    }

    pub(super) async fn wait_for_room(&self) -> Result<(), Refusal> {
        if self.disk_is_full.load(Relaxed) {
            return Err(Refusal::Unavailable("the disk is nearly full".into()));
        }
        let start = Instant::now();
        while self.log.backlog() > self.limits.backlog.0 {
            if start.elapsed() > BACKLOG_PATIENCE {
                return Err(Refusal::Overloaded("spans are arriving faster than they are processed"));
            }
            tokio::time::sleep(BACKLOG_POLL).await;
        }
        Ok(())
    }

    /// An empty account for one request's memory.
    pub(super) fn charge(self: &Arc<Self>) -> Charge {
        Charge { capacity: self.clone(), bytes: 0 }
    }
}

/// The memory that one request holds, given back when this is dropped.
pub struct Charge {
    capacity: Arc<Capacity>,
    bytes: usize,
}

impl Charge {
    pub fn add(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.bytes += bytes;
        let in_flight = self.capacity.in_flight.fetch_add(bytes, Relaxed) + bytes;
        // One request of the largest size fits, both as it was sent and decompressed, with as much again for others.
        let shared = 3 * self.capacity.limits.request_size.0 as usize;
        if in_flight > shared + if self.bytes <= SMALL_REQUEST { SMALL_REQUESTS_RESERVE } else { 0 } {
            return Err(Refusal::Overloaded("too many bytes are being received at once"));
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.capacity.in_flight.fetch_sub(self.bytes, Relaxed);
    }
}
