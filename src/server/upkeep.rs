//! What the server does each second: ticks the log, records a new policy, and looks at the disk and the certificate.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::MissedTickBehavior;

use crate::access::Tls;
use crate::config::LiveConfig;
use crate::health::Health;
use crate::log::{Entry, Log};
use crate::receiver::Capacity;

const TICK: Duration = Duration::from_secs(1);
const TICKS_PER_RENEWAL: u64 = 5;

pub struct Upkeep {
    pub log: Arc<Log>,
    pub capacity: Arc<Capacity>,
    pub tls: Option<Tls>,
    pub config: LiveConfig,
    pub health: Health,
}

impl Upkeep {
    /// `policy` is the one that the log already holds. The task never ends.
    pub fn task(mut self, mut policy: String, registry: &mut Registry) -> impl Future<Output = ()> + use<> {
        let (log_bytes, problems) = (Gauge::<i64>::default(), Gauge::<i64>::default());
        registry.register("log_bytes", "Size of the log's segments", log_bytes.clone());
        registry.register("problems", "Problems that /healthz lists", problems.clone());
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        async move {
            for round in 1u64.. {
                tokio::select! {
                    _ = ticks.tick() => {}
                    Ok(()) = self.config.changed() => {}
                }
                let wanted = self.config.borrow().policy_text().to_owned();
                let entry = if wanted == policy { Entry::Tick } else { Entry::Configured(wanted.clone()) };
                // The log reports its own errors.
                if self.log.append(entry).await.is_ok() {
                    policy = wanted;
                }
                self.capacity.review_disk();
                self.log.review_damage();
                if round % TICKS_PER_RENEWAL == 0 {
                    self.renew_certificate();
                }
                log_bytes.set(self.log.size() as i64);
                problems.set(self.health.problems().len() as i64);
            }
        }
    }

    fn renew_certificate(&self) {
        match self.tls.as_ref().map(Tls::renew) {
            Some(Err(error)) => self.health.report("tls", error.context("the earlier certificate stays in use")),
            _ => self.health.clear("tls"),
        }
    }
}
