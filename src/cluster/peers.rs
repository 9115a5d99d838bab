//! How nodes find and reach each other: HTTP/2 over TLS, on which each end shows a certificate that the other trusts.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity, Server, ServerTlsConfig};
use tower::ServiceExt;
use url::Url;

use super::bucket::Bucket;
use super::claim;
use crate::config::cluster::ClusterConfig;

/// The name in every node's certificate. Any node may stand in for any other, so their addresses need not be.
const NODE_NAME: &str = "queuelens-node";
/// A frozen node keeps its connections open, and only a ping shows it.
const PING_EVERY: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(4);
const STREAM_WINDOW: u32 = 2 << 20;
/// Large, or the streams that a join is not reading yet would starve the one that it is.
const CONNECTION_WINDOW: u32 = 1 << 30;
const LONGEST_REFUSAL: usize = 64 << 10;

pub struct Peers {
    identity: Identity,
    authority: Certificate,
    bucket: Bucket,
    channels: Mutex<HashMap<Url, Channel>>,
    /// By folder, as last read from the bucket.
    owners: Mutex<HashMap<String, Url>>,
}

impl Peers {
    pub fn new(config: &ClusterConfig, bucket: Bucket) -> Result<Self> {
        let read = |key: &str, path: &Path| {
            std::fs::read(path).with_context(|| format!("cannot read cluster.{key}, {}", path.display()))
        };
        let certificate = read("certificate", &config.certificate)?;
        let authority = config.authority.as_ref().map(|path| read("authority", path)).transpose()?;
        Ok(Self {
            identity: Identity::from_pem(&certificate, read("key", &config.key)?),
            authority: Certificate::from_pem(authority.unwrap_or(certificate)),
            bucket,
            channels: Mutex::default(),
            owners: Mutex::default(),
        })
    }

    /// Answers other nodes until the future is dropped.
    pub fn serve(&self, listener: TcpListener, routes: Router) -> Result<impl Future<Output = Result<()>> + use<>> {
        let tls = ServerTlsConfig::new().identity(self.identity.clone()).client_ca_root(self.authority.clone());
        let server = Server::builder()
            .tls_config(tls.timeout(SILENCE))
            .context("cluster.certificate and cluster.key are not a certificate and its key")?
            .http2_keepalive_interval(Some(PING_EVERY))
            .http2_keepalive_timeout(Some(SILENCE))
            // A query that is given up resets all its streams at once.
            .http2_max_pending_accept_reset_streams(Some(10_000));
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        Ok(async move { Ok(server.serve_with_incoming(routes, incoming).await?) })
    }

    /// It connects on first use, and again after a failure.
    pub fn channel(&self, node: &Url) -> Result<Channel> {
        let mut channels = self.channels.lock();
        if let Some(channel) = channels.get(node) {
            return Ok(channel.clone());
        }
        let tls = ClientTlsConfig::new()
            .domain_name(NODE_NAME)
            .identity(self.identity.clone())
            .ca_certificate(self.authority.clone())
            .timeout(SILENCE);
        let channel = Channel::from_shared(node.to_string())?
            .tls_config(tls)?
            .connect_timeout(SILENCE)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(SILENCE)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .connect_lazy();
        channels.insert(node.clone(), channel.clone());
        Ok(channel)
    }

    pub async fn send(&self, node: &Url, request: Request) -> Result<Response> {
        let answer = self.channel(node)?.oneshot(request.map(tonic::body::Body::new)).await;
        if answer.is_err() {
            // Requests that queue on a channel each wait for a connection of their own to fail.
            self.channels.lock().remove(node);
        }
        Ok(answer.with_context(|| format!("cannot reach {node}"))?.map(Body::new))
    }

    /// The body of the answer, which must be a success.
    pub async fn post(&self, node: &Url, path: &str, body: Bytes) -> Result<Body> {
        let answer = self.send(node, Request::post(path).body(body.into())?).await?;
        if !answer.status().is_success() {
            let refusal = axum::body::to_bytes(answer.into_body(), LONGEST_REFUSAL).await?;
            bail!("{node} says: {}", String::from_utf8_lossy(&refusal));
        }
        Ok(answer.into_body())
    }

    /// The node that owned `folder` when it was last looked up.
    pub async fn owner(&self, folder: &str) -> Result<Url> {
        if let Some(owner) = self.owners.lock().get(folder) {
            return Ok(owner.clone());
        }
        let owner = claim::owner(&self.bucket, folder).await?.context("no node has claimed it yet")?;
        self.owners.lock().insert(folder.to_owned(), owner.clone());
        Ok(owner)
    }

    /// Makes the next [`Peers::owner`] ask the bucket.
    pub fn doubt_owner(&self, folder: &str) {
        self.owners.lock().remove(folder);
    }
}

/// How long a request waits for an owner, so that a planned handover fails none.
const HANDOVER: Duration = Duration::from_secs(4);

/// Repeats `ask` for about as long as a handover takes.
pub async fn across_handover<T, F: Future<Output = Result<T>>>(ask: impl Fn() -> F) -> Result<T> {
    let deadline = tokio::time::Instant::now() + HANDOVER;
    loop {
        match ask().await {
            Err(_) if tokio::time::Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(200)).await,
            outcome => return outcome,
        }
    }
}
