//! Where imported spans go.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode};

use crate::access::Client;

/// How long a server may stay too busy for one request.
const PATIENCE: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(500);

pub enum Target {
    Server { client: Client, post: RequestBuilder },
}

impl Target {
    pub fn server(client: Client, application: &str) -> Result<Self> {
        let post = client.request(Method::POST, "/api/import")?.header(CONTENT_TYPE, "application/x-protobuf");
        Ok(Self::Server { post: post.header("queuelens-application", application), client })
    }

    /// Returns once the request is on disk, with what was refused of it.
    pub(super) async fn send(&self, request: Bytes) -> Result<ExportTracePartialSuccess> {
        match self {
            Self::Server { client, post } => post_patiently(client, post, request).await,
        }
    }

    pub(super) async fn close(self) -> Result<()> {
        Ok(())
    }
}

async fn post_patiently(client: &Client, post: &RequestBuilder, request: Bytes) -> Result<ExportTracePartialSuccess> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let post = post.try_clone().context("the token or the application's name cannot go in a header")?;
        let response = client.try_send(post.body(request.clone())).await?;
        let (status, body) = (response.status(), response.bytes().await?);
        match status {
            StatusCode::OK => {
                let answer = ExportTraceServiceResponse::decode(body);
                let answer = answer.with_context(|| format!("{} does not answer as queuelens does", client.url))?;
                return Ok(answer.partial_success.unwrap_or_default());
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
