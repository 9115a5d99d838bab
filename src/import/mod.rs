//! Reads saved OTLP into a running server or a stopped data directory.
//!
//! Nothing here remembers what was imported: the engine drops the copies of spans that it has seen.

mod content;
mod files;
mod json_documents;
mod pieces;
mod target;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

use content::Content;
pub use files::{Input, inputs};
use pieces::{Pieces, Place};
pub use target::Target;

/// Small requests are joined up to this size, since each that is sent waits for a disk.
const BATCH_BYTES: usize = 1 << 20;
const FAULTS_SHOWN_PER_FILE: u64 = 10;
const NOT_OTLP: &str =
    "not OTLP: expected JSON in UTF-8 with the key \"resourceSpans\", or protobuf, plain or in gzip or zstd";

#[derive(Debug, Default)]
pub struct Summary {
    /// Those that held spans.
    pub files: u64,
    /// Acknowledged by the target, copies included.
    pub spans: u64,
    /// Requests of metrics or logs, which are passed over.
    pub other_signals: u64,
    pub faults: u64,
}

pub struct Import {
    target: Target,
    progress: ProgressBar,
    summary: Summary,
    batch: Batch,
    faults_in_file: u64,
}

/// Requests joined, which in protobuf makes one request.
#[derive(Default)]
struct Batch {
    request: Vec<u8>,
    spans: u64,
    /// The file and place of its first span.
    start: String,
}

impl Import {
    /// `progress` counts the files' bytes.
    pub fn new(target: Target, progress: ProgressBar) -> Self {
        Self { target, progress, summary: Summary::default(), batch: Batch::default(), faults_in_file: 0 }
    }

    /// Takes all that can be read of a file, and reports the rest. It fails only when the target does.
    pub async fn read(&mut self, input: &Input) -> Result<()> {
        self.faults_in_file = 0;
        let progress = self.progress.clone();
        match input.open().map_err(Into::into).and_then(|file| Pieces::open(progress.wrap_read(file))) {
            Ok(Some(pieces)) => self.read_pieces(input, pieces).await?,
            Ok(None) => self.pass_over(input),
            Err(error) => self.fault(input, format!("{error:#}")),
        }
        if self.faults_in_file > FAULTS_SHOWN_PER_FILE {
            self.say(format!("{input}: {} more faults", self.faults_in_file - FAULTS_SHOWN_PER_FILE));
        }
        Ok(())
    }

    /// Returns once all that was read is stored.
    pub async fn finish(mut self) -> Result<Summary> {
        self.send().await?;
        self.target.close().await?;
        self.progress.finish_and_clear();
        Ok(self.summary)
    }

    async fn read_pieces(&mut self, input: &Input, mut pieces: Pieces<'_>) -> Result<()> {
        let (mut is_otlp, mut has_spans) = (false, false);
        loop {
            let piece = match pieces.next_piece() {
                Ok(Some(piece)) => piece,
                Ok(None) => break,
                Err(error) => {
                    self.fault_at(input, pieces.place(), format!("{error:#}"));
                    break;
                }
            };
            let place = piece.place;
            match piece.into() {
                Content::Traces(traces) => {
                    if let Some(refused) = &traces.refused {
                        self.fault_at(input, place, refused);
                    }
                    has_spans |= traces.spans > 0;
                    self.add(&traces.request, traces.spans, || format!("{input}, {place}")).await?;
                }
                Content::MetricsOrLogs => self.summary.other_signals += 1,
                Content::Foreign if is_otlp => self.fault_at(input, place, "this JSON has no key \"resourceSpans\""),
                Content::Foreign => {
                    self.pass_over(input);
                    break;
                }
                Content::Damaged(place, cause) => self.fault_at(input, place, cause),
            }
            is_otlp = true;
        }
        self.summary.files += u64::from(has_spans);
        Ok(())
    }

    async fn add(&mut self, request: &[u8], spans: u64, start: impl FnOnce() -> String) -> Result<()> {
        if spans == 0 {
            return Ok(());
        }
        if self.batch.request.len() + request.len() > BATCH_BYTES {
            self.send().await?;
        }
        if self.batch.spans == 0 {
            self.batch.start = start();
        }
        self.batch.request.extend_from_slice(request);
        self.batch.spans += spans;
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        let Batch { request, spans, start } = std::mem::take(&mut self.batch);
        if spans == 0 {
            return Ok(());
        }
        let stopped = || format!("the import stopped at {start}, after {} spans", self.summary.spans);
        let rejected = self.target.send(request.into()).await.with_context(stopped)?;
        self.summary.spans += spans.saturating_sub(rejected.as_ref().map_or(0, |rejected| rejected.spans));
        if let Some(rejected) = rejected {
            self.summary.faults += 1;
            self.say(format!("{start}, or soon after: {}", rejected.why));
        }
        self.progress.set_message(format!("{} spans", self.summary.spans));
        Ok(())
    }

    /// A folder may hold other things, but a file that was named is meant to be OTLP.
    fn pass_over(&mut self, input: &Input) {
        match input {
            Input::Found(_) => self.say(format!("{input}: skipped, since it is not OTLP")),
            Input::Named(_) | Input::Stdin => self.fault(input, NOT_OTLP),
        }
    }

    fn fault_at(&mut self, input: &Input, place: Place, cause: impl std::fmt::Display) {
        self.fault(format_args!("{input}, {place}"), cause);
    }

    fn fault(&mut self, place: impl std::fmt::Display, cause: impl std::fmt::Display) {
        self.summary.faults += 1;
        self.faults_in_file += 1;
        if self.faults_in_file <= FAULTS_SHOWN_PER_FILE {
            self.say(format!("{place}: {cause}"));
        }
    }

    fn say(&self, line: String) {
        self.progress.suspend(|| eprintln!("{line}"));
    }
}
