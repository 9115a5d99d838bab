//! The functions that make a huge value out of a small argument. They allocate outside the memory pool, so one
//! mistyped count could end the process.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

/// `FROM generate_series(..)` is another function, which streams, and stays.
const LIST_MAKERS: [&str; 4] = ["range", "generate_series", "array_repeat", "array_resize"];
/// Each takes text and a count.
const TEXT_MAKERS: [&str; 3] = ["repeat", "lpad", "rpad"];
const MAX_BYTES_PER_BATCH: u64 = 64 << 20;

pub fn restrain(state: &mut SessionState) -> Result<()> {
    for name in LIST_MAKERS {
        state.deregister_udf(name)?;
    }
    for name in TEXT_MAKERS {
        state.register_udf(Arc::new(Bounded(state.udf(name)?).into()))?;
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = cast(&call.args[0].to_array(call.number_rows)?, &DataType::Utf8)?;
        let counts = cast(&call.args[1].to_array(call.number_rows)?, &DataType::Int64)?;
        let sizes = texts.as_string::<i32>().iter().zip(counts.as_primitive::<Int64Type>()).map(|(text, count)| {
            let unit = if self.name() == "repeat" { text.map_or(0, str::len) } else { 1 };
            (count.unwrap_or(0).max(0) as u64).saturating_mul(unit as u64)
        });
        if sizes.fold(0, u64::saturating_add) > MAX_BYTES_PER_BATCH {
            return exec_err!("{} would make more than {} MiB of text", self.name(), MAX_BYTES_PER_BATCH >> 20);
        }
        self.0.invoke_with_args(call)
    }
}
