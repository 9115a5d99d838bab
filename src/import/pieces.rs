//! Reads a file of any size as pieces that each hold one request.

use std::io::{BufRead, BufReader, Cursor, ErrorKind, Read};

use anyhow::{Context, Result, bail, ensure};

use super::json_documents::JsonDocuments;
use crate::otlp::wire::{Wire, put};

pub const MAX_PIECE: u64 = 256 << 20;

/// How much of a file is looked at to tell its format.
const HEAD_BYTES: u64 = 4096;
const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The keys of protobuf's fields 1 and 2 when they hold messages. The first is also a line feed.
const FIELD_1: u8 = 0x0a;
const FIELD_2: u8 = 0x12;

/// Bytes are counted after decompression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    Byte(u64),
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Byte(byte) => write!(f, "byte {byte}"),
        }
    }
}

/// An export request in JSON or protobuf, not yet checked.
pub struct Piece {
    pub place: Place,
    pub bytes: Vec<u8>,
}

enum Framing {
    Json(JsonDocuments),
    /// One request, or several joined. Each resource is a piece.
    Protobuf,
    /// The Collector's file exporter: each message follows its length, and may be compressed by itself.
    Prefixed,
}

pub struct Pieces<'a> {
    input: Box<dyn BufRead + 'a>,
    framing: Framing,
    offset: u64,
}

impl<'a> Pieces<'a> {
    /// None when the content is in no format that OTLP is saved in.
    pub fn open(file: impl Read + 'a) -> Result<Option<Self>> {
        let (head, input) = peek(file)?;
        let (head, mut input) = match head {
            _ if head.starts_with(GZIP) => peek(flate2::bufread::MultiGzDecoder::new(input)).context("bad gzip")?,
            _ if head.starts_with(ZSTD) => peek(zstd::Decoder::with_buffer(input)?).context("bad zstd")?,
            _ => (head, input),
        };
        let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head);
        let framing = match (head.first(), text.trim_ascii_start().first()) {
            (Some(&FIELD_1), _) if is_protobuf(&head) => Framing::Protobuf,
            (_, Some(b'{' | b'[') | None) => {
                input.consume(head.len() - text.len());
                Framing::Json(JsonDocuments::new())
            }
            (Some(0..=8), _) if matches!(head.get(4), Some(&(FIELD_1 | b'{' | 0x28 | 0))) => Framing::Prefixed,
            // Its first line is cut off, or is something else. That is a fault to name, not a file to skip.
            _ if is_otlp_json(&head) => Framing::Json(JsonDocuments::new()),
            _ => return Ok(None),
        };
        Ok(Some(Self { input, framing, offset: 0 }))
    }

    /// Where the next piece starts, or where reading failed.
    pub fn place(&self) -> Place {
        match &self.framing {
            Framing::Json(documents) => documents.place(),
            _ => Place::Byte(self.offset),
        }
    }

    /// After an error, the rest of the file cannot be read.
    pub fn next_piece(&mut self) -> Result<Option<Piece>> {
        let place = self.place();
        let bytes = match &mut self.framing {
            Framing::Json(documents) => return documents.next(&mut self.input),
            _ if self.input.fill_buf()?.is_empty() => return Ok(None),
            Framing::Protobuf => self.resource()?,
            Framing::Prefixed => self.prefixed()?,
        };
        Ok(Some(Piece { place, bytes }))
    }

    fn resource(&mut self) -> Result<Vec<u8>> {
        ensure!(self.read(1)? == [FIELD_1], "a resource was expected, so the file is damaged from here on");
        let mut length = self.read(1)?;
        while length.len() < 10 && length.last() >= Some(&0x80) {
            length.extend(self.read(1)?);
        }
        let resource = self.read(prost::encoding::decode_varint(&mut &length[..])?)?;
        let mut request = Vec::new();
        put(&mut request, 1, Wire::Bytes(&resource));
        self.offset += (1 + length.len() + resource.len()) as u64;
        Ok(request)
    }

    fn prefixed(&mut self) -> Result<Vec<u8>> {
        let length = self.read(4)?.into_iter().fold(0, |length, byte| length << 8 | u64::from(byte));
        let mut message = self.read(length)?;
        if message.starts_with(ZSTD) {
            let mut plain = Vec::new();
            zstd::Decoder::with_buffer(&message[..])?
                .take(MAX_PIECE + 1)
                .read_to_end(&mut plain)
                .context("bad zstd")?;
            ensure!(plain.len() as u64 <= MAX_PIECE, "one message is over {} MiB", MAX_PIECE >> 20);
            message = plain;
        }
        self.offset += 4 + length;
        Ok(message)
    }

    fn read(&mut self, length: u64) -> Result<Vec<u8>> {
        ensure!(length <= MAX_PIECE, "a message claims {length} bytes; the limit is {} MiB", MAX_PIECE >> 20);
        let mut bytes = Vec::new();
        match self.input.by_ref().take(length).read_to_end(&mut bytes) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error.into()),
            Ok(count) if count as u64 == length => Ok(bytes),
            _ => bail!("the file ends in the middle of a message"),
        }
    }
}

/// Tells protobuf from text that begins with a line feed: no text holds the key of field 2.
fn is_protobuf(head: &[u8]) -> bool {
    head.contains(&FIELD_2) || head.contains(&0)
}

fn is_otlp_json(head: &[u8]) -> bool {
    memchr::memmem::find(head, b"\"startTimeUnixNano\":").is_some()
}

/// The first bytes, and a reader that still begins with them.
fn peek<'a>(mut input: impl Read + 'a) -> std::io::Result<(Vec<u8>, Box<dyn BufRead + 'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(BufReader::with_capacity(1 << 16, input)))))
}
