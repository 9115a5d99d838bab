//! The requests in `tests/recordings/`.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use queuelens::time::Timestamp;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub struct Recorded {
    pub file: String,
    pub arrival_unix_nano: i64,
    pub path: String,
    pub content_type: String,
    #[serde(skip)]
    pub body: Bytes,
}

/// The folder of a recording such as `laravel/horizon`.
pub fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").join(name)
}

/// Every request, metrics and logs too, in order of arrival.
pub fn requests(name: &str) -> Vec<Recorded> {
    let folder = folder(name);
    let arrivals = std::fs::read_to_string(folder.join("arrivals.jsonl")).unwrap();
    let recorded = arrivals.lines().map(|line| serde_json::from_str::<Recorded>(line).unwrap());
    recorded
        .map(|request| Recorded { body: std::fs::read(folder.join(&request.file)).unwrap().into(), ..request })
        .collect()
}

/// The trace requests as protobuf, each with its arrival.
pub fn traces(name: &str) -> Vec<(Timestamp, Bytes)> {
    let as_protobuf = |request: Recorded| match request.content_type.as_str() {
        super::JSON => queuelens::otlp::json::traces(&request.body).unwrap().into(),
        _ => request.body,
    };
    let traces = requests(name).into_iter().filter(|request| request.path == "/v1/traces");
    traces.map(|request| (Timestamp(request.arrival_unix_nano), as_protobuf(request))).collect()
}
