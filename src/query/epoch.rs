//! `extract(epoch FROM ended_at - started_at)`. DataFusion drops the fraction of a second from a duration, which is
//! most of a short job.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

#[derive(Debug)]
pub struct ExactEpoch;

impl FunctionRewrite for ExactEpoch {
    fn name(&self) -> &str {
        "exact_epoch"
    }

    fn rewrite(&self, expr: Expr, schema: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        if let Expr::ScalarFunction(call) = &expr
            && call.name() == "date_part"
            && let [Expr::Literal(part, _), value] = &call.args[..]
            && part.try_as_str().flatten().is_some_and(|part| part.trim_matches('\'').eq_ignore_ascii_case("epoch"))
            && let Ok(DataType::Duration(_)) = value.get_type(schema)
        {
            let nanos = cast(cast(value.clone(), DataType::Duration(TimeUnit::Nanosecond)), DataType::Int64);
            return Ok(Transformed::yes(cast(nanos, DataType::Float64) / lit(1e9)));
        }
        Ok(Transformed::no(expr))
    }
}
