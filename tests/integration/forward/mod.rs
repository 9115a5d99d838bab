//! The spool and its targets, against a scripted backend. tests/e2e/test_collector.py has the real one, and TLS.

mod backend;

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use backend::{Backend, Reply};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prometheus_client::registry::Registry;
use prost::Message;
use queuelens::config::Config;
use queuelens::forward::{AttemptFacts, Forwarder, Kept, Spool};
use queuelens::health::Health;
use queuelens::tables::Outcome;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::service::eventually;

const PROTOCOLS: [&str; 2] = ["grpc", "http"];

/// One life of a process that forwards.
struct Process {
    spool: Spool,
    health: Health,
    registry: Registry,
    _forwarder: Forwarder,
    _runtime: Runtime,
}

impl Process {
    fn start(dir: &Path, config: &str, checkpoint: u64) -> Self {
        let runtime = Runtime::new().unwrap();
        let (spool, health, mut registry) = (Spool::open(dir).unwrap(), Health::default(), Registry::default());
        let targets = Config::parse(config).unwrap().forward;
        let forwarder = runtime.block_on(async { Forwarder::start(&spool, &targets, &health).unwrap() });
        forwarder.register_metrics(&mut registry);
        spool.rewind(checkpoint).unwrap();
        Self { spool, health, registry, _forwarder: forwarder, _runtime: runtime }
    }

    fn append(&self, span: &[u8]) {
        self.spool.append(Kept { resource: &[], scope: &[], span, weight: 1.0, attempt: None });
    }

    fn append_numbered(&self, numbers: Range<u64>) {
        numbers
            .for_each(|number| self.append(&Span { start_time_unix_nano: number, ..Span::default() }.encode_to_vec()));
    }

    fn checkpoint(&self) -> u64 {
        let position = self.spool.sync().unwrap();
        self.spool.committed(position);
        position
    }

    /// The sum over all targets.
    fn metric(&self, name: &str) -> u64 {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).unwrap();
        let samples = text.lines().filter(|line| line.starts_with(&format!("forward_{name}")));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    fn await_metric(&self, name: &str, value: u64) {
        eventually(|| (self.metric(name) == value).then_some(()));
    }
}

struct Peer {
    backend: Backend,
    config: String,
    _runtime: Runtime,
}

impl Peer {
    fn new(protocol: &str, script: &[Reply]) -> Self {
        let (backend, runtime) = (Backend::default(), Runtime::new().unwrap());
        backend.0.lock().script.extend(script);
        let url = runtime.block_on(backend.listen());
        let config = format!("[[forward]]\nurl = '{url}'\nprotocol = '{protocol}'\nheaders.x-team = 'hunter2'\n");
        Self { backend, config, _runtime: runtime }
    }

    fn numbers(&self) -> Vec<u64> {
        self.backend.0.lock().spans.iter().map(|span| span.start_time_unix_nano).collect()
    }
}

fn forward_ten(protocol: &str, script: &[Reply]) -> (Peer, Process, TempDir) {
    let (peer, dir) = (Peer::new(protocol, script), TempDir::new().unwrap());
    let process = Process::start(dir.path(), &peer.config, 0);
    process.append_numbered(0..10);
    process.checkpoint();
    (peer, process, dir)
}

#[test]
fn a_retry_hint_is_honoured_and_a_wrong_key_loses_nothing() {
    for protocol in PROTOCOLS {
        let (peer, process, _dir) = forward_ten(protocol, &[Reply::BusyFor(1), Reply::WrongKey]);
        process.await_metric("sent_spans", 10);
        assert_eq!((peer.numbers(), process.metric("retries")), ((0..10).collect(), 2));
        let calls = &peer.backend.0.lock().calls;
        assert!(calls[1].0 - calls[0].0 >= Duration::from_secs(1));
        assert_eq!(calls[2].1["x-team"], "hunter2");
    }
}

#[test]
fn a_partial_success_is_counted_and_not_sent_again() {
    for protocol in PROTOCOLS {
        let (peer, process, _dir) = forward_ten(protocol, &[Reply::AcceptAllBut(3)]);
        process.append_numbered(10..11);
        process.checkpoint();
        process.await_metric("sent_spans", 8);
        assert_eq!((peer.numbers(), process.metric("rejected_spans")), ((3..11).collect(), 3));
    }
}

#[test]
fn a_refusal_is_reported_without_the_key_and_holds_nothing_up() {
    for protocol in PROTOCOLS {
        let (peer, process, _dir) = forward_ten(protocol, &[Reply::Invalid]);
        let problem = eventually(|| process.health.problems().into_values().next());
        assert!(problem.ends_with("no such team: [hidden]"), "{problem}");
        process.append_numbered(10..11);
        process.checkpoint();
        eventually(|| process.health.problems().is_empty().then_some(()));
        assert_eq!((peer.numbers(), process.metric("rejected_spans")), (vec![10], 10));
    }
}

#[test]
fn a_request_that_is_too_large_is_split() {
    for protocol in PROTOCOLS {
        let (peer, dir) = (Peer::new(protocol, &[]), TempDir::new().unwrap());
        peer.backend.0.lock().max_spans = Some(7);
        let process = Process::start(dir.path(), &peer.config, 0);
        process.append_numbered(0..50);
        process.checkpoint();
        process.await_metric("sent_spans", 50);
        assert_eq!(peer.numbers(), (0..50).collect::<Vec<_>>());
    }
}

