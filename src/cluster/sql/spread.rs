//! Large queries, which datafusion-distributed cuts into stages. Each task goes to the owner of the shards that it
//! reads, so that partial aggregates travel and not rows.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use datafusion::catalog::Session;
use datafusion::common::internal_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec, DistributedExt,
    DistributedLeafExec, RouteTasksEvent, RouteTasksEventResponse, RouteTasksHandler, ScaleUpLeafNodeEvent,
    ScaleUpLeafNodeEventResponse, ScaleUpLeafNodeHandler, SessionStateBuilderExt, Worker, WorkerChannel,
    WorkerQueryContext, WorkerResolver,
};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use prometheus_client::metrics::counter::Counter;
use url::Url;

use super::Access;
use super::frames::unavailable;
use super::scan::ShardScan;
use crate::cluster::peers::Peers;
use crate::state::encode;

/// Makes a session spread the queries that read at least `least_rows` over `owners`, and count them in `spread`.
pub fn enable(
    session: SessionState,
    owners: Vec<Url>,
    peers: Arc<Peers>,
    least_rows: usize,
    spread: Counter,
) -> Result<SessionState> {
    let owners = Owners(owners.into());
    let mut builder = SessionStateBuilder::new_from_existing(session)
        .with_distributed_planner()
        .with_distributed_worker_resolver(owners.clone())
        .with_distributed_channel_resolver(Channels(peers))
        .with_distributed_user_codec(Codec)
        .with_distributed_desired_task_count_handler(one_task_for_each_owner)
        .with_distributed_scale_up_leaf_node_handler(owners.clone())
        .with_distributed_route_tasks_handler(owners)
        // That would give each side of a union some of the nodes, and its shards are on all of them.
        .with_distributed_children_isolator_unions(false)?;
    let Some(distributed) = builder.query_planner().take() else { return internal_err!("no planner was installed") };
    let mut session = builder.with_query_planner(Arc::new(Planner { distributed, least_rows, spread })).build();
    // A filter that a join fills in on one node would wait in vain on another.
    session.config_mut().options_mut().set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")?;
    Ok(session)
}

/// Runs the tasks that other nodes send, with the functions and the memory pool of `session`.
pub fn worker_routes(session: SessionState, access: Arc<Access>) -> Router {
    let runtime = session.runtime_env().clone();
    let session_for_task = move |WorkerQueryContext { mut builder, .. }| {
        let config = builder.config().get_or_insert_default();
        config.options_mut().execution = session.config_options().execution.clone();
        config.set_extension(access.clone());
        let builder = builder
            .with_scalar_functions(session.scalar_functions().values().cloned().collect())
            .with_aggregate_functions(session.aggregate_functions().values().cloned().collect())
            .with_distributed_channel_resolver(Channels(access.peers.clone()))
            .with_distributed_user_codec(Codec);
        std::future::ready(Ok(builder.build()))
    };
    let worker = Worker::from_session_builder(session_for_task).with_runtime_env(runtime);
    tonic::service::Routes::new(worker.into_worker_server()).into_axum_router()
}

#[derive(Debug)]
struct Planner {
    distributed: Arc<dyn QueryPlanner + Send + Sync>,
    least_rows: usize,
    spread: Counter,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let here = DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await?;
        let mut rows = 0;
        here.apply(|node| {
            rows += node.downcast_ref::<ShardScan>().map_or(0, ShardScan::rows);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if rows < self.least_rows.max(1) || !can_travel(&here, &session.task_ctx()) {
            return Ok(here);
        }
        let plan = self.distributed.create_physical_plan(plan, session).await?;
        self.spread.inc_by(plan.is::<DistributedExec>().into());
        Ok(plan)
    }
}

/// Not every operator has an encoding: a recursive query has none.
fn can_travel(plan: &Arc<dyn ExecutionPlan>, context: &TaskContext) -> bool {
    physical_plan_to_bytes_with_extension_codec(plan.clone(), &Codec)
        .and_then(|bytes| physical_plan_from_bytes_with_extension_codec(&bytes, context, &Codec))
        .is_ok_and(|arrived| arrived.schema() == plan.schema())
}

/// The planner lowers this to the number of owners.
fn one_task_for_each_owner(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    event.plan.is::<ShardScan>().then(|| Ok(DesiredTaskCountEventResponse::desired(u16::MAX.into())))
}

/// Task `n` of every stage runs on owner `n`.
#[derive(Clone)]
struct Owners(Arc<[Url]>);

impl WorkerResolver for Owners {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.to_vec())
    }
}

impl RouteTasksHandler for Owners {
    fn handle(&self, event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
        Some(Ok(RouteTasksEventResponse::new(self.0.iter().cycle().take(event.task_count).cloned().collect())))
    }
}

impl ScaleUpLeafNodeHandler for Owners {
    fn handle(&self, event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
        let scan = event.plan.downcast_ref::<ShardScan>()?;
        let task_of = |owner: &Url| self.0.iter().position(|other| other == owner).unwrap_or(0) % event.task_count;
        let variant = |task| {
            let mut scope = scan.scope.clone();
            scope.parts.retain(|part| task_of(&part.owner) == task);
            Ok(Arc::new(ShardScan::new(scope)?) as Arc<dyn ExecutionPlan>)
        };
        let variants = (0..event.task_count).map(variant).collect::<Result<Vec<_>>>();
        let leaf = variants.and_then(|variants| DistributedLeafExec::try_new(event.plan.clone(), variants));
        Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
    }
}

struct Channels(Arc<Peers>);

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(self.0.channel(url).map_err(unavailable)?)))
    }
}

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scope = postcard::from_bytes(bytes).map_err(|error| DataFusionError::External(error.into()))?;
        Ok(Arc::new(ShardScan::new(scope)?))
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(scan) = node.downcast_ref::<ShardScan>() else {
            return internal_err!("{} cannot travel", node.name());
        };
        *bytes = encode(&scan.scope, std::mem::take(bytes));
        Ok(())
    }
}
