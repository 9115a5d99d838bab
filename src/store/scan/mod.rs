//! A snapshot's table, as DataFusion sees it.
//!
//! The scan applies its [`Scope`]. Other filters only let it leave rows out: DataFusion still applies those.

mod condition;
mod read;
mod scope;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, Statistics, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, apply_expression_roots};
use futures::TryStreamExt;

use self::scope::Scope;
use super::Snapshot;
use crate::tables::Table;

#[derive(Clone)]
pub struct StoredTable {
    pub snapshot: Snapshot,
    pub table: Table,
}

impl fmt::Debug for StoredTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.table.name())
    }
}

#[async_trait]
impl TableProvider for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match Scope::EVERYTHING.narrowed_by(filter) {
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let scope = filters.iter().try_fold(Scope::EVERYTHING, Scope::narrowed_by);
        let scope = scope.ok_or_else(|| internal_datafusion_err!("a scan was left filters that it had not taken"))?;
        Ok(DataSourceExec::from_data_source(Scan {
            source: self.clone(),
            schema: Arc::new(self.schema().project(&columns)?),
            columns,
            filters: Vec::new(),
            rows: self.snapshot.rows_where(self.table, |extent| scope.may_match(extent)),
            scope,
            partitions: state.config().target_partitions(),
            metrics: ExecutionPlanMetricsSet::new(),
        }))
    }
}

#[derive(Clone, Debug)]
struct Scan {
    source: StoredTable,
    columns: Vec<usize>,
    schema: SchemaRef,
    scope: Scope,
    /// Those from a join or a top-N tighten while the query runs.
    filters: Vec<Arc<dyn PhysicalExpr>>,
    rows: usize,
    partitions: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl DataSource for Scan {
    fn open(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows_scanned = MetricBuilder::new(&self.metrics).counter("rows_scanned", partition);
        let batches = read::Partition { scan: self.clone(), number: partition, rows_scanned }.batches();
        let batches = batches.map_err(|error| DataFusionError::IoError(std::io::Error::other(format!("{error:#}"))));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn DataSource>>> {
        let answer = FilterPushdownPropagation::with_parent_pushdown_result(vec![PushedDown::No; filters.len()]);
        let mut scan = self.clone();
        for filter in filters {
            // A filter on `random()` would be applied twice.
            if !is_volatile(&filter) && !scan.filters.contains(&filter) {
                scan.filters.push(filter);
            }
        }
        Ok(answer.with_updated_node(Arc::new(scan) as Arc<dyn DataSource>))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.filters, visit)
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let filters: Vec<_> = self.filters.iter().map(ToString::to_string).collect();
        let Self { source, scope, .. } = self;
        write!(f, "table={source:?}, columns={}, {scope:?}, filters=[{}]", self.columns.len(), filters.join(", "))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema.clone())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let rows = if partition.is_some() { self.rows / self.partitions } else { self.rows };
        Ok(Arc::new(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(rows))))
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }
}
