//! A span with its attributes laid out for the many look-ups that the dialects make.

use std::ops::Deref;

use super::signal::Name;
use crate::config::attributes::AttributesConfig;
use crate::otlp::view::{self, Span, Value};
use crate::time::Timestamp;

/// Ids and names are cut here, so that no span makes a job's state large.
const NAME_BYTES: usize = 256;

type Pair<'a> = (&'a [u8], &'a [u8]);

/// Reads the spans of one request, with one buffer for all.
pub struct Reader<'a> {
    renamed: &'a AttributesConfig,
    pairs: Vec<Pair<'a>>,
}

impl<'a> Reader<'a> {
    pub fn new(renamed: &'a AttributesConfig) -> Self {
        Self { renamed, pairs: Vec::with_capacity(32) }
    }

    /// None if the span has no valid id.
    pub fn read(&mut self, scope: &'a [u8], bytes: &'a [u8]) -> Option<Sighting<'_, 'a>> {
        self.pairs.clear();
        let mut present = 0;
        let mut span = Span::read(bytes, |key, value| {
            present |= bit(key);
            self.pairs.push((key, value));
        })?;
        for (theirs, ours) in self.renamed.names() {
            if let Some(&(_, value)) = self.pairs.iter().find(|(key, _)| *key == theirs.as_bytes()) {
                present |= bit(ours.as_bytes());
                self.pairs.insert(0, (ours.as_bytes(), value));
            }
        }
        span.kind = self.renamed.kind_of(span.name).unwrap_or(span.kind);
        Some(Sighting { span, scope, pairs: &self.pairs, present })
    }
}

/// One bit per key, folded at compile time for a literal, so that asking for an absent key costs one instruction.
#[inline(always)]
fn bit(key: &[u8]) -> u128 {
    match key {
        [first, .., last] => 1 << ((key.len() * 11 + usize::from(*first) * 5 + usize::from(*last)) % 128),
        _ => 1,
    }
}

pub struct Sighting<'r, 'a> {
    span: Span<'a>,
    /// The instrumentation scope's name.
    pub scope: &'a [u8],
    pairs: &'r [Pair<'a>],
    present: u128,
}

impl<'a> Deref for Sighting<'_, 'a> {
    type Target = Span<'a>;

    fn deref(&self) -> &Span<'a> {
        &self.span
    }
}

impl<'a> Sighting<'_, 'a> {
    #[inline(always)]
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        if self.present & bit(key.as_bytes()) == 0 {
            return None;
        }
        self.pairs.iter().find(|(found, _)| *found == key.as_bytes()).map(|(_, value)| Value::read(value))
    }

    /// The value under the first of a convention's names that is there.
    #[inline(always)]
    pub fn first<const N: usize>(&self, keys: [&str; N]) -> Option<Value<'a>> {
        let mut found = None;
        for key in keys {
            if found.is_none() {
                found = self.get(key);
            }
        }
        found
    }

    #[inline(always)]
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// A string's bytes; empty for anything else.
    #[inline(always)]
    pub fn bytes(&self, key: &str) -> &'a [u8] {
        if let Some(Value::Text(bytes)) = self.get(key) { bytes } else { &[] }
    }

    #[inline(always)]
    pub fn text(&self, key: &str) -> Option<Name> {
        self.get(key).and_then(name)
    }

    #[inline(always)]
    pub fn number(&self, key: &str) -> Option<f64> {
        self.get(key)?.number()
    }

    #[inline(always)]
    pub fn count(&self, key: &str) -> Option<u32> {
        self.get(key).and_then(count)
    }

    #[inline(always)]
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.flag()
    }

    #[inline(always)]
    pub fn time(&self, key: &str) -> Option<Timestamp> {
        self.get(key).and_then(time)
    }

    /// The attributes whose keys start with `prefix`, by the rest of their keys.
    pub fn under(&self, prefix: &str) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        self.pairs
            .iter()
            .filter_map(move |(key, value)| Some((key.strip_prefix(prefix.as_bytes())?, Value::read(value))))
    }

    pub fn event(&self, name: &str) -> Option<view::Event<'a>> {
        self.events().filter(|event| event.name() == name.as_bytes()).last()
    }
}

pub fn name(value: Value<'_>) -> Option<Name> {
    clipped(&value.text()?, NAME_BYTES)
}

/// None for empty text.
pub fn clipped(text: &str, bytes: usize) -> Option<Name> {
    (!text.is_empty()).then(|| text[..text.floor_char_boundary(bytes)].into())
}

pub fn count(value: Value<'_>) -> Option<u32> {
    value.number().filter(|number| *number >= 0.0).map(|number| number as u32)
}

/// RFC 3339, or a Unix time in whichever unit puts it between 1973 and 5138.
pub fn time(value: Value<'_>) -> Option<Timestamp> {
    match value.number() {
        Some(number) => {
            let seconds = [1.0, 1e3, 1e6, 1e9].map(|unit| number / unit).into_iter().find(|s| (1e8..1e11).contains(s));
            seconds.map(Timestamp::from_seconds)
        }
        None => Timestamp::from_rfc3339(&value.text()?),
    }
}
