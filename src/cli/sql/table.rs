//! Rows as an aligned table. A long result is aligned a page at a time, so it is never held whole.

use std::io::Write;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use unicode_width::UnicodeWidthStr;

use super::output::printable;

const PAGE_LINES: usize = 10_000;

pub struct Table<W> {
    out: W,
    /// A cell with line feeds takes several lines.
    page: Vec<Vec<String>>,
    rows: usize,
}

impl<W: Write> Table<W> {
    pub fn new(out: W) -> Self {
        Self { out, page: Vec::new(), rows: 0 }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let options = FormatOptions::new().with_null("NULL");
        let columns = batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            if self.page.len() >= PAGE_LINES {
                self.write_page(batch.schema_ref())?;
            }
            let cells = columns.iter().map(|column| column.value(row).try_to_string().map(|cell| printable(&cell)));
            let cells = cells.collect::<Result<Vec<_>, _>>()?;
            let mut lines: Vec<_> = cells.iter().map(|cell| cell.lines()).collect();
            for _ in 0..cells.iter().map(|cell| cell.lines().count()).fold(1, usize::max) {
                self.page.push(lines.iter_mut().map(|cell| cell.next().unwrap_or_default().to_owned()).collect());
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    pub fn finish(mut self, schema: Option<&Schema>) -> Result<()> {
        if let Some(schema) = schema {
            self.write_page(schema)?;
        }
        Ok(writeln!(self.out, "({} row{})", self.rows, if self.rows == 1 { "" } else { "s" })?)
    }

    fn write_page(&mut self, schema: &Schema) -> Result<()> {
        let titles: Vec<_> = schema.fields().iter().map(|field| printable(&field.name().replace('\n', " "))).collect();
        let widths: Vec<_> = (titles.iter().enumerate())
            .map(|(index, title)| self.page.iter().map(|line| line[index].width()).fold(title.width(), usize::max))
            .collect();
        let align = |cells: &[String]| {
            let padded = cells.iter().zip(&widths).zip(schema.fields()).map(|((cell, width), field)| {
                let padding = " ".repeat(width - cell.width());
                if field.data_type().is_numeric() { padding + cell } else { format!("{cell}{padding}") }
            });
            format!("{}\n", padded.collect::<Vec<_>>().join(" | ").trim_end())
        };
        let rule = widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("-+-") + "\n";
        let text: String =
            [align(&titles), rule].into_iter().chain(self.page.drain(..).map(|line| align(&line))).collect();
        Ok(self.out.write_all(text.as_bytes())?)
    }
}
