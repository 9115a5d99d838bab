//! Which shard a span belongs to.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::dialects::Sender;
use crate::otlp::wire::{Fields, Wire, put};

/// A partition of the topic, with the tables that follow from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shard(pub u16);

impl Shard {
    pub fn all(count: u16) -> impl Iterator<Item = Self> {
        (0..count).map(Self)
    }

    /// Hashes what `job_key` holds of the sender, so all spans of a job meet. A change would part open jobs.
    fn of(application: &str, resource: &[u8], count: u16) -> Self {
        let environment = Sender::read(application, resource).environment.unwrap_or_default();
        Self((xxh3_64_with_seed(environment.as_bytes(), xxh3_64(application.as_bytes())) % u64::from(count)) as u16)
    }

    pub fn partition(self) -> i32 {
        self.0.into()
    }

    /// Its folder in the bucket.
    pub fn folder(self) -> String {
        format!("shards/{}", self.0)
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "shard {}", self.0)
    }
}

/// Each shard's part of a validated request. One that goes to a single shard, as nearly all do, is not copied.
pub fn split(application: &str, request: &Bytes, count: u16) -> Vec<(Shard, Bytes)> {
    let mut groups = BTreeMap::<Shard, Vec<&[u8]>>::new();
    for group in Fields(request).repeated(1) {
        groups.entry(Shard::of(application, Fields(group).single(1), count)).or_default().push(group);
    }
    let is_whole = groups.len() == 1;
    let part = |groups: Vec<&[u8]>| {
        let mut part = Vec::new();
        groups.into_iter().for_each(|group| put(&mut part, 1, Wire::Bytes(group)));
        Bytes::from(part)
    };
    groups.into_iter().map(|(shard, groups)| (shard, if is_whole { request.clone() } else { part(groups) })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::otlp::build::{attribute, resource_spans};
    use crate::otlp::view::Value;

    /// A group of spans for each environment and service.
    fn request(senders: &[(&str, &str)]) -> Bytes {
        let mut request = Vec::new();
        for (environment, service) in senders {
            let mut resource = Vec::new();
            attribute(&mut resource, 1, "deployment.environment.name", Value::Text(environment.as_bytes()));
            attribute(&mut resource, 1, "service.name", Value::Text(service.as_bytes()));
            resource_spans(&mut request, &resource, &[], [[b"span".as_slice()]]);
        }
        request.into()
    }

    #[test]
    fn services_of_one_environment_stay_together_and_other_environments_part() {
        let parts =
            split("shop", &request(&[("production", "web"), ("staging", "web"), ("production", "worker")]), 4096);
        let mut parts: Vec<_> = parts.into_iter().map(|(_, part)| part).collect();
        parts.sort_by_key(Bytes::len);
        assert_eq!(
            parts,
            [request(&[("staging", "web")]), request(&[("production", "web"), ("production", "worker")])]
        );
    }

    #[test]
    fn applications_with_the_same_environment_spread_over_the_shards() {
        let request = request(&[("production", "web")]);
        let shards = (0..100).map(|number| split(&format!("application-{number}"), &request, 4)[0].0);
        assert!(shards.collect::<std::collections::BTreeSet<_>>().into_iter().eq(Shard::all(4)));
    }
}
