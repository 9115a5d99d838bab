//! One test binary, since each links DataFusion.

mod accuracy;
mod alerts;
mod config;
mod dashboard;
mod doctor;
mod forward;
mod import;
mod join;
mod operations;
mod postgres;
mod receiver;
mod rig;
mod sampling;
mod service;
mod simulator;
mod sql;
mod storage;
