//! Rows on their way to the store.

use datafusion::arrow::array::RecordBatch;

use crate::dialects::signal::Name;
use crate::state::Shown;
use crate::store::{Change, Rows};
use crate::tables::{AttemptsBuilder, JobsBuilder, LlmCallsBuilder, Outcome, SpanRow, SpansBuilder, Table};
use crate::time::Uptime;

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Facts {
    pub jobs: JobsBuilder,
    pub attempts: AttemptsBuilder,
    pub calls: LlmCallsBuilder,
}

/// What the metrics have not yet been told of an attempt.
pub struct Finished {
    pub queue: Option<Name>,
    pub wait_ms: Option<f64>,
    pub outcome: Option<Outcome>,
    pub exec_ms: Option<f64>,
    pub skewed: bool,
    pub empty: bool,
    pub input_tokens: i64,
    pub output_tokens: i64,
    pub cost_usd: f64,
}

#[derive(Default)]
struct Stamps {
    versions: Vec<u64>,
    settles_at: Vec<Uptime>,
}

#[derive(Default)]
pub struct Output {
    facts: Facts,
    spans: SpansBuilder,
    span_bytes: usize,
    /// By table.
    stamps: [Stamps; 4],
    full: Vec<Rows>,
    full_bytes: usize,
    replaced: Vec<u64>,
    /// Shared by the rows of this change that will never be replaced.
    lasting_version: Option<u64>,
    pub next_version: u64,
    pub finished: Vec<Finished>,
}

impl Output {
    pub fn new(next_version: u64) -> Self {
        Self { next_version, ..Self::default() }
    }

    pub fn new_version(&mut self) -> u64 {
        self.next_version += 1;
        self.next_version
    }

    pub fn replace(&mut self, version: u64) {
        self.replaced.push(version);
    }

    /// Gives the rows that `write` pushes one new version.
    pub(super) fn write_facts(&mut self, settles_at: Uptime, write: impl FnOnce(&mut Facts)) -> u64 {
        write(&mut self.facts);
        let version = self.new_version();
        let Facts { jobs, attempts, calls } = &self.facts;
        for (table, rows) in
            [(Table::Jobs, jobs.len()), (Table::Attempts, attempts.len()), (Table::LlmCalls, calls.len())]
        {
            self.stamp(table, rows, version, settles_at);
        }
        version
    }

    pub fn write_span(&mut self, row: &SpanRow<'_>, replaceable: Option<Shown>) {
        let Shown { version, settles_at } = replaceable.unwrap_or_else(|| {
            let version = self.lasting_version.unwrap_or_else(|| self.new_version());
            Shown { version: *self.lasting_version.insert(version), settles_at: Uptime(0) }
        });
        self.spans.push(row);
        self.span_bytes +=
            row.attributes.len() + row.resource.0.len() + row.scope.0.len() + row.events.len() + row.links.len();
        self.stamp(Table::Spans, self.spans.len(), version, settles_at);
        if self.span_bytes > BATCH_BYTES {
            self.finish(Table::Spans);
        }
    }

    fn stamp(&mut self, table: Table, rows: usize, version: u64, settles_at: Uptime) {
        let stamps = &mut self.stamps[table as usize];
        stamps.versions.resize(rows, version);
        stamps.settles_at.resize(rows, settles_at);
        if rows >= BATCH_ROWS {
            self.finish(table);
        }
    }

    fn finish(&mut self, table: Table) {
        let Stamps { versions, settles_at } = std::mem::take(&mut self.stamps[table as usize]);
        if versions.is_empty() {
            return;
        }
        let batch: RecordBatch = match table {
            Table::Jobs => self.facts.jobs.finish(),
            Table::Attempts => self.facts.attempts.finish(),
            Table::LlmCalls => self.facts.calls.finish(),
            Table::Spans => {
                self.span_bytes = 0;
                self.spans.finish()
            }
        };
        self.full_bytes += batch.get_array_memory_size();
        self.full.push(Rows { table, batch, versions, settles_at });
    }

    /// About how much waits for [`Self::take`].
    pub fn bytes(&self) -> usize {
        self.full_bytes
    }

    pub fn take(&mut self, now: Uptime) -> Change {
        Table::ALL.into_iter().for_each(|table| self.finish(table));
        (self.full_bytes, self.lasting_version) = (0, None);
        Change { rows: std::mem::take(&mut self.full), replaced: std::mem::take(&mut self.replaced), now }
    }
}
