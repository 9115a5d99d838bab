//! The protobuf wire format, read in place and written by hand.

/// Why bytes are not a protobuf message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("it ends in the middle of a field")]
    Truncated,
    #[error("a varint is longer than 64 bits")]
    LongVarint,
    #[error("a field has an invalid number or wire type")]
    BadKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32(u32),
}

/// The fields of one message, as pairs of number and value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The next field, or why the rest cannot be read.
    #[inline(always)]
    pub fn try_next(&mut self) -> Result<Option<(u32, Wire<'a>)>, WireError> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = u32::try_from(self.varint()?).map_err(|_| WireError::BadKey)?;
        let value = match key & 7 {
            _ if key < 8 => return Err(WireError::BadKey),
            2 => {
                let length = usize::try_from(self.varint()?).map_err(|_| WireError::Truncated)?;
                let (bytes, rest) = self.0.split_at_checked(length).ok_or(WireError::Truncated)?;
                self.0 = rest;
                Wire::Bytes(bytes)
            }
            0 => Wire::Varint(self.varint()?),
            1 => Wire::Fixed64(u64::from_le_bytes(self.fixed()?)),
            5 => Wire::Fixed32(u32::from_le_bytes(self.fixed()?)),
            _ => return Err(WireError::BadKey),
        };
        Ok(Some((key >> 3, value)))
    }

    /// The values of a repeated field of messages or strings.
    #[inline]
    pub fn repeated(self, number: u32) -> impl Iterator<Item = &'a [u8]> + Clone {
        self.filter_map(move |field| match field {
            (found, Wire::Bytes(bytes)) if found == number => Some(bytes),
            _ => None,
        })
    }

    /// The value of a single message or string field; empty when it is absent. Validation refuses a second.
    #[inline]
    pub fn single(self, number: u32) -> &'a [u8] {
        self.repeated(number).next().unwrap_or_default()
    }

    #[inline(always)]
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], WireError> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(WireError::Truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<u64, WireError> {
        let (value, length) = match *self.0 {
            [first, ..] if first < 0x80 => (u64::from(first), 1),
            [first, second, ..] if second < 0x80 => (u64::from(first & 0x7f) | u64::from(second) << 7, 2),
            _ => long_varint(self.0)?,
        };
        self.0 = &self.0[length..];
        Ok(value)
    }
}

fn long_varint(bytes: &[u8]) -> Result<(u64, usize), WireError> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(WireError::LongVarint);
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, index + 1));
        }
    }
    Err(WireError::Truncated)
}

/// For bytes that were validated before they entered the log. Use [`Fields::try_next`] on any others.
impl<'a> Iterator for Fields<'a> {
    type Item = (u32, Wire<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().ok()?
    }
}

/// Appends one field to a message.
#[inline(always)]
pub fn put(message: &mut Vec<u8>, number: u32, value: Wire<'_>) {
    match value {
        // Its key and its length take a byte each.
        Wire::Bytes(bytes) if number < 16 && bytes.len() < 0x80 => {
            message.extend_from_slice(&[(number as u8) << 3 | 2, bytes.len() as u8]);
            message.extend_from_slice(bytes);
        }
        _ => put_any(message, number, value),
    }
}

fn put_any(message: &mut Vec<u8>, number: u32, value: Wire<'_>) {
    use prost::encoding::{WireType, encode_key, encode_varint};
    match value {
        Wire::Varint(value) => {
            encode_key(number, WireType::Varint, message);
            encode_varint(value, message);
        }
        Wire::Fixed64(value) => {
            encode_key(number, WireType::SixtyFourBit, message);
            message.extend_from_slice(&value.to_le_bytes());
        }
        Wire::Bytes(bytes) => {
            encode_key(number, WireType::LengthDelimited, message);
            encode_varint(bytes.len() as u64, message);
            message.extend_from_slice(bytes);
        }
        Wire::Fixed32(value) => {
            encode_key(number, WireType::ThirtyTwoBit, message);
            message.extend_from_slice(&value.to_le_bytes());
        }
    }
}
