//! Random operations, checked against a plain list of rows.

use std::collections::BTreeSet;
use std::time::Duration;

use queuelens::store::Snapshot;
use queuelens::tables::Table;
use queuelens::time::Uptime;
use rand::prelude::*;

use super::fixture::{Fixture, HOUR, MINUTE, Row, assert_holds, query, times, times_of};

const TABLES: [Table; 2] = [Table::Jobs, Table::Spans];
const CONFIG: &str = "[storage.retention]\njobs = '10y'\nspans = '10y'";

struct Run {
    fixture: Fixture,
    dice: StdRng,
    rows: Vec<Row>,
    committed: (Vec<Row>, Uptime),
    held: Option<(Snapshot, Vec<Row>)>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let (fixture, dice) = (Fixture::new(CONFIG), StdRng::seed_from_u64(seed));
        Self { fixture, dice, rows: Vec::new(), committed: Default::default(), held: None }
    }

    fn step(&mut self) {
        match self.dice.random_range(0..100) {
            0..35 => self.change(),
            35..55 => self.commit(),
            55..75 => {
                self.fixture.store.maintain(self.fixture.wall_clock).unwrap();
                self.check_published();
            }
            75..85 => {
                let time = *[MINUTE, 4 * MINUTE, 11 * MINUTE, 2 * HOUR, 30 * HOUR].choose(&mut self.dice).unwrap();
                self.fixture.pass(time);
            }
            // A checkpoint whose commit fails.
            85..87 => drop(self.fixture.store.checkpoint().unwrap()),
            87..88 => self.fixture.store.drain(),
            88..92 => self.crash(),
            _ => self.check_snapshots(),
        }
    }

    fn change(&mut self) {
        let share = *[0.0, 0.1, 0.9].choose(&mut self.dice).unwrap();
        let open_for = *[Duration::ZERO, 10 * MINUTE, 72 * HOUR].choose(&mut self.dice).unwrap();
        let added = self.fixture.rows(self.dice.random_range(1..12), open_for);
        self.rows.extend(&added);
        let is_replaced = |row: &mut Row| self.fixture.now < row.settles_at && self.dice.random_bool(share);
        let replaced: Vec<_> = self.rows.extract_if(.., is_replaced).collect();
        self.fixture.apply(&TABLES, &added, &replaced);
    }

    fn commit(&mut self) {
        self.fixture.commit();
        self.committed = (self.rows.clone(), self.fixture.now);
    }

    fn crash(&mut self) {
        self.held = None;
        (self.rows, self.fixture.now) = self.committed.clone();
        self.fixture.reopen().unwrap();
        self.check_published();
    }

    /// Checks the present, and that the snapshot taken last time still shows the past.
    fn check_snapshots(&mut self) {
        let present = (self.fixture.store.snapshot(), self.rows.clone());
        for (snapshot, rows) in self.held.replace(present.clone()).into_iter().chain([present]) {
            assert_holds(&snapshot, *TABLES.choose(&mut self.dice).unwrap(), &rows);
        }
    }

    fn check_published(&self) {
        let (rows, now) = &self.committed;
        let settled = BTreeSet::from_iter(times_of(rows.iter().filter(|row| row.settles_at <= *now)));
        for table in TABLES {
            let published = self.fixture.published(table);
            assert!(published.is_sorted_by(|a, b| a < b), "a row is published twice");
            assert!(published.iter().all(|time| settled.contains(time)), "an open or uncommitted row is published");
        }
    }

    fn finish(mut self) {
        self.check_snapshots();
        self.held = None;
        self.fixture.pass(73 * HOUR);
        self.fixture.store.drain();
        self.fixture.settle();
        for table in TABLES {
            assert_holds(&self.fixture.store.snapshot(), table, &self.rows);
            assert_eq!(self.fixture.published(table), times_of(&self.rows));
            assert_eq!(self.fixture.store.usage(table).open_rows, 0);
        }
        let left = self.fixture.files("open");
        assert!(left.len() <= 6, "more than two growing files and two lists in two copies: {left:?}");
        assert_eq!(self.fixture.health.problems().len(), 0);
    }
}

/// `STORE_SEEDS=500` runs more.
#[test]
fn every_row_is_seen_once_through_checkpoints_maintenance_and_crashes() {
    for seed in 0..std::env::var("STORE_SEEDS").map_or(4, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        (0..150).for_each(|_| run.step());
        run.finish();
    }
}

#[test]
fn readers_see_each_job_once_while_another_thread_maintains() {
    const JOBS: usize = 200;
    let mut fixture = Fixture::new(CONFIG);
    let mut open = fixture.add(Table::Jobs, JOBS, 72 * HOUR);
    let (store, wall_clock) = (fixture.store.clone(), fixture.wall_clock);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..60 {
                let replaced: Vec<_> = open.drain(..20).collect();
                let added = fixture.rows(20, if round % 2 == 0 { 72 * HOUR } else { HOUR });
                fixture.apply(&[Table::Jobs], &added, &replaced);
                open.extend(added);
                fixture.pass(3 * MINUTE);
                fixture.commit();
            }
        });
        let store = &store;
        let maintainer = scope.spawn(move || {
            while !writer.is_finished() {
                store.maintain(wall_clock).unwrap();
                std::thread::sleep(Duration::from_millis(2));
            }
        });
        while !maintainer.is_finished() {
            let found = times(&query(&store.snapshot(), "SELECT time FROM jobs").unwrap().rows);
            assert_eq!((found.len(), BTreeSet::from_iter(found).len()), (JOBS, JOBS));
        }
    });
    fixture.reopen().unwrap();
    assert_holds(&fixture.store.snapshot(), Table::Jobs, &open);
}
