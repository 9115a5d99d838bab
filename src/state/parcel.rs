//! Encoded spans on their way to a verdict, with just enough beside them to route each without reading it again.

use std::ops::Range;

use bytes::Bytes;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::disk::encode;
use crate::ids::SpanRef;
use crate::time::{Timestamp, Uptime};

#[derive(Default, Serialize, Deserialize)]
pub struct Parcel {
    /// What the ranges point into.
    #[serde(skip)]
    pub bytes: Bytes,
    pub contexts: Vec<Context>,
    pub spans: Vec<Packed>,
}

/// What several spans share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    pub application: CompactString,
    pub resource: Range<u32>,
    /// Of the application and the resource.
    pub digest: u64,
    pub scope: Range<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Packed {
    pub id: SpanRef,
    pub start: Timestamp,
    pub observed_at: Timestamp,
    pub context: u32,
    pub bytes: Range<u32>,
    pub shown: Option<Shown>,
}

/// The row that a span already has, while its job is not yet known.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shown {
    pub version: u64,
    pub settles_at: Uptime,
}

impl Parcel {
    pub fn slice(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    /// Where `part`, a slice of `whole`, lies in it.
    pub fn range_of(whole: &[u8], part: &[u8]) -> Range<u32> {
        let start = if part.is_empty() { 0 } else { part.as_ptr().addr() - whole.as_ptr().addr() };
        start as u32..(start + part.len()) as u32
    }

    pub fn context(&self, span: &Packed) -> &Context {
        &self.contexts[span.context as usize]
    }

    pub fn encode(&self, buffer: Vec<u8>) -> Vec<u8> {
        let mut blob = encode(&(self, self.bytes.len()), buffer);
        blob.reserve_exact(self.bytes.len() + size_of::<u32>());
        blob.extend_from_slice(&self.bytes);
        blob
    }

    /// Gives what follows the parcel too.
    pub fn decode(blob: &[u8]) -> Option<(Self, &[u8])> {
        let ((parcel, length), rest): ((Self, usize), _) = postcard::take_from_bytes(blob).ok()?;
        let (bytes, rest) = rest.split_at_checked(length)?;
        Some((Self { bytes: Bytes::copy_from_slice(bytes), ..parcel }, rest))
    }
}
