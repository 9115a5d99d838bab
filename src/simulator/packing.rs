//! How the spans that processes export become requests.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::keepsuit::SCOPE;
use crate::otlp::build::resource_spans;
use crate::time::Timestamp;

const BATCH_SPANS: usize = 512;
const BATCH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Packing {
    /// A request for each web request and each attempt, as PHP sends them.
    PerJob,
    /// Requests of 512 spans, or of 10 seconds' spans if those are fewer, as from a batching Collector.
    Batched,
}

/// An `ExportTraceServiceRequest` in protobuf.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// When it arrives.
    pub at: Timestamp,
    pub body: Bytes,
    pub spans: usize,
}

/// One flush of one process.
pub(super) struct Export {
    pub resource: Bytes,
    pub spans: Vec<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct Packer {
    by_resource: BTreeMap<Bytes, Vec<Vec<u8>>>,
    spans: usize,
    deadline: Option<Timestamp>,
}

impl Packer {
    /// Returns the requests that are now full.
    pub fn add(&mut self, export: Export, packing: Packing, now: Timestamp) -> Vec<Request> {
        let mut full = Vec::new();
        for span in export.spans {
            self.deadline.get_or_insert(now + BATCH_TIMEOUT);
            self.by_resource.entry(export.resource.clone()).or_default().push(span);
            self.spans += 1;
            if self.spans == BATCH_SPANS {
                full.push(self.take(now));
            }
        }
        if packing == Packing::PerJob && self.spans > 0 {
            full.push(self.take(now));
        }
        full
    }

    /// The request that has waited too long by `now`, if there is one.
    pub fn take_overdue(&mut self, now: Timestamp) -> Option<Request> {
        self.deadline.filter(|deadline| *deadline <= now).map(|deadline| self.take(deadline))
    }

    fn take(&mut self, at: Timestamp) -> Request {
        let Self { by_resource, spans, .. } = std::mem::take(self);
        let mut body = Vec::new();
        for (resource, spans) in &by_resource {
            resource_spans(&mut body, resource, SCOPE, spans.iter().map(|span| [span.as_slice()]));
        }
        Request { at, body: body.into(), spans }
    }
}
