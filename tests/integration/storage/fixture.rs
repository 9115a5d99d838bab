//! A store on a virtual clock, and rows whose every cell follows from a few numbers.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampNanosecondArray,
};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, TimestampNanosecondType};
use datafusion::parquet::arrow::ProjectionMask;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use queuelens::config::Config;
use queuelens::config::storage::StorageConfig;
use queuelens::health::Health;
use queuelens::store::{Change, Rows, Snapshot, Store};
use queuelens::tables::Table;
use queuelens::time::{Timestamp, Uptime};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);
pub const QUEUES: [&str; 4] = ["high", "default", "ai", "bulk"];
const EPOCH: Timestamp = Timestamp(1_790_000_000_000_000_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// Unique, so it also identifies the row.
    pub time: Timestamp,
    pub version: u64,
    pub settles_at: Uptime,
}

impl Row {
    pub fn id(&self, column: &str) -> String {
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64_with_seed(column.as_bytes(), self.version))
    }

    pub fn queue(&self) -> &'static str {
        QUEUES[self.version as usize % QUEUES.len()]
    }
}

pub fn batch(table: Table, rows: &[Row]) -> RecordBatch {
    let column = |field: &Arc<Field>| -> ArrayRef {
        let name = field.name().as_str();
        let is_null = |row: &Row| field.is_nullable() && name != "queue" && row.version % 7 == name.len() as u64 % 7;
        let rows = rows.iter().map(|row| (!is_null(row)).then_some(row));
        let text = |row: &Row| match name {
            "queue" => row.queue().to_owned(),
            "resource" => format!(r#"{{"host": {}, "padding": "{}"}}"#, row.version % 3, "é".repeat(40)),
            _ if name.ends_with("_id") || name.ends_with("_key") => row.id(name),
            _ => ["", "a", "b"][row.version as usize % 3].to_owned(),
        };
        match field.data_type() {
            DataType::Utf8 => Arc::new(StringArray::from_iter(rows.map(|row| row.map(text)))),
            DataType::Boolean => Arc::new(BooleanArray::from_iter(rows.map(|row| Some(row?.version % 2 == 0)))),
            DataType::Int64 => Arc::new(Int64Array::from_iter(rows.map(|row| Some(row?.version as i64)))),
            DataType::Float64 => {
                Arc::new(Float64Array::from_iter(rows.map(|row| Some((row?.version * 1_234_567) as f64 / 1e6))))
            }
            _ => Arc::new(TimestampNanosecondArray::from_iter(rows.map(|row| Some(row?.time.0))).with_timezone("UTC")),
        }
    };
    RecordBatch::try_new(table.schema(), table.schema().fields().iter().map(column).collect()).unwrap()
}

pub struct Fixture {
    pub store: Arc<Store>,
    pub health: Health,
    pub config: StorageConfig,
    pub now: Uptime,
    pub wall_clock: Timestamp,
    pub committed: Option<Vec<u8>>,
    next_version: u64,
    pub dir: TempDir,
}

impl Fixture {
    pub fn new(config: &str) -> Self {
        let (dir, health) = (TempDir::new().unwrap(), Health::default());
        let config = Config::parse(config).unwrap().storage;
        let store = Store::open(dir.path(), &config, None, health.clone()).unwrap();
        Self { store, health, config, now: Uptime(0), wall_clock: EPOCH, committed: None, next_version: 0, dir }
    }

    /// Opens the last committed state, as after a crash.
    pub fn reopen(&mut self) -> anyhow::Result<()> {
        self.health = Health::default();
        self.store = Store::open(self.dir.path(), &self.config, self.committed.as_deref(), self.health.clone())?;
        Ok(())
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
        self.wall_clock = self.wall_clock + time;
        self.apply(&[], &[], &[]);
    }

    /// New rows, a millisecond apart.
    pub fn rows(&mut self, count: usize, open_for: Duration) -> Vec<Row> {
        let mut row = || {
            self.next_version += 1;
            self.wall_clock = self.wall_clock + Duration::from_millis(1);
            Row { time: self.wall_clock, version: self.next_version, settles_at: self.now + open_for }
        };
        (0..count).map(|_| row()).collect()
    }

    pub fn apply(&self, tables: &[Table], rows: &[Row], replaced: &[Row]) {
        let rows_of = |table: &Table| Rows {
            table: *table,
            batch: batch(*table, rows),
            versions: rows.iter().map(|row| row.version).collect(),
            settles_at: rows.iter().map(|row| row.settles_at).collect(),
        };
        let replaced = replaced.iter().map(|row| row.version).collect();
        self.store.apply(Change { rows: tables.iter().map(rows_of).collect(), replaced, now: self.now });
    }

    pub fn add(&mut self, table: Table, count: usize, open_for: Duration) -> Vec<Row> {
        let rows = self.rows(count, open_for);
        self.apply(&[table], &rows, &[]);
        rows
    }

    pub fn commit(&mut self) {
        self.committed = Some(self.store.checkpoint().unwrap());
        self.store.committed();
    }

    /// Takes turns at checkpoints and maintenance until nothing is left to do.
    pub fn try_settle(&mut self) -> anyhow::Result<()> {
        for _ in 0..10 {
            self.commit();
            self.store.maintain(self.wall_clock)?;
            if !self.store.has_news() {
                return Ok(());
            }
        }
        panic!("maintenance does not come to rest");
    }

    pub fn settle(&mut self) {
        self.try_settle().unwrap();
    }

    /// Adds final rows, and takes them all the way to a finished file under `tables/`.
    pub fn archive(&mut self, table: Table, count: usize) -> Vec<Row> {
        let rows = self.add(table, count, Duration::ZERO);
        self.commit();
        for time in [10 * MINUTE, DAY] {
            self.pass(time);
            self.settle();
        }
        rows
    }

    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.dir.path().join(folder)).into_iter().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    /// The rows that another program finds under `tables/`.
    pub fn published(&self, table: Table) -> Vec<Timestamp> {
        let read = |path: PathBuf| {
            let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
            let time = ProjectionMask::columns(reader.parquet_schema(), ["time"]);
            reader.with_projection(time).build().unwrap().flat_map(|batch| times(&batch.unwrap()))
        };
        let mut times: Vec<_> = self.files(&format!("tables/{}", table.name())).into_iter().flat_map(read).collect();
        times.sort();
        times
    }

    pub fn query(&self, sql: &str) -> datafusion::error::Result<Answer> {
        query(&self.store.snapshot(), sql)
    }

    pub fn count(&self, table: Table) -> usize {
        self.number(&format!("SELECT count(*) FROM {}", table.name()))
    }

    pub fn number(&self, sql: &str) -> usize {
        self.query(sql).unwrap().rows.column(0).as_primitive::<Int64Type>().value(0) as usize
    }

    pub fn problem(&self, component: &str) -> Option<String> {
        self.health.problems().remove(component)
    }
}

