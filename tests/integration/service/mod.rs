//! The real binary, started on loopback.
