//! `[[webhooks]]`: who is told of which alerts, and in what form.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use ring::hmac;
use serde::Deserialize;
use url::Url;
use wildmatch::WildMatch;
use xxhash_rust::xxh3::xxh3_64;

use super::{LONGEST_PERIOD, Severity, Template, is_plain_name};
use crate::config::{Period, Secret};

#[derive(Clone, Debug)]
pub enum Format {
    /// The body that Alertmanager sends to its webhooks, version 4.
    Alertmanager,
    /// A push to Alertmanager's own API.
    AlertmanagerApi,
    Slack,
    Discord,
    PagerDuty {
        routing_key: Secret,
    },
    Template {
        template: Template,
        content_type: String,
    },
}

impl Format {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Alertmanager => "alertmanager",
            Self::AlertmanagerApi => "alertmanager_api",
            Self::Slack => "slack",
            Self::Discord => "discord",
            Self::PagerDuty { .. } => "pagerduty",
            Self::Template { .. } => "template",
        }
    }
}

/// The alerts that a webhook takes. An empty list lets all through.
#[derive(Clone, Debug)]
pub struct Route {
    pub rules: Vec<WildMatch>,
    pub queues: Vec<WildMatch>,
    pub severities: Vec<Severity>,
}

impl Route {
    pub fn takes(&self, rule: &str, queue: Option<&str>, severity: Severity) -> bool {
        let fits = |globs: &[WildMatch], name: Option<&str>| {
            globs.is_empty() || name.is_some_and(|name| globs.iter().any(|glob| glob.matches(name)))
        };
        fits(&self.rules, Some(rule))
            && fits(&self.queues, queue)
            && (self.severities.is_empty() || self.severities.contains(&severity))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WebhookKeys")]
pub struct WebhookConfig {
    /// Stands for it in logs, pages and the outbox, since its URL is a secret.
    pub name: String,
    pub url: Secret,
    pub format: Format,
    pub headers: HeaderMap,
    /// Several while a secret is being rotated.
    pub signing_keys: Vec<hmac::Key>,
    pub route: Route,
    pub group_by: Vec<String>,
    pub group_interval: Duration,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FormatName {
    Alertmanager,
    AlertmanagerApi,
    Slack,
    Discord,
    Pagerduty,
    Template,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WebhookKeys {
    name: Option<String>,
    url: Option<Secret>,
    format: Option<FormatName>,
    routing_key: Option<Secret>,
    template: Option<Template>,
    content_type: Option<String>,
    headers: BTreeMap<String, Secret>,
    secret: Option<Secret>,
    rules: Vec<String>,
    queues: Vec<String>,
    severities: Vec<Severity>,
    group_by: Option<Vec<String>>,
    group_interval: Option<Period>,
}

impl WebhookKeys {
    fn format(&self) -> anyhow::Result<Format> {
        let implied = if self.template.is_some() { FormatName::Template } else { FormatName::Alertmanager };
        let name = self.format.unwrap_or(implied);
        Ok(match (name, self.routing_key.clone(), self.template.clone(), self.content_type.clone()) {
            (FormatName::Alertmanager, None, None, None) => Format::Alertmanager,
            (FormatName::AlertmanagerApi, None, None, None) => Format::AlertmanagerApi,
            (FormatName::Slack, None, None, None) => Format::Slack,
            (FormatName::Discord, None, None, None) => Format::Discord,
            (FormatName::Pagerduty, Some(routing_key), None, None) => Format::PagerDuty { routing_key },
            (FormatName::Template, None, Some(template), content_type) => {
                Format::Template { template, content_type: content_type.unwrap_or_else(|| JSON.to_owned()) }
            }
            (FormatName::Pagerduty, None, ..) => bail!("the format pagerduty needs a `routing_key`"),
            (FormatName::Template, _, None, _) => bail!("the format template needs a `template`"),
            _ => bail!("`routing_key` is for the format pagerduty; `template` and `content_type` are for template"),
        })
    }

    fn headers(&self) -> anyhow::Result<HeaderMap> {
        let content_type = self.content_type.as_deref().unwrap_or(JSON).parse().context("bad `content_type`")?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type)]);
        for (name, value) in &self.headers {
            let mut value = HeaderValue::from_str(value.expose())
                .with_context(|| format!("the header {name} holds a line break or a control character"))?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).with_context(|| format!("{name:?} is no header name"))?, value);
        }
        Ok(headers)
    }
}

const JSON: &str = "application/json";

impl TryFrom<WebhookKeys> for WebhookConfig {
    type Error = anyhow::Error;

    fn try_from(keys: WebhookKeys) -> anyhow::Result<Self> {
        let (format, headers) = (keys.format()?, keys.headers()?);
        let url = keys.url.context("a webhook needs a `url`")?;
        let parsed = Url::parse(url.expose()).map_err(|error| anyhow!("the webhook's `url` is not valid: {error}"))?;
        ensure!(matches!(parsed.scheme(), "http" | "https"), "the webhook's `url` must start with http:// or https://");

        // Not its position: messages that wait must not reach another receiver when the list is reordered.
        let identity = [url.expose(), keys.routing_key.as_ref().map_or("", Secret::expose)].concat();
        let digest = xxh3_64(identity.as_bytes()) & 0xff_ffff;
        let name = keys.name.unwrap_or_else(|| format!("{}-{digest:06x}", format.name()));

        ensure!(is_plain_name(&name), "a webhook's name is 1 to 64 letters, digits, _ and -");

        // Alertmanager does its own grouping.
        let gathering = Period::seconds(if matches!(format, Format::AlertmanagerApi) { 0 } else { 120 });
        let group_interval = keys.group_interval.unwrap_or(gathering);
        ensure!(group_interval <= LONGEST_PERIOD, "`group_interval` is over a year");

        let secrets = keys.secret.iter().flat_map(|secret| secret.expose().split_whitespace());
        let globs = |globs: &[String]| globs.iter().map(|glob| WildMatch::new(glob)).collect();
        Ok(Self {
            name,
            url,
            format,
            headers,
            signing_keys: secrets.map(signing_key).collect::<anyhow::Result<_>>()?,
            route: Route { rules: globs(&keys.rules), queues: globs(&keys.queues), severities: keys.severities },
            group_by: keys.group_by.unwrap_or_else(|| vec!["alertname".to_owned()]),
            group_interval: group_interval.0,
        })
    }
}

fn signing_key(secret: &str) -> anyhow::Result<hmac::Key> {
    let bytes = secret.strip_prefix("whsec_").and_then(|text| BASE64_STANDARD.decode(text).ok());
    let bytes = bytes.filter(|bytes| bytes.len() >= 24).context(
        "`secret` must be whsec_ and at least 24 bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)",
    )?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}
