//! Several nodes as one service: Kafka for the log, a bucket for the tables and checkpoints, and SQL across them.
//!
//! Every node receives, and produces to the `topic` by `shard`. The consumer `group` deals the shards out. For each,
//! the `owner` takes a `claim` in the bucket, restores its `checkpoints`, and runs an engine on its `feed`. `sql`
//! reads all shards through their owners, and one node keeps `watch` over the alerts.

mod bucket;
mod checkpoints;
mod claim;
mod client;
mod feed;
mod group;
mod message;
mod owner;
mod peers;
mod shard;
mod sql;
mod tenure;
mod topic;
mod watch;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use prometheus_client::registry::Registry;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::LiveConfig;
use crate::config::cluster::ClusterConfig;
use crate::health::Health;
use crate::log::DataDir;
use crate::server::{Core, bind};
use bucket::Bucket;
use group::{Assignment, Membership};
use owner::Owner;
use peers::Peers;
use tenure::{Slot, Tenures};
use topic::Topic;
use watch::Watch;

const LAYOUT: &str = "cluster.json";

/// Returns once spans can be produced. The shards come a moment later.
pub async fn start(
    data_dir: &Path,
    cluster: ClusterConfig,
    live: LiveConfig,
    health: Health,
    web: SocketAddr,
    registry: &mut Registry,
) -> Result<Core> {
    let lock = DataDir::open(data_dir)?;
    let cache = data_dir.join("cluster");
    _ = std::fs::remove_dir_all(&cache);
    std::fs::create_dir(&cache).with_context(|| format!("cannot create {}", cache.display()))?;

    let bucket = Bucket::open(&live.borrow().storage)?;
    let peers = Arc::new(Peers::new(&cluster, bucket.clone())?);
    bucket.check_conditions().await?;
    let topic = Arc::new(Topic::open(cluster.clone(), bucket.clone(), health.clone()).await?);
    check_layout(&bucket, &cluster).await?;

    let stopping = CancellationToken::new();
    let tenures =
        Tenures { bucket, own_url: cluster.own_url()?, cache, health: health.clone(), stopping: stopping.clone() };
    let owner = Arc::new(Owner::new(topic.clone(), tenures.clone(), live.clone()));
    let (queries, sql_routes) = sql::start(owner.clone(), peers.clone(), &cluster, live.clone(), registry)?;
    let listener = {
        let _inside = queries.threads().enter();
        bind(cluster.listen, "cluster.listen")?
    };
    let (meters, open) = (Default::default(), Slot::default());
    let watch = Arc::new(Watch { tenures, config: live, queries: queries.clone(), web, meters, open });
    owner.register_metrics(registry);
    watch.register_metrics(registry);

    let mut background = JoinSet::new();
    let routes = sql_routes.merge(watch.clone().peer_routes());
    let serving = peers.serve(listener, routes)?;
    let serving = serving.map(move |ended| _ = ended.inspect_err(|error| health.report("cluster", error)));
    background.spawn_on(serving, queries.threads());
    let probed = topic.clone();
    background.spawn(async move { probed.probe_while_failing().await });
    let (membership, assignments) = Membership::join(&cluster)?;
    let tenures = TaskTracker::new();
    background.spawn(take_up(assignments, owner, watch, tenures.clone()));

    let stop = async move {
        // The checkpoints come first, so that the next owners have nothing to replay.
        stopping.cancel();
        tenures.close();
        tenures.wait().await;
        membership.leave().await;
        drop((background, lock));
        Ok(())
    };
    Ok(Core { sink: topic, queries, alert_routes: watch::web_routes(peers), stop: stop.boxed() })
}

async fn take_up(
    mut assignments: mpsc::UnboundedReceiver<Assignment>,
    owner: Arc<Owner>,
    watch: Arc<Watch>,
    tenures: TaskTracker,
) {
    while let Some(Assignment { shard, revoked }) = assignments.recv().await {
        if shard == watch::SHARD {
            tenures.spawn(watch.clone().keep(revoked.clone()));
        }
        tenures.spawn(owner.clone().own(shard, revoked));
    }
}

/// Checkpoints hold offsets of one topic, and another count of shards would part a job's spans.
async fn check_layout(bucket: &Bucket, cluster: &ClusterConfig) -> Result<()> {
    let ours = json!({ "format": 1, "topic": cluster.topic, "shards": cluster.shards });
    bucket.swap(LAYOUT, None, ours.to_string().into()).await?;
    let (found, _) = bucket.read(LAYOUT).await?.with_context(|| format!("{LAYOUT} has gone from the bucket"))?;
    let found: Value = serde_json::from_slice(&found).with_context(|| format!("{LAYOUT} in the bucket is damaged"))?;
    ensure!(found == ours, "storage.url belongs to the cluster {found}, and this node is set up for {ours}");
    Ok(())
}
