//! The stored tables.
