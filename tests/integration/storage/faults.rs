//! Damaged files, and storage that fails.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use queuelens::config::Config;
use queuelens::tables::Table;

use super::fixture::{DAY, Fixture, HOUR, MINUTE, assert_holds, times_of};

const DAMAGE: &str = "damaged data";

type Harm = fn(&Path);

const HARMS: [Harm; 4] = [
    |path| flip_bit(path, |_| 100),
    |path| flip_bit(path, |size| size - 20),
    |path| fs::write(path, &fs::read(path).unwrap()[..200]).unwrap(),
    |path| fs::remove_file(path).unwrap(),
];

fn flip_bit(path: &Path, offset: fn(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let offset = offset(bytes.len());
    bytes[offset] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[track_caller]
fn assert_named_by_query_and_health(fixture: &Fixture, file: &Path) {
    let error = fixture.query("SELECT * FROM jobs").err().unwrap().to_string();
    assert!(error.contains(name(file)) && error.contains("is damaged"), "{error}");
    assert!(fixture.problem(DAMAGE).unwrap().contains(name(file)));
}

/// A bucket on a loopback port where nothing listens.
fn dead_bucket() -> String {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let keys = "access_key_id = 'id'\nsecret_access_key = 'hunter2'";
    format!("[storage]\nurl = 's3://bucket/prefix'\n[storage.s3]\nendpoint = 'http://{address}'\n{keys}")
}

#[test]
fn a_damaged_parquet_file_is_named_and_set_aside_until_a_sound_copy_is_back() {
    for harm in HARMS {
        let mut fixture = Fixture::new("");
        let (lost, kept) = (fixture.archive(Table::Jobs, 30), fixture.archive(Table::Jobs, 20));
        let file = fixture.files("tables/jobs").remove(0);
        let backup = fs::read(&file).unwrap();
        harm(&file);

        assert_named_by_query_and_health(&fixture, &file);
        assert_holds(&fixture.store.snapshot(), Table::Jobs, &kept);
        fixture.settle();
        assert_eq!(fixture.published(Table::Jobs), times_of(&kept));
        fixture.reopen().unwrap();
        assert!(fixture.problem(DAMAGE).unwrap().contains("its 30 rows of jobs"));

        fs::write(&file, backup).unwrap();
        fixture.settle();
        assert_holds(&fixture.store.snapshot(), Table::Jobs, &[lost, kept].concat());
        assert_eq!(fixture.problem(DAMAGE), None);
    }
}

#[test]
fn a_damaged_open_file_is_named_until_its_note_is_deleted() {
    for harm in HARMS {
        let mut fixture = Fixture::new("");
        fixture.add(Table::Jobs, 30, HOUR);
        fixture.commit();
        let file = fixture.files("open").remove(0);
        let kept = fixture.add(Table::Jobs, 20, HOUR);
        fixture.commit();
        harm(&file);
        fixture.reopen().unwrap();

        assert_named_by_query_and_health(&fixture, &file);
        fixture.pass(2 * HOUR);
        fixture.settle();
        assert_holds(&fixture.store.snapshot(), Table::Jobs, &kept);
        assert!(fixture.problem(DAMAGE).is_some());
        fs::remove_file(fixture.files("damaged").pop().unwrap()).unwrap();
        fixture.settle();
        assert_eq!(fixture.problem(DAMAGE), None);
    }
}

#[test]
fn a_damaged_local_copy_is_made_good_from_the_published_one() {
    let mut fixture = Fixture::new("");
    let mut rows = fixture.add(Table::Jobs, 30, Duration::ZERO);
    fixture.pass(10 * MINUTE);
    fixture.settle();
    flip_bit(&fixture.files("open")[0], |_| 100);
    rows.extend(fixture.add(Table::Jobs, 20, Duration::ZERO));
    fixture.pass(10 * MINUTE);
    assert!(format!("{:#}", fixture.try_settle().unwrap_err()).contains("is damaged"));

    fixture.pass(10 * MINUTE);
    fixture.settle();
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);
    assert_eq!(fixture.published(Table::Jobs), times_of(&rows));
    assert_eq!(fixture.health.problems().len(), 0);
}

#[test]
fn the_list_of_files_outlives_damage_to_one_copy_and_is_never_taken_for_empty() {
    let mut fixture = Fixture::new("");
    let rows = fixture.archive(Table::Jobs, 5);
    let copies = fixture.files("open");
    for copy in &copies {
        flip_bit(copy, |_| 10);
        fixture.reopen().unwrap();
        assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);
        flip_bit(copy, |_| 10);
    }
    copies.iter().for_each(|copy| flip_bit(copy, |_| 10));
    assert!(fixture.reopen().unwrap_err().to_string().contains(name(&copies[0])));
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let mut fixture = Fixture::new("");
    fixture.add(Table::Jobs, 5, HOUR);
    fixture.commit();
    fixture.committed.as_mut().unwrap()[0] = 2;
    assert!(fixture.reopen().unwrap_err().to_string().contains("format 2"));
    assert_eq!(fixture.files("open").len(), 1);
}

