use std::path::Path;

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, KeyValueList, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, Link};
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use prost::Message;
use serde_json::{Value, json};

use crate::service::Service;
use crate::service::spans::{message, span, stored_after_restart, text};

fn any_file_holds(path: &Path, needle: &str) -> bool {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| any_file_holds(&entry.path(), needle)),
        Err(_) => std::fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, needle.as_bytes()).is_some()),
    }
}

#[test]
fn rules_reach_every_attribute_before_the_log_does() {
    let mut service = Service::start(
        r#"[redact]
        drop = ["user.*", "exception.message"]
        keep = ["user.plan"]
        shorten = { note = 4 }"#,
    );
    let secret = || vec![text("user.email", "SECRET")];
    let map = AnyValue { value: Some(any_value::Value::KvlistValue(KeyValueList { values: secret() })) };
    let inside = KeyValue { value: Some(map), ..text("context", "") };
    let mut request = message([Span {
        attributes: [secret(), vec![text("user.plan", "golden"), text("note", "caféSECRET"), inside]].concat(),
        events: vec![Event { attributes: secret(), ..Default::default() }],
        links: vec![Link { attributes: secret(), ..Default::default() }],
        status: Some(Status { code: 2, message: "SECRET".into() }),
        ..span(1)
    }]);
    request.resource_spans[0].resource = Some(Resource { attributes: secret(), ..Default::default() });
    service.export(request.encode_to_vec());

    assert!(any_file_holds(&service.data_dir(), "golden"));
    assert!(!any_file_holds(&service.data_dir(), "SECRET"));
    stored_after_restart(&mut service);
    let row = &service.sql("SELECT attributes['user.plan'] AS plan, attributes['note'] AS note, status FROM spans")[0];
    assert_eq!(*row, json!({ "plan": "golden", "note": "caf", "status": "error" }));
}

fn facts(service: &Service) -> [Vec<Value>; 3] {
    [
        "SELECT * FROM attempts ORDER BY job_key, attempt",
        "SELECT job_key, state, attempts, wait_ms, cause, llm_empty, silent_empty, retry_of FROM jobs ORDER BY job_key",
        "SELECT * FROM llm_calls ORDER BY trace_id, span_id",
    ]
    .map(|sql| {
        let mut rows = service.sql(sql);
        for row in &mut rows {
            ["observed_at", "reported_at", "error_message"].into_iter().for_each(|column| row[column] = Value::Null);
        }
        rows
    })
}

#[test]
fn the_facts_of_real_traffic_survive_the_presets() {
    let plain = Service::start("");
    let redacted = Service::start("[redact]\nllm_content = true\njob_payloads = true\ndrop = ['exception.message']");
    for recording in [
        "laravel/horizon",
        "others/bullmq-proto",
        "others/celery-child",
        "others/llm-genai-content",
        "others/llm-openinference",
        "others/llm-openllmetry",
        "others/llm-openllmetry-old",
    ] {
        plain.replay(recording);
        redacted.replay(recording);
    }
    for content in ["When does", "displayName"] {
        assert!(any_file_holds(&plain.data_dir(), content), "{content} was never sent");
        assert!(!any_file_holds(&redacted.data_dir(), content), "{content} is on disk");
    }
    for (expected, actual) in facts(&plain).iter().zip(facts(&redacted)) {
        assert!(expected.len() > 20 && expected.len() == actual.len());
        expected.iter().zip(&actual).for_each(|(expected, actual)| assert_eq!(expected, actual));
    }
}
