//! OTLP's encodings: read in place, with no tree built.

pub mod build;
pub mod json;
pub mod render;
pub mod rewrite;
pub mod schema;
#[cfg(test)]
pub(crate) mod tests;
pub mod validate;
pub mod view;
pub mod wire;
