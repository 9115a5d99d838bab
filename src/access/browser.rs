//! What tells a request that some other web page made the user's browser send.

use std::net::IpAddr;

use axum::http::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;

/// Whether a URL's host can only be this machine, whatever DNS says.
pub(super) fn is_loopback_host(host: &str) -> bool {
    let name = host.to_ascii_lowercase();
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name == "localhost" || name.ends_with(".localhost") || address.is_ok_and(|address| address.is_loopback())
}

fn authority<B>(request: &Request<B>) -> Option<Authority> {
    let header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
    request.uri().authority().cloned().or_else(header)
}

/// False when the request is for a name that its owner could have pointed at this machine (DNS rebinding).
pub fn is_known_host<B>(request: &Request<B>, allowed: &[String]) -> bool {
    match authority(request) {
        Some(named) => {
            is_loopback_host(named.host()) || allowed.iter().any(|host| host.eq_ignore_ascii_case(named.host()))
        }
        // No browser leaves it out.
        None => !request.headers().contains_key(HOST),
    }
}

/// Whether a page of another origin sent the request. Programs send neither header.
pub fn is_cross_origin<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    match (headers.get("sec-fetch-site"), headers.get(ORIGIN)) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => {
            let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            !origin.zip(authority(request)).is_some_and(|((_, from), to)| to == *from)
        }
        (None, None) => false,
    }
}
