//! The OTLP receivers.
