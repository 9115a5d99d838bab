//! The engine and SQL in this process, on a virtual clock, for what would take hours through the real binary.

use std::time::Duration;

use bytes::Bytes;
use queuelens::config::Config;
use queuelens::engine::Engine;
use queuelens::health::Health;
use queuelens::log::{Entry, Record};
use queuelens::query::{Params, Queries};
use queuelens::time::Timestamp;
use serde_json::Value;
use tempfile::TempDir;

const TICK: Duration = Duration::from_secs(5);

pub struct Rig {
    engine: Option<Engine>,
    pub now: Timestamp,
    pub checkpoint_every: Duration,
    pub health: Health,
    checkpointed: Timestamp,
    /// What a log would hold since the last checkpoint.
    log: Vec<Record>,
    config: Config,
    runtime: tokio::runtime::Runtime,
    pub folder: TempDir,
}

impl Rig {
    pub fn new(config: &str, now: Timestamp) -> Self {
        let (folder, health) = (tempfile::tempdir().unwrap(), Health::default());
        let mut rig = Self {
            engine: Some(Engine::open(folder.path(), &Config::default(), health.clone()).unwrap()),
            now,
            checkpoint_every: Duration::from_secs(120),
            health,
            checkpointed: now,
            log: Vec::new(),
            config: Config::default(),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            folder,
        };
        rig.apply(Entry::Started);
        rig.configure(config);
        rig
    }

    pub fn engine(&mut self) -> &mut Engine {
        self.engine.as_mut().unwrap()
    }

    pub fn configure(&mut self, config: &str) {
        self.config = Config::parse(config).unwrap();
        self.apply(Entry::Configured(self.config.policy_text().to_owned()));
    }

    pub fn apply(&mut self, entry: Entry) {
        let record = Record { at: self.now, entry };
        self.log.push(record.clone());
        self.engine().apply(record).unwrap();
    }

    pub fn send(&mut self, request: impl Into<Bytes>) {
        self.apply(Entry::Spans { application: "default".into(), imported: false, request: request.into() });
    }

    pub fn send_at(&mut self, at: Timestamp, request: impl Into<Bytes>) {
        self.wait(at.since(self.now));
        self.send(request);
    }

    pub fn wait(&mut self, time: Duration) {
        let until = self.now + time;
        // Longer waits take the longest steps that still count as uptime.
        let tick = if time > TICK * 60 { TICK * 6 } else { TICK };
        while self.now + tick <= until {
            self.now = self.now + tick;
            self.apply(Entry::Tick);
            self.checkpoint_if_due();
        }
        self.now = until;
        self.checkpoint_if_due();
    }

    fn checkpoint_if_due(&mut self) {
        if self.now >= self.checkpointed + self.checkpoint_every {
            self.checkpoint();
        }
    }

    pub fn checkpoint(&mut self) {
        self.engine().checkpoint().unwrap();
        self.checkpointed = self.now;
        self.log.clear();
    }

    /// Forgets all that is in memory, stays down for a while, and recovers.
    pub fn crash(&mut self, downtime: Duration) {
        self.engine = None;
        self.engine = Some(Engine::open(self.folder.path(), &Config::default(), self.health.clone()).unwrap());
        for record in self.log.clone() {
            self.engine().apply(record).unwrap();
        }
        self.now = self.now + downtime;
        self.apply(Entry::Started);
    }

    pub fn sql(&mut self, sql: &str) -> Vec<Value> {
        self.engine().publish().unwrap();
        let queries = Queries::over(self.engine().store(), self.config.clone()).unwrap().at(self.now);
        let rows =
            self.runtime.block_on(queries.rows(sql, &Params::new())).unwrap_or_else(|error| panic!("{sql}: {error}"));
        rows.into_iter().map(Value::Object).collect()
    }

    /// Each row's values, joined by spaces.
    pub fn lines(&mut self, sql: &str) -> Vec<String> {
        let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let line = |row: &Value| row.as_object().unwrap().values().map(cell).collect::<Vec<_>>().join(" ");
        self.sql(sql).iter().map(line).collect()
    }

    /// The fact tables in a fixed order, without the columns that tell of arrival or sampling.
    pub fn facts(&mut self) -> Vec<String> {
        let tables = ["jobs", "attempts", "llm_calls"].map(|table| self.sql(&format!("SELECT * FROM {table}")));
        let mut rows: Vec<_> = tables
            .into_iter()
            .flatten()
            .map(|mut row| {
                let varies = ["observed_at", "reported_at", "kept", "sample_weight"];
                row.as_object_mut().unwrap().retain(|column, _| !varies.contains(&column.as_str()));
                row.to_string()
            })
            .collect();
        rows.sort();
        rows
    }
}

/// Shows the first rows that differ, not two whole tables.
#[track_caller]
pub fn assert_same_rows(found: &[String], expected: &[String], what: &str) {
    let only = |these: &[String], those: &[String]| {
        these.iter().filter(|row| those.binary_search(row).is_err()).take(2).cloned().collect::<Vec<_>>().join("\n")
    };
    let (count, expected_count) = (found.len(), expected.len());
    assert!(
        found == expected,
        "{what}: {count} rows for {expected_count}\nfound:\n{}\nexpected:\n{}",
        only(found, expected),
        only(expected, found)
    );
}
