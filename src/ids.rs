//! The identifiers that tables show in lowercase hex.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TraceId(#[serde(with = "whole")] pub [u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SpanId(#[serde(with = "whole")] pub [u8; 8]);

/// What makes a span unique, and so what tells a resent copy from a new span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SpanRef {
    pub trace: TraceId,
    pub span: SpanId,
}

/// A digest of a job's application, environment, framework and id. The tables join on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobKey(#[serde(with = "whole")] pub [u8; 10]);

/// Stores an id with one copy, where serde would take an array byte by byte.
pub(crate) mod whole {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(id: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(id)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, const N: usize>(deserializer: D) -> Result<[u8; N], D::Error> {
        <&[u8]>::deserialize(deserializer)?.try_into().map_err(Error::custom)
    }
}
