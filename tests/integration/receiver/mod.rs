//! The OTLP ports, as senders meet them.

mod fuzz;
mod grpc;
mod http;
mod limits;
mod redact;
