//! One partition's share of a scan: memory, then open files, then Parquet, each newest first, so that a search for
//! the latest rows can pass over the rest.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::error::ArrowError;
use datafusion::common::cast::as_boolean_array;
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::{ArrowPredicateFn, RowFilter, RowSelection};
use datafusion::parquet::schema::types::SchemaDescriptor;
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::metrics::Count;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::Scan;
use super::condition::Condition;
use crate::store::chunk;
use crate::store::extent::Extent;
use crate::store::media::{DataFile, Media};
use crate::store::open_file::OpenFile;
use crate::store::parquet::{ParquetReader, ZONE_ROWS, to_table_form};

const BATCH_ROWS: usize = 8192;

/// How many files are looked into at once, to hide an object store's latency.
const FILES_AHEAD: usize = 8;

type Batches = BoxStream<'static, Result<RecordBatch>>;

pub struct Partition {
    pub scan: Scan,
    pub number: usize,
    /// The rows that extents and Bloom filters did not rule out.
    pub rows_scanned: Count,
}

/// The scan's filters as they stand at one moment.
struct Filter {
    expr: Arc<dyn PhysicalExpr>,
    condition: Condition,
}

impl Partition {
    pub fn batches(self) -> Batches {
        let this = Arc::new(self);
        // Not before the first poll, by which time a join knows its keys.
        let start = async move {
            let filter = Arc::new(this.filter()?);
            let memory = this.clone().memory(filter.clone());
            let open = this.clone().open_files(filter.clone());
            anyhow::Ok(memory.chain(open).chain(this.parquet_files(filter)))
        };
        stream::once(start).try_flatten().boxed()
    }

    fn filter(&self) -> Result<Filter> {
        let expr = snapshot_physical_expr(conjunction(self.scan.filters.clone()))?;
        Ok(Filter { condition: Condition::new(self.scan.scope.clone(), &expr, &self.scan.source.table.schema()), expr })
    }

    fn media(&self) -> &Arc<Media> {
        &self.scan.source.snapshot.media
    }

    /// Deals the parts of the table out among the partitions.
    fn owns(&self, part: usize) -> bool {
        part % self.scan.partitions == self.number
    }

    fn memory(self: Arc<Self>, filter: Arc<Filter>) -> Batches {
        let chunks = self.scan.source.snapshot.memory.iter().filter(|chunk| chunk.table == self.scan.source.table);
        let chunks: Vec<_> =
            chunks.rev().enumerate().filter(|(part, _)| self.owns(*part)).map(|(_, chunk)| chunk.clone()).collect();
        let read = move |chunk: chunk::Chunk| {
            self.live_rows(&filter, &chunk.extent, |column| Ok(chunk.batch.column(column).clone())).transpose()
        };
        stream::iter(chunks.into_iter().filter_map(read)).boxed()
    }

    fn open_files(self: Arc<Self>, filter: Arc<Filter>) -> Batches {
        let files = self.scan.source.snapshot.manifest.files(self.scan.source.table).open.clone();
        let wanted = move |(_, open): &(usize, Arc<OpenFile>)| filter.wants(&open.file);
        let files: Vec<_> = files.into_iter().rev().enumerate().filter(wanted).collect();
        stream::iter(files).map(move |(number, open)| self.clone().open_file(number, open)).try_flatten().boxed()
    }

    fn open_file(self: Arc<Self>, number: usize, open: Arc<OpenFile>) -> Result<Batches> {
        let filter = Arc::new(self.filter()?);
        let blocks: Vec<_> =
            (0..open.blocks(self.media())?.len()).rev().filter(|block| self.owns(number + block)).collect();
        let read = move |block: usize| {
            let block = &open.blocks(self.media())?[block];
            self.live_rows(&filter, &block.extent, |column| open.column(self.media(), block, column))
        };
        // Blocks that give no rows must still let a time limit end the query.
        let batches = stream::iter(blocks).map(read).filter_map(|rows| async {
            tokio::task::coop::consume_budget().await;
            rows.transpose()
        });
        Ok(batches.boxed())
    }

