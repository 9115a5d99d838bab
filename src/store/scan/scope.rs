//! The filters that a scan applies by itself: a range of `time`, and a `queue`. Files are ordered by these two, so
//! most zones pass whole, and neither column is read.

use std::ops::RangeInclusive;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::TimestampNanosecondType;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;

use crate::store::extent::{Extent, Label, QUEUE, TIME};

#[derive(Clone, Debug)]
pub struct Scope {
    time: RangeInclusive<i64>,
    queue: Option<String>,
}

impl Scope {
    pub const EVERYTHING: Self = Self { time: i64::MIN..=i64::MAX, queue: None };
    const NOTHING: Self = Self { time: RangeInclusive::new(i64::MAX, i64::MIN), queue: None };

    /// None if a scope cannot say what `filter` does.
    pub fn narrowed_by(self, filter: &Expr) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
        let (from, to) = (*self.time.start(), *self.time.end());
        match (left.try_as_col()?.name(), op, right.as_literal()?) {
            (TIME, _, &ScalarValue::TimestampNanosecond(Some(at), _)) => {
                let time = match op {
                    Operator::GtEq => from.max(at)..=to,
                    Operator::Gt => from.max(at.checked_add(1)?)..=to,
                    Operator::LtEq => from..=to.min(at),
                    Operator::Lt => from..=to.min(at.checked_sub(1)?),
                    _ => return None,
                };
                Some(Self { time, ..self })
            }
            (QUEUE, Operator::Eq, ScalarValue::Utf8(Some(queue))) => Some(match &self.queue {
                Some(other) if other != queue => Self::NOTHING,
                _ => Self { queue: Some(queue.clone()), ..self },
            }),
            _ => None,
        }
    }

    pub fn may_match(&self, extent: &Extent) -> bool {
        let (first, last) = extent.time();
        first.max(*self.time.start()) <= last.min(*self.time.end())
            && self.queue.as_ref().is_none_or(|queue| extent.may_hold(Label::of_queue(queue)))
    }

    /// The columns that must be read to tell which of the rows of `extent` pass.
    pub fn in_doubt(&self, extent: &Extent) -> Vec<&'static str> {
        let (first, last) = extent.time();
        let time = !(self.time.contains(&first) && self.time.contains(&last));
        let queue = self.queue.as_ref().is_some_and(|queue| !extent.is_all_of_queue(queue));
        [time.then_some(TIME), queue.then_some(QUEUE)].into_iter().flatten().collect()
    }

    /// Which of `rows` rows of `extent` pass. `column` is asked only for those [in doubt](Self::in_doubt).
    pub fn passes(
        &self,
        extent: &Extent,
        rows: usize,
        column: impl Fn(&str) -> Result<ArrayRef>,
    ) -> Result<BooleanBuffer> {
        let mut passes = BooleanBuffer::new_set(rows);
        for name in self.in_doubt(extent) {
            let values = column(name)?;
            passes &= &match name {
                TIME => {
                    let times = values.as_primitive::<TimestampNanosecondType>().values();
                    BooleanBuffer::collect_bool(rows, |row| self.time.contains(&times[row]))
                }
                _ => values.as_string::<i32>().iter().map(|queue| queue == self.queue.as_deref()).collect(),
            };
        }
        Ok(passes)
    }
}
