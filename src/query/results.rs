//! A query's rows, as they leave.

use std::collections::HashSet;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion_functions_json::JSON_UNION_DATA_TYPE;
use futures::{FutureExt, Stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{QueryError, attributes};

type Task = AbortOnDropHandle<Result<(), QueryError>>;

/// A stream of batches. It ends without an error only if it gave every row.
pub struct Results {
    schema: SchemaRef,
    batches: mpsc::Receiver<RecordBatch>,
    task: Option<Task>,
    pub(super) threads: Handle,
}

impl Results {
    pub(super) fn new(schema: SchemaRef, batches: mpsc::Receiver<RecordBatch>, task: Task, threads: Handle) -> Self {
        Self { schema, batches, task: Some(task), threads }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl Stream for Results {
    type Item = Result<RecordBatch, QueryError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(batch) = ready!(self.batches.poll_recv(context)) {
            return Poll::Ready(Some(Ok(batch)));
        }
        let Some(task) = &mut self.task else { return Poll::Ready(None) };
        let ended = ready!(task.poll_unpin(context));
        self.task = None;
        Poll::Ready(ended.map_err(QueryError::from).flatten().err().map(Err))
    }
}

/// The schema that readers see: no two columns share a name, and every time has its zone.
/// `named` knows the columns' tables, and `typed` their final types.
pub(super) fn presented(named: &DFSchema, typed: &Schema) -> SchemaRef {
    let mut taken = HashSet::new();
    let fields = named.iter().zip(typed.fields()).map(|((table, field), typed)| {
        // A JSON object would keep only one of two columns with one name.
        let name = std::iter::once(field.name().clone())
            .chain(table.map(|table| format!("{}.{}", table.table(), field.name())))
            .chain((2..).map(|number| format!("{}_{number}", field.name())))
            .find(|name| taken.insert(name.clone()));
        let data_type = match typed.data_type() {
            DataType::Timestamp(unit, None) => DataType::Timestamp(*unit, Some("UTC".into())),
            json if *json == *JSON_UNION_DATA_TYPE => attributes::value_type(),
            other => other.clone(),
        };
        Field::new(name.unwrap_or_default(), data_type, true).with_metadata(typed.metadata().clone())
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Casts a batch to the schema that its reader was told.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| {
        attributes::from_json(column).map_or_else(|| cast_with_options(column, field.data_type(), &strict), Ok)
    });
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &rows)
}
