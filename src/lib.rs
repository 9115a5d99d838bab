//! Queue wait, run time, LLM cost and alerts for background jobs, from OpenTelemetry spans.
//!
//! Spans flow through `receiver`, `log`, `dialects`, `join` and `sampling` into `store`, and leave through `query`,
//! `alerts` and `forward`. Imports point one way along that flow.

pub mod access;
pub mod alerts;
pub mod cli;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod config;
pub mod dashboard;
pub mod dialects;
pub mod doctor;
pub mod engine;
pub mod forward;
pub mod health;
pub mod ids;
pub mod import;
pub mod join;
pub mod log;
pub mod metrics;
pub mod otlp;
pub mod postgres;
pub mod query;
pub mod receiver;
pub mod sampling;
pub mod server;
pub mod simulator;
pub mod state;
pub mod store;
pub mod tables;
pub mod time;
pub mod web;
