//! OTLP/HTTP, in protobuf.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use flate2::write::GzEncoder;
use prost::Message;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, Identity, StatusCode};
use url::Url;

use super::answer::Answer;
use super::read_pem;
use crate::config::forward::{Compression, ForwardConfig};

const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) struct Client {
    client: reqwest::Client,
    url: Url,
    compression: Compression,
}

impl Client {
    pub fn new(config: &ForwardConfig) -> Result<Self> {
        // A redirect would carry the headers, and so the keys, to another host.
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("queuelens/", env!("CARGO_PKG_VERSION")))
            .default_headers(config.headers.0.clone());
        if let Some(ca) = &config.ca {
            let authorities = Certificate::from_pem_bundle(&read_pem(ca)?)?;
            let without_system = client.tls_built_in_root_certs(false);
            client = authorities.into_iter().fold(without_system, reqwest::ClientBuilder::add_root_certificate);
        }
        if let (Some(cert), Some(key)) = (&config.cert, &config.key) {
            client = client.identity(Identity::from_pem(&[read_pem(cert)?, read_pem(key)?].join(&b'\n'))?);
        }
        let mut url = config.url.0.clone();
        if !url.path().ends_with("/v1/traces") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        Ok(Self { client: client.build()?, url, compression: config.compression })
    }

    pub async fn export(&self, request: Bytes) -> Answer {
        self.try_export(request).await.unwrap_or_else(Answer::unreachable)
    }

    async fn try_export(&self, request: Bytes) -> Result<Answer> {
        let post = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/x-protobuf");
        let post = match self.compression {
            Compression::None => post.body(request),
            Compression::Gzip => post.header(CONTENT_ENCODING, "gzip").body(gzip(&request)?),
        };
        let mut response = post.send().await?;
        let mut body = Vec::new();
        while body.len() < MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await?
        {
            body.extend(chunk);
        }
        Ok(answer(response.status(), response.headers(), &body))
    }
}

fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn answer(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Answer {
    let why = || {
        let detail = tonic_types::Status::decode(body).map(|status| status.message).unwrap_or_default();
        format!("it answered {status} {detail}")
    };
    match status.as_u16() {
        200..300 => Answer::accepted(body),
        413 => Answer::TooLarge,
        300..=399 | 401..=408 | 415 | 429 | 502..=504 => Answer::Later { hint: retry_after(headers), why: why() },
        _ => Answer::Refused { why: why() },
    }
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok(),
    }
}
