//! The rows of `queries/dashboard/runs.sql`.

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::Float64Type;
use foldhash::HashMap;

/// One attempt on a worker, or a due job that has yet to report one. Times are milliseconds since the epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Run<'a> {
    pub queue: Option<&'a str>,
    pub job_name: Option<&'a str>,
    pub worker: Option<&'a str>,
    pub start_ms: f64,
    /// None when the attempt never said how it ended.
    pub exec_ms: Option<f64>,
    pub wait_ms: Option<f64>,
    pub wait_exact: bool,
    pub promise_ms: Option<f64>,
    /// A due job with no attempt yet. Its `start_ms` is when it fell due.
    pub pending: bool,
}

impl<'a> Run<'a> {
    /// None if the batch lacks a column, or has it in another type.
    pub fn read(batch: &'a RecordBatch) -> Option<impl Iterator<Item = Self>> {
        let text = |name| batch.column_by_name(name)?.as_string_opt::<i32>().map(IntoIterator::into_iter);
        let number = |name| {
            let column: &'a ArrayRef = batch.column_by_name(name)?;
            column.as_primitive_opt::<Float64Type>().map(IntoIterator::into_iter)
        };
        let (mut queue, mut job_name, mut worker) = (text("queue")?, text("job_name")?, text("worker")?);
        let (mut start, mut exec) = (number("start_ms")?, number("exec_ms")?);
        let (mut wait, mut promise) = (number("wait_ms")?, number("promise_ms")?);
        let flag = |name| batch.column_by_name(name)?.as_boolean_opt().map(IntoIterator::into_iter);
        let (mut exact, mut pending) = (flag("wait_exact")?, flag("pending")?);
        Some(std::iter::from_fn(move || {
            Some(Self {
                queue: queue.next()?,
                job_name: job_name.next()?,
                worker: worker.next()?,
                start_ms: start.next()??,
                exec_ms: exec.next()?,
                wait_ms: wait.next()?,
                wait_exact: exact.next()??,
                promise_ms: promise.next()?,
                pending: pending.next()??,
            })
        }))
    }

    /// A retry whose backoff is unknown is taken to have been due when it started.
    pub fn due_ms(&self) -> f64 {
        self.start_ms - self.wait_ms.unwrap_or(0.0)
    }

    pub fn end_ms(&self) -> f64 {
        self.start_ms + self.exec_ms.unwrap_or(0.0)
    }
}

/// Each worker's runs, in order of start.
pub fn by_worker<'r, 'a>(runs: &'r [Run<'a>]) -> HashMap<&'a str, Vec<&'r Run<'a>>> {
    let mut workers: HashMap<_, Vec<_>> = HashMap::default();
    for (worker, run) in runs.iter().filter_map(|run| Some((run.worker?, run))) {
        workers.entry(worker).or_default().push(run);
    }
    workers.values_mut().for_each(|runs| runs.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms)));
    workers
}
