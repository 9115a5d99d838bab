//! Who may do what, and how commands identify themselves to a server.

mod browser;
mod client;
mod gate;
mod session;
mod tls;

pub use browser::{is_cross_origin, is_known_host};
pub use client::Client;
pub use gate::{DEFAULT_APPLICATION, Denied, Gate, Role};
pub use session::{SignedIn, sign_out_cookie};
pub use tls::Tls;
