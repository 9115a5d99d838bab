//! What an operator relies on: access, the data directory, and what survives which fault.

mod access;
mod data_dir;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod kills;
mod ledger;
#[cfg(target_os = "linux")]
mod saboteur;

use crate::service::Service;

/// What `serve` says as it refuses to start.
fn refusal_to_start(mut serve: std::process::Command) -> String {
    use std::process::Stdio;
    let mut process = serve.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let deadline = std::time::Instant::now() + crate::service::PATIENCE / 2;
    crate::service::eventually(|| {
        (process.try_wait().unwrap().is_some() || std::time::Instant::now() > deadline).then_some(())
    });
    process.kill().unwrap();
    let output = process.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1), "it started");
    String::from_utf8(output.stderr).unwrap()
}

/// The problems on `/healthz`, as text.
fn problems(service: &Service) -> String {
    service.get("/healthz").json::<serde_json::Value>().unwrap()["problems"].to_string()
}
