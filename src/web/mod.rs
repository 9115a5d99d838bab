//! The web port.
pub mod api;
