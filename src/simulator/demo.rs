//! The traffic of `serve --demo`: some hours of history, then the same application live.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;

use super::send::Sender;
use super::{Effect, Fault, Scenario, Simulator};
use crate::time::Timestamp;

/// The promises and rates of the demo's queues.
pub const CONFIG: &str = include_str!("demo.toml");

const HISTORY_HOURS: u64 = 3;
/// The demo ends after this long, by when its throwaway directory holds a few hundred megabytes.
const HOURS: u64 = 72;

/// A shop whose incidents come round again every three hours. The backlog on `default` is under way at `now`.
pub fn scenario(now: Timestamp) -> Scenario {
    let mut scenario = Scenario::troubled(1, Duration::from_hours(HOURS))
        .with_rate(2.0)
        .with_queue("default", |queue| queue.workers = Some(3))
        .with_queue("bulk", |queue| queue.jobs_per_second = 0.01);
    for round in (0..HOURS).step_by(HISTORY_HOURS as usize) {
        let minute = |minute: u64| Duration::from_mins(round * 60 + minute);
        scenario = scenario
            .with_incident(minute(25)..minute(33), "ai", Effect::Fault(Fault::RateLimit, 0.5))
            .with_batch(minute(55), "default", 1500)
            .with_incident(minute(80)..minute(84), "high", Effect::Stall)
            .with_incident(minute(110)..minute(130), "ai", Effect::Slow(3.0))
            .with_incident(minute(115)..minute(128), "ai", Effect::Doom(Fault::CallTimeout, 0.06))
            .with_incident(minute(150)..minute(175), "ai", Effect::Fault(Fault::SilentEmpty, 0.12))
            .with_incident(minute(170)..minute(184), "default", Effect::Slow(8.0));
        scenario.deploys.push(minute(150));
    }
    Scenario { start: now - Duration::from_hours(HISTORY_HOURS), ..scenario }
}

/// Sends the demo's traffic to an OTLP/HTTP receiver.
pub async fn run(otlp_http: SocketAddr) -> Result<()> {
    // A request per job, even for the history: the doctor would take batches for workers that do not flush.
    let sender = Sender { url: format!("http://{otlp_http}").parse()?, senders: 32, reconnect: false, real_time: true };
    sender.send(Simulator::new(scenario(Timestamp::now())).requests()).await.map(drop)
}
