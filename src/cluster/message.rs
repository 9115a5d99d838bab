//! A log entry as a Kafka message: [`MAGIC`], the format's number, a [`Header`] in postcard, then the request.

use anyhow::{Result, ensure};
use bytes::Bytes;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::log::Entry;

const MAGIC: &[u8] = b"queuelens";
const FORMAT: u8 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Header {
    Spans {
        application: CompactString,
        imported: bool,
    },
    Tick,
    Started,
    Configured(String),
    /// The message itself is too large for Kafka, and waits in the bucket under this key.
    Parked(String),
}

pub fn encode(header: &Header, request: &[u8]) -> Vec<u8> {
    let mut message = Vec::with_capacity(request.len() + 64);
    message.extend_from_slice(MAGIC);
    message.push(FORMAT);
    message = crate::state::encode(header, message);
    message.extend_from_slice(request);
    message
}

/// None for bytes that queuelens did not write. A later format is an error, since its spans must not be passed over.
pub fn decode(message: &Bytes) -> Result<Option<(Header, Bytes)>> {
    let Some((&format, rest)) = message.strip_prefix(MAGIC).and_then(<[u8]>::split_first) else { return Ok(None) };
    ensure!(format == FORMAT, "the topic has a message of format {format}, and this version reads format {FORMAT}");
    Ok(postcard::take_from_bytes(rest).ok().map(|(header, request)| (header, message.slice_ref(request))))
}

impl Header {
    pub fn of(entry: Entry) -> (Self, Bytes) {
        match entry {
            Entry::Spans { application, imported, request } => (Self::Spans { application, imported }, request),
            Entry::Tick => (Self::Tick, Bytes::new()),
            Entry::Started => (Self::Started, Bytes::new()),
            Entry::Configured(policy) => (Self::Configured(policy), Bytes::new()),
        }
    }

    /// None for a parked message.
    pub fn into_entry(self, request: Bytes) -> Option<Entry> {
        match self {
            Self::Spans { application, imported } => Some(Entry::Spans { application, imported, request }),
            Self::Tick => Some(Entry::Tick),
            Self::Started => Some(Entry::Started),
            Self::Configured(policy) => Some(Entry::Configured(policy)),
            Self::Parked(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_read_back() {
        let spans = Entry::Spans { application: "shop".into(), imported: true, request: "request".into() };
        for entry in [spans, Entry::Tick, Entry::Started, Entry::Configured("[queues]".into())] {
            let (header, request) = Header::of(entry.clone());
            let (header, request) = decode(&encode(&header, &request).into()).unwrap().unwrap();
            assert_eq!(header.into_entry(request), Some(entry));
        }
    }

    #[test]
    fn a_strangers_message_is_passed_over_and_a_later_format_is_not() {
        assert_eq!(decode(&"{}".into()).unwrap(), None);
        assert!(decode(&"queuelens\x02".into()).unwrap_err().to_string().contains("format 2"));
    }
}
