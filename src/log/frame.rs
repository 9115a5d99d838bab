//! One record on disk. Numbers are little-endian.
//!
//! ```text
//! header   payload length u32 | CRC-32 of the payload u32 | check u32
//! payload  arrival i64 | kind u8 | application length u32 | application | request or policy
//! ```
//!
//! The check hashes the rest of the header with the record's position. So a damaged length is never trusted, and
//! bytes inside a request are not taken for a record when the reader looks for the next one.

use bytes::{Buf, BufMut, Bytes};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Entry, Position, Record};
use crate::time::Timestamp;

pub const HEADER_BYTES: usize = 12;

const SPANS: u8 = 1;
const IMPORTED_SPANS: u8 = 2;
const TICK: u8 = 3;
const STARTED: u8 = 4;
const CONFIGURED: u8 = 5;

/// A record in two parts, so that its request is written from where it lies.
pub fn encode(position: Position, at: Timestamp, entry: &Entry) -> (Vec<u8>, &[u8]) {
    let (kind, application, body): (_, &str, &[u8]) = match entry {
        Entry::Spans { application, imported: false, request } => (SPANS, application, request),
        Entry::Spans { application, imported: true, request } => (IMPORTED_SPANS, application, request),
        Entry::Tick => (TICK, "", &[]),
        Entry::Started => (STARTED, "", &[]),
        Entry::Configured(policy) => (CONFIGURED, "", policy.as_bytes()),
    };
    let mut head = Vec::with_capacity(64);
    head.put_bytes(0, HEADER_BYTES);
    head.put_i64_le(at.0);
    head.put_u8(kind);
    head.put_u32_le(application.len() as u32);
    head.put_slice(application.as_bytes());

    let mut crc = crc32fast::Hasher::new();
    crc.update(&head[HEADER_BYTES..]);
    crc.update(body);
    let (length, crc) = ((head.len() - HEADER_BYTES + body.len()) as u32, crc.finalize());
    let mut header = &mut head[..HEADER_BYTES];
    [length, crc, check(position, length, crc)].into_iter().for_each(|word| header.put_u32_le(word));
    (head, body)
}

fn check(position: Position, length: u32, crc: u32) -> u32 {
    xxh3_64_with_seed(&(u64::from(length) << 32 | u64::from(crc)).to_le_bytes(), position.0) as u32
}

pub enum Decoded {
    /// With the bytes that it took.
    Whole(Record, usize),
    /// The record takes at least this many bytes.
    Short(usize),
    Damaged,
}

/// The record that starts at `offset` in `bytes`, which is `position` in the log.
pub fn decode(bytes: &Bytes, offset: usize, position: Position) -> Decoded {
    let Some(mut header) = bytes.get(offset..offset + HEADER_BYTES) else { return Decoded::Short(HEADER_BYTES) };
    let (length, crc) = (header.get_u32_le(), header.get_u32_le());
    if header.get_u32_le() != check(position, length, crc) {
        return Decoded::Damaged;
    }
    let size = HEADER_BYTES + length as usize;
    match bytes.get(offset + HEADER_BYTES..offset + size) {
        None => Decoded::Short(size),
        Some(payload) if crc32fast::hash(payload) != crc => Decoded::Damaged,
        Some(payload) => {
            record(bytes.slice_ref(payload)).map_or(Decoded::Damaged, |record| Decoded::Whole(record, size))
        }
    }
}

fn record(mut payload: Bytes) -> Option<Record> {
    let at = Timestamp(payload.try_get_i64_le().ok()?);
    let kind = payload.try_get_u8().ok()?;
    let length = payload.try_get_u32_le().ok()? as usize;
    let application = str::from_utf8(payload.get(..length)?).ok()?.into();
    payload.advance(length);
    let entry = match kind {
        SPANS | IMPORTED_SPANS => Entry::Spans { application, imported: kind == IMPORTED_SPANS, request: payload },
        TICK => Entry::Tick,
        STARTED => Entry::Started,
        CONFIGURED => Entry::Configured(String::from_utf8(payload.into()).ok()?),
        _ => return None,
    };
    Some(Record { at, entry })
}
