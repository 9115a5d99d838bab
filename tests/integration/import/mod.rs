//! `queuelens import` on the real binary.

use std::io::Write;

use bytes::Bytes;
use serde_json::Value;

use crate::service::{Service, eventually, recording};

/// Twelve requests in JSON, of Node's making.
const RECORDING: &str = "others/bullmq-json";

/// Whether it succeeded, and all that it printed.
fn import(service: &Service, args: &[&str]) -> (bool, String) {
    let output = service.cli(&[&["import"], args].concat());
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn import_file(service: &Service, name: &str, content: impl AsRef<[u8]>, args: &[&str]) -> (bool, String) {
    std::fs::write(service.home.path().join(name), content).unwrap();
    import(service, &[&[name], args].concat())
}

fn as_json() -> Vec<Bytes> {
    recording::requests(RECORDING).into_iter().map(|request| request.body).collect()
}

fn as_protobuf() -> Vec<Bytes> {
    recording::traces(RECORDING).into_iter().map(|(_, request)| request).collect()
}

fn prefixed(messages: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let frame = |message: &[u8]| [&(message.len() as u32).to_be_bytes(), message].concat();
    messages.into_iter().flat_map(|message| frame(message.as_ref())).collect()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn zstd(plain: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(plain.as_ref(), 1).unwrap()
}

fn attempts_of(service: &Service, application: &str) -> Vec<Value> {
    service.sql(&format!(
        "SELECT queue, job_id, attempt, outcome, wait_ms, exec_ms FROM attempts
         WHERE application = '{application}' ORDER BY 1, 2, 3, 4, 5, 6"
    ))
}

#[test]
fn every_format_gives_the_rows_that_sending_does() {
    let service = Service::start("");
    service.replay(RECORDING);
    let sent = attempts_of(&service, "default");
    assert!(sent.len() > 50);

    let lines = as_json().join(&b"\n"[..]);
    let documents: Vec<Value> = as_json().iter().map(|json| serde_json::from_slice(json).unwrap()).collect();
    let printed = serde_json::to_string_pretty(&documents).unwrap().replace('\n', "\r\n");
    let formats = [
        ("lines", lines.clone()),
        ("after-blank-line", [b"\n", &lines[..]].concat()),
        ("printed-on-windows", format!("\u{feff}{printed}").into_bytes()),
        ("protobuf", as_protobuf().concat()),
        ("prefixed", prefixed(as_protobuf())),
        ("prefixed-zstd", prefixed(as_protobuf().iter().map(zstd))),
        ("prefixed-zstd-json", prefixed(as_json().iter().map(zstd))),
        ("zstd-prefixed", zstd(prefixed(as_protobuf()))),
        ("zstd-lines", zstd(&lines)),
        ("gzip-members", as_protobuf().iter().flat_map(|request| gzip(request)).collect()),
    ];
    for (name, content) in formats {
        let (succeeded, said) = import_file(&service, name, content, &["--application", name]);
        assert!(succeeded, "{name}: {said}");
        assert_eq!(attempts_of(&service, name), sent, "{name}");
    }
    assert_eq!(service.count("SELECT count(*) FROM jobs WHERE imported = (application = 'default')"), 0);
}

#[test]
fn importing_twice_changes_nothing_whether_the_server_runs_or_not() {
    let folder = recording::folder("laravel/horizon");
    let folder = folder.to_str().unwrap();
    let everything = |service: &Service| {
        ["jobs", "attempts", "llm_calls", "spans"].map(|table| {
            let mut rows = service.sql(&format!("SELECT * FROM {table}"));
            rows.sort_by_cached_key(Value::to_string);
            rows
        })
    };
    let mut service = Service::stopped("");
    let (succeeded, said) = import(&service, &[folder, "--data-dir", "data"]);
    assert!(
        succeeded && said.contains("truth.jsonl: skipped") && said.contains("Passed over metrics or logs"),
        "{said}"
    );
    service.restart();
    let first = everything(&service);
    assert_eq!(first[0].len(), 63);
    assert!(said.starts_with(&format!("Imported {} spans", first[3].len())), "{said}");

    let (succeeded, said) = import(&service, &[folder, "--data-dir", "data"]);
    assert!(!succeeded && said.contains("leave out --data-dir"), "{said}");
    assert!(import(&service, &[folder]).0);
    service.stop();
    assert!(import(&service, &[folder, "--data-dir", "data"]).0);
    service.restart();
    for (before, after) in first.iter().zip(everything(&service)) {
        assert_eq!(before.len(), after.len());
        before.iter().zip(&after).for_each(|(before, after)| assert_eq!(before, after));
    }
}

#[test]
fn a_bad_file_gets_its_name_place_and_cause_and_the_rest_is_imported() {
    let service = Service::start("");
    service.replay(RECORDING);

    let mut lines = as_json();
    lines.insert(1, lines[0].slice(..200));
    lines.insert(4, r#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"kind":"x"}]}]}]}"#.into());
    lines.insert(5, r#"{"level":"info"}"#.into());
    let (succeeded, said) = import_file(&service, "a.jsonl", lines.join(&b"\n"[..]), &["--application", "mended"]);
    assert!(!succeeded);
    for expected in
        ["a.jsonl, line 2: invalid", "a.jsonl, line 5: invalid OTLP/JSON: kind", "a.jsonl, line 6: this JSON"]
    {
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(attempts_of(&service, "mended"), attempts_of(&service, "default"));

    let first = prefixed(&as_protobuf()[..1]);
    let bad_id = r#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"n","traceId":"AQID","spanId":"01"}]}]}]}"#;
    for (content, expected) in [
        ([&first[..], &first[..50]].concat(), format!("b, byte {}: the file ends in the middle", first.len())),
        ([&first[..], &[0xff; 9]].concat(), "the limit is 256 MiB".into()),
        (gzip(&as_protobuf().concat())[..3000].to_vec(), "b, byte ".into()),
        (bad_id.into(), "b, line 1: the span \"n\" was refused: its trace id is not hex".into()),
        (as_json().join(&b"\n"[..])[7..].to_vec(), "b, line 1: invalid OTLP/JSON".into()),
        (r#"{"data":[{"traceID":"1"}]}"#.into(), "b: not OTLP".into()),
        ("name,queue\n".into(), "b: not OTLP".into()),
        (Vec::new(), "no spans were found".into()),
    ] {
        let (succeeded, said) = import_file(&service, "b", content, &[]);
        assert!(!succeeded && said.contains(&expected), "{expected}: {said}");
    }
    assert!(import(&service, &["absent"]).1.contains("cannot read absent"));
}

#[test]
fn a_file_larger_than_a_request_may_be_is_streamed_from_a_pipe() {
    let service = Service::start("limits.request_size = '2MiB'");
    let request = as_protobuf().concat();
    let mut command = service.command(&["import", "-"]);
    let mut child = command.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    (0..=(3 << 20) / request.len()).for_each(|_| pipe.write_all(&request).unwrap());
    eventually(|| (service.count("SELECT count(*) FROM jobs") > 0).then_some(()));
    drop(pipe);
    assert!(child.wait().unwrap().success());
}

#[test]
fn importing_needs_the_admin_token() {
    let mut service = Service::start("auth = { read = 'reader', admin = 'boss' }");
    for (token, allowed) in [("reader", false), ("boss", true)] {
        service.token = Some(token.to_owned());
        let (succeeded, said) = import_file(&service, "a", as_protobuf().concat(), &[]);
        assert_eq!((succeeded, said.contains("403")), (allowed, !allowed), "{said}");
    }
}

#[test]
fn a_stopped_directory_is_redacted_too() {
    let mut service = Service::stopped("redact.drop = ['bullmq.worker.id']");
    assert!(import_file(&service, "a", as_protobuf().concat(), &["--data-dir", "data"]).0);
    service.restart();
    let holding = |key| service.count(&format!("SELECT count(*) FROM spans WHERE attributes LIKE '%\"{key}\"%'"));
    assert!(holding("bullmq.job.id") > 0 && holding("bullmq.worker.id") == 0);
}
