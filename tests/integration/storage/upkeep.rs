//! Compaction, retention and the cap.

use std::time::Duration;

use queuelens::config::Config;
use queuelens::tables::Table;

use super::fixture::{DAY, Fixture, HOUR, MINUTE, assert_holds, times_of};

#[test]
fn thin_traffic_leaves_a_file_a_day_and_a_small_manifest() {
    let mut fixture = Fixture::new("[storage]\npublish_interval = '6h'");
    let mut rows = Vec::new();
    for _ in 0..3 * 24 {
        rows.extend(fixture.add(Table::Jobs, 2, 10 * MINUTE));
        rows.extend(fixture.add(Table::Jobs, 1, 72 * HOUR));
        fixture.pass(HOUR);
        fixture.settle();
        assert!(fixture.files("open").len() <= 20, "{:?}", fixture.files("open"));
        assert!(fixture.committed.as_ref().unwrap().len() < 4000);
    }
    assert_eq!(fixture.files("tables/jobs").len(), 3);
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);
}

#[test]
fn the_manifest_does_not_grow_with_history() {
    let mut fixture = Fixture::new("");
    let mut sizes = (0..20).map(|_| {
        fixture.archive(Table::Jobs, 1);
        fixture.committed.as_ref().unwrap().len()
    });
    let first = sizes.next().unwrap();
    assert!(sizes.all(|size| size <= first + 8));
}

#[test]
fn a_drained_backlog_gives_its_space_back() {
    let mut fixture = Fixture::new("");
    let queued = fixture.add(Table::Jobs, 2000, 72 * HOUR);
    fixture.settle();
    assert_eq!(fixture.store.unsaved_bytes(), 0);
    let full = fixture.store.usage(Table::Jobs).bytes;
    fixture.apply(&[], &[], &queued[100..]);
    fixture.pass(10 * MINUTE);
    fixture.settle();
    assert!(fixture.store.usage(Table::Jobs).bytes < full / 5);
    assert_eq!(fixture.files("open").len(), 1);
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &queued[..100]);
}

#[test]
fn many_small_changes_take_little_memory() {
    let mut fixture = Fixture::new("");
    let rows: Vec<_> = (0..300).flat_map(|_| fixture.add(Table::Jobs, 1, HOUR)).collect();
    assert!(fixture.store.unsaved_bytes() < 300 * 1000);
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);
}

#[test]
fn spans_go_after_7_days_and_facts_after_90() {
    let mut fixture = Fixture::new("");
    fixture.add(Table::Jobs, 5, Duration::ZERO);
    fixture.archive(Table::Spans, 5);
    let mut counts_after = |days: u32| {
        fixture.pass(days * DAY);
        fixture.settle();
        [Table::Spans, Table::Jobs].map(|table| (fixture.count(table), fixture.published(table).len()))
    };
    assert_eq!(counts_after(5), [(5, 5), (5, 5)]);
    assert_eq!(counts_after(1), [(0, 0), (5, 5)]);
    assert_eq!(counts_after(82), [(0, 0), (5, 5)]);
    assert_eq!(counts_after(1), [(0, 0), (0, 0)]);
}

#[test]
fn an_expired_file_stays_until_its_last_reader_is_done() {
    let mut fixture = Fixture::new("");
    let rows = fixture.archive(Table::Spans, 5);
    let reader = fixture.store.snapshot();
    fixture.pass(7 * DAY);
    fixture.settle();
    assert_eq!(fixture.count(Table::Spans), 0);
    assert_holds(&reader, Table::Spans, &rows);
    drop(reader);
    fixture.reopen().unwrap();
    fixture.settle();
    assert_eq!(fixture.published(Table::Spans), []);
}

#[test]
fn a_wall_clock_that_jumps_deletes_nothing_early_and_keeps_nothing_for_ever() {
    let mut fixture = Fixture::new("");
    let true_time = fixture.wall_clock;
    let mut rows = fixture.archive(Table::Spans, 5);
    for wrong_time in [true_time + 3650 * DAY, true_time - 3650 * DAY] {
        fixture.wall_clock = wrong_time;
        rows.extend(fixture.archive(Table::Spans, 5));
    }
    fixture.wall_clock = true_time + 3 * DAY;
    fixture.settle();
    rows.sort();
    assert_holds(&fixture.store.snapshot(), Table::Spans, &rows);
    fixture.pass(7 * DAY);
    fixture.settle();
    assert_eq!(fixture.count(Table::Spans), 0);
}

#[test]
fn the_cap_deletes_the_oldest_spans_before_facts_of_their_age() {
    let mut fixture = Fixture::new("[storage]\nmax_size = '1MB'");
    let jobs = fixture.add(Table::Jobs, 100, Duration::ZERO);
    let mut spans = Vec::new();
    for _ in 0..12 {
        spans.extend(fixture.add(Table::Spans, 3000, Duration::ZERO));
        fixture.commit();
        fixture.pass(MINUTE);
        fixture.settle();
        let files = ["open", "tables/jobs", "tables/spans"].into_iter().flat_map(|folder| fixture.files(folder));
        assert!(files.map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 1_010_000);
    }
    let kept = fixture.count(Table::Spans);
    assert!((9000..spans.len()).contains(&kept), "{kept}");
    assert_eq!(fixture.published(Table::Spans), times_of(&spans[spans.len() - kept..]));
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &jobs);
}

#[test]
fn open_rows_over_the_cap_are_kept_and_reported() {
    let mut fixture = Fixture::new("[storage]\nmax_size = '1MB'");
    let queued = fixture.add(Table::Jobs, 5000, 72 * HOUR);
    fixture.settle();
    assert_eq!(fixture.count(Table::Jobs), 5000);
    assert!(fixture.problem("storage.max_size").is_some());
    fixture.apply(&[], &[], &queued);
    fixture.settle();
    assert_eq!(fixture.problem("storage.max_size"), None);
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (config, cause) in [
        ("url = 'https://example.com/bucket'", "s3://bucket/prefix"),
        ("url = 's3://key:hunter2@bucket'", "keys go under [storage.s3]"),
        ("s3.region = 'eu-west-1'", "without storage.url"),
        ("url = 's3://bucket'\ns3.access_key_id = 'id'", "both access_key_id and secret_access_key"),
        ("max_size = '5kB'", "at least 1MB"),
        ("retention.spans = '0s'", "storage.retention.spans"),
    ] {
        let error = format!("{:#}", Config::parse(&format!("[storage]\n{config}")).unwrap_err());
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
