//! Disk and clock faults, and overload, in the real binary.

use std::io::Write;

use super::ledger::{self, Ledger};
use super::problems;
use super::saboteur::{GENEROUS_TIMEOUTS, Knob, Saboteur};
use crate::service::spans::{request, span, stored_after_restart};
use crate::service::{Service, eventually};

fn sabotaged(config: &str, extra_speed: i64) -> (Service, Saboteur, Ledger) {
    let mut service = Service::stopped(&[ledger::CONFIG, GENEROUS_TIMEOUTS, config].concat());
    let saboteur = Saboteur::attach(&mut service);
    saboteur.set(Knob::ExtraSpeed, extra_speed);
    service.restart();
    (service, saboteur, Ledger::default())
}

fn is_refused_and_then_resumes(fault: Knob, cause: &str) {
    let (mut service, saboteur, ledger) = sabotaged("", 49);
    for _ in 0..2 {
        assert!(ledger.offer(&service));
        saboteur.set(fault, 1);
        assert!(!ledger.offer(&service));
        assert_eq!(service.get("/readyz").status(), 503);
        assert!(problems(&service).contains(cause));
        eventually(|| problems(&service).contains("\"engine\"").then_some(()));

        saboteur.set(fault, 0);
        eventually(|| (ledger.offer(&service) && problems(&service) == "{}").then_some(()));
        assert_eq!(service.get("/readyz").status(), 200);
        ledger.assert_facts(&service);
        // The gauges are of the store that has been opened anew.
        let stored = || service.metric(r#"queuelens_storage_bytes{table="jobs"}"#).unwrap();
        let before = stored();
        assert!(ledger.offer(&service));
        eventually(|| (stored() != before).then_some(()));
    }
    service.restart();
    ledger.assert_all(&mut service);
    assert_eq!(problems(&service), "{}");
}

#[test]
fn a_failed_sync_is_never_acknowledged_and_service_resumes() {
    is_refused_and_then_resumes(Knob::FailSyncs, "Input/output error");
}

#[test]
fn a_disk_that_fills_in_the_middle_of_a_write_costs_nothing_and_service_resumes() {
    is_refused_and_then_resumes(Knob::DiskFull, "No space left");
}

#[test]
fn a_clock_that_jumps_either_way_loses_nothing_and_runs_no_deadline_out() {
    let (mut service, saboteur, ledger) = sabotaged("", 0);
    for days in [400, 0, -2, 0] {
        let [dispatches, attempts] = ledger.batches();
        let send = |batch| assert_eq!(ledger.send(&service.client, &service.otlp_http, batch).unwrap().status(), 200);
        send(&dispatches);
        saboteur.set(Knob::WallOffsetSeconds, days * 86_400);
        assert!(ledger.offer(&service));
        assert_eq!(service.count("SELECT count(*) FROM jobs WHERE state = 'queued'"), 5);
        send(&attempts);
    }
    assert_eq!(service.count("SELECT count(*) FROM jobs WHERE queued_at IS NOT NULL AND attempts = 1"), 40);
    ledger.assert_all(&mut service);
}

#[test]
fn senders_are_told_to_retry_while_the_engine_is_behind() {
    let (mut service, saboteur, ledger) = sabotaged("limits.backlog = '20kB'", 0);
    saboteur.set(Knob::StallEngine, 1);
    let accepted = (0..100).take_while(|_| ledger.offer(&service)).count();
    assert!((3..20).contains(&accepted), "{accepted}");
    let overloaded = r#"queuelens_ingest_requests_total{signal="traces",outcome="overloaded"}"#;
    assert!(service.metric(overloaded) >= Some(1.0));

    saboteur.set(Knob::StallEngine, 0);
    eventually(|| ledger.offer(&service).then_some(()));
    ledger.assert_all(&mut service);
}

#[test]
fn a_damaged_record_is_named_and_set_aside_and_a_torn_one_is_not_damage() {
    let (mut service, saboteur, _) = sabotaged("", 0);
    // No checkpoint may pass these records.
    saboteur.set(Knob::StallEngine, 1);
    (1..=3).for_each(|number| service.export(request([span(number)])));
    service.kill();
    saboteur.set(Knob::StallEngine, 0);

    let segment = service.data_dir().join(format!("log/{:020}.log", 0));
    let mut bytes = std::fs::read(&segment).unwrap();
    let name = memchr::memmem::find(&bytes, b"span 2").unwrap();
    bytes[name] = b'S';
    bytes.write_all(b"torn").unwrap();
    std::fs::write(&segment, bytes).unwrap();

    service.restart();
    service.export(request([span(4)]));
    assert_eq!(stored_after_restart(&mut service), [1, 3, 4]);
    let copies: Vec<_> = std::fs::read_dir(service.data_dir().join("log/damaged")).unwrap().flatten().collect();
    let [copy] = &copies[..] else { panic!("{copies:?}") };
    assert!(memchr::memmem::find(&std::fs::read(copy.path()).unwrap(), b"Span 2").is_some());
    eventually(|| problems(&service).contains(copy.file_name().to_str().unwrap()).then_some(()));

    std::fs::remove_file(copy.path()).unwrap();
    eventually(|| (problems(&service) == "{}").then_some(()));
}
