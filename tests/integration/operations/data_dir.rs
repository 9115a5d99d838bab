//! The lock, format versions, backups, and what a start says when it cannot go on.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::ledger::{self, Ledger};
use super::{problems, refusal_to_start};
use crate::service::spans::{request, span};
use crate::service::{Service, binary};

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

#[test]
fn a_second_process_is_kept_out_of_a_directory_that_only_its_owner_can_read() {
    let service = Service::start("");
    assert!(refusal_to_start(service.serve_command()).contains("another queuelens is using data"));
    service.export(request([span(1)]));
    assert_eq!(service.data_dir().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let service = Service::stopped("");
    std::fs::create_dir(service.data_dir()).unwrap();
    std::fs::write(service.data_dir().join("format"), "2\n").unwrap();
    assert!(refusal_to_start(service.serve_command()).contains("data has format 2, and this version reads format 1"));
    assert!(!service.data_dir().join("log").exists());
}

#[test]
fn a_taken_port_and_a_bad_path_say_what_to_do() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (service, address) = (Service::stopped(""), taken.local_addr().unwrap());
    let mut serve = binary();
    serve.current_dir(&service.home).args(["serve", "--otlp-grpc=127.0.0.1:0", "--web=127.0.0.1:0"]);
    serve.arg(format!("--otlp-http={address}"));
    let said = refusal_to_start(serve);
    assert!(
        said.contains(&format!("cannot listen on {address}")) && said.contains("choose another with --otlp-http"),
        "{said}"
    );

    std::fs::write(service.data_dir(), "a file").unwrap();
    assert!(refusal_to_start(service.serve_command()).contains("name a writable one with --data-dir"));
}

#[test]
fn a_copy_of_a_frozen_or_stopped_directory_restores_all_that_was_acknowledged() {
    let (mut service, ledger) = (Service::start(ledger::CONFIG), Ledger::default());
    for frozen in [false, true] {
        assert!((0..10).all(|_| ledger.offer(&service)));
        let mut restored = Service::stopped(ledger::CONFIG);
        if frozen {
            service.signal("STOP");
        } else {
            assert!(service.stop().success());
        }
        copy(&service.data_dir(), &restored.data_dir());
        service.restart();

        restored.restart();
        ledger.assert_all(&mut restored);
        assert_eq!(problems(&restored), "{}");
    }
}

const FIXTURE_CONFIG: &str = "queues.high.sample = 0.5";

fn format_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1")
}

/// Columns that no later version has a reason to change.
fn contents(service: &mut Service) -> Value {
    service.restart();
    assert!(service.stop().success());
    service.restart();
    json!({
        "jobs": service.sql("SELECT job_id, queue, attempts FROM jobs ORDER BY 1, 2, 3"),
        "attempts": service.sql("SELECT job_id, attempt, outcome, exec_ms FROM attempts ORDER BY 1, 2, 3, 4"),
        "llm_calls": service.sql("SELECT span_id, model, input_tokens FROM llm_calls ORDER BY 1"),
        "spans": service.sql("SELECT count(*) AS rows, md5(string_agg(span_id || name, ',' ORDER BY span_id)) AS digest FROM spans"),
    })
}

#[test]
fn a_directory_of_format_1_opens_whole() {
    let mut service = Service::stopped(FIXTURE_CONFIG);
    let unpacked =
        Command::new("tar").arg("-xzf").arg(format_1().join("data.tar.gz")).current_dir(&service.home).status();
    assert!(unpacked.unwrap().success());
    let expected: Value = serde_json::from_slice(&std::fs::read(format_1().join("contents.json")).unwrap()).unwrap();
    assert_eq!(contents(&mut service), expected);
    assert_eq!(problems(&service), "{}");
}

/// The fixture holds Parquet files, open rows and open jobs, and a log that has yet to be replayed.
#[test]
#[ignore = "rewrites the fixture, which must stay as it is once format 1 has been released"]
fn write_the_fixture_of_format_1() {
    let mut service = Service::start(FIXTURE_CONFIG);
    service.replay("laravel/with-listeners");
    assert!(service.stop().success());
    service.restart();
    service.replay("others/celery-links");
    service.kill();

    std::fs::create_dir_all(format_1()).unwrap();
    let packed = Command::new("tar")
        .arg("-czf")
        .arg(format_1().join("data.tar.gz"))
        .arg("data")
        .current_dir(&service.home)
        .status();
    assert!(packed.unwrap().success());
    std::fs::write(format_1().join("contents.json"), format!("{}\n", contents(&mut service))).unwrap();
}