#[test]
fn rows_outlast_a_checkpoint_that_cannot_write() {
    let mut fixture = Fixture::new("");
    let rows = fixture.add(Table::Jobs, 5, HOUR);
    let open = fixture.dir.path().join("open");
    fs::remove_dir(&open).unwrap();
    assert!(format!("{:#}", fixture.store.checkpoint().unwrap_err()).contains("cannot write rows of jobs"));
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);

    fs::create_dir(&open).unwrap();
    fixture.commit();
    fixture.reopen().unwrap();
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);
}

#[test]
fn publishing_resumes_by_itself_after_a_failure() {
    let mut fixture = Fixture::new("");
    let obstacle = fixture.dir.path().join("tables");
    fs::write(&obstacle, "").unwrap();
    let mut rows = Vec::new();
    for _ in 0..3 {
        rows.extend(fixture.add(Table::Jobs, 5, Duration::ZERO));
        fixture.pass(DAY);
        fixture.try_settle().unwrap_err();
    }
    assert!(fixture.problem("storage").unwrap().contains("tables/jobs"));
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);

    fs::remove_file(&obstacle).unwrap();
    fixture.settle();
    assert_eq!(fixture.published(Table::Jobs), times_of(&rows));
    assert_eq!(fixture.problem("storage"), None);
}

#[test]
fn rows_stay_readable_on_local_disk_while_the_bucket_is_down() {
    let mut fixture = Fixture::new(&dead_bucket());
    let rows = fixture.add(Table::Jobs, 5, Duration::ZERO);
    fixture.pass(10 * MINUTE);
    fixture.try_settle().unwrap_err();
    let problem = fixture.problem("storage").unwrap();
    assert!(problem.contains("s3://bucket/prefix/tables/jobs/") && !problem.contains("hunter2"), "{problem}");
    fixture.reopen().unwrap();
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);
    assert_eq!(fixture.store.usage(Table::Jobs).unpublished_files, 1);
}

#[test]
fn a_new_url_is_refused_unless_the_history_is_there() {
    let mut fixture = Fixture::new("");
    fixture.archive(Table::Jobs, 5);
    fixture.config = Config::parse(&dead_bucket()).unwrap().storage;
    assert!(fixture.reopen().unwrap_err().to_string().contains("storage.url"));
}

#[test]
fn a_published_copy_that_is_lost_while_its_file_grows_costs_no_rows() {
    let mut fixture = Fixture::new("");
    let rows = fixture.add(Table::Jobs, 5, Duration::ZERO);
    fixture.pass(10 * MINUTE);
    fixture.settle();
    fs::remove_file(&fixture.files("tables/jobs")[0]).unwrap();
    fixture.pass(DAY);
    fixture.settle();
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &rows);
    assert_eq!(fixture.published(Table::Jobs), times_of(&rows));
}
