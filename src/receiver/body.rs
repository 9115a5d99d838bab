//! Reads and decompresses a request's body, within its limit and paying for the memory as it goes.

use std::io::{self, Read};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;

use super::Refusal;
use super::capacity::Charge;

/// The most that is allocated ahead of the bytes that fill it.
const STEP: usize = 1 << 20;

/// How long the rest of a refused request is read.
const LINGER: Duration = Duration::from_secs(5);

pub struct Payload {
    pub bytes: Bytes,
    pub charge: Charge,
}

pub async fn collect(body: &mut Body, limit: usize, mut charge: Charge) -> Result<Payload, Refusal> {
    let announced = body.size_hint().lower();
    if announced > limit as u64 {
        return Err(Refusal::TooLarge(limit));
    }
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Refusal::Undecodable(format!("the body broke off: {error}")))?;
        let Ok(data) = frame.into_data() else { continue };
        if bytes.len() + data.len() > limit {
            return Err(Refusal::TooLarge(limit));
        }
        charge.add(data.len())?;
        if bytes.is_empty() {
            if body.is_end_stream() {
                return Ok(Payload { bytes: data, charge });
            }
            bytes.reserve(STEP.min(announced as usize));
        }
        bytes.extend_from_slice(&data);
    }
    Ok(Payload { bytes: bytes.into(), charge })
}

/// Throws away the rest of a refused request. Closing on a sender that is still writing would reset the connection,
/// and it would never read why.
pub fn discard(mut body: Body) {
    if !body.is_end_stream() {
        tokio::spawn(tokio::time::timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn expand(self, Payload { bytes: packed, mut charge }: Payload, limit: usize) -> Result<Payload, Refusal> {
        let damaged = |error: io::Error| Refusal::Undecodable(format!("the body cannot be decompressed: {error}"));
        let mut reader: Box<dyn Read> = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&packed[..])),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(&packed[..]).map_err(damaged)?),
        };
        let mut bytes = Vec::with_capacity(STEP.min(packed.len() * 16));
        loop {
            let count = reader.by_ref().take(STEP as u64).read_to_end(&mut bytes).map_err(damaged)?;
            if bytes.len() > limit {
                return Err(Refusal::TooLarge(limit));
            }
            charge.add(count)?;
            if count < STEP {
                return Ok(Payload { bytes: bytes.into(), charge });
            }
        }
    }
}
