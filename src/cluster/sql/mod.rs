//! SQL over all shards, from any node.
//!
//! A query first pins every shard at its owner, or fails. So it sees one moment of each, and never fewer than all.

pub mod frames;
mod pins;
mod scan;
mod spread;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use async_trait::async_trait;
use axum::Router;
use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::execution::SessionState;
use futures::TryStreamExt;
use futures::future::try_join_all;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use url::Url;

use super::owner::Owner;
use super::peers::{Peers, across_handover};
use super::shard::Shard;
use super::watch;
use crate::config::cluster::ClusterConfig;
use crate::query::{Queries, View};
use crate::state::encode;
use crate::tables::Table;
use pins::{PIN_PATH, Pinned, Pins};
use scan::{Part, ShardedTable};

/// How a scan gets at the shards, on whichever node it runs.
struct Access {
    pins: Arc<Pins>,
    peers: Arc<Peers>,
}

struct Sql {
    access: Arc<Access>,
    shards: u16,
    spread_rows: usize,
    spread: Counter,
}

/// One owner's shards, pinned until this is dropped.
struct Pin {
    owner: Url,
    shards: Vec<Shard>,
    pinned: Pinned,
    _answer: Mutex<Box<dyn AsyncBufRead + Send + Unpin>>,
}

struct AllShards {
    sql: Arc<Sql>,
    pins: Arc<Vec<Pin>>,
}

/// Queries over the cluster, and what this node answers to those of the others.
pub fn start(
    owner: Arc<Owner>,
    peers: Arc<Peers>,
    cluster: &ClusterConfig,
    config: crate::config::LiveConfig,
    registry: &mut Registry,
) -> Result<(Queries, Router)> {
    // The pins need the session of the queries, which need the pins.
    let ready = Arc::new(OnceLock::<Arc<Sql>>::new());
    let sql = ready.clone();
    let view = move || futures::FutureExt::boxed(sql.wait().clone().view());
    let queries = Queries::of_views(view, config)?;
    queries.register_table("alerts", || crate::tables::AlertsBuilder::default().finish());

    let session = queries.empty_session()?;
    let access = Arc::new(Access { pins: Arc::new(Pins::new(owner, session.clone())), peers });
    let spread = Counter::default();
    registry.register("cluster_spread_queries", "Queries that ran in stages on several nodes", spread.clone());
    ready.get_or_init(|| {
        Sql { access: access.clone(), shards: cluster.shards, spread_rows: cluster.spread_rows, spread }.into()
    });
    Ok((queries, spread::worker_routes(session, access.clone()).merge(access.pins.clone().routes())))
}

impl Sql {
    async fn view(self: Arc<Self>) -> Result<Arc<dyn View>> {
        let pins = across_handover(|| self.pin_all()).await.context("not every shard can be read")?;
        Ok(Arc::new(AllShards { sql: self, pins: pins.into() }))
    }

    async fn pin_all(&self) -> Result<Vec<Pin>> {
        let peers = &self.access.peers;
        let owners = Shard::all(self.shards)
            .map(|shard| async move { anyhow::Ok((shard, peers.owner(&shard.folder()).await.context(shard)?)) });
        let mut by_owner = BTreeMap::<Url, Vec<Shard>>::new();
        for (shard, owner) in try_join_all(owners).await? {
            by_owner.entry(owner).or_default().push(shard);
        }
        let pins = by_owner.into_iter().map(|(owner, shards)| async move {
            let pin = pin(peers, owner, shards.clone()).await;
            pin.inspect_err(|_| shards.iter().for_each(|shard| peers.doubt_owner(&shard.folder())))
        });
        try_join_all(pins).await
    }
}

async fn pin(peers: &Peers, owner: Url, shards: Vec<Shard>) -> Result<Pin> {
    let answer = peers.post(&owner, PIN_PATH, encode(&shards, Vec::new()).into()).await?;
    let mut answer = tokio_util::io::StreamReader::new(answer.into_data_stream().map_err(std::io::Error::other));
    let mut line = String::new();
    answer.read_line(&mut line).await?;
    let pinned: Pinned = serde_json::from_str(&line)?;
    anyhow::ensure!(pinned.rows.len() == shards.len(), "{owner} pinned other shards than it was asked to");
    Ok(Pin { owner, shards, pinned, _answer: Mutex::new(Box::new(answer)) })
}

impl AllShards {
    fn parts(&self, table: Table) -> impl Iterator<Item = Part> {
        let of_owner = move |pin: &Pin| {
            let part = |(&shard, rows): (&Shard, &[usize; Table::ALL.len()])| Part {
                shard,
                owner: pin.owner.clone(),
                pin: pin.pinned.id,
                rows: rows[table as usize],
            };
            pin.shards.iter().zip(&pin.pinned.rows).map(part).collect::<Vec<_>>()
        };
        self.pins.iter().flat_map(of_owner).filter(|part| part.rows > 0)
    }
}

#[async_trait]
impl View for AllShards {
    fn provider(&self, table: Table) -> Arc<dyn TableProvider> {
        Arc::new(ShardedTable { table, parts: self.parts(table).collect() })
    }

    async fn small_table(&self, name: &str) -> datafusion::error::Result<Option<RecordBatch>> {
        match name {
            "alerts" => watch::table(&self.sql.access.peers).await.map_err(frames::unavailable),
            _ => Ok(None),
        }
    }

    fn adapt(&self, mut session: SessionState) -> datafusion::error::Result<SessionState> {
        let Sql { access, spread_rows, spread, .. } = &*self.sql;
        session.config_mut().set_extension(access.clone());
        // The query's context keeps the shards pinned.
        session.config_mut().set_extension(self.pins.clone());
        let rows: usize = Table::ALL.into_iter().flat_map(|table| self.parts(table)).map(|part| part.rows).sum();
        if rows < *spread_rows {
            return Ok(session);
        }
        let owners = self.pins.iter().map(|pin| pin.owner.clone()).collect();
        spread::enable(session, owners, access.peers.clone(), *spread_rows, spread.clone())
    }
}
