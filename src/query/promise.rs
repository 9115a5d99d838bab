//! `max_wait_ms(queue, job_name)`: the promise that the config makes.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Float64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use crate::config::LiveConfig;

pub fn max_wait_ms(config: LiveConfig) -> ScalarUDF {
    let look_up = move |arguments: &[ColumnarValue]| {
        let config = config.borrow().clone();
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let names = columns[0].as_string::<i32>().iter().zip(columns[1].as_string::<i32>());
        // Rows are stored by queue.
        let mut last = (None, None);
        let promises = names.map(|(queue, job_name)| {
            if last.0 != queue {
                last = (queue, queue.and_then(|queue| config.queues.get(queue)));
            }
            let queue = last.1?;
            let of_job = job_name.and_then(|name| queue.jobs.get(name)?.max_wait);
            Some(of_job.or(queue.max_wait)?.millis())
        });
        Ok(ColumnarValue::Array(Arc::new(promises.collect::<Float64Array>())))
    };
    create_udf("max_wait_ms", vec![DataType::Utf8; 2], DataType::Float64, Volatility::Stable, Arc::new(look_up))
}
