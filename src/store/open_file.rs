//! Local files of rows that may yet be replaced. They cost little to write, and a column can be read by itself.
//!
//! Format: for each block of rows and each column of [`chunk::schema`], one Arrow IPC stream, in LZ4 if its values are
//! long. Then the tail: the list of [`Block`]s, in postcard.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};

use super::chunk::{self, Volume};
use super::directory::LocalName;
use super::extent::Extent;
use super::media::{Contents, DataFile, Media, Place, Section};
use crate::tables::Table;
use crate::time::Uptime;

/// Smaller batches are joined before they are written.
pub const BLOCK: Volume = Volume { rows: 4096, bytes: 4 << 20 };

#[derive(Serialize, Deserialize)]
pub struct OpenFile {
    pub file: Arc<DataFile>,
    pub versions: RangeInclusive<u64>,
    pub first_settles: Uptime,
    pub last_settles: Uptime,
    #[serde(skip)]
    blocks: OnceLock<Vec<Block>>,
}

#[derive(Serialize, Deserialize)]
pub struct Block {
    pub extent: Extent,
    columns: Vec<StoredColumn>,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    place: Section,
    compressed: bool,
}

impl OpenFile {
    pub fn volume(&self) -> Volume {
        self.file.contents.volume
    }

    pub fn blocks(&self, media: &Media) -> Result<&[Block]> {
        if let Some(blocks) = self.blocks.get() {
            return Ok(blocks);
        }
        let blocks = postcard::from_bytes(&self.read_checked(media, self.file.contents.tail)?)?;
        Ok(self.blocks.get_or_init(|| blocks))
    }

    pub fn column(&self, media: &Media, block: &Block, column: usize) -> Result<ArrayRef> {
        let stored = &block.columns[column];
        let bytes = self.read_checked(media, stored.place)?;
        let mut stream = match stored.compressed {
            true => Buffer::from_vec(lz4_flex::decompress_size_prepended(&bytes)?),
            false => Buffer::from(bytes),
        };
        let batch = StreamDecoder::new().decode(&mut stream)?.context("a stored column has no rows")?;
        Ok(batch.column(0).clone())
    }

    /// All columns, the hidden ones too.
    pub fn batch(&self, media: &Media, block: &Block) -> Result<RecordBatch> {
        let columns =
            (0..block.columns.len()).map(|column| self.column(media, block, column)).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(chunk::schema(self.file.contents.table), columns)?)
    }

    fn read_checked(&self, media: &Media, part: Section) -> Result<bytes::Bytes> {
        let bytes = media.read_local(&self.file, part.ranges())?.remove(0);
        media.check(&self.file, part.start, &bytes, part.checksum)?;
        Ok(bytes)
    }
}

pub struct OpenFileWriter {
    table: Table,
    name: LocalName,
    out: BufWriter<File>,
    size: u64,
    waiting: Vec<RecordBatch>,
    blocks: Vec<Block>,
    volume: Volume,
    versions: (u64, u64),
    settles: (u64, u64),
}

impl OpenFileWriter {
    pub fn create(media: &Media, table: Table) -> Result<Self> {
        let (name, file) = media.directory.create(table.name(), "rows")?;
        Ok(Self {
            table,
            name,
            out: BufWriter::with_capacity(64 << 10, file),
            size: 0,
            waiting: Vec::new(),
            blocks: Vec::new(),
            volume: Volume::default(),
            versions: (u64::MAX, 0),
            settles: (u64::MAX, 0),
        })
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let widen = |(least, greatest): (u64, u64), value: &u64| (least.min(*value), greatest.max(*value));
        self.versions = chunk::versions(&batch).iter().fold(self.versions, widen);
        self.settles = chunk::settles_at(&batch).iter().fold(self.settles, widen);
        self.volume = self.volume + Volume::of(&batch);
        self.waiting.push(batch);
        if self.waiting.iter().map(Volume::of).sum::<Volume>().reaches(BLOCK) {
            self.write_block()?;
        }
        Ok(())
    }

    fn write_block(&mut self) -> Result<()> {
        let batch = concat_batches(&chunk::schema(self.table), &std::mem::take(&mut self.waiting))?;
        let mut columns = Vec::new();
        let mut stream = Vec::new();
        for index in 0..batch.num_columns() {
            let column = batch.project(&[index])?;
            stream.clear();
            let mut writer = StreamWriter::try_new(&mut stream, column.schema_ref())?;
            writer.write(&column)?;
            writer.finish()?;
            let compressed = Volume::of(&column).has_long_values();
            let place = match compressed {
                true => self.write(&lz4_flex::compress_prepend_size(&stream))?,
                false => self.write(&stream)?,
            };
            columns.push(StoredColumn { place, compressed });
        }
        self.blocks.push(Block { extent: Extent::of(&batch), columns });
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<Section> {
        let place = Section::new(self.size, bytes);
        self.out.write_all(bytes)?;
        self.size = place.end;
        Ok(place)
    }

    /// The file is durable when this returns.
    pub fn finish(mut self, arrived_by: Uptime) -> Result<Arc<OpenFile>> {
        if !self.waiting.is_empty() {
            self.write_block()?;
        }
        let tail = self.write(&postcard::to_stdvec(&self.blocks)?)?;
        self.out.flush()?;
        self.out.get_ref().sync_all()?;
        let extent = self.blocks.iter().map(|block| block.extent).fold(Extent::EMPTY, Extent::union);
        let contents = Contents { table: self.table, volume: self.volume, extent, arrived_by, tail };
        Ok(Arc::new(OpenFile {
            file: Arc::new(DataFile::new(Place::Local(self.name), contents)),
            versions: self.versions.0..=self.versions.1,
            first_settles: Uptime(self.settles.0),
            last_settles: Uptime(self.settles.1),
            blocks: OnceLock::from(self.blocks),
        }))
    }
}
