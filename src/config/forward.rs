//! `[[forward]]`: where kept spans are sent on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;

use super::{Period, Secret, Size};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForwardConfig {
    /// Names the target in metrics and logs, and its place in the spool.
    name: Option<String>,
    pub url: Endpoint,
    pub protocol: Option<Protocol>,
    #[serde(default)]
    pub headers: Headers,
    #[serde(default)]
    pub compression: Compression,
    /// Adds the attempt's number, wait and outcome to its span, and the weight to sampled spans.
    #[serde(default = "yes")]
    pub annotate: bool,
    #[serde(default = "default_timeout")]
    pub timeout: Period,
    /// How much may wait on disk for this target. Beyond it the oldest spans are dropped.
    #[serde(default = "default_max_backlog")]
    pub max_backlog: Size,
    /// A PEM file of authorities to trust in place of the system's.
    pub ca: Option<PathBuf>,
    /// PEM files with which to identify this client.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

fn yes() -> bool {
    true
}

fn default_timeout() -> Period {
    Period::seconds(30)
}

fn default_max_backlog() -> Size {
    Size::mebibytes(1024)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Grpc,
    Http,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    #[default]
    Gzip,
    None,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Url")]
pub struct Endpoint(pub Url);

impl TryFrom<Url> for Endpoint {
    type Error = anyhow::Error;

    fn try_from(url: Url) -> Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "the URL must start with http:// or https://");
        ensure!(url.username().is_empty() && url.password().is_none(), "credentials belong in `headers`, not the URL");
        Ok(Self(url))
    }
}

/// Each value is marked as sensitive, which keeps it out of `Debug` output.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Secret>")]
pub struct Headers(pub HeaderMap);

impl TryFrom<BTreeMap<String, Secret>> for Headers {
    type Error = anyhow::Error;

    fn try_from(written: BTreeMap<String, Secret>) -> Result<Self> {
        let headers = written.iter().map(|(name, value)| {
            let mut value = HeaderValue::from_str(value.expose())
                .with_context(|| format!("the value of the header {name} has a control character"))?;
            value.set_sensitive(true);
            Ok((HeaderName::try_from(name).with_context(|| format!("{name:?} is not a header name"))?, value))
        });
        headers.collect::<Result<_>>().map(Self)
    }
}

impl ForwardConfig {
    /// The URL's host and port, unless a name is given.
    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.url.0.authority().to_owned())
    }

    /// gRPC on its usual port, else HTTP, unless a protocol is given.
    pub fn protocol(&self) -> Protocol {
        self.protocol.unwrap_or(if self.url.0.port() == Some(4317) { Protocol::Grpc } else { Protocol::Http })
    }
}

pub(super) fn validate(targets: &[ForwardConfig]) -> Result<()> {
    let mut names = BTreeSet::new();
    for target in targets {
        let name = target.name();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
        ensure!(is_plain && !name.is_empty(), "[[forward]] {name:?}: a name holds letters, digits, '-', '_' and '.'");
        ensure!(target.cert.is_some() == target.key.is_some(), "[[forward]] {name}: `cert` and `key` go together");
        let has_tls_files = target.ca.is_some() || target.cert.is_some();
        ensure!(
            !has_tls_files || target.url.0.scheme() == "https",
            "[[forward]] {name}: `ca` and `cert` need https://"
        );
        ensure!(!target.timeout.0.is_zero(), "[[forward]] {name}: `timeout` must be above zero");
        ensure!(names.insert(name.clone()), "two [[forward]] targets are called {name}; give each a `name` of its own");
    }
    Ok(())
}