pub struct Answer {
    pub rows: RecordBatch,
    pub rows_scanned: usize,
}

pub fn query(snapshot: &Snapshot, sql: &str) -> datafusion::error::Result<Answer> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    fn rows_scanned(plan: &Arc<dyn ExecutionPlan>) -> usize {
        let own = plan.metrics().and_then(|metrics| metrics.sum_by_name("rows_scanned"));
        own.map_or(0, |rows| rows.as_usize()) + plan.children().into_iter().map(rows_scanned).sum::<usize>()
    }
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(3));
    for table in Table::ALL {
        context.register_table(table.name(), snapshot.provider(table))?;
    }
    RUNTIME.block_on(async {
        let plan = context.sql(sql).await?.create_physical_plan().await?;
        let rows = concat_batches(&plan.schema(), &collect(plan.clone(), context.task_ctx()).await?)?;
        Ok(Answer { rows, rows_scanned: rows_scanned(&plan) })
    })
}

pub fn times(batch: &RecordBatch) -> Vec<Timestamp> {
    batch["time"].as_primitive::<TimestampNanosecondType>().values().iter().copied().map(Timestamp).collect()
}

pub fn times_of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<Timestamp> {
    rows.into_iter().map(|row| row.time).collect()
}

/// Compares every cell. `expected` is in order of time.
#[track_caller]
pub fn assert_holds(snapshot: &Snapshot, table: Table, expected: &[Row]) {
    let found = query(snapshot, &format!("SELECT * FROM {} ORDER BY time", table.name())).unwrap().rows;
    assert_eq!(times(&found), times_of(expected));
    assert!(found == batch(table, expected), "the right rows of {} have wrong cells", table.name());
}
