//! Reads a Parquet file. No byte is used before it has passed its checksum.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use datafusion::parquet::arrow::ParquetRecordBatchStreamBuilder;
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::errors::ParquetError;
use datafusion::parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use futures::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;
use twox_hash::XxHash64;

use super::{BLOCK, FORMAT, Group, INDEX_KEY, Index};
use crate::store::media::{DataFile, Media};

const CACHED_FOOTER_BYTES: usize = 64 << 20;

/// How much is read at a time to check a whole file.
const VERIFY_STEP: u64 = 256 * BLOCK;

/// A Parquet Bloom filter keeps all the bits of one value within so many bytes.
const BLOOM_BLOCK: u64 = 32;

pub struct Footer {
    pub metadata: ArrowReaderMetadata,
    index: Index,
    memory_size: usize,
}

/// A file's footer while it is in the cache. The lock makes concurrent scans fetch it once.
pub type FooterSlot = tokio::sync::Mutex<Weak<Footer>>;

/// Keeps the footers that were loaded last.
#[derive(Default)]
pub struct FooterCache(Mutex<VecDeque<Arc<Footer>>>);

impl FooterCache {
    fn keep(&self, footer: Arc<Footer>) {
        let mut footers = self.0.lock();
        footers.push_back(footer);
        let mut total: usize = footers.iter().map(|footer| footer.memory_size).sum();
        while total > CACHED_FOOTER_BYTES
            && let Some(oldest) = footers.pop_front()
        {
            total -= oldest.memory_size;
        }
    }

    /// Drops the footers of files that are gone.
    pub fn tidy(&self) {
        self.0.lock().retain(|footer| Arc::weak_count(footer) > 0);
    }
}

impl Footer {
    async fn load(media: &Media, file: &DataFile) -> Result<Self> {
        let tail = file.contents.tail;
        let bytes = media.read(file, tail.ranges()).await?.remove(0);
        media.check(file, tail.start, &bytes, tail.checksum)?;
        let mut reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Required);
        reader.try_parse_sized(&bytes, tail.end)?;
        let metadata = reader.finish()?;
        let mut entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let index = entries.find(|entry| entry.key == INDEX_KEY).and_then(|entry| entry.value.as_ref());
        let index: Index = postcard::from_bytes(&BASE64_STANDARD.decode(index.context("the file has no index")?)?)?;
        ensure!(index.format == FORMAT, "{} has format {}, not {FORMAT}", media.describe(file), index.format);
        let memory_size = metadata.memory_size() + size_of_val(&index.checksums[..]);
        let metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())?;
        Ok(Self { metadata, index, memory_size })
    }

    pub fn groups(&self) -> &[Group] {
        &self.index.groups
    }

    /// Reads ranges of the file's body, by way of the whole blocks around them.
    async fn read(&self, media: &Media, file: &DataFile, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let body_end = file.contents.tail.start;
        let widen = |range: &Range<u64>| range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(body_end);
        let mut runs: Vec<_> = ranges.iter().map(widen).collect();
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            if touches {
                run.end = run.end.max(next.end);
            }
            touches
        });

        let parts = media.read(file, runs.clone()).await?;
        for (run, part) in runs.iter().zip(&parts) {
            for (block, bytes) in (run.start / BLOCK..).zip(part.chunks(BLOCK as usize)) {
                media.check(file, block * BLOCK, bytes, self.index.checksums[block as usize])?;
            }
        }
        let cut = |range: &Range<u64>| {
            let run = runs.partition_point(|run| run.start <= range.start) - 1;
            parts[run].slice((range.start - runs[run].start) as usize..(range.end - runs[run].start) as usize)
        };
        Ok(ranges.iter().map(cut).collect())
    }
}

#[derive(Clone)]
pub struct ParquetReader {
    media: Arc<Media>,
    file: Arc<DataFile>,
    pub footer: Arc<Footer>,
}

impl ParquetReader {
    pub async fn open(media: Arc<Media>, file: Arc<DataFile>) -> Result<Self> {
        let mut slot = file.footer.lock().await;
        let footer = match slot.upgrade() {
            Some(footer) => footer,
            None => {
                let footer = Arc::new(Footer::load(&media, &file).await?);
                *slot = Arc::downgrade(&footer);
                media.footers.keep(footer.clone());
                footer
            }
        };
        drop(slot);
        Ok(Self { media, file, footer })
    }

    /// Checks every byte of a file.
    pub async fn verify(media: &Media, file: &DataFile) -> Result<Footer> {
        let footer = Footer::load(media, file).await?;
        let end = file.contents.tail.start;
        for start in (0..end).step_by(VERIFY_STEP as usize) {
            footer.read(media, file, std::slice::from_ref(&(start..end.min(start + VERIFY_STEP)))).await?;
        }
        Ok(footer)
    }

    /// For each (row group, column, value): false if the Bloom filter rules the value out. Only the one block of each
    /// filter that matters is read, so a look-up does not read in proportion to the rows.
    pub async fn may_contain(&self, probes: &[(usize, usize, &str)]) -> Result<Vec<bool>> {
        let block = |&(group, column, value): &(usize, usize, &str)| {
            let column = self.footer.metadata.metadata().row_group(group).column(column);
            let (start, length) = (column.bloom_filter_offset()? as u64, column.bloom_filter_length()? as u64);
            // A header of under 32 bytes, then a power of two of bytes.
            let bits = 1u64 << length.ilog2();
            let number = ((XxHash64::oneshot(0, value.as_bytes()) >> 32) * (bits / BLOOM_BLOCK)) >> 32;
            let start = start + length - bits + number * BLOOM_BLOCK;
            Some(start..start + BLOOM_BLOCK)
        };
        let ranges: Vec<_> = probes.iter().map(block).collect();
        let wanted: Vec<_> = ranges.iter().flatten().cloned().collect();
        let blocks = match wanted.is_empty() {
            true => Vec::new(),
            false => self.footer.read(&self.media, &self.file, &wanted).await?,
        };
        let mut blocks = blocks.iter();
        let answer = |(range, (.., value)): (&Option<Range<u64>>, &(usize, usize, &str))| {
            range.as_ref().and_then(|_| blocks.next()).is_none_or(|block| Sbbf::new(block).check(*value))
        };
        Ok(ranges.iter().zip(probes).map(answer).collect())
    }

    pub fn builder(&self) -> ParquetRecordBatchStreamBuilder<Self> {
        ParquetRecordBatchStreamBuilder::new_with_metadata(self.clone(), self.footer.metadata.clone())
    }
}

impl AsyncFileReader for ParquetReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.get_byte_ranges(vec![range]).map(|parts| Ok(parts?.remove(0))).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move {
            let parts = self.footer.read(&self.media, &self.file, &ranges).await;
            parts.map_err(|error| ParquetError::General(format!("{error:#}")))
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        std::future::ready(Ok(self.footer.metadata.metadata().clone())).boxed()
    }
}
