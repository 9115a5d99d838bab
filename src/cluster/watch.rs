//! The one node that evaluates alerts, and how the others pass requests on to it.
//!
//! It is the owner of [`SHARD`]. Its ledger is in the bucket before a message leaves, so a successor neither repeats
//! an alert nor drops one, and a deposed node, which cannot save, tells nobody of what it finds.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::{Json, Router};
use datafusion::arrow::array::RecordBatch;
use prometheus_client::registry::Registry;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::checkpoints::{download_base, upload_base};
use super::claim::{Claim, Contents};
use super::peers::{Peers, across_handover};
use super::shard::Shard;
use super::sql::frames;
use super::tenure::{Slot, Tenures, Term};
use crate::alerts::{self, Alerts, LEDGER_FILE, Meters, Succession};
use crate::config::LiveConfig;
use crate::query::Queries;
use crate::time::Timestamp;

pub const SHARD: Shard = Shard(0);
const FOLDER: &str = "alerts";
const TABLE_PATH: &str = "/alerts-table";
/// Asks the node that passed a request on to look for the watch elsewhere.
const NOT_HERE: StatusCode = StatusCode::MISDIRECTED_REQUEST;

pub struct Watch {
    pub tenures: Tenures,
    pub config: LiveConfig,
    pub queries: Queries,
    pub web: SocketAddr,
    pub meters: Meters,
    pub open: Slot<OpenWatch>,
}

pub struct OpenWatch {
    alerts: Alerts,
    claim: Arc<Claim>,
}

impl Watch {
    pub fn register_metrics(&self, registry: &mut Registry) {
        self.meters.register(registry);
    }

    pub async fn keep(self: Arc<Self>, revoked: CancellationToken) {
        self.tenures.hold(FOLDER.to_owned(), revoked, |term| self.serve(term)).await;
    }

    async fn serve(&self, Term { claim, directory }: Term) -> Result<()> {
        let (runtime, kept) = (Handle::current(), claim.clone());
        let keep = move |file: &Path| {
            let unless_committed = kept.ended.drop_guard_ref();
            let mut contents = Contents::default();
            runtime.block_on(upload_base(&kept, file, &mut contents))?;
            runtime.block_on(kept.commit(contents))?;
            unless_committed.disarm();
            Ok(())
        };
        let file = directory.path().join(LEDGER_FILE);
        let contents = claim.contents().await;
        let alerts = tokio::task::block_in_place(|| {
            Handle::current().block_on(download_base(&claim, &contents, &file))?;
            let succession = Succession { keeper: Some(Box::new(keep)), meters: self.meters.clone() };
            let (config, queries, health) = (self.config.clone(), self.queries.clone(), self.tenures.health.clone());
            Alerts::open_with(directory.path(), succession, config, queries, health, self.web, Timestamp::now())
        })?;
        let open = Arc::new(OpenWatch { alerts, claim });
        self.open.show(&open);
        self.tenures.health.clear(FOLDER);
        tracing::info!("alerts are evaluated here");
        self.tenures.stopping.run_until_cancelled(open.alerts.clone().run(open.claim.ended.clone())).await;
        self.meters.clear();
        open.claim.check()
    }

    /// What other nodes may ask.
    pub fn peer_routes(self: Arc<Self>) -> Router {
        alert_routes(any(answer)).route(TABLE_PATH, post(answer)).with_state(self)
    }
}

fn alert_routes<S: Clone + Send + Sync + 'static>(handler: axum::routing::MethodRouter<S>) -> Router<S> {
    Router::new().route("/api/alerts", handler.clone()).route("/api/alerts/{*rest}", handler)
}

async fn answer(State(watch): State<Arc<Watch>>, request: Request) -> Response {
    let Some(open) = watch.open.get() else { return NOT_HERE.into_response() };
    // A deposed node's answer would be stale. A bucket that is down deposes nobody.
    _ = open.claim.verify().await;
    if open.claim.check().is_err() {
        return NOT_HERE.into_response();
    }
    let response = match request.uri().path() {
        TABLE_PATH => frames::body(futures::stream::iter([Ok(open.alerts.table().await)])).into_response(),
        _ => alerts::router(open.alerts.clone()).oneshot(request).await.into_response(),
    };
    // A silence that was not saved must not be confirmed.
    if open.claim.check().is_ok() { response } else { NOT_HERE.into_response() }
}

/// `/api/alerts` on the web port of any node.
pub fn web_routes(peers: Arc<Peers>) -> Router {
    alert_routes(any(async |State(peers): State<Arc<Peers>>, parts: Parts, body: Bytes| {
        let request = || {
            let mut request = Request::builder()
                .method(&parts.method)
                .uri(parts.uri.path_and_query().map_or("/", |path| path.as_str()));
            for value in parts.headers.get_all(header::CONTENT_TYPE) {
                request = request.header(header::CONTENT_TYPE, value);
            }
            request.body(Body::from(body.clone()))
        };
        ask(&peers, request).await.unwrap_or_else(|error| {
            (StatusCode::SERVICE_UNAVAILABLE, Json(serde_json::json!({ "error": format!("{error:#}") })))
                .into_response()
        })
    }))
    .with_state(peers)
}

/// The `alerts` table.
pub async fn table(peers: &Peers) -> Result<Option<RecordBatch>> {
    let answer = ask(peers, || Request::post(TABLE_PATH).body(Body::empty())).await?;
    let mut batches = std::pin::pin!(frames::batches(answer.into_body()));
    Ok(futures::TryStreamExt::try_next(&mut batches).await?)
}

async fn ask(peers: &Peers, request: impl Fn() -> axum::http::Result<Request>) -> Result<Response> {
    let once = || async {
        let node = peers.owner(FOLDER).await?;
        let answer = peers.send(&node, request()?).await.and_then(|answer| {
            ensure!(answer.status() != NOT_HERE, "they are changing hands");
            Ok(answer)
        });
        answer.inspect_err(|_| peers.doubt_owner(FOLDER))
    };
    across_handover(once).await.context("the alerts cannot be reached")
}
