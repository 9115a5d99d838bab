//! Where imported spans go.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use compact_str::CompactString;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};

use crate::access::Client;
use crate::config::storage::Retention;
use crate::config::{Config, Origin, Period};
use crate::health::Health;
use crate::log::{Entry, InUse};
use crate::otlp::validate::Validated;
use crate::receiver::admit;
use crate::server::Pipeline;

/// How long a server may stay too busy for one request.
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(500);
/// How far the log may run ahead of the engine.
const MAX_BACKLOG: u64 = 32 << 20;

pub enum Target {
    Server { client: Client, post: Box<RequestBuilder> },
    Directory { pipeline: Pipeline, config: Box<Config>, application: CompactString },
}

/// The spans of a request that were not stored.
pub(super) struct Rejected {
    pub spans: u64,
    pub why: String,
}

impl Target {
    pub fn server(client: Client, application: &str) -> Result<Self> {
        let post = client.request(Method::POST, "/api/import")?.header(CONTENT_TYPE, "application/x-protobuf");
        Ok(Self::Server { post: Box::new(post.header("queuelens-application", application)), client })
    }

    pub async fn directory(path: &Path, origin: &Origin, application: &str) -> Result<Self> {
        let mut config = origin.load()?;
        // The server may keep more than the defaults do, and a forgotten --config must not cost that history.
        if origin.file().is_none() {
            let ever = Period::seconds(100 * 365 * 86_400);
            config.storage.retention = Retention { jobs: ever, attempts: ever, llm_calls: ever, spans: ever };
        }
        match Pipeline::start(path, &config, &Health::default()).await {
            Ok(pipeline) => Ok(Self::Directory { pipeline, config: Box::new(config), application: application.into() }),
            Err(error) if error.is::<InUse>() => {
                bail!("a server is using {}; leave out --data-dir to import through it", path.display())
            }
            Err(error) => Err(error),
        }
    }

    /// Returns once the request is on disk, with what was refused of it.
    pub(super) async fn send(&self, request: Bytes) -> Result<Option<Rejected>> {
        match self {
            Self::Server { client, post } => post_patiently(client, post, request).await,
            Self::Directory { pipeline, config, application } => {
                if pipeline.log.backlog() > MAX_BACKLOG {
                    pipeline.runner.sync().await?;
                }
                let Validated { request, refused, .. } = admit(request, config)?;
                for request in crate::receiver::records(request) {
                    pipeline
                        .log
                        .append(Entry::Spans { application: application.clone(), imported: true, request })
                        .await?;
                }
                Ok(refused.map(|refused| Rejected { spans: refused.count, why: refused.to_string() }))
            }
        }
    }

    pub(super) async fn close(self) -> Result<()> {
        match self {
            Self::Server { .. } => Ok(()),
            Self::Directory { pipeline, .. } => pipeline.stop().await,
        }
    }
}

async fn post_patiently(client: &Client, post: &RequestBuilder, request: Bytes) -> Result<Option<Rejected>> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let post = post.try_clone().context("the token or the application's name cannot go in a header")?;
        let response = client.try_send(post.body(request.clone())).await?;
        let (status, body) = (response.status(), response.bytes().await?);
        match status {
            StatusCode::OK => {
                let answer = ExportTraceServiceResponse::decode(body);
                let answer = answer.with_context(|| format!("{} does not answer as queuelens does", client.url))?;
                let partial = answer.partial_success.filter(|partial| partial.rejected_spans > 0);
                return Ok(partial
                    .map(|partial| Rejected { spans: partial.rejected_spans as u64, why: partial.error_message }));
            }
            StatusCode::SERVICE_UNAVAILABLE if Instant::now() < deadline => tokio::time::sleep(PAUSE).await,
            _ => bail!("{} answered {status}: {}", client.url, reason(&body)),
        }
    }
}

/// The receiver refuses in protobuf, and the web port's guard before it in JSON.
fn reason(body: &[u8]) -> String {
    match (serde_json::from_slice::<crate::web::api::Failure>(body), tonic_types::Status::decode(body)) {
        (Ok(failure), _) => failure.error,
        (_, Ok(status)) => status.message,
        _ => String::from_utf8_lossy(body).trim().to_owned(),
    }
}
