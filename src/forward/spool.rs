//! Kept spans on their way out.
//!
//! The spool follows the engine's checkpoints. Only what a checkpoint has committed is ever sent, and recovery drops
//! the rest, which the replay appends again. So a crash sends a span twice only if it was in flight.
//!
//! A segment is named after the position of its first record. It holds [`HEADER`] and then records: a length and a
//! CRC-32, each four bytes in little-endian order, and an LZ4-compressed block.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::block::{BlockBuilder, Kept};

const HEADER: &[u8; 8] = b"QLSPOOL1";
const FRAME_BYTES: u64 = 8;
const SEGMENT_BYTES: u64 = 8 << 20;

/// Clones share one spool.
#[derive(Clone)]
pub struct Spool(Arc<Shared>);

struct Shared {
    dir: PathBuf,
    has_targets: AtomicBool,
    writer: Mutex<Writer>,
    /// Where each segment starts.
    segments: Mutex<BTreeSet<u64>>,
    /// None until recovery has said where the spool ends.
    committed: watch::Sender<Option<u64>>,
}

#[derive(Default)]
struct Writer {
    block: BlockBuilder,
    /// Records that are not in a file yet. They stay here while the disk refuses them.
    unwritten: Vec<u8>,
    /// The open segment and its start.
    segment: Option<(File, u64)>,
    written: u64,
    synced: u64,
}

/// What a read finds.
pub(super) enum Found {
    Block {
        block: Vec<u8>,
        next: u64,
    },
    /// The record was trimmed away or is damaged, and reading can go on at `next`.
    Gap {
        next: u64,
    },
}

impl Spool {
    pub fn open(data_dir: &Path) -> Result<Self> {
        let dir = data_dir.join("forward");
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let mut segments = BTreeSet::new();
        let mut written = 0;
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            let name = entry.file_name();
            if let Some(start) = name.to_str().and_then(|name| name.strip_suffix(".spool")?.parse::<u64>().ok()) {
                segments.insert(start);
                written = written.max(start + entry.metadata()?.len().saturating_sub(HEADER.len() as u64));
            }
        }
        Ok(Self(Arc::new(Shared {
            dir,
            has_targets: AtomicBool::new(false),
            writer: Mutex::new(Writer { written, synced: written, ..Writer::default() }),
            segments: Mutex::new(segments),
            committed: watch::Sender::new(None),
        })))
    }

    /// Whether [`Spool::append`] does anything.
    pub fn has_targets(&self) -> bool {
        self.0.has_targets.load(Ordering::Relaxed)
    }

    /// Buffers a span. A disk error shows at the next [`Spool::sync`].
    pub fn append(&self, kept: Kept<'_>) {
        if !self.has_targets() {
            return;
        }
        let mut writer = self.0.writer.lock();
        if !writer.block.has_room_for(&kept) {
            // On an error the records stay in memory, and `sync` tries them again.
            let _ = self.write(&mut writer);
        }
        writer.block.push(&kept);
    }

    /// Makes all that was appended durable, and returns the position after it.
    pub fn sync(&self) -> Result<u64> {
        let mut writer = self.0.writer.lock();
        self.write(&mut writer)
            .and_then(|()| writer.sync())
            .with_context(|| format!("cannot write to {}", self.0.dir.display()))?;
        Ok(writer.synced)
    }

    /// Says that a checkpoint holds `position`, so what lies before it may be sent.
    pub fn committed(&self, position: u64) {
        self.0.committed.send_replace(Some(position));
    }

    /// Drops what lies after `position`, which the last checkpoint holds.
    pub fn rewind(&self, position: u64) -> Result<()> {
        let mut writer = self.0.writer.lock();
        let mut segments = self.0.segments.lock();
        for start in segments.split_off(&position) {
            fs::remove_file(self.path(start))?;
        }
        // Appending goes on in a new segment, whose start ends the one before it.
        *writer = Writer { written: position, synced: position, ..Writer::default() };
        self.committed(position);
        Ok(())
    }

    fn write(&self, writer: &mut Writer) -> std::io::Result<()> {
        let block = writer.block.finish();
        if !block.is_empty() {
            let body = lz4_flex::compress_prepend_size(&block);
            writer.unwritten.extend((body.len() as u32).to_le_bytes());
            writer.unwritten.extend(crc32fast::hash(&body).to_le_bytes());
            writer.unwritten.extend(body);
        }
        if writer.unwritten.is_empty() {
            return Ok(());
        }
        if writer.segment.as_ref().is_none_or(|(_, start)| writer.written - start >= SEGMENT_BYTES) {
            writer.sync()?;
            let file = File::create(self.path(writer.written))?;
            file.write_all_at(HEADER, 0)?;
            File::open(&self.0.dir)?.sync_all()?;
            self.0.segments.lock().insert(writer.written);
            writer.segment = Some((file, writer.written));
        }
        if let Some((file, start)) = &writer.segment {
            file.write_all_at(&writer.unwritten, offset(*start, writer.written))?;
            writer.written += std::mem::take(&mut writer.unwritten).len() as u64;
        }
        Ok(())
    }

    fn path(&self, start: u64) -> PathBuf {
        self.0.dir.join(format!("{start:020}.spool"))
    }
}