    /// The rows of a chunk or block that have not been replaced, unless none can match.
    fn live_rows(
        &self,
        filter: &Filter,
        extent: &Extent,
        column: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<Option<RecordBatch>> {
        let condition = &filter.condition;
        if !condition.may_match(extent) || !condition.may_match_with(extent, &ids_present(condition, &column)?) {
            return Ok(None);
        }
        let versions = column(chunk::version_column(self.scan.source.table))?;
        let versions = chunk::numbers(&versions);
        self.rows_scanned.add(versions.len());
        let mut is_dead = self.scan.source.snapshot.manifest.dead.tester();
        let mut live = BooleanBuffer::collect_bool(versions.len(), |row| !is_dead(versions[row]));
        let schema = self.scan.source.table.schema();
        live &= &self.scan.scope.passes(extent, versions.len(), |name| column(schema.index_of(name)?))?;
        if live.count_set_bits() == 0 {
            return Ok(None);
        }
        let columns = self.scan.columns.iter().map(|index| column(*index)).collect::<Result<_>>()?;
        Ok(Some(filter_record_batch(&self.output(columns, versions.len())?, &BooleanArray::new(live, None))?))
    }

    fn output(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        Ok(chunk::recast(self.scan.schema.clone(), &columns, rows)?)
    }

    fn parquet_files(self: Arc<Self>, filter: Arc<Filter>) -> Batches {
        let files = self.scan.source.snapshot.manifest.parquet_files(self.scan.source.table).rev().cloned();
        let files: Vec<_> = files.enumerate().filter(|(_, file)| filter.wants(file)).collect();
        let this = self.clone();
        let groups = stream::iter(files).map(move |(number, file)| this.clone().row_groups(number, file));
        let groups = groups.buffered(FILES_AHEAD).map_ok(|groups| stream::iter(groups).map(anyhow::Ok)).try_flatten();
        groups.and_then(move |(reader, group)| self.clone().row_group(reader, group)).try_flatten().boxed()
    }

    /// This partition's row groups of a file that may have matching rows.
    async fn row_groups(self: Arc<Self>, number: usize, file: Arc<DataFile>) -> Result<Vec<(ParquetReader, usize)>> {
        let filter = self.filter()?;
        if !filter.condition.may_match(&file.contents.extent) {
            return Ok(Vec::new());
        }
        let condition = filter.condition;
        let reader = ParquetReader::open(self.media().clone(), file).await?;
        let zones = |group: usize| reader.footer.groups()[group].zones.iter();
        let groups: Vec<_> = (0..reader.footer.groups().len())
            .rev()
            .filter(|group| self.owns(number + group) && zones(*group).any(|zone| condition.may_match(zone)))
            .collect();
        let mut probes = Vec::new();
        for group in &groups {
            probes.extend(condition.ids.iter().map(|id| (*group, id.column, id.value.as_str())));
        }
        let present = reader.may_contain(&probes).await?;
        let may_match = |(index, group): &(usize, usize)| {
            let present = &present[index * condition.ids.len()..][..condition.ids.len()];
            zones(*group).any(|zone| condition.may_match_with(zone, present))
        };
        Ok(groups.into_iter().enumerate().filter(may_match).map(|(_, group)| (reader.clone(), group)).collect())
    }

    async fn row_group(self: Arc<Self>, reader: ParquetReader, number: usize) -> Result<Batches> {
        tokio::task::yield_now().await;
        let filter = self.filter()?;
        let group = &reader.footer.groups()[number];
        let rows = group.volume.rows as usize;
        let zones = group.zones.iter().enumerate().filter(|(_, zone)| filter.condition.may_match(zone));
        let zones =
            Vec::from_iter(zones.map(|(zone, extent)| (zone * ZONE_ROWS..rows.min((zone + 1) * ZONE_ROWS), extent)));
        self.rows_scanned.add(zones.iter().map(|(range, _)| range.len()).sum());
        let selection = self.in_scope(&reader, number, zones).await?;
        if !selection.selects_any() {
            return Ok(stream::empty().boxed());
        }

        let mut builder = reader.builder().with_row_groups(vec![number]).with_batch_size(BATCH_ROWS);
        let projection = ProjectionMask::roots(builder.parquet_schema(), self.scan.columns.clone());
        if selection.row_count() < rows {
            builder = builder.with_row_selection(selection);
        }
        if let Some(row_filter) = self.row_filter(&filter, builder.parquet_schema())? {
            builder = builder.with_row_filter(row_filter);
        }
        let arrange = move |batch: RecordBatch| {
            let batch = to_table_form(batch)?;
            let columns = self.scan.schema.fields().iter().map(|field| batch[field.name().as_str()].clone());
            self.output(columns.collect(), batch.num_rows())
        };
        Ok(builder.with_projection(projection).build()?.map(move |batch| arrange(batch?)).boxed())
    }

    /// Of some zones of a row group, the rows that pass the scope.
    async fn in_scope(
        &self,
        reader: &ParquetReader,
        group: usize,
        zones: Vec<(Range<usize>, &Extent)>,
    ) -> Result<RowSelection> {
        let (scope, rows) = (&self.scan.scope, reader.footer.groups()[group].volume.rows as usize);
        let (whole, mixed): (Vec<_>, Vec<_>) = zones.into_iter().partition(|(_, zone)| scope.in_doubt(zone).is_empty());
        let mut ranges = Vec::from_iter(whole.into_iter().map(|(range, _)| range));
        if let Some(extent) = mixed.iter().map(|(_, zone)| **zone).reduce(Extent::union) {
            let builder = reader.builder().with_row_groups(vec![group]).with_batch_size(ZONE_ROWS);
            let columns = ProjectionMask::columns(builder.parquet_schema(), scope.in_doubt(&extent));
            let selection = RowSelection::from_consecutive_ranges(mixed.iter().map(|(range, _)| range.clone()), rows);
            let batches = builder.with_projection(columns).with_row_selection(selection).build()?;
            let batch = concat_batches(&batches.schema().clone(), &batches.try_collect::<Vec<_>>().await?)?;
            let passes = scope.passes(&extent, batch.num_rows(), |name| Ok(batch[name].clone()))?;
            // Only a group's last zone is short.
            for ((zone, _), start) in mixed.iter().zip((0..).step_by(ZONE_ROWS)) {
                let own = passes.slice(start, zone.len());
                ranges.extend(own.set_slices().map(|(from, to)| zone.start + from..zone.start + to));
            }
            ranges.sort_unstable_by_key(|range| range.start);
        }
        Ok(RowSelection::from_consecutive_ranges(ranges.into_iter(), rows))
    }

    /// Has the filter's columns read first and the others only where it passes, if that is likely to save work.
    fn row_filter(&self, filter: &Filter, stored: &SchemaDescriptor) -> Result<Option<RowFilter>> {
        let columns: BTreeSet<_> =
            collect_columns(&filter.expr).iter().map(|column| self.scan.columns[column.index()]).collect();
        if filter.condition.is_time_only || self.scan.columns.len() < columns.len() + 2 {
            return Ok(None);
        }
        let columns = Vec::from_iter(columns);
        let expr = reassign_expr_columns(filter.expr.clone(), &self.scan.source.table.schema().project(&columns)?)?;
        let passes = move |batch: RecordBatch| -> Result<BooleanArray, ArrowError> {
            let batch = to_table_form(batch)?;
            Ok(as_boolean_array(&expr.evaluate(&batch)?.into_array(batch.num_rows())?)?.clone())
        };
        Ok(Some(RowFilter::new(vec![Box::new(ArrowPredicateFn::new(ProjectionMask::roots(stored, columns), passes))])))
    }
}

impl Filter {
    fn wants(&self, file: &DataFile) -> bool {
        !file.is_damaged() && self.condition.may_match(&file.contents.extent)
    }
}

/// For each of the condition's ids, whether its column holds it.
fn ids_present(condition: &Condition, column: impl Fn(usize) -> Result<ArrayRef>) -> Result<Vec<bool>> {
    let mut present = vec![false; condition.ids.len()];
    for index in condition.ids.iter().map(|id| id.column).collect::<BTreeSet<_>>() {
        let values = column(index)?;
        for (id, present) in condition.ids.iter().zip(&mut present).filter(|(id, _)| id.column == index) {
            *present = values.as_string::<i32>().iter().any(|value| value == Some(&id.value));
        }
    }
    Ok(present)
}
