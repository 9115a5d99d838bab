//! An owner's side of a query: it pins a snapshot of its shards, and reads from that for whoever asks.
//!
//! A pin lasts as long as the response that announced it stays open, so a node that dies leaves none behind.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, ident};
use datafusion::prelude::SessionContext;
use datafusion_proto::bytes::Serializeable;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::frames::{self, unavailable};
use crate::cluster::owner::{Owner, ShardSnapshot};
use crate::cluster::shard::Shard;
use crate::tables::Table;

pub const PIN_PATH: &str = "/pin";
pub const READ_PATH: &str = "/read";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PinId(u128);

/// The answer to a list of shards, as one line of JSON.
#[derive(Serialize, Deserialize)]
pub struct Pinned {
    pub id: PinId,
    /// For each shard and table, an upper bound.
    pub rows: Vec<[usize; Table::ALL.len()]>,
}

/// What a scan wants of each shard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    pub table: Table,
    pub columns: Vec<usize>,
    /// Encoded expressions.
    pub filters: Vec<Vec<u8>>,
}

pub struct Pins {
    owner: Arc<Owner>,
    /// Plans for this node alone.
    session: SessionState,
    held: Mutex<HashMap<PinId, HashMap<Shard, ShardSnapshot>>>,
}

struct Unpin(Arc<Pins>, PinId);

impl Drop for Unpin {
    fn drop(&mut self) {
        let released = self.0.held.lock().remove(&self.1);
        drop(released);
    }
}

type Refusal = (StatusCode, String);

fn refusal(error: impl std::fmt::Display) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"))
}

impl Pins {
    pub fn new(owner: Arc<Owner>, session: SessionState) -> Self {
        Self { owner, session, held: Mutex::default() }
    }

    pub fn routes(self: Arc<Self>) -> Router {
        Router::new().route(PIN_PATH, post(pin)).route(READ_PATH, post(read)).with_state(self)
    }

    pub fn holds(&self, id: PinId) -> bool {
        self.held.lock().contains_key(&id)
    }

    pub async fn read(&self, id: PinId, shard: Shard, selection: &Selection) -> Result<SendableRecordBatchStream> {
        let snapshot = self.held.lock().get(&id).and_then(|shards| shards.get(&shard).cloned());
        let snapshot = snapshot.ok_or_else(|| unavailable(format!("the snapshot of {shard} is gone")))?;
        let context = SessionContext::new_with_state(self.session.clone());
        let mut rows = context.read_table(snapshot.tables.provider(selection.table))?;
        let filters = selection.filters.iter().map(|filter| Expr::from_bytes_with_ctx(filter, &context.task_ctx()));
        if let Some(filter) = filters.collect::<Result<Vec<_>>>()?.into_iter().reduce(Expr::and) {
            rows = rows.filter(filter)?;
        }
        let schema = selection.table.schema().project(&selection.columns)?;
        let rows = rows.select(schema.fields().iter().map(|field| ident(field.name())))?.execute_stream().await?;
        // The snapshot's files must outlast the stream, even if the pin does not.
        let (schema, rows) = (rows.schema(), rows.inspect(move |_| _ = &snapshot));
        Ok(Box::pin(datafusion::physical_plan::stream::RecordBatchStreamAdapter::new(schema, rows)))
    }
}

async fn pin(State(pins): State<Arc<Pins>>, request: Bytes) -> Result<Body, Refusal> {
    let shards: Vec<Shard> = postcard::from_bytes(&request).map_err(refusal)?;
    let owner = &pins.owner;
    let snapshots = shards.iter().map(|&shard| async move { owner.snapshot(shard).await.context(shard) });
    let snapshots = try_join_all(snapshots).await.map_err(refusal)?;
    let rows = snapshots.iter().map(|snapshot| Table::ALL.map(|table| snapshot.tables.rows(table))).collect();
    let pinned = Pinned { id: PinId(rand::random()), rows };
    let line = serde_json::to_string(&pinned).map_err(refusal)? + "\n";
    pins.held.lock().insert(pinned.id, shards.into_iter().zip(snapshots).collect());
    let unpin = Unpin(pins, pinned.id);
    let held_open = stream::iter([Ok::<_, Infallible>(line)]).chain(stream::pending());
    Ok(Body::from_stream(held_open.inspect(move |_| _ = &unpin)))
}

async fn read(State(pins): State<Arc<Pins>>, request: Bytes) -> Result<Body, Refusal> {
    let (id, shard, selection): (PinId, Shard, Selection) = postcard::from_bytes(&request).map_err(refusal)?;
    Ok(frames::body(stream::once(async move { pins.read(id, shard, &selection).await }).try_flatten()))
}
