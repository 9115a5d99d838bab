//! `inferred = 't'` and `LIMIT '3'`. PostgreSQL reads quoted text as the type that is needed, and some drivers quote
//! every value.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, LimitClause, Query, Value, VisitorMut};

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

pub struct QuotedLimits;

impl VisitorMut for QuotedLimits {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &mut query.limit_clause {
            for count in limit.iter_mut().chain(offset.as_mut().map(|offset| &mut offset.value)) {
                if let ast::Expr::Value(literal) = count
                    && let Value::SingleQuotedString(text) = &literal.value
                    && let Ok(number) = text.parse::<u64>()
                {
                    literal.value = Value::Number(number.to_string(), false);
                }
            }
        }
        ControlFlow::Continue(())
    }
}
