//! Writes a local Parquet file from rows, and from the row groups of other files.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::metadata::{KeyValue, ParquetMetaData};
use datafusion::parquet::file::writer::SerializedFileWriter;

use super::order::Order;
use super::{BLOCK, FORMAT, FULL_GROUP, Group, INDEX_KEY, Index, ParquetReader, ZONE_ROWS, is_worth_a_group, layout};
use crate::store::archive::wait;
use crate::store::chunk::{Volume, recast};
use crate::store::directory::LocalName;
use crate::store::extent::Extent;
use crate::store::media::{Contents, DataFile, Media, Place, Section};
use crate::tables::Table;
use crate::time::Uptime;

pub struct ParquetWriter<'a> {
    media: &'a Media,
    table: Table,
    name: LocalName,
    schema: SchemaRef,
    out: SerializedFileWriter<Summing>,
    encoders: ArrowRowGroupWriterFactory,
    waiting: Vec<RecordBatch>,
    groups: Vec<Group>,
}

impl<'a> ParquetWriter<'a> {
    pub fn create(media: &'a Media, table: Table) -> Result<Self> {
        // Not `.parquet`, so that a search of the data directory finds each row once.
        let (name, file) = media.directory.create(table.name(), "piece")?;
        let schema = layout::to_stored_form(table, RecordBatch::new_empty(table.built_schema()))?.schema();
        let options = ArrowWriterOptions::new().with_properties(layout::properties(table, &schema));
        let (out, encoders) = ArrowWriter::try_new_with_options(
            Summing::new(file),
            schema.clone(),
            options.with_skip_arrow_metadata(true),
        )?
        .into_serialized_writer()?;
        Ok(Self { media, table, name, schema, out, encoders, waiting: Vec::new(), groups: Vec::new() })
    }

    /// Takes a batch with the table's built schema.
    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.push_stored(layout::to_stored_form(self.table, batch)?)
    }

    fn push_stored(&mut self, batch: RecordBatch) -> Result<()> {
        self.waiting.push(batch);
        if self.waiting.iter().map(Volume::of).sum::<Volume>().reaches(FULL_GROUP) {
            self.write_group()?;
        }
        Ok(())
    }

    fn write_group(&mut self) -> Result<()> {
        let batches = std::mem::take(&mut self.waiting);
        let order = Order::of(self.table, &batches);
        let mut zones = vec![Extent::EMPTY; order.rows().div_ceil(ZONE_ROWS)];
        let encoders = self.encoders.create_column_writers(self.groups.len())?;
        let mut group = self.out.next_row_group()?;
        // A column at a time, which stays in the processor's cache while it is picked from.
        for (index, (mut encoder, field)) in encoders.into_iter().zip(self.schema.fields()).enumerate() {
            for (column, zone) in order.zones(&batches, index)?.zip(&mut zones) {
                let column = column?;
                zone.cover(field.name(), &column);
                compute_leaves(field, &column)?.iter().try_for_each(|leaf| encoder.write(leaf))?;
            }
            encoder.close()?.append_to_row_group(&mut group)?;
        }
        group.close()?;
        self.groups.push(Group { volume: batches.iter().map(Volume::of).sum(), zones });
        Ok(())
    }

    /// Adds the rows of a local file. Its large row groups are copied as they are, and only small ones encoded anew.
    pub fn append(&mut self, source: &DataFile) -> Result<()> {
        let footer = wait(ParquetReader::verify(self.media, source))?;
        let file = File::open(self.media.local_path(source)?)?;
        for (number, group) in footer.groups().iter().enumerate() {
            if is_worth_a_group(self.table, group.volume) {
                self.copy_group(&file, footer.metadata.metadata(), number)?;
                self.groups.push(group.clone());
                continue;
            }
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone()?, footer.metadata.clone());
            for batch in reader.with_row_groups(vec![number]).with_batch_size(ZONE_ROWS).build()? {
                let batch = batch?;
                self.push_stored(recast(self.schema.clone(), batch.columns(), batch.num_rows())?)?;
            }
        }
        Ok(())
    }

    fn copy_group(&mut self, file: &File, metadata: &ParquetMetaData, number: usize) -> Result<()> {
        let source = metadata.row_group(number);
        let pages = &metadata.offset_index().context("the file has no offset index")?[number];
        let mut group = self.out.next_row_group()?;
        for (column, pages) in source.columns().iter().zip(pages) {
            let encoded = ColumnCloseResult {
                bytes_written: column.compressed_size() as u64,
                rows_written: source.num_rows() as u64,
                metadata: column.clone(),
                bloom_filter: Sbbf::read_from_column_chunk(column, file)?,
                column_index: None,
                offset_index: Some(pages.clone()),
            };
            group.append_column(file, encoded)?;
        }
        group.close()?;
        Ok(())
    }

    /// The file is durable when this returns.
    pub fn finish(mut self, arrived_by: Uptime) -> Result<Arc<DataFile>> {
        if !self.waiting.is_empty() {
            self.write_group()?;
        }
        self.out.flush()?;
        let volume = self.groups.iter().map(|group| group.volume).sum();
        let extent = self.groups.iter().flat_map(|group| &group.zones).copied().fold(Extent::EMPTY, Extent::union);
        let start = self.out.inner().size;
        let index = Index { format: FORMAT, groups: self.groups, checksums: self.out.inner_mut().end_body() };
        let index = BASE64_STANDARD.encode(postcard::to_stdvec(&index)?);
        self.out.append_key_value_metadata(KeyValue::new(INDEX_KEY.to_owned(), index));
        let out = self.out.into_inner()?;
        out.file.into_inner()?.sync_all()?;
        let tail = Section { start, end: out.size, checksum: out.hasher.finalize() };
        let contents = Contents { table: self.table, volume, extent, arrived_by, tail };
        Ok(Arc::new(DataFile::new(Place::Local(self.name), contents)))
    }
}

/// Takes a checksum of each block of a file's body, and then one of its tail.
struct Summing {
    file: io::BufWriter<File>,
    size: u64,
    hasher: crc32fast::Hasher,
    /// None once the body has ended.
    blocks: Option<Vec<u32>>,
}

impl Summing {
    fn new(file: File) -> Self {
        let file = io::BufWriter::with_capacity(256 << 10, file);
        Self { file, size: 0, hasher: crc32fast::Hasher::new(), blocks: Some(Vec::new()) }
    }

    fn end_body(&mut self) -> Vec<u32> {
        let mut blocks = self.blocks.take().unwrap_or_default();
        if !self.size.is_multiple_of(BLOCK) {
            blocks.push(std::mem::take(&mut self.hasher).finalize());
        }
        blocks
    }
}

impl Write for Summing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min((BLOCK - self.size % BLOCK) as usize)];
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        if let Some(blocks) = &mut self.blocks
            && self.size == (blocks.len() as u64 + 1) * BLOCK
        {
            blocks.push(std::mem::take(&mut self.hasher).finalize());
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
