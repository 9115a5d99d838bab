//! How commands reach a running server.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Certificate, Method, RequestBuilder, Response};
use url::Url;

#[derive(Clone, clap::Args)]
pub struct Client {
    /// The web address of a running server
    #[arg(long, env = "QUEUELENS_URL", default_value = "http://127.0.0.1:4380", value_parser = web_address)]
    pub url: Url,
    /// A token from the server's [auth] section
    #[arg(long, env = "QUEUELENS_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// A PEM certificate to trust beside the system's
    #[arg(long, env = "QUEUELENS_CA_CERT", value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
}

impl Client {
    /// A request for `path`, such as `/api/sql`, that carries the token. Its clones share their connections.
    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if self.url.host_str().is_some_and(super::browser::is_loopback_host) {
            http = http.no_proxy();
        }
        if let Some(file) = &self.ca_cert {
            let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            http = http.add_root_certificate(Certificate::from_pem(&pem)?);
        }
        let request = http.build()?.request(method, format!("{}{path}", self.url.as_str().trim_end_matches('/')));
        Ok(match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }

    /// The response, whatever its status.
    pub async fn try_send(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(reqwest::Error::without_url).with_context(|| {
            format!("cannot reach {}: start `queuelens serve`, or name the server with --url", self.url)
        })
    }

    /// The response if it is a success, else the server's own words as an error.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.try_send(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.text().await?;
        let json: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
        match json["error"].as_str() {
            Some(message) => bail!("{message}"),
            None => bail!("{} answered {status}: {}", self.url, body.trim()),
        }
    }
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected an address such as http://127.0.0.1:4380")
}
