//! How much each table takes, for `/metrics`.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;

use super::Store;
use crate::tables::Table;

/// What one table has in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub files: u64,
    pub bytes: u64,
    /// Rows that are not yet in Parquet, replaced ones included.
    pub open_rows: u64,
    /// Parquet files whose latest state is not yet under `tables/`.
    pub unpublished_files: u64,
}

impl Store {
    pub fn usage(&self, table: Table) -> Usage {
        let manifest = self.manifest();
        let local = manifest.files(table);
        let files = || manifest.parquet_files(table).chain(local.open.iter().map(|open| &open.file));
        Usage {
            files: files().count() as u64,
            bytes: files().map(|file| file.size()).sum(),
            open_rows: local.open.iter().map(|open| open.volume().rows).sum(),
            unpublished_files: local.outgoing.iter().filter(|outgoing| !outgoing.published).count() as u64,
        }
    }
}

/// The usage of whichever store was opened last. Clones show the same.
#[derive(Clone, Debug, Default)]
pub struct Gauges(Arc<Mutex<Weak<Store>>>);

impl Gauges {
    pub fn show(&self, store: &Arc<Store>) {
        *self.0.lock() = Arc::downgrade(store);
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let Some(store) = self.0.lock().upgrade() else { return Ok(()) };
        let usage = Table::ALL.map(|table| store.usage(table));
        let gauges = [
            ("storage_files", "Files that hold the table.", usage.map(|of| of.files)),
            ("storage_bytes", "Size of the files that hold the table.", usage.map(|of| of.bytes)),
            ("storage_open_rows", "Stored rows that are not yet in Parquet.", usage.map(|of| of.open_rows)),
            (
                "storage_unpublished_files",
                "Parquet files that wait to be published.",
                usage.map(|of| of.unpublished_files),
            ),
        ];
        for (name, help, values) in gauges {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (table, value) in Table::ALL.into_iter().zip(values) {
                ConstGauge::new(value as i64).encode(family.encode_family(&[("table", table.name())])?)?;
            }
        }
        Ok(())
    }
}
