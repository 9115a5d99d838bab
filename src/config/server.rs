//! `[server]`, `[limits]`, `[auth]` and `[tls]`.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use compact_str::CompactString;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Period, Secret, Size};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    pub data_dir: PathBuf,
    pub otlp_grpc: SocketAddr,
    pub otlp_http: SocketAddr,
    pub web: SocketAddr,
    /// Names by which a loopback port may be reached without a token, beside `localhost`.
    pub allowed_hosts: Vec<String>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            data_dir: "queuelens-data".into(),
            otlp_grpc: (Ipv4Addr::LOCALHOST, 4317).into(),
            otlp_http: (Ipv4Addr::LOCALHOST, 4318).into(),
            web: (Ipv4Addr::LOCALHOST, 4380).into(),
            allowed_hosts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsConfig {
    /// Of one request, after decompression.
    #[serde(deserialize_with = "size_from_1kb::<_, 512>")]
    pub request_size: Size,
    /// How long a sender may take over a request's headers, and again over its body.
    #[serde(deserialize_with = "a_second_or_more")]
    pub request_time: Period,
    /// Open at once, on each port.
    pub connections: NonZeroUsize,
    /// How much may be acknowledged and not yet processed.
    #[serde(deserialize_with = "size_from_1kb::<_, 65536>")]
    pub backlog: Size,
    /// How far ahead of this machine's clock a span may be.
    #[serde(deserialize_with = "a_second_or_more")]
    pub max_future: Period,
    /// The room that ingest leaves on the disk, so that checkpoints and retention can still run. By default
    /// 256 MiB, or a tenth of a small disk.
    pub min_free_disk: Option<Size>,
}

impl Default for LimitsConfig {
    fn default() -> Self {
        Self {
            request_size: Size::mebibytes(64),
            request_time: Period::seconds(30),
            connections: const { NonZeroUsize::new(4096).expect("it is not zero") },
            backlog: Size::mebibytes(128),
            max_future: Period::seconds(7 * 24 * 3600),
            min_free_disk: None,
        }
    }
}

fn size_from_1kb<'de, D: Deserializer<'de>, const MAX_MIB: u64>(deserializer: D) -> Result<Size, D::Error> {
    let size = Size::deserialize(deserializer)?;
    let sensible = (Size(1000)..=Size::mebibytes(MAX_MIB)).contains(&size);
    sensible.then_some(size).ok_or_else(|| Error::custom(format!("this limit must be from 1kB to {MAX_MIB}MiB")))
}

fn a_second_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Period, D::Error> {
    let period = Period::deserialize(deserializer)?;
    (period >= Period::seconds(1)).then_some(period).ok_or_else(|| Error::custom("this limit must be at least 1s"))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AuthConfig {
    /// By the application that their spans belong to.
    pub ingest: BTreeMap<CompactString, Tokens>,
    pub read: Tokens,
    pub admin: Tokens,
}

impl AuthConfig {
    /// Fails if a token has two meanings.
    pub fn validate(&self) -> anyhow::Result<()> {
        let mut seen = std::collections::HashSet::new();
        let mut all = self.ingest.values().chain([&self.read, &self.admin]).flat_map(|tokens| &tokens.0);
        anyhow::ensure!(all.all(|token| seen.insert(token.expose())), "[auth] has the same token twice");
        Ok(())
    }
}

/// One token, or a list of them while one replaces another.
#[derive(Clone, Debug, Default)]
pub struct Tokens(pub Vec<Secret>);

impl<'de> Deserialize<'de> for Tokens {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(several) => several,
            one => vec![one],
        };
        let token = |written| match Secret::deserialize(written) {
            Ok(token) if token.expose().bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token),
            Ok(_) => Err(Error::custom("a token is printable ASCII without spaces, since it travels in a header")),
            Err(error) => Err(Error::custom(toml::de::Error::message(&error))),
        };
        written.into_iter().map(token).collect::<Result<_, _>>().map(Self)
    }
}

/// PEM files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn settings_that_would_refuse_every_sender_are_themselves_refused() {
        for (setting, cause) in [
            ("limits.connections = 0", "nonzero"),
            ("limits.backlog = '0B'", "from 1kB"),
            ("limits.request_size = '1GiB'", "to 512MiB"),
            ("limits.request_time = '0s'", "at least 1s"),
            ("auth.read = 'two words'", "without spaces"),
            ("auth = { read = 'same', ingest.shop = 'same' }", "the same token twice"),
        ] {
            let error = format!("{:#}", Config::parse(setting).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
