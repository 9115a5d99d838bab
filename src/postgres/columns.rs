//! Arrow's types as Postgres knows them, for results and for parameters.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{ParamValues, ScalarValue};
use datafusion_postgres::arrow_pg::datatypes::df::deserialize_parameters;
use datafusion_postgres::arrow_pg::datatypes::{arrow_schema_to_pg_fields, encode_recordbatch, into_pg_type};
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::portal::{Format, Portal};
use datafusion_postgres::pgwire::api::results::FieldInfo;
use datafusion_postgres::pgwire::api::stmt::StoredStatement;
use datafusion_postgres::pgwire::error::PgWireResult;
use datafusion_postgres::pgwire::messages::data::{DataRow, RowDescription};
use datafusion_postgres::pgwire::messages::extendedquery::Bind;

use super::SqlState;
use crate::query::format::attributes_as_text;
use crate::query::{QueryError, conform};

/// A result's columns, as its client is told them.
#[derive(Clone)]
pub struct Columns {
    schema: SchemaRef,
    fields: Arc<Vec<FieldInfo>>,
}

impl Columns {
    pub fn new(schema: &Schema, format: &Format) -> PgWireResult<Self> {
        if matches!(format, Format::Individual(codes) if codes.len() != schema.fields().len()) {
            return Err(SqlState::ProtocolViolation.error("the result formats do not match the columns"));
        }
        let fields = schema.fields().iter().map(|field| Field::clone(field).with_data_type(sent_as(field.data_type())));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { fields: Arc::new(arrow_schema_to_pg_fields(&schema, format, None)?), schema })
    }

    pub fn description(&self) -> RowDescription {
        RowDescription::new(self.fields.iter().map(Into::into).collect())
    }

    pub fn encode(
        &self,
        batch: &RecordBatch,
    ) -> Result<impl Iterator<Item = PgWireResult<DataRow>> + use<>, QueryError> {
        let batch = attributes_as_text(batch)?;
        let columns = batch.columns().iter().zip(self.schema.fields()).map(|(column, field)| {
            let is_spelt_out = column.data_type().is_nested() && *field.data_type() == DataType::Utf8;
            Ok((field.name(), if is_spelt_out { as_text(column)? } else { column.clone() }))
        });
        let batch = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>, ArrowError>>()?)?;
        Ok(encode_recordbatch(self.fields.clone(), conform(&batch, &self.schema)?))
    }
}

fn sent_as(data_type: &DataType) -> DataType {
    match data_type {
        // Such as `row_number()`, which would otherwise be a numeric.
        DataType::UInt64 => DataType::Int64,
        DataType::List(item) if item.data_type().is_nested() => DataType::Utf8,
        DataType::Null | DataType::Struct(_) => DataType::Utf8,
        known if into_pg_type(known).is_ok() => known.clone(),
        _ => DataType::Utf8,
    }
}

fn as_text(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let options = FormatOptions::new();
    let cells = ArrayFormatter::try_new(column, &options)?;
    let texts = (0..column.len()).map(|row| column.is_valid(row).then(|| cells.value(row).try_to_string()).transpose());
    Ok(Arc::new(texts.collect::<Result<StringArray, _>>()?))
}

/// The type of a parameter whose client left it to us.
pub fn parameter_type(suggested: Option<&DataType>) -> Type {
    suggested.and_then(|data_type| into_pg_type(&sent_as(data_type)).ok()).unwrap_or(Type::TEXT)
}

/// The parameters' values, and the formats that the client wants its results in.
pub fn decode(bind: &Bind, types: &[Option<Type>]) -> PgWireResult<(Vec<ScalarValue>, Format)> {
    let count = bind.parameters.len();
    if count != types.len() || ![0, 1, count].contains(&bind.parameter_format_codes.len()) {
        let message = format!("the statement takes {} parameters, and {count} were given", types.len());
        return Err(SqlState::ProtocolViolation.error(message));
    }
    let types = types.iter().map(|given| match given {
        // The library would take text in braces for an array, and leave a NULL out.
        None | Some(Type::UNKNOWN | Type::NAME | Type::BPCHAR) => Some(Type::TEXT),
        known => known.clone(),
    });
    let portal = Portal::try_new(bind, Arc::new(StoredStatement::new(String::new(), (), types.collect())))?;
    match deserialize_parameters(&portal, &[])? {
        ParamValues::List(values) if values.len() == count => {
            Ok((values.into_iter().map(|typed| typed.value).collect(), portal.result_column_format))
        }
        _ => Err(SqlState::NotSupported.error("a parameter has a type that is not supported")),
    }
}
