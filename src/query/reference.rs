//! The tables' columns with their types and meanings, for `GET /api/schema` and `docs/tables.md`.

use datafusion::arrow::datatypes::{DataType, Schema};
use serde::Serialize;

use crate::tables::{AlertsBuilder, Table};

#[derive(Debug, Serialize)]
pub struct TableReference {
    pub name: String,
    pub columns: Vec<ColumnReference>,
}

#[derive(Debug, Serialize)]
pub struct ColumnReference {
    pub name: String,
    /// As SQL names it.
    pub r#type: String,
    pub nullable: bool,
    pub description: Option<&'static str>,
}

pub fn describe(name: &str, schema: &Schema) -> TableReference {
    let other = if name == "alerts" { AlertsBuilder::COLUMNS } else { &[] };
    let meanings = Table::ALL.into_iter().find(|table| table.name() == name).map_or(other, Table::columns);
    let columns = schema.fields().iter().map(|field| ColumnReference {
        name: field.name().clone(),
        r#type: sql_name(field.data_type()),
        nullable: field.is_nullable(),
        description: meanings.iter().find(|(column, _)| column == field.name()).map(|(_, meaning)| *meaning),
    });
    TableReference { name: name.to_owned(), columns: columns.collect() }
}

fn sql_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Boolean => "boolean".to_owned(),
        DataType::Int64 => "bigint".to_owned(),
        DataType::Float64 => "double".to_owned(),
        DataType::Utf8 => "text".to_owned(),
        DataType::Timestamp(..) => "timestamptz".to_owned(),
        other => other.to_string(),
    }
}