#[test]
fn a_crash_neither_loses_nor_repeats_a_span() {
    let (peer, process, dir) = forward_ten("http", &[]);
    process.await_metric("sent_spans", 10);
    process.await_metric("backlog_bytes", 0);
    peer.backend.0.lock().is_down = true;
    process.append_numbered(10..20);
    let checkpoint = process.checkpoint();
    process.append_numbered(20..30);
    process.spool.sync().unwrap();
    eventually(|| (process.metric("retries") > 0).then_some(()));
    drop(process);

    peer.backend.0.lock().is_down = false;
    let process = Process::start(dir.path(), &peer.config, checkpoint);
    process.append_numbered(20..40);
    process.checkpoint();
    process.await_metric("sent_spans", 30);
    assert_eq!(peer.numbers(), (0..40).collect::<Vec<_>>());
}

#[test]
fn a_damaged_record_costs_its_segment_and_is_counted() {
    let (peer, dir) = (Peer::new("http", &[]), TempDir::new().unwrap());
    let process = Process::start(dir.path(), &peer.config, 0);
    process.append_numbered(0..10);
    let checkpoint = process.spool.sync().unwrap();
    drop(process);
    let segment = dir.path().join(format!("forward/{:020}.spool", 0));
    let mut bytes = std::fs::read(&segment).unwrap();
    bytes[20] ^= 1;
    std::fs::write(segment, bytes).unwrap();

    let process = Process::start(dir.path(), &peer.config, checkpoint);
    process.append_numbered(10..12);
    process.checkpoint();
    process.await_metric("sent_spans", 2);
    assert_eq!((peer.numbers(), process.metric("skipped_bytes")), (vec![10, 11], checkpoint));
}

#[test]
fn a_dead_target_holds_no_other_up_and_fills_no_disk() {
    let (dead, live, dir) = (Peer::new("http", &[]), Peer::new("http", &[]), TempDir::new().unwrap());
    dead.backend.0.lock().is_down = true;
    let plain = "compression = 'none'\n";
    let config = format!("{}{plain}max_backlog = '6MB'\n{}{plain}", dead.config, live.config);
    let process = Process::start(dir.path(), &config, 0);
    let mut noise = vec![0; 900_000];
    rand::rngs::SmallRng::seed_from_u64(1).fill(&mut noise[..]);
    let span = Span { trace_id: noise, ..Span::default() }.encode_to_vec();
    (0..25).for_each(|_| process.append(&span));
    process.checkpoint();

    process.await_metric("sent_spans", 25);
    let on_disk = || {
        let files = std::fs::read_dir(dir.path().join("forward")).unwrap();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum::<u64>()
    };
    eventually(|| (on_disk() < 6_000_000).then_some(()));
    assert!(process.metric("skipped_bytes") > 16_000_000);
}

#[test]
fn spans_gain_their_facts_unless_a_target_declines_them() {
    let (annotated, plain, dir) = (Peer::new("grpc", &[]), Peer::new("http", &[]), TempDir::new().unwrap());
    let process = Process::start(dir.path(), &format!("{}{}annotate = false\n", annotated.config, plain.config), 0);
    let span = Span { name: "process ai".into(), trace_state: "ot=th:8".into(), ..Span::default() };
    let attempt = Some(AttemptFacts { number: 2, wait_ms: Some(12.5), outcome: Outcome::Failed });
    process.spool.append(Kept { resource: &[], scope: &[], span: &span.encode_to_vec(), weight: 100.0, attempt });
    process.checkpoint();
    process.await_metric("sent_spans", 2);

    assert_eq!(plain.backend.0.lock().spans, std::slice::from_ref(&span));
    let mut received = annotated.backend.0.lock().spans.remove(0);
    let added = received.attributes.drain(..).map(|pair| (pair.key, pair.value.unwrap().value.unwrap()));
    let expected = [
        ("queuelens.sample_weight", Value::DoubleValue(100.0)),
        ("queuelens.attempt", Value::IntValue(2)),
        ("queuelens.outcome", Value::StringValue("failed".into())),
        ("queuelens.wait_ms", Value::DoubleValue(12.5)),
    ];
    assert_eq!(added.collect::<Vec<_>>(), expected.map(|(key, value)| (key.to_owned(), value)));
    assert_eq!(received, span);
}

#[test]
fn a_string_cut_inside_a_character_is_mended() {
    let (peer, dir) = (Peer::new("grpc", &[]), TempDir::new().unwrap());
    let process = Process::start(dir.path(), &peer.config, 0);
    process.append(b"\x2a\x04caf\xc3");
    process.checkpoint();
    process.await_metric("sent_spans", 1);
    assert_eq!(peer.backend.0.lock().spans[0].name, "caf\u{fffd}");
}

#[test]
fn a_bad_target_is_refused_with_its_cause() {
    for (config, cause) in [
        ("url = 'tempo:4317'", "http:// or https://"),
        ("url = 'https://me:hunter2@127.0.0.1'", "belong in `headers`"),
        ("url = 'http://127.0.0.1'\nca = 'ca.pem'", "need https://"),
        ("url = 'https://127.0.0.1'\ncert = 'cert.pem'", "go together"),
        ("url = 'http://127.0.0.1'\nname = '../up'", "a name holds"),
        ("url = 'http://127.0.0.1'\nheaders.key = \"hunter2\\n\"", "control character"),
        ("url = 'http://127.0.0.1/a'\n[[forward]]\nurl = 'http://127.0.0.1/b'", "two [[forward]] targets"),
    ] {
        let error = format!("{:#}", Config::parse(&format!("[[forward]]\n{config}")).unwrap_err());
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
