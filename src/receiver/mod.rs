//! The way in: OTLP over gRPC and HTTP, from a request's first byte to its acknowledgement.

mod body;
mod capacity;
mod counts;
mod grpc;
mod http;
mod redact;
mod refusal;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use compact_str::CompactString;
use prometheus_client::registry::Registry;

pub use crate::access::DEFAULT_APPLICATION;
pub use capacity::Capacity;
pub use counts::Loss;

use crate::access::{Denied, Gate};
use crate::config::server::LimitsConfig;
use crate::config::{Config, LiveConfig};
use crate::log::{Entry, Sink};
use crate::otlp::validate::{self, Malformed, Refused, Validated};
use crate::otlp::{json, rewrite};
use crate::time::Timestamp;
use body::{Compression, Payload};
use counts::Counts;
use refusal::Refusal;

/// Names the application of imported spans.
const APPLICATION_HEADER: &str = "queuelens-application";

/// The engine checkpoints only between records, so their size bounds its memory.
const RECORD_BYTES: usize = 2 << 20;

/// An admitted request as the log is to hold it: in one record, or in several if it is large.
pub fn records(request: Bytes) -> Vec<Bytes> {
    rewrite::pieces(request, RECORD_BYTES)
}

/// Validates and redacts an `ExportTraceServiceRequest`. Only what this returns may be stored.
pub fn admit(request: Bytes, config: &Config) -> Result<Validated, Malformed> {
    let mut validated = validate::traces(request, Timestamp::now() + config.limits.max_future.0)?;
    if !config.redact.is_empty() {
        validated.request = redact::request(&validated.request, config).into();
    }
    Ok(validated)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Signal {
    Traces,
    Metrics,
    Logs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encoding {
    Protobuf,
    Json,
}

struct Sender {
    application: CompactString,
    imported: bool,
}

pub struct Receiver {
    log: Arc<dyn Sink>,
    capacity: Arc<Capacity>,
    config: LiveConfig,
    limits: LimitsConfig,
    gate: Gate,
    counts: Counts,
}

impl Receiver {
    pub fn new(log: Arc<dyn Sink>, capacity: Arc<Capacity>, config: LiveConfig) -> Self {
        let limits = config.borrow().limits.clone();
        Self { log, capacity, limits, gate: Gate::new(config.clone()), config, counts: Counts::default() }
    }

    /// Answers any request to an OTLP port. Both ports speak both protocols.
    pub async fn handle(self: Arc<Self>, request: Request) -> Response {
        let sender =
            self.gate.application(request.headers()).map(|application| Sender { application, imported: false });
        if grpc::is_grpc(request.headers()) {
            grpc::export(&self, request, sender).await
        } else {
            http::export(&self, http::signal(request.uri().path()), request, sender).await
        }
    }

    /// Takes spans as `/v1/traces` does, marked as imported. The caller has checked that the sender may.
    pub async fn import(&self, request: Request) -> Response {
        let named =
            request.headers().get(APPLICATION_HEADER).map(|name| CompactString::from_utf8_lossy(name.as_bytes()));
        let sender = Sender { application: named.unwrap_or(DEFAULT_APPLICATION.into()), imported: true };
        http::export(self, Some(Signal::Traces), request, Ok::<_, Denied>(sender)).await
    }

    pub fn losses(&self) -> Vec<Loss> {
        self.counts.losses()
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.counts.register(registry);
    }

    /// The whole body, once there is room for it.
    async fn read(&self, signal: Signal, body: &mut Body, limit: usize) -> Result<Payload, Refusal> {
        if signal == Signal::Traces {
            self.capacity.wait_for_room().await?;
        }
        let patience = self.limits.request_time.0;
        let reading = body::collect(body, limit, self.capacity.charge());
        tokio::time::timeout(patience, reading).await.map_err(|_| Refusal::TooSlow(patience))?
    }

    fn size_limit(&self) -> usize {
        self.limits.request_size.0 as usize
    }

    /// Returns once the request's spans are synced, with those that were refused.
    async fn accept(&self, export: Export, sender: Sender) -> Result<Option<Refused>, Refusal> {
        let (config, limit) = (self.config.borrow().clone(), self.size_limit());
        let (Decoded { records, spans, refused }, _charge) = if export.is_quick(&config) {
            export.decode(&config, limit)?
        } else {
            let decoding = tokio::task::spawn_blocking(move || export.decode(&config, limit));
            decoding.await.map_err(|error| Refusal::Unavailable(error.to_string()))??
        };
        let bytes = records.iter().map(Bytes::len).sum();
        let appends = records.into_iter().map(|request| {
            self.log.append(Entry::Spans {
                application: sender.application.clone(),
                imported: sender.imported,
                request,
            })
        });
        futures::future::try_join_all(appends).await.map_err(|error| Refusal::Unavailable(error.to_string()))?;
        self.counts.spans(spans, bytes, refused.as_ref());
        Ok(refused)
    }
}

/// What there is to store of a request. For metrics and logs that is nothing.
#[derive(Default)]
struct Decoded {
    records: Vec<Bytes>,
    spans: u64,
    refused: Option<Refused>,
}

impl From<Validated> for Decoded {
    fn from(Validated { request, spans, refused }: Validated) -> Self {
        Self { records: if spans > 0 { records(request) } else { Vec::new() }, spans, refused }
    }
}

/// A request as it arrived.
struct Export {
    signal: Signal,
    encoding: Encoding,
    compression: Option<Compression>,
    payload: Payload,
}

impl Export {
    /// Whether decoding takes so little time that other senders can wait for it, which saves two thread hops.
    fn is_quick(&self, config: &Config) -> bool {
        let slowdown = |applies: bool, factor: usize| if applies { factor } else { 1 };
        let work = self.payload.bytes.len()
            * slowdown(self.compression.is_some(), 16)
            * slowdown(self.encoding == Encoding::Json || !config.redact.is_empty(), 8);
        work <= 512 << 10
    }

    fn decode(self, config: &Config, limit: usize) -> Result<(Decoded, capacity::Charge), Refusal> {
        let Payload { bytes, charge } = match self.compression {
            Some(compression) => compression.expand(self.payload, limit)?,
            None => self.payload,
        };
        let decoded = match (self.signal, self.encoding) {
            (Signal::Traces, Encoding::Protobuf) => admit(bytes, config)?.into(),
            (Signal::Traces, Encoding::Json) => admit(json::traces(&bytes)?.into(), config)?.into(),
            (_, Encoding::Protobuf) => validate::framing(&bytes).map(|()| Decoded::default())?,
            (_, Encoding::Json) => json::framing(&bytes).map(|()| Decoded::default())?,
        };
        Ok((decoded, charge))
    }
}
