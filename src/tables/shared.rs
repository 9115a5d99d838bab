//! Long text that many rows have in common. A batch holds one copy, as a view; SQL sees plain text.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray, UInt32Builder};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use foldhash::HashMap;

use super::cell::{Column, cell};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shared<'a>(pub &'a Arc<str>);

#[derive(Default)]
pub struct SharedBuilder {
    /// Holding them keeps their addresses from being used again.
    texts: Vec<Arc<str>>,
    /// By address, which spares reading the text for each row.
    numbers: HashMap<usize, u32>,
    rows: UInt32Builder,
}

impl SharedBuilder {
    fn append_value(&mut self, text: &Arc<str>) {
        let number = *self.numbers.entry(text.as_ptr().addr()).or_insert_with(|| {
            self.texts.push(text.clone());
            self.texts.len() as u32 - 1
        });
        self.rows.append_value(number);
    }

    fn append_null(&mut self) {
        self.rows.append_null();
    }
}

impl Column for SharedBuilder {
    fn take(&mut self) -> ArrayRef {
        self.numbers.clear();
        let texts = StringViewArray::from_iter_values(self.texts.drain(..));
        take(&texts, &self.rows.finish(), None).expect("each row has the number of a text")
    }
}

cell!(Shared<'_>, SharedBuilder, DataType::Utf8View, SharedBuilder::default(), |value, column| column
    .append_value(value.0));
