//! The process that sent a span, as its resource describes it.

use compact_str::format_compact;
use serde::{Deserialize, Serialize};

use super::reader::name;
use super::signal::Name;
use crate::otlp::view;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub application: Name,
    pub environment: Option<Name>,
    pub service: Option<Name>,
    pub version: Option<Name>,
    pub worker: Option<Name>,
}

impl Sender {
    pub fn read(application: &str, resource: &[u8]) -> Self {
        let mut sender = Self { application: application.into(), ..Self::default() };
        let (mut host, mut pid, mut instance) = (None, None, None);
        for (key, value) in view::attributes(resource, 1) {
            match key {
                b"deployment.environment.name" => sender.environment = name(value),
                b"deployment.environment" if sender.environment.is_none() => sender.environment = name(value),
                b"service.name" => sender.service = name(value),
                b"service.version" => sender.version = name(value),
                b"service.instance.id" => instance = Some(value),
                b"host.name" => host = name(value),
                b"process.pid" => pid = name(value),
                _ => {}
            }
        }
        sender.worker = match (host, pid) {
            (Some(host), Some(pid)) => Some(format_compact!("{host}:{pid}")),
            (host, pid) => instance.and_then(name).or(host).or(pid),
        };
        sender
    }
}
