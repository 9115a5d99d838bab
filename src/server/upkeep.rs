//! What the server does each second: looks at the disk and the certificate.

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::MissedTickBehavior;

use crate::access::Tls;
use crate::health::Health;
use crate::receiver::Capacity;

const TICK: Duration = Duration::from_secs(1);
const TICKS_PER_RENEWAL: u64 = 5;

pub struct Upkeep {
    pub capacity: Arc<Capacity>,
    pub tls: Option<Tls>,
    pub health: Health,
}

impl Upkeep {
    /// The task never ends.
    pub fn task(self, registry: &mut Registry) -> impl Future<Output = ()> + use<> {
        let problems = Gauge::<i64>::default();
        registry.register("problems", "Problems that /healthz lists", problems.clone());
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        async move {
            for round in 1u64.. {
                ticks.tick().await;
                self.capacity.review_disk();
                if round % TICKS_PER_RENEWAL == 0 {
                    self.renew_certificate();
                }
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
