//! `pg_catalog` and the functions with which clients look around, as psql's `\d` does.
//!
//! Imitating the catalog takes rewrites that can change what a statement means, so they are applied only to
//! statements that read none of our tables.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::Statement;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::setup_pg_catalog;
use datafusion_postgres::datafusion_pg_catalog::sql::PostgresCompatibilityParser;

use super::settings;
use crate::query::{CATALOG, Catalog, Queries, QueryError};

pub struct PgCatalog {
    queries: Queries,
    /// Built on first use: it takes megabytes that an idle server should not hold.
    built: OnceLock<Result<(PostgresCompatibilityParser, SessionState), QueryError>>,
}

impl PgCatalog {
    pub fn new(queries: Queries) -> Self {
        Self { queries, built: OnceLock::new() }
    }

    fn build(&self) -> Result<(PostgresCompatibilityParser, SessionState), QueryError> {
        let context = SessionContext::new_with_state(self.queries.empty_session()?);
        setup_pg_catalog(&context, CATALOG, EmptyContextProvider).map_err(|error| *error)?;
        context.register_udf(version());
        context.register_udf(current_setting());
        Ok((PostgresCompatibilityParser::new(), context.state()))
    }
}

impl Catalog for PgCatalog {
    fn take_over(&self, sql: &str) -> Result<(Statement, SessionState), QueryError> {
        let (parser, state) = self.built.get_or_init(|| self.build()).as_ref().map_err(QueryError::clone)?;
        let statement = parser.parse(sql)?.pop().ok_or_else(|| QueryError::invalid("expected a statement"))?;
        Ok((statement, state.clone()))
    }
}

fn version() -> ScalarUDF {
    let text = format!("PostgreSQL {} (queuelens {})", settings::VERSION, env!("CARGO_PKG_VERSION"));
    let answer = move |_: &[ColumnarValue]| Ok(ScalarValue::from(text.as_str()).into());
    create_udf("version", Vec::new(), DataType::Utf8, Volatility::Stable, Arc::new(answer))
}

fn current_setting() -> ScalarUDF {
    let look_up = |arguments: &[ColumnarValue]| {
        let names = ColumnarValue::values_to_arrays(arguments)?;
        let values: StringArray = names[0].as_string::<i32>().iter().map(|name| settings::default(name?)).collect();
        Ok(ColumnarValue::Array(Arc::new(values)))
    };
    create_udf("current_setting", vec![DataType::Utf8], DataType::Utf8, Volatility::Stable, Arc::new(look_up))
}
