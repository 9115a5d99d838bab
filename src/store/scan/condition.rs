//! The part of a query's filters that can be tested against extents and Bloom filters.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, InListExpr, IsNullExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::scalar::ScalarValue;

use super::scope::Scope;
use crate::store::extent::{CLOCKS, Extent, LABELS, Label};
use crate::store::parquet::ID_COLUMNS;

/// With more ids than this, nearly every row group has a false match, and it is quicker to scan.
const MOST_IDS: usize = 128;

/// A value that one of [`ID_COLUMNS`] is compared with.
pub struct Id {
    /// Its number in the table's schema.
    pub column: usize,
    pub value: String,
}

/// True of every row that passes the filters, and perhaps of others.
pub struct Condition {
    scope: Scope,
    test: Test,
    pub ids: Vec<Id>,
    /// The filters say nothing beyond a range of time.
    pub is_time_only: bool,
}

enum Test {
    Unknown,
    All(Vec<Test>),
    Any(Vec<Test>),
    Within { clock: usize, from: i64, to: i64 },
    Label(Label),
    Id(usize),
}

impl Condition {
    /// The filter's columns are named as in `table`.
    pub fn new(scope: Scope, filter: &Arc<dyn PhysicalExpr>, table: &Schema) -> Self {
        let mut reader = Reader { table, ids: Vec::new() };
        let test = reader.read(filter);
        let is_time_only = collect_columns(filter).iter().all(|column| CLOCKS.contains(&column.name()));
        Self { scope, test, ids: reader.ids, is_time_only }
    }

    pub fn may_match(&self, extent: &Extent) -> bool {
        self.scope.may_match(extent) && self.test.passes(extent, None)
    }

    /// `ids_present` has, for each of `self.ids`, whether the rows may hold it.
    pub fn may_match_with(&self, extent: &Extent, ids_present: &[bool]) -> bool {
        self.scope.may_match(extent) && self.test.passes(extent, Some(ids_present))
    }
}

impl Test {
    fn passes(&self, extent: &Extent, ids_present: Option<&[bool]>) -> bool {
        match self {
            Self::Unknown => true,
            Self::All(tests) => tests.iter().all(|test| test.passes(extent, ids_present)),
            Self::Any(tests) => tests.iter().any(|test| test.passes(extent, ids_present)),
            Self::Within { clock, from, to } => extent.clocks[*clock].0 <= *to && *from <= extent.clocks[*clock].1,
            Self::Label(label) => extent.may_hold(*label),
            Self::Id(id) => ids_present.is_none_or(|present| present[*id]),
        }
    }
}

struct Reader<'a> {
    table: &'a Schema,
    ids: Vec<Id>,
}

impl Reader<'_> {
    fn read(&mut self, expr: &Arc<dyn PhysicalExpr>) -> Test {
        if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            let (left, operator, right) = (binary.left(), *binary.op(), binary.right());
            return match operator {
                Operator::And => Test::All(vec![self.read(left), self.read(right)]),
                Operator::Or => Test::Any(vec![self.read(left), self.read(right)]),
                _ => (self.compare(left, operator, right))
                    .or_else(|| self.compare(right, operator.swap()?, left))
                    .unwrap_or(Test::Unknown),
            };
        }
        // A search for the latest rows asks for `time IS NULL OR time > …`.
        if let Some(null) = expr.downcast_ref::<IsNullExpr>()
            && column_name(null.arg())
                .is_some_and(|name| self.table.field_with_name(name).is_ok_and(|field| !field.is_nullable()))
        {
            return Test::Any(Vec::new());
        }
        match expr.downcast_ref::<InListExpr>() {
            Some(within) if !within.negated() && within.len() <= MOST_IDS => {
                let equals = |value| self.compare(within.expr(), Operator::Eq, value).unwrap_or(Test::Unknown);
                Test::Any(within.list().iter().map(equals).collect())
            }
            _ => Test::Unknown,
        }
    }

    fn compare(
        &mut self,
        column: &Arc<dyn PhysicalExpr>,
        operator: Operator,
        value: &Arc<dyn PhysicalExpr>,
    ) -> Option<Test> {
        let name = column_name(column)?;
        let value = constant(value)?;
        if let Some(clock) = CLOCKS.iter().position(|clock| *clock == name) {
            let (earliest, latest) = nanoseconds(&value)?;
            let (from, to) = match operator {
                Operator::Eq => (earliest, latest),
                Operator::Gt | Operator::GtEq => (earliest, i64::MAX),
                Operator::Lt | Operator::LtEq => (i64::MIN, latest),
                _ => return None,
            };
            return Some(Test::Within { clock, from, to });
        }
        let text = value.try_as_str().flatten().filter(|_| operator == Operator::Eq)?;
        if let Some(label) = LABELS.iter().position(|label| *label == name) {
            return Some(Test::Label(Label::new(label, text)));
        }
        if !ID_COLUMNS.contains(&name) || self.ids.len() >= MOST_IDS {
            return None;
        }
        self.ids.push(Id { column: self.table.index_of(name).ok()?, value: text.to_owned() });
        Some(Test::Id(self.ids.len() - 1))
    }
}

/// Sees through the casts that only change how text or an instant is represented.
fn column_name(expr: &Arc<dyn PhysicalExpr>) -> Option<&str> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else { return Some(expr.downcast_ref::<Column>()?.name()) };
    let name = cast.expr().downcast_ref::<Column>()?.name();
    let is_clock = CLOCKS.contains(&name);
    match cast.cast_type() {
        DataType::Timestamp(..) => is_clock.then_some(name),
        DataType::Utf8View | DataType::LargeUtf8 => (!is_clock).then_some(name),
        _ => None,
    }
}

/// The value of a literal, or of a subquery that has run.
fn constant(expr: &Arc<dyn PhysicalExpr>) -> Option<ScalarValue> {
    if !collect_columns(expr).is_empty() {
        return None;
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let nothing = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row).ok()?;
    match expr.evaluate(&nothing).ok()? {
        ColumnarValue::Scalar(value) => Some(value),
        ColumnarValue::Array(_) => None,
    }
}

/// Bounds on the instants that equal a timestamp once they are cut to its unit.
fn nanoseconds(timestamp: &ScalarValue) -> Option<(i64, i64)> {
    let (value, unit): (_, i64) = match timestamp {
        ScalarValue::TimestampNanosecond(value, _) => (value, 1),
        ScalarValue::TimestampMicrosecond(value, _) => (value, 1_000),
        ScalarValue::TimestampMillisecond(value, _) => (value, 1_000_000),
        ScalarValue::TimestampSecond(value, _) => (value, 1_000_000_000),
        _ => return None,
    };
    let nanos = (*value)?.saturating_mul(unit);
    Some((nanos.saturating_sub(unit - 1), nanos.saturating_add(unit - 1)))
}
