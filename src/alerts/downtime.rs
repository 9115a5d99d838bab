//! When this service was not listening. Windows reach across such times, and no silence in them counts.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::alert::Time;

const REMEMBERED_OUTAGES: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Downtime {
    /// From the first start to the last sign of life.
    service: Option<Range<Time>>,
    /// Oldest first.
    outages: VecDeque<Range<Time>>,
}

impl Downtime {
    /// Notes a sign of life. If the one before is more than `tolerance` ago, the time between was an outage, and its
    /// length is returned.
    pub fn awake(&mut self, now: Time, tolerance: Duration) -> Option<TimeDelta> {
        let service = self.service.get_or_insert(now..now);
        let last = std::mem::replace(&mut service.end, now);
        if now <= last + tolerance {
            return None;
        }
        match self.outages.back_mut() {
            Some(outage) if outage.end >= last => outage.end = now,
            _ => self.outages.push_back(last..now),
        }
        if self.outages.len() > REMEMBERED_OUTAGES {
            self.outages.pop_front();
        }
        Some(now - last)
    }

    /// Notes that spans have been refused since the last sign of life.
    pub fn deaf_until(&mut self, now: Time) {
        self.awake(now, Duration::ZERO);
    }

    pub fn covers(&self, time: Time) -> bool {
        self.outages.iter().any(|outage| outage.start < time && time < outage.end)
    }

    /// For how long the service had been up at `time`.
    pub fn up_for(&self, time: Time) -> Duration {
        let last_outage = self.outages.iter().rfind(|outage| outage.start < time).map(|outage| outage.end);
        let since = last_outage.or(self.service.as_ref().map(|service| service.start));
        since.and_then(|since| (time - since).to_std().ok()).unwrap_or_default()
    }

    /// The start of the span that ends at `end` and holds `window` of uptime. So what arrived just before a long
    /// outage is still evaluated, and an alert does not resolve because nothing could arrive.
    pub fn window_start(&self, end: Time, window: Duration) -> Time {
        let before_end = self.outages.iter().rev().filter(|outage| outage.start < end);
        before_end.fold(end - window, |start, outage| {
            if outage.end > start { start - (outage.end.min(end) - outage.start) } else { start }
        })
    }
}
