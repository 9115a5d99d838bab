//! Scans read little, and leave out nothing that matches.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{RecordBatch, StringArray};
use queuelens::store::{Change, Rows};
use queuelens::tables::Table;

use super::fixture::{Fixture, HOUR, MINUTE, Row, assert_holds, batch, times, times_of};

/// Rows in every place that a row can be: finished files, a growing file, an open file and memory.
fn scattered() -> (Fixture, Vec<Row>) {
    let mut fixture = Fixture::new("");
    let mut rows: Vec<_> = (0..3).flat_map(|_| fixture.archive(Table::Attempts, 300)).collect();
    rows.extend(fixture.add(Table::Attempts, 300, Duration::ZERO));
    fixture.pass(10 * MINUTE);
    fixture.settle();
    rows.extend(fixture.add(Table::Attempts, 300, HOUR));
    fixture.commit();
    rows.extend(fixture.add(Table::Attempts, 300, HOUR));
    (fixture, rows)
}

/// Checks which rows a filter gives, and returns how many were read for it.
#[track_caller]
fn scanned(fixture: &Fixture, rows: &[Row], filter: &str, matches: impl Fn(&Row) -> bool) -> usize {
    let answer = fixture.query(&format!("SELECT * FROM attempts WHERE {filter} ORDER BY time")).unwrap();
    assert_eq!(times(&answer.rows), times_of(rows.iter().filter(|row| matches(row))), "{filter}");
    answer.rows_scanned
}

#[test]
fn a_range_of_either_clock_reads_only_the_files_in_it() {
    let (fixture, rows) = scattered();
    for part in rows.chunks(300) {
        let (first, last) = (part[0].time, part[299].time);
        for clock in ["time", "observed_at"] {
            let filter = format!("{clock} BETWEEN '{first}' AND '{last}'");
            assert_eq!(scanned(&fixture, &rows, &filter, |row| part.contains(row)), 300);
        }
        assert_eq!(scanned(&fixture, &rows, &format!("'{last}' = time"), |row| row.time == last), 300);
    }
}

#[test]
fn a_look_up_by_id_reads_only_where_the_id_is() {
    let (fixture, rows) = scattered();
    for wanted in rows.chunks(300).map(|part| part.iter().find(|row| row.version % 7 == 3).unwrap()) {
        for column in ["job_id", "job_key", "trace_id"] {
            let filter = format!("{column} = '{}'", wanted.id(column));
            assert!(scanned(&fixture, &rows, &filter, |row| row == wanted) <= 600);
        }
    }
    let wanted = [0, 1, 2, 3, 1799].map(|index| rows[index]);
    let filter = format!("job_id IN ('{}')", wanted.map(|row| row.id("job_id")).join("', '"));
    assert!(scanned(&fixture, &rows, &filter, |row| wanted.contains(row)) <= 900);
    assert!(scanned(&fixture, &rows, "job_id = 'no such job'", |_| false) <= 300);
}

#[test]
fn bloom_filters_miss_no_id() {
    let (fixture, rows) = scattered();
    for row in rows[..900].iter().step_by(20) {
        let answer = fixture.query(&format!("SELECT time FROM attempts WHERE job_id = '{}'", row.id("job_id")));
        assert_eq!(times(&answer.unwrap().rows), [row.time]);
    }
}

#[test]
fn filters_that_say_what_is_absent_leave_nothing_out() {
    let (fixture, rows) = scattered();
    let (one, edge) = (rows[5], rows[600].time);
    let id = one.id("job_id");
    scanned(&fixture, &rows, &format!("job_id <> '{id}'"), |row| *row != one);
    scanned(&fixture, &rows, &format!("job_id NOT IN ('{id}', 'a', 'b', 'c', 'd')"), |row| *row != one);
    scanned(&fixture, &rows, &format!("job_id = '{id}' OR attempt > 1500"), |row| *row == one || row.version > 1500);
    scanned(&fixture, &rows, &format!("NOT (time < '{edge}' AND queue = 'ai')"), |row| {
        !(row.time < edge && row.queue() == "ai")
    });
    scanned(&fixture, &rows, &format!("time + INTERVAL '2 days' > '{edge}'"), |row| row.time + 48 * HOUR > edge);
    scanned(&fixture, &rows, "upper(queue) = 'AI'", |row| row.queue() == "ai");
    let second = |row: &Row| row.time.0 / 1_000_000_000;
    let filter = format!("arrow_cast(time, 'Timestamp(s)') <= to_timestamp_seconds({})", second(&rows[600]));
    scanned(&fixture, &rows, &filter, |row| second(row) <= second(&rows[600]));
}

