//! The draw for ordinary jobs. A job's chance depends only on the jobs before it, never on its own hash, so its weight
//! of one over that chance is unbiased under the cap and beside the examples of rare names.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Rule;
use crate::ids::JobKey;
use crate::join::Fate;
use crate::tables::KeepReason;
use crate::time::Uptime;

/// Longer than the 5 s for which exporters gather spans, so their batches do not look like bursts.
const CAP_WINDOW_SECONDS: u64 = 10;
const EXAMPLE_WINDOW_SECONDS: u64 = 3600;
/// Job names past this many in an hour get no examples.
const MOST_NAMES: usize = 10_000;

/// Whether a digest falls in the share `rate` of all digests.
pub fn wins(digest: u64, rate: f64) -> bool {
    ((digest >> 11) as f64) < rate * (1u64 << 53) as f64
}

/// Counts in this period and the one before.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Window {
    period: u64,
    current: HashMap<u64, u32>,
    previous: HashMap<u64, u32>,
}

impl Window {
    /// Counts one more, and gives the counts of this period and the one before.
    fn count(&mut self, key: u64, period: u64) -> Option<(f64, f64)> {
        if period != self.period {
            let ended = std::mem::take(&mut self.current);
            self.previous = if period == self.period + 1 { ended } else { HashMap::default() };
            self.period = period;
        }
        if self.current.len() >= MOST_NAMES && !self.current.contains_key(&key) {
            return None;
        }
        let count = self.current.entry(key).or_default();
        *count = count.saturating_add(1);
        Some((f64::from(*count), self.previous.get(&key).copied().unwrap_or(0).into()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Draw {
    by_cap: Window,
    by_name: Window,
}

impl Draw {
    pub fn decide(
        &mut self,
        key: JobKey,
        queue: Option<&str>,
        name: Option<&str>,
        rule: &Rule<'_>,
        now: Uptime,
    ) -> Fate {
        let seconds = now.0 / 1000;
        let queue = xxh3_64(queue.unwrap_or_default().as_bytes());
        let name = xxh3_64_with_seed(name.unwrap_or_default().as_bytes(), queue);
        let mut rate = rule.rate;
        if let Some(cap) = rule.max_per_second
            && let Some((so_far, before)) =
                self.by_cap.count(if rule.capped_by_name { name } else { queue }, seconds / CAP_WINDOW_SECONDS)
        {
            rate = rate.min(cap * CAP_WINDOW_SECONDS as f64 / so_far.max(before));
        }
        let examples = f64::from(rule.examples);
        let counts = self.by_name.count(name, seconds / EXAMPLE_WINDOW_SECONDS);
        if rate < 1.0 && counts.is_some_and(|(so_far, before)| so_far <= examples && before * rate < examples) {
            Fate::Kept(KeepReason::Rare, 1.0)
        } else if wins(xxh3_64(&key.0), rate) {
            Fate::Kept(KeepReason::Sampled, 1.0 / rate)
        } else {
            Fate::Dropped
        }
    }
}
