//! `inferred = 't'`. PostgreSQL reads quoted text beside a boolean as one, and some drivers quote every value.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::BinaryOperator;

#[derive(Debug)]
pub struct QuotedFlags;

impl ExprPlanner for QuotedFlags {
    fn plan_binary_op(&self, mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        if matches!(raw.op, BinaryOperator::Eq | BinaryOperator::NotEq)
            && let Expr::Literal(text @ ScalarValue::Utf8(_), _) = &mut raw.right
            && matches!(raw.left.get_type(schema), Ok(DataType::Boolean))
        {
            *text = text.cast_to(&DataType::Boolean)?;
        }
        Ok(PlannerResult::Original(raw))
    }
}
