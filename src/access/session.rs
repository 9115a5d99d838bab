//! The dashboard's session cookie: an expiry, signed with the token that was used to sign in.
//!
//! The server keeps nothing, so sessions outlive a restart and end when their token is replaced.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use ring::hmac;

use super::Role;
use crate::config::Secret;
use crate::time::Timestamp;

const NAME: &str = "queuelens_session";
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct SignedIn {
    pub role: Role,
    /// A `Set-Cookie` value.
    pub cookie: String,
}

fn key(token: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes())
}

fn set_cookie(value: &str, lifetime: Duration) -> String {
    format!("{NAME}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Strict", lifetime.as_secs())
}

pub(super) fn cookie(token: &str, now: Timestamp, tls: bool) -> String {
    let expiry = (now + LIFETIME).0.to_string();
    let signature = hex::encode(hmac::sign(&key(token), expiry.as_bytes()));
    set_cookie(&format!("{expiry}.{signature}"), LIFETIME) + if tls { "; Secure" } else { "" }
}

pub fn sign_out_cookie() -> String {
    set_cookie("", Duration::ZERO)
}

pub(super) fn is_signed_in(headers: &HeaderMap, token: &Secret, now: Timestamp) -> bool {
    let is_valid = |cookie: &[u8]| {
        let value = str::from_utf8(cookie).ok()?.trim().strip_prefix(NAME)?.strip_prefix('=')?;
        let (expiry, signature) = value.split_once('.')?;
        hmac::verify(&key(token.expose()), expiry.as_bytes(), &hex::decode(signature).ok()?).ok()?;
        Some(now < Timestamp(expiry.parse().ok()?))
    };
    let mut cookies = headers.get_all(COOKIE).iter().flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
    cookies.any(|cookie| is_valid(cookie) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_ends_at_its_expiry_and_cannot_be_lengthened() {
        let (start, token) = (Timestamp(1_000), Secret::new("token"));
        let accepts = |cookie: &str, now| {
            let header = format!("theme=dark; {}", cookie.split(';').next().unwrap());
            is_signed_in(&HeaderMap::from_iter([(COOKIE, header.parse().unwrap())]), &token, now)
        };
        let issued = cookie("token", start, false);
        assert!(accepts(&issued, start + LIFETIME / 2));
        assert!(!accepts(&issued, start + LIFETIME));
        assert!(!accepts(&issued.replacen('=', "=9", 1), start));
        assert!(!accepts(&cookie("another", start, false), start));
    }
}
