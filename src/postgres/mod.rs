//! The Postgres port.
