//! The functions that attribute syntax is rewritten to.

use std::sync::Arc;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion_functions_json::JSON_UNION_DATA_TYPE;
use datafusion_functions_json::udfs::json_get_udf;

use super::{Values, from_json, value_type};

pub const LOOK_UP: &str = "attribute";

/// How the statement uses a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reading {
    Text,
    Number,
    /// For ids with more digits than a double holds.
    Integer,
    Flag,
}

impl Reading {
    pub fn function(self) -> &'static str {
        match self {
            Self::Text => "attribute_as_text",
            Self::Number => "attribute_as_number",
            Self::Integer => "attribute_as_integer",
            Self::Flag => "attribute_as_flag",
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8,
            Self::Number => DataType::Float64,
            Self::Integer => DataType::Int64,
            Self::Flag => DataType::Boolean,
        }
    }
}

pub fn functions() -> impl Iterator<Item = ScalarUDF> {
    [Reading::Text, Reading::Number, Reading::Integer, Reading::Flag]
        .into_iter()
        .map(|reading| ReadAs(reading, Signature::any(1, Volatility::Immutable)).into())
        .chain([LookUp(Signature::variadic_any(Volatility::Immutable)).into()])
}

/// `attribute(json, key, ...)`: the value at that path, with its type.
#[derive(Debug, PartialEq, Eq, Hash)]
struct LookUp(Signature);

impl ScalarUDFImpl for LookUp {
    fn name(&self) -> &str {
        LOOK_UP
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let parts = arguments.iter().enumerate().map(|(index, argument)| match argument {
            json if index == 0 => json.schema_name().to_string(),
            Expr::Literal(key, _) if key.try_as_str().is_some() => format!("['{key}']"),
            key => format!("[{}]", key.human_display()),
        });
        Ok(parts.collect())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        json_get_udf().inner().return_type(arguments).map(|_| value_type())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let return_field = Arc::new(Field::new(LOOK_UP, JSON_UNION_DATA_TYPE.clone(), true));
        let json = json_get_udf().invoke_with_args(ScalarFunctionArgs { return_field, ..call })?.into_array(rows)?;
        let values = from_json(&json).ok_or_else(|| plan_datafusion_err!("only JSON text has attributes"))?;
        Ok(ColumnarValue::Array(values))
    }
}

/// Reads an attribute's value as one type, with NULL for a value that is no such thing. Around anything else it has
/// no effect and is planned away, so the rewrite need not know which columns hold attributes.
#[derive(Debug, PartialEq, Eq, Hash)]
struct ReadAs(Reading, Signature);

impl ScalarUDFImpl for ReadAs {
    fn name(&self) -> &str {
        self.0.function()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let [value] = take_function_args(self.name(), arguments)?;
        Ok(value.schema_name().to_string())
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let [given] = take_function_args(self.name(), arguments)?;
        Ok(if *given == value_type() { self.0.data_type() } else { given.clone() })
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let [value] = take_function_args(self.name(), &arguments)?;
        Ok(match context.get_data_type(value) {
            Ok(given) if given != value_type() => ExprSimplifyResult::Simplified(arguments.remove(0)),
            _ => ExprSimplifyResult::Original(arguments),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [argument] = take_function_args(self.name(), call.args)?;
        let column = argument.into_array(call.number_rows)?;
        Ok(ColumnarValue::Array(match Values::of(&column) {
            Some(values) => cast(&values.texts(), &self.0.data_type())?,
            None => column,
        }))
    }
}
