//! Who may do what, and how commands identify themselves to a server.

mod client;

pub use client::Client;

/// Whether a URL's host can only be this machine, whatever DNS says.
fn is_loopback_host(host: &str) -> bool {
    let name = host.to_ascii_lowercase();
    let address = name.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    name == "localhost" || name.ends_with(".localhost") || address.is_ok_and(|address| address.is_loopback())
}
