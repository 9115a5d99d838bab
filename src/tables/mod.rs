//! The tables that users query. Each is declared once; its Arrow schema, builder and reference page follow from that.

mod alerts;
mod attempts;
pub mod cell;
mod jobs;
mod llm_calls;
mod shared;
mod spans;
mod words;

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

pub use alerts::{AlertRow, AlertsBuilder};
pub use attempts::{AttemptRow, AttemptsBuilder};
pub use jobs::{JobRow, JobsBuilder};
pub use llm_calls::{LlmCallRow, LlmCallsBuilder};
pub use shared::Shared;
pub use spans::{SpanRow, SpansBuilder};
pub use words::{Cause, Dispatch, JobState, KeepReason, Outcome};

/// The tables that are filled from spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Table {
    Jobs,
    Attempts,
    LlmCalls,
    Spans,
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Jobs, Self::Attempts, Self::LlmCalls, Self::Spans];

    pub fn name(self) -> &'static str {
        match self {
            Self::Jobs => "jobs",
            Self::Attempts => "attempts",
            Self::LlmCalls => "llm_calls",
            Self::Spans => "spans",
        }
    }

    /// As SQL sees it.
    pub fn schema(self) -> SchemaRef {
        static SCHEMAS: LazyLock<[SchemaRef; 4]> = LazyLock::new(|| {
            let plain = |field: &FieldRef| match field.data_type() {
                DataType::Utf8View => Field::clone(field).with_data_type(DataType::Utf8),
                _ => Field::clone(field),
            };
            Table::ALL
                .map(|table| Arc::new(Schema::new(Fields::from_iter(table.built_schema().fields().iter().map(plain)))))
        });
        SCHEMAS[self as usize].clone()
    }

    /// Of the batches that its builder makes.
    pub fn built_schema(self) -> SchemaRef {
        match self {
            Self::Jobs => JobsBuilder::schema(),
            Self::Attempts => AttemptsBuilder::schema(),
            Self::LlmCalls => LlmCallsBuilder::schema(),
            Self::Spans => SpansBuilder::schema(),
        }
    }

    /// Each column's name and meaning, in the schema's order.
    pub fn columns(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Jobs => JobsBuilder::COLUMNS,
            Self::Attempts => AttemptsBuilder::COLUMNS,
            Self::LlmCalls => LlmCallsBuilder::COLUMNS,
            Self::Spans => SpansBuilder::COLUMNS,
        }
    }
}

/// Declares a table's row type and the builder that turns such rows into a batch.
macro_rules! table {
    ($(#[$meta:meta])* $row:ident, $builder:ident { $($(#[doc = $doc:literal])+ $column:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $row<'a> {
            $($(#[doc = $doc])+ pub $column: $type,)+
        }

        const _: () = {
            use std::sync::{Arc, LazyLock};

            use datafusion::arrow::array::{ArrayBuilder, RecordBatch};
            use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
            use $crate::tables::cell::{Cell, Column};

            fn fields<'a>(_: Option<$row<'a>>) -> Vec<Field> {
                vec![$(Field::new(stringify!($column), <$type>::data_type(), <$type>::NULLABLE),)+]
            }

            impl $builder {
                pub const COLUMNS: &'static [(&'static str, &'static str)] =
                    &[$((stringify!($column), concat!($($doc),+).trim_ascii()),)+];

                pub fn schema() -> SchemaRef {
                    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| Arc::new(Schema::new(fields(None))));
                    SCHEMA.clone()
                }

                pub fn push(&mut self, row: &$row<'_>) {
                    $(row.$column.append(&mut self.$column);)+
                }

                pub fn len(&self) -> usize {
                    self.time.len()
                }

                pub fn is_empty(&self) -> bool {
                    self.len() == 0
                }

                /// Takes the rows pushed so far.
                pub fn finish(&mut self) -> RecordBatch {
                    RecordBatch::try_new(Self::schema(), vec![$(self.$column.take(),)+])
                        .expect("the schema and the columns come from one declaration")
                }
            }

            impl<'a> Default for Columns<'a> {
                fn default() -> Self {
                    Self { $($column: <$type>::builder(),)+ }
                }
            }
        };

        pub struct Columns<'a> {
            $($column: <$type as $crate::tables::cell::Cell>::Builder,)+
        }

        pub type $builder = Columns<'static>;
    };
}
pub(crate) use table;
