//! Durations, sizes and shares, as people write them.

use std::time::Duration;

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer};

/// A duration such as `"5s"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Duration);

impl Period {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn millis(self) -> f64 {
        self.0.as_secs_f64() * 1e3
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_unit(deserializer, r#"a duration with its unit, such as "5s" or "1h" (m is minutes)"#, |text| {
            // To the parser, "5M" is five months.
            humantime::parse_duration(text).ok().filter(|_| !text.contains('M')).map(Self)
        })
    }
}

/// A size in bytes, written as `"512MB"` or `"2GiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    fn parse(text: &str) -> Option<Self> {
        let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
        let unit = unit.to_ascii_lowercase();
        let (prefix, base) = match unit.strip_suffix("ib") {
            Some(prefix) => (prefix, 1024f64),
            None => (unit.strip_suffix('b')?, 1000f64),
        };
        let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
        Some(Self((number * base.powi(power as i32)) as u64))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_unit(deserializer, r#"a size with its unit, such as "512MB" or "2GiB""#, Self::parse)
    }
}

fn with_unit<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, D::Error> {
    match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => {
            parse(text.trim()).ok_or_else(|| Error::invalid_value(Unexpected::Str(&text), &expected))
        }
        other => Err(Error::invalid_type(Unexpected::Other(other.type_str()), &expected)),
    }
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Share(pub f64);

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = "a share from 0 to 1, such as 0.01 for 1%";
        match f64::deserialize(deserializer).map_err(|_| Error::custom(format!("expected {EXPECTED}")))? {
            share @ 0.0..=1.0 => Ok(Self(share)),
            other => Err(Error::invalid_value(Unexpected::Float(other), &EXPECTED)),
        }
    }
}

/// A number of dollars or jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Amount(pub f64);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            amount @ 0.0..1e12 => Ok(Self(amount)),
            other => Err(Error::invalid_value(Unexpected::Float(other), &"a number that is not negative")),
        }
    }
}
