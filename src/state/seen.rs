//! Fingerprints of spans whose traces have been forgotten, so that a late copy, or a file imported twice, adds nothing.
//!
//! They are filed by the minute in which the span ended. While a minute is young, its spans are all still in their
//! traces, so live traffic only ever appends here.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::disk::{Changes, Disk, Drawer};
use crate::time::{Timestamp, Uptime};

/// No trace is forgotten sooner.
const YOUNG: Duration = Duration::from_secs(600);
const MOST_LOADED: usize = 2_000_000;

/// Which table's retention a fingerprint must outlast.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Significance {
    Fact = 0,
    SpanOnly = 1,
}

enum Minute {
    Young { since: Uptime },
    Loaded { prints: HashSet<u64>, used: bool },
}

pub struct Seen {
    disk: Arc<Disk>,
    minutes: HashMap<u64, Minute>,
    loaded: usize,
    unsaved: HashMap<(u64, Significance), Vec<u8>>,
}

fn prints(blob: &[u8]) -> impl Iterator<Item = u64> {
    blob.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

fn minute(end: Timestamp) -> u64 {
    end.0.max(0) as u64 / 60_000_000_000
}

impl Seen {
    pub fn new(disk: Arc<Disk>) -> Self {
        Self { disk, minutes: HashMap::default(), loaded: 0, unsaved: HashMap::default() }
    }

    pub fn contains(&mut self, print: u64, end: Timestamp, now: Uptime) -> bool {
        let minute = minute(end);
        let state = self.minutes.entry(minute).or_insert_with(|| {
            let mut found = HashSet::default();
            self.disk.scan(Drawer::Fingerprints, (minute, 0)..=(minute, u64::MAX), |_, blob| {
                found.extend(prints(blob));
                Some(())
            });
            self.loaded += found.len();
            if found.is_empty() { Minute::Young { since: now } } else { Minute::Loaded { prints: found, used: true } }
        });
        let Minute::Loaded { prints, used } = state else { return false };
        *used = true;
        let found = prints.contains(&print);
        if self.loaded > MOST_LOADED {
            self.minutes.retain(|other, state| *other == minute || matches!(state, Minute::Young { .. }));
            self.loaded = 0;
        }
        found
    }

    pub fn insert(&mut self, print: u64, end: Timestamp, significance: Significance) {
        self.unsaved.entry((minute(end), significance)).or_default().extend_from_slice(&print.to_le_bytes());
    }

    /// `serial` is unique to the checkpoint. Traces are forgotten only at checkpoints, so minutes come of age here.
    pub fn save(
        &mut self,
        serial: u64,
        now: Uptime,
        retention: impl Fn(Significance) -> Duration,
        changes: &mut Changes,
    ) {
        self.minutes.retain(|_, state| match state {
            Minute::Young { since } => now < *since + YOUNG,
            Minute::Loaded { used, .. } => std::mem::take(used),
        });
        self.disk.scan(Drawer::FingerprintExpiry, (0, 0)..=(now.0, u64::MAX), |slot, blob| {
            changes.delete(Drawer::FingerprintExpiry, slot);
            prints(blob).for_each(|minute| changes.delete(Drawer::Fingerprints, (minute, slot.1)));
            Some(())
        });
        let mut written: HashMap<(u64, u64), Vec<u8>> = HashMap::default();
        for ((minute, significance), blob) in self.unsaved.drain() {
            if let Some(Minute::Loaded { prints: loaded, .. }) = self.minutes.get_mut(&minute) {
                loaded.extend(prints(&blob));
            }
            let serial = serial * 2 + significance as u64;
            written.entry(((now + retention(significance)).0, serial)).or_default().extend(minute.to_le_bytes());
            changes.put(Drawer::Fingerprints, (minute, serial), blob);
        }
        for (slot, minutes) in written {
            changes.put(Drawer::FingerprintExpiry, slot, minutes);
        }
    }
}
