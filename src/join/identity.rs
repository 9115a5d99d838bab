//! What makes two spans speak of the same job.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::dialects::Sender;
use crate::dialects::signal::{Ids, Job, Name};
use crate::ids::{JobKey, SpanRef};
use crate::state::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "crate::ids::whole")] [u8; 16]);

impl Digest {
    pub fn of(parts: &[&[u8]]) -> Self {
        let chained = |digest: u128, part: &&[u8]| digest.rotate_left(64) ^ xxh3_128_with_seed(part, digest as u64);
        Self(parts.iter().fold(0, chained).to_le_bytes())
    }

    /// A digest of where a job is queued: its application, environment, framework and queue, and then of `id`.
    pub fn of_place(sender: &Sender, framework: &str, queue: &str, id: &str) -> Self {
        let environment = sender.environment.as_deref().unwrap_or_default();
        Self::of(&[&*sender.application, environment, framework, queue, id].map(str::as_bytes))
    }

    pub fn with(self, more: &[u8]) -> Self {
        Self::of(&[&self.0, more])
    }

    pub fn key(self) -> Key {
        Key(u128::from_le_bytes(self.0) as u64)
    }

    pub fn job_key(self) -> JobKey {
        JobKey(std::array::from_fn(|index| self.0[index]))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub digest: Digest,
    pub framework: Name,
    pub id: Name,
    pub ids: Ids,
    /// No span has named it, so `id` is a span's.
    pub anonymous: bool,
}

impl Identity {
    /// None if the span gave no id. The service is no part of it: producers and consumers have different ones.
    pub fn named(job: &Job, sender: &Sender) -> Option<Self> {
        let id = job.id.clone()?;
        let queue = job.queue.as_deref().filter(|_| job.ids != Ids::Unique).unwrap_or_default();
        let digest = Digest::of_place(sender, &job.framework, queue, &id);
        Some(Self { digest, framework: job.framework.clone(), id, ids: job.ids, anonymous: false })
    }

    /// For a span that gave no id. A batch's span tells its jobs apart by their `origin`.
    pub fn anonymous(job: &Job, sender: &Sender, span: SpanRef, origin: Option<SpanRef>) -> Self {
        let named_by = origin.unwrap_or(span);
        Self {
            digest: Digest::of(&[sender.application.as_bytes(), &span.trace.0, &span.span.0, &named_by.span.0]),
            framework: job.framework.clone(),
            id: hex::encode(named_by.span.0).into(),
            ids: Ids::Unique,
            anonymous: true,
        }
    }
}
