//! `$name` and `$1`. A value becomes a literal in the syntax tree, never text that is parsed, so it stays a value,
//! and it takes its type from where it stands as a written literal would.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{self as logical, ExprSchemable, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Expr, Statement, visit_expressions_mut};
use serde_json::Value;

use super::QueryError;
use super::attributes::call;

/// Values by name, without the `$`.
pub type Params = serde_json::Map<String, Value>;

/// What stands in for each parameter.
#[derive(Clone, Debug, Default)]
pub struct Literals(HashMap<String, Expr>);

impl Literals {
    pub fn named(params: &Params) -> Self {
        Self(params.iter().map(|(name, value)| (format!("${name}"), from_json(value))).collect())
    }

    /// For `$1`, `$2` and so on. `None` leaves one open.
    pub fn numbered(values: impl IntoIterator<Item = Option<ScalarValue>>) -> Result<Self, QueryError> {
        let literals = values.into_iter().zip(1..).map(|(value, number)| {
            let name = format!("${number}");
            let open = || Ok(Expr::value(ast::Value::Placeholder(name.clone())));
            Ok((name.clone(), value.as_ref().map_or_else(open, typed)?))
        });
        literals.collect::<Result<_, QueryError>>().map(Self)
    }

    pub(super) fn fill(&self, statement: &mut Statement) -> Result<(), QueryError> {
        let filled = visit_expressions_mut(statement, |expr| {
            if let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(name), span }) = expr {
                let Some(literal) = self.0.get(name) else {
                    let error = QueryError::invalid(format!("no value was given for the parameter {name}"));
                    return ControlFlow::Break(error.at(span.start));
                };
                *expr = literal.clone();
            }
            ControlFlow::Continue(())
        });
        filled.break_value().map_or(Ok(()), Err)
    }
}

fn from_json(value: &Value) -> Expr {
    match value {
        Value::Null => Expr::value(ast::Value::Null),
        Value::Bool(flag) => Expr::value(ast::Value::Boolean(*flag)),
        Value::Number(digits) => number(digits.to_string()),
        Value::String(string) => text(string.clone()),
        Value::Object(_) => text(value.to_string()),
        Value::Array(items) => array(items.iter().map(from_json).collect()),
    }
}

fn typed(value: &ScalarValue) -> Result<Expr> {
    let data_type = match value.data_type() {
        // As wide as a written literal is.
        integer if integer.is_integer() => DataType::Int64,
        float if float.is_floating() => DataType::Float64,
        other => other,
    };
    let cast = |literal| call("arrow_cast", [literal, text(data_type.to_string())]);
    if value.is_null() {
        return Ok(cast(Expr::value(ast::Value::Null)));
    }
    Ok(match value.cast_to(&data_type)? {
        ScalarValue::Boolean(Some(flag)) => Expr::value(ast::Value::Boolean(flag)),
        ScalarValue::Int64(Some(integer)) => number(integer.to_string()),
        ScalarValue::Float64(Some(float)) if float.is_finite() => number(format!("{float:?}")),
        ScalarValue::Utf8(Some(string)) => text(string),
        ScalarValue::List(list) => {
            let items = list.value(0);
            array((0..items.len()).map(|at| typed(&ScalarValue::try_from_array(&items, at)?)).collect::<Result<_>>()?)
        }
        other => cast(text(array_value_to_string(&other.to_array()?, 0)?)),
    })
}

fn number(digits: String) -> Expr {
    Expr::value(ast::Value::Number(digits, false))
}

fn text(text: String) -> Expr {
    Expr::value(ast::Value::SingleQuotedString(text))
}

fn array(elem: Vec<Expr>) -> Expr {
    Expr::Array(ast::Array { elem, named: true })
}

/// The types of a plan's open parameters, as far as their surroundings tell.
pub(super) fn infer(plan: &LogicalPlan) -> Result<HashMap<String, DataType>> {
    let mut types = HashMap::new();
    plan.apply_with_subqueries(|step| {
        let input = step.inputs().first().map_or_else(|| DFSchema::empty().into(), |input| input.schema().clone());
        step.apply_expressions(|root| {
            root.apply(|expr| {
                let suggested = match expr {
                    logical::Expr::Placeholder(_) if matches!(step, LogicalPlan::Limit(_)) => {
                        Some((expr, DataType::Int64))
                    }
                    logical::Expr::Placeholder(open) => {
                        open.field.as_ref().map(|field| (expr, field.data_type().clone()))
                    }
                    logical::Expr::Cast(cast) => Some((&*cast.expr, cast.field.data_type().clone())),
                    // How `column = ANY($1)` is planned.
                    logical::Expr::ScalarFunction(any) if any.name() == "array_has" && any.args.len() == 2 => {
                        any.args[1].get_type(&input).ok().map(|item| (&any.args[0], DataType::new_list(item, true)))
                    }
                    _ => None,
                };
                if let Some((logical::Expr::Placeholder(open), data_type)) = suggested
                    && !data_type.is_null()
                {
                    types.entry(open.id.clone()).or_insert(data_type);
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(types)
}