/// The reading side.
impl Spool {
    pub(super) fn dir(&self) -> &Path {
        &self.0.dir
    }

    pub(super) fn set_has_targets(&self, any: bool) {
        self.0.has_targets.store(any, Ordering::Relaxed);
    }

    pub(super) fn watch_committed(&self) -> watch::Receiver<Option<u64>> {
        self.0.committed.subscribe()
    }

    /// The start of the first segment that begins at or after `position`.
    pub(super) fn segment_from(&self, position: u64) -> Option<u64> {
        self.0.segments.lock().range(position..).next().copied()
    }

    /// Reads the record at `position`, which lies before `committed`.
    pub(super) fn read(&self, position: u64, committed: u64) -> Result<Found> {
        let (start, end) = {
            let segments = self.0.segments.lock();
            let following = segments.range(position + 1..).next();
            (segments.range(..=position).next_back().copied(), following.map_or(committed, |next| committed.min(*next)))
        };
        let Some(start) = start else { return Ok(Found::Gap { next: end }) };
        let path = self.path(start);
        let file = match File::open(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Found::Gap { next: end }),
            opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let stored = file.metadata()?.len().min(offset(start, end));
        let frame_at = offset(start, position);
        if frame_at + FRAME_BYTES > stored {
            return Ok(Found::Gap { next: end });
        }
        let (mut header, mut length, mut checksum) = ([0; HEADER.len()], [0; 4], [0; 4]);
        file.read_exact_at(&mut header, 0)?;
        ensure!(header == *HEADER, "{} is not a spool segment of version 1", path.display());
        file.read_exact_at(&mut length, frame_at)?;
        file.read_exact_at(&mut checksum, frame_at + 4)?;
        let length = u64::from(u32::from_le_bytes(length));
        if frame_at + FRAME_BYTES + length > stored {
            return Ok(Found::Gap { next: end });
        }
        let mut body = vec![0; length as usize];
        file.read_exact_at(&mut body, frame_at + FRAME_BYTES)?;
        let intact = crc32fast::hash(&body) == u32::from_le_bytes(checksum);
        Ok(match intact.then(|| lz4_flex::decompress_size_prepended(&body)) {
            Some(Ok(block)) => Found::Block { block, next: position + FRAME_BYTES + length },
            _ => Found::Gap { next: end },
        })
    }

    /// Removes the segments that lie wholly before `position`.
    pub(super) fn trim(&self, position: u64) -> Result<()> {
        let mut segments = self.0.segments.lock();
        let Some(&needed) = segments.range(..=position).next_back() else { return Ok(()) };
        let kept = segments.split_off(&needed);
        for start in std::mem::replace(&mut *segments, kept) {
            fs::remove_file(self.path(start))?;
        }
        Ok(())
    }
}

impl Writer {
    fn sync(&mut self) -> std::io::Result<()> {
        if let Some((file, _)) = self.segment.as_ref().filter(|_| self.synced < self.written) {
            file.sync_data()?;
        }
        self.synced = self.written;
        Ok(())
    }
}

fn offset(segment_start: u64, position: u64) -> u64 {
    HEADER.len() as u64 + position - segment_start
}
