//! How a Rust value becomes a cell of an Arrow column.

use datafusion::arrow::array::{
    ArrayBuilder, ArrayRef, BooleanBuilder, Float64Builder, Int64Builder, StringBuilder, TimestampNanosecondBuilder,
};
use datafusion::arrow::datatypes::{DataType, TimeUnit};

use crate::ids::{JobKey, SpanId, TraceId};
use crate::time::Timestamp;

const UTC: &str = "UTC";

pub trait Column {
    /// Gives the cells so far, and leaves room for as many. Growing by doubling would touch twice the memory.
    fn take(&mut self) -> ArrayRef;
}

fn succeed<Builder: ArrayBuilder>(column: &mut Builder, successor: Builder) -> ArrayRef {
    std::mem::replace(column, successor).finish()
}

impl Column for StringBuilder {
    fn take(&mut self) -> ArrayRef {
        // One huge value says nothing of the next batch.
        succeed(self, Self::with_capacity(self.len(), (self.values_slice().len() * 9 / 8).min(8 << 20)))
    }
}

impl Column for BooleanBuilder {
    fn take(&mut self) -> ArrayRef {
        succeed(self, Self::with_capacity(self.len()))
    }
}

impl Column for Int64Builder {
    fn take(&mut self) -> ArrayRef {
        succeed(self, Self::with_capacity(self.len()))
    }
}

impl Column for Float64Builder {
    fn take(&mut self) -> ArrayRef {
        succeed(self, Self::with_capacity(self.len()))
    }
}

impl Column for TimestampNanosecondBuilder {
    fn take(&mut self) -> ArrayRef {
        succeed(self, Self::with_capacity(self.len()).with_timezone(UTC))
    }
}

pub trait Cell {
    type Builder: Column;
    const NULLABLE: bool = false;

    fn data_type() -> DataType;
    fn builder() -> Self::Builder;
    fn append(&self, column: &mut Self::Builder);
    fn append_null(column: &mut Self::Builder);
}

impl<T: Cell> Cell for Option<T> {
    type Builder = T::Builder;
    const NULLABLE: bool = true;

    fn data_type() -> DataType {
        T::data_type()
    }

    fn builder() -> Self::Builder {
        T::builder()
    }

    fn append(&self, column: &mut Self::Builder) {
        match self {
            Some(value) => value.append(column),
            None => T::append_null(column),
        }
    }

    fn append_null(column: &mut Self::Builder) {
        T::append_null(column);
    }
}

/// Implements [`Cell`] for a type, given how a value of it is appended.
macro_rules! cell {
    ($type:ty as text, |$value:ident, $column:ident| $append:expr) => {
        $crate::tables::cell::cell!(
            $type,
            datafusion::arrow::array::StringBuilder,
            datafusion::arrow::datatypes::DataType::Utf8,
            Self::Builder::new(),
            |$value, $column| $append
        );
    };
    ($type:ty, $builder:ty, $data_type:expr, $new:expr, |$value:ident, $column:ident| $append:expr) => {
        impl $crate::tables::cell::Cell for $type {
            type Builder = $builder;

            fn data_type() -> datafusion::arrow::datatypes::DataType {
                $data_type
            }

            fn builder() -> Self::Builder {
                $new
            }

            #[inline]
            fn append(&self, $column: &mut Self::Builder) {
                let $value = self;
                $append
            }

            #[inline]
            fn append_null(column: &mut Self::Builder) {
                column.append_null();
            }
        }
    };
}
pub(crate) use cell;

cell!(bool, BooleanBuilder, DataType::Boolean, BooleanBuilder::new(), |value, column| column.append_value(*value));
cell!(i64, Int64Builder, DataType::Int64, Int64Builder::new(), |value, column| column.append_value(*value));
cell!(f64, Float64Builder, DataType::Float64, Float64Builder::new(), |value, column| column.append_value(*value));
cell!(
    Timestamp,
    TimestampNanosecondBuilder,
    DataType::Timestamp(TimeUnit::Nanosecond, Some(UTC.into())),
    TimestampNanosecondBuilder::new().with_timezone(UTC),
    |value, column| column.append_value(value.0)
);
cell!(&str as text, |value, column| column.append_value(value));
cell!(TraceId as text, |value, column| append_hex(&value.0, column));
cell!(SpanId as text, |value, column| append_hex(&value.0, column));
cell!(JobKey as text, |value, column| append_hex(&value.0, column));

fn append_hex<const N: usize>(id: &[u8; N], column: &mut StringBuilder) {
    column.append_value(hex::Buffer::<N>::new().format(id));
}
