//! A table over all shards.
//!
//! A scan gives the same rows on whichever node it runs: it reads the shards that are pinned there, and asks the
//! owners for the rest. So where a plan's tasks are placed decides only its speed.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType, Volatility};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs};
use datafusion_proto::bytes::Serializeable;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Access;
use super::frames::{self, unavailable};
use super::pins::{PinId, READ_PATH, Selection};
use crate::cluster::shard::Shard;
use crate::state::encode;
use crate::tables::Table;

/// How many shards one partition reads at once.
const SHARDS_AHEAD: usize = 4;

/// One shard's rows of a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub shard: Shard,
    pub owner: Url,
    pub pin: PinId,
    /// An upper bound.
    pub rows: usize,
}

#[derive(Debug)]
pub struct ShardedTable {
    pub table: Table,
    pub parts: Vec<Part>,
}

#[async_trait]
impl TableProvider for ShardedTable {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let context = state.task_ctx();
        let selection = Selection {
            table: self.table,
            columns: projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect()),
            filters: filters.iter().filter_map(|filter| portable(filter, &context)).collect(),
        };
        // Over a single partition the planner would take one task's rows to be all rows.
        let partitions = state.config().target_partitions().max(2);
        Ok(Arc::new(ShardScan::new(Scope { selection, parts: self.parts.clone(), partitions })?))
    }
}

/// A filter's bytes, if it means the same on another node.
fn portable(filter: &Expr, context: &TaskContext) -> Option<Vec<u8>> {
    let may_differ = |expr: &Expr| {
        Ok(matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
    };
    let bytes = filter.to_bytes().ok()?;
    let survives = Expr::from_bytes_with_ctx(&bytes, context).ok()? == *filter;
    (survives && !filter.exists(may_differ).ok()?).then(|| bytes.into())
}

/// All that a scan is, and so what travels to another node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scope {
    selection: Selection,
    pub parts: Vec<Part>,
    partitions: usize,
}

#[derive(Debug)]
pub struct ShardScan {
    pub scope: Scope,
    properties: Arc<PlanProperties>,
}

impl ShardScan {
    pub fn new(scope: Scope) -> Result<Self> {
        let schema = scope.selection.table.schema().project(&scope.selection.columns)?;
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema.into()),
            Partitioning::UnknownPartitioning(scope.partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self { scope, properties: properties.into() })
    }

    pub fn rows(&self) -> usize {
        self.scope.parts.iter().map(|part| part.rows).sum()
    }
}

async fn read(
    access: Arc<Access>,
    part: Part,
    selection: Selection,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    if access.pins.holds(part.pin) {
        return Ok(access.pins.read(part.pin, part.shard, &selection).await?.boxed());
    }
    let request = encode(&(part.pin, part.shard, selection), Vec::new());
    let answer = access.peers.post(&part.owner, READ_PATH, request.into()).await;
    Ok(frames::batches(answer.map_err(|error| unavailable(error.context(part.shard)))?).boxed())
}

impl DisplayAs for ShardScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Scope { selection, parts, .. } = &self.scope;
        let shards: Vec<_> = parts.iter().map(|part| part.shard.0).collect();
        write!(f, "ShardScan: table={}, shards={shards:?}, filters={}", selection.table.name(), selection.filters.len())
    }
}

impl ExecutionPlan for ShardScan {
    fn name(&self) -> &str {
        "ShardScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let access = context.session_config().get_extension::<Access>();
        let access = access.ok_or_else(|| unavailable("the session has no way to the shards"))?;
        let Scope { selection, parts, partitions } = self.scope.clone();
        let parts = stream::iter(parts.into_iter().skip(partition).step_by(partitions));
        let reads =
            parts.map(move |part| stream::once(read(access.clone(), part, selection.clone())).try_flatten().boxed());
        let schema = self.schema();
        let batches = reads.flatten_unordered(SHARDS_AHEAD).map(move |batch| {
            let (_, columns, rows) = batch?.into_parts();
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = if args.partition().is_some() { self.rows() / self.scope.partitions } else { self.rows() };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows))))
    }
}
