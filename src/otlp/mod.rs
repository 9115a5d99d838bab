//! OTLP's encodings: read in place, with no tree built.

pub mod build;
pub mod view;
pub mod wire;
