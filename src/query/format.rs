//! Results as JSON, NDJSON, CSV or Arrow, written batch by batch.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, StringArray};
use datafusion::arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::arrow::json::writer::{JsonArray, JsonFormat, LineDelimited, NullableEncoder};
use datafusion::arrow::json::{self, EncoderFactory, EncoderOptions};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::attributes::Values;
use super::{QueryError, Results};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Ndjson,
    Csv,
    Arrow,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Json, Self::Ndjson, Self::Csv, Self::Arrow];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Ndjson => "application/x-ndjson",
            Self::Csv => "text/csv",
            Self::Arrow => "application/vnd.apache.arrow.stream",
        }
    }

    /// The results' bytes. After an error nothing follows, so a JSON array stays unclosed.
    pub fn encode(self, results: Results) -> BoxStream<'static, Result<Vec<u8>, QueryError>> {
        let writer = match self.writer(results.schema()) {
            Ok(writer) => writer,
            Err(error) => return stream::iter([Err(error.into())]).boxed(),
        };
        let chunks = stream::try_unfold(Some((results, writer)), |state| async move {
            let Some((mut results, mut writer)) = state else { return Ok(None) };
            Ok(Some(match results.try_next().await? {
                Some(batch) => {
                    // The caller's threads may be the ones that acknowledge spans.
                    let (chunk, writer) = results.threads.spawn(async move { (writer.write(&batch), writer) }).await?;
                    (chunk?, Some((results, writer)))
                }
                None => (writer.finish()?, None),
            }))
        });
        chunks.boxed()
    }

    fn writer(self, schema: SchemaRef) -> Result<Box<dyn Writer>, ArrowError> {
        let json = json::WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(TypedAttributes));
        Ok(match self {
            Self::Json => Box::new(json.build::<_, JsonArray>(Vec::new())),
            Self::Ndjson => Box::new(json.build::<_, LineDelimited>(Vec::new())),
            Self::Csv => Box::new(Csv { header: Some(schema) }),
            Self::Arrow => {
                let schema = attributes_as_text(&RecordBatch::new_empty(schema))?.schema();
                Box::new(StreamWriter::try_new(Vec::new(), &schema)?)
            }
        })
    }
}

/// For formats in which a column has one type.
pub fn attributes_as_text(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let columns: Vec<ArrayRef> = (batch.columns().iter())
        .map(|column| Values::of(column).map_or_else(|| column.clone(), |values| Arc::new(values.texts())))
        .collect();
    let fields: Vec<_> = (batch.schema_ref().fields().iter().zip(&columns))
        .map(|(field, column)| Field::new(field.name(), column.data_type().clone(), true))
        .collect();
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &rows)
}

/// Each call returns the bytes that it added.
trait Writer: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>, ArrowError>;
    fn finish(&mut self) -> Result<Vec<u8>, ArrowError>;
}

impl<F: JsonFormat + Send> Writer for json::Writer<Vec<u8>, F> {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
        json::Writer::write(self, batch).map(|()| std::mem::take(self.get_mut()))
    }

    fn finish(&mut self) -> Result<Vec<u8>, ArrowError> {
        json::Writer::finish(self).map(|()| std::mem::take(self.get_mut()))
    }
}

impl Writer for StreamWriter<Vec<u8>> {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
        StreamWriter::write(self, &attributes_as_text(batch)?).map(|()| std::mem::take(self.get_mut()))
    }

    fn finish(&mut self) -> Result<Vec<u8>, ArrowError> {
        StreamWriter::finish(self).map(|()| std::mem::take(self.get_mut()))
    }
}

/// Writes each attribute's value with the JSON type that it was sent with.
#[derive(Debug)]
struct TypedAttributes;

impl EncoderFactory for TypedAttributes {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        column: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        Ok(Values::of(column).map(|values| {
            let encoder = AttributeEncoder { texts: values.texts(), are_strings: values.are_strings() };
            NullableEncoder::new(Box::new(encoder), column.nulls().cloned())
        }))
    }
}

struct AttributeEncoder<'a> {
    texts: StringArray,
    are_strings: &'a BooleanArray,
}

impl json::Encoder for AttributeEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.texts.value(row);
        if self.are_strings.value(row) {
            serde_json::to_writer(out, text).expect("writing a string to memory cannot fail");
        } else {
            out.extend(text.bytes());
        }
    }
}

struct Csv {
    /// Until it is written.
    header: Option<SchemaRef>,
}

impl Csv {
    fn lines(&mut self, batch: Option<&RecordBatch>) -> anyhow::Result<Vec<u8>> {
        let mut out = csv::Writer::from_writer(Vec::new());
        if let Some(schema) = self.header.take() {
            out.write_record(schema.fields().iter().map(|field| inert(field.name()).into_owned()))?;
        }
        if let Some(batch) = batch {
            let (plain, options) = (attributes_as_text(batch)?, FormatOptions::new());
            let cells = plain.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
            let cells = cells.collect::<Result<Vec<_>, _>>()?;
            let mut text = String::new();
            for row in 0..batch.num_rows() {
                for (column, cells) in batch.columns().iter().zip(&cells) {
                    text.clear();
                    cells.value(row).write(&mut text)?;
                    let cell = if is_number(column, row) { Cow::from(&text) } else { inert(&text) };
                    out.write_field(cell.as_bytes())?;
                }
                out.write_record(None::<&[u8]>)?;
            }
        }
        Ok(out.into_inner()?)
    }
}

impl Writer for Csv {
    fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
        self.lines(Some(batch)).map_err(|error| ArrowError::CsvError(error.to_string()))
    }

    fn finish(&mut self) -> Result<Vec<u8>, ArrowError> {
        self.lines(None).map_err(|error| ArrowError::CsvError(error.to_string()))
    }
}

fn is_number(column: &ArrayRef, row: usize) -> bool {
    column.data_type().is_numeric() || Values::of(column).is_some_and(|values| values.numbers().is_valid(row))
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn inert(text: &str) -> Cow<'_, str> {
    if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}
