//! How columns are encoded, which decides a file's size and how fast it is read.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::parquet::basic::{Compression, Encoding, ZstdLevel};
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::schema::types::ColumnPath;

use super::{FULL_GROUP, ZONE_ROWS};
use crate::store::extent::{CLOCKS, LABELS};
use crate::tables::Table;

/// The columns with Bloom filters.
pub const ID_COLUMNS: [&str; 5] = ["job_key", "job_id", "trace_id", "parent_job_key", "retry_of"];

/// Other text that seldom repeats, so a dictionary would only cost.
const DISTINCT_TEXT: [&str; 5] = ["span_id", "parent_span_id", "parent_job_id", "response_id", "idempotency_key"];

/// What compression shrinks in the fact tables, beside ids. It would only make the other columns slower to read.
const COMPRESSIBLE: [&str; 3] = ["observed_at", "reported_at", "error_message"];

/// Floats that are hardly ever equal.
const MEASUREMENTS: [&str; 5] = ["wait_ms", "exec_ms", "gap_ms", "total_ms", "duration_ms"];

/// `spans.duration_ms` is stored as whole nanoseconds, which take half the space of a float.
const SPAN_DURATION: &str = "duration_ms";
const STORED_SPAN_DURATION: &str = "duration_ns";

/// The columns of `spans` that are smallest with no encoding before compression.
const LEFT_TO_ZSTD: [&str; 3] = ["observed_at", "attributes", STORED_SPAN_DURATION];

pub fn properties(table: Table, schema: &Schema) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_statistics_enabled(EnabledStatistics::None)
        .set_data_page_row_count_limit(ZONE_ROWS)
        // A page's buffer grows by doubling, and a larger one is mostly fresh memory.
        .set_data_page_size_limit(900 << 10);
    for field in schema.fields() {
        let name = field.name().as_str();
        let column = || ColumnPath::from(name);
        let encoding = match field.data_type() {
            _ if table == Table::Spans && LEFT_TO_ZSTD.contains(&name) => Some(Encoding::PLAIN),
            DataType::Timestamp(..) => Some(Encoding::DELTA_BINARY_PACKED),
            _ if ID_COLUMNS.contains(&name) || DISTINCT_TEXT.contains(&name) => Some(Encoding::DELTA_LENGTH_BYTE_ARRAY),
            _ if MEASUREMENTS.contains(&name) => Some(Encoding::PLAIN),
            _ => None,
        };
        if let Some(encoding) = encoding {
            properties =
                properties.set_column_dictionary_enabled(column(), false).set_column_encoding(column(), encoding);
        }
        if table == Table::Spans || [&ID_COLUMNS[..], &DISTINCT_TEXT, &COMPRESSIBLE].concat().contains(&name) {
            properties = properties.set_column_compression(column(), Compression::ZSTD(ZstdLevel::default()));
        }
        if ID_COLUMNS.contains(&name) {
            properties = properties
                .set_column_bloom_filter_fpp(column(), 0.01)
                .set_column_bloom_filter_max_ndv(column(), FULL_GROUP.rows);
        }
        // For other programs, which do not know our index.
        if CLOCKS.contains(&name) || LABELS.contains(&name) {
            properties = properties.set_column_statistics_enabled(column(), EnabledStatistics::Chunk);
        }
    }
    properties.build()
}

pub fn to_stored_form(table: Table, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    if table != Table::Spans {
        return Ok(batch);
    }
    convert(batch, SPAN_DURATION, STORED_SPAN_DURATION, |millis| {
        Arc::new(millis.as_primitive::<Float64Type>().unary::<_, Int64Type>(|millis| (millis * 1e6).round() as i64))
    })
}

/// Takes any selection of a file's columns.
pub fn to_table_form(batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
    convert(batch, STORED_SPAN_DURATION, SPAN_DURATION, |nanos| {
        Arc::new(nanos.as_primitive::<Int64Type>().unary::<_, Float64Type>(|nanos| nanos as f64 / 1e6))
    })
}

fn convert(
    batch: RecordBatch,
    from: &str,
    to: &str,
    convert: impl Fn(&ArrayRef) -> ArrayRef,
) -> Result<RecordBatch, ArrowError> {
    let Some((index, _)) = batch.schema_ref().column_with_name(from) else { return Ok(batch) };
    let (schema, mut columns, rows) = batch.into_parts();
    let mut fields = schema.fields().to_vec();
    columns[index] = convert(&columns[index]);
    fields[index] = Arc::new(Field::new(to, columns[index].data_type().clone(), false));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
}