#[test]
fn joins_subqueries_and_searches_for_the_latest_rows_prune_as_they_run() {
    let (mut fixture, rows) = scattered();
    fixture.apply(&[Table::Jobs], &rows[400..401], &[]);
    fixture.commit();
    for filter in ["job_key IN (SELECT job_key FROM jobs)", "job_key = (SELECT max(job_key) FROM jobs)"] {
        assert!(scanned(&fixture, &rows, filter, |row| *row == rows[400]) <= 601, "{filter}");
    }
    let latest = fixture.query("SELECT * FROM attempts ORDER BY time DESC LIMIT 2").unwrap();
    assert_eq!(times(&latest.rows), [rows[1799].time, rows[1798].time]);
    assert!(latest.rows_scanned <= 900);
}

#[test]
fn a_queue_reads_only_its_zones_of_a_file() {
    let mut fixture = Fixture::new("");
    let rows = fixture.archive(Table::Attempts, 16_384);
    assert_eq!(scanned(&fixture, &rows, "queue = 'ai'", |row| row.queue() == "ai"), 4096);
}

#[test]
fn large_row_groups_keep_their_cells_and_filters_when_compaction_copies_them() {
    let mut fixture = Fixture::new("");
    let mut rows = Vec::new();
    for count in [50, 33_000, 50, 33_000] {
        rows.extend(fixture.add(Table::Spans, count, Duration::ZERO));
        fixture.pass(10 * MINUTE);
        fixture.settle();
    }
    assert_eq!(fixture.files("tables/spans").len(), 1);
    assert_holds(&fixture.store.snapshot(), Table::Spans, &rows);
    for row in [rows[0], rows[20_000], rows[60_000]] {
        let sql = format!("SELECT * FROM spans WHERE trace_id = '{}' AND duration_ms > 0", row.id("trace_id"));
        let answer = fixture.query(&sql).unwrap();
        assert!(answer.rows == batch(Table::Spans, &[row]));
        assert!(answer.rows_scanned <= 33_100);
    }
}

#[test]
fn a_range_of_finishing_times_prunes_and_keeps_the_unfinished_findable() {
    let mut fixture = Fixture::new("");
    let (_, recent) = (fixture.archive(Table::Jobs, 70), fixture.archive(Table::Jobs, 70));
    let finished = fixture.query(&format!("SELECT time FROM jobs WHERE finished_at >= '{}'", recent[0].time)).unwrap();
    assert_eq!((finished.rows.num_rows(), finished.rows_scanned), (60, 70));
    assert_eq!(fixture.query("SELECT time FROM jobs WHERE finished_at IS NULL").unwrap().rows.num_rows(), 20);
}

#[test]
fn a_range_and_a_queue_give_their_rows_exactly_wherever_zones_end() {
    let mut fixture = Fixture::new("");
    let mut rows = fixture.archive(Table::Attempts, 40_001);
    rows.extend(fixture.add(Table::Attempts, 5000, HOUR));
    fixture.commit();
    rows.extend(fixture.add(Table::Attempts, 50, HOUR));
    for (first, last) in [(0, 45_050), (1, 16_384), (16_383, 16_385), (9_000, 42_000), (44_000, 45_020), (7, 6)] {
        let (from, to) = (rows[first].time, rows[last].time);
        for queue in [None, Some("high"), Some("bulk"), Some("none")] {
            let of_queue = queue.map(|queue| format!("AND queue = '{queue}'")).unwrap_or_default();
            let in_queue = || rows.iter().filter(|row| queue.is_none_or(|queue| row.queue() == queue));
            let closed =
                format!("SELECT time FROM attempts WHERE time BETWEEN '{from}' AND '{to}' {of_queue} ORDER BY 1");
            let expected = times_of(in_queue().filter(|row| from <= row.time && row.time <= to));
            assert!(times(&fixture.query(&closed).unwrap().rows) == expected, "{closed}");

            let open = format!("SELECT count(*) FROM attempts WHERE time > '{from}' AND time < '{to}' {of_queue}");
            let expected = in_queue().filter(|row| from < row.time && row.time < to).count();
            assert_eq!(fixture.number(&open), expected, "{open}");
        }
    }
    assert_eq!(
        fixture.number("SELECT count(*) FROM (SELECT * FROM attempts WHERE queue = 'ai') WHERE queue = 'high'"),
        0
    );
}

#[test]
fn a_row_without_a_queue_is_in_none() {
    let mut fixture = Fixture::new("");
    let rows = fixture.rows(2, Duration::ZERO);
    let (schema, mut columns, _) = batch(Table::Attempts, &rows).into_parts();
    columns[schema.index_of("queue").unwrap()] = Arc::new(StringArray::from(vec![Some(""), None]));
    let batch = RecordBatch::try_new(schema, columns).unwrap();
    let rows = vec![Rows { table: Table::Attempts, batch, versions: vec![1, 2], settles_at: vec![fixture.now; 2] }];
    fixture.store.apply(Change { rows, replaced: Vec::new(), now: fixture.now });
    for _ in 0..2 {
        assert_eq!(fixture.number("SELECT count(*) FROM attempts WHERE queue = ''"), 1);
        fixture.pass(10 * MINUTE);
        fixture.settle();
    }
    assert_eq!(fixture.published(Table::Attempts).len(), 2);
}
