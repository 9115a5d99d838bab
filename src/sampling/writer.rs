//! Kept spans become rows, and go to the forwarder's spool.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::dialects::Sender;
use crate::forward::{AttemptFacts, Kept, Spool};
use crate::ids::JobKey;
use crate::join::Output;
use crate::otlp::render::Json;
use crate::otlp::view::{self, Kind, Status};
use crate::state::{Packed, Parcel, Shown};
use crate::tables::{Shared, SpanRow};

const MOST_RENDERED: usize = 1024;

/// What a kept span's row says of its verdict.
#[derive(Clone, Copy)]
pub struct Keep {
    pub job: Option<JobKey>,
    pub weight: f64,
    pub attempt: Option<AttemptFacts>,
}

#[derive(Default)]
pub struct SpanWriter {
    spool: Option<Spool>,
    /// By digest, since most spans share theirs with many others.
    resources: HashMap<u64, (Sender, Arc<str>)>,
    scopes: HashMap<u64, Arc<str>>,
    json: [Json; 3],
}

impl SpanWriter {
    pub fn new(spool: Option<Spool>) -> Self {
        Self { spool, ..Self::default() }
    }

    /// Writes a span's row, in place of the one that it has. With `until`, the new row can be replaced in its turn.
    pub(super) fn write(
        &mut self,
        parcel: &Parcel,
        packed: &Packed,
        keep: Keep,
        until: Option<Shown>,
        output: &mut Output,
    ) {
        let context = parcel.context(packed);
        let (resource, scope, bytes) =
            (parcel.slice(&context.resource), parcel.slice(&context.scope), parcel.slice(&packed.bytes));
        match (packed.shown, &self.spool) {
            (Some(shown), _) => output.replace(shown.version),
            (None, Some(spool)) => {
                spool.append(Kept { resource, scope, span: bytes, weight: keep.weight, attempt: keep.attempt })
            }
            (None, None) => {}
        }
        if self.resources.len() + self.scopes.len() > MOST_RENDERED {
            self.resources.clear();
            self.scopes.clear();
        }
        let [attributes, events, links] = &mut self.json;
        let (sender, resource) = self.resources.entry(context.digest).or_insert_with(|| {
            (Sender::read("", resource), attributes.attributes(view::attributes(resource, 1)).into())
        });
        let scope = self.scopes.entry(xxh3_64(scope)).or_insert_with(|| attributes.scope(scope).into());
        let Some((span, attributes)) = attributes.span(bytes) else { return };
        let (message, trace_state) = (view::text(span.status_message), view::text(span.trace_state));
        let row = SpanRow {
            time: span.start,
            observed_at: packed.observed_at,
            trace_id: span.id.trace,
            span_id: span.id.span,
            parent_span_id: span.parent,
            name: &view::text(span.name),
            kind: kind(span.kind),
            service: sender.service.as_deref(),
            environment: sender.environment.as_deref(),
            application: &context.application,
            duration_ms: span.end.millis_since(span.start),
            status: status(span.status),
            status_message: Some(&*message).filter(|message| !message.is_empty()),
            attributes: &attributes,
            resource: Shared(resource),
            scope: Shared(scope),
            events: &events.events(&span),
            links: &links.links(&span),
            trace_state: Some(&*trace_state).filter(|state| !state.is_empty()),
            flags: span.flags.into(),
            dropped: span.dropped.into(),
            job_key: keep.job,
            sample_weight: keep.weight,
        };
        output.write_span(&row, until);
    }
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Unspecified => "unspecified",
        Kind::Internal => "internal",
        Kind::Server => "server",
        Kind::Client => "client",
        Kind::Producer => "producer",
        Kind::Consumer => "consumer",
    }
}

fn status(status: Status) -> &'static str {
    match status {
        Status::Unset => "unset",
        Status::Ok => "ok",
        Status::Error => "error",
    }
}
