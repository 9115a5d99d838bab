//! Tokens and roles. They follow the config as it is reloaded.

use axum::http::header::{AUTHORIZATION, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use compact_str::CompactString;
use serde::Serialize;
use subtle::ConstantTimeEq;

use super::session::{self, SignedIn};
use crate::config::server::AuthConfig;
use crate::config::{LiveConfig, Secret};
use crate::time::Timestamp;

/// The application of spans that no ingest token names.
pub const DEFAULT_APPLICATION: &str = "default";

/// What a token for the web port allows. Ingest tokens are of no use there, nor these for ingest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("this needs a token from [auth.ingest], sent as `Authorization: Bearer <token>`")]
    NoIngestToken,
    #[error("this needs the read or admin token: sign in, pass --token, or send `Authorization: Bearer <token>`")]
    NoToken,
    #[error("this needs the admin token")]
    NotAdmin,
    #[error("requests from other web pages are refused")]
    CrossOrigin,
    #[error("this host name is refused: use localhost, add the name to server.allowed_hosts, or set tokens in [auth]")]
    UnknownHost,
}

impl Denied {
    pub fn status(self) -> StatusCode {
        match self {
            Self::NoIngestToken | Self::NoToken => StatusCode::UNAUTHORIZED,
            Self::NotAdmin | Self::CrossOrigin | Self::UnknownHost => StatusCode::FORBIDDEN,
        }
    }
}

#[derive(Clone)]
pub struct Gate(LiveConfig);

impl Gate {
    pub fn new(config: LiveConfig) -> Self {
        Self(config)
    }

    /// The application that a request to an OTLP port belongs to.
    pub fn application(&self, headers: &HeaderMap) -> Result<CompactString, Denied> {
        let config = self.0.borrow();
        if config.auth.ingest.is_empty() {
            // Browsers put it on every POST, and no exporter does.
            return if headers.contains_key(ORIGIN) {
                Err(Denied::CrossOrigin)
            } else {
                Ok(DEFAULT_APPLICATION.into())
            };
        }
        let offered = bearer(headers).ok_or(Denied::NoIngestToken)?;
        let found = config.auth.ingest.iter().find(|(_, tokens)| tokens.0.iter().any(|token| matches(token, offered)));
        found.map(|(application, _)| application.clone()).ok_or(Denied::NoIngestToken)
    }

    pub fn ingest_needs_token(&self) -> bool {
        !self.0.borrow().auth.ingest.is_empty()
    }

    pub fn web_needs_token(&self) -> bool {
        readers(&self.0.borrow().auth).next().is_some()
    }

    fn role_of(&self, offered: &str) -> Option<Role> {
        readers(&self.0.borrow().auth).find(|(_, token)| matches(token, offered)).map(|(role, _)| role)
    }

    /// The role that a request's bearer token or session cookie proves.
    pub fn role_in(&self, headers: &HeaderMap) -> Option<Role> {
        bearer(headers).and_then(|offered| self.role_of(offered)).or_else(|| {
            let config = self.0.borrow();
            let found =
                readers(&config.auth).find(|(_, token)| session::is_signed_in(headers, token, Timestamp::now()));
            found.map(|(role, _)| role)
        })
    }

    pub fn sign_in(&self, offered: &str, tls: bool) -> Option<SignedIn> {
        Some(SignedIn { role: self.role_of(offered)?, cookie: session::cookie(offered, Timestamp::now(), tls) })
    }
}

fn readers(auth: &AuthConfig) -> impl Iterator<Item = (Role, &Secret)> {
    let admins = auth.admin.0.iter().map(|token| (Role::Admin, token));
    admins.chain(auth.read.0.iter().map(|token| (Role::Read, token)))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_at_checked("Bearer".len())?;
    // Not every SDK decodes the space in OTEL_EXPORTER_OTLP_HEADERS.
    let token = token.strip_prefix(' ').or_else(|| token.strip_prefix("%20"))?;
    scheme.eq_ignore_ascii_case("Bearer").then(|| token.trim())
}

fn matches(token: &Secret, offered: &str) -> bool {
    token.expose().as_bytes().ct_eq(offered.as_bytes()).into()
}
