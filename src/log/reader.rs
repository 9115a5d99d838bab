//! Reads records, and finds its way past bytes that are not one.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;

use super::damage::Damage;
use super::frame::{self, Decoded};
use super::segments::{MAGIC, Segments};
use super::{Position, Record};

/// Small enough to be still in the processor's cache when it is applied.
const BATCH_BYTES: u64 = 256 << 10;

type Records = Vec<(Record, Position)>;

pub fn read(segments: &Segments, damage: &Damage, mut from: Position) -> Result<Records> {
    while from < segments.end() {
        let extent = segments.extent(from);
        let start = from.0.max(extent.start + MAGIC.len() as u64).min(extent.end);
        let rest = Stretch { path: segments.path(extent.start), base: extent.start, positions: start..extent.end };
        let unreadable = || format!("cannot read the log segment {}", rest.path.display());
        let records = rest.first_records().with_context(unreadable)?;
        if !records.is_empty() {
            return Ok(records);
        }
        from = rest.skip_unreadable(damage).with_context(unreadable)?;
    }
    Ok(Vec::new())
}

/// What is left of one segment.
struct Stretch {
    path: PathBuf,
    base: u64,
    positions: Range<u64>,
}

impl Stretch {
    fn len(&self) -> u64 {
        self.positions.end - self.positions.start
    }

    fn at(&self, offset: usize) -> Position {
        Position(self.positions.start + offset as u64)
    }

    /// Its first `limit` bytes, or as many as its file still has.
    fn load(&self, limit: u64) -> io::Result<Bytes> {
        let mut file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Bytes::new()),
            file => file?,
        };
        let offset = file.seek(SeekFrom::Start(self.positions.start - self.base))?;
        let length = limit.min(self.len()).min(file.metadata()?.len().saturating_sub(offset));
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    fn first_records(&self) -> io::Result<Records> {
        // A batch ends in part of a record, which is read again. So a large record is read by itself.
        let bytes = match frame::decode(&self.load(frame::HEADER_BYTES as u64)?, 0, self.at(0)) {
            Decoded::Short(size) if size as u64 > BATCH_BYTES / 4 => self.load(size as u64)?,
            _ => self.load(BATCH_BYTES)?,
        };
        let (mut records, mut offset) = (Vec::new(), 0);
        while let Decoded::Whole(record, size) = frame::decode(&bytes, offset, self.at(offset)) {
            offset += size;
            records.push((record, self.at(offset)));
        }
        Ok(records)
    }

    /// Accounts for the bytes before its first whole record, and returns the position after them.
    fn skip_unreadable(&self, damage: &Damage) -> io::Result<Position> {
        let bytes = self.load(self.len())?;
        let decode = |offset| frame::decode(&bytes, offset, self.at(offset));
        if bytes.len() as u64 == self.len() && matches!(decode(0), Decoded::Short(_)) {
            if !bytes.is_empty() {
                let (path, count) = (self.path.display(), bytes.len());
                tracing::warn!("{path} ends in {count} bytes of a record whose write was cut short; it is left out");
            }
            return Ok(Position(self.positions.end));
        }
        let next = (0..bytes.len()).find(|offset| matches!(decode(*offset), Decoded::Whole(..)));
        let resume = next.map_or(Position(self.positions.end), |offset| self.at(offset));
        damage.set_aside(self.positions.start..resume.0, &bytes[..next.unwrap_or(bytes.len())])?;
        Ok(resume)
    }
}
