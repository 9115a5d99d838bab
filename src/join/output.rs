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

/// Rows that are likely to go to the same kind of file, so that the store seldom has to take a batch apart.
#[derive(Default)]
struct Batches {
    facts: Facts,
    spans: SpansBuilder,
    span_bytes: usize,
    /// By table.
    stamps: [Stamps; 4],
    full: Vec<Rows>,
    full_bytes: usize,
}

#[derive(Default)]
pub struct Output {
    lasting: Batches,
    /// Rows that may well be replaced.
    provisional: Batches,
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

    fn batches(&mut self, is_provisional: bool) -> &mut Batches {
        if is_provisional { &mut self.provisional } else { &mut self.lasting }
    }

    /// Gives the rows that `write` pushes one new version.
    pub(super) fn write_facts(
        &mut self,
        settles_at: Uptime,
        is_provisional: bool,
        write: impl FnOnce(&mut Facts),
    ) -> u64 {
        let version = self.new_version();
        let batches = self.batches(is_provisional);
        write(&mut batches.facts);
        let Facts { jobs, attempts, calls } = &batches.facts;
        for (table, rows) in
            [(Table::Jobs, jobs.len()), (Table::Attempts, attempts.len()), (Table::LlmCalls, calls.len())]
        {
            batches.stamp(table, rows, version, settles_at);
        }
        version
    }

    pub fn write_span(&mut self, row: &SpanRow<'_>, replaceable: Option<Shown>) {
        let Shown { version, settles_at } = replaceable.unwrap_or_else(|| {
            let version = self.lasting_version.unwrap_or_else(|| self.new_version());
            Shown { version: *self.lasting_version.insert(version), settles_at: Uptime(0) }
        });
        let batches = self.batches(replaceable.is_some());
        batches.spans.push(row);
        batches.span_bytes +=
            row.attributes.len() + row.resource.0.len() + row.scope.0.len() + row.events.len() + row.links.len();
        batches.stamp(Table::Spans, batches.spans.len(), version, settles_at);
        if batches.span_bytes > BATCH_BYTES {
            batches.finish(Table::Spans);
        }
    }

    /// About how much waits for [`Self::take`].
    pub fn bytes(&self) -> usize {
        self.lasting.full_bytes + self.provisional.full_bytes
    }

    pub fn take(&mut self, now: Uptime) -> Change {
        self.lasting_version = None;
        let rows = self.provisional.take().into_iter().chain(self.lasting.take()).collect();
        Change { rows, replaced: std::mem::take(&mut self.replaced), now }
    }
}

impl Batches {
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

    fn take(&mut self) -> Vec<Rows> {
        Table::ALL.into_iter().for_each(|table| self.finish(table));
        self.full_bytes = 0;
        std::mem::take(&mut self.full)
    }
}
