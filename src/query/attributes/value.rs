//! A column of attribute values, each with its own type.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBuilder, Float64Array, Float64Builder, StringArray, StringBuilder,
    StructArray,
};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion_functions_json::{JsonUnionEncoder, JsonUnionValue};

/// A struct sorts field by field, so numbers sort as numbers and the rest as text.
static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let fields = [("number", DataType::Float64), ("text", DataType::Utf8), ("is_string", DataType::Boolean)];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
});

pub fn value_type() -> DataType {
    DataType::Struct(FIELDS.clone())
}

/// Converts what `json_get` returns, which can be neither grouped nor shown. `None` for any other column.
pub fn from_json(column: &ArrayRef) -> Option<ArrayRef> {
    let json = JsonUnionEncoder::from_union(column.as_union_opt()?.clone())?;
    let (mut numbers, mut texts, mut strings) = (Float64Builder::new(), StringBuilder::new(), BooleanBuilder::new());
    for value in (0..json.len()).map(|row| json.get_value(row)) {
        match value {
            JsonUnionValue::JsonNull => texts.append_null(),
            JsonUnionValue::Bool(flag) => texts.append_value(if flag { "true" } else { "false" }),
            JsonUnionValue::Int(number) => texts.append_value(itoa::Buffer::new().format(number)),
            JsonUnionValue::Float(number) => texts.append_value(serde_json::Value::from(number).to_string()),
            JsonUnionValue::Str(text) | JsonUnionValue::Array(text) | JsonUnionValue::Object(text) => {
                texts.append_value(text);
            }
        }
        numbers.append_option(match value {
            JsonUnionValue::Int(number) => Some(number as f64),
            JsonUnionValue::Float(number) => Some(number),
            _ => None,
        });
        strings.append_value(matches!(value, JsonUnionValue::Str(_)));
    }
    let texts = texts.finish();
    let nulls = texts.nulls().cloned();
    let columns: Vec<ArrayRef> = vec![Arc::new(numbers.finish()), Arc::new(texts), Arc::new(strings.finish())];
    Some(Arc::new(StructArray::new(FIELDS.clone(), columns, nulls)))
}

/// A view of a column of [`value_type`].
#[derive(Clone, Copy)]
pub struct Values<'a>(&'a StructArray);

impl<'a> Values<'a> {
    pub fn of(column: &'a dyn Array) -> Option<Self> {
        column.as_struct_opt().filter(|column| *column.fields() == *FIELDS).map(Self)
    }

    /// Strings without their quotes, and the rest as JSON.
    pub fn texts(self) -> StringArray {
        // An outer join nulls a struct and may leave its fields as they were.
        let (offsets, bytes, _) = self.0.column(1).as_string::<i32>().clone().into_parts();
        StringArray::new(offsets, bytes, self.0.nulls().cloned())
    }

    /// NULL for what is not a number.
    pub fn numbers(self) -> &'a Float64Array {
        self.0.column(0).as_primitive()
    }

    pub fn are_strings(self) -> &'a BooleanArray {
        self.0.column(2).as_boolean()
    }
}
